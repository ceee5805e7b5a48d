//! What a run shows of itself: progress for `cargo cuda`, a timeline that Perfetto opens, and the journal.

use super::Runner;
use super::journal::{self, Event};
use crate::cargo::Cargo;
use crate::{files, json};
use engine::{Action, Call, DiskStore, Job, Observer, Outcome, Record, Timing, Tool, lock};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

pub struct Report<'a> {
    label: String,
    start: Instant,
    progress_file: Option<PathBuf>,
    timelines: Vec<PathBuf>,
    /// Where each command is shown, if that is asked for.
    command_log: Option<&'a Cargo>,
    sources: usize,
    finished: Mutex<Finished>,
    timeline: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Finished {
    events: Vec<Event>,
    restored: usize,
}

/// Whether the job builds one of the user's files, unlike a proof or a device link.
fn is_source(job: &Job) -> bool {
    job.history.is_some() && job.after.is_empty()
}

impl<'a> Report<'a> {
    pub fn new(runner: &Runner<'a>, jobs: &[Job]) -> Self {
        let (env, name) = (&runner.cx.env, runner.name);
        let label = format!("{}-{}", env.peek("CARGO_PKG_NAME").unwrap_or("cuda"), name.unwrap_or_default());
        let in_out_dir = name.and_then(|name| Some(env.out_dir().ok()?.join(format!("{name}.trace.json"))));
        let asked =
            name.and(env.get("CUDA_BUILD_TRACE")).map(|dir| env.typed_path(dir).join(format!("{label}.trace.json")));
        Report {
            label,
            start: Instant::now(),
            progress_file: name.and(env.peek("CUDA_BUILD_PROGRESS")).map(PathBuf::from),
            timelines: in_out_dir.into_iter().chain(asked).collect(),
            command_log: runner.verbose.then_some(&runner.cx.cargo),
            sources: jobs.iter().filter(|job| is_source(job)).count(),
            finished: Mutex::default(),
            timeline: Mutex::default(),
        }
    }

    /// Adds a row of: label, files done, files in all, files from the cache, what has just started.
    fn show_progress(&self, started: &str) {
        let (Some(file), finished) = (&self.progress_file, lock(&self.finished)) else { return };
        let [done, all, restored] = [finished.events.len(), self.sources, finished.restored].map(|n| n.to_string());
        let _ = files::append(file, Record::of(&[&self.label, &done, &all, &restored, started]).text());
    }

    /// Gives the timeline.
    pub fn finish(&self, store: &DiskStore) -> String {
        journal::append(store, &lock(&self.finished).events);
        let text = format!("{{\"traceEvents\":[\n{}\n]}}\n", lock(&self.timeline).join(",\n"));
        self.timelines.iter().for_each(|path| drop(files::update(path, text.as_bytes())));
        text
    }
}

impl Observer for Report<'_> {
    fn action_started(&self, job: &Job, call: &Call) {
        if is_source(job) {
            self.show_progress(&format!("{}: {}", job.label(), call.action.name));
        }
        if let (Some(cargo), Tool::Program(program)) = (self.command_log, &call.action.tool) {
            cargo.warn(format!("#$ {} {}", program.display(), call.args().join(" ")));
        }
    }

    fn action_finished(&self, job: &Job, action: &Action, timing: &Timing) {
        let (at, length) = ((timing.start - self.start).as_micros(), timing.start.elapsed().as_micros());
        let (source, step, lane) = (json::quote(&job.label()), json::quote(&action.name), timing.lane);
        let after = timing.after.iter().map(|name| json::quote(name)).collect::<Vec<_>>().join(",");
        let args = format!(
            r#"{{"source":{source},"step":{step},"after":[{after}],"cached":{},"part":{}}}"#,
            timing.restored, timing.is_part
        );
        let name = json::quote(&format!("{}: {}", job.label(), action.name));
        let event =
            format!(r#"{{"name":{name},"ph":"X","pid":1,"tid":{lane},"ts":{at},"dur":{length},"args":{args}}}"#);
        lock(&self.timeline).push(event);
    }

    fn job_finished(&self, job: &Job, outcome: &Outcome) {
        if is_source(job) {
            let mut finished = lock(&self.finished);
            finished.restored += usize::from(outcome.rebuilt.is_none());
            finished.events.push(Event::now(job, outcome.rebuilt.clone()));
            drop(finished);
            self.show_progress("");
        }
    }
}
