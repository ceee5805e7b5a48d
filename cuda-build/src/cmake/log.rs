//! CMake's output: captured, and searched for the cause of a failure.

use crate::emit::diagnostics;
use crate::error::{Error, Result};
use crate::files;
use std::path::Path;

/// Runs the cmake crate, which prints as it goes and panics on failure. Gives what was printed.
pub fn captured(log: &Path, work: impl FnOnce()) -> Result<Result<String, String>> {
    let file = std::fs::File::create(log).map_err(|e| Error::io("write", log, e))?;
    #[cfg(unix)]
    let saved = {
        use std::os::fd::{AsFd, AsRawFd};
        let keep = |stream: std::os::fd::BorrowedFd| {
            stream.try_clone_to_owned().map_err(|e| Error::io("redirect output to", log, e))
        };
        let saved = [(keep(std::io::stdout().as_fd())?, 1), (keep(std::io::stderr().as_fd())?, 2)];
        // SAFETY: both descriptors are open, and the standard ones stay so.
        saved.iter().for_each(|(_, stream)| _ = unsafe { libc::dup2(file.as_raw_fd(), *stream) });
        saved
    };
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    #[cfg(unix)]
    // SAFETY: as above.
    saved
        .iter()
        .for_each(|(original, stream)| _ = unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(original), *stream) });
    drop(file);
    let text = files::read_text(log)?;
    Ok(if outcome.is_ok() { Ok(text) } else { Err(text) })
}

/// The compiler's or CMake's own complaint, without the progress lines around it.
pub fn failure(dir: &Path, log: &str, log_file: &Path) -> Error {
    let log = log.split("\nthread '").next().unwrap_or(log);
    let is_cause = |message: &&String| {
        let heading = message.lines().next().unwrap_or_default();
        let is_echo = ["running:", "make", "gmake", "ninja:", "-- ", "[", "cargo:"]
            .iter()
            .any(|start| heading.starts_with(start))
            || heading.len() > 500;
        !is_echo && ["error", "fatal", "help:"].iter().any(|word| heading.to_lowercase().contains(word))
    };
    // CMake quotes a whole failed test build; the compiler's line is somewhere inside.
    let shorten = |message: &String| {
        let inner = message
            .lines()
            .skip(1)
            .filter(|line| ["error:", "#error", "fatal", "cannot find"].iter().any(|sign| line.contains(sign)))
            .map(str::trim)
            .take(4);
        if message.lines().count() > 12 {
            inner.chain(message.lines().take(3)).collect::<Vec<_>>().join("\n")
        } else {
            message.clone()
        }
    };
    let causes: Vec<String> = diagnostics::split(log).iter().filter(is_cause).map(shorten).collect();
    let stage = if log.contains("Build files have been written") { "build" } else { "configure" };
    diagnostics::failure(&format!("CMake cannot {stage} {}", dir.display()), &causes.join("\n"))
        .help(format!("the whole output is in {}", log_file.display()))
}
