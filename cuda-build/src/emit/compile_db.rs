//! `compile_commands.json` for a workspace's CUDA sources, in clang's dialect.
//!
//! It lives in the cache, so that its place is the same for every profile and target folder.
//! Each `Build` keeps its own part there, and the parts are joined after any of them changes.

use crate::arch::Arch;
use crate::digest::Digest;
use crate::env::Env;
use crate::error::Result;
use crate::host::Host;
use crate::plan::{Options, clang};
use crate::run::Cache;
use crate::{Compiler, Toolkit, files, json};
use std::path::{Path, PathBuf};

/// nvcc's flags that change what a source means, with clang's spelling.
const TRANSLATED: [(&str, &str); 3] = [
    ("--use_fast_math", "-ffast-math"),
    ("-use_fast_math", "-ffast-math"),
    ("--default-stream=per-thread", "-fgpu-default-stream=per-thread"),
];
/// Options that both take, each with a value.
const SHARED: [&str; 5] = ["-D", "-U", "-I", "-isystem", "-include"];
/// The newest architecture that clang 14 knows. A tool refuses one that it does not.
const KNOWN_TO_ALL: u32 = 86;

/// The database's file for the workspace that `package_dir` is in.
pub fn location(cache: &Cache, package_dir: &Path) -> Option<PathBuf> {
    let package_dir = files::real(package_dir);
    let root = package_dir.ancestors().find(|dir| dir.join("Cargo.lock").is_file()).unwrap_or(&package_dir);
    cache.side_file(&format!(
        "workspaces/{}-{}/compile_commands.json",
        files::name(root),
        Digest::of(files::text(root)).short()
    ))
}

pub(crate) struct Part<'a> {
    pub name: &'a str,
    pub toolkit: &'a Toolkit,
    pub host: Option<&'a Host>,
    pub options: &'a Options,
    /// Each CUDA source, with its oldest architecture and whether it is limited to such ones.
    pub sources: Vec<(&'a str, Arch, bool)>,
}

/// Like the cache, the database is skipped if it cannot be written.
pub(crate) fn update(env: &Env, cache: &Cache, part: &Part) {
    let here = files::absolute(Path::new("."));
    let is_dependency = ["/registry/src/", "/git/checkouts/"].iter().any(|part| files::text(&here).contains(part));
    if let Some(database) = location(cache, &here).filter(|_| !is_dependency) {
        let _ = entries(env, &here, part)
            .and_then(|entries| merge(&database, Digest::of_list([&files::text(&here), part.name]), &entries));
    }
}

fn entries(env: &Env, here: &Path, part: &Part) -> Result<String> {
    let options = part.options;
    let mut args =
        vec!["clang++".to_owned(), "-xcuda".to_owned(), "--cuda-host-only".to_owned(), format!("-std={}", options.std)];
    // Generated headers are in a folder of one profile; the database gets a copy that outlives it.
    let out_dir = env.out_dir()?;
    for dir in &options.includes {
        let stable =
            if Path::new(dir).starts_with(&out_dir) { files::text(&snapshot(env, dir.as_ref())?) } else { dir.clone() };
        args.push(format!("-I{stable}"));
    }
    args.extend(options.defines.iter().map(|define| format!("-D{define}")));
    args.extend(options.rdc.then(|| "-fgpu-rdc".to_owned()));
    args.extend(clang::toolkit_args(env, part.toolkit)?);
    args.extend(part.host.iter().flat_map(|host| host.library_flags.clone()));
    let mut flags = options.flags.iter();
    while let Some(flag) = flags.next() {
        match TRANSLATED.iter().find(|(nvcc, _)| nvcc == flag) {
            Some((_, clang)) => args.push(clang.to_string()),
            None if SHARED.contains(&flag.as_str()) => args.extend([flag].into_iter().chain(flags.next()).cloned()),
            None if options.compiler == Compiler::Clang || SHARED.iter().any(|option| flag.starts_with(option)) => {
                args.push(flag.clone())
            }
            None => {}
        }
    }
    let shared = args.iter().map(|arg| json::quote(arg)).collect::<Vec<_>>().join(", ");
    let directory = json::quote(&files::text(here));
    let entry = |&(source, arch, limited): &(&str, Arch, bool)| {
        let gpu = if limited || arch.number() <= KNOWN_TO_ALL { arch.id() } else { KNOWN_TO_ALL.to_string() };
        let file = json::quote(&files::text(&files::absolute(source.as_ref())));
        format!(
            "{{\"directory\": {directory}, \"file\": {file}, \"arguments\": [{shared}, \"--cuda-gpu-arch=sm_{gpu}\", \"-c\", {file}]}}\n"
        )
    };
    Ok(part.sources.iter().filter(|(source, ..)| !Path::new(source).starts_with(&out_dir)).map(entry).collect())
}

fn snapshot(env: &Env, dir: &Path) -> Result<PathBuf> {
    let headers = ["h", "hpp", "cuh", "inc"].iter().flat_map(|kind| files::matching(dir, &format!("**/*.{kind}")));
    let named = |path: PathBuf| Ok((files::text(path.strip_prefix(dir).unwrap_or(&path)), files::read(&path)?));
    Cache::open(env)?.folder(env, &headers.map(named).collect::<Result<Vec<_>>>()?)
}

fn merge(database: &Path, part: Digest, entries: &str) -> Result<()> {
    let parts = database.with_file_name("parts");
    let own = parts.join(part.short());
    if database.is_file() && std::fs::read(&own).is_ok_and(|old| old == entries.as_bytes()) {
        return Ok(());
    }
    files::update(&own, entries.as_bytes())?;
    // Build scripts run at the same time, and the last to write must have seen every part.
    let lock = std::fs::File::create(database.with_file_name("lock")).and_then(|file| file.lock().map(|()| file));
    let text: String =
        files::matching(&parts, "[0-9a-f]*").iter().filter_map(|part| files::read_text(part).ok()).collect();
    let exists = |line: &&str| line.parse().is_ok_and(|entry| Path::new(json::text(&entry, "file")).is_file());
    let written = files::update(
        database,
        format!("[\n{}\n]\n", text.lines().filter(exists).collect::<Vec<_>>().join(",\n")).as_bytes(),
    );
    drop(lock);
    written
}
