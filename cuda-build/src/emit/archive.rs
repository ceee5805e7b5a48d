//! The static library.

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::host::identify::cc_build;
use crate::{files, process};
use engine::Command;
use std::path::PathBuf;

/// An archive of one of these names would be linked in place of the real library.
const TAKEN: &str = "cuda cudart cudart_static cudadevrt culibos cublas cublasLt cudnn cufft curand cusolver cusparse cupti nvrtc c m dl rt pthread util gcc gcc_s stdc++";

pub fn is_taken(name: &str) -> bool {
    TAKEN.split(' ').any(|taken| taken == name)
}

/// Archives `objects`, which share a folder, into `OUT_DIR`.
pub fn write(cx: &Context, name: &str, objects: &[PathBuf]) -> Result<PathBuf> {
    let name = if is_taken(name) { format!("{name}_kernels") } else { name.to_owned() };
    let (out_dir, scratch, msvc) = (cx.env.out_dir()?, cx.scratch()?, cx.env.target().is_msvc());
    let archiver = cc_build(cx, scratch.path()).try_get_archiver().map_err(|cause| {
        Error::new(ErrorKind::Tool, format!("no archiver was found: {cause}")).help("name one in AR")
    })?;
    let text = |word: &std::ffi::OsStr| word.to_string_lossy().into_owned();

    // Made anew, so that a removed source leaves nothing behind; listed in a file, so that any number fit.
    let draft = scratch.path().join("draft");
    let list = scratch.path().join("objects");
    files::write(&list, objects.iter().map(|object| files::name(object) + "\n").collect::<String>().as_bytes())?;
    let mode = if msvc {
        vec!["-nologo".to_owned(), format!("-out:{}", files::text(&draft))]
    } else {
        vec!["qcsD".to_owned(), files::text(&draft)]
    };
    let command = Command::new(archiver.get_program())
        .args(archiver.get_args().map(text))
        .args(mode)
        .args([format!("@{}", files::text(&list))]);
    let dir = objects.first().and_then(|object| object.parent()).unwrap_or(&out_dir);
    process::check(&command.in_dir(dir), "name a working archiver in AR")?;

    let archive = out_dir.join(if msvc { format!("{name}.lib") } else { format!("lib{name}.a") });
    std::fs::rename(&draft, &archive).map_err(|e| Error::io("write", &archive, e))?;
    Ok(archive)
}
