//! The libclang that bindings need, for a machine that has none.

use crate::clients::{Client, NO_CONDA};
use crate::home::lock;
use crate::ui;
use anyhow::{Context as _, Result, anyhow, bail};
use cuda_build::tool::{self, Context, files};
use std::fs;
use std::path::{Path, PathBuf};

/// Marks the folder as one that `uninstall` may remove.
const MARK: &str = "installed-by-cargo-cuda";

/// The libclang that bindings would be made with.
pub fn find(cx: &Context) -> Option<PathBuf> {
    let ours = || tool::installed_libclang(cx).filter(|_| cx.env.get("LIBCLANG_PATH").is_none());
    clang_sys::load_manually().ok().map(|library| library.path().to_owned()).or_else(ours)
}

pub fn provide(cx: &Context, needed: bool) -> Result<()> {
    let is_there =
        || tool::installed_libclang(cx).is_some() || cx.env.get("LIBCLANG_PATH").is_some() || find(cx).is_some();
    if needed && !is_there() { install(cx) } else { Ok(()) }
}

pub fn install(cx: &Context) -> Result<()> {
    let _lock = lock(cx, "libclang")?;
    let Some(prefix) = tool::libclang_prefix(cx).filter(|_| tool::installed_libclang(cx).is_none()) else {
        return Ok(());
    };
    let client = Client::conda(&cx.env).or_else(|| Client::pip(&cx.env)).ok_or_else(|| {
        anyhow!(
            "installing libclang needs Python with pip, or {NO_CONDA}\nhelp: or install your system's (libclang-dev)"
        )
    })?;
    ui::status("Installing", &format!("libclang into {} through {}", prefix.display(), client.kind));
    let scratch = tempfile::tempdir_in(prefix.with_file_name(""))?;
    let draft = scratch.path().join("libclang");
    client.install(&draft, &["libclang<23".to_owned()])?;
    fs::write(draft.join(MARK), "")?;
    fs::rename(draft, &prefix).with_context(|| format!("cannot create {}", prefix.display()))
}

pub fn uninstall(cx: &Context) -> Result<()> {
    let _lock = lock(cx, "libclang")?;
    let prefix =
        tool::installed_libclang(cx).and(tool::libclang_prefix(cx)).context("cargo cuda has installed no libclang")?;
    if !is_ours(&prefix) {
        bail!("{} was not installed by cargo cuda\nhelp: remove it yourself, if it is not needed", prefix.display());
    }
    // Moved aside first, so that a part of it is never found.
    let aside = tempfile::tempdir_in(prefix.with_file_name(""))?;
    Ok(fs::rename(prefix, aside.path().join("libclang"))?)
}

/// Release 0.1.0 left no mark. conda recorded the temporary folder that it was given, and pip wrote only its package.
fn is_ours(prefix: &Path) -> bool {
    let history = fs::read_to_string(prefix.join("conda-meta/history")).unwrap_or_default();
    let is_wheel =
        files::matching(prefix, "libclang-*.dist-info").len() == 1 && files::matching(prefix, "*").len() == 2;
    prefix.join(MARK).is_file() || history.contains(&*prefix.with_file_name(".tmp").to_string_lossy()) || is_wheel
}
