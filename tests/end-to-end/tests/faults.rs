//! Whatever goes wrong, a build ends with a right binary or a clear error.

use cuda_build::tool::files::matching;
use end_to_end::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// A project whose build script is run by hand, into an `OUT_DIR` of its own.
struct Script {
    project: Project,
    program: PathBuf,
    /// The archive of an undisturbed build.
    reference: Vec<u8>,
}

impl Script {
    fn new(name: &str) -> Script {
        let project = Project::with_value(name, 7);
        let program = project.build_script();
        let mut script = Script { project, program, reference: Vec::new() };
        script.reference = script.archive("reference");
        fs::remove_dir_all(script.project.get("CUDA_BUILD_CACHE")).unwrap();
        script
    }

    fn command(&self, out_dir: &str) -> Command {
        fs::create_dir_all(self.project.path(out_dir)).unwrap();
        let mut command = self.project.command(&self.program);
        command.env("OUT_DIR", self.project.path(out_dir)).env("CARGO_PKG_NAME", "same");
        command
    }

    #[track_caller]
    fn archive(&self, out_dir: &str) -> Vec<u8> {
        self.command(out_dir).outcome().ok();
        fs::read(self.project.path(out_dir).join("liba.a")).unwrap()
    }

    fn entries(&self) -> Vec<PathBuf> {
        matching(&self.project.get("CUDA_BUILD_CACHE"), "*/entries/*/*")
    }
}

fn eventually(condition: impl Fn() -> bool) -> bool {
    (0..200).any(|_| condition() || (std::thread::sleep(Duration::from_millis(100)), false).1)
}

fn any_process_mentions(text: &Path) -> bool {
    matching("/proc".as_ref(), "[0-9]*/cmdline")
        .iter()
        .any(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text.to_str().unwrap()))
}

#[test]
#[ignore = "too long for the quick run"]
fn a_build_killed_at_any_moment_leaves_no_compiler_and_no_damage() {
    let script = Script::new("killed");
    let (mut random, out_dir) = (fastrand::Rng::with_seed(1), script.project.path("out"));
    for round in 0..8 {
        let mut child = script.command("out").stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(random.u64(..300 + 250 * round)));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert!(eventually(|| !any_process_mentions(&out_dir)));
    assert!(script.archive("out") == script.reference);
    assert!(matching(&out_dir, "cuda-build-tmp-*").is_empty());
}

#[test]
#[ignore = "too long for the quick run"]
fn a_slow_compiler_does_not_outlive_its_build() {
    let mut script = Script::new("outlived");
    let (started, out_dir) = (script.project.path("started"), script.project.path("out"));
    // A grandchild, as cicc is under nvcc.
    let compiler = script.project.program(
        "bin/g++",
        &format!("case \"$*\" in *a.cu*) touch {started:?}; sh -c 'sleep 600; :' \"$@\" ;; esac\nexec g++ \"$@\""),
    );
    script.project.set("CUDAHOSTCXX", compiler);
    let mut child = script.command("out").spawn().unwrap();
    assert!(eventually(|| started.exists()));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(eventually(|| !any_process_mentions(&out_dir) && matching(&out_dir, "cuda-build-tmp-*").is_empty()));
}

#[test]
#[ignore = "too long for the quick run"]
fn a_compiler_killed_for_memory_is_tried_alone_and_then_explained() {
    let mut project = Project::with_value("out-of-memory", 1);
    let compiler = project.program("bin/g++", "case \"$*\" in *a.cu*cpp4*) [ -e once ] && rm once && kill -9 $$; [ -e always ] && kill -9 $$ ;; esac\nexec g++ \"$@\"");
    project.set("CUDAHOSTCXX", compiler).file("once", "");
    assert_eq!(project.output(), "1");
    assert!(!project.path("once").exists());
    project.file("always", "").value(2).cargo("build").refused_with("killed_compiler");
}

#[test]
fn a_damaged_cache_is_only_slower() {
    let script = Script::new("damaged-cache");
    script.archive("out");
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..4 {
        for entry in script.entries() {
            let mut bytes = fs::read(&entry).unwrap();
            match (random.u8(..4), bytes.len()) {
                (0, length @ 1..) => bytes[random.usize(..length)] ^= 1,
                (1, length) => bytes.truncate(length / 2),
                _ => continue,
            }
            fs::write(entry, bytes).unwrap();
        }
        assert!(script.archive(&format!("out-{round}")) == script.reference);
    }
}

#[test]
#[ignore = "too long for the quick run"]
fn slow_eight_builds_share_a_cache_while_it_is_emptied() {
    let script = Script::new("shared-cache");
    std::thread::scope(|scope| {
        let script = &script;
        let builds: Vec<_> =
            (0..8).map(|number| scope.spawn(move || script.archive(&format!("out-{number}")))).collect();
        while !builds.iter().all(|build| build.is_finished()) {
            script.entries().iter().step_by(3).for_each(|entry| drop(fs::remove_file(entry)));
            script.project.cargo_cuda("cache clean").ok();
            std::thread::sleep(Duration::from_millis(300));
        }
        builds.into_iter().for_each(|build| assert!(build.join().unwrap() == script.reference));
    });
}

#[test]
#[ignore = "too long for the quick run"]
fn the_cache_is_private_and_cleaning_takes_only_its_own() {
    let mut project = Project::with_value("private-cache", 1);
    let documents = project.path("documents");
    project.file("documents/entries/mine.txt", "keep");
    project.set("CUDA_BUILD_CACHE", &documents).built("");
    assert_eq!(matching(&documents, "cuda-build-cache-*")[0].metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(!matching(&documents, "cuda-build-cache-*/entries/*/*").is_empty());
    project.cargo_cuda("cache clean").ok();
    assert!(
        matching(&documents, "cuda-build-cache-*/entries").is_empty() && documents.join("entries/mine.txt").is_file()
    );
    assert!(project.is_fresh());
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_is_named_and_a_full_cache_is_skipped() {
    let script = Script::new("full-disk");
    let on_small_disk = |folder: PathBuf, size: &str| {
        fs::create_dir_all(&folder).unwrap();
        let plain = script.command("out");
        let mut command = script.project.command("unshare");
        command
            .args([
                "--mount",
                "sh",
                "-c",
                &format!("mount -t tmpfs -o size={size},mode=700 none \"$0\" && exec \"$1\""),
            ])
            .arg(folder)
            .arg(&script.program);
        command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?)))).outcome()
    };
    for size in ["16k", "1m", "3m"] {
        on_small_disk(script.project.path("out"), size).failed().says("help: the disk is full");
    }
    on_small_disk(script.project.get("CUDA_BUILD_CACHE"), "64k").ok();
    assert!(fs::read(script.project.path("out/liba.a")).unwrap() == script.reference);
    assert!(script.archive("out") == script.reference);
}

#[test]
#[ignore = "needs root, to become another user"]
fn another_user_needs_no_home_and_no_writable_sources_or_cache() {
    let script = Script::new("other-user");
    script.archive("out");
    // In a place that the other user can reach, which root's home is not.
    let place = tempfile::tempdir().unwrap();
    let prepare = "mkdir toolkit out && chown nobody out && cp -r \"$1/cuda\" \"$1/include\" . && cp \"$2\" script && cp -r \"$3\" cache && chmod -R a+rX . \
                   && mkdir -p own/cuda-build-cache-1 && chown -R nobody own && chmod -R 500 own";
    let mut shell = script.project.command("sh");
    shell
        .current_dir(&place)
        .args(["-c", prepare, "sh"])
        .arg(&script.project.dir)
        .arg(&script.program)
        .arg(script.project.get("CUDA_BUILD_CACHE"))
        .outcome()
        .ok();
    for cache in [None, Some("cache"), Some("own")] {
        let mut command = Command::new("unshare");
        let run = "mount --bind \"$0\" toolkit && CUDA_PATH=$PWD/toolkit OUT_DIR=$PWD/out exec setpriv --reuid=65534 --regid=65534 --clear-groups ./script";
        command
            .current_dir(&place)
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("CUDAARCHS", "80")])
            .envs(cache.map(|name| ("CUDA_BUILD_CACHE", place.path().join(name))));
        command.args(["--mount", "sh", "-c", run]).arg(script.project.get("CUDA_PATH")).outcome().ok();
        fs::remove_file(place.path().join("out/liba.a")).unwrap();
    }
}
