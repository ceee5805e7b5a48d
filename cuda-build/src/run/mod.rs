//! Runs planned jobs through the scheduler and the cache. Nothing here knows CUDA.
//!
//! A job whose recipe and files are unchanged is restored whole. Otherwise its steps are scheduled
//! with those of the other jobs, and each one that does not read sources is cached by its inputs.

mod attempt;
mod cache;
pub(crate) mod depfile;
mod fingerprint;
mod history;
mod inputs;
mod lines;
mod memory;
mod preamble;
mod report;
pub(crate) mod scan;
pub(crate) mod scheduler;
mod step;

pub use cache::{Cache, Usage};
pub use history::{Event, journal};

use crate::digest::Digest;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files;
use crate::plan::Job;
use inputs::{Files, Inputs};
use std::sync::Arc;

/// Results kept for one recipe and source, such as those of several branches.
const VARIANTS: usize = 8;
/// How often a job is started again because its sources were saved meanwhile.
const ATTEMPTS: usize = 4;

/// Looks at the files that a step read, and may refuse them.
pub(crate) type Guard<'a> = &'a (dyn Fn(&[String]) -> Result<()> + Sync);

pub(crate) struct Runner<'a> {
    pub env: &'a Env,
    pub cache: &'a Cache,
    /// Names this run in its timeline and history; without one, neither is kept.
    pub name: Option<&'a str>,
    pub guard: Guard<'a>,
}

/// What is known of a finished job; its results are at their destinations.
#[derive(Clone, Default)]
pub(crate) struct Finished {
    /// What its steps printed.
    pub messages: String,
    inputs: [Arc<Inputs>; 2],
}

impl Finished {
    /// Every file that the job read.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().flat_map(|inputs| inputs.paths())
    }
}

impl Runner<'_> {
    /// Brings the results of all jobs up to date, and has cargo watch what they came from.
    pub fn run(&self, jobs: &[Job]) -> Result<Vec<Finished>> {
        let report = report::Report::new(self.env, self.name, jobs.iter().filter(|job| !job.is_check).count());
        let result = self.restore_or_build(jobs, &report);
        report.write_timeline();
        self.cache.enforce_cap();
        let finished = result?;
        let mut seen = std::collections::HashSet::new();
        let distinct = finished.iter().flat_map(|job| &job.inputs).filter(|inputs| seen.insert(Arc::as_ptr(inputs)));
        distinct.for_each(|inputs| inputs.watch(&self.env.cargo));
        Ok(finished)
    }

    fn restore_or_build(&self, jobs: &[Job], report: &report::Report) -> Result<Vec<Finished>> {
        let keys = jobs.iter().map(Job::key).collect::<Result<Vec<_>>>()?;
        let files = Files::default();
        let mut finished = Vec::new();
        for (job, key) in jobs.iter().zip(&keys) {
            finished.push(self.restore(job, *key, &files)?);
        }
        let restored: Vec<_> =
            jobs.iter().zip(&finished).filter(|(_, done)| done.is_some()).map(|(job, _)| job).collect();
        report.restored(restored.len());
        history::note_hits(self, &restored);

        for attempt in 0.. {
            let pending: Vec<usize> = (0..jobs.len()).filter(|&i| finished[i].is_none()).collect();
            let Some(&first) = pending.first() else { break };
            if attempt == ATTEMPTS {
                let summary =
                    format!("{} or one of its headers keeps changing while it is compiled", jobs[first].source);
                return Err(Error::new(summary).help("stop the program that writes it, and build again"));
            }
            let work: Vec<_> = pending.iter().map(|&i| (&jobs[i], keys[i])).collect();
            for (i, outcome) in pending.into_iter().zip(attempt::build(self, &work, report)?) {
                finished[i] = outcome;
            }
        }
        Ok(finished.into_iter().flatten().collect())
    }

    fn restore(&self, job: &Job, key: Digest, files: &Files) -> Result<Option<Finished>> {
        for variant in self.cache.get(key).unwrap_or_default() {
            let digests: Vec<_> = variant.split(' ').filter_map(Digest::parse).collect();
            let [own, system, messages, results @ ..] = &digests[..] else { continue };
            let Some(own) = files.unchanged(*own, self.cache) else { continue };
            let Some(system) = files.unchanged(*system, self.cache) else { continue };
            let Some(messages) = self.cache.blob(*messages) else { continue };
            if self.cache.copy_out(results, &job.destinations)? {
                return Ok(Some(Finished {
                    messages: String::from_utf8_lossy(&messages).into_owned(),
                    inputs: [own, system],
                }));
            }
        }
        Ok(None)
    }

    fn remember(&self, job: &Job, key: Digest, finished: &Finished) -> Result<()> {
        let mut digests: Vec<_> = finished.inputs.iter().map(|inputs| inputs.store(self.cache)).collect();
        digests.push(self.cache.put_blob(finished.messages.as_bytes()));
        for result in &job.destinations {
            digests.push(self.cache.put_blob(&files::read(result)?));
        }
        let newest = digests.iter().map(Digest::to_string).collect::<Vec<_>>().join(" ");
        let older = self.cache.get(key).unwrap_or_default().into_iter().filter(|variant| *variant != newest);
        self.cache.put(key, &[newest.clone()].into_iter().chain(older).take(VARIANTS).collect::<Vec<_>>());
        Ok(())
    }
}
