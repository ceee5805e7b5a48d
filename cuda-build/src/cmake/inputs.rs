//! The files that a CMake build depends on.

use crate::digest::Digest;
use crate::env::Env;
use crate::files;
use crate::process::Command;
use crate::run::depfile;
use std::collections::BTreeSet;
use std::path::Path;

/// Every file that a compiler read: Ninja keeps the lists itself, and Make leaves them on disk.
pub fn headers(env: &Env, build_dir: &Path) -> BTreeSet<String> {
    let ninja = env.which("ninja").filter(|_| build_dir.join("build.ninja").is_file());
    let recorded = ninja
        .and_then(|ninja| Command::new(ninja).args(["-t", "deps"]).in_dir(build_dir).run().ok())
        .map(|output| output.stdout)
        .unwrap_or_default();
    let listed = files::matching(build_dir, "**/*.o.d")
        .into_iter()
        .filter_map(|file| files::read_text(&file).ok())
        .flat_map(|text| depfile::parse(&text));
    let paths = recorded.lines().filter_map(|line| line.strip_prefix("    ")).map(String::from).chain(listed);
    paths.map(|path| files::text(&build_dir.join(path))).collect()
}

/// The project's files that have one of these names.
pub fn namesakes(source_dir: &Path, home: &Path, names: &str) -> Digest {
    let names: BTreeSet<&str> = names.lines().collect();
    let (mut found, mut pending) = (BTreeSet::new(), vec![source_dir.to_owned()]);
    while let Some(dir) = pending.pop().filter(|_| !names.is_empty()) {
        for path in files::list(&dir) {
            if path.is_dir() && !path.is_symlink() && !home.starts_with(&path) && !files::name(&path).starts_with('.') {
                pending.push(path);
            } else if names.contains(files::name(&path).as_str()) {
                found.insert(files::text(&path));
            }
        }
    }
    Digest::of_list(found)
}
