//! Prebuilt kernels: the images and the Rust code of one `embed`, in a folder that ships with the crate.
//!
//! docs/publishing.md describes the format. A pack holds all of its generated code, so it does not matter which release
//! of cuda-build reads it.

pub mod archs;
pub mod inputs;

use crate::error::{Error, ErrorKind, Result};
use crate::files;
use crate::json::{self, Json};
use engine::Digest;
use std::path::Path;

/// The file that describes a pack.
pub const RECORD: &str = "pack.json";
/// The generated Rust. The other files go into the folder of images.
pub const CODE: &str = "kernels.rs.in";
const FORMAT: f64 = 1.0;
const CHECKSUM: &str = "  \"checksum\": ";

/// A list of things, each with the hash of its content.
type Hashes = Vec<(String, String)>;

#[derive(Debug, Default, PartialEq)]
pub struct Pack {
    /// The version of the toolkit that built it.
    pub toolkit: String,
    /// The architectures as they were asked for, and as they were built.
    pub asked_archs: String,
    pub archs: Vec<String>,
    pub settings: Vec<String>,
    /// The crate's files that were read. One that must not exist has no hash.
    pub inputs: Hashes,
    /// The crate's folders that were searched for headers, and the parts of the names that were searched for.
    pub folders: Vec<String>,
    pub names: Vec<String>,
    /// The modules that were built.
    pub modules: Vec<String>,
    /// Each image's file and, for people, its source.
    pub images: Vec<(String, String)>,
    /// Whether the sources are linked into one image.
    pub is_linked: bool,
    pub files: Hashes,
}

/// Git may have given text other line endings.
pub fn normalised(bytes: Vec<u8>) -> Vec<u8> {
    match String::from_utf8(bytes) {
        Ok(text) if text.contains('\r') && !text.contains('\0') => text.replace("\r\n", "\n").into_bytes(),
        Ok(text) => text.into_bytes(),
        Err(binary) => binary.into_bytes(),
    }
}

fn normalised_file(name: &str, bytes: Vec<u8>) -> Vec<u8> {
    if name.ends_with(".fatbin") { bytes } else { normalised(bytes) }
}

fn refusal(dir: &Path, fault: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::InvalidSetting, format!("the prebuilt kernels in {} {fault}", dir.display()))
        .help(format!("{remedy}; or set CUDA_BUILD_PREBUILT=0 to compile the kernels"))
}

fn damaged(dir: &Path, file: &str) -> Error {
    refusal(
        dir,
        &format!("are damaged: {file} is not as it was packed"),
        "restore the folder, or run `cargo cuda pack`",
    )
}

impl Pack {
    /// Nothing, if the folder has no pack.
    pub fn read(dir: &Path) -> Result<Option<Pack>> {
        if !dir.join(RECORD).exists() {
            return Ok(None);
        }
        Pack::parse(&files::decode(normalised(files::read(&dir.join(RECORD))?)), dir).map(Some)
    }

    fn parse(text: &str, dir: &Path) -> Result<Pack> {
        let text = text.trim_start_matches('\u{feff}');
        let record: Json = text.parse().map_err(|_| damaged(dir, RECORD))?;
        if let Some(later) = json::field(&record, "format").get::<f64>().filter(|format| **format > FORMAT) {
            return Err(refusal(
                dir,
                &format!("have format {later}, and this cuda-build reads only format {FORMAT}"),
                "run `cargo update cuda-build`",
            ));
        }
        if text
            .split_once(CHECKSUM)
            .is_none_or(|(body, _)| Digest::of(body).to_string() != json::text(&record, "checksum"))
        {
            return Err(damaged(dir, RECORD));
        }
        let list = |key| json::items(&record, key).iter().filter_map(Json::get).cloned().collect();
        let by_path = |key, what| {
            let pair = |item: &Json| (json::text(item, "path").to_owned(), json::text(item, what).to_owned());
            json::items(&record, key).iter().map(pair).collect()
        };
        Ok(Pack {
            toolkit: json::text(&record, "toolkit").to_owned(),
            asked_archs: json::text(&record, "asked_archs").to_owned(),
            archs: list("archs"),
            settings: list("settings"),
            inputs: by_path("inputs", "hash"),
            folders: list("folders"),
            names: list("names"),
            modules: list("modules"),
            images: by_path("images", "source"),
            is_linked: json::field(&record, "linked").get::<bool>() == Some(&true),
            files: by_path("files", "hash"),
        })
    }

    fn text(&self) -> String {
        let array = |items: Vec<String>, gap: &str| format!("[{gap}{}\n  ]", items.join(&format!(",{gap}")));
        let list = |items: &[String], gap| array(items.iter().map(|item| json::quote(item)).collect(), gap);
        let line = "\n    ";
        let by_path = |items: &[(String, String)], what: &str| {
            let pair = |(path, value): &(String, String)| {
                format!("{{\"path\": {}, \"{what}\": {}}}", json::quote(path), json::quote(value))
            };
            array(items.iter().map(pair).collect(), line)
        };
        let members = [
            ("format", FORMAT.to_string()),
            ("toolkit", json::quote(&self.toolkit)),
            ("asked_archs", json::quote(&self.asked_archs)),
            ("archs", list(&self.archs, line)),
            ("settings", list(&self.settings, line)),
            ("inputs", by_path(&self.inputs, "hash")),
            ("folders", list(&self.folders, line)),
            ("names", list(&self.names, " ")),
            ("modules", list(&self.modules, line)),
            ("images", by_path(&self.images, "source")),
            ("linked", self.is_linked.to_string()),
            ("files", by_path(&self.files, "hash")),
        ];
        let body = format!("{{\n{}", members.map(|(key, value)| format!("  \"{key}\": {value},\n")).concat());
        format!("{body}{CHECKSUM}\"{}\"\n}}\n", Digest::of(&body))
    }

    /// Writes the record and these files, each by its name, into a new folder.
    pub fn write(mut self, dir: &Path, content: &[(String, Vec<u8>)]) -> Result<()> {
        for (name, bytes) in content {
            self.files.push((name.clone(), Digest::of(normalised_file(name, bytes.clone())).to_string()));
            files::replace(&dir.join(name), bytes)?;
        }
        Ok(files::replace(&dir.join(RECORD), self.text().as_bytes())?)
    }

    /// Each of its files, by its name.
    pub fn content(&self, dir: &Path) -> Result<Vec<(&str, Vec<u8>)>> {
        let mut content = Vec::new();
        for (name, hash) in &self.files {
            let bytes = std::fs::read(dir.join(name)).ok().filter(|_| files::name(name.as_ref()) == *name);
            let bytes = bytes.map(|bytes| normalised_file(name, bytes));
            content.push((
                name.as_str(),
                bytes.filter(|bytes| Digest::of(bytes).to_string() == *hash).ok_or_else(|| damaged(dir, name))?,
            ));
        }
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_record_is_read_back_and_any_damage_is_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut text = || crate::noise(&mut random, &["a", "\"", "\\", "\n", "é", "  \"checksum\": ", ","]);
            let pack = Pack {
                toolkit: text(),
                settings: vec![text(), text()],
                inputs: vec![(text(), "1f".into())],
                images: vec![(text(), text())],
                is_linked: true,
                ..Pack::default()
            };
            let mut text = pack.text();
            assert_eq!(Pack::parse(&text, "".as_ref()).unwrap(), pack);
            let places: Vec<usize> = text.char_indices().map(|(at, _)| at).collect();
            text.insert(places[random.usize(..places.len() - 2)], 'x');
            assert!(Pack::parse(&text, "".as_ref()).is_err(), "{text}");
        }
    }

    /// Packs that were published depend on it.
    #[test]
    fn the_hash_is_xxh3_of_128_bits() {
        assert_eq!(Digest::of("").to_string(), "99aa06d3014798d86001c324468d497f");
    }
}
