//! Shows what build scripts are compiling, which cargo hides.

use crate::ui;
use anyhow::{Context, Result};
use cuda_build::tool::Record;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// Runs cargo, with a line when a build finishes, and one a second while it is at work.
pub fn run(cargo: &mut Command) -> Result<ExitStatus> {
    let is_quiet = cargo.get_args().take_while(|arg| *arg != "--").any(|arg| arg == "-q" || arg == "--quiet");
    let Some(file) = tempfile::NamedTempFile::new().ok().filter(|_| !is_quiet) else {
        return cargo.status().context("cannot run cargo");
    };
    let mut child = cargo.env("CUDA_BUILD_PROGRESS", file.path()).spawn().context("cannot run cargo")?;
    let (ended, end) = channel();
    std::thread::spawn(move || ended.send(child.wait()));

    let mut reader = BufReader::new(file.reopen()?);
    let (mut line, mut unshown, mut last_shown) = (String::new(), BTreeMap::new(), Instant::now());
    loop {
        let waited = end.recv_timeout(Duration::from_millis(50));
        while reader.read_line(&mut line)? > 0 && line.ends_with('\n') {
            match &Record::parse(&line).rows().concat()[..] {
                [label, done, total, cached, _] if done == total => {
                    unshown.remove(label);
                    ui::status("CUDA", &format!("{label}: {done}/{total} files, {cached} from the cache"));
                }
                [label, done, total, cached, step] if !step.is_empty() => {
                    unshown.insert(
                        label.to_owned(),
                        format!("{label}: {done}/{total} files, {cached} from the cache; {step}"),
                    );
                }
                _ => {}
            }
            line.clear();
        }
        match waited {
            Err(RecvTimeoutError::Timeout) if last_shown.elapsed() >= Duration::from_secs(1) => {
                std::mem::take(&mut unshown).values().for_each(|text| ui::status("CUDA", text));
                last_shown = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) => {}
            other => return Ok(other??),
        }
    }
}
