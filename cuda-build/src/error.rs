//! The one error type: what failed, the evidence, the next step.

use std::{fmt, io, path::Path};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a build cannot go on. It displays like a rustc error, with a `help:` line for the remedy.
#[derive(Clone)]
pub struct Error {
    summary: String,
    evidence: Vec<String>,
    help: Vec<String>,
    /// Cargo is watching for all that could end this error.
    pub(crate) is_watched: bool,
}

impl Error {
    pub(crate) fn new(summary: impl Into<String>) -> Self {
        Error { summary: summary.into(), evidence: Vec::new(), help: Vec::new(), is_watched: false }
    }

    /// Adds lines that show the cause.
    pub(crate) fn evidence(mut self, text: impl AsRef<str>) -> Self {
        self.evidence.extend(text.as_ref().trim_end().lines().map(String::from));
        self
    }

    pub(crate) fn help(mut self, remedy: impl Into<String>) -> Self {
        self.help.push(remedy.into());
        self
    }

    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        let error = Error::new(format!("cannot {action} {}: {cause}", path.display()));
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => error.help(DISK_FULL),
            io::ErrorKind::PermissionDenied => {
                error.help("check its owner and permissions; a build with sudo leaves files that only root can change")
            }
            _ => error,
        }
    }

    pub(crate) fn summary(&self) -> &str {
        &self.summary
    }

    /// Ends the build script with this message alone.
    pub(crate) fn exit(self) -> ! {
        drop(crate::cargo::take_watch_lines());
        eprintln!("error: {self}");
        std::process::exit(1)
    }
}

pub(crate) const WHERE_PATHS_START: &str = "paths start at the folder that holds Cargo.toml";
pub(crate) const DISK_FULL: &str = "the disk is full: free some space and build again; finished steps are kept";

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        self.evidence.iter().try_for_each(|line| write!(f, "\n{}", format!("  {line}").trim_end()))?;
        self.help.iter().try_for_each(|line| write!(f, "\nhelp: {line}"))
    }
}

// `unwrap` and `?` in `main` print with `Debug`, and should stay readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Lays rows out in aligned columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let mut text = String::new();
    for row in rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        text += cells.join("  ").trim_end();
        text.push('\n');
    }
    text
}
