//! Other tools watch the compilers: all that they look at is tracked, or is part of the toolchain.

use cuda_build::tool::files::matching;
use end_to_end::*;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Programs, libraries and the kernel's files. The compilers' own are in their identity.
const TOOLCHAIN: &str = "/usr/lib /usr/libexec /usr/bin /usr/share/locale /usr/share/zoneinfo /usr/x86_64-linux-gnu /lib /lib64 /bin /etc /proc /sys /dev";

fn project(name: &str, setters: &str) -> Project {
    let project = Project::new(name);
    project.script(&format!(r#"Build::new().file("cuda/a.cu").include("first").include("include"){setters};"#));
    project.file(
        "cuda/a.cu",
        "#include \"near.h\"\n#include <lib/api.h>\n#include <cuda_fp16.h>\n#if __has_include(\"absent.h\") || __has_include(<x/absent.h>)\n#endif\n\
         #ifdef __CUDA_ARCH__\n#include \"device.h\"\n#endif\n__global__ void k() {}\nextern \"C\" int value() { return 1; }\n",
    );
    project
        .file("cuda/near.h", "#pragma once\n#include \"../shared/up.h\"\n")
        .file("shared/up.h", "#include \"value.h\"\n")
        .value(1);
    project
        .file("include/lib/api.h", "#include \"detail/impl.h\"\n#include <stdint.h>\n")
        .file("include/lib/detail/impl.h", "");
    project
        .file("include/device.h", "")
        .file("system/forced.h", "#include <value.h>\n")
        .file("flags/nvcc", "-isystem system -include forced.h");
    project
        .file("flags/host", "-iquote quoted -idirafter last")
        .file("cuda/b.cpp", "#include <lib/api.h>\n#include \"near.h\"\n");
    project
}

/// The paths that the steps of a build opened or looked for.
fn looked_at(project: &Project, script: &Path) -> BTreeSet<PathBuf> {
    let mut strace = project.by_hand("strace", "out");
    strace.args(["-ff", "-v", "-s4096", "-e", "trace=%file", "-e", "abbrev=!execve", "-o", "out/calls"]).arg(script);
    strace.env("CUDA_BUILD_CACHE", "off").outcome().ok();
    let mut paths = BTreeSet::new();
    for file in matching(&project.path("out"), "calls.*") {
        let calls = std::fs::read_to_string(&file).unwrap();
        // A step's temporary folder is its job's, which is two levels below the build's.
        let is_step = |call: &&str| {
            let dir = call.split("\"TMPDIR=").nth(1).and_then(|rest| rest.split('"').next()).unwrap_or_default();
            call.starts_with("execve(") && dir.split("cuda-build-tmp-").nth(1).is_some_and(|below| below.contains('/'))
        };
        for call in calls
            .lines()
            .skip_while(|call| !is_step(call))
            .filter(|call| !call.starts_with("execve(") && !call.starts_with("getcwd"))
        {
            paths.extend(call.split('"').nth(1).filter(|path| !path.is_empty()).map(|path| project.dir.join(path)));
        }
        std::fs::remove_file(file).unwrap();
    }
    paths
}

/// The path with the links in its existing part resolved.
fn real(path: &Path) -> PathBuf {
    let found = path.ancestors().find_map(|above| Some((above.canonicalize().ok()?, path.strip_prefix(above).ok()?)));
    found.map(|(start, rest)| start.join(rest).components().collect()).unwrap()
}

fn all_files_are_tracked(project: &Project) {
    let script = project.build_script();
    // This leaves the host compiler's proof in OUT_DIR, so that the traced build has only the user's files.
    project.by_hand(&script, "out").env("CUDA_BUILD_CACHE", "off").outcome().ok();
    let directives = project.by_hand(&script, "out").outcome().ok().stdout;
    let lines = directives.lines().filter_map(|line| line.strip_prefix("cargo:rerun-if-changed="));
    let mut watched: BTreeSet<PathBuf> =
        lines.map(|path| real(&project.dir.join(path).components().collect::<PathBuf>())).collect();
    watched.extend(
        matching(&project.path("out"), "cuda-build-watch/absent/*").iter().map(|link| real(&link.read_link().unwrap())),
    );

    let toolkit = project.get("CUDA_PATH");
    let is_header = |path: &Path| path.iter().any(|part| part == "include");
    let is_toolchain = |path: &Path| {
        let on_path = std::env::split_paths(env!("PATH")).any(|dir| path.parent() == Some(&real(&dir)));
        // The compilers look for their own folders in many places. The list of those found is in their identity.
        let is_own_folder = !path.starts_with(&project.dir)
            && !path.exists()
            && path.extension().is_none()
            && (path.ends_with("c++") || !path.with_file_name("").ends_with("include"));
        on_path
            || is_own_folder
            || (!is_header(path)
                && (path.starts_with(&toolkit) || TOOLCHAIN.split(' ').any(|dir| path.starts_with(dir))))
    };
    let paths: BTreeSet<PathBuf> =
        looked_at(project, &script).iter().filter(|path| !path.starts_with("/proc")).map(|path| real(path)).collect();
    let paths: Vec<_> = paths
        .into_iter()
        .filter(|path| !path.starts_with(project.path("out")) && !path.is_dir() && !is_toolchain(path))
        .collect();
    // A file that is not there is watched itself, or through the first missing folder, or through the one above that.
    let is_watched = |path: &Path| {
        let missing = path.ancestors().take_while(|above| !above.exists()).count();
        path.ancestors().take(missing + 1).any(|above| watched.contains(above))
    };
    let missed: Vec<_> = paths.iter().filter(|path| !is_watched(path)).collect();
    assert!(paths.len() > 200 && missed.is_empty(), "{} paths; not watched: {missed:#?}", paths.len());

    // The cache notices each of them too. Those in the system's folders are not ours to change.
    let mut own: Vec<&PathBuf> = paths.iter().filter(|path| path.starts_with(&project.dir)).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut own);
    own.sort_by_key(|path| !path.exists() && !path.ends_with("absent.h"));
    for path in own.into_iter().take(30) {
        let before = std::fs::read(path).ok();
        let first_new = path.ancestors().take_while(|above| !above.exists()).last();
        project.file(path.to_str().unwrap(), "#error planted\n");
        let outcome = project.by_hand(&script, "out").outcome();
        let steps = std::fs::read_to_string(project.path("out/a.trace.json")).unwrap();
        assert!(!outcome.success || steps.contains("\"cached\":false"), "{} went unnoticed", path.display());
        match (before, first_new) {
            (Some(bytes), _) => std::fs::write(path, bytes).unwrap(),
            (_, new) => _ = project.shell(&format!("rm -r {:?}", new.unwrap())),
        }
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_every_file_that_nvccs_tools_look_at_is_tracked() {
    let flags = r#".flag("-optf=flags/nvcc").host_flag("@flags/host")"#;
    all_files_are_tracked(
        project("traced-library", &format!(r#"{flags}.file("cuda/b.cpp").rdc(true).compile("a")"#)).toolkit(NEWEST),
    );
    all_files_are_tracked(
        project("traced-image", r#".flag("-lineinfo").embed("a")"#)
            .file("src/main.rs", "fn main() {}")
            .clone()
            .toolkit("12.1")
            .set("CPATH", "listed"),
    );
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_every_file_that_clang_looks_at_is_tracked() {
    all_files_are_tracked(project("traced-clang", r#".compiler(Compiler::Clang).compile("a")"#).toolkit("13.0"));
}

/// Logs each name that a program asks for.
const GETENV: &str = "#include <fcntl.h>\n#include <string.h>\n#include <sys/uio.h>\n#include <unistd.h>\nextern char** environ;\n\
    char* getenv(const char* name) {\nsize_t size = strlen(name);\nstruct iovec line[] = {{(char*)name, size}, {\"\\n\", 1}};\n\
    int log = open(LOG, O_WRONLY | O_APPEND | O_CREAT, 0600);\nwritev(log, line, 2);\nclose(log);\n\
    for (char** entry = environ; entry && *entry; ++entry) if (!strncmp(*entry, name, size) && (*entry)[size] == '=') return *entry + size + 1;\n\
    return 0;\n}\n";

#[test]
#[ignore = "needs .ci/setup"]
fn every_variable_that_the_compilers_read_is_watched_or_kept_from_them() {
    for (release, compiler) in [("12.1", "g++-11"), (NEWEST, "g++")] {
        let mut project = project("traced-variables", r#".lto(true).compile("a")"#);
        project
            .toolkit(release)
            .file("getenv.c", GETENV)
            .shell("cc -shared -fPIC -DLOG=\"\\\"$PWD/names\\\"\" getenv.c -o getenv.so");
        let mut plain = project.command(toolkit(release).nvcc());
        plain.args(["-ccbin", compiler, "-Iinclude", "-arch=sm_80", "-dlink", "cuda/a.cu", "-o", "plain.o"]);
        plain.env("LD_PRELOAD", project.path("getenv.so")).outcome().ok();
        let names = std::fs::read_to_string(project.path("names")).unwrap();
        let names: BTreeSet<&str> = names.lines().collect();

        // Each one that cargo does not watch is set, and must not reach a step.
        let script = project.build_script();
        let directives = project.by_hand(&script, "out").outcome().ok().stdout;
        let is_watched = |name: &str| directives.contains(&format!("cargo:rerun-if-env-changed={name}\n"));
        let unwatched: Vec<&str> = names
            .iter()
            .copied()
            .filter(|name| !is_watched(name) && !["PATH", "HOME", "LD_LIBRARY_PATH"].contains(name))
            .collect();
        let mut strace = project.by_hand("strace", "out");
        strace
            .args(["-f", "-v", "-s4096", "-e", "trace=execve", "-o", "calls"])
            .arg(&script)
            .env("CUDA_BUILD_CACHE", "off");
        strace.envs(unwatched.iter().map(|name| (name, "/tmp/."))).outcome().ok();
        let calls = std::fs::read_to_string(project.path("calls")).unwrap();
        let steps: Vec<&str> =
            calls.lines().filter(|call| call.contains("/unit.") && !call.contains("--dryrun")).collect();
        let leaks: Vec<&&str> = steps.iter().filter(|call| call.contains("=/tmp/.\"")).collect();
        assert!(names.len() > 40 && steps.len() > 6 && leaks.is_empty(), "{release}: {leaks:#?}");
    }
}
