//! What a run shows of itself.

use crate::action::{Action, Call};
use crate::job::{Job, Outcome};
use std::time::Instant;

/// When and where an action ran. It has just ended.
pub struct Timing {
    /// When it began.
    pub start: Instant,
    /// A small number that no other running action had.
    pub lane: usize,
    /// Whether its outputs came from the store.
    pub restored: bool,
    /// Whether it is a part of a driver's work, which that driver's own time spans.
    pub is_part: bool,
    /// The names of the job's actions that it waited for.
    pub after: Vec<String>,
}

/// Hears of a run's progress, from several threads. `()` ignores it.
pub trait Observer: Sync {
    /// An action is about to run.
    fn action_started(&self, _job: &Job, _call: &Call) {}

    /// An action has run, or was restored.
    fn action_finished(&self, _job: &Job, _action: &Action, _timing: &Timing) {}

    /// A job's results are in place.
    fn job_finished(&self, _job: &Job, _outcome: &Outcome) {}
}

impl Observer for () {}
