//! A run: restores the jobs that it can, and grows the graph with the actions of the others.

use crate::attempt::{Attempt, Progress, Round, Services};
use crate::disk::{self, Disk};
use crate::error::{Error, Result};
use crate::executor::Executor;
use crate::job::{Job, Outcome};
use crate::manifest::{Checked, StoredInputs};
use crate::observer::Observer;
use crate::scheduler::{self, Limits, Task, Work};
use crate::slot::Slot;
use crate::store::Store;
use crate::{files, job_cache, lock};
use std::path::Path;
use std::sync::{Arc, Mutex};

/// How often a job is started, if its inputs change each time.
const ATTEMPTS: usize = 4;

/// All that a run is given. The [crate's page](crate) has an example.
pub struct Engine<'a> {
    /// Where results are kept.
    pub store: &'a dyn Store,
    /// What runs the actions.
    pub executor: &'a dyn Executor,
    /// How much may run at once.
    pub limits: &'a Limits,
    /// What hears of the progress.
    pub observer: &'a dyn Observer,
    /// A folder for temporary files, which the caller removes. Its parent is where the build writes its results.
    pub scratch: &'a Path,
}

struct Run<'a> {
    jobs: &'a [Job],
    services: Services<'a>,
    scratch: &'a Path,
    states: Mutex<Vec<JobState<'a>>>,
}

#[derive(Default)]
struct JobState<'a> {
    unfinished_before: usize,
    waiting: Vec<usize>,
    attempts: usize,
    attempt: Option<Arc<Attempt<'a>>>,
    outcome: Option<Outcome>,
}

/// Jobs that start together share their look-ups and their round.
#[derive(Default)]
struct Batch {
    checked: Checked,
    round: Option<Arc<Round>>,
}

impl Engine<'_> {
    /// Brings the results of all jobs up to date, and gives their outcomes in the same order.
    ///
    /// # Errors
    ///
    /// The first failure. It stops the running actions; what had finished stays in the store.
    pub fn run(&self, jobs: &[Job]) -> Result<Vec<Outcome>> {
        let mut states: Vec<JobState> = jobs.iter().map(|_| JobState::default()).collect();
        for (index, job) in jobs.iter().enumerate() {
            states[index].unfinished_before = job.after.len();
            job.after.iter().for_each(|&earlier| states[earlier].waiting.push(index));
        }
        let stored = StoredInputs::new(self.store, Disk::new(self.scratch.parent().unwrap_or(self.scratch)));
        let services = Services { stored, executor: self.executor, observer: self.observer };
        let run = Run { jobs, services, scratch: self.scratch, states: Mutex::new(states) };

        let tasks = run.start((0..jobs.len()).filter(|&index| jobs[index].after.is_empty()).collect())?;
        scheduler::run(tasks, self.limits, &run)?;
        let mut states = lock(&run.states);
        let outcomes = states.iter_mut().zip(jobs);
        outcomes.map(|(state, job)| state.outcome.take().ok_or_else(|| Error::NeverMade(job.source.clone()))).collect()
    }
}

impl Run<'_> {
    /// Starts jobs, and those that are waiting only for the ones that end at once.
    fn start(&self, mut pending: Vec<usize>) -> Result<Vec<Task>> {
        let (mut batch, mut tasks) = (Batch::default(), Vec::new());
        pending.reverse();
        while let Some(index) = pending.pop() {
            let progress = self.start_job(index, &mut batch)?;
            self.note(index, progress, &mut tasks, &mut pending);
        }
        Ok(tasks)
    }

    fn start_job(&self, index: usize, batch: &mut Batch) -> Result<Progress> {
        let job = &self.jobs[index];
        let manifest = job.manifest()?;
        if let Some(outcome) = job_cache::restore(job, &manifest, &self.services.stored, &batch.checked)? {
            return Ok(Progress::Finished(outcome));
        }
        let round = match &batch.round {
            Some(round) => round.clone(),
            None => {
                let dir = self.scratch.join(files::unique_name());
                files::create_dir(&dir)?;
                batch.round.insert(Arc::new(Round { started: disk::next_tick(&dir), dir })).clone()
            }
        };
        let attempt = Arc::new(Attempt::new(job, index, manifest, round, &self.services));
        let mut states = lock(&self.states);
        if states[index].attempts == ATTEMPTS {
            return Err(Error::KeepsChanging(job.source.clone()));
        }
        states[index].attempts += 1;
        states[index].attempt = Some(attempt.clone());
        drop(states);
        attempt.start(&self.services)
    }

    /// Adds the actions that are ready to `tasks`, and the jobs that can start to `pending`.
    fn note(&self, index: usize, progress: Progress, tasks: &mut Vec<Task>, pending: &mut Vec<usize>) {
        match progress {
            Progress::Ready(ready) => tasks.extend(ready),
            Progress::Spoiled => pending.push(index),
            Progress::Finished(outcome) => {
                self.services.observer.job_finished(&self.jobs[index], &outcome);
                let mut states = lock(&self.states);
                (states[index].outcome, states[index].attempt) = (Some(outcome), None);
                for later in std::mem::take(&mut states[index].waiting) {
                    states[later].unfinished_before -= 1;
                    if states[later].unfinished_before == 0 {
                        pending.push(later);
                    }
                }
            }
        }
    }
}

impl Work for Run<'_> {
    fn run(&self, task: &Task, slot: &Slot) -> Result<Vec<Task>> {
        let attempt = lock(&self.states)[task.job].attempt.clone().expect("a job with a task has an attempt");
        let (mut tasks, mut pending) = (Vec::new(), Vec::new());
        self.note(task.job, attempt.run(task.node, slot, &self.services)?, &mut tasks, &mut pending);
        tasks.extend(self.start(pending)?);
        Ok(tasks)
    }

    fn remote_slots(&self) -> usize {
        self.services.executor.remote_slots()
    }

    fn cancel(&self) {
        self.services.executor.cancel();
    }
}
