//! One cell of a matrix: a toolkit with a host compiler, and what its tests gave.

use anyhow::Result;
use cuda_build::tool::files;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    NotRun,
}

#[derive(Serialize, Deserialize)]
pub struct Cell {
    pub cuda: String,
    pub host: String,
    pub outcome: Outcome,
    pub detail: String,
}

/// The tests that ran in one cell.
#[derive(Default)]
pub struct Tally {
    /// Passed, failed and ignored, if any test program ran.
    counts: Option<[u64; 3]>,
    failures: Vec<String>,
    failed: bool,
}

impl Tally {
    /// Runs a command, with its output going to standard error, since ours is the table.
    pub fn run(&mut self, command: &mut Command) -> Result<()> {
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        for line in BufReader::new(child.stdout.take().expect("it was piped")).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            eprintln!("{line}");
            if let Some(&[passed, failed, ignored, ..]) =
                line.strip_prefix("test result: ").map(files::numbers).as_deref()
            {
                let [a, b, c] = self.counts.unwrap_or_default();
                self.counts = Some([a + passed, b + failed, c + ignored]);
            }
            self.failures.extend(line.strip_circumfix("test ", " ... FAILED").map(String::from));
        }
        self.failed |= !child.wait()?.success();
        Ok(())
    }

    pub fn judge(&self, cell: &mut Cell) {
        cell.outcome = match self.counts {
            _ if self.failed => Outcome::Failed,
            Some([0, ..]) => Outcome::NotRun,
            _ => Outcome::Passed,
        };
        let counts =
            self.counts.map(|[passed, failed, ignored]| format!("{passed} passed, {failed} failed, {ignored} ignored"));
        let unexplained =
            (self.failed && self.failures.is_empty()).then(|| "the command failed; its output is above".to_owned());
        let parts = counts
            .into_iter()
            .chain(self.failures.iter().take(3).cloned())
            .chain(unexplained)
            .chain([std::mem::take(&mut cell.detail)]);
        cell.detail = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
    }
}
