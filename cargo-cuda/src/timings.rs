//! `cargo cuda timings`.

use crate::kernels::list::{Kernel, LastBuild};
use crate::ui;
use anyhow::{Result, bail};
use cuda_build::tool::{self, Context, Store};
use serde::Deserialize;
use std::collections::BTreeMap;

const MOST_ROWS: usize = 8;

#[derive(Deserialize)]
struct Timeline {
    #[serde(rename = "traceEvents")]
    steps: Vec<Step>,
}

/// Times are in microseconds.
#[derive(Deserialize)]
struct Step {
    ts: u64,
    dur: u64,
    args: About,
}

#[derive(Deserialize)]
struct About {
    source: String,
    step: String,
    after: Vec<String>,
    cached: bool,
    part: bool,
}

impl Step {
    /// Such as `90a`, for a step that is for one architecture.
    fn arch(&self) -> Option<&str> {
        self.args.step.split([' ', '.']).find_map(|word| word.strip_prefix("sm_").or(word.strip_prefix("compute_")))
    }

    fn end(&self) -> u64 {
        self.ts + self.dur
    }
}

pub fn run(cx: &Context) -> Result<()> {
    let build = LastBuild::find(cx)?;
    let mut timelines = Vec::new();
    for (dir, _, output) in &build.outputs {
        let Some(text) = output.timeline.and_then(|blob| build.store.blob(blob)) else { continue };
        let Timeline { mut steps } = serde_json::from_slice(&text)?;
        steps.retain(|step| !step.args.part);
        steps.iter_mut().for_each(|step| {
            step.args.source = if step.args.source.ends_with("/proof.cu") {
                "the proof of the host compiler".to_owned()
            } else {
                build.label(dir, &step.args.source)
            }
        });
        timelines.push(steps);
    }
    let ran: Vec<&Step> = timelines.iter().flatten().filter(|step| !step.args.cached).collect();
    if ran.is_empty() {
        bail!(
            "no recorded build of this folder compiled anything itself\nhelp: edit a source and build; for CMake, use the launcher, or read Ninja's log"
        );
    }
    let kernels = build.kernels(|output| &output.products, &|_| true, false).unwrap_or_default();
    slowest("Files", ran.iter().map(|step| (step.args.source.clone(), step.dur)));
    slowest("Architectures", ran.iter().filter_map(|step| Some((format!("sm_{}", step.arch()?), step.dur))));
    slowest("Kernels, estimated from their shares of the code", kernel_shares(&ran, &kernels).into_iter());
    let longest = timelines.iter().max_by_key(|steps| steps.iter().map(Step::end).max());
    let path = longest.map(|steps| critical_path(steps)).unwrap_or_default();
    let row = |step: &&Step| {
        [seconds(step.dur), format!("from {}", seconds(step.ts)), step.args.source.clone(), step.args.step.clone()]
    };
    section(
        &format!("Critical path, of {}", seconds(path.last().map_or(0, |step| step.end()))),
        &path.iter().map(row).collect::<Vec<_>>(),
    );
    Ok(())
}

fn seconds(microseconds: u64) -> String {
    format!("{:.2} s", microseconds as f64 / 1e6)
}

fn section<const N: usize>(title: &str, rows: &[[String; N]]) {
    ui::print(&format!("\x1b[1m{title}\x1b[0m\n{}\n", ui::indented(&tool::table(rows))));
}

fn slowest(title: &str, times: impl Iterator<Item = (String, u64)>) {
    let mut sums = BTreeMap::<String, u64>::new();
    times.for_each(|(name, time)| *sums.entry(name).or_default() += time);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
    section(title, &sums.into_iter().take(MOST_ROWS).map(|(name, time)| [seconds(time), name]).collect::<Vec<_>>());
}

/// The compilers do not time kernels, so each gets the part of its file's time that it has of the machine code.
fn kernel_shares(steps: &[&Step], kernels: &[Kernel]) -> Vec<(String, u64)> {
    let size = |kernel: &Kernel| {
        kernel.usage.code.or_else(|| crate::kernels::code::ptx(kernel).ok().map(|text| text.len() as u64)).unwrap_or(0)
    };
    let mut shares = Vec::new();
    for file in kernels.chunk_by(|a, b| a.source == b.source) {
        for step in
            steps.iter().filter(|step| step.args.source == file[0].source && !step.args.step.starts_with("preprocess"))
        {
            let own: Vec<(&Kernel, u64)> = file
                .iter()
                .filter(|kernel| kernel.arch.rsplit('_').next() == step.arch())
                .map(|kernel| (kernel, size(kernel)))
                .collect();
            let total = own.iter().map(|(_, size)| size).sum::<u64>().max(1);
            shares.extend(
                own.iter()
                    .map(|(kernel, size)| (format!("{} of {}", kernel.name, kernel.source), step.dur * size / total)),
            );
        }
    }
    shares
}

/// The step that ended last, after those that it waited for.
fn critical_path(steps: &[Step]) -> Vec<&Step> {
    let awaited = |step: &&Step| {
        let earlier = steps
            .iter()
            .filter(|other| other.args.source == step.args.source && step.args.after.contains(&other.args.step));
        earlier.filter(|other| other.ts < step.ts).max_by_key(|other| other.end())
    };
    let mut path: Vec<&Step> = std::iter::successors(steps.iter().max_by_key(|step| step.end()), awaited).collect();
    path.reverse();
    path
}
