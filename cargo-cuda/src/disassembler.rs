//! NVIDIA's disassembler, for a toolkit that has none.

use crate::clients::{Client, NO_CONDA};
use crate::component::Component;
use crate::home::{lock, toolkits_dir};
use crate::install::LICENCE;
use crate::ui;
use anyhow::{Context as _, Result, anyhow};
use cuda_build::tool::{self, Context, files};
use std::path::{Path, PathBuf};

/// The toolkit's own, or else one for its major version, which is installed beside the toolkits.
pub fn provide(cx: &Context) -> Result<PathBuf> {
    let toolkit = tool::find_toolkit(cx, None)?;
    if let Some(own) = tool::toolkit_program(&toolkit, "nvdisasm") {
        return Ok(own);
    }
    // CUDA 13 dropped the architectures before sm_75.
    let major = toolkit.version().major.max(12);
    let name = format!("nvdisasm-{major}");
    let (prefix, _lock) = (toolkits_dir(cx)?.with_file_name(&name), lock(cx, &name)?);
    let find = |dir: &Path| files::matching(dir, &format!("**/bin/nvdisasm{}", std::env::consts::EXE_SUFFIX)).pop();
    if let Some(installed) = find(&prefix) {
        return Ok(installed);
    }
    let pip = Client::pip(&cx.env).filter(|_| major >= 13).zip(Component::Nvdisasm.own_pip_package(major));
    let (client, package) = pip.or_else(|| Some((Client::conda(&cx.env)?, format!("cuda-nvdisasm={major}")))).ok_or_else(|| {
        anyhow!("installing the disassembler needs {NO_CONDA}, or from CUDA 13 on Python with pip\nhelp: install one of those")
    })?;
    ui::status("Installing", &format!("nvdisasm into {} through {}", prefix.display(), client.kind));
    ui::status("Licence", LICENCE);
    let scratch = tempfile::tempdir_in(prefix.with_file_name(""))?;
    client.install(&scratch.path().join(&name), &[package])?;
    std::fs::rename(scratch.path().join(&name), &prefix)
        .with_context(|| format!("cannot create {}", prefix.display()))?;
    find(&prefix).with_context(|| format!("{} installed no nvdisasm", client.kind))
}
