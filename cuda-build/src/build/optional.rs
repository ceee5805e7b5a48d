//! Outputs that a machine without CUDA does without.

use super::Build;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::{cargo, files};

const VARIABLE: &str = "CUDA_BUILD_OPTIONAL";

/// Runs `work`, unless the output is optional and is to be skipped. If it is Rust code, it is then an empty file.
pub fn attempt(build: &Build, cx: &Context, name: &str, is_rust: bool, work: &dyn Fn() -> Result<()>) -> Result<()> {
    if !build.is_optional {
        return work();
    }
    cx.cargo.directive("rustc-check-cfg", "cfg(cuda)");
    let report = |is_made| cargo::report_optional(format!("{name} {is_rust}"), is_made);
    // The script may catch an error and go on.
    report(false);
    let skipped = match cx.env.get(VARIABLE).map(str::to_lowercase).as_deref() {
        Some("skip") => Some(format!("{VARIABLE} is skip")),
        Some("require" | "required") => work().map(|()| None)?,
        None | Some("auto") => match work() {
            Err(error) if error.kind() == ErrorKind::NoToolkit => {
                Some(format!("{}; {VARIABLE}=require makes that an error", error.summary))
            }
            done => done.map(|()| None)?,
        },
        Some(other) => {
            return Err(Error::new(ErrorKind::InvalidSetting, format!("{VARIABLE} is {other}"))
                .help("give require, skip or auto"));
        }
    };
    report(skipped.is_none());
    let Some(reason) = skipped else { return Ok(()) };
    cx.cargo.warn(format!("{name} is built without CUDA, as {reason}"));
    if is_rust {
        files::update(&cx.env.out_dir()?.join(format!("{name}.rs")), b"")?;
    }
    Ok(())
}
