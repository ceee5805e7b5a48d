//! What a build's own timeline says: its floor, and which compilers ran.

use crate::contender::{Times, jobs};
use cuda_build::tool::files;
use end_to_end::Project;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

/// Steps in the order in which they finished.
pub struct Timeline {
    events: Vec<Value>,
    times: Vec<Duration>,
    after: Vec<Vec<usize>>,
}

impl Timeline {
    pub fn of(project: &Project) -> Timeline {
        Timeline::read(&files::matching(&project.dir, "target/debug/build/*/*/out/k.trace.json")[0])
    }

    pub fn read(file: &Path) -> Timeline {
        let trace: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().clone();
        let find = |source: &Value, step: &Value| {
            events
                .iter()
                .position(|event| event["args"]["source"] == *source && event["args"]["step"] == *step)
                .unwrap()
        };
        let after = events
            .iter()
            .map(|event| {
                event["args"]["after"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|step| find(&event["args"]["source"], step))
                    .collect()
            })
            .collect();
        Timeline {
            times: events.iter().map(|event| Duration::from_micros(event["dur"].as_u64().unwrap())).collect(),
            after,
            events,
        }
    }

    /// The user's sources.
    pub fn sources(&self) -> BTreeSet<&str> {
        let all = self.events.iter().filter_map(|event| event["args"]["source"].as_str());
        all.filter(|source| !source.ends_with("/proof.cu")).collect()
    }

    /// The seconds of each of a source's steps whose name starts with `step`.
    pub fn seconds(&self, source: &str, step: &str) -> Vec<f64> {
        let is_it = |(event, _): &(&Value, _)| {
            event["args"]["source"] == source && event["args"]["step"].as_str().unwrap().starts_with(step)
        };
        self.events.iter().zip(&self.times).filter(is_it).map(|(_, time)| time.as_secs_f64()).collect()
    }

    /// For each step, the time from its start to the end of all that waits for it.
    fn chains(&self) -> Vec<Duration> {
        let mut chains = self.times.clone();
        for step in (0..chains.len()).rev() {
            for &earlier in &self.after[step] {
                chains[earlier] = chains[earlier].max(self.times[earlier] + chains[step]);
            }
        }
        chains
    }

    pub fn describe(&self, times: Times) -> String {
        // A step's own time covers the parts that ran in its lane.
        let is_within = |part: &Value, step: &Value| {
            let (is_same_lane, is_same_job) =
                (part["tid"] == step["tid"], part["args"]["source"] == step["args"]["source"]);
            let into = part["ts"].as_u64().unwrap().checked_sub(step["ts"].as_u64().unwrap());
            part["args"]["part"] == true
                && step["args"]["part"] == false
                && is_same_lane
                && is_same_job
                && into.is_some_and(|into| Some(into) < step["dur"].as_u64())
        };
        let is_counted = |(event, _): &(&Value, _)| !self.events.iter().any(|step| is_within(event, step));
        let work: Duration = self.events.iter().zip(&self.times).filter(is_counted).map(|(_, time)| time).sum();
        let floor = (work / jobs() as u32).max(self.chains().into_iter().max().unwrap());
        format!(
            "Our best cold build was {:.0}% over its floor of {:.2} s, and the script took {} MB.",
            (times.script.unwrap() / floor.as_secs_f64() - 1.0) * 100.0,
            floor.as_secs_f64(),
            times.megabytes,
        )
    }

    pub fn compilers_run(&self) -> String {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        let ran = self
            .events
            .iter()
            .filter(|event| event["args"]["cached"] == false)
            .map(|event| event["args"]["step"].as_str().unwrap());
        ran.filter(|step| step.starts_with("cicc") || step.starts_with("ptxas"))
            .for_each(|step| *counts.entry(step).or_default() += 1);
        counts.iter().map(|(step, count)| format!("{count} × {step}")).collect::<Vec<_>>().join(", ")
    }
}
