//! The folder that holds what `cargo cuda` installs.

use crate::ui;
use anyhow::{Context as _, Result, anyhow};
use cuda_build::tool::{self, Context};
use std::fs::{self, File};
use std::path::PathBuf;

pub fn toolkits_dir(cx: &Context) -> Result<PathBuf> {
    tool::toolkits_dir(cx).ok_or_else(|| {
        anyhow!("there is no home folder to install into\nhelp: set CUDA_BUILD_HOME to a folder of yours")
    })
}

/// Keeps other installs of the same thing waiting. The system releases it however we end.
pub fn lock(cx: &Context, what: &str) -> Result<File> {
    let dir = toolkits_dir(cx)?.with_file_name("locks");
    let file = fs::create_dir_all(&dir)
        .and_then(|()| File::create(dir.join(what)))
        .with_context(|| format!("cannot write in {}", dir.display()))?;
    if file.try_lock().is_err() {
        ui::status("Waiting", &format!("for another install of {what}"));
        file.lock()?;
    }
    Ok(file)
}
