//! What is linked in place of the driver's libraries, so that neither building nor starting needs a driver.

use crate::context::Context;
use crate::error::Result;
use crate::toolkit::library::{Library, Located};
use crate::{files, process};
use engine::Command;
use std::collections::BTreeSet;
use std::path::Path;

/// Opens the library when the program starts. Each function is a jump through a table, so no signature is needed.
const FORWARDING: &str = r#"#include <dlfcn.h>
static int absent(void) { return STATUS; }
static int explain(int error, const char** text) { (void)error; *text = MESSAGE; return STATUS; }
static const char* describe(void) { return MESSAGE; }
__attribute__((visibility("hidden"), weak)) void* TABLE[sizeof names / sizeof *names];
__attribute__((constructor(101))) static void open_library(void) {
    void* library = dlopen(FILE, RTLD_LAZY);
    for (unsigned at = 0; at < sizeof names / sizeof *names; at++) {
        const char* name = names[at];
        void* found = library ? dlsym(library, name) : 0;
        TABLE[at] = found ? found
            : !__builtin_strncmp(name, "cuGetError", 10) ? (void*)explain
            : !__builtin_strcmp(name, "nvmlErrorString") ? (void*)describe
            : (void*)absent;
    }
    dlerror();
}
"#;

/// The functions that a library's header names.
fn functions(located: &Located) -> Result<BTreeSet<String>> {
    let is_driver = located.library == Library::Driver;
    let (header, start) = if is_driver { ("cuda.h", "cu") } else { ("nvml.h", "nvml") };
    let text = files::read_text(&located.include_dir.join(header))?;
    let is_function =
        |word: &&str| word[start.len()..].starts_with(|c: char| c.is_ascii_uppercase()) && !word.ends_with("_t");
    let words = text
        .match_indices(start)
        .filter_map(|(at, _)| text[at..].split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next());
    let (more, endings): (&[&str], &[&str]) =
        if is_driver { (&["cuProfilerStart", "cuProfilerStop"], &["", "_ptds", "_ptsz"]) } else { (&[], &[""]) };
    let names = words.filter(is_function).chain(more.iter().copied());
    Ok(names.flat_map(|name| endings.iter().map(move |ending| format!("{name}{ending}"))).collect())
}

fn c_compiler(cx: &Context, dir: &Path) -> Command {
    Command::new(cx.env.peek("RUSTC_LINKER").unwrap_or("cc")).in_dir(dir).env("TMPDIR", ".")
}

/// An object that passes calls on to the library, and without one fails them. Nothing, for a processor that is not known.
pub(crate) fn forwarder(cx: &Context, located: &Located) -> Result<Option<Vec<u8>>> {
    let jump = match cx.env.target().cpu() {
        "x86_64" => "jmp *PLACE(%rip)",
        "aarch64" => "adrp x16, PLACE; ldr x16, [x16, :lo12:PLACE]; br x16",
        _ => return Ok(None),
    };
    let names = functions(located)?;
    // Crates with other headers have other tables, and their functions are weak, so that all can be in one program.
    let table = format!("cuda_build_forward_{}", engine::Digest::of_list(&names).short());
    // CUDA_ERROR_NO_DEVICE and NVML_ERROR_DRIVER_NOT_LOADED.
    let (status, file) =
        (if located.library == Library::Driver { 100 } else { 9 }, format!("lib{}.so.1", located.library.name()));
    let mut source = format!(
        "#define TABLE {table}\n#define STATUS {status}\n#define FILE {file:?}\n#define MESSAGE \"the NVIDIA driver was not found, or is too old\"\n"
    );
    source += &format!(
        "static const char* const names[] = {{{}}};\n{FORWARDING}",
        names.iter().map(|name| format!("{name:?},\n")).collect::<String>()
    );
    source += "__asm__(\".pushsection .text\\n.p2align 2\\n\"\n";
    for (at, name) in names.iter().enumerate() {
        source += &format!(
            "\".weak {name}\\n.type {name}, %function\\n{name}: {}\\n\"\n",
            jump.replace("PLACE", &format!("{table}+{}", at * 8))
        );
    }
    let scratch = cx.scratch()?;
    files::write(&scratch.path().join("forward.c"), (source + "\".popsection\");\n").as_bytes())?;
    process::check(
        &c_compiler(cx, scratch.path()).args(["-c", "-fPIC", "-w", "forward.c", "-o", "forward.o"]),
        "install a C compiler as `cc`",
    )?;
    Ok(Some(files::read(&scratch.path().join("forward.o"))?))
}

/// A shared library with the driver's name: the toolkit's stub, or for pip's, which has none, one made from the header.
pub(crate) fn shared(cx: &Context, located: &Located) -> Result<Vec<u8>> {
    let file = format!("lib{}.so", located.library.name());
    if let Some(stub) = located.file(&format!("stubs/{file}")) {
        return Ok(files::read(&stub)?);
    }
    let labels: String =
        functions(located)?.iter().map(|name| format!(".globl {name}\n.type {name}, %function\n{name}:\n")).collect();
    let scratch = cx.scratch()?;
    files::write(
        &scratch.path().join("stub.s"),
        format!(".text\n{labels}ret\n.section .note.GNU-stack,\"\",%progbits\n").as_bytes(),
    )?;
    let link = c_compiler(cx, scratch.path()).args([
        "-shared",
        "-nostdlib",
        &format!("-Wl,-soname,{file}.1"),
        "stub.s",
        "-o",
        "stub.so",
    ]);
    process::check(&link, &format!("install a C compiler as `cc`, or a toolkit that has stubs/{file}"))?;
    Ok(files::read(&scratch.path().join("stub.so"))?)
}
