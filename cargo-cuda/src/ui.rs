//! Output in cargo's style. anstream drops the colour for pipes and for `NO_COLOR`.

use std::io::Write;
use std::process::{ExitCode, ExitStatus};

pub fn status(verb: &str, message: &str) {
    // Cargo's own progress bar may be on this line.
    let clear = if std::io::IsTerminal::is_terminal(&std::io::stderr()) { "\r\x1b[K" } else { "" };
    eprint!("{clear}");
    anstream::eprintln!("\x1b[1;32m{verb:>12}\x1b[0m {message}");
}

pub fn error(error: &anyhow::Error) {
    anstream::eprintln!("\x1b[1;31merror\x1b[0m: {error:#}");
}

/// Prints a command's result. A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) {
    let _ = anstream::stdout().write_all(text.as_bytes());
}

pub fn exit_code(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

pub fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
