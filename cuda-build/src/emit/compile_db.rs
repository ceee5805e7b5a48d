//! `compile_commands.json` for a workspace's CUDA sources, in clang's dialect.
//!
//! It lives in the cache, so that its place is the same for every profile and target folder.
//! Each `Build` keeps its own part there, and the parts are joined after any of them changes.

use crate::arch::Arch;
use crate::context::Context;
use crate::decision::Decision;
use crate::error::Result;
use crate::flags::{self, Flag};
use crate::options::Options;
use crate::plan::clang;
use crate::settings::Compiler;
use crate::{cache, files, json, package};
use engine::{Digest, DiskStore};
use std::path::{Path, PathBuf};

const FILE: &str = "compile_commands.json";
/// The newest architecture that clang 14 knows. A tool refuses one that it does not.
const KNOWN_TO_ALL: u32 = 86;

/// A CUDA source.
pub struct Entry<'a> {
    pub source: &'a str,
    /// Its oldest architecture, and whether it is limited to such ones.
    pub arch: Arch,
    pub is_limited: bool,
    pub options: &'a Options,
}

/// The cache's folder for the workspace that `package_dir` is in.
fn folder_name(package_dir: &Path) -> String {
    let package_dir = files::real(package_dir);
    let root = package_dir.ancestors().find(|dir| dir.join("Cargo.lock").is_file()).unwrap_or(&package_dir);
    format!("workspaces/{}-{}", files::name(root), Digest::of(files::text(root)).short())
}

/// The database's file for the workspace that `package_dir` is in.
#[cfg(feature = "tool")]
pub fn location(cache: &DiskStore, package_dir: &Path) -> Option<PathBuf> {
    Some(cache.folder_path(&folder_name(package_dir))?.join(FILE))
}

/// Like the cache, the database is skipped if it cannot be written.
pub(crate) fn update(cx: &Context, decision: &Decision, name: &str, sources: &[Entry]) {
    let here = files::absolute(Path::new("."));
    let Some(cache) = cache::open(&cx.env).ok().filter(|_| !package::is_dependency(&here)) else { return };
    let Some(dir) = cache.folder(&folder_name(&here)) else { return };
    let part = Part { cx, cache: &cache, id: Digest::of_list([&files::text(&here), name]).short(), dir };
    let _ = part.entries(decision, &here, sources).and_then(|entries| part.merge(&entries));
}

/// One `Build`'s share of a database.
struct Part<'a> {
    cx: &'a Context,
    cache: &'a DiskStore,
    dir: PathBuf,
    id: String,
}

/// clang's spelling of an nvcc flag that changes what CUDA code means.
fn translated(flag: &Flag) -> Option<&'static str> {
    match flag.name.as_str() {
        "--use_fast_math" => Some("-ffast-math"),
        "--default-stream" if flag.values == ["per-thread"] => Some("-fgpu-default-stream=per-thread"),
        _ => None,
    }
}

impl Part<'_> {
    /// The arguments that sources with these options share, as JSON.
    fn arguments(&self, decision: &Decision, options: &Options) -> Result<String> {
        let (mut options, out_dir) = (options.clone(), self.cx.env.out_dir()?);
        for dir in options.includes.iter_mut().filter(|dir| Path::new(dir).starts_with(&out_dir)) {
            *dir = files::text(&self.copy_of(dir.as_ref(), &out_dir)?);
        }
        let mut args = ["clang++", "-xcuda", "--cuda-host-only"].map(String::from).to_vec();
        args.push(format!("-std={}", options.flags.std));
        args.extend(options.preprocessor_args());
        args.extend(options.flags.rdc.then(|| "-fgpu-rdc".to_owned()));
        if options.compiler == Compiler::Clang {
            args.extend(flags::words(&options.flags.device));
        } else {
            args.extend(options.flags.device_args_for_cxx());
            args.extend(options.flags.device.iter().filter_map(translated).map(String::from));
        }
        args.extend(clang::toolkit_args(self.cx, &decision.toolkit)?);
        args.extend(decision.host_args_for_clang(&options));
        Ok(args.iter().map(|arg| json::quote(arg)).collect::<Vec<_>>().join(", "))
    }

    fn entries(&self, decision: &Decision, here: &Path, sources: &[Entry]) -> Result<String> {
        let (directory, out_dir) = (json::quote(&files::text(here)), self.cx.env.out_dir()?);
        let (mut text, mut shared, mut last) = (String::new(), String::new(), None::<&Entry>);
        for entry in sources.iter().filter(|entry| !Path::new(entry.source).starts_with(&out_dir)) {
            let Entry { source, arch, is_limited, options } = *entry;
            // An editor shows one variant of a file, the first.
            if last.is_some_and(|last| last.source == source) {
                continue;
            }
            if last.replace(entry).is_none_or(|last| !std::ptr::eq(last.options, options)) {
                shared = self.arguments(decision, options)?;
            }
            let gpu = if is_limited || arch.number() <= KNOWN_TO_ALL { arch.id() } else { KNOWN_TO_ALL.to_string() };
            let file = json::quote(&files::text(&files::absolute(source.as_ref())));
            text += &format!(
                "{{\"directory\": {directory}, \"file\": {file}, \"arguments\": [{shared}, \"--cuda-gpu-arch=sm_{gpu}\", \"-c\", {file}]}}\n"
            );
        }
        Ok(text)
    }

    /// Generated headers are in a folder of one profile, so the database gets a copy that outlives it.
    fn copy_of(&self, dir: &Path, out_dir: &Path) -> Result<PathBuf> {
        let below = files::text(dir.strip_prefix(out_dir).unwrap_or(dir));
        let copy = self.dir.join(format!("headers-{}", Digest::of_list([&self.id, &below]).short()));
        let headers =
            |dir: &Path| ["h", "hpp", "cuh", "inc"].map(|kind| files::matching(dir, &format!("**/*.{kind}"))).concat();
        let moved = |path: &Path, from: &Path, to: &Path| to.join(path.strip_prefix(from).unwrap_or(path));
        for old in headers(&copy).iter().filter(|old| !moved(old, &copy, dir).exists()) {
            let _ = std::fs::remove_file(old);
        }
        for header in headers(dir) {
            self.cache.update_file(&moved(&header, dir, &copy), &files::read(&header)?)?;
        }
        Ok(copy)
    }

    fn merge(&self, entries: &str) -> Result<()> {
        let (database, parts) = (self.dir.join(FILE), self.dir.join("parts"));
        if database.is_file() && std::fs::read(parts.join(&self.id)).is_ok_and(|old| old == entries.as_bytes()) {
            return Ok(());
        }
        self.cache.update_file(&parts.join(&self.id), entries.as_bytes())?;
        // Build scripts run at the same time, and the last to write must have seen every part.
        let _lock = std::fs::File::create(self.dir.join("lock")).and_then(|file| file.lock().map(|()| file));
        let text: String =
            files::matching(&parts, "[0-9a-f]*").iter().filter_map(|part| files::read_text(part).ok()).collect();
        let exists = |line: &&str| line.parse().is_ok_and(|entry| Path::new(json::text(&entry, "file")).is_file());
        let list = text.lines().filter(exists).collect::<Vec<_>>().join(",\n");
        Ok(self.cache.update_file(&database, format!("[\n{list}\n]\n").as_bytes())?)
    }
}
