//! What callers ask for, and what they get back.

use crate::action::Action;
use crate::digest::Digest;
use crate::error::Result;
use crate::files;
use crate::hooks::Hooks;
use crate::manifest::{Fact, Facts, Manifest};
use std::path::PathBuf;
use std::sync::Arc;

/// The actions that build any one source of a group that shares its settings.
pub struct Recipe {
    /// The first actions; they may add more.
    pub actions: Vec<Action>,
    /// What is particular to the tools.
    pub hooks: Arc<dyn Hooks>,
    /// Why a job's results must not be stored. Its actions still follow their own [`Reuse`](crate::Reuse).
    pub doubt: Option<String>,
    pub(crate) tools: Arc<Facts>,
    settings: Arc<Facts>,
}

impl Recipe {
    /// `tools` are what every action depends on besides its command and inputs. `settings` put the commands into
    /// words, to explain a rebuild.
    pub fn new(actions: Vec<Action>, hooks: Arc<dyn Hooks>, tools: Vec<Fact>, mut settings: Vec<Fact>) -> Self {
        let describe = |action: &Action| format!("{}{:?}{:?}", action.describe("", ""), action.inputs, action.outputs);
        settings.push(("the commands", Digest::of_list(actions.iter().map(describe)).to_string()));
        Recipe { actions, hooks, doubt: None, tools: Facts::new(tools), settings: Facts::new(settings) }
    }
}

/// A file that is put into a job's folder before its actions start.
#[derive(Clone)]
pub enum Given {
    /// This content.
    Bytes(Vec<u8>),
    /// A copy of this file, which may be a result of a job in [`Job::after`].
    Copy(PathBuf),
    /// A link to this path. What is behind it must be among the recipe's facts.
    Link(PathBuf),
}

/// A recipe applied to one source, in a folder of its own.
#[derive(Clone)]
pub struct Job {
    /// How to build it.
    pub recipe: Arc<Recipe>,
    /// The source's path; or for a job that has only given files, words that name it.
    pub source: String,
    /// Tells it, for people, from other jobs of the same source. It is empty if there are none.
    pub variant: String,
    /// The value of [`Arg::Id`](crate::Arg::Id).
    pub id: String,
    /// Its first files, by their names in its folder.
    pub given: Vec<(String, Given)>,
    /// The outputs that are wanted, and where each goes.
    pub results: Vec<(String, PathBuf)>,
    /// The jobs that must finish first, by their positions in the run.
    pub after: Vec<usize>,
    /// Tells it from other jobs of the same source in the record of its last build. With none, no record is kept.
    pub history: Option<String>,
    /// A folder to empty, work in and leave behind, in place of a temporary one.
    pub kept_dir: Option<PathBuf>,
    /// Whether its actions go before all others.
    pub is_urgent: bool,
}

/// A source and its variant, if it has one, as people see them.
pub fn label(source: &str, variant: &str) -> String {
    if variant.is_empty() { source.to_owned() } else { format!("{source} [{variant}]") }
}

impl Job {
    /// A job with nothing given and no results.
    pub fn new(recipe: Arc<Recipe>, source: &str) -> Self {
        Job {
            recipe,
            source: source.to_owned(),
            variant: String::new(),
            id: String::new(),
            given: Vec::new(),
            results: Vec::new(),
            after: Vec::new(),
            history: None,
            kept_dir: None,
            is_urgent: false,
        }
    }

    /// Its source and its variant, for messages.
    pub fn label(&self) -> String {
        label(&self.source, &self.variant)
    }

    /// The manifest, with no inputs yet.
    pub(crate) fn manifest(&self) -> Result<Manifest> {
        let mut parts = vec![self.source.clone(), self.id.clone()];
        parts.extend(self.results.iter().map(|(name, _)| name.clone()));
        for (name, given) in &self.given {
            let content = match given {
                Given::Bytes(bytes) => Digest::of(bytes),
                Given::Copy(path) => Digest::of(files::read(path)?),
                Given::Link(target) => Digest::of(files::text(target)),
            };
            parts.push(format!("{name} {content}"));
        }
        // With the source's content in the key, versions of one file do not compete for a place under it.
        parts.push(Digest::of(std::fs::read(files::path(&self.source)).unwrap_or_default()).to_string());
        let own = Facts::new(vec![("what it is given", Digest::of_list(parts).to_string())]);
        Ok(Manifest { facts: vec![self.recipe.tools.clone(), self.recipe.settings.clone(), own], inputs: Vec::new() })
    }
}

/// What is known of a finished job. Its results are at their destinations.
#[derive(Clone, Default)]
pub struct Outcome {
    /// What each action printed, if anything, in the order of the plan.
    pub messages: Vec<String>,
    /// The digest of each result, if they are in the store.
    pub results: Vec<Digest>,
    /// What the results depend on.
    pub manifest: Manifest,
    /// Why it was built; nothing if its results were restored.
    pub rebuilt: Option<String>,
}
