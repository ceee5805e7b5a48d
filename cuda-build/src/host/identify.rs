//! What a compiler says about itself.

use super::{Family, Host};
use crate::digest::Digest;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files;
use crate::process::Command;
use std::path::{Path, PathBuf};

/// cc, set up so that its answers are the same in every cargo profile.
pub(crate) fn cc_build(env: &Env, scratch: &Path) -> cc::Build {
    let target = env.target();
    let mut build = cc::Build::new();
    build.cpp(true).target(&target.triple).host(&target.host).out_dir(scratch).opt_level(3).debug(false).pic(true);
    build.inherit_rustflags(false).force_frame_pointer(false).cargo_metadata(false).cargo_warnings(false);
    // cc reads these itself, and is told to print nothing.
    for name in ["CXXFLAGS", "AR", "ARFLAGS"] {
        let kind = if target.is_cross() { "TARGET" } else { "HOST" };
        let forms = [
            name.to_owned(),
            format!("{kind}_{name}"),
            format!("{name}_{}", target.triple),
            format!("{name}_{}", target.triple.replace(['-', '.'], "_")),
        ];
        forms.iter().for_each(|form| env.cargo.watch_variable(form));
    }
    env.cargo.watch_variable("CRATE_CC_NO_DEFAULTS");
    build
}

pub fn identify(env: &Env, path: &Path) -> Result<Host> {
    let scratch = env.scratch()?;
    let tool = cc_build(env, &scratch.0)
        .shell_escaped_flags(true)
        .compiler(path)
        .try_get_compiler()
        .map_err(|cause| Error::new(cause.to_string()))?;
    // nvcc sets the standard; warnings are the user's choice; rustc cannot link GCC's LTO objects.
    let ours = |flag: &String| {
        !["-w", "-Wall", "-Wextra", "-W4", "-nologo"].contains(&flag.as_str())
            && !["-std=", "-flto"].iter().any(|start| flag.starts_with(start))
    };
    let mut flags: Vec<String> =
        tool.args().iter().map(|flag| flag.to_string_lossy().into_owned()).filter(ours).collect();
    if tool.is_like_msvc() {
        flags.push("-Zc:preprocessor".into());
    }
    let blank = Host {
        path: path.to_owned(),
        family: Family::Msvc,
        version: (0, 0),
        flags,
        library_flags: Vec::new(),
        library_owner: path.to_owned(),
        system_includes: Vec::new(),
        backend: None,
        identity: Digest::default(),
        is_presumed: false,
    };
    if tool.is_like_msvc() { msvc(blank) } else { gnu(env, blank) }
}

fn msvc(host: Host) -> Result<Host> {
    let banner = Command::new(&host.path).run()?.stderr;
    let version = banner
        .split_whitespace()
        .map(files::numbers)
        .find(|numbers| numbers.len() >= 3)
        .ok_or_else(|| Error::new("it does not answer like a C++ compiler"))?;
    if banner.lines().next().is_some_and(|line| line.trim_end().ends_with("x86")) {
        return Err(Error::new("it builds for 32 bits"));
    }
    Ok(Host { version: (version[0], version[1]), identity: Digest::of(banner), ..host })
}

fn gnu(env: &Env, host: Host) -> Result<Host> {
    // The user's folders are not the system's, though the compiler lists them together.
    let ask = Command::new(&host.path).env("CPATH", "").env("CPLUS_INCLUDE_PATH", "");
    let is_locating = |flag: &&String| {
        flag.starts_with("--target=")
            || flag.starts_with("--sysroot=")
            || flag.starts_with("--gcc-")
            || flag.starts_with("-stdlib=")
    };
    let answer = ask.args(host.flags.iter().filter(is_locating)).args(["-E", "-dM", "-v", "-x", "c++", "-"]).run()?;
    let number = |name: &str| {
        answer.stdout.split_once(&format!("#define {name} "))?.1.lines().next()?.trim().parse::<u64>().ok()
    };
    let (family, major, minor) = match (number("__clang_major__"), number("__GNUC__")) {
        (Some(major), _) => (Family::Clang, major, number("__clang_minor__")),
        (_, Some(major)) => (Family::Gcc, major, number("__GNUC_MINOR__")),
        _ => {
            return Err(Error::new(format!(
                "it cannot compile C++: {}",
                answer.stderr.lines().last().unwrap_or("no answer").trim()
            )));
        }
    };
    let target = env.target();
    if ["x86_64", "aarch64"].contains(&target.cpu()) && number(&format!("__{}__", target.cpu())).is_none() {
        return Err(Error::new(format!("it builds for another processor than {}", target.cpu())));
    }
    let listed = answer
        .stderr
        .lines()
        .skip_while(|line| !line.starts_with("#include <...>"))
        .skip(1)
        .take_while(|line| line.starts_with(' '));
    let system_includes: Vec<String> = listed.map(|line| line.trim().to_owned()).collect();
    let backend = answer.stderr.split_whitespace().find(|word| word.ends_with("/cc1plus")).map(PathBuf::from);
    let programs =
        [Some(&host.path), backend.as_ref()].into_iter().flatten().map(|path| Digest::of_tool(path).to_string());
    let identity = Digest::of_list(programs.chain(system_includes.iter().cloned()).chain([answer.stdout.clone()]));
    Ok(Host { family, version: (major, minor.unwrap_or(0)), system_includes, backend, identity, ..host })
}

/// clang with the libstdc++ of `gcc` in place of its own choice.
pub fn with_library_of(clang: &Host, gcc: &Host) -> Option<Host> {
    let is_library = |dir: &&String| dir.contains("/c++");
    let library: Vec<String> = gcc.system_includes.iter().filter(is_library).cloned().collect();
    let same = library.first().map(|dir| files::real(dir.as_ref()))
        == clang.system_includes.iter().find(is_library).map(|dir| files::real(dir.as_ref()));
    if gcc.family != Family::Gcc || library.is_empty() || same {
        return None;
    }
    let library_flags: Vec<String> =
        ["-nostdinc++".to_owned()].into_iter().chain(library.iter().map(|dir| format!("-isystem{dir}"))).collect();
    Some(Host {
        flags: clang.flags.iter().chain(&library_flags).cloned().collect(),
        system_includes: library
            .iter()
            .chain(clang.system_includes.iter().filter(|dir| !is_library(dir)))
            .cloned()
            .collect(),
        identity: Digest::of(format!("{}{}", clang.identity, gcc.identity)),
        library_owner: gcc.path.clone(),
        library_flags,
        ..clang.clone()
    })
}

/// The major version of the GCC whose libraries a compiler driver links, and their folder.
pub(crate) fn gcc_release(driver: &Path) -> Option<(u64, PathBuf)> {
    let answer = Command::new(driver).args(["-print-file-name=crtbegin.o"]).run().ok()?.stdout;
    let dir = files::real(Path::new(answer.trim()).parent()?);
    Some((*files::numbers(&files::name(&dir)).first()?, dir))
}
