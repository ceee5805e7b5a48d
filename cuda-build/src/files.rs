//! File operations whose errors carry the path.

use crate::error::{Error, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|e| Error::io("read", path, e))
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&read(path)?).into_owned())
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::write(path, bytes).map_err(|e| Error::io("write", path, e))
}

/// Leaves an equal file alone, so that its readers are not rebuilt.
pub fn update(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    replace(path, bytes)
}

/// Writes so that other processes see the old file or the new one, never a part.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    if let Some(dir) = path.parent() {
        create_dir(dir)?;
    }
    let draft = draft_of(path);
    put_in_place(fs::write(&draft, bytes), &draft, path)
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.tmp", unique_name()))
}

fn put_in_place(made: std::io::Result<()>, draft: &Path, path: &Path) -> Result<()> {
    made.and_then(|()| fs::rename(draft, path)).map_err(|e| {
        let _ = fs::remove_file(draft);
        Error::io("write", path, e)
    })
}

/// Differs between processes, even those of two containers that share a folder.
pub fn process_name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        format!("{}-{}-", std::process::id(), std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos())
    });
    &NAME
}

/// Starts with [`process_name`], and differs between calls.
pub fn unique_name() -> String {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    format!("{}{}", process_name(), CALLS.fetch_add(1, Ordering::Relaxed))
}

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|e| Error::io("create", path, e))
}

/// Makes `path` an empty folder.
#[cfg(feature = "cmake")]
pub fn reset_dir(path: &Path) -> Result<()> {
    let _ = fs::remove_dir_all(path);
    create_dir(path)
}

/// Makes `target` available as `link`, by a copy where symbolic links need privileges.
pub fn link(target: &Path, link: &Path) -> Result<()> {
    let draft = draft_of(link);
    #[cfg(unix)]
    let made = std::os::unix::fs::symlink(target, &draft);
    #[cfg(not(unix))]
    let made = fs::copy(target, &draft).map(drop);
    put_in_place(made, &draft, link)
}

/// The entries of a folder, higher version numbers first; none if it cannot be read.
pub fn list(dir: &Path) -> Vec<PathBuf> {
    newest_first(fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect())
}

/// What `pattern` matches below `base`, higher version numbers first.
pub fn matching(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let base = glob::Pattern::escape(text(base).trim_end_matches('/'));
    newest_first(glob::glob(&format!("{base}/{pattern}")).into_iter().flatten().flatten().collect())
}

fn newest_first(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    highest_first(paths, &|path| numbers(&text(path)))
}

/// Not generic: users compile this crate, and each copy of a sort costs them time.
pub fn highest_first(mut paths: Vec<PathBuf>, rank: &dyn Fn(&Path) -> Vec<u64>) -> Vec<PathBuf> {
    paths.sort_by(|a, b| rank(b).cmp(&rank(a)).then(a.cmp(b)));
    paths
}

/// The runs of digits in `text`, so that 12.10 sorts after 12.9.
pub fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|run| run.parse().ok()).collect()
}

/// A path as compilers and cargo take it.
pub fn text(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) { text.trim_start_matches(r"\\?\").replace('\\', "/") } else { text.into_owned() }
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The path without links or `..`, if it exists.
pub fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).map_or_else(|_| path.to_owned(), |real| text(&real).into())
}

pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// A folder that is removed with its content when dropped.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new(path: PathBuf) -> Result<Self> {
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut builder = fs::DirBuilder::new();
        // It may be in a shared temporary folder, and will hold the user's code.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(&path).map_err(|e| Error::io("create", &path, e))?;
        Ok(Scratch(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
