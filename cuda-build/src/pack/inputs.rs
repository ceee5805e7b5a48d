//! The files that a pack depends on, named so that they are found on any machine.

use super::{Pack, normalised};
use crate::context::Context;
use crate::decision::Decision;
use crate::error::{Error, ErrorKind, Result};
use crate::{cache, checkout, files};
use engine::{Digest, Inputs};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

const CHECKOUTS: &str = "$CHECKOUTS";

/// The folders outside the package that have other paths on another machine, each with the word that stands for it.
pub struct Places(Vec<(String, String)>);

impl Places {
    /// `imports` are the `links` values of dependencies that offer headers.
    pub fn new(cx: &Context, imports: &[String]) -> Result<Places> {
        let mut places = vec![("$OUT_DIR".to_owned(), cx.env.out_dir()?)];
        for links in imports {
            let offered = cx.env.peek(&crate::options::import_variable(links)).unwrap_or_default();
            places.extend(
                std::env::split_paths(offered).enumerate().map(|(at, dir)| (format!("$DEP({links}, {at})"), dir)),
            );
        }
        places.extend(checkout::store(cx).map(|dir| (CHECKOUTS.to_owned(), dir)));
        places.push(("$PACKAGE".to_owned(), files::absolute(".".as_ref())));
        Ok(Places(
            places
                .into_iter()
                .map(|(word, dir)| (word, files::text(&dir)))
                .filter(|(_, dir)| !dir.is_empty())
                .collect(),
        ))
    }

    /// A path or a setting, with a word for each of the folders.
    pub fn general(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (word, dir)| with_word(&text, dir, word))
    }

    fn here(&self, path: &str) -> PathBuf {
        let path = self
            .0
            .iter()
            .find_map(|(word, dir)| Some(format!("{dir}{}", path.strip_prefix(word)?)))
            .unwrap_or(path.to_owned());
        files::path(if path.is_empty() { "." } else { &path })
    }

    /// Empty, if there is no such file.
    fn hash(&self, path: &str) -> String {
        std::fs::read(self.here(path)).map(|bytes| Digest::of(normalised(bytes)).to_string()).unwrap_or_default()
    }

    /// The files below a folder that a search for some of these names could find.
    fn findable(&self, folder: &str, names: &BTreeSet<&str>, depth: usize, found: &mut BTreeSet<String>) {
        for entry in std::fs::read_dir(self.here(folder)).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.path() {
                _ if !names.contains(name.to_lowercase().as_str()) => {}
                path if path.is_file() => _ = found.insert(format!("{folder}{name}")),
                // Links can make a loop.
                _ if depth < 12 => self.findable(&format!("{folder}{name}/"), names, depth + 1, found),
                _ => {}
            }
        }
    }

    fn all_findable(&self, pack: &Pack) -> BTreeSet<String> {
        let (names, mut found) = (pack.names.iter().map(String::as_str).collect(), BTreeSet::new());
        pack.folders.iter().for_each(|folder| self.findable(folder, &names, 0, &mut found));
        found
    }
}

/// Replaces a folder where it is whole components at the start of a path, which may follow a flag such as `-I`.
fn with_word(text: &str, dir: &str, word: &str) -> String {
    let (is_gap, mut general, mut done) = (|c: char| " ,=\"`".contains(c), String::new(), 0);
    for (at, _) in text.match_indices(dir) {
        let (before, after) = (text[..at].rsplit(is_gap).next().unwrap_or_default(), &text[at + dir.len()..]);
        let is_start = before.is_empty() || (before.starts_with('-') && !before.contains(['/', '\\']));
        if is_start && after.chars().next().is_none_or(|c| "/\\,\"`".contains(c)) {
            general.extend([&text[done..at], word]);
            done = at + dir.len();
        }
    }
    general + &text[done..]
}

/// Fills in what the compilers read and searched for, but for the toolkit's, the system's and the checkouts' files.
pub fn record(
    pack: &mut Pack,
    cx: &Context,
    places: &Places,
    decision: &Decision,
    inputs: &[Arc<Inputs>],
    of_flags: &[PathBuf],
) -> Result<()> {
    if let Some(doubt) = inputs.iter().find_map(|inputs| inputs.doubt()) {
        return Err(cannot_pack(doubt));
    }
    let toolkit = &decision.toolkit;
    let mut system: Vec<PathBuf> = toolkit.include_dirs().iter().cloned().chain(toolkit.stub_dirs()).collect();
    system.extend(decision.host.iter().flat_map(|host| &host.system_includes).map(PathBuf::from));
    system.extend(decision.libraries.iter().map(|library| library.include_dir.clone()));
    system.extend(cache::dir(&cx.env)?.into_iter().chain([cx.env.out_dir()?.join(cache::OWN_HEADERS)]));
    let system: Vec<PathBuf> = system.iter().flat_map(|dir| [files::real(dir), dir.clone()]).collect();
    let is_system =
        |path: PathBuf| system.iter().any(|dir| path.starts_with(dir) || files::real(&path).starts_with(dir));
    let own = |path: &str| {
        Some(places.general(path)).filter(|general| {
            let is_the_systems = files::path(general).is_absolute() && is_system(files::path(path));
            !is_the_systems && !general.starts_with(CHECKOUTS)
        })
    };

    let (mut paths, mut folders, mut names) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for inputs in inputs {
        paths.extend(inputs.files().map(|(path, _)| path).chain(inputs.missing_files()));
        let (searched, wanted) = inputs.searches();
        folders.extend(searched);
        names.extend(wanted.iter().cloned());
    }
    // A folder of the system that does not exist, or that a search only passed through, is not the crate's.
    pack.folders = folders
        .into_iter()
        .filter_map(own)
        .filter(|folder| {
            !files::path(folder).is_absolute()
                || paths.iter().any(|path| path.starts_with(folder) && own(path).is_some())
        })
        .collect();
    pack.names = Vec::from_iter(names);
    let mut paths: BTreeSet<String> = paths.into_iter().filter_map(own).collect();
    paths.extend(of_flags.iter().filter_map(|path| own(&files::text(path))).chain(places.all_findable(pack)));
    let mut read = inputs.iter().flat_map(|inputs| inputs.files()).filter_map(|(path, _)| own(path));
    if let Some(path) = read.find(|path| !places.here(path).is_file()) {
        return Err(cannot_pack(&format!("{path} was read, and is not found by that name")));
    }
    pack.inputs = paths.into_iter().map(|path| (path.clone(), places.hash(&path))).collect();
    Ok(())
}

pub fn cannot_pack(reason: &str) -> Error {
    Error::new(ErrorKind::InvalidSetting, format!("these kernels cannot be packed: {reason}"))
        .help("remove that cause, or remove `prebuilt`")
}

/// The first way in which the files differ from those that were packed. Cargo watches them all.
pub fn change(pack: &Pack, cx: &Context, places: &Places) -> Option<String> {
    for (path, hash) in &pack.inputs {
        let file = places.here(path);
        if file.exists() {
            cx.cargo.watch_file(&file)
        } else {
            cx.cargo.watch_absent(&file)
        }
        match places.hash(path) {
            now if now == *hash => {}
            now => return Some(format!("{path} {}", if now.is_empty() { "is missing" } else { "changed" })),
        }
    }
    for folder in pack.folders.iter().map(|folder| places.here(folder)) {
        match folder.is_dir() {
            // Programs write files beside Cargo.toml, so only the names that matter are watched there.
            true if folder.join("Cargo.toml").exists() => pack
                .names
                .iter()
                .map(|name| folder.join(name))
                .filter(|path| !path.exists())
                .for_each(|path| cx.cargo.watch_absent(path)),
            true => cx.cargo.watch_folder(&folder),
            false => cx.cargo.watch_absent(&folder),
        }
    }
    let known: BTreeSet<&String> = pack.inputs.iter().map(|(path, _)| path).collect();
    places.all_findable(pack).into_iter().find(|path| !known.contains(path)).map(|path| format!("{path} appeared"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_folder_is_replaced_only_where_a_path_starts_with_it() {
        for (text, expected) in [
            ("/src/a.h", "$P/a.h"),
            ("flag -I/src", "flag -I$P"),
            ("/src/lib/src/a.h", "$P/lib/src/a.h"),
            ("lib/src/a.h", "lib/src/a.h"),
            ("/src-common/a.h", "/src-common/a.h"),
            ("/src 2/a.h", "/src 2/a.h"),
        ] {
            assert_eq!(super::with_word(text, "/src", "$P"), expected);
        }
    }
}
