//! A running task's side of the scheduler: how busy the run is, and how to borrow more cores.

use crate::lock;
use crate::scheduler::{Event, Pool, Task};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

/// How busy a run is, as one running action sees it. For a remote action, the cores are those of the other machines.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The most actions at once.
    pub cores: usize,
    /// The cores that other actions hold.
    pub others_running: usize,
    /// The time that the action and what follows it are expected to take.
    pub expected: Duration,
    /// The cores that it would have if all known work were to end together.
    pub share: f32,
}

/// A task that has started.
#[derive(Clone)]
pub struct Running {
    pub lane: usize,
    pub pool: Pool,
    pub memory: u64,
    pub is_alone: bool,
    pub start: Instant,
    /// A borrowed core has no time of its own.
    pub expected: Option<Duration>,
}

impl Running {
    /// One that has outlasted its estimate is taken to be half done.
    fn seconds_left(&self) -> f32 {
        let elapsed = self.start.elapsed();
        self.expected.map_or(0.0, |expected| expected.saturating_sub(elapsed).max(elapsed).as_secs_f32())
    }
}

/// What the scheduler shows of its tasks.
#[derive(Default)]
pub struct Overview {
    pub running: Vec<Running>,
    /// The expected time of the tasks in the queues.
    pub waiting: Duration,
    /// The size of each pool.
    pub sizes: [usize; 2],
}

/// A running task's place in the scheduler.
pub struct Slot<'a> {
    /// A small number that no other running task has.
    pub lane: usize,
    pub task: &'a Task,
    pub events: &'a mpsc::Sender<Event>,
    pub overview: &'a Mutex<Overview>,
}

impl Slot<'_> {
    pub fn is_remote(&self) -> bool {
        self.task.pool == Pool::Remote
    }

    pub fn load(&self) -> Load {
        let (overview, pool) = (lock(self.overview), self.task.pool);
        // The work of both pools counts: most of what follows a local preprocessor may be remote.
        let (mut own, mut all, mut in_pool) = (0.0, overview.waiting.as_secs_f32(), 0usize);
        for task in &overview.running {
            let seconds = task.seconds_left();
            own += if task.lane == self.lane { seconds } else { 0.0 };
            all += seconds;
            in_pool += usize::from(task.pool == pool);
        }
        let cores = overview.sizes[pool as usize];
        let share = cores as f32 * own / all.max(f32::MIN_POSITIVE);
        Load { cores, others_running: in_pool.saturating_sub(1), expected: self.task.critical_path, share }
    }

    /// The bytes that the task is expected to take.
    pub fn memory(&self) -> u64 {
        self.task.memory
    }

    /// Replaces the guess of how long the task and what follows it will take, from its start.
    pub fn expect(&self, expected: Duration) {
        let mut overview = lock(self.overview);
        let own = overview.running.iter_mut().filter(|task| task.lane == self.lane);
        own.for_each(|task| task.expected = Some(expected));
        let _ = self.events.send(Event::Expected(self.lane, expected));
    }

    /// Asks its pool for more cores, ahead of the tasks that wait. Each arrives once it is free, and so is this much
    /// `memory`.
    pub fn request(&self, count: usize, memory: u64) -> mpsc::Receiver<Core> {
        self.request_in(self.task.pool, count, memory)
    }

    /// Waits for a core of this machine. Nothing, if the run has failed.
    pub fn local_core(&self) -> Option<Core> {
        self.request_in(Pool::Local, 1, self.task.memory).recv().ok()
    }

    fn request_in(&self, pool: Pool, count: usize, memory: u64) -> mpsc::Receiver<Core> {
        let (borrower, cores) = mpsc::channel();
        let (borrower, critical_path) = (Some(borrower), Duration::MAX);
        let task = Task { borrower, critical_path, is_root: false, pool, memory, ..self.task.clone() };
        let _ = self.events.send(Event::Request(vec![task; count]));
        cores
    }
}

/// A borrowed core, with its token and memory. Dropping it gives it back.
pub struct Core {
    pub(crate) lane: usize,
    pub(crate) events: mpsc::Sender<Event>,
}

impl Drop for Core {
    fn drop(&mut self) {
        let _ = self.events.send(Event::Returned(self.lane));
    }
}
