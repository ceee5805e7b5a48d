//! The one error type: what failed, the evidence, the next step.

use std::{fmt, io, path::Path};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a build cannot go on. It displays like a rustc error, with a `help:` line for the remedy.
///
/// ```no_run
/// use cuda_build::{Build, ErrorKind};
///
/// match Build::new().file("src/fast.cu").try_compile("fast") {
///     Ok(()) => println!("cargo:rustc-cfg=has_cuda"),
///     Err(error) if error.kind() == ErrorKind::NoToolkit => {}
///     Err(error) => panic!("{error}"),
/// }
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    pub(crate) summary: String,
    pub(crate) evidence: Vec<String>,
    pub(crate) help: Vec<String>,
}

/// The kind of an [`Error`], for a build script that can carry on without CUDA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No toolkit was found, or none that meets the requirement, and no variable names one.
    NoToolkit,
    /// The toolkit lacks a part, is too old, or is mixed with another.
    BrokenToolkit,
    /// No C++ compiler works with the toolkit.
    NoHostCompiler,
    /// A CUDA library is not installed.
    MissingLibrary,
    /// Another tool, such as CMake, libclang or the archiver, is missing or failed.
    Tool,
    /// The toolkit cannot build for an architecture that was asked for.
    UnsupportedArch,
    /// A setter, flag or variable has a value that cannot work.
    InvalidSetting,
    /// A source or a CMake project does not build.
    Compile,
    /// The system killed a compiler.
    OutOfMemory,
    /// There is no space left.
    DiskFull,
    /// Another failure of the system, such as a file that cannot be read.
    Io,
    /// A fault of cuda-build itself.
    Internal,
}

pub(crate) fn invalid(summary: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSetting, summary)
}

impl Error {
    /// What kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, summary: impl Into<String>) -> Self {
        Error { kind, summary: summary.into(), evidence: Vec::new(), help: Vec::new() }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Error { kind, ..self }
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

    pub(crate) fn io(verb: &str, path: &Path, cause: io::Error) -> Self {
        let summary = format!("cannot {verb} {}: {cause}", path.display());
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Error::new(ErrorKind::DiskFull, summary).help(DISK_FULL)
            }
            io::ErrorKind::PermissionDenied => Error::new(ErrorKind::Io, summary)
                .help("check its owner and permissions; a build with sudo leaves files that only root can change"),
            _ => Error::new(ErrorKind::Io, summary),
        }
    }
}

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        let summary = error.to_string();
        match error {
            engine::Error::Io { verb, path, cause } => Error::io(verb, &path, cause),
            engine::Error::Failed { .. } => Error::new(ErrorKind::Compile, summary),
            engine::Error::Killed { source, action } => Error::new(
                ErrorKind::OutOfMemory,
                format!("{action} was killed while compiling {source}, also with no other compiler running"),
            )
            .evidence("the system does that when memory runs out; the steps that finished are kept")
            .help("give the machine or its container more memory or swap, or split the file"),
            engine::Error::KeepsChanging(source) => {
                Error::new(ErrorKind::Io, format!("{source} or one of its headers keeps changing while it is compiled"))
                    .help("stop the program that writes it, and build again")
            }
            engine::Error::NoThread(_) => {
                Error::new(ErrorKind::Io, summary).help("build with fewer jobs (`cargo build -j1`)")
            }
            engine::Error::Abandoned => Error::new(ErrorKind::Io, summary),
            engine::Error::Hook(error) => error.downcast().map_or(Error::new(ErrorKind::Internal, summary), |own| *own),
            engine::Error::NeverMade(_) | engine::Error::Panicked => Error::new(ErrorKind::Internal, summary)
                .help("that is a fault of cuda-build; please report it with the message above"),
        }
    }
}

impl From<Error> for engine::Error {
    fn from(error: Error) -> Self {
        engine::Error::Hook(Box::new(error))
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

/// An error's text, for a program that lays it out in its own way.
#[cfg(feature = "tool")]
pub struct Parts {
    /// What failed, with the evidence below it.
    pub message: String,
    /// Each next step.
    pub help: Vec<String>,
}

#[cfg(feature = "tool")]
impl From<Error> for Parts {
    fn from(mut error: Error) -> Self {
        Parts { help: std::mem::take(&mut error.help), message: error.to_string() }
    }
}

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
