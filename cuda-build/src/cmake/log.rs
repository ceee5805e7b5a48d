//! CMake's output, searched for the cause of a failure.

use crate::diagnostics;
use crate::error::Error;
use crate::toolkit::{Toolkit, components};
use std::path::Path;

/// The compiler's or CMake's own complaint, without the progress lines around it.
pub fn failure(toolkit: &Toolkit, summary: &str, log: &str, log_file: &Path) -> Error {
    let is_cause = |message: &&String| {
        let heading = message.lines().next().unwrap_or_default();
        let is_echo =
            ["make", "gmake", "ninja:", "-- ", "[", "See also"].iter().any(|start| heading.starts_with(start))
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
    let causes = causes.join("\n");
    let for_header = diagnostics::missing_header(&causes).and_then(|header| components::for_header(toolkit, header));
    let target =
        causes.split("CUDA::").nth(1).and_then(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    let hint = for_header.or(target.map(|name| components::for_cmake_target(toolkit, name)));
    let error = hint.into_iter().fold(diagnostics::failure(summary, &causes), Error::help);
    error.help(format!("the whole output is in {}", log_file.display()))
}

/// The warnings and reports of the compilers.
pub fn messages(log: &str) -> impl Iterator<Item = String> {
    let is_compilers =
        |line: &str| line.contains(": warning") || line.starts_with("ptxas ") || line.starts_with("nvlink ");
    diagnostics::split(log).into_iter().filter(move |message| message.lines().next().is_some_and(is_compilers))
}
