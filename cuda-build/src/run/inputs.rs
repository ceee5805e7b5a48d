//! The files that a job read, and the places where a new file would change what it reads.

use super::Cache;
use super::scan::Scan;
use crate::cargo::Cargo;
use crate::digest::Digest;
use crate::plan::Recipe;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

/// One half of a job's inputs: its own files, or the system's, which many jobs have in common.
#[derive(Default)]
pub struct Inputs {
    present: Vec<Seen>,
    absent: BTreeSet<String>,
    /// Absent from the compiler's own folders: checked by every run, but too many for cargo to watch.
    absent_from_system: BTreeSet<String>,
    /// The last time that one of the files changed.
    pub changed: Option<SystemTime>,
    /// Whether the same files can give another result, or some file could not be read.
    pub volatile: bool,
}

struct Seen {
    path: String,
    stamp: String,
    digest: Digest,
}

impl Inputs {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.present.iter().map(|file| file.path.as_str())
    }

    pub fn watch(&self, cargo: &Cargo) {
        self.paths().for_each(|path| cargo.watch(path));
        self.absent.iter().for_each(|path| cargo.watch_absent(path));
    }

    pub fn store(&self, cache: &Cache) -> Digest {
        let present = self.present.iter().map(|file| format!("={} {} {}\n", file.digest, file.stamp, file.path));
        let absent = self
            .absent
            .iter()
            .map(|path| format!("-{path}\n"))
            .chain(self.absent_from_system.iter().map(|path| format!("~{path}\n")));
        cache.put_blob(present.chain(absent).collect::<String>().as_bytes())
    }

    pub fn load(digest: Digest, cache: &Cache) -> Option<Inputs> {
        let mut inputs = Inputs::default();
        for line in String::from_utf8(cache.blob(digest)?).ok()?.split_terminator('\n') {
            match line.split_at_checked(1)? {
                ("-", path) => _ = inputs.absent.insert(path.to_owned()),
                ("~", path) => _ = inputs.absent_from_system.insert(path.to_owned()),
                (_, rest) => {
                    let (digest, rest) = rest.split_once(' ')?;
                    let (stamp, path) = rest.split_once(' ')?;
                    inputs.present.push(Seen {
                        path: path.to_owned(),
                        stamp: stamp.to_owned(),
                        digest: Digest::parse(digest)?,
                    });
                }
            }
        }
        Some(inputs)
    }

    /// The first way in which the files now differ.
    pub fn difference(&self, files: &Files) -> Option<String> {
        for seen in &self.present {
            match stamp(&seen.path) {
                None => return Some(format!("{} is gone", seen.path)),
                Some((stamp, _)) if stamp == seen.stamp => {}
                Some(_) if files.look(&seen.path).is_some_and(|file| file.digest == seen.digest) => {}
                Some(_) => return Some(format!("{} changed", seen.path)),
            }
        }
        self.absent
            .iter()
            .chain(&self.absent_from_system)
            .find(|path| Path::new(path).exists())
            .map(|path| format!("{path} appeared"))
    }
}

/// What tells that a file is untouched, and when it last changed.
pub fn stamp(path: impl AsRef<Path>) -> Option<(String, SystemTime)> {
    let file = fs::metadata(path).ok()?;
    // Unlike the modification time, the inode's time cannot be set back.
    #[cfg(unix)]
    let (inode, changed) = {
        use std::os::unix::fs::MetadataExt;
        (
            file.ino(),
            std::time::UNIX_EPOCH + std::time::Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32),
        )
    };
    #[cfg(not(unix))]
    let (inode, changed) = (0, file.modified().ok()?);
    Some((
        format!("{}:{inode}:{}", file.len(), changed.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos()),
        changed,
    ))
}

pub struct File {
    stamp: String,
    changed: SystemTime,
    digest: Digest,
    pub scan: Scan,
}

/// Reads each file once for all jobs.
#[derive(Default)]
pub struct Files {
    files: Mutex<HashMap<String, Arc<File>>>,
    checked: Mutex<HashMap<Digest, Option<Arc<Inputs>>>>,
    system_halves: Mutex<HashMap<Digest, Arc<Inputs>>>,
}

impl Files {
    pub fn look(&self, path: &str) -> Option<Arc<File>> {
        let (now, _) = stamp(path)?;
        if let Some(file) = self.files.lock().ok()?.get(path).filter(|file| file.stamp == now) {
            return Some(file.clone());
        }
        let bytes = fs::read(path).ok()?;
        // Taken after reading, so that a write in between shows as a late change.
        let (_, changed) = stamp(path)?;
        let file = Arc::new(File {
            stamp: now,
            changed,
            digest: Digest::of(&bytes),
            scan: Scan::of(&String::from_utf8_lossy(&bytes)),
        });
        self.files.lock().ok()?.insert(path.to_owned(), file.clone());
        Some(file)
    }

    /// The stored inputs, if they still describe the files.
    pub fn unchanged(&self, digest: Digest, cache: &Cache) -> Option<Arc<Inputs>> {
        let check = || Inputs::load(digest, cache).filter(|inputs| inputs.difference(self).is_none()).map(Arc::new);
        self.checked.lock().ok()?.entry(digest).or_insert_with(check).clone()
    }

    /// Describes the files that a job read: its own, then the system's.
    pub fn describe(&self, recipe: &Recipe, source: &str, read: BTreeSet<String>) -> [Arc<Inputs>; 2] {
        let (system, own): (Vec<_>, Vec<_>) = read.into_iter().partition(|path| recipe.is_system(path));
        let key = Digest::of_list(system.iter().chain(&recipe.search));
        let mut halves = self.system_halves.lock().expect("no holder of this lock panics");
        let system_half =
            halves.entry(key).or_insert_with(|| Arc::new(self.half(recipe, source, &system, &[]))).clone();
        drop(halves);
        [Arc::new(self.half(recipe, source, &own, &system)), system_half]
    }

    fn half(&self, recipe: &Recipe, source: &str, paths: &[String], others: &[String]) -> Inputs {
        let mut inputs = Inputs::default();
        let names_of = |path: &String| {
            recipe.search.iter().filter_map(|dir| name_in(dir, path)).map(String::from).collect::<Vec<_>>()
        };
        // The names by which the files may have been asked for, and the other places to try them in.
        let (mut names, mut places, mut probes) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut try_in = |dir: &str, name: &str| {
            places.insert(if name.starts_with('/') { name.to_owned() } else { format!("{dir}{name}") })
        };
        for path in paths {
            let Some(file) = self.add(&mut inputs, path) else { continue };
            let beside = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
            names.extend(if path == source { Vec::new() } else { names_of(path) });
            names.extend(file.scan.probed.clone());
            for name in &file.scan.probed {
                probes.extend(recipe.search.iter().map(|dir| format!("{dir}{name}")).collect::<Vec<_>>());
                probes.insert(format!("{beside}{name}"));
            }
            if recipe.is_system(path) {
                continue;
            }
            inputs.volatile |= file.scan.clock;
            let computed = paths.iter().chain(others).filter(|_| file.scan.computed).flat_map(names_of).collect();
            for name in [&file.scan.quoted, &file.scan.probed, &computed].into_iter().flatten() {
                try_in(beside, name);
            }
        }
        for name in &recipe.forced {
            try_in("", name);
        }
        for dir in &recipe.search {
            // Most names are missing from most folders by their first part already. Equal parts are in a row.
            let mut last = ("", false);
            for name in &names {
                let part = name.split_once('/').map_or("", |(part, _)| part);
                if part != last.0 {
                    last = (part, !part.is_empty() && !Path::new(&format!("{dir}{part}")).exists());
                }
                try_in(dir, if last.1 { part } else { name });
            }
        }
        for path in places {
            match stamp(&path) {
                None if recipe.is_system(&path) && !path.starts_with("/usr/local/include/") => {
                    _ = inputs.absent_from_system.insert(path)
                }
                None => _ = inputs.absent.insert(path),
                // Not read, but perhaps only because it came too late.
                Some((_, changed)) if Path::new(&path).is_file() => inputs.changed = inputs.changed.max(Some(changed)),
                Some(_) => {}
            }
        }
        // A header can be probed for without being read.
        for path in probes.iter().filter(|path| !paths.contains(path) && Path::new(path).is_file()) {
            self.add(&mut inputs, path);
        }
        inputs
    }

    fn add(&self, inputs: &mut Inputs, path: &str) -> Option<Arc<File>> {
        let file = self.look(path).filter(|_| !path.contains('\n'));
        inputs.volatile |= file.is_none();
        let file = file?;
        inputs.changed = inputs.changed.max(Some(file.changed));
        inputs.present.push(Seen { path: path.to_owned(), stamp: file.stamp.clone(), digest: file.digest });
        Some(file)
    }
}

/// The rest of `path` after the folder `dir`, which ends in a slash or is the current one.
fn name_in<'a>(dir: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(dir).filter(|name| !name.starts_with('/'))
}
