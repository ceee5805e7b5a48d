//! One kernel's PTX or machine code, as text.

use super::list::Kernel;
use crate::disassembler;
use anyhow::{Context as _, Result, anyhow, bail};
use cuda_build::tool::Context;
use std::process::Command;

pub fn ptx(kernel: &Kernel) -> Result<String> {
    let missing = || {
        anyhow!(
            "the PTX of {} for {} was not kept\nhelp: build with PTX too, as with CUDAARCHS={}",
            kernel.name,
            kernel.arch,
            kernel.arch.trim_start_matches("sm_")
        )
    };
    let text = String::from_utf8_lossy(kernel.ptx.as_ref().ok_or_else(missing)?);
    let entry = text.rfind(&format!(".entry {}(", kernel.symbol)).ok_or_else(missing)?;
    let (start, mut depth) = (text[..entry].rfind('\n').map_or(0, |at| at + 1), 0);
    let closes = |(_, byte): &(usize, u8)| {
        depth += i32::from(*byte == b'{') - i32::from(*byte == b'}');
        *byte == b'}' && depth == 0
    };
    let (length, _) = text[start..].bytes().enumerate().find(closes).ok_or_else(missing)?;
    Ok(format!("{}\n", &text[start..=start + length]))
}

pub fn sass(cx: &Context, kernel: &Kernel) -> Result<String> {
    let Some((cubin, index)) = &kernel.cubin else {
        bail!(
            "{} has no machine code for {}\nhelp: build with CUDAARCHS={}",
            kernel.name,
            kernel.arch,
            kernel.arch.trim_start_matches("compute_")
        );
    };
    let (program, dir) = (disassembler::provide(cx)?, tempfile::tempdir()?);
    std::fs::write(dir.path().join("a.cubin"), cubin)?;
    let mut nvdisasm = Command::new(&program);
    nvdisasm
        .args(["--print-code", "--print-line-info", "--cuda-function-index", &index.to_string()])
        .arg(dir.path().join("a.cubin"));
    let output = nvdisasm.output().with_context(|| format!("cannot run {}", program.display()))?;
    if !output.status.success() {
        bail!(
            "{} failed: {}\nhelp: choose the toolkit that built it, as in `cargo cuda +12.9 kernels`",
            program.display(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
    }
    Ok(String::from_utf8_lossy_owned(output.stdout))
}
