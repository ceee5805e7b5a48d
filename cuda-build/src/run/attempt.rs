//! One try at building the jobs that the cache did not have.

use super::fingerprint::Fingerprint;
use super::history::{self, Last};
use super::inputs::{self, Files};
use super::report::Report;
use super::scheduler::{self, Estimate, Failure, Limits, Work};
use super::{Finished, Runner, step};
use crate::digest::Digest;
use crate::error::Result;
use crate::files;
use crate::plan::{Job, marker};
use crate::process::Supervisor;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

pub struct Attempt<'a> {
    pub runner: &'a Runner<'a>,
    pub report: &'a Report,
    pub supervisor: Supervisor,
    files: Files,
    jobs: Vec<Progress<'a>>,
    /// A job and one of its steps; one past its last step collects its results.
    tasks: Vec<(usize, usize)>,
    /// By the file system's clock, which ticks more coarsely than ours.
    started: Option<SystemTime>,
}

pub struct Progress<'a> {
    pub job: &'a Job,
    pub dir: PathBuf,
    key: Digest,
    last: Last,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    outputs: HashMap<String, Arc<Fingerprint>>,
    /// By step.
    messages: Vec<String>,
    read: BTreeSet<String>,
    times: HashMap<String, Duration>,
    own_bytes: usize,
    finished: Option<Finished>,
}

/// A job comes back empty if its sources were saved while it ran.
pub fn build(runner: &Runner, work: &[(&Job, Digest)], report: &Report) -> Result<Vec<Option<Finished>>> {
    let scratch = runner.env.scratch()?;
    let (mut jobs, mut tasks, mut after) = (Vec::new(), Vec::new(), Vec::new());
    for (index, &(job, key)) in work.iter().enumerate() {
        let (base, steps) = (tasks.len(), &job.recipe.steps);
        tasks.extend((0..=steps.len()).map(|step| (index, step)));
        after.extend(
            (0..steps.len()).map(|step| job.recipe.earlier(step).map(|earlier| base + earlier).collect::<Vec<_>>()),
        );
        after.push((base..base + steps.len()).collect());
        let state = State {
            own_bytes: std::fs::metadata(&job.source).map_or(0, |file| file.len() as usize),
            messages: vec![String::new(); steps.len()],
            ..State::default()
        };
        jobs.push(Progress {
            job,
            key,
            dir: scratch.0.join(index.to_string()),
            last: history::last(runner, job),
            state: Mutex::new(state),
        });
    }
    let started = next_tick(&scratch.0);
    let attempt = Attempt {
        runner,
        report,
        supervisor: Supervisor::new(&scratch.0),
        files: Files::default(),
        jobs,
        tasks,
        started,
    };
    scheduler::run(&after, &Limits::of(runner.env), &attempt)?;
    Ok(attempt.jobs.iter().map(|job| job.state().finished.take()).collect())
}

/// A time of the file system's clock that is later than any file written so far.
fn next_tick(dir: &Path) -> Option<SystemTime> {
    let now = || {
        std::fs::write(dir.join("clock"), "tick")
            .ok()
            .and_then(|()| inputs::stamp(dir.join("clock")))
            .map(|(_, time)| time)
    };
    let before = now();
    // Where it ticks in whole seconds, a file written just now costs its jobs a second try.
    for _ in 0..20 {
        if now() > before {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    now()
}

impl Progress<'_> {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }

    pub fn fingerprints(&self, names: &[String]) -> Vec<Arc<Fingerprint>> {
        let state = self.state();
        names.iter().filter_map(|name| state.outputs.get(name).cloned()).collect()
    }

    /// Creates the job's folder with the files that it is given, if no step has yet.
    fn prepare(&self) -> Result<()> {
        let mut state = self.state();
        if state.outputs.is_empty() {
            files::create_dir(&self.dir)?;
            for (name, target) in &self.job.recipe.links {
                let link = self.dir.join(name);
                files::create_dir(link.parent().unwrap_or(&self.dir))?;
                files::link(target, &link)?;
            }
            let given = self.job.given.iter().map(|(name, path)| Ok((name.as_str(), files::read(path)?)));
            for file in given.chain([Ok((marker::ID_FILE, self.job.id.clone().into_bytes()))]) {
                let (name, bytes) = file?;
                files::write(&self.dir.join(name), &bytes)?;
                state.outputs.insert(name.to_owned(), Arc::new(Fingerprint::opaque(Digest::of(&bytes), bytes.len())));
            }
        }
        Ok(())
    }

    /// The time from the start of `step` to the end of the job: as last time, else by size.
    fn chain(&self, step: usize, own_bytes: usize) -> Duration {
        let recipe = &self.job.recipe;
        let guess = Duration::from_secs_f32(recipe.steps[step].cost * (1.0 + own_bytes as f32 / 20_000.0));
        let later =
            (step + 1..recipe.steps.len()).filter(|&later| recipe.earlier(later).any(|earlier| earlier == step));
        self.last.times.get(&recipe.steps[step].name).copied().unwrap_or(guess)
            + later.map(|later| self.chain(later, own_bytes)).max().unwrap_or_default()
    }
}

impl Work for Attempt<'_> {
    fn estimate(&self, task: usize) -> Estimate {
        let (job, step) = self.tasks[task];
        let job = &self.jobs[job];
        // Collecting is quick, frees the job's folder, and saves the job from a later failure.
        let Some(plan) = job.job.recipe.steps.get(step) else { return Estimate { chain: Duration::MAX, memory: 0 } };
        let input_bytes: usize = job.fingerprints(&plan.reads).iter().map(|input| input.bytes).sum();
        let own_bytes = job.state().own_bytes;
        Estimate { chain: job.chain(step, own_bytes), memory: ((256 << 20) + 150 * input_bytes as u64).min(4 << 30) }
    }

    fn run(&self, task: usize, lane: usize) -> Result<(), Failure> {
        let (job, index) = self.tasks[task];
        let job = &self.jobs[job];
        let Some(plan) = job.job.recipe.steps.get(index) else { return Ok(self.collect(job)?) };
        let start = Instant::now();
        job.prepare()?;
        let done = step::perform(self, job, plan)?;
        let earlier = job.job.recipe.earlier(index).map(|earlier| job.job.recipe.steps[earlier].name.as_str());
        self.report.step(&job.job.source, &plan.name, earlier, lane, start, done.cached);

        let mut state = job.state();
        if !done.cached {
            state.times.insert(plan.name.clone(), start.elapsed());
        }
        state.own_bytes = done.outputs.iter().map(|output| output.own_bytes).fold(state.own_bytes, usize::max);
        state.outputs.extend(plan.writes.iter().cloned().zip(done.outputs));
        state.read.extend(done.read);
        if !plan.quiet {
            state.messages[index] = done.messages;
        }
        Ok(())
    }
}

impl Attempt<'_> {
    fn collect(&self, progress: &Progress) -> Result<()> {
        let (job, mut state) = (progress.job, progress.state());
        for (name, destination) in job.recipe.results.iter().zip(&job.destinations) {
            files::update(destination, &files::read(&progress.dir.join(name))?)?;
        }
        let _ = std::fs::remove_dir_all(&progress.dir);

        let inputs = self.files.describe(&job.recipe, &job.source, std::mem::take(&mut state.read));
        let changed = inputs.iter().filter_map(|half| half.changed).max();
        let late = changed.is_some() && changed >= self.started;
        // A file server whose clock is ahead makes every try look late.
        if late && changed <= Some(SystemTime::now()) {
            return Ok(());
        }
        let finished = Finished { messages: state.messages.concat(), inputs };
        history::note_build(self.runner, job, &progress.last, &finished, &state.times, &self.files);
        if !late && !job.recipe.volatile && finished.inputs.iter().all(|half| !half.volatile) {
            self.runner.remember(job, progress.key, &finished)?;
        }
        self.report.built();
        state.finished = Some(finished);
        Ok(())
    }
}
