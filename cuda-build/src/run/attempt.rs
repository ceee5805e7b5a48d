//! One try at building the jobs that the cache did not have.

use super::fingerprint::{Fingerprint, Fingerprints};
use super::history::{self, Last};
use super::inputs::{self, Files};
use super::preamble::{self, Preamble};
use super::report::Report;
use super::scheduler::{self, Estimate, Failure, Limits, Work};
use super::{Finished, Runner, step};
use crate::digest::Digest;
use crate::error::Result;
use crate::files;
use crate::plan::{Job, Step, marker};
use crate::process::{Command, Supervisor};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant, SystemTime};

/// Longer than any real chain of steps.
const HEAD_START: Duration = Duration::from_secs(1 << 20);

pub struct Attempt<'a> {
    pub runner: &'a Runner<'a>,
    pub report: &'a Report,
    pub supervisor: Supervisor,
    pub files: Files,
    pub fingerprints: Fingerprints,
    /// For each step that enough jobs share, by its address.
    preambles: HashMap<usize, OnceLock<Option<Preamble>>>,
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
    size: Size,
    finished: Option<Finished>,
}

/// What is known so far of a source with its headers, in bytes.
#[derive(Clone, Copy, Default)]
struct Size {
    own: usize,
    preprocessed: usize,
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
            size: Size { own: std::fs::metadata(&job.source).map_or(0, |file| file.len() as usize), preprocessed: 0 },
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
        supervisor: Supervisor::new(&runner.env.scratch_prefix()),
        files: Files::default(),
        fingerprints: Fingerprints::default(),
        preambles: shared_preambles(work),
        jobs,
        tasks,
        started,
    };
    scheduler::run(&after, &Limits::of(runner.env), &attempt)?;
    Ok(attempt.jobs.iter().map(|job| job.state().finished.take()).collect())
}

fn shared_preambles(work: &[(&Job, Digest)]) -> HashMap<usize, OnceLock<Option<Preamble>>> {
    let mut uses: HashMap<usize, usize> = HashMap::new();
    // Debug information would show the headers that are opened once more.
    for (job, _) in work.iter().filter(|(job, _)| !job.recipe.keeps_lines) {
        for step in job.recipe.steps.iter().filter(|step| step.has_preamble) {
            *uses.entry(address(step)).or_default() += 1;
        }
    }
    uses.retain(|_, count| *count >= preamble::FEWEST_SOURCES);
    uses.into_keys().map(|step| (step, OnceLock::new())).collect()
}

fn address(step: &Step) -> usize {
    std::ptr::from_ref(step).addr()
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
    fn chain(&self, step: usize, size: Size) -> Duration {
        let recipe = &self.job.recipe;
        // Headers cost their parsing; the user's own code also costs its optimisation.
        let parses = recipe.steps[step].reads.iter().any(|name| recipe.preprocessed.contains(name));
        let parsing = if parses { size.preprocessed as f32 / 4e6 } else { 0.0 };
        let guess = Duration::from_secs_f32(parsing + recipe.steps[step].cost * (1.0 + size.own as f32 / 20_000.0));
        let later =
            (step + 1..recipe.steps.len()).filter(|&later| recipe.earlier(later).any(|earlier| earlier == step));
        self.last.times.get(&recipe.steps[step].name).copied().unwrap_or(guess)
            + later.map(|later| self.chain(later, size)).max().unwrap_or_default()
    }
}

impl Work for Attempt<'_> {
    fn estimate(&self, task: usize) -> Estimate {
        let (job, step) = self.tasks[task];
        let job = &self.jobs[job];
        // Collecting is quick, frees the job's folder, and saves the job from a later failure.
        let Some(plan) = job.job.recipe.steps.get(step) else { return Estimate { chain: Duration::MAX, memory: 0 } };
        let input_bytes: usize = job.fingerprints(&plan.reads).iter().map(|input| input.bytes).sum();
        let size = job.state().size;
        let chain = job.chain(step, size) + if job.job.is_check { HEAD_START } else { Duration::ZERO };
        Estimate { chain, memory: ((256 << 20) + 150 * input_bytes as u64).min(4 << 30) }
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
        for output in done.outputs.iter().filter(|output| output.own_bytes > 0) {
            state.size = Size { own: state.size.own.max(output.own_bytes), preprocessed: output.bytes };
        }
        state.outputs.extend(plan.writes.iter().cloned().zip(done.outputs));
        state.read.extend(done.read);
        if !plan.quiet {
            state.messages[index] = done.messages;
        }
        Ok(())
    }
}

impl Attempt<'_> {
    /// The step's preamble, if it is shared. `command` is the step's for `job`.
    pub fn preamble(&self, job: &Progress, step: &Step, command: &Command) -> Option<&Preamble> {
        let dir = job.dir.with_file_name(format!("preamble-{}", address(step)));
        self.preambles.get(&address(step))?.get_or_init(|| Preamble::new(self, command, &job.job.source, &dir)).as_ref()
    }

    fn collect(&self, progress: &Progress) -> Result<()> {
        let (job, mut state) = (progress.job, progress.state());
        for (name, destination) in job.recipe.results.iter().zip(&job.destinations) {
            files::update(destination, &files::read(&progress.dir.join(name))?)?;
        }
        let _ = std::fs::remove_dir_all(&progress.dir);
        if job.is_check {
            state.finished = Some(Finished::default());
            return Ok(());
        }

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
