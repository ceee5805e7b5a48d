//! What a build script tells cargo: what to watch, what to link, and warnings.

use crate::env::Env;
use crate::error::Result;
use crate::files;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Cargo(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    variables: BTreeSet<String>,
    paths: BTreeSet<String>,
    absent: BTreeSet<String>,
    warned: BTreeSet<String>,
    directives: Vec<String>,
}

impl Cargo {
    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.0.lock().expect("no holder of this lock panics")
    }

    pub fn watch_variable(&self, name: &str) {
        self.pending().variables.insert(name.to_owned());
    }

    /// Watches a file, or a folder with all below it.
    pub fn watch(&self, path: impl AsRef<Path>) {
        self.pending().paths.insert(files::text(path.as_ref()));
    }

    /// Watches for a file to appear.
    pub fn watch_absent(&self, path: impl AsRef<Path>) {
        self.pending().absent.insert(files::text(path.as_ref()));
    }

    /// Watches a file that may or may not be there.
    pub fn watch_either_way(&self, path: &Path) {
        if path.exists() { self.watch(path) } else { self.watch_absent(path) }
    }

    /// Watches an installed program. Cargo only compares times, and a package manager or a moved
    /// link can bring in an older file; the folder's time shows that.
    pub fn watch_tool(&self, path: &Path) {
        self.watch(path);
        let Some(bin) = path
            .parent()
            .filter(|dir| dir.ends_with("bin") && *dir != Path::new("/bin") && *dir != Path::new("/usr/bin"))
        else {
            return;
        };
        // A link such as /usr/local/cuda, but not a home folder that holds the project too.
        let holds_project = |dir: &Path| files::real(".".as_ref()).starts_with(files::real(dir));
        self.watch(bin.parent().filter(|root| root.is_symlink() && !holds_project(root)).unwrap_or(bin));
    }

    /// Queues `cargo:{key}={value}`.
    pub fn directive(&self, key: &str, value: impl AsRef<str>) {
        // A line break would start a directive of its own.
        let lines = value.as_ref().lines().map(|line| format!("cargo:{key}={line}"));
        self.pending().directives.extend(lines);
    }

    pub fn warn(&self, text: impl AsRef<str>) {
        self.directive("warning", text);
    }

    /// Shows each of a compiler's messages once, however many steps and files repeat it.
    pub fn warn_once(&self, messages: &str) {
        for message in crate::emit::diagnostics::split(messages) {
            if self.pending().warned.insert(message.lines().next().unwrap_or_default().to_owned()) {
                self.warn(message);
            }
        }
    }

    /// The warnings so far, for callers that are not build scripts.
    pub fn take_warnings(&self) -> Vec<String> {
        let directives = std::mem::take(&mut self.pending().directives);
        directives.iter().filter_map(|line| line.strip_prefix("cargo:warning=")).map(String::from).collect()
    }

    pub fn flush(&self, env: &Env) -> Result<()> {
        let pending = std::mem::take(&mut *self.pending());
        if !env.in_build_script() {
            return Ok(());
        }
        let out_dir = env.out_dir()?;
        // What the build script writes is always newer than its start, and would rerun it for ever.
        let ours = [Some(out_dir.clone()), crate::run::Cache::dir(env).ok().flatten()];
        let theirs = |path: &&String| !ours.iter().flatten().any(|dir| Path::new(path).starts_with(dir));
        let mut paths: Vec<String> = pending.paths.iter().filter(theirs).cloned().collect();
        let absent: Vec<PathBuf> =
            pending.absent.iter().filter(theirs).map(|path| files::absolute(path.as_ref())).collect();
        paths.extend(stand_ins(&absent, &out_dir)?.iter().map(|path| files::text(path)));

        let variables = pending.variables.iter().map(|name| format!("cargo:rerun-if-env-changed={name}\n"));
        let paths =
            paths.iter().filter(|path| !path.contains('\n')).map(|path| format!("cargo:rerun-if-changed={path}\n"));
        print_at_exit(variables.chain(paths));
        pending.directives.iter().for_each(|line| println!("{line}"));
        Ok(())
    }
}

/// Cargo shows all that a failed script printed. These hundreds of lines would bury a later error.
static AT_EXIT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

fn print_at_exit(lines: impl Iterator<Item = String>) {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn print() {
        let mut stdout = std::io::stdout();
        let _ = stdout.write_all(take_watch_lines().as_bytes()).and_then(|()| stdout.flush());
    }
    AT_EXIT.lock().expect("no holder of this lock panics").extend(lines);
    if atexit(print) != 0 {
        print();
    }
}

/// Takes the lines that would be printed at exit.
pub fn take_watch_lines() -> String {
    AT_EXIT.lock().map(|mut lines| std::mem::take(&mut *lines)).unwrap_or_default().into_iter().collect()
}

/// Cargo takes a missing file as changed, but passes over a dangling link in a watched folder.
/// So a folder of links to the absent files is fresh exactly until one of them appears.
#[cfg(unix)]
fn stand_ins(absent: &[PathBuf], out_dir: &Path) -> Result<Vec<PathBuf>> {
    if absent.is_empty() {
        return Ok(Vec::new());
    }
    let name = crate::digest::Digest::of_list(absent.iter().map(|path| files::text(path))).short();
    let dir = out_dir.join("cuda-build-watch").join(name);
    files::create_dir(&dir)?;
    for (index, path) in absent.iter().enumerate() {
        // Made anew: once a link resolves, its own time marks the folder as changed.
        files::link(path, &dir.join(index.to_string()))?;
    }
    let backdated = std::fs::File::open(&dir).and_then(|dir| dir.set_modified(std::time::UNIX_EPOCH));
    backdated.map_err(|e| crate::Error::io("set the time of", &dir, e))?;
    Ok(vec![dir])
}

/// Without symbolic links, the folders in which the files would appear are watched whole.
#[cfg(not(unix))]
fn stand_ins(absent: &[PathBuf], out_dir: &Path) -> Result<Vec<PathBuf>> {
    let dirs = absent.iter().filter_map(|path| path.parent()).filter(|dir| dir.is_dir() && !out_dir.starts_with(dir));
    Ok(dirs.map(Path::to_owned).collect::<BTreeSet<_>>().into_iter().collect())
}
