//! Gives jobs to the engine, and tells cargo and the user what became of them.

pub(crate) mod cluster;
pub(crate) mod journal;
pub(crate) mod last_build;
mod report;
mod sccache;

use crate::context::Context;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::plan::names::{IMAGE, OBJECT};
use crate::toolkit::{Toolkit, components};
use crate::{cache, diagnostics, files, scratch};
use engine::{Engine, Job, Limits, LocalExecutor, Outcome, Store};
use last_build::Product;
use report::Report;
use sccache::Sccache;
use std::collections::HashSet;
use std::sync::{Arc, Once, OnceLock};

pub struct Runner<'a> {
    pub cx: &'a Context,
    pub toolkit: &'a Toolkit,
    /// Names the run in its timeline and its progress. With none, it has neither.
    pub name: Option<&'a str>,
    /// What portable steps go through.
    pub launcher: &'a [String],
    /// Whether each command is shown.
    pub verbose: bool,
}

/// The cores and jobserver that cargo or make gives this process.
pub fn limits(env: &Env) -> Limits {
    static INHERITED: OnceLock<Option<jobserver::Client>> = OnceLock::new();
    // SAFETY: called once, and the descriptors that cargo passed down are used by nothing else here.
    let jobserver = INHERITED.get_or_init(|| unsafe { jobserver::Client::from_env_ext(true) }.client.ok()).clone();
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    Limits { jobserver, ..Limits::new(env.peek("NUM_JOBS").and_then(|jobs| jobs.parse().ok()).unwrap_or_else(cores)) }
}

/// Runs programs so that they, and our temporary folders, go when this process does.
pub fn executor(env: &Env) -> LocalExecutor {
    LocalExecutor::new(Some(scratch::own_prefix(env)))
}

/// The object file or image of a job that has one.
fn product(store: &dyn Store, job: &Job, outcome: &Outcome) -> Option<Product> {
    let (_, path) =
        job.results.first().filter(|(name, _)| job.history.is_some() && [OBJECT, IMAGE].contains(&name.as_str()))?;
    let blob = outcome.results.first().copied().or_else(|| Some(store.put_blob(&files::read(path).ok()?)))?;
    Some(Product { label: job.label(), blob, is_linked: !job.after.is_empty() })
}

impl Runner<'_> {
    /// Brings the results of all jobs up to date. Of the jobs with a history, cargo watches the inputs and shows the
    /// messages.
    pub fn run(&self, jobs: &[Job]) -> Result<Vec<Outcome>> {
        let cx = self.cx;
        let (store, scratch) = (cache::open(&cx.env)?, cx.scratch()?);
        let executor = Sccache::new(&cx.env, self.launcher, executor(&cx.env))?;
        let (limits, report) = (limits(&cx.env), Report::new(self, jobs));
        let engine =
            Engine { store: &store, executor: &executor, limits: &limits, observer: &report, scratch: scratch.path() };
        let result = engine.run(jobs);
        let timeline = report.finish(&store);
        let outcomes = result.map_err(|error| self.explain(error))?;
        if let Some(name) = self.name {
            // One line for a script, however many calls it makes.
            static WARNED: Once = Once::new();
            executor.warning().iter().for_each(|warning| WARNED.call_once(|| cx.cargo.warn(warning)));
            let has_compiled = outcomes.iter().any(|outcome| outcome.rebuilt.is_some());
            let products = jobs.iter().zip(&outcomes).filter_map(|(job, outcome)| product(&store, job, outcome));
            let timeline = has_compiled.then(|| store.put_blob(timeline.as_bytes()));
            let is_image = jobs
                .iter()
                .filter(|job| job.history.is_some())
                .flat_map(|job| &job.results)
                .any(|(name, _)| name == IMAGE);
            last_build::record(&cx.env, &store, name, is_image, products.collect(), timeline);
        }

        let mut watched = HashSet::new();
        for (_, outcome) in jobs.iter().zip(&outcomes).filter(|(job, _)| job.history.is_some()) {
            for inputs in outcome.manifest.inputs.iter().filter(|inputs| watched.insert(Arc::as_ptr(inputs))) {
                cx.cargo.watch_inputs(inputs);
            }
            for messages in &outcome.messages {
                cx.cargo.pass_on(messages);
                diagnostics::remedy(messages).iter().for_each(|remedy| cx.cargo.pass_on(&format!("help: {remedy}")));
            }
        }
        Ok(outcomes)
    }

    fn explain(&self, error: engine::Error) -> Error {
        let engine::Error::Failed { source, action, messages } = error else { return error.into() };
        let mut error = diagnostics::failure(&format!("cannot compile {source} ({action})"), &messages);
        if let Some(hint) =
            diagnostics::missing_header(&messages).and_then(|name| components::for_header(self.toolkit, name))
        {
            error.help = vec![hint];
        }
        let log = self.name.zip(self.cx.env.out_dir().ok()).map(|(name, dir)| dir.join(format!("{name}.log")));
        match log.filter(|_| diagnostics::split(&messages).len() > diagnostics::MOST_SHOWN) {
            Some(log) if files::replace(&log, messages.as_bytes()).is_ok() => {
                error.help(format!("the whole output is in {}", log.display()))
            }
            _ => error,
        }
    }
}
