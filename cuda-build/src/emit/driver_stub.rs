//! A library to link in the driver's place, so that building needs no driver.

use crate::context::Context;
use crate::error::Result;
use crate::toolkit::library::Located;
use crate::{files, process};
use engine::Command;
use std::collections::BTreeSet;

/// The toolkit's stub of the driver, or for pip's, which has none, one made from the names in `cuda.h`.
pub(crate) fn content(cx: &Context, located: &Located) -> Result<Vec<u8>> {
    if let Some(stub) = located.file("stubs/libcuda.so") {
        return Ok(files::read(&stub)?);
    }
    let header = files::read_text(&located.include_dir.join("cuda.h"))?;
    let is_function =
        |word: &&str| word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()));
    let words = header
        .match_indices("cu")
        .filter_map(|(at, _)| header[at..].split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next());
    let functions = words.filter(is_function).chain(["cuProfilerStart", "cuProfilerStop"]);
    let names: BTreeSet<String> =
        functions.flat_map(|name| ["", "_ptds", "_ptsz"].map(|variant| format!("{name}{variant}"))).collect();
    let labels: String =
        names.iter().map(|name| format!(".globl {name}\n.type {name}, %function\n{name}:\n")).collect();

    let scratch = cx.scratch()?;
    files::write(
        &scratch.path().join("stub.s"),
        format!(".text\n{labels}ret\n.section .note.GNU-stack,\"\",%progbits\n").as_bytes(),
    )?;
    let linker = Command::new(cx.env.peek("RUSTC_LINKER").unwrap_or("cc")).in_dir(scratch.path()).env("TMPDIR", ".");
    let link = linker.args(["-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1", "stub.s", "-o", "stub.so"]);
    process::check(&link, "install a C compiler as `cc`, or a toolkit that has stubs/libcuda.so")?;
    Ok(files::read(&scratch.path().join("stub.so"))?)
}
