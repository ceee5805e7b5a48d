//! The list of source files.

use super::Build;
use super::some_files::Addition;
use crate::context::Context;
use crate::error::{Error, Result, WHERE_PATHS_START, invalid};
use crate::files;
use crate::package::portable;
use crate::settings::Own;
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

#[derive(Clone)]
pub struct Source {
    pub path: String,
    /// Empty for a source that has none.
    pub variant: String,
    pub language: Language,
    /// The architectures that it is limited to.
    pub limit: Option<String>,
    pub own: Own,
}

impl Source {
    /// No other source of its build has the same.
    pub fn id(&self) -> (&str, &str) {
        (&self.path, &self.variant)
    }

    pub fn label(&self) -> String {
        engine::label(&self.path, &self.variant)
    }
}

pub fn list(build: &Build, cx: &Context) -> Result<Vec<Source>> {
    let mut paths = build.files.clone();
    for pattern in &build.globs {
        paths.extend(expand(cx, pattern)?);
    }
    if paths.len() > MOST_SOURCES {
        return Err(too_many());
    }
    let named = build.additions.iter().filter(|(_, addition)| addition.adds_its_file());
    paths.extend(named.map(|(path, _)| PathBuf::from(path)).filter(|path| path.is_file()));
    let excludes = build.excludes.iter().map(|text| pattern(cx, text)).collect::<Result<Vec<_>>>()?;
    let limits =
        build.limits.iter().map(|(text, archs)| Ok((pattern(cx, text)?, archs))).collect::<Result<Vec<_>>>()?;
    let additions = build
        .additions
        .iter()
        .map(|(text, addition)| Ok((pattern(cx, text)?, addition)))
        .collect::<Result<Vec<_>>>()?;
    let (mut seen, mut sources) = (HashSet::new(), Vec::new());
    for given in paths {
        let path = portable(cx, &given);
        if seen.insert(path.clone()) && !excludes.iter().any(|pattern| matches(pattern, &path)) {
            let limit = limits.iter().rfind(|(pattern, _)| matches(pattern, &path)).map(|(_, archs)| archs.to_string());
            let own: Vec<&Addition> =
                additions.iter().filter(|(pattern, _)| matches(pattern, &path)).map(|pair| pair.1).collect();
            let source = Source { language: check(&given)?, path, variant: String::new(), limit, own: Own::default() };
            sources.extend(variants(source, &own)?);
        }
        if sources.len() > MOST_SOURCES {
            return Err(too_many());
        }
    }
    let limits = limits.iter().map(|(pattern, _)| ("limit_archs", pattern));
    let mut patterns = limits.chain(additions.iter().map(|(pattern, addition)| (addition.setter(), pattern)));
    if let Some((setter, unused)) = patterns.find(|(_, pattern)| !seen.iter().any(|path| matches(pattern, path))) {
        return Err(invalid(format!("{setter}(\"{unused}\") matches no source"))
            .help("give the path of a source of this build, or a pattern for several"));
    }
    if sources.is_empty() {
        return Err(invalid("the build has no sources").help("add some with `file` or `glob`, and check `exclude`"));
    }
    Ok(sources)
}

fn too_many() -> Error {
    invalid(format!("the build has more than {MOST_SOURCES} sources")).help("narrow the pattern, or split the build")
}

/// The source with its own settings, or each of its variants.
fn variants(mut source: Source, additions: &[&Addition]) -> Result<Vec<Source>> {
    additions.iter().for_each(|addition| addition.apply(&mut source.own));
    let mut variants = Vec::<Source>::new();
    for addition in additions {
        let Addition::Variant(name, defines) = addition else { continue };
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if !is_plain || variants.iter().any(|other| other.variant == *name) {
            return Err(invalid(format!("{name:?} cannot name a variant of {}", source.path))
                .help("give each variant a name of its own, of letters, digits, `_` and `-`"));
        }
        let mut variant = Source { variant: name.clone(), ..source.clone() };
        variant.own.defines.extend_from_slice(defines);
        variants.push(variant);
    }
    Ok(if variants.is_empty() { vec![source] } else { variants })
}

fn check(path: &Path) -> Result<Language> {
    let shown = path.display();
    if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
        return Err(invalid(format!("the name {path:?} is not text that cargo can watch"))
            .help("rename it in UTF-8, with no line breaks"));
    }
    let Some(file) = std::fs::metadata(path).ok().filter(|file| file.is_file()) else {
        return Err(invalid(format!("the source {shown} does not exist")).help(WHERE_PATHS_START));
    };
    if file.len() > LARGEST_SOURCE {
        return Err(invalid(format!("{shown} is larger than {} MiB", LARGEST_SOURCE >> 20))
            .help("load such data when the program runs"));
    }
    match path.extension().and_then(|ending| ending.to_str()).unwrap_or_default() {
        "c" => Ok(Language::C),
        ending if ending.eq_ignore_ascii_case("cu") => Ok(Language::Cuda),
        ending if ["c", "cc", "cpp", "cxx"].contains(&ending.to_lowercase().as_str()) => Ok(Language::Cxx),
        _ => Err(invalid(format!("{shown} is not a .cu, .c, .cc, .cpp or .cxx file"))
            .help("headers need not be listed: they are found and watched")),
    }
}

fn bad_pattern(text: &str, cause: glob::PatternError) -> Error {
    invalid(format!("\"{text}\" is not a pattern: {}", cause.msg)).help("write it like \"kernels/**/*.cu\"")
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
        return Err(invalid(format!("no file matches \"{text}\""))
            .help("patterns start at the folder that holds Cargo.toml; `**` crosses folders"));
    }
    Ok(found.into_iter().filter(|path| !path.is_dir()).collect())
}
