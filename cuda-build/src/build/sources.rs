//! The list of source files.

use super::Build;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result, WHERE_PATHS_START};
use crate::files;
use crate::package::portable;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const MOST_SOURCES: usize = 20_000;
const LARGEST_SOURCE: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Language {
    Cuda,
    C,
    Cxx,
}

pub struct Source {
    pub path: String,
    pub language: Language,
    /// The architectures that it is limited to.
    pub limit: Option<String>,
}

pub fn list(build: &Build, cx: &Context) -> Result<Vec<Source>> {
    let mut paths = build.files.clone();
    for pattern in &build.globs {
        paths.extend(expand(cx, pattern)?);
    }
    if paths.len() > MOST_SOURCES {
        return Err(Error::new(ErrorKind::InvalidSetting, format!("the build has more than {MOST_SOURCES} sources"))
            .help("narrow the pattern, or split the build"));
    }
    let excludes = build.excludes.iter().map(|text| pattern(cx, text)).collect::<Result<Vec<_>>>()?;
    let limits =
        build.limits.iter().map(|(text, archs)| Ok((pattern(cx, text)?, archs))).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    let mut sources = Vec::new();
    for given in paths {
        let path = portable(cx, &given);
        if seen.insert(path.clone()) && !excludes.iter().any(|pattern| matches(pattern, &path)) {
            let limit = limits.iter().rfind(|(pattern, _)| matches(pattern, &path)).map(|(_, archs)| archs.to_string());
            sources.push(Source { language: check(&given)?, path, limit });
        }
    }
    if let Some((unused, _)) = limits.iter().find(|(pattern, _)| !seen.iter().any(|path| matches(pattern, path))) {
        return Err(Error::new(ErrorKind::InvalidSetting, format!("limit_archs(\"{unused}\") matches no source"))
            .help("give the path of a source of this build, or a pattern for several"));
    }
    if sources.is_empty() {
        return Err(Error::new(ErrorKind::InvalidSetting, "the build has no sources")
            .help("add some with `file` or `glob`, and check `exclude`"));
    }
    Ok(sources)
}

fn check(path: &Path) -> Result<Language> {
    let shown = path.display();
    if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
        return Err(Error::new(
            ErrorKind::InvalidSetting,
            format!("the name {path:?} is not text that cargo can watch"),
        )
        .help("rename it in UTF-8, with no line breaks"));
    }
    let Some(file) = std::fs::metadata(path).ok().filter(|file| file.is_file()) else {
        return Err(
            Error::new(ErrorKind::InvalidSetting, format!("the source {shown} does not exist")).help(WHERE_PATHS_START)
        );
    };
    if file.len() > LARGEST_SOURCE {
        return Err(Error::new(
            ErrorKind::InvalidSetting,
            format!("{shown} is larger than {} MiB", LARGEST_SOURCE >> 20),
        )
        .help("load such data when the program runs"));
    }
    match path.extension().and_then(|ending| ending.to_str()).unwrap_or_default() {
        "c" => Ok(Language::C),
        ending if ending.eq_ignore_ascii_case("cu") => Ok(Language::Cuda),
        ending if ["c", "cc", "cpp", "cxx"].contains(&ending.to_lowercase().as_str()) => Ok(Language::Cxx),
        _ => Err(Error::new(ErrorKind::InvalidSetting, format!("{shown} is not a .cu, .c, .cc, .cpp or .cxx file"))
            .help("headers need not be listed: they are found and watched")),
    }
}

fn bad_pattern(text: &str, cause: glob::PatternError) -> Error {
    Error::new(ErrorKind::InvalidSetting, format!("\"{text}\" is not a pattern: {}", cause.msg))
        .help("write it like \"kernels/**/*.cu\"")
}

fn pattern(cx: &Context, text: &str) -> Result<glob::Pattern> {
    glob::Pattern::new(&portable(cx, text.as_ref())).map_err(|cause| bad_pattern(text, cause))
}

fn matches(pattern: &glob::Pattern, path: &str) -> bool {
    pattern.as_str() == path || pattern.matches(path) || pattern.matches(&files::name(path.as_ref()))
}

fn expand(cx: &Context, text: &str) -> Result<Vec<PathBuf>> {
    let text = portable(cx, text.as_ref());
    // Editors leave hidden files such as .#a.cu behind.
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&text, options).map_err(|cause| bad_pattern(&text, cause))?.take(MOST_SOURCES + 1);
    let found = found
        .map(|entry| {
            entry.map_err(|cause| {
                let path = cause.path().to_owned();
                Error::io("read", &path, cause.into())
            })
        })
        .collect::<Result<Vec<_>>>()?;

    let base: PathBuf = Path::new(&text)
        .components()
        .take_while(|part| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']))
        .collect();
    match Path::new(&text).components().count() - base.components().count() {
        0 => cx.cargo.watch_file(&base),
        1 if !text.ends_with("**") => cx.cargo.watch_folder(&base),
        _ => cx.cargo.watch_tree(&base),
    }
    if found.is_empty() {
        return Err(Error::new(ErrorKind::InvalidSetting, format!("no file matches \"{text}\""))
            .help("patterns start at the folder that holds Cargo.toml; `**` crosses folders"));
    }
    Ok(found.into_iter().filter(|path| !path.is_dir()).collect())
}
