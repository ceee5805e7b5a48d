//! A fake executor and store, so that the engine is tested with no compiler.

use cuda_build_engine::*;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// An action's tool joins its source, its inputs and its own name into each output.
pub fn action(name: &str, inputs: &[&str], output: &str) -> Action {
    Action::program(name, "fake".as_ref()).args([name]).reading(inputs).writing([output])
}

/// One that also reads the job's source, and each file that a line of it names.
pub fn reading_source(name: &str, output: &str) -> Action {
    Action { reuse: Reuse::Never, ..action(name, &[], output).arg(Arg::Source) }
}

#[derive(Default)]
pub struct Log {
    /// The actions, in the order in which they started.
    pub started: Vec<String>,
    pub running: usize,
    pub most_running: usize,
    pub is_cancelled: bool,
    pub remote_slots: usize,
}

type Script = Box<dyn Fn(&Call, &Fake) -> Option<Exit> + Sync>;

pub struct Fake {
    pub log: Mutex<Log>,
    changed: Condvar,
    /// Called within each action, which it can end early.
    script: Script,
}

impl Fake {
    pub fn new(script: impl Fn(&Call, &Fake) -> Option<Exit> + Sync + 'static) -> Fake {
        Fake { log: Mutex::default(), changed: Condvar::new(), script: Box::new(script) }
    }

    pub fn plain() -> Fake {
        Fake::new(|_, _| None)
    }

    /// Waits until the condition holds, and says whether it did in time.
    pub fn wait(&self, millis: u64, condition: impl Fn(&Log) -> bool) -> bool {
        let waited =
            self.changed.wait_timeout_while(lock(&self.log), Duration::from_millis(millis), |log| !condition(log));
        !waited.unwrap().1.timed_out()
    }

    pub fn started(&self) -> Vec<String> {
        lock(&self.log).started.clone()
    }

    fn change(&self, change: impl FnOnce(&mut Log)) {
        change(&mut lock(&self.log));
        self.changed.notify_all();
    }
}

impl Executor for Fake {
    fn run(&self, call: &Call) -> Result<Exit> {
        self.change(|log| {
            log.started.push(call.action.name.clone());
            log.running += 1;
            log.most_running = log.most_running.max(log.running);
        });
        let mut read = Vec::new();
        if call.action.args.contains(&Arg::Source) {
            let text = std::fs::read_to_string(call.source).unwrap();
            read.extend(text.lines().filter(|line| files::path(line).is_absolute()).map(String::from));
            read.push(call.source.to_owned());
        }
        let paths = read.iter().map(PathBuf::from).chain(call.action.inputs.iter().map(|name| call.dir.join(name)));
        let texts: String = paths.map(|path| std::fs::read_to_string(path).unwrap() + "\n").collect();
        // Like comments, these lines do not reach the output.
        let content: String =
            texts.lines().filter(|line| !line.starts_with('#') && !files::path(line).is_absolute()).collect();
        let early = (self.script)(call, self);
        for name in call.action.outputs.iter().filter(|_| early.is_none()) {
            files::write(&call.dir.join(name), format!("{}({content})", call.action.name).as_bytes())?;
        }
        self.change(|log| log.running -= 1);
        Ok(early.unwrap_or(Exit::Succeeded(Report { messages: String::new(), read })))
    }

    fn remote_slots(&self) -> usize {
        lock(&self.log).remote_slots
    }

    fn cancel(&self) {
        self.change(|log| log.is_cancelled = true);
    }
}

#[derive(Default)]
pub struct Memory(pub Mutex<HashMap<Digest, Vec<u8>>>);

impl Store for Memory {
    fn read(&self, name: Digest) -> Option<Vec<u8>> {
        lock(&self.0).get(&name).cloned()
    }

    fn write(&self, name: Digest, bytes: &[u8]) {
        lock(&self.0).insert(name, bytes.to_vec());
    }
}

/// A folder of sources, with a store and limits.
pub struct Bench {
    dir: tempfile::TempDir,
    pub store: Memory,
    pub limits: Limits,
}

impl Bench {
    pub fn new(jobs: usize) -> Bench {
        let limits = Limits { free_memory: || None, ..Limits::new(jobs) };
        Bench { dir: tempfile::tempdir().unwrap(), store: Memory::default(), limits }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        files::replace(&self.path(name), text.as_bytes()).unwrap();
        files::text(&self.path(name))
    }

    /// A job whose result is its file `out`.
    pub fn job(&self, source: &str, actions: Vec<Action>) -> Job {
        let recipe = Recipe::new(actions, Arc::new(NoHooks), Vec::new(), Vec::new());
        let mut job = Job::new(Arc::new(recipe), &files::text(&self.path(source)));
        job.results.push(("out".into(), self.path(&format!("build/{source}"))));
        Job { history: Some("test".into()), ..job }
    }

    pub fn run(&self, executor: &Fake, jobs: &[Job]) -> Result<Vec<Outcome>> {
        let scratch = self.path("build/scratch");
        Engine { store: &self.store, executor, limits: &self.limits, observer: &(), scratch: &scratch }.run(jobs)
    }

    pub fn result(&self, source: &str) -> String {
        std::fs::read_to_string(self.path(&format!("build/{source}"))).unwrap()
    }
}
