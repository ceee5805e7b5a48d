//! Where results are kept. Everything is verified when it is read, so damage is a miss.

use crate::digest::Digest;
use crate::record::Record;

/// Bytes by name. It may lose or damage anything at any time, and never fails.
pub trait Store: Sync {
    /// What was last written under the name, if it is still there.
    fn read(&self, name: Digest) -> Option<Vec<u8>>;

    /// Replaces what is under the name.
    fn write(&self, name: Digest, bytes: &[u8]);

    /// The bytes that have this digest.
    fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.read(digest).filter(|bytes| Digest::of(bytes) == digest)
    }

    /// Stores bytes under their digest.
    fn put_blob(&self, bytes: &[u8]) -> Digest {
        let digest = Digest::of(bytes);
        if self.read(digest).is_none_or(|stored| stored != bytes) {
            self.write(digest, bytes);
        }
        digest
    }

    /// The record under a key.
    fn record(&self, key: Digest) -> Option<Record> {
        let text = String::from_utf8(self.read(key)?).ok()?;
        let (checksum, body) = text.split_once('\n')?;
        (Digest::parse(checksum)? == Digest::of(format!("{key}{body}"))).then(|| Record::parse(body))
    }

    /// Stores a record under a key.
    fn put_record(&self, key: Digest, record: &Record) {
        let body = record.text();
        self.write(key, format!("{}\n{body}", Digest::of(format!("{key}{body}"))).as_bytes());
    }
}
