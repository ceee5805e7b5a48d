//! What the engine needs to know of C++ compilers.

use super::names;
use crate::toolkit::{Toolkit, mixing};
use crate::tracking::fingerprint::Fingerprints;
use crate::tracking::search::IncludePath;
use crate::tracking::{depfile, lines, scan};
use crate::{files, process};
use engine::{Action, Call, Disk, Fingerprint, Hooks, Inputs, Size};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct CompilerHooks {
    pub toolkit: Toolkit,
    pub include_path: IncludePath,
    /// The files that hold preprocessed source.
    pub preprocessed: Vec<String>,
    /// Whether every flag is known to keep source positions out of the results.
    pub ignores_positions: bool,
    pub uses_shell: bool,
    pub fingerprints: Fingerprints,
}

/// Rewrites the line numbers in messages, given the lines of code.
type Conversion = fn(&str, &[(&str, u64)]) -> Option<String>;

impl CompilerHooks {
    fn preprocessed_inputs(&self, call: &Call) -> Option<String> {
        let names = call.action.inputs.iter().filter(|name| self.preprocessed.contains(name));
        names.map(|name| files::read_text(&call.dir.join(name)).ok()).collect()
    }

    fn convert(&self, call: &Call, messages: &str, convert: Conversion) -> Option<String> {
        let text = if messages.is_empty() { String::new() } else { self.preprocessed_inputs(call)? };
        convert(messages, &lines::of_code(&text, &|path| self.include_path.is_system(path)))
    }
}

impl Hooks for CompilerHooks {
    fn check(&self, call: &Call) -> engine::Result<()> {
        if self.uses_shell {
            process::check_for_shell(&files::text(&files::absolute(call.source.as_ref())))?;
            process::check_for_shell(&files::text(call.dir))?;
        }
        Ok(())
    }

    fn files_read(&self, call: &Call, mut read: Vec<String>) -> engine::Result<Vec<String>> {
        for name in call.action.depfiles() {
            let listed = depfile::parse(&files::read_text(&call.dir.join(name))?);
            // The assembler also lists the name of the source, without its folder.
            let is_input = |path: &String| {
                name != names::ASSEMBLER_DEPFILE
                    || (files::path(path).is_file() && *path != files::name(call.source.as_ref()))
            };
            read.extend(listed.into_iter().filter(is_input));
        }
        for path in &mut read {
            *path = if cfg!(windows) { path.replace('\\', "/") } else { path.trim_start_matches("./").to_owned() };
        }
        let own_dir = files::text(&call.dir.join(""));
        read.retain(|path| {
            !path.starts_with(&own_dir) && (!call.action.in_work_dir || files::path(path).is_absolute())
        });
        mixing::check_headers(&self.toolkit, read.iter().map(String::as_str))?;
        Ok(read)
    }

    fn observe(&self, disk: &Disk, source: &str, read: &BTreeSet<String>) -> Vec<Arc<Inputs>> {
        self.include_path.observe(disk, source, read)
    }

    /// clang's built-in assembler lists nothing that it reads.
    fn has_unlisted_inputs(&self, call: &Call) -> bool {
        call.action.outputs == [names::OBJECT]
            && !call.action.depfiles().contains(&names::ASSEMBLER_DEPFILE)
            && self.preprocessed_inputs(call).is_none_or(|text| scan::mentions_assembler_input(&text))
    }

    fn fingerprint(&self, name: &str, bytes: &[u8]) -> Option<Fingerprint> {
        let is_system = |path: &str| self.include_path.is_system(path);
        let is_preprocessed = self.preprocessed.iter().any(|known| known == name);
        is_preprocessed.then(|| self.fingerprints.of_preprocessed(bytes, &is_system, self.ignores_positions))
    }

    fn detach_messages(&self, call: &Call, messages: &str) -> Option<String> {
        self.convert(call, messages, lines::to_indices)
    }

    fn attach_messages(&self, call: &Call, detached: &str) -> Option<String> {
        self.convert(call, detached, lines::from_indices)
    }

    fn reports_kill(&self, messages: &str) -> bool {
        let reports = ["died due to signal 9", "Killed signal terminated", "unable to execute command: Killed"];
        reports.iter().any(|report| messages.contains(report))
    }

    /// Headers cost their parsing; the user's own code also costs its optimisation.
    fn guess_seconds(&self, action: &Action, size: Size) -> f32 {
        let parses = action.inputs.iter().any(|name| self.preprocessed.contains(name));
        let parsing = if parses { size.total as f32 / 4e6 } else { 0.0 };
        parsing + action.cost * (1.0 + size.own as f32 / 20_000.0)
    }
}

/// Keeps the checks of other hooks, and tracks nothing.
pub struct Untracked(pub Arc<dyn Hooks>);

impl Hooks for Untracked {
    fn check(&self, call: &Call) -> engine::Result<()> {
        self.0.check(call)
    }

    fn files_read(&self, _: &Call, _: Vec<String>) -> engine::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn reports_kill(&self, messages: &str) -> bool {
        self.0.reports_kill(messages)
    }
}
