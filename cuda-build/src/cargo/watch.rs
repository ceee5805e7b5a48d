//! Turns what a build depends on into paths for `rerun-if-changed`.
//!
//! Cargo only asks whether a path is missing or newer than the script's last run, and for a folder, whether anything
//! below it is. A file that is renamed into place keeps its old time, so its folder is watched too.

use crate::cache;
use crate::env::Env;
use crate::error::Result;
use crate::files;
use engine::{Digest, lock};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The longest path that Linux accepts.
const LONGEST_PATH: usize = 4095;
/// The variables that name Windows's own folders, and those of installed programs.
const WINDOWS_TREES: [&str; 6] =
    ["SystemRoot", "ProgramFiles", "ProgramFiles(x86)", "ProgramData", "LOCALAPPDATA", "APPDATA"];

#[derive(Default)]
pub struct List {
    pub files: BTreeSet<String>,
    pub times: BTreeSet<String>,
    pub folders: BTreeSet<String>,
    pub trees: BTreeSet<String>,
    pub absent: BTreeSet<String>,
}

struct Watcher {
    /// The package's folder as cargo spells it, which it puts before every relative path.
    package: PathBuf,
    real_package: PathBuf,
    is_in_package: bool,
    out_dir: PathBuf,
    profile_dir: Option<PathBuf>,
    /// `OUT_DIR` and the cache. What the script writes is newer than its start, and would rerun it for ever.
    own_dirs: Vec<PathBuf>,
    home: Option<PathBuf>,
    /// Where cargo can only watch a folder with all below it: the trees that are too large or too busy for that.
    vast_trees: Vec<PathBuf>,
    links_dir: PathBuf,
    visited: BTreeSet<String>,
    /// The folders that have been seen on the way to another.
    climbed: BTreeSet<String>,
    paths: BTreeSet<String>,
}

pub fn paths_for_cargo(env: &Env, list: List) -> Result<BTreeSet<String>> {
    let (out_dir, here) = (env.out_dir()?, files::real(".".as_ref()));
    let package = env.peek("CARGO_MANIFEST_DIR").map_or(here.clone(), PathBuf::from);
    let own_dirs = [Some(out_dir.clone()), cache::dir(env).ok().flatten()].into_iter().flatten();
    let mut watcher = Watcher {
        real_package: files::real(&package),
        is_in_package: files::real(&package) == here,
        own_dirs: own_dirs.flat_map(|dir| [files::real(&dir), dir]).collect(),
        home: env.home().map(|home| files::real(&home)),
        vast_trees: WINDOWS_TREES
            .iter()
            .filter_map(|name| env.peek(name))
            .map(|dir| files::real(dir.as_ref()))
            .collect(),
        links_dir: out_dir.join("cuda-build-watch"),
        out_dir: files::real(&out_dir),
        profile_dir: env.profile_dir().map(|dir| files::real(&dir)),
        visited: BTreeSet::new(),
        climbed: BTreeSet::new(),
        paths: BTreeSet::new(),
        package,
    };
    // Held throughout, since calls on other threads share the folder of links.
    static HAS_CLEARED: Mutex<bool> = Mutex::new(false);
    let mut has_cleared = lock(&HAS_CLEARED);
    if !std::mem::replace(&mut *has_cleared, true) {
        files::reset_dir(&watcher.links_dir)?;
    }

    for path in &list.files {
        watcher.file(&files::path(path), 0)?;
    }
    for path in &list.times {
        watcher.plain(&files::path(path))?;
    }
    // Cargo compares this list with the last one after removing the package's folder from each path. With one absolute
    // path, the list differs for a project that has moved, and for another worktree that shares the target folder.
    let own_file = watcher.paths.iter().find(|path| Path::new(path).is_relative() && !path.starts_with('.'));
    let anchor = own_file.map(|path| files::text(&watcher.package.join(path)));
    watcher.paths.extend(anchor);
    for path in &list.folders {
        watcher.folder(&files::path(path), 0)?;
    }
    for path in &list.trees {
        watcher.tree(&files::path(if path.is_empty() { "." } else { path }))?;
    }
    watcher.absent(&list.absent)?;
    Ok(watcher.paths)
}

impl Watcher {
    fn is_own(&self, path: &Path) -> bool {
        self.own_dirs.iter().any(|dir| path.starts_with(dir))
    }

    /// `depth` counts the links that were followed, since they may form a loop.
    fn file(&mut self, path: &Path, depth: usize) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        if let Some(target) = std::fs::read_link(path).ok().filter(|_| depth < 40) {
            self.file(&folder.join(target), depth + 1)?;
        }
        if self.folder(folder, depth)? { self.plain(path) } else { Ok(()) }
    }

    /// Watches a folder's entries, and the links and folders that lead to it. Gives false for one of our own.
    fn folder(&mut self, path: &Path, depth: usize) -> Result<bool> {
        let text = files::text(path);
        let text = match text.trim_end_matches('/') {
            "" if text.is_empty() => ".",
            "" => "/",
            trimmed => trimmed,
        };
        if self.visited.contains(text) {
            return Ok(true);
        }
        let (path, real) = (files::path(text), files::real(&files::path(text)));
        if self.is_own(&real) {
            return Ok(false);
        }
        self.visited.insert(text.to_owned());
        // A link that the script made is new on every run, so only what is behind it counts.
        if self.is_own(&path) {
            return self.folder(&real, depth);
        }
        self.entries(&path)?;
        for above in path.ancestors().filter(|above| above.file_name().is_some() && cfg!(unix)) {
            if self.climbed.insert(files::text(above)) && self.leads_to_input(above) {
                let parent = above.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref());
                self.entries(above)?;
                // Only the parent's time shows that an older folder has taken this one's place.
                if !self.is_busy(&files::real(parent)) {
                    self.entries(parent)?;
                }
                if let Some(target) = std::fs::read_link(above).ok().filter(|_| depth < 40) {
                    self.folder(&parent.join(target), depth + 1)?;
                }
            }
        }
        Ok(true)
    }

    /// Whether a folder on the way to an input is watched. One that also holds the package or the build is not, since
    /// those move with it.
    fn leads_to_input(&self, folder: &Path) -> bool {
        let real = files::real(folder);
        let mut ours = [&self.real_package, &self.out_dir].into_iter().chain(&self.home);
        !ours.any(|dir| dir.starts_with(&real)) && (folder.is_symlink() || folder.is_relative() || !self.is_busy(&real))
    }

    /// Whether other programs change a folder all the time: cargo's list of packages, the top of the file system, the
    /// home folder, the hidden folders in it, and those that all users write to. The package's own folders never count.
    fn is_busy(&self, real: &Path) -> bool {
        let is_cargos = self.out_dir.starts_with(real) && self.profile_dir.iter().any(|dir| real.starts_with(dir));
        let in_home = self.home.as_ref().and_then(|home| real.strip_prefix(home).ok()).map(files::text);
        let is_home_or_hidden = in_home.is_some_and(|below| below.is_empty() || below.starts_with('.'));
        let is_general = real.components().count() <= 2 || is_home_or_hidden || is_sticky(real);
        let is_packages =
            real.starts_with(&self.real_package) && !self.home.iter().any(|home| home.starts_with(&self.real_package));
        is_cargos || is_general && !is_packages
    }

    fn tree(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() || !self.folder(path, 0)? {
            return Ok(());
        }
        let real = files::real(path);
        if !self.out_dir.starts_with(&real) && !path.join(".git").is_dir() {
            return self.plain(path);
        }
        for entry in files::list(path).iter().filter(|entry| !files::name(entry).starts_with('.')) {
            let real = files::real(entry);
            let is_output = entry.join("CACHEDIR.TAG").is_file()
                || (self.out_dir.starts_with(&real) && !self.real_package.starts_with(&real));
            match entry.is_dir() {
                true if is_output || entry.is_symlink() && self.real_package.starts_with(&real) => {}
                true => self.tree(entry)?,
                false if entry.is_file() => self.plain(entry)?,
                false => {}
            }
        }
        Ok(())
    }

    fn plain(&mut self, path: &Path) -> Result<()> {
        let spelled = self.spell(path)?;
        self.paths.insert(spelled);
        Ok(())
    }

    /// Watches a folder's own time, and none below it.
    ///
    /// The path is padded with slashes to the longest that Linux accepts. Cargo can then read the folder's time, but no
    /// entry's, and it passes over those. If it ever tidies the path, it watches more than is needed, never less.
    /// It starts with `/..` because cargo remembers one time for paths that differ only in slashes, and some script may
    /// watch the whole folder.
    fn entries(&mut self, folder: &Path) -> Result<()> {
        let spelled = self.spell(folder)?;
        if cfg!(target_os = "linux") {
            let path = format!("..{}", files::text(&self.package.join(spelled)));
            self.paths.insert("/".repeat(LONGEST_PATH.saturating_sub(path.len()).max(1)) + &path);
        } else if self.can_watch_whole(&files::real(folder)) {
            self.paths.insert(spelled);
        }
        Ok(())
    }

    fn can_watch_whole(&self, real: &Path) -> bool {
        let holds_ours = self.out_dir.starts_with(real) || self.home.iter().any(|home| home.starts_with(real));
        let is_vast = real.parent().is_none() || self.vast_trees.iter().any(|tree| real.starts_with(tree));
        !holds_ours && (real.starts_with(&self.real_package) || !is_vast)
    }

    /// The path as cargo can read it from a line of text: relative if it is in the package.
    fn spell(&self, path: &Path) -> Result<String> {
        let path = if self.is_in_package { path.to_owned() } else { files::absolute(path) };
        match path.strip_prefix(&self.package).unwrap_or(&path).to_str() {
            Some("") => Ok(".".to_owned()),
            Some(text) if !text.contains('\n') && text.trim() == text => Ok(text.to_owned()),
            _ => Ok(files::text(&self.link_to(&path, "names")?)),
        }
    }

    fn link_to(&self, target: &Path, kind: &str) -> Result<PathBuf> {
        let (dir, target) = (self.links_dir.join(kind), files::absolute(target));
        let link = dir.join(Digest::of(files::text(&target)).short());
        if !link.is_symlink() {
            files::create_dir(&dir)?;
            files::link(&target, &link)?;
            // The links to absent files stay new: once one resolves, its own time shows the change.
            backdate(if kind == "names" { &link } else { &dir });
        }
        Ok(link)
    }

    /// Cargo takes a missing file as changed, but passes over a dangling link in a watched folder.
    /// So a folder of links to the absent files is fresh exactly until one of them appears.
    fn absent(&mut self, paths: &BTreeSet<String>) -> Result<()> {
        for path in paths.iter().map(|path| files::path(path)) {
            let nearest = path.ancestors().skip(1).find(|dir| dir.is_dir()).unwrap_or(".".as_ref());
            if path.exists() || self.is_own(&files::real(nearest)) {
                continue;
            }
            // Windows has no dangling links, so watch the parent folder instead.
            if cfg!(unix) {
                self.link_to(&path, "absent")?;
                self.paths.insert(files::text(&self.links_dir.join("absent")));
            } else {
                self.entries(nearest)?;
            }
        }
        Ok(())
    }
}

fn is_sticky(folder: &Path) -> bool {
    #[cfg(unix)]
    return folder.metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::mode(&found) & 0o1000 != 0);
    #[cfg(not(unix))]
    files::real(&std::env::temp_dir()).starts_with(folder)
}

/// Makes a folder or a link itself older than any build.
fn backdate(path: &Path) {
    // Elsewhere, a link may be the user's file under a second name.
    if cfg!(unix) {
        let _ = std::fs::set_times_nofollow(path, std::fs::FileTimes::new().set_modified(std::time::UNIX_EPOCH));
    }
}
