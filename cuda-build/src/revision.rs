//! Identifies the code that decides what is stored under a key, so that a wrong entry does not outlive its fix.
//!
//! The version alone would not do: users of a path or a git branch get fixes with no new version.

use engine::Digest;
use std::sync::LazyLock;

macro_rules! sources {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!($path))),*] };
}

const SOURCES: &[(&str, &str)] = sources![
    "flags/gnu.rs",
    "flags/mod.rs",
    "flags/nvcc.rs",
    "kernels/arguments.rs",
    "kernels/cicc.rs",
    "kernels/cubin.rs",
    "kernels/guard.rs",
    "kernels/guess.rs",
    "kernels/incremental.rs",
    "kernels/keys.rs",
    "kernels/line_tables.rs",
    "kernels/lowered.rs",
    "kernels/merge.rs",
    "kernels/mod.rs",
    "kernels/names.rs",
    "kernels/origin.rs",
    "kernels/part.rs",
    "kernels/ptx.rs",
    "kernels/ptxas.rs",
    "kernels/shards.rs",
    "kernels/stored.rs",
    "kernels/survey.rs",
    "kernels/ties.rs",
    "kernels/trial.rs",
    "kernels/witnesses.rs",
    "launchers/dependencies.rs",
    "launchers/dwarf.rs",
    "launchers/generate.rs",
    "launchers/instance.rs",
    "launchers/layout.rs",
    "launchers/method.rs",
    "launchers/mod.rs",
    "launchers/model.rs",
    "launchers/ptx.rs",
    "launchers/templates.rs",
    "plan/clang.rs",
    "plan/device_link.rs",
    "plan/drivers.rs",
    "plan/hooks.rs",
    "plan/host.rs",
    "plan/launcher.rs",
    "plan/mod.rs",
    "plan/names.rs",
    "plan/nvcc.rs",
    "plan/nvrtc/headers.rs",
    "plan/nvrtc/library.rs",
    "plan/nvrtc/mod.rs",
    "plan/seal.rs",
    "plan/split.rs",
    "plan/variables.rs",
    "tracking/depfile.rs",
    "tracking/fingerprint.rs",
    "tracking/lines.rs",
    "tracking/mod.rs",
    "tracking/msvc.rs",
    "tracking/scan.rs",
    "tracking/search.rs",
    "bindings.rs",
    "listing.rs",
    "run/sccache.rs",
    "rust.rs",
];

pub fn of_this_code() -> &'static str {
    static REVISION: LazyLock<String> = LazyLock::new(|| {
        let texts = SOURCES.iter().map(|(_, text)| *text).chain(engine::KEYED_SOURCES);
        format!("{} {}", env!("CARGO_PKG_VERSION"), Digest::of_list(texts).short())
    });
    &REVISION
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_that_shapes_a_result_is_listed() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        for folder in ["flags", "kernels", "launchers", "plan", "tracking"] {
            for file in crate::files::matching(&root, &format!("{folder}/**/*.rs")) {
                assert!(super::SOURCES.iter().any(|(path, _)| root.join(path) == file), "{}", file.display());
            }
        }
    }
}
