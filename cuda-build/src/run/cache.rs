//! The store that all builds of one user share: blobs named by their content, and small records.
//!
//! Files appear by rename and are verified when read, so builds need no lock, and any damage is a
//! miss. Nothing that goes wrong here fails a build.

use crate::digest::Digest;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

/// Ours alone, wherever `CUDA_BUILD_CACHE` points. A new format takes a new name.
const FOLDER: &str = "cuda-build-cache-1";
const DEFAULT_CAP: u64 = 10 << 30;

/// The build cache.
pub struct Cache {
    dir: Option<PathBuf>,
    cap: u64,
    written: AtomicU64,
}

/// How full the cache is.
pub struct Usage {
    /// The bytes stored.
    pub bytes: u64,
    /// The files stored.
    pub files: usize,
    /// The bytes allowed.
    pub cap: u64,
}

impl Cache {
    /// Where the cache belongs, unless it is off or there is no home folder.
    pub fn dir(env: &Env) -> Result<Option<PathBuf>> {
        // Not watched: the place of the cache cannot change a result.
        let base = match env.peek("CUDA_BUILD_CACHE") {
            Some(value) if ["off", "0", "false", "no"].iter().any(|word| value.eq_ignore_ascii_case(word)) => None,
            Some(value) if env.typed_path(value).is_relative() => {
                return Err(Error::new(format!(
                    "CUDA_BUILD_CACHE is {value}, which would be another folder for each crate"
                ))
                .help("give an absolute path, or `off`"));
            }
            Some(value) => Some(env.typed_path(value)),
            None => env.user_dir("XDG_CACHE_HOME", ".cache"),
        };
        Ok(base.map(|base| base.join(FOLDER)))
    }

    /// Opens the cache, or one that keeps nothing.
    pub fn open(env: &Env) -> Result<Cache> {
        let cap = env.peek("CUDA_BUILD_CACHE_SIZE").map_or(Ok(DEFAULT_CAP), parse_size)?;
        Ok(Cache { cap, ..Cache::at(Cache::dir(env)?) })
    }

    pub(crate) fn at(dir: Option<PathBuf>) -> Cache {
        Cache { dir: dir.filter(|dir| make_private(dir)), cap: DEFAULT_CAP, written: AtomicU64::new(0) }
    }

    /// A file or folder of the cache that is not an entry.
    pub(crate) fn side_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.dir.as_ref()?.join(name))
    }

    fn path(&self, digest: Digest) -> Option<PathBuf> {
        let name = digest.to_string();
        self.side_file(&format!("entries/{}/{}", &name[..2], &name[2..]))
    }

    fn read(&self, digest: Digest) -> Option<Vec<u8>> {
        let mut file = fs::File::open(self.path(digest)?).ok()?;
        // The time of last use decides what is evicted.
        let _ = file.set_modified(SystemTime::now());
        let mut bytes = Vec::new();
        std::io::Read::read_to_end(&mut file, &mut bytes).ok().map(|_| bytes)
    }

    fn write(&self, digest: Digest, bytes: &[u8]) {
        if self.path(digest).is_some_and(|path| files::replace(&path, bytes).is_ok()) {
            self.written.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        }
    }

    pub(crate) fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.read(digest).filter(|bytes| Digest::of(bytes) == digest)
    }

    pub(crate) fn put_blob(&self, bytes: &[u8]) -> Digest {
        let digest = Digest::of(bytes);
        if self.read(digest).is_none_or(|stored| stored != bytes) {
            self.write(digest, bytes);
        }
        digest
    }

    /// Writes each blob to its destination; false if one is missing.
    pub(crate) fn copy_out(&self, blobs: &[Digest], destinations: &[PathBuf]) -> Result<bool> {
        for (digest, destination) in blobs.iter().zip(destinations) {
            let Some(bytes) = self.blob(*digest) else { return Ok(false) };
            files::update(destination, &bytes)?;
        }
        Ok(blobs.len() == destinations.len())
    }

    pub(crate) fn get(&self, key: Digest) -> Option<Vec<String>> {
        let text = String::from_utf8(self.read(key)?).ok()?;
        let (seal, body) = text.split_once('\n')?;
        (Digest::parse(seal)? == Digest::of(format!("{key}{body}")))
            .then(|| body.split_terminator('\0').map(String::from).collect())
    }

    pub(crate) fn put(&self, key: Digest, fields: &[String]) {
        let body: String = fields.iter().map(|field| field.replace('\0', " ") + "\0").collect();
        self.write(key, format!("{}\n{body}", Digest::of(format!("{key}{body}"))).as_bytes());
    }

    /// A folder with exactly these files, at a path that is the same for every build if possible.
    pub fn folder(&self, env: &Env, content: &[(String, Vec<u8>)]) -> Result<PathBuf> {
        let id = Digest::of_list(content.iter().map(|(name, bytes)| format!("{name}{}", Digest::of(bytes)))).short();
        let fill = |dir: PathBuf| {
            content.iter().try_for_each(|(name, bytes)| files::update(&dir.join(name), bytes)).map(|()| dir)
        };
        match self.side_file(&format!("headers/{id}")).map(fill) {
            Some(Ok(dir)) => Ok(dir),
            _ => fill(env.out_dir()?.join("cuda-build-headers").join(&id)),
        }
    }

    /// Every entry, least recently used first.
    fn entries(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let children = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        let shards = self.side_file("entries").into_iter().flat_map(children);
        let describe = |entry: fs::DirEntry| {
            entry.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len(), entry.path())))
        };
        let mut entries: Vec<_> = shards.flat_map(|shard| children(shard.path())).filter_map(describe).collect();
        entries.sort();
        entries
    }

    /// Measures the cache.
    pub fn usage(&self) -> Usage {
        let entries = self.entries();
        Usage { bytes: entries.iter().map(|entry| entry.1).sum(), files: entries.len(), cap: self.cap }
    }

    /// Evicts what was used longest ago. A running total spares most builds the walk.
    pub(crate) fn enforce_cap(&self) {
        let written = self.written.swap(0, Ordering::Relaxed);
        let Some(tally) = self.side_file("size").filter(|_| written > 0) else { return };
        // Appending loses nothing to builds that finish at the same time.
        super::history::append(&tally, &format!("{written}\n"));
        let lines = files::numbers(&fs::read_to_string(&tally).unwrap_or_default());
        if lines.iter().fold(0u64, |sum, bytes| sum.saturating_add(*bytes)) <= self.cap
            && (2..1000).contains(&lines.len())
        {
            return;
        }
        let entries = self.entries();
        let mut total: u64 = entries.iter().map(|entry| entry.1).sum();
        let goal = if total > self.cap { self.cap / 10 * 8 } else { total };
        for (_, size, path) in entries {
            if total > goal && fs::remove_file(path).is_ok() {
                total -= size;
            }
        }
        let _ = files::replace(&tally, format!("{total}\n").as_bytes());
    }

    /// Deletes the build results and their history. The compile databases stay, as editors use them.
    pub fn clean(&self) -> Result<()> {
        for path in ["entries", "size", "journal", "journal.old"]
            .iter()
            .filter_map(|name| self.side_file(name))
            .filter(|path| path.exists())
        {
            let removed = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            removed.map_err(|e| Error::io("remove", &path, e))?;
        }
        Ok(())
    }
}

/// Creates the folder. Another user must neither read our code nor be able to plant theirs.
#[cfg(unix)]
fn make_private(dir: &Path) -> bool {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
    let _ = dir.parent().map(fs::create_dir_all);
    let _ = fs::DirBuilder::new().mode(0o700).create(dir);
    // SAFETY: geteuid has no preconditions.
    let user = unsafe { libc::geteuid() };
    let Some(found) = fs::metadata(dir).ok().filter(|found| found.is_dir() && found.uid() == user) else {
        return false;
    };
    found.mode() & 0o077 == 0 || fs::set_permissions(dir, fs::Permissions::from_mode(found.mode() & 0o700)).is_ok()
}

#[cfg(not(unix))]
fn make_private(dir: &Path) -> bool {
    fs::create_dir_all(dir).is_ok()
}

fn parse_size(text: &str) -> Result<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power =
        ["k", "m", "g", "t"].iter().position(|prefix| *prefix == unit.to_lowercase().trim_end_matches(['i', 'b']));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024f64.powi(power as i32 + 1)) as u64),
        _ => Err(Error::new(format!("CUDA_BUILD_CACHE_SIZE is {text}, which is not a size"))
            .help("give a number with a unit, such as 500M or 20G")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [("500M", 500 << 20), ("1.5 GiB", 3 << 29), ("20gb", 20 << 30), ("64k", 64 << 10)] {
            assert_eq!(parse_size(text).unwrap(), bytes);
        }
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..1000 {
            let (number, power) = (random.u64(1..5000), random.usize(..4));
            let unit = ["k", "M", "g", "T"][power].to_owned() + random.choice(["", "B", "iB", "b"]).unwrap();
            assert_eq!(
                parse_size(&format!("{number}{}{unit}", " ".repeat(power))).unwrap(),
                number << (10 * power + 10)
            );
            assert!(parse_size(&crate::noise(&mut random, &["1", ".", "é", " ", "-", "i", "b"])).is_err());
        }
        for text in ["10", "G", "-1G", "1,5G", "5 apples"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_entries_used_longest_ago_are_evicted() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache { cap: 3500, ..Cache::at(Some(dir.path().join(FOLDER))) };
        let blobs: Vec<_> = (0..4u8).map(|i| cache.put_blob(&[i; 1000])).collect();
        for (age, blob) in blobs.iter().enumerate() {
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(age as u64);
            fs::File::open(cache.path(*blob).unwrap()).unwrap().set_modified(time).unwrap();
        }
        assert!(cache.blob(blobs[0]).is_some());
        cache.enforce_cap();
        assert_eq!(
            blobs.iter().map(|blob| cache.blob(*blob).is_some()).collect::<Vec<_>>(),
            [true, false, false, true]
        );
    }

    #[test]
    fn a_record_under_another_key_is_a_miss() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::at(Some(dir.path().join(FOLDER)));
        let (key, other) = (Digest::of("a"), Digest::of("b"));
        cache.put(key, &["one".into(), String::new()]);
        assert_eq!(cache.get(key).unwrap(), ["one", ""]);
        files::replace(&cache.path(other).unwrap(), &fs::read(cache.path(key).unwrap()).unwrap()).unwrap();
        assert_eq!(cache.get(other), None);
    }
}
