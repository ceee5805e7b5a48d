//! CMake's link line, as cargo directives.

use crate::build::settings::Decision;
use crate::emit::link::Linker;
use crate::env::Env;
use crate::error::Result;
use crate::toolkit::library::Located;
use crate::{Library, files};
use std::path::{Path, PathBuf};

/// Always linked by name: their archives are empty, or must not be mixed with the shared library.
const SYSTEM_LIBRARIES: [&str; 6] = ["c", "m", "dl", "rt", "pthread", "stdc++"];

pub fn link(env: &Env, decision: &Decision, build_dir: &Path, line: &[String]) -> Result<()> {
    let linker = Linker::new(env, &decision.toolkit)?;
    let dirs: Vec<PathBuf> = line
        .iter()
        .filter_map(|word| word.strip_prefix("-L"))
        .map(|dir| build_dir.join(dir))
        .chain(decision.toolkit.lib_dirs().iter().cloned())
        .collect();
    let mut is_whole = false;
    let mut whole = Vec::new();
    for word in line {
        match word.strip_prefix("-Wl,") {
            Some(options) if options.contains("-no-whole-archive") || options.contains("-pop-state") => {
                is_whole = false
            }
            Some(options) => is_whole |= options.contains("-whole-archive"),
            None => whole.extend(is_whole.then_some(word.as_str())),
        }
    }
    // A library named twice is linked where it is named last.
    let words =
        line.iter().enumerate().filter(|(at, word)| !line[at + 1..].contains(word)).map(|(_, word)| word.as_str());
    for word in words {
        let (name, file) = match word.strip_prefix("-l") {
            Some(name) => (
                name.to_owned(),
                dirs.iter()
                    .flat_map(|dir| ["so", "a"].map(|kind| dir.join(format!("lib{name}.{kind}"))))
                    .find(|path| path.is_file()),
            ),
            None if word == "-fopenmp" => ("gomp".to_owned(), None),
            // An option or its value. CMake writes a library that is no file as -lname, or for MSVC as name.lib.
            None if !build_dir.join(word).is_file() && (word.starts_with(['-', '/']) || !word.ends_with(".lib")) => {
                continue;
            }
            None => {
                let name = files::name(word.as_ref());
                (
                    name.strip_prefix("lib").unwrap_or(&name).split('.').next().unwrap_or_default().to_owned(),
                    Some(build_dir.join(word)).filter(|path| path.is_file()),
                )
            }
        };
        match (name.as_str(), file) {
            ("cuda", _) => linker.shared(&Located::find(env, &decision.toolkit, Library::Driver)?)?,
            // It comes first, and holds what the later archives need of the device link.
            ("cuda_build_link", Some(file)) => linker.whole_archive(&file)?,
            (_, Some(file)) if whole.contains(&word) && file.extension() == Some("a".as_ref()) => {
                linker.whole_archive(&file)?
            }
            (name, Some(file)) if !SYSTEM_LIBRARIES.contains(&name) => linker.file(&file)?,
            (name, _) => env.cargo.directive("rustc-link-lib", name),
        }
    }
    linker.cxx_library(decision.host()?)?;
    linker.system_libraries();
    Ok(())
}
