//! What is particular to a tool, supplied by whoever plans its actions.

use crate::action::{Action, Call};
use crate::digest::Digest;
use crate::disk::Disk;
use crate::error::Result;
use crate::inputs::Inputs;
use std::collections::BTreeSet;
use std::sync::Arc;

/// How a file in a job's folder counts in the keys of the actions that read it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fingerprint {
    /// Changes with anything that can reach an output.
    pub exact: Digest,
    /// The same, but for the layout: where in the file things stand.
    pub without_layout: Digest,
    /// How much work the file means.
    pub size: Size,
}

/// The size of a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    /// All of it, in bytes.
    pub total: usize,
    /// The bytes of it that the user wrote, if that is known.
    pub own: usize,
}

impl Fingerprint {
    /// For a file in which every byte counts.
    pub fn opaque(digest: Digest, bytes: usize) -> Self {
        Fingerprint { exact: digest, without_layout: digest, size: Size { total: bytes, own: 0 } }
    }
}

/// The defaults suit tools that read nothing but their inputs and the files that they report.
pub trait Hooks: Send + Sync {
    /// Looks at a call before it runs.
    ///
    /// # Errors
    ///
    /// To refuse it.
    fn check(&self, _call: &Call) -> Result<()> {
        Ok(())
    }

    /// Adds the files in a finished call's depfiles to those that it reported.
    ///
    /// # Errors
    ///
    /// If a depfile cannot be read, or to refuse what was read.
    fn files_read(&self, _call: &Call, reported: Vec<String>) -> Result<Vec<String>> {
        Ok(reported)
    }

    /// Observes all that reading these files depended on. Jobs may share groups of observations.
    fn observe(&self, disk: &Disk, _source: &str, read: &BTreeSet<String>) -> Vec<Arc<Inputs>> {
        let mut inputs = Inputs::default();
        read.iter().for_each(|path| _ = inputs.add_file(disk, path));
        vec![Arc::new(inputs)]
    }

    /// Whether a finished call can have read files that nothing lists, so that its outputs must not be stored.
    fn has_unlisted_inputs(&self, _call: &Call) -> bool {
        false
    }

    /// The fingerprint of an output in which not every byte counts.
    fn fingerprint(&self, _name: &str, _bytes: &[u8]) -> Option<Fingerprint> {
        None
    }

    /// A form of the messages that holds for any layout of the call's inputs, if there is one.
    fn detach_messages(&self, _call: &Call, messages: &str) -> Option<String> {
        messages.is_empty().then(String::new)
    }

    /// The inverse of [`detach_messages`](Self::detach_messages), for the present layout.
    fn attach_messages(&self, _call: &Call, detached: &str) -> Option<String> {
        Some(detached.to_owned())
    }

    /// Whether a failed tool says that the system killed one of its children.
    fn reports_kill(&self, _messages: &str) -> bool {
        false
    }

    /// Guesses an action's seconds, from the largest size known so far of the job's source.
    fn guess_seconds(&self, action: &Action, _size: Size) -> f32 {
        action.cost
    }
}

/// Hooks with every default.
pub struct NoHooks;

impl Hooks for NoHooks {}
