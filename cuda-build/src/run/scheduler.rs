//! Runs a graph of tasks: longest chain first, under cargo's jobserver, within the memory there is.

use crate::env::Env;
use crate::error::{Error, Result};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

/// What a task is expected to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Estimate {
    /// From the start of this task to the end of all that waits for it.
    pub chain: Duration,
    /// Bytes.
    pub memory: u64,
}

pub struct Failure {
    pub error: Error,
    /// The system killed it, so it may pass with the machine to itself.
    pub killed: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure { error, killed: false }
    }
}

pub trait Work: Sync {
    /// Asked once all that the task waits for is done.
    fn estimate(&self, task: usize) -> Estimate;
    /// `lane` is a small number that no other running task has.
    fn run(&self, task: usize, lane: usize) -> Result<(), Failure>;
}

/// Decides the order, and runs nothing.
pub struct Queue {
    waits_for: Vec<usize>,
    dependents: Vec<Vec<usize>>,
    /// Tasks that wait for nothing. They are cheap, and tell how long the others will take.
    first: BinaryHeap<(Estimate, Reverse<usize>)>,
    ready: BinaryHeap<(Estimate, Reverse<usize>)>,
    /// How many ready tasks to choose from; each holds its inputs on disk.
    lookahead: usize,
}

impl Queue {
    /// `after[task]` lists the tasks that it waits for.
    pub fn new(after: &[Vec<usize>], jobs: usize, estimate: impl Fn(usize) -> Estimate) -> Self {
        let mut dependents = vec![Vec::new(); after.len()];
        after
            .iter()
            .enumerate()
            .for_each(|(task, earlier)| earlier.iter().for_each(|&earlier| dependents[earlier].push(task)));
        let first = (0..after.len())
            .filter(|&task| after[task].is_empty())
            .map(|task| (estimate(task), Reverse(task)))
            .collect();
        Queue {
            waits_for: after.iter().map(Vec::len).collect(),
            dependents,
            first,
            ready: BinaryHeap::new(),
            lookahead: 64 + 4 * jobs,
        }
    }

    /// Takes the next task, if `may_start` agrees to it.
    pub fn take(&mut self, may_start: impl FnOnce(usize, Estimate) -> bool) -> Option<(usize, Estimate)> {
        // A task known to be long is not kept waiting for the look ahead.
        let long =
            |heap: &BinaryHeap<(Estimate, _)>| heap.peek().map_or(Duration::ZERO, |(estimate, _)| estimate.chain);
        let urgent = long(&self.ready) > long(&self.first).max(Duration::from_secs(2));
        let heap = if !self.first.is_empty() && !urgent && self.ready.len() < self.lookahead {
            &mut self.first
        } else {
            &mut self.ready
        };
        let &(estimate, Reverse(task)) = heap.peek()?;
        may_start(task, estimate).then(|| heap.pop().map(|_| (task, estimate)))?
    }

    /// Makes ready whatever waited only for `task`.
    pub fn complete(&mut self, task: usize, estimate: impl Fn(usize) -> Estimate) {
        for next in std::mem::take(&mut self.dependents[task]) {
            self.waits_for[next] -= 1;
            if self.waits_for[next] == 0 {
                self.ready.push((estimate(next), Reverse(next)));
            }
        }
    }
}

pub struct Limits {
    pub jobs: usize,
    pub jobserver: Option<jobserver::Client>,
    pub free_memory: fn() -> Option<u64>,
}

impl Limits {
    pub fn of(env: &Env) -> Self {
        static INHERITED: OnceLock<Option<jobserver::Client>> = OnceLock::new();
        // SAFETY: called once, and the descriptors that cargo passed down are used by nothing else here.
        let jobserver = INHERITED.get_or_init(|| unsafe { jobserver::Client::from_env_ext(true) }.client.ok()).clone();
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = env.peek("NUM_JOBS").and_then(|jobs| jobs.parse().ok()).unwrap_or_else(cores);
        Limits { jobs, jobserver, free_memory: super::memory::available }
    }
}

enum Event {
    Token(std::io::Result<jobserver::Acquired>),
    Done(usize, Result<(), Failure>),
}

/// After a failure nothing more starts, but running tasks finish, so that their work is kept.
pub fn run(after: &[Vec<usize>], limits: &Limits, work: &impl Work) -> Result<()> {
    let mut queue = Queue::new(after, limits.jobs, |task| work.estimate(task));
    let (sender, events) = mpsc::channel();
    let token_sender = sender.clone();
    let helper = limits
        .jobserver
        .clone()
        .and_then(|client| client.into_helper_thread(move |token| drop(token_sender.send(Event::Token(token)))).ok());
    let budget = (limits.free_memory)().unwrap_or(u64::MAX);
    let mut running: HashMap<usize, (usize, Estimate)> = HashMap::new();
    let (mut tokens, mut token_asked) = (Vec::new(), false);
    let mut alone = vec![false; after.len()];
    let mut failure = None;
    let parent = parent_process();

    std::thread::scope(|scope| {
        loop {
            while failure.is_none() {
                let may_start = |task: usize, estimate: Estimate| {
                    if running.is_empty() {
                        return true;
                    }
                    let reserved: u64 = running.values().map(|(_, estimate)| estimate.memory).sum();
                    let fits = || {
                        reserved + estimate.memory <= budget
                            && (limits.free_memory)().is_none_or(|free| free >= estimate.memory)
                    };
                    if running.len() >= limits.jobs
                        || alone[task]
                        || running.keys().any(|&other| alone[other])
                        || !fits()
                    {
                        return false;
                    }
                    // The first task runs on the token that cargo holds for this process.
                    let Some(helper) = helper.as_ref().filter(|_| tokens.len() < running.len()) else { return true };
                    if !std::mem::replace(&mut token_asked, true) {
                        helper.request_token();
                    }
                    false
                };
                let Some((task, estimate)) = queue.take(may_start) else { break };
                let lane = (0..=running.len()).find(|lane| running.values().all(|(used, _)| used != lane)).unwrap_or(0);
                running.insert(task, (lane, estimate));
                let sender = sender.clone();
                // In-process compilers recurse deeply.
                let started = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, move || {
                    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work.run(task, lane)));
                    let _ = sender.send(Event::Done(task, result.unwrap_or_else(|_| Err(panicked().into()))));
                });
                if let Err(cause) = started {
                    running.remove(&task);
                    failure = Some(
                        Error::new(format!("cannot start a thread: {cause}"))
                            .help("build with fewer jobs (`cargo build -j1`)"),
                    );
                }
            }
            tokens.truncate(running.len().saturating_sub(1));
            if running.is_empty() {
                return failure.map_or(Ok(()), Err);
            }
            match events.recv_timeout(Duration::from_millis(200)) {
                // A broken jobserver is not asked again, which leaves the tokens in hand.
                Ok(Event::Token(token)) => token_asked = token.map(|token| tokens.push(token)).is_err(),
                Ok(Event::Done(task, result)) => match (running.remove(&task), result) {
                    (_, Ok(())) => queue.complete(task, |task| work.estimate(task)),
                    (Some((_, estimate)), Err(cause)) if cause.killed && !alone[task] => {
                        alone[task] = true;
                        queue.ready.push((estimate, Reverse(task)));
                    }
                    (_, Err(cause)) => failure = failure.or(Some(cause.error)),
                },
                // Cargo is gone, so nobody wants the result. Our exit ends the compilers.
                Err(_) if parent_process() != parent => std::process::exit(1),
                Err(_) => {}
            }
        }
    })
}

fn panicked() -> Error {
    Error::new("a build step panicked").help("that is a fault of cuda-build; please report it with the message above")
}

fn parent_process() -> u32 {
    #[cfg(unix)]
    return std::os::unix::process::parent_id();
    #[cfg(not(unix))]
    0
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Mutex;

    /// Tasks of one gigabyte whose chains grow with their number.
    #[derive(Default)]
    struct Recorder {
        order: Mutex<Vec<(usize, usize)>>,
        killed_once: Option<usize>,
    }

    impl Work for Recorder {
        fn estimate(&self, task: usize) -> Estimate {
            Estimate { chain: Duration::from_secs(task as u64), memory: 1 << 30 }
        }

        fn run(&self, task: usize, lane: usize) -> Result<(), Failure> {
            let mut order = self.order.lock().unwrap();
            let first_time = order.iter().all(|(earlier, _)| *earlier != task);
            order.push((task, lane));
            if first_time && self.killed_once == Some(task) {
                Err(Failure { error: Error::new("killed"), killed: true })
            } else {
                Ok(())
            }
        }
    }

    fn order(limits: &Limits, work: Recorder) -> Vec<(usize, usize)> {
        run(&[vec![], vec![0], vec![0], vec![0]], limits, &work).unwrap();
        work.order.into_inner().unwrap()
    }

    const ONE_BY_ONE: [(usize, usize); 4] = [(0, 0), (3, 0), (2, 0), (1, 0)];

    #[test]
    fn the_longest_chain_starts_first() {
        assert_eq!(order(&Limits { jobs: 1, jobserver: None, free_memory: || None }, Recorder::default()), ONE_BY_ONE);
    }

    #[test]
    fn memory_bounds_the_tasks_at_once() {
        assert_eq!(
            order(&Limits { jobs: 8, jobserver: None, free_memory: || Some(3 << 29) }, Recorder::default()),
            ONE_BY_ONE
        );
        let lanes = order(&Limits { jobs: 8, jobserver: None, free_memory: || Some(8 << 30) }, Recorder::default());
        assert_eq!(lanes.iter().map(|(_, lane)| *lane).max(), Some(2));
    }

    #[test]
    fn a_jobserver_with_no_tokens_allows_one_task() {
        assert_eq!(
            order(
                &Limits { jobs: 8, jobserver: jobserver::Client::new(0).ok(), free_memory: || None },
                Recorder::default()
            ),
            ONE_BY_ONE
        );
    }

    #[test]
    fn a_panic_ends_the_run_with_an_error() {
        let work = Recorder::default();
        // A poisoned lock makes every task panic.
        let _ = std::panic::catch_unwind(|| work.order.lock().map(|_held| panic!("on purpose")).is_ok());
        let error = run(&[vec![], vec![0]], &Limits { jobs: 2, jobserver: None, free_memory: || None }, &work);
        assert_eq!(
            error.unwrap_err().to_string(),
            "a build step panicked\nhelp: that is a fault of cuda-build; please report it with the message above"
        );
    }

    #[test]
    fn a_killed_task_is_tried_again() {
        let ran = order(
            &Limits { jobs: 8, jobserver: None, free_memory: || None },
            Recorder { killed_once: Some(2), ..Recorder::default() },
        );
        assert_eq!(ran.iter().filter(|(task, _)| *task == 2).count(), 2);
    }
}
