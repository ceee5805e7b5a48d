//! The list of source files.

use super::Build;
use crate::env::Env;
use crate::error::{Error, Result, WHERE_PATHS_START};
use crate::files;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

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

/// Relative to the package if it is inside it, so that other checkouts get the same commands.
pub fn portable(env: &Env, path: &Path) -> String {
    let in_out_dir = env.out_dir().is_ok_and(|dir| path.starts_with(dir));
    let here = std::env::current_dir().unwrap_or_default();
    let relative = path.strip_prefix(&here).ok().filter(|_| !in_out_dir).unwrap_or(path);
    match files::text(&relative.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>()) {
        text if text.is_empty() => ".".to_owned(),
        // A compiler would take it for an option.
        text if text.starts_with(['-', '@']) => format!("./{text}"),
        text => text,
    }
}

pub fn list(build: &Build, env: &Env) -> Result<Vec<Source>> {
    let mut paths = build.files.clone();
    for pattern in &build.globs {
        paths.extend(expand(env, pattern)?);
    }
    if paths.len() > MOST_SOURCES {
        return Err(Error::new(format!("the build has more than {MOST_SOURCES} sources"))
            .help("narrow the pattern, or split the build"));
    }
    let excludes = build.excludes.iter().map(|text| pattern(env, text)).collect::<Result<Vec<_>>>()?;
    let limits =
        build.limits.iter().map(|(text, archs)| Ok((pattern(env, text)?, archs))).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    let mut sources = Vec::new();
    for given in paths {
        let path = portable(env, &given);
        if seen.insert(path.clone()) && !excludes.iter().any(|pattern| matches(pattern, &path)) {
            let limit = limits.iter().rfind(|(pattern, _)| matches(pattern, &path)).map(|(_, archs)| archs.to_string());
            sources.push(Source { language: check(&given)?, path, limit });
        }
    }
    if let Some((unused, _)) = limits.iter().find(|(pattern, _)| !seen.iter().any(|path| matches(pattern, path))) {
        return Err(Error::new(format!("limit_archs(\"{unused}\") matches no source"))
            .help("give the path of a source of this build, or a pattern for several"));
    }
    if sources.is_empty() {
        return Err(Error::new("the build has no sources").help("add some with `file` or `glob`, and check `exclude`"));
    }
    Ok(sources)
}

fn check(path: &Path) -> Result<Language> {
    let shown = path.display();
    if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
        return Err(Error::new(format!("the name {path:?} is not text that cargo can watch"))
            .help("rename it in UTF-8, with no line breaks"));
    }
    let Some(file) = std::fs::metadata(path).ok().filter(|file| file.is_file()) else {
        return Err(Error::new(format!("the source {shown} does not exist")).help(WHERE_PATHS_START));
    };
    if file.len() > LARGEST_SOURCE {
        return Err(Error::new(format!("{shown} is larger than {} MiB", LARGEST_SOURCE >> 20))
            .help("load such data when the program runs"));
    }
    match path.extension().and_then(|ending| ending.to_str()).unwrap_or_default() {
        "c" => Ok(Language::C),
        ending if ending.eq_ignore_ascii_case("cu") => Ok(Language::Cuda),
        ending if ["c", "cc", "cpp", "cxx"].contains(&ending.to_lowercase().as_str()) => Ok(Language::Cxx),
        _ => Err(Error::new(format!("{shown} is not a .cu, .c, .cc, .cpp or .cxx file"))
            .help("headers need not be listed: they are found and watched")),
    }
}

fn bad_pattern(text: &str, cause: glob::PatternError) -> Error {
    Error::new(format!("\"{text}\" is not a pattern: {}", cause.msg)).help("write it like \"kernels/**/*.cu\"")
}

fn pattern(env: &Env, text: &str) -> Result<glob::Pattern> {
    glob::Pattern::new(&portable(env, text.as_ref())).map_err(|cause| bad_pattern(text, cause))
}

fn matches(pattern: &glob::Pattern, path: &str) -> bool {
    pattern.as_str() == path || pattern.matches(path) || pattern.matches(&files::name(path.as_ref()))
}

fn expand(env: &Env, text: &str) -> Result<Vec<PathBuf>> {
    let text = portable(env, text.as_ref());
    // Editors leave hidden files such as .#a.cu behind.
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&text, options).map_err(|cause| bad_pattern(&text, cause))?.take(MOST_SOURCES + 1);
    let found = found.map(|entry| entry.map_err(|cause| Error::new(cause.to_string()))).collect::<Result<Vec<_>>>()?;

    let base: PathBuf = Path::new(&text)
        .components()
        .take_while(|part| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']))
        .collect();
    let base = if base.as_os_str().is_empty() { ".".into() } else { base };
    env.cargo.watch(&base);
    let out_dir = files::real(&env.out_dir()?);
    if out_dir != files::real(&base) && out_dir.starts_with(files::real(&base)) {
        env.cargo.warn(format!("\"{text}\" makes cargo watch the target folder too, so this build script runs every time; keep the sources in a folder of their own"));
    }
    if found.is_empty() {
        return Err(Error::new(format!("no file matches \"{text}\""))
            .help("patterns start at the folder that holds Cargo.toml; `**` crosses folders"));
    }
    Ok(found.into_iter().filter(|path| !path.is_dir()).collect())
}
