//! Runs ready tasks, longest critical path first, within the pools, the jobserver's tokens and the memory.

use crate::error::{Error, Result};
use crate::lock;
use crate::slot::{Core, Overview, Running, Slot};
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

/// Added to the critical path of an urgent job's actions. It is longer than any real one.
pub const URGENCY: Duration = Duration::from_secs(1 << 20);

/// How much may run at once.
pub struct Limits {
    /// The most actions on this machine.
    pub jobs: usize,
    /// Each local action after the first also needs a token from it.
    pub jobserver: Option<jobserver::Client>,
    /// The bytes that are free now, if that is known.
    pub free_memory: fn() -> Option<u64>,
}

impl Limits {
    /// This many local actions, within the memory of the machine and its container.
    pub fn new(jobs: usize) -> Self {
        Limits { jobs, jobserver: None, free_memory: crate::memory::available }
    }
}

/// Where a task runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Pool {
    Local,
    /// Its tasks take no token and no memory here.
    Remote,
}

/// An action whose inputs exist.
#[derive(Clone)]
pub struct Task {
    pub job: usize,
    pub node: usize,
    pub pool: Pool,
    pub critical_path: Duration,
    /// Bytes.
    pub memory: u64,
    /// It is among the first of its job. Those are cheap, and show how long the others will take.
    pub is_root: bool,
    /// If it only stands for one more core for a running task, where that core goes.
    pub borrower: Option<mpsc::Sender<Core>>,
}

impl Task {
    /// The work that it stands for. An urgent task's path is no measure of that.
    fn expected(&self) -> Option<Duration> {
        self.borrower.is_none().then(|| self.critical_path.checked_sub(URGENCY).unwrap_or(self.critical_path))
    }
}

impl PartialEq for Task {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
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
    /// Runs a task, and gives those that it made ready.
    fn run(&self, task: &Task, slot: &Slot) -> Result<Vec<Task>>;
    /// The size of [`Pool::Remote`], which may change during a run.
    fn remote_slots(&self) -> usize;
    /// Makes the running tasks end soon.
    fn cancel(&self);
}

/// The waiting tasks of one pool.
#[derive(Default)]
struct Queue {
    size: usize,
    roots: BinaryHeap<Task>,
    others: BinaryHeap<Task>,
}

impl Queue {
    /// Whether there are enough tasks to choose the longest from. Each of them holds its inputs on disk.
    fn is_full(&self) -> bool {
        self.others.len() >= 64 + 4 * self.size
    }

    /// Takes the task that goes next. Roots run ahead of the others, if `has_room` for what they make ready.
    fn pop(&mut self, has_room: bool) -> Option<Task> {
        let longest = |heap: &BinaryHeap<Task>| heap.peek().map_or(Duration::ZERO, |task| task.critical_path);
        let is_known_to_be_long = longest(&self.others) > longest(&self.roots).max(Duration::from_secs(2));
        let runs_ahead = !self.roots.is_empty() && !is_known_to_be_long && has_room;
        if runs_ahead { self.roots.pop() } else { self.others.pop() }
    }
}

pub enum Event {
    Token(std::io::Result<jobserver::Acquired>),
    Done(Task, usize, Result<Vec<Task>>),
    Request(Vec<Task>),
    Returned(usize),
    Expected(usize, Duration),
}

struct Scheduler<'a> {
    limits: &'a Limits,
    /// By [`Pool`].
    queues: [Queue; 2],
    running: Vec<Running>,
    /// The job and node of each task that was killed once, and so must have the machine to itself.
    killed: Vec<(usize, usize)>,
    memory_budget: u64,
    token_helper: Option<jobserver::HelperThread>,
    tokens: Vec<jobserver::Acquired>,
    awaits_token: bool,
    /// The expected time of the tasks in the queues.
    waiting: Duration,
}

impl Scheduler<'_> {
    fn push(&mut self, task: Task) {
        self.waiting += task.expected().unwrap_or_default();
        let queue = &mut self.queues[task.pool as usize];
        if task.is_root { queue.roots.push(task) } else { queue.others.push(task) }
    }

    fn running_in(&self, pool: Pool) -> impl Iterator<Item = &Running> {
        self.running.iter().filter(move |running| running.pool == pool)
    }

    /// Takes a task that may start now, and gives it a lane.
    fn take(&mut self) -> Option<(Task, usize)> {
        let has_room = !self.queues.iter().any(Queue::is_full);
        for position in 0..self.queues.len() {
            let Some(task) = self.queues[position].pop(has_room) else { continue };
            self.waiting -= task.expected().unwrap_or_default();
            let is_alone = self.killed.contains(&(task.job, task.node));
            if self.may_start(&task, is_alone, self.queues[position].size) {
                let lane = (0..).find(|lane| self.running.iter().all(|running| running.lane != *lane))?;
                self.running.push(Running {
                    lane,
                    pool: task.pool,
                    memory: task.memory,
                    is_alone,
                    start: Instant::now(),
                    expected: task.expected(),
                });
                return Some((task, lane));
            }
            self.push(task);
        }
        None
    }

    fn show(&self, overview: &Mutex<Overview>) {
        let sizes = self.queues.each_ref().map(|queue| queue.size);
        *lock(overview) = Overview { running: self.running.clone(), waiting: self.waiting, sizes };
    }

    /// The executor is not asked before a task needs it. With no slot left, it runs the remote tasks here.
    fn resize_remote_pool(&mut self, work: &dyn Work) {
        let is_running = self.running_in(Pool::Remote).next().is_some();
        let queue = &mut self.queues[Pool::Remote as usize];
        if is_running || !queue.roots.is_empty() || !queue.others.is_empty() {
            queue.size = Some(work.remote_slots()).filter(|slots| *slots > 0).unwrap_or(self.limits.jobs);
        }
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
            Event::Request(tasks) => {
                tasks.into_iter().for_each(|task| self.push(task));
                return Ok(());
            }
            Event::Expected(lane, expected) => {
                self.running
                    .iter_mut()
                    .filter(|task| task.lane == lane)
                    .for_each(|task| task.expected = Some(expected));
                return Ok(());
            }
            Event::Returned(lane) => {
                self.running.retain(|running| running.lane != lane);
                return Ok(());
            }
            Event::Done(task, lane, result) => {
                // Its requests for more cores end with it.
                let is_its_request =
                    |other: &Task| other.borrower.is_some() && (other.job, other.node) == (task.job, task.node);
                self.queues.iter_mut().for_each(|queue| queue.others.retain(|other| !is_its_request(other)));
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
    crate::memory::return_large_buffers();
    let (sender, events) = mpsc::channel();
    let token_sender = sender.clone();
    let on_token = move |token| drop(token_sender.send(Event::Token(token)));
    let mut scheduler = Scheduler {
        limits,
        queues: [Queue { size: limits.jobs, ..Queue::default() }, Queue::default()],
        running: Vec::new(),
        killed: Vec::new(),
        memory_budget: (limits.free_memory)().unwrap_or(u64::MAX),
        token_helper: limits.jobserver.clone().and_then(|client| client.into_helper_thread(on_token).ok()),
        tokens: Vec::new(),
        awaits_token: false,
        waiting: Duration::ZERO,
    };
    tasks.into_iter().for_each(|task| scheduler.push(task));
    let (parent, overview) = (parent_process(), &Mutex::default());

    std::thread::scope(|scope| {
        // It owns the queues, so that a task that waits for a core wakes when the run fails.
        let mut drive = move || loop {
            scheduler.resize_remote_pool(work);
            while let Some((task, lane)) = scheduler.take() {
                let sender = sender.clone();
                scheduler.show(overview);
                if let Some(borrower) = &task.borrower {
                    let _ = borrower.send(Core { lane, events: sender });
                    continue;
                }
                let perform = move || {
                    let slot = Slot { lane, task: &task, events: &sender, overview };
                    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work.run(&task, &slot)));
                    let _ = sender.send(Event::Done(task, lane, result.unwrap_or(Err(Error::Panicked))));
                };
                // In-process compilers recurse deeply.
                std::thread::Builder::new()
                    .stack_size(64 << 20)
                    .spawn_scoped(scope, perform)
                    .map_err(Error::NoThread)?;
            }
            scheduler.show(overview);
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
