//! One attempt at a job that the store did not have: its folder, its actions, and the check that its inputs held still.

use crate::action::{Action, Call, Report};
use crate::action_cache::{Entry, Product};
use crate::error::{Error, Result};
use crate::executor::{Executor, Exit};
use crate::graph::Graph;
use crate::history::History;
use crate::hooks::{Fingerprint, Size};
use crate::job::{Given, Job, Outcome};
use crate::manifest::{Manifest, StoredInputs};
use crate::observer::{Observer, Timing};
use crate::scheduler::{Pool, Task, URGENCY};
use crate::slot::Slot;
use crate::workers::Workers;
use crate::{Digest, files, job_cache, lock};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

/// A starting time, and the folder of the attempts that share it.
pub struct Round {
    pub dir: PathBuf,
    /// By the file system's clock. An input that changed since then may have been read in either state.
    pub started: SystemTime,
}

/// What all attempts of a run use.
pub struct Services<'a> {
    pub stored: StoredInputs<'a>,
    pub executor: &'a dyn Executor,
    pub observer: &'a dyn Observer,
}

pub struct Attempt<'a> {
    job: &'a Job,
    /// The job's position in the run.
    index: usize,
    round: Arc<Round>,
    dir: PathBuf,
    manifest: Manifest,
    state: Mutex<State>,
}

struct State {
    graph: Graph,
    history: History,
    has_folder: bool,
    read: BTreeSet<String>,
    size: Size,
    actions_run: usize,
    /// What drivers said of their work.
    notes: Vec<String>,
}

/// Where a job stands after one of its actions.
pub enum Progress {
    /// These actions have become ready; perhaps none.
    Ready(Vec<Task>),
    Finished(Outcome),
    /// An input changed while the job ran.
    Spoiled,
}

impl<'a> Attempt<'a> {
    pub fn new(job: &'a Job, index: usize, manifest: Manifest, round: Arc<Round>, services: &Services) -> Self {
        let own = std::fs::metadata(files::path(&job.source)).map_or(0, |file| file.len() as usize);
        let state = State {
            graph: Graph::default(),
            history: History::load(services.stored.store, job),
            has_folder: false,
            read: BTreeSet::new(),
            size: Size { own, total: 0 },
            actions_run: 0,
            notes: Vec::new(),
        };
        let dir = job.kept_dir.clone().unwrap_or_else(|| round.dir.join(index.to_string()));
        Attempt { job, index, round, dir, manifest, state: Mutex::new(state) }
    }

    /// Puts the recipe's actions into the graph.
    pub fn start(&self, services: &Services) -> Result<Progress> {
        let mut state = lock(&self.state);
        for (name, given) in &self.job.given {
            let bytes = match given {
                Given::Bytes(bytes) => bytes.clone(),
                Given::Copy(path) => files::read(path)?,
                Given::Link(target) => files::text(target).into_bytes(),
            };
            state.graph.provide(name, Fingerprint::opaque(Digest::of(&bytes), bytes.len()));
        }
        let ready = state.graph.add(self.job.recipe.actions.clone());
        self.advance(&mut state, &ready, true, services)
    }

    /// Restores or runs one action.
    pub fn run(&self, node: usize, slot: &Slot, services: &Services) -> Result<Progress> {
        let start = Instant::now();
        let (action, inputs) = {
            let mut state = lock(&self.state);
            self.make_folder(&mut state)?;
            let action = state.graph.nodes[node].action.clone();
            let inputs = state.graph.fingerprints(&action.inputs);
            (action, inputs)
        };
        let (source, id) = (&self.job.source, &self.job.id);
        let call = Call { action: &action, source, id, dir: &self.dir, shared_dir: &self.round.dir, stop: None, slot };
        let entry = Entry::of(&call, &self.job.recipe, &inputs, &services.stored);
        let loaded = entry.as_ref().and_then(Entry::load);
        let restored = loaded.is_some();
        let product = match loaded {
            Some(product) => product,
            None => self.execute(&call, entry, services)?,
        };
        let mut fingerprints = Vec::new();
        for (name, (bytes, digest)) in action.outputs.iter().zip(&product.outputs) {
            if restored {
                files::write(&self.dir.join(name), bytes)?;
            }
            let opaque = || Fingerprint::opaque(digest.unwrap_or_else(|| Digest::of(bytes)), bytes.len());
            fingerprints.push(self.job.recipe.hooks.fingerprint(name, bytes).unwrap_or_else(opaque));
        }
        let added = match &action.expand {
            Some(expand) => expand(&self.dir)?,
            None => Vec::new(),
        };

        let mut state = lock(&self.state);
        let timing =
            Timing { start, lane: slot.lane, restored, is_part: false, after: state.graph.writers_for(&action) };
        services.observer.action_finished(self.job, &action, &timing);
        if !restored {
            state.actions_run += 1;
            state.history.durations.insert(action.name.clone(), start.elapsed());
        }
        state.read.extend(product.read);
        let mut ready = state.graph.add(added);
        for (name, fingerprint) in action.outputs.iter().zip(fingerprints) {
            if fingerprint.size.own > 0 {
                state.size = Size { own: state.size.own.max(fingerprint.size.own), total: fingerprint.size.total };
            }
            ready.extend(state.graph.provide(name, fingerprint));
        }
        state.graph.finish(node, if action.quiet { String::new() } else { product.messages });
        self.advance(&mut state, &ready, false, services)
    }

    /// Not done earlier, so that only the jobs in progress take space.
    fn make_folder(&self, state: &mut State) -> Result<()> {
        if std::mem::replace(&mut state.has_folder, true) {
            return Ok(());
        }
        files::reset_dir(&self.dir)?;
        for (name, given) in &self.job.given {
            let path = self.dir.join(name);
            files::create_dir(path.parent().unwrap_or(&self.dir))?;
            match given {
                Given::Bytes(bytes) => files::write(&path, bytes)?,
                Given::Copy(original) => files::write(&path, &files::read(original)?)?,
                Given::Link(target) => files::link(target, &path)?,
            }
        }
        Ok(())
    }

    fn execute(&self, call: &Call, entry: Option<Entry>, services: &Services) -> Result<Product> {
        let hooks = &self.job.recipe.hooks;
        hooks.check(call)?;
        services.observer.action_started(self.job, call);
        let (source, action) = (self.job.label(), call.action.name.clone());
        let Report { messages, read } = match self.drive(call, services)? {
            Exit::Succeeded(report) => report,
            Exit::Failed(messages) if !hooks.reports_kill(&messages) => {
                return Err(Error::Failed { source, action, messages });
            }
            Exit::Failed(_) | Exit::Killed | Exit::Stopped => return Err(Error::Killed { source, action }),
        };
        let mut product = Product { messages, read: hooks.files_read(call, read)?, outputs: Vec::new() };
        for name in &call.action.outputs {
            product.outputs.push((files::read(&self.dir.join(name))?, None));
        }
        if let Some(entry) = entry.filter(|_| !hooks.has_unlisted_inputs(call)) {
            let inputs = self.observe(&product.read.iter().cloned().collect(), services);
            if inputs.iter().all(|inputs| inputs.is_settled(self.round.started)) {
                entry.save(&mut product, &inputs);
            }
        }
        Ok(product)
    }

    fn drive(&self, call: &Call, services: &Services) -> Result<Exit> {
        let Some(driver) = &call.action.driver else { return services.executor.run(call) };
        let key =
            Digest::of_list([self.job.recipe.tools.digest.to_string(), call.action.describe(call.source, call.id)]);
        let Services { stored, executor, observer } = services;
        let (store, job, notes) = (stored.store, self.job, Mutex::default());
        let workers = Workers { store, key, job, call, executor: *executor, observer: *observer, notes };
        let exit = driver(call, &workers)?;
        lock(&self.state).notes.append(&mut lock(&workers.notes));
        Ok(exit)
    }

    fn observe(&self, read: &BTreeSet<String>, services: &Services) -> Vec<Arc<crate::Inputs>> {
        if read.is_empty() {
            return Vec::new();
        }
        self.job.recipe.hooks.observe(&services.stored.disk, &self.job.source, read)
    }

    fn advance(&self, state: &mut State, ready: &[usize], is_root: bool, services: &Services) -> Result<Progress> {
        if state.graph.is_finished() {
            return self.finish(state, services);
        }
        if let Some(name) = state.graph.never_made() {
            return Err(Error::NeverMade(name.clone()));
        }
        let duration = |action: &Action| match state.history.durations.get(&action.name) {
            Some(last) => *last,
            None => Duration::from_secs_f32(self.job.recipe.hooks.guess_seconds(action, state.size)),
        };
        let (mut known, mut tasks) = (vec![None; state.graph.nodes.len()], Vec::new());
        for &node in ready {
            let action = &state.graph.nodes[node].action;
            let input_bytes: usize = state.graph.fingerprints(&action.inputs).iter().map(|file| file.size.total).sum();
            let urgency = if self.job.is_urgent { URGENCY } else { Duration::ZERO };
            let is_remote = action.is_portable && services.executor.remote_slots() > 0;
            tasks.push(Task {
                job: self.index,
                node,
                pool: if is_remote { Pool::Remote } else { Pool::Local },
                critical_path: state.graph.critical_path(node, &duration, &mut known) + urgency,
                memory: ((256 << 20) + 150 * input_bytes as u64).min(4 << 30),
                is_root,
                borrower: None,
            });
        }
        Ok(Progress::Ready(tasks))
    }

    fn finish(&self, state: &mut State, services: &Services) -> Result<Progress> {
        let (job, stored, started) = (self.job, &services.stored, self.round.started);
        let inputs = self.observe(&std::mem::take(&mut state.read), services);
        // A time in the future is a file server's wrong clock, and another attempt would not help.
        let last_change = inputs.iter().filter_map(|inputs| inputs.last_file_change()).max();
        let is_spoiled = last_change.is_some_and(|time| time >= started && time <= SystemTime::now());
        let is_storable = job.recipe.doubt.is_none() && inputs.iter().all(|inputs| inputs.is_settled(started));

        self.make_folder(state)?;
        let mut blobs = Vec::new();
        for (name, destination) in job.results.iter().filter(|_| !is_spoiled) {
            let bytes = files::read(&self.dir.join(name))?;
            files::update(destination, &bytes)?;
            blobs.extend(is_storable.then(|| stored.store.put_blob(&bytes)));
        }
        if job.kept_dir.is_none() {
            let _ = std::fs::remove_dir_all(&self.dir);
        }
        if is_spoiled {
            return Ok(Progress::Spoiled);
        }

        let nodes = std::mem::take(&mut state.graph).nodes;
        let manifest = Manifest { inputs, ..self.manifest.clone() };
        let reason = state.history.replace(&manifest, stored);
        let reason = job.recipe.doubt.as_ref().unwrap_or(&reason);
        let notes: String = state.notes.iter().map(|note| format!("; {note}")).collect();
        let rebuilt = Some(format!("{reason}; {} of {} steps ran{notes}", state.actions_run, nodes.len()));
        let messages = nodes.into_iter().map(|node| node.messages).filter(|text| !text.is_empty()).collect();
        let outcome = Outcome { messages, results: blobs, manifest, rebuilt };
        if is_storable {
            job_cache::save(&outcome, stored);
        }
        Ok(Progress::Finished(outcome))
    }
}
