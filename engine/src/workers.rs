//! Lets one action do its work in parts, on the cores that would otherwise be idle.

use crate::action::{Action, Call};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::executor::{Executor, Exit};
use crate::job::Job;
use crate::lock;
use crate::observer::{Observer, Timing};
use crate::slot::{Core, Load};
use crate::store::Store;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Takes the place of an action's tool when the action is not restored. It must leave the same outputs.
pub type Driver = Arc<dyn Fn(&Call, &Workers) -> Result<Exit> + Send + Sync>;

/// What a [`Driver`] works with. Each part that it runs takes a core, a token and memory, as any action does.
pub struct Workers<'a> {
    /// Where it may keep what it learns.
    pub store: &'a dyn Store,
    /// Stands for the tools and the action's command, but not for the content of its inputs.
    pub key: Digest,
    pub(crate) job: &'a Job,
    pub(crate) call: &'a Call<'a>,
    pub(crate) executor: &'a dyn Executor,
    pub(crate) observer: &'a dyn Observer,
    pub(crate) notes: Mutex<Vec<String>>,
}

/// Cores that were asked for: some are here, and others may follow.
pub struct Reservation {
    granted: Vec<Core>,
    later: Receiver<Core>,
    /// How many parts can run side by side now, or once the run's other actions have ended.
    pub parts: usize,
}

impl Reservation {
    /// The cores in hand, beside the driver's own.
    pub fn granted(&self) -> usize {
        self.granted.len()
    }
}

impl Workers<'_> {
    /// How busy the run is.
    pub fn load(&self) -> Load {
        self.call.slot.load()
    }

    /// Says how long the action and what follows it would take on one core, which decides its share of the cores.
    pub fn expect(&self, time: Duration) {
        self.call.slot.expect(time);
    }

    /// Adds to the reason that is recorded for this build of the job.
    pub fn note(&self, text: &str) {
        lock(&self.notes).push(format!("{}: {text}", self.call.action.name));
    }

    /// Asks for up to `count` cores beside the driver's own, for parts that are each as large as the action.
    pub fn reserve(&self, count: usize) -> Reservation {
        // The size of a source says little of what its templates will take, but a part that has ended does.
        self.reserve_with(count, self.call.slot.memory().max(crate::memory::largest_child()))
    }

    /// Asks for up to `count` cores for more threads of one program.
    pub fn reserve_threads(&self, count: usize) -> Reservation {
        self.reserve_with(count, self.call.slot.memory() / 4)
    }

    fn reserve_with(&self, count: usize, memory: u64) -> Reservation {
        let (others, later) = (self.load().others_running, self.call.slot.request(count, memory));
        // A token from the jobserver takes a moment to arrive.
        let wait = Duration::from_millis(if others + 1 < self.load().cores { 20 } else { 0 });
        let granted: Vec<Core> = (0..count).map_while(|_| later.recv_timeout(wait).ok()).collect();
        Reservation { parts: 1 + count.min(granted.len() + others), granted, later }
    }

    /// Runs a variant of the action itself on the driver's core, until it ends or `stop` says so.
    ///
    /// # Errors
    ///
    /// If it cannot be started.
    pub fn run(&self, action: &Action, stop: Option<&(dyn Fn() -> bool + Sync)>) -> Result<Exit> {
        self.executor.run(&self.call.with(action, stop))
    }

    /// Runs one part on the first of `cores`, or else on the driver's core, until it ends or `stop` says so.
    ///
    /// # Errors
    ///
    /// If it cannot be started, or is killed.
    pub fn run_part(
        &self,
        part: &Action,
        cores: Option<&Reservation>,
        stop: Option<&(dyn Fn() -> bool + Sync)>,
    ) -> Result<Exit> {
        let lane = cores.and_then(|cores| cores.granted.first()).map_or(self.call.slot.lane, |core| core.lane);
        self.run_in_lane(part, lane, stop)
    }

    /// Runs parts side by side, in their order. `then` is called on each one's core, and its values are returned.
    ///
    /// # Errors
    ///
    /// If a part cannot be started or is killed, or `then` fails.
    pub fn run_parts<T: Send>(
        &self,
        parts: &[Action],
        cores: Option<Reservation>,
        then: &(dyn Fn(usize, Exit) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let results: Vec<Mutex<Option<T>>> = parts.iter().map(|_| Mutex::default()).collect();
        self.run_each(parts, cores, &|index, exit| {
            then(index, exit).map(|value| *lock(&results[index]) = Some(value))
        })?;
        Ok(results.iter().filter_map(|result| lock(result).take()).collect())
    }

    fn run_each(
        &self,
        parts: &[Action],
        cores: Option<Reservation>,
        then: &(dyn Fn(usize, Exit) -> Result<()> + Sync),
    ) -> Result<()> {
        let (waiting, failure) = (Mutex::new(0..parts.len()), Mutex::new(None));
        let next = || lock(&waiting).next().filter(|_| lock(&failure).is_none());
        let work = |lane: usize| {
            while let Some(index) = next() {
                if let Err(error) = self.run_in_lane(&parts[index], lane, None).and_then(|exit| then(index, exit)) {
                    lock(&failure).get_or_insert(error);
                }
            }
        };
        std::thread::scope(|scope| {
            if let Some(Reservation { granted, later, .. }) = cores.filter(|_| parts.len() > 1) {
                let (work, waiting, failure) = (&work, &waiting, &failure);
                let work_on = move |core: Core| work(core.lane);
                scope.spawn(move || {
                    let mut in_hand = granted.into_iter();
                    while !lock(waiting).is_empty() && lock(failure).is_none() {
                        match in_hand.next().map_or_else(|| later.recv_timeout(Duration::from_millis(20)), Ok) {
                            Ok(core) => _ = scope.spawn(move || work_on(core)),
                            Err(RecvTimeoutError::Timeout) => {}
                            Err(RecvTimeoutError::Disconnected) => break,
                        }
                    }
                });
            }
            work(self.call.slot.lane);
        });
        lock(&failure).take().map_or(Ok(()), Err)
    }

    fn run_in_lane(&self, action: &Action, lane: usize, stop: Option<&(dyn Fn() -> bool + Sync)>) -> Result<Exit> {
        let (call, start) = (self.call.with(action, stop), Instant::now());
        self.observer.action_started(self.job, &call);
        let exit = self.executor.run(&call)?;
        self.observer.action_finished(
            self.job,
            action,
            &Timing { start, lane, restored: false, is_part: true, after: Vec::new() },
        );
        match exit {
            Exit::Killed => Err(Error::Killed { source: self.job.source.clone(), action: action.name.clone() }),
            exit => Ok(exit),
        }
    }
}
