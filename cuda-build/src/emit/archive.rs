//! The static library.

use crate::env::Env;
use crate::error::{Error, Result};
use crate::files;
use crate::process::Command;
use std::path::PathBuf;

/// An archive of one of these names would be linked in place of the real library.
const TAKEN: &str = "cuda cudart cudart_static cudadevrt culibos cublas cublasLt cudnn cufft curand cusolver cusparse cupti nvrtc c m dl rt pthread util gcc gcc_s stdc++";

/// Archives `objects`, which share a folder, and tells cargo to link the result.
pub fn write(env: &Env, name: &str, objects: &[PathBuf]) -> Result<()> {
    let name = if TAKEN.split(' ').any(|taken| taken == name) { format!("{name}_kernels") } else { name.to_owned() };
    let (out_dir, scratch, msvc) = (env.out_dir()?, env.scratch()?, env.target().is_msvc());
    let archiver = crate::host::cc_build(env, &scratch.0)
        .try_get_archiver()
        .map_err(|cause| Error::new(format!("no archiver was found: {cause}")).help("name one in AR"))?;
    let text = |word: &std::ffi::OsStr| word.to_string_lossy().into_owned();

    // Made anew, so that a removed source leaves nothing behind; listed in a file, so that any number fit.
    let draft = scratch.0.join("draft");
    let list = scratch.0.join("objects");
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
    command
        .in_dir(objects.first().and_then(|object| object.parent()).unwrap_or(&out_dir))
        .check("name a working archiver in AR")?;

    let archive = out_dir.join(if msvc { format!("{name}.lib") } else { format!("lib{name}.a") });
    std::fs::rename(&draft, &archive).map_err(|e| Error::io("write", &archive, e))?;
    env.cargo.directive("rustc-link-search", format!("native={}", files::text(&out_dir)));
    env.cargo.directive("rustc-link-lib", format!("static={name}"));
    Ok(())
}
