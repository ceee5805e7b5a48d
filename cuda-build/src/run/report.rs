//! What a run shows of itself: progress for `cargo cuda`, and a timeline that Perfetto opens.

use crate::env::Env;
use crate::{files, json};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

pub struct Report {
    label: String,
    start: Instant,
    progress_file: Option<PathBuf>,
    timelines: Vec<PathBuf>,
    total: usize,
    restored: AtomicUsize,
    built: AtomicUsize,
    events: Mutex<Vec<String>>,
}

impl Report {
    pub fn new(env: &Env, name: Option<&str>, total: usize) -> Self {
        let label = format!("{}-{}", env.peek("CARGO_PKG_NAME").unwrap_or("cuda"), name.unwrap_or_default());
        let in_out_dir = name.and_then(|name| Some(env.out_dir().ok()?.join(format!("{name}.trace.json"))));
        let asked =
            name.and(env.get("CUDA_BUILD_TRACE")).map(|dir| env.typed_path(dir).join(format!("{label}.trace.json")));
        Report {
            progress_file: name.and(env.peek("CUDA_BUILD_PROGRESS")).map(PathBuf::from),
            timelines: in_out_dir.into_iter().chain(asked).collect(),
            start: Instant::now(),
            restored: AtomicUsize::new(0),
            built: AtomicUsize::new(0),
            events: Mutex::default(),
            label,
            total,
        }
    }

    pub fn restored(&self, jobs: usize) {
        self.restored.store(jobs, Relaxed);
        self.progress("");
    }

    pub fn built(&self) {
        self.built.fetch_add(1, Relaxed);
        self.progress("");
    }

    pub fn starting(&self, source: &str, step: &str) {
        self.progress(&format!("{source}: {step}"));
    }

    /// Lines of: label, files done, files in all, files from the cache, what has just started.
    fn progress(&self, started: &str) {
        if let Some(file) = &self.progress_file {
            let restored = self.restored.load(Relaxed);
            super::history::append(
                file,
                &format!(
                    "{}\t{}\t{}\t{restored}\t{started}\n",
                    self.label,
                    restored + self.built.load(Relaxed),
                    self.total
                ),
            );
        }
    }

    pub fn step<'a>(
        &self,
        source: &str,
        step: &str,
        after: impl Iterator<Item = &'a str>,
        lane: usize,
        start: Instant,
        cached: bool,
    ) {
        let (at, length) = ((start - self.start).as_micros(), start.elapsed().as_micros());
        let after = after.map(json::quote).collect::<Vec<_>>().join(",");
        let args = format!(
            r#"{{"source":{},"step":{},"after":[{after}],"cached":{cached}}}"#,
            json::quote(source),
            json::quote(step)
        );
        let name = json::quote(&format!("{source}: {step}"));
        let event =
            format!(r#"{{"name":{name},"ph":"X","pid":1,"tid":{lane},"ts":{at},"dur":{length},"args":{args}}}"#);
        self.events.lock().expect("no holder of this lock panics").push(event);
    }

    pub fn write_timeline(self) {
        let text = format!("{{\"traceEvents\":[\n{}\n]}}\n", self.events.into_inner().unwrap_or_default().join(",\n"));
        self.timelines.iter().for_each(|path| drop(files::update(path, text.as_bytes())));
    }
}
