//! Reads each file and folder once for all jobs, for as long as it is untouched.

use crate::digest::Digest;
use crate::{files, lock};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

/// A view of the file system. Paths are text as [`files::text`] gives it; a folder's ends in a slash, and the working
/// directory's is empty.
pub struct Disk {
    /// Where the build itself writes while it runs.
    output_dir: PathBuf,
    files: Mutex<HashMap<String, File>>,
    folders: Mutex<HashMap<String, Arc<Folder>>>,
}

/// Shows that a file or folder is untouched, without reading it.
#[derive(Clone, PartialEq)]
pub(crate) struct Stamp {
    pub text: String,
    pub changed: SystemTime,
}

#[derive(Clone)]
pub(crate) struct File {
    pub stamp: Stamp,
    pub digest: Digest,
}

pub(crate) struct Folder {
    /// None where the build writes, as a stamp would only show that.
    pub stamp: Option<Stamp>,
    /// By their names in lower case, since some file systems ignore case. None if it cannot be listed.
    pub entries: Option<HashMap<String, Vec<String>>>,
}

impl Disk {
    /// `output_dir` is where the build itself writes while it runs.
    pub fn new(output_dir: &Path) -> Self {
        let output_dir = output_dir.canonicalize().unwrap_or_else(|_| output_dir.to_owned());
        Disk { output_dir, files: Mutex::default(), folders: Mutex::default() }
    }

    /// The digest of a regular file: its content, and if it is a link, its target.
    pub fn digest(&self, path: &str) -> Option<Digest> {
        self.file(path).map(|file| file.digest)
    }

    /// A regular file's [`digest`](Self::digest) and content.
    pub fn read(&self, path: &str) -> Option<(Digest, Vec<u8>)> {
        let (name, before) = (files::path(path), file_stamp(path)?);
        let bytes = fs::read(&name).ok()?;
        let mut digest = Digest::of(&bytes);
        // Taken after reading, so that a write in between shows as a late change.
        let mut changed = file_stamp(path)?.changed;
        if let Ok(target) = fs::read_link(&name) {
            digest = Digest::of(format!("{digest}{}", files::text(&target)));
            changed = changed.max(stamp(&name, &fs::symlink_metadata(&name).ok()?).changed);
        }
        lock(&self.files).insert(path.to_owned(), File { stamp: Stamp { text: before.text, changed }, digest });
        Some((digest, bytes))
    }

    pub(crate) fn file(&self, path: &str) -> Option<File> {
        let now = file_stamp(path)?;
        let known = || lock(&self.files).get(path).cloned();
        known().filter(|file| file.stamp.text == now.text).or_else(|| self.read(path).and_then(|_| known()))
    }

    fn is_output(&self, folder: &Path) -> bool {
        folder.is_absolute() && folder.canonicalize().is_ok_and(|real| real.starts_with(&self.output_dir))
    }

    pub(crate) fn folder(&self, path: &str) -> Option<Arc<Folder>> {
        let name = files::path(if path.is_empty() { "." } else { path });
        let now = (!self.is_output(&name)).then_some(folder_stamp(path)?);
        if let Some(known) = lock(&self.folders).get(path).filter(|known| now.is_some() && known.stamp == now) {
            return Some(known.clone());
        }
        let entries = fs::read_dir(&name).ok().map(|listing| {
            let mut entries: HashMap<String, Vec<String>> = HashMap::new();
            for entry in listing.flatten() {
                let entry = files::text(entry.file_name().as_ref());
                entries.entry(entry.to_lowercase()).or_default().push(entry);
            }
            entries
        });
        let folder = Arc::new(Folder { stamp: now, entries });
        lock(&self.folders).insert(path.to_owned(), folder.clone());
        Some(folder)
    }
}

pub(crate) fn file_stamp(path: &str) -> Option<Stamp> {
    let path = files::path(path);
    fs::metadata(&path).ok().filter(fs::Metadata::is_file).map(|file| stamp(&path, &file))
}

pub(crate) fn folder_stamp(path: &str) -> Option<Stamp> {
    let path = files::path(if path.is_empty() { "." } else { path });
    fs::metadata(&path).ok().filter(fs::Metadata::is_dir).map(|folder| stamp(&path, &folder))
}

/// Unlike the modification time, an inode's change time cannot be set back.
#[cfg(unix)]
fn stamp(_: &Path, file: &fs::Metadata) -> Stamp {
    use std::os::unix::fs::MetadataExt;
    let changed = std::time::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    Stamp { text: format!("{}:{}:{}.{}", file.len(), file.ino(), file.ctime(), file.ctime_nsec()), changed }
}

#[cfg(windows)]
fn stamp(path: &Path, file: &fs::Metadata) -> Stamp {
    // A file that cannot be asked matches no earlier stamp.
    let (identity, changed) =
        crate::windows::identity(path).unwrap_or_else(|| (files::unique_name(), SystemTime::now()));
    Stamp { text: format!("{}:{identity}", file.len()), changed }
}

/// A time of the file system's clock that is later than any change so far. It writes a file in `dir` to read that
/// clock, which ticks more coarsely than ours.
pub fn next_tick(dir: &Path) -> SystemTime {
    let clock = dir.join("clock");
    let now =
        || fs::write(&clock, "tick").and_then(|()| fs::metadata(&clock)).ok().map(|file| stamp(&clock, &file).changed);
    let before = now();
    // Where it ticks in whole seconds, a file written just now costs its jobs a second attempt.
    for _ in 0..20 {
        if now() > before {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    now().unwrap_or_else(SystemTime::now)
}
