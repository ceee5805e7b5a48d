//! `cargo-cuda nvcc ARGS`, as `CMAKE_CUDA_COMPILER_LAUNCHER` calls it.

use crate::ui;
use anyhow::{Context as _, Result};
use cuda_build::tool::{self, Context};
use std::path::Path;
use std::process::{Command, ExitCode};

/// Nothing, unless the first argument is a compiler.
pub fn as_compiler_launcher(cx: &Context, args: &[String]) -> Result<Option<ExitCode>> {
    let is_compiler = |word: &String| word == "nvcc" || (Path::new(word).is_absolute() && Path::new(word).is_file());
    let Some((compiler, args)) = args.split_first().filter(|(first, _)| is_compiler(first)) else { return Ok(None) };
    match tool::compile_as_nvcc(cx, compiler.as_ref(), args) {
        Some(warnings) => warnings?.iter().for_each(|line| eprintln!("{line}")),
        None => {
            return Ok(Some(ui::exit_code(
                Command::new(compiler).args(args).status().with_context(|| format!("cannot run {compiler}"))?,
            )));
        }
    }
    Ok(Some(ExitCode::SUCCESS))
}
