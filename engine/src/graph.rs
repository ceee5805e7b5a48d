//! One job's actions, joined by the files that they write and read. It decides what is ready, and runs nothing.

use crate::action::Action;
use crate::hooks::Fingerprint;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// The files that exist.
    files: HashMap<String, Fingerprint>,
    /// The nodes that read each file.
    readers: HashMap<String, Vec<usize>>,
    unfinished: usize,
    /// The nodes that were reported ready, and have not finished.
    active: usize,
}

pub struct Node {
    pub action: Arc<Action>,
    pub messages: String,
    missing_inputs: usize,
}

impl Graph {
    /// Adds actions, and gives the nodes that are ready. An input may come from an action that is added later.
    pub fn add(&mut self, actions: Vec<Action>) -> Vec<usize> {
        let mut ready = Vec::new();
        for action in actions {
            let (node, mut missing_inputs) = (self.nodes.len(), 0);
            for name in &action.inputs {
                self.readers.entry(name.clone()).or_default().push(node);
                missing_inputs += usize::from(!self.files.contains_key(name));
            }
            if missing_inputs == 0 {
                ready.push(node);
            }
            self.nodes.push(Node { action: Arc::new(action), messages: String::new(), missing_inputs });
            self.unfinished += 1;
        }
        self.active += ready.len();
        ready
    }

    /// Notes that a file exists, and gives the nodes that waited only for it.
    pub fn provide(&mut self, name: &str, fingerprint: Fingerprint) -> Vec<usize> {
        let mut ready = Vec::new();
        if self.files.insert(name.to_owned(), fingerprint).is_none() {
            for &reader in self.readers.get(name).map_or(&[][..], Vec::as_slice) {
                self.nodes[reader].missing_inputs -= 1;
                if self.nodes[reader].missing_inputs == 0 {
                    ready.push(reader);
                }
            }
        }
        self.active += ready.len();
        ready
    }

    pub fn finish(&mut self, node: usize, messages: String) {
        self.nodes[node].messages = messages;
        self.unfinished -= 1;
        self.active -= 1;
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }

    /// A file that is waited for when no action is left that could write it.
    pub fn never_made(&self) -> Option<&String> {
        let mut inputs = self.nodes.iter().filter(|_| self.active == 0).flat_map(|node| &node.action.inputs);
        inputs.find(|name| !self.files.contains_key(*name))
    }

    pub fn fingerprints(&self, names: &[String]) -> Vec<Fingerprint> {
        names.iter().filter_map(|name| self.files.get(name).copied()).collect()
    }

    /// The names of the actions that write a node's inputs.
    pub fn writers_for(&self, action: &Action) -> Vec<String> {
        let feeds = |node: &&Node| node.action.outputs.iter().any(|name| action.inputs.contains(name));
        self.nodes.iter().filter(feeds).map(|node| node.action.name.clone()).collect()
    }

    /// The time from a node's start to the end of all that waits for it. `known` has a place for each node.
    pub fn critical_path(
        &self,
        node: usize,
        duration: &dyn Fn(&Action) -> Duration,
        known: &mut [Option<Duration>],
    ) -> Duration {
        if let Some(path) = known[node] {
            return path;
        }
        // Ends the recursion in a plan that has a cycle.
        known[node] = Some(Duration::ZERO);
        let mut longest = Duration::ZERO;
        for name in &self.nodes[node].action.outputs {
            for &reader in self.readers.get(name).map_or(&[][..], Vec::as_slice) {
                longest = longest.max(self.critical_path(reader, duration, known));
            }
        }
        *known[node].insert(duration(&self.nodes[node].action) + longest)
    }
}
