//! Toolkits that come as separate packages, each in a folder of its own, as Nix installs them.

use crate::context::Context;
use crate::files;
use std::path::{Path, PathBuf};

/// The folders of packages that may belong with an nvcc.
#[derive(Clone, Debug, Default)]
pub struct Packages {
    pub include_dirs: Vec<PathBuf>,
    pub lib_dirs: Vec<PathBuf>,
}

impl Packages {
    /// Those of the tree of links that `nvcc` was found in, then those that Nix gives the C compiler.
    pub fn around(cx: &Context, nvcc: &Path) -> Packages {
        let dirs = |name: &str, variable: &str, option: &str| {
            let words = cx.env.get(variable).unwrap_or_default().split_whitespace();
            let given = words.map(|word| PathBuf::from(word.strip_prefix(option).unwrap_or(word)));
            let all = nvcc.ancestors().nth(2).map(|tree| tree.join(name)).into_iter().chain(given);
            all.filter(|dir| dir.is_absolute() && dir.is_dir()).map(|dir| files::real(&dir)).collect()
        };
        Packages {
            include_dirs: dirs("include", "NIX_CFLAGS_COMPILE", "-I"),
            lib_dirs: dirs("lib", "NIX_LDFLAGS", "-L"),
        }
    }

    /// The folders of the headers that every source needs, the runtime's first.
    pub fn headers(&self) -> Vec<PathBuf> {
        let holding = |name: &&str| self.include_dirs.iter().find(|dir| dir.join(name).is_file());
        let found = ["cuda_runtime.h", "crt/host_config.h", "nv/target"].iter().filter_map(holding);
        found.cloned().collect()
    }

    /// The folders of the runtime, whose archives may be a package of their own.
    pub fn runtime_libraries(&self) -> impl Iterator<Item = PathBuf> {
        self.lib_dirs.iter().filter(|dir| !files::matching(dir, "libcudart*").is_empty()).cloned()
    }
}
