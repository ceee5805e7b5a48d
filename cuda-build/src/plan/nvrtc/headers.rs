//! NVRTC has no C library and lists no headers, so both are supplied here.

use crate::files;
use crate::plan::recipe::values;
use crate::run::scan::Scan;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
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
#[derive(Default)]
pub struct Tracker(Mutex<HashMap<String, Arc<Vec<String>>>>);

impl Tracker {
    pub fn reachable(&self, source: &str, options: &[String]) -> BTreeSet<String> {
        let given = |names| values(options.iter().map(String::as_str), names);
        let (dirs, forced) = (given(&["-I", "--include-path"]), given(&["-include", "--pre-include"]));
        let dirs: Vec<&str> = dirs.iter().map(String::as_str).collect();
        let mut pending: Vec<String> = forced
            .iter()
            .filter_map(|name| resolve(name, ["."].iter().chain(&dirs)))
            .chain([source.to_owned()])
            .collect();
        let mut found = BTreeSet::new();
        while let Some(path) = pending.pop() {
            if found.insert(path.clone()) {
                pending.extend(self.included_by(&path, source, &dirs).iter().cloned());
            }
        }
        found
    }

    fn included_by(&self, path: &str, source: &str, dirs: &[&str]) -> Arc<Vec<String>> {
        let parent = |path: &str| path.rsplit_once('/').map_or(".", |(dir, _)| dir).to_owned();
        // NVRTC also searches the source's folder, from any header.
        let (beside, home) = (parent(path), parent(source));
        let key = format!("{path}\n{home}\n{:?}", crate::run::stamp(path));
        let memo = || self.0.lock().expect("no holder of this lock panics");
        if let Some(included) = memo().get(&key) {
            return included.clone();
        }
        let scan = Scan::of(&files::read_text(path.as_ref()).unwrap_or_default());
        let near = [beside.as_str(), home.as_str()];
        let mut included: Vec<String> = Vec::new();
        for name in scan.quoted.iter().chain(&scan.angled) {
            included.extend(near.iter().filter_map(|dir| resolve(name, [dir])).chain(resolve(name, dirs)));
        }
        // A macro can name any header, and only the user's own are ever edited.
        if scan.computed
            && !dirs.iter().any(|dir| Path::new(dir).join("cuda_runtime.h").exists() && path.starts_with(dir))
        {
            let own = near
                .iter()
                .chain(dirs)
                .filter(|dir| !Path::new(dir).ancestors().any(|dir| dir.join("cuda_runtime.h").exists()));
            let headers = own
                .flat_map(|dir| {
                    ["*.h*", "*.cu*", "*.in*", "*.def"].map(|kind| files::matching(dir.as_ref(), &format!("**/{kind}")))
                })
                .flatten();
            included.extend(
                headers.filter(|path| path.is_file() && !path.starts_with("target")).map(|path| files::text(&path)),
            );
        }
        let included = Arc::new(included);
        memo().insert(key, included.clone());
        included
    }
}

fn resolve<'a>(name: &str, dirs: impl IntoIterator<Item = &'a &'a str>) -> Option<String> {
    let path = dirs.into_iter().map(|dir| Path::new(dir).join(name)).find(|path| path.is_file())?;
    // Without `..`, or headers that include each other would give ever longer paths.
    if !name.contains("..") {
        return Some(
            files::text(&path.components().collect::<std::path::PathBuf>()).trim_start_matches("./").to_owned(),
        );
    }
    let (real, here) = (files::real(&path), files::real(".".as_ref()));
    let outward = here
        .ancestors()
        .enumerate()
        .find_map(|(up, dir)| Some("../".repeat(up) + &files::text(real.strip_prefix(dir).ok()?)));
    outward.filter(|_| path.is_relative()).or(Some(files::text(&real)))
}
