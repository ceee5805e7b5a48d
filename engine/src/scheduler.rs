//! Runs ready tasks, longest critical path first, within the pools, the jobserver's tokens and the memory.

use crate::action::Pool;
use crate::error::{Error, Result};
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::mpsc;
use std::time::Duration;

/// How much may run at once.
pub struct Limits {
    /// The most actions of [`Pool::Local`].
    pub jobs: usize,
    /// Each local action after the first also needs a token from it.
    pub jobserver: Option<jobserver::Client>,
    /// The bytes that are free now, if that is known.
    pub free_memory: fn() -> Option<u64>,
    /// The size of each named pool. One that is not listed runs an action at a time.
    pub pools: Vec<(&'static str, usize)>,
}

impl Limits {
    /// This many local actions, within the memory of the machine and its container.
    pub fn new(jobs: usize) -> Self {
        Limits { jobs, jobserver: None, free_memory: crate::memory::available, pools: Vec::new() }
    }
}

/// An action whose inputs exist.
#[derive(PartialEq)]
pub struct Task {
    pub job: usize,
    pub node: usize,
    pub pool: Pool,
    pub critical_path: Duration,
    /// Bytes.
    pub memory: u64,
    /// It is among the first of its job. Those are cheap, and show how long the others will take.
    pub is_root: bool,
}

impl Eq for Task {}

impl Ord for Task {
    fn cmp(&self, other: &Self) -> Ordering {
        self.critical_path.cmp(&other.critical_path).then(other.job.cmp(&self.job)).then(other.node.cmp(&self.node))
    }
}

impl PartialOrd for Task {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub trait Work: Sync {
    /// Runs a task, and gives those that it made ready. `lane` is a small number that no other running task has.
    fn run(&self, task: &Task, lane: usize) -> Result<Vec<Task>>;
    /// Makes the running tasks end soon.
    fn cancel(&self);
}

/// The waiting tasks of one pool.
struct Queue {
    pool: Pool,
    size: usize,
    roots: BinaryHeap<Task>,
    others: BinaryHeap<Task>,
}

impl Queue {
    /// The heap whose top goes next. Roots run ahead, so that there are enough other tasks to choose the longest from,
    /// but not further: each of those holds its inputs on disk.
    fn next(&mut self) -> &mut BinaryHeap<Task> {
        let longest = |heap: &BinaryHeap<Task>| heap.peek().map_or(Duration::ZERO, |task| task.critical_path);
        let is_known_to_be_long = longest(&self.others) > longest(&self.roots).max(Duration::from_secs(2));
        let runs_ahead = !self.roots.is_empty() && !is_known_to_be_long && self.others.len() < 64 + 4 * self.size;
        if runs_ahead { &mut self.roots } else { &mut self.others }
    }
}

struct Running {
    lane: usize,
    pool: Pool,
    memory: u64,
    is_alone: bool,
}

enum Event {
    Token(std::io::Result<jobserver::Acquired>),
    Done(Task, usize, Result<Vec<Task>>),
}

struct Scheduler<'a> {
    limits: &'a Limits,
    queues: Vec<Queue>,
    running: Vec<Running>,
    /// The job and node of each task that was killed once, and so must have the machine to itself.
    killed: Vec<(usize, usize)>,
    memory_budget: u64,
    token_helper: Option<jobserver::HelperThread>,
    tokens: Vec<jobserver::Acquired>,
    awaits_token: bool,
}

impl Scheduler<'_> {
    fn push(&mut self, task: Task) {
        let position = self.queues.iter().position(|queue| queue.pool == task.pool).unwrap_or_else(|| {
            let size = match task.pool {
                Pool::Local => self.limits.jobs,
                Pool::Named(name) => self.limits.pools.iter().find(|pool| pool.0 == name).map_or(1, |pool| pool.1),
            };
            self.queues.push(Queue { pool: task.pool, size, roots: BinaryHeap::new(), others: BinaryHeap::new() });
            self.queues.len() - 1
        });
        let queue = &mut self.queues[position];
        if task.is_root { queue.roots.push(task) } else { queue.others.push(task) }
    }

    fn running_in(&self, pool: Pool) -> impl Iterator<Item = &Running> {
        self.running.iter().filter(move |running| running.pool == pool)
    }

    /// Takes a task that may start now, and gives it a lane.
    fn take(&mut self) -> Option<(Task, usize)> {
        for position in 0..self.queues.len() {
            let Some(task) = self.queues[position].next().pop() else { continue };
            let is_alone = self.killed.contains(&(task.job, task.node));
            if self.may_start(&task, is_alone, self.queues[position].size) {
                let lane = (0..).find(|lane| self.running.iter().all(|running| running.lane != *lane))?;
                self.running.push(Running { lane, pool: task.pool, memory: task.memory, is_alone });
                return Some((task, lane));
            }
            self.push(task);
        }
        None
    }

    fn may_start(&mut self, task: &Task, is_alone: bool, pool_size: usize) -> bool {
        let count = self.running_in(task.pool).count();
        // The first local task runs on the token that this process was started with.
        if count == 0 {
            return true;
        }
        if count >= pool_size || is_alone || self.running_in(task.pool).any(|running| running.is_alone) {
            return false;
        }
        if task.pool != Pool::Local {
            return true;
        }
        let reserved: u64 = self.running_in(Pool::Local).map(|running| running.memory).sum();
        if reserved + task.memory > self.memory_budget
            || (self.limits.free_memory)().is_some_and(|free| free < task.memory)
        {
            return false;
        }
        let Some(helper) = self.token_helper.as_ref().filter(|_| self.tokens.len() < count) else { return true };
        if !std::mem::replace(&mut self.awaits_token, true) {
            helper.request_token();
        }
        false
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        let (task, result) = match event {
            Event::Token(token) => {
                // A broken jobserver is not asked again, which leaves the tokens in hand.
                self.awaits_token = token.map(|token| self.tokens.push(token)).is_err();
                return Ok(());
            }
            Event::Done(task, lane, result) => {
                self.running.retain(|running| running.lane != lane);
                (task, result)
            }
        };
        match result {
            Err(Error::Killed { .. }) if !self.killed.contains(&(task.job, task.node)) => {
                self.killed.push((task.job, task.node));
                self.push(task);
            }
            result => result?.into_iter().for_each(|task| self.push(task)),
        }
        Ok(())
    }
}

/// Runs `tasks` and all that they make ready. The first failure cancels the rest.
pub fn run(tasks: Vec<Task>, limits: &Limits, work: &dyn Work) -> Result<()> {
    if tasks.is_empty() {
        return Ok(());
    }
    let (sender, events) = mpsc::channel();
    let token_sender = sender.clone();
    let on_token = move |token| drop(token_sender.send(Event::Token(token)));
    let mut scheduler = Scheduler {
        limits,
        queues: Vec::new(),
        running: Vec::new(),
        killed: Vec::new(),
        memory_budget: (limits.free_memory)().unwrap_or(u64::MAX),
        token_helper: limits.jobserver.clone().and_then(|client| client.into_helper_thread(on_token).ok()),
        tokens: Vec::new(),
        awaits_token: false,
    };
    tasks.into_iter().for_each(|task| scheduler.push(task));
    let parent = parent_process();

    std::thread::scope(|scope| {
        let mut drive = || loop {
            while let Some((task, lane)) = scheduler.take() {
                let sender = sender.clone();
                let perform = move || {
                    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work.run(&task, lane)));
                    let _ = sender.send(Event::Done(task, lane, result.unwrap_or(Err(Error::Panicked))));
                };
                // In-process compilers recurse deeply.
                std::thread::Builder::new()
                    .stack_size(64 << 20)
                    .spawn_scoped(scope, perform)
                    .map_err(Error::NoThread)?;
            }
            scheduler.tokens.truncate(scheduler.running_in(Pool::Local).count().saturating_sub(1));
            if scheduler.running.is_empty() {
                return Ok(());
            }
            match events.recv_timeout(Duration::from_millis(200)) {
                Ok(event) => scheduler.handle(event)?,
                Err(_) if parent_process() != parent => return Err(Error::Abandoned),
                Err(_) => {}
            }
        };
        drive().inspect_err(|_| work.cancel())
    })
}

fn parent_process() -> u32 {
    #[cfg(unix)]
    return std::os::unix::process::parent_id();
    #[cfg(not(unix))]
    0
}
