//! Stable 128-bit hashes, for cache keys and file content.

use std::{fmt, fs, path::Path};
use xxhash_rust::xxh3::xxh3_128;

/// A hash that is the same on every machine and in every release. It displays as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(u128);

impl Digest {
    /// Hashes bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Digest::of_bytes(bytes.as_ref())
    }

    /// Not generic, so that the hash function is compiled once, in this crate.
    fn of_bytes(bytes: &[u8]) -> Self {
        Digest(xxh3_128(bytes))
    }

    /// Hashes a list of texts. None holds a line break followed by NUL, so lists cannot collide.
    pub fn of_list<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> Self {
        let mut joined = String::new();
        for part in parts {
            joined.push_str(part.as_ref());
            joined.push_str("\n\0\n");
        }
        Digest::of(joined)
    }

    /// Identifies an installed program or library without reading tens of megabytes.
    /// Small files count by content, because wrapper scripts are edited in place.
    pub fn of_tool(path: &Path) -> Self {
        match fs::metadata(path) {
            Ok(file) if file.len() < 256 << 10 => Digest::of(fs::read(path).unwrap_or_default()),
            Ok(file) => {
                // Whole seconds: archives of CI caches keep no more.
                let age = file.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
                Digest::of(format!("{} {}", file.len(), age.unwrap_or_default().as_secs()))
            }
            Err(_) => Digest::default(),
        }
    }

    /// Reads what `Display` wrote.
    pub fn parse(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().map(Digest)
    }

    /// Its bytes, for hashing many digests together.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_le_bytes()
    }

    /// The first 16 digits, for names.
    pub fn short(self) -> String {
        self.to_string()[..16].to_owned()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}
