//! Runs a graph of actions through a cache. It knows no compiler.
//!
//! A [`Job`] applies a [`Recipe`] of [`Action`]s to one source. If the job's [`Manifest`] still holds, its results
//! come from the [`Store`]. Otherwise its actions join the graph, and each is restored or given to the [`Executor`].
//!
//! This crate is released in step with `cuda-build`, and is not a stable interface.
//!
//! ```
//! use cuda_build_engine::*;
//! use std::sync::Arc;
//!
//! let dir = tempfile::tempdir()?;
//! let shout = Action::function("shout", |call| {
//!     let text = std::fs::read_to_string(call.dir.join("in")).map_err(|cause| cause.to_string())?;
//!     std::fs::write(call.dir.join("out"), text.to_uppercase()).map_err(|cause| cause.to_string())?;
//!     Ok(Report::default())
//! });
//! let recipe = Recipe::new(vec![shout.reading(["in"]).writing(["out"])], Arc::new(NoHooks), vec![], vec![]);
//! let mut job = Job::new(Arc::new(recipe), "greeting");
//! job.given.push(("in".into(), Given::Bytes(b"hello".to_vec())));
//! job.results.push(("out".into(), dir.path().join("result")));
//!
//! let store = DiskStore::open(Some(dir.path().join("cache")), 1 << 20);
//! let (executor, limits) = (LocalExecutor::new(None), Limits::new(2));
//! Engine { store: &store, executor: &executor, limits: &limits, observer: &(), scratch: dir.path() }.run(&[job])?;
//! assert_eq!(std::fs::read(dir.path().join("result"))?, b"HELLO");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

mod action;
mod action_cache;
mod attempt;
mod command;
mod digest;
mod disk;
mod disk_store;
mod engine;
mod error;
mod executor;
pub mod files;
mod graph;
mod history;
mod hooks;
mod inputs;
mod job;
mod job_cache;
mod manifest;
mod memory;
mod observer;
mod record;
mod scheduler;
mod slot;
mod store;
#[cfg(windows)]
mod windows;
mod workers;

pub use action::{Action, Arg, Call, Expand, Report, Reuse, Tool};
pub use command::{Command, Output, quote_for_windows, response_file};
pub use digest::Digest;
pub use disk::{Disk, next_tick};
pub use disk_store::{DiskStore, Usage};
pub use engine::Engine;
pub use error::{Error, Result};
pub use executor::{Executor, Exit, LocalExecutor};
pub use hooks::{Fingerprint, Hooks, NoHooks, Size};
pub use inputs::{Change, Inputs, Watch};
pub use job::{Given, Job, Outcome, Recipe, label};
pub use manifest::{Fact, Manifest};
pub use observer::{Observer, Timing};
pub use record::Record;
pub use scheduler::Limits;
pub use slot::{Core, Load};
pub use store::Store;
pub use workers::{Driver, Reservation, Workers};

/// The sources that decide what is stored under a key. Callers hash them into their keys, so that a wrong entry does
/// not outlive the fix for it.
pub const KEYED_SOURCES: [&str; 8] = [
    include_str!("action.rs"),
    include_str!("action_cache.rs"),
    include_str!("attempt.rs"),
    include_str!("disk.rs"),
    include_str!("inputs.rs"),
    include_str!("job.rs"),
    include_str!("job_cache.rs"),
    include_str!("record.rs"),
];

/// Locks a mutex, also after a panic: the run then ends with an error anyway.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
