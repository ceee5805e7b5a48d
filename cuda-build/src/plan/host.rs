//! The plan for `.c` and `.cpp` sources.

use super::nvcc::{Text, escaped};
use super::{Draft, Planner, Step, marker};
use crate::error::Result;
use crate::files;
use crate::host::{Family, Host};
use crate::process::Command;

pub fn draft(planner: &Planner, host: &Host, is_c: bool) -> Result<Draft> {
    let language = if is_c { "c" } else { "c++" };
    let std = (!is_c).then(|| format!("-std={}", planner.options.std));
    let mut flags = planner.host_flags(host);
    let command = if host.family == Family::Msvc {
        // cl.exe writes no depfile, but nvcc writes one for it.
        let mut nvcc = planner.toolkit.command(marker::DIR.as_ref()).args(["-ccbin", &files::text(&host.path)]);
        for flag in flags {
            nvcc = nvcc.args([format!("-Xcompiler={}", escaped(Text::HostFlag, &flag)?)]);
        }
        nvcc
    } else {
        // C has no use for the C++ library that was chosen, and warns of the option.
        flags.retain(|flag| !is_c || flag != "-nostdinc++");
        Command::new(&host.path).env("TMPDIR", marker::DIR).args(flags)
    };
    let command = command.args(std).args(planner.preprocessor_args()).args([
        "-c",
        "-x",
        language,
        marker::SOURCE,
        "-o",
        &marker::file(marker::OBJECT),
    ]);
    Ok(Draft {
        steps: vec![Step::new("host compile", command, 0.3).writing([marker::OBJECT]).listing_sources()],
        ..Draft::default()
    })
}
