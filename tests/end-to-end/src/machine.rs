//! Where things are on this machine.

use crate::Run;
use cuda_build::Toolkit;
use cuda_build::tool::{self, Context};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// The newest release that `.ci/setup` installs.
pub const NEWEST: &str = "13.5";
/// All that `.ci/setup` installs.
pub const RELEASES: [&str; 6] = ["11.8", "12.1", "12.4", "12.9", "13.0", NEWEST];

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The folder for all that the tests make.
pub fn scratch() -> PathBuf {
    repository().join("target/end-to-end")
}

/// Something that `.ci/setup` installed beside the toolkits.
pub fn tool(path: &str) -> PathBuf {
    let found = tool::toolkits_dir(&Context::current()).unwrap().with_file_name("test-tools").join(path);
    assert!(found.exists(), "{} is missing: run .ci/setup", found.display());
    found
}

/// The toolkit of a release; for an empty one, the one that a build would find.
pub fn toolkit(release: &str) -> Toolkit {
    let cx = Context::current();
    let nvcc = match release {
        "" => return tool::find_toolkit(&cx, None).unwrap(),
        "11.8" => tool("debian/usr/bin/nvcc"),
        _ => {
            tool::installed(&cx)
                .into_iter()
                .flatten()
                .find(|install| install.release() == release)
                .expect("run .ci/setup")
                .nvcc
        }
    };
    tool::find_toolkit(&cx.with("CUDACXX", nvcc.to_str().unwrap()), None).unwrap()
}

/// This checkout's `cargo-cuda`.
pub fn cargo_cuda() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let mut build = Command::new(env!("CARGO"));
        let messages = build
            .args(["build", "--package=cuda-build-cli", "--message-format=json"])
            .current_dir(repository())
            .outcome()
            .ok()
            .stdout;
        let executable = |line: &str| {
            Some(PathBuf::from(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?))
        };
        messages.lines().rev().find_map(executable).unwrap()
    })
}

/// Links everything in `from` into `to`, but for one name.
pub fn mirror(from: &Path, to: &Path, except: &str) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != except) {
        symlink(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

/// A toolkit in a new place, of links to a pip toolkit's files. nvcc goes by where it really is.
pub fn relocated(real: &Toolkit, root: &Path, except: &str) {
    mirror(real.root(), root, "bin");
    mirror(&real.root().join("bin"), &root.join("bin"), "nvcc");
    std::fs::hard_link(real.nvcc(), root.join("bin/nvcc"))
        .or_else(|_| std::fs::copy(real.nvcc(), root.join("bin/nvcc")).map(drop))
        .unwrap();
    let _ = std::fs::remove_file(root.join(except));
}
