//! NVRTC has no C library and lists no headers, so both are supplied here.

use crate::files;
use crate::tracking::scan::{self, Scan};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// What nvcc's `cuda_runtime.h` would have declared of the C library.
pub const PRELUDE: &str = "cuda_build_prelude.h";

/// The prelude has all that device code can use of these.
const C_HEADERS: [&str; 10] =
    ["assert", "float", "inttypes", "limits", "math", "stdbool", "stddef", "stdint", "stdio", "stdlib"];
/// libcu++ has these.
const CXX_HEADERS: [&str; 5] = ["array", "limits", "tuple", "type_traits", "utility"];

pub fn substitutes() -> Vec<(String, Vec<u8>)> {
    let c_names = C_HEADERS.iter().chain(&["string"]).flat_map(|name| [format!("{name}.h"), format!("c{name}")]);
    let empty = c_names.map(|name| (name, format!("// See {PRELUDE}.\n")));
    let bridged = CXX_HEADERS.iter().map(|name| {
        (
            name.to_string(),
            format!("#pragma once\n#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"),
        )
    });
    empty
        .chain(bridged)
        .chain([(PRELUDE.to_owned(), include_str!("prelude.h").to_owned())])
        .map(|(name, text)| (name, text.into_bytes()))
        .collect()
}

/// Follows every `#include`, whatever its conditions, so that it may find too much but never too little.
pub struct Tracker {
    folders: Vec<String>,
    /// The forced headers, and the names that macros on the command line may hold.
    first_names: Vec<String>,
    /// Both are by attempt and path. A file that changes within an attempt spoils it anyway.
    direct: Memo,
    transitive: Memo,
}

type Memo = Mutex<HashMap<String, Arc<BTreeSet<String>>>>;

impl Tracker {
    /// `args` are NVRTC's, as the plan spells them.
    pub fn new(args: &[String]) -> Self {
        let after = |option| args.iter().filter_map(move |arg| arg.strip_prefix(option));
        Tracker {
            folders: after("-I").map(String::from).collect(),
            first_names: after("--pre-include=")
                .map(String::from)
                .chain(after("-D").flat_map(scan::names_in))
                .collect(),
            direct: Memo::default(),
            transitive: Memo::default(),
        }
    }

    pub fn reachable(&self, attempt: &str, source: &str) -> BTreeSet<String> {
        let dirs: Vec<&str> = self.folders.iter().map(String::as_str).collect();
        let nearby = [".", parent(source)];
        let forced = self.first_names.iter().filter_map(|name| resolve(name, nearby.iter().chain(&dirs)));
        let mut found = BTreeSet::from([source.to_owned()]);
        for header in forced.chain(self.included_by(source, &dirs)) {
            if !found.contains(&header) {
                let reached = remembered(&self.transitive, attempt, &header, || self.follow(attempt, &header, &dirs));
                found.extend(reached.iter().cloned());
            }
        }
        found
    }

    fn follow(&self, attempt: &str, header: &str, dirs: &[&str]) -> BTreeSet<String> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![header.to_owned()]);
        while let Some(path) = pending.pop() {
            if found.insert(path.clone()) {
                pending
                    .extend(remembered(&self.direct, attempt, &path, || self.included_by(&path, dirs)).iter().cloned());
            }
        }
        found
    }

    fn included_by(&self, path: &str, dirs: &[&str]) -> BTreeSet<String> {
        let (scan, beside) = (Scan::of(&files::read_text(&files::path(path)).unwrap_or_default()), parent(path));
        let mut found = BTreeSet::new();
        // A name that a macro puts together is not followed; the include path's observations cover that case.
        for name in
            scan.quoted.iter().chain(&scan.angled).chain(scan.in_macros.iter().filter(|name| name.contains('.')))
        {
            found.extend(resolve(name, [&beside]).into_iter().chain(resolve(name, dirs)));
        }
        found
    }
}

fn remembered(
    memo: &Memo,
    attempt: &str,
    path: &str,
    find: impl FnOnce() -> BTreeSet<String>,
) -> Arc<BTreeSet<String>> {
    let (key, memo) = (format!("{attempt}\n{path}"), || engine::lock(memo));
    let known = memo().get(&key).cloned();
    known.unwrap_or_else(|| {
        let found = Arc::new(find());
        memo().insert(key, found.clone());
        found
    })
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(dir, _)| dir)
}

fn resolve<'a>(name: &str, dirs: impl IntoIterator<Item = &'a &'a str>) -> Option<String> {
    let path = dirs.into_iter().map(|dir| files::path(dir).join(files::path(name))).find(|path| path.is_file())?;
    // Without `..`, or headers that include each other would give ever longer paths.
    if !name.contains("..") {
        return Some(files::text(&path.components().collect::<PathBuf>()).trim_start_matches("./").to_owned());
    }
    let (real, here) = (files::real(&path), files::real(".".as_ref()));
    let outward = here
        .ancestors()
        .enumerate()
        .find_map(|(up, dir)| Some("../".repeat(up) + &files::text(real.strip_prefix(dir).ok()?)));
    outward.filter(|_| path.is_relative()).or(Some(files::text(&real)))
}
