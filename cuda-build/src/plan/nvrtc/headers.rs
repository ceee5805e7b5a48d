//! NVRTC has no C library and lists no headers, so both are supplied here.

use crate::plan::recipe::values;
use crate::run::scan::Scan;
use crate::{Toolkit, files};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// What nvcc's `cuda_runtime.h` would have declared of the C library.
pub const PRELUDE: &str = "cuda_build_prelude.h";

/// The prelude has all that device code can use of these.
const C_HEADERS: [&str; 10] =
    ["assert", "float", "inttypes", "limits", "math", "stdbool", "stddef", "stdint", "stdio", "stdlib"];
/// libcu++ has these.
const CXX_HEADERS: [&str; 5] = ["array", "limits", "tuple", "type_traits", "utility"];

pub fn stand_ins() -> Vec<(String, Vec<u8>)> {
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
    toolkit_dirs: Vec<PathBuf>,
    /// Both are by attempt and path. A file that changes within an attempt spoils it anyway.
    direct: Memo,
    transitive: Memo,
}

type Memo = Mutex<HashMap<String, Arc<BTreeSet<String>>>>;

impl Tracker {
    pub fn new(toolkit: &Toolkit) -> Self {
        Tracker { toolkit_dirs: toolkit.include_dirs().to_vec(), direct: Memo::default(), transitive: Memo::default() }
    }

    pub fn reachable(&self, attempt: &str, source: &str, options: &[String]) -> BTreeSet<String> {
        let given = |names| values(options.iter().map(String::as_str), names);
        let (dirs, forced) = (given(&["-I", "--include-path"]), given(&["-include", "--pre-include"]));
        let dirs: Vec<&str> = dirs.iter().map(String::as_str).collect();
        let forced = forced.iter().filter_map(|name| resolve(name, ["."].iter().chain(&dirs)));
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
        let (scan, beside) = (Scan::of(&files::read_text(path.as_ref()).unwrap_or_default()), parent(path));
        let mut found = BTreeSet::new();
        for name in scan.quoted.iter().chain(&scan.angled) {
            found.extend(resolve(name, [&beside]).into_iter().chain(resolve(name, dirs)));
        }
        let is_in_toolkit = |path: &str| self.toolkit_dirs.iter().any(|dir| Path::new(path).starts_with(dir));
        // A macro can name any header, and only the user's own are ever edited.
        if scan.computed && !is_in_toolkit(path) {
            found.extend(
                dirs.iter().chain([&beside]).filter(|dir| !is_in_toolkit(dir)).flat_map(|dir| headers_below(dir)),
            );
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
    let (key, memo) = (format!("{attempt}\n{path}"), || memo.lock().expect("no holder of this lock panics"));
    let known = memo().get(&key).cloned();
    known.unwrap_or_else(|| {
        let found = Arc::new(find());
        memo().insert(key, found.clone());
        found
    })
}

fn headers_below(dir: &str) -> Vec<String> {
    let found = ["*.h*", "*.cu*", "*.in*", "*.def"].map(|kind| files::matching(dir.as_ref(), &format!("**/{kind}")));
    found
        .iter()
        .flatten()
        .filter(|path| path.is_file() && !path.starts_with("target"))
        .map(|path| files::text(path))
        .collect()
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(dir, _)| dir)
}

fn resolve<'a>(name: &str, dirs: impl IntoIterator<Item = &'a &'a str>) -> Option<String> {
    let path = dirs.into_iter().map(|dir| Path::new(dir).join(name)).find(|path| path.is_file())?;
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
