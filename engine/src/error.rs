//! Why a run ends early. The caller words these for its users.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run ends early.
#[derive(Debug)]
pub enum Error {
    /// A file operation failed.
    Io {
        /// What was tried, such as `read`.
        verb: &'static str,
        /// The file or program.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// An action reported a failure.
    Failed {
        /// The job's source.
        source: String,
        /// The action's name.
        action: String,
        /// All that it printed.
        messages: String,
    },
    /// The system killed an action, also when it ran alone.
    Killed {
        /// The job's source.
        source: String,
        /// The action's name.
        action: String,
    },
    /// The inputs of this source changed during every attempt.
    KeepsChanging(String),
    /// The plan needs this file or job, and nothing makes it.
    NeverMade(String),
    /// No thread could be started.
    NoThread(io::Error),
    /// An action or a hook panicked.
    Panicked,
    /// The parent process ended, so nobody wants the result.
    Abandoned,
    /// A hook's own error.
    Hook(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// The error for a failed file operation.
    pub fn io(verb: &'static str, path: &Path, cause: io::Error) -> Self {
        Error::Io { verb, path: path.to_owned(), cause }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Io { verb, path, cause } => write!(f, "cannot {verb} {}: {cause}", path.display()),
            Error::Failed { source, action, messages } => write!(f, "{action} failed for {source}\n{messages}"),
            Error::Killed { source, action } => write!(f, "{action} was killed while it worked on {source}"),
            Error::KeepsChanging(source) => write!(f, "the inputs of {source} keep changing"),
            Error::NeverMade(name) => write!(f, "the plan needs {name}, which nothing makes"),
            Error::NoThread(cause) => write!(f, "cannot start a thread: {cause}"),
            Error::Panicked => f.write_str("a build step panicked"),
            Error::Abandoned => f.write_str("the process that started this build has ended"),
            Error::Hook(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
