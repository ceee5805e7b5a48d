//! A build of real files that needs no cargo and no network once its sources are there, so that it can run on any large
//! machine. The program stands in for a build script, and is as unoptimised as one.

use crate::contender::{RELEASE, jobs, timed};
use crate::row;
use cuda_build::tool::files;
use cuda_build::{Build, Toolkit};
use end_to_end::{Run, workloads};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Names a folder that `sources` has filled.
const SOURCES: &str = "BENCHMARK_SOURCES";
pub const AS_SCRIPT: &str = "--as-build-script";

/// candle's embedded files, and the small ones among them.
pub const ELEVEN: [&str; 2] = ["candle/[!m]*.cu", "candle/m[!m]*.cu"];
pub const SMALL: [&str; 2] = ["candle/[afrst]*.cu", "candle/cast.cu"];

/// Copies the sources into a folder, unless they are there.
pub fn sources() -> PathBuf {
    let dir = std::env::var_os(SOURCES).map_or(end_to_end::repository().join("target/heavy-sources"), PathBuf::from);
    if !dir.exists() {
        let trees = [
            ("candle", workloads::candle_ptx().tree),
            ("mistralrs", workloads::mistralrs_library().tree),
            ("flash", workloads::download("candle-flash-attn", "0.11.1").join("kernels")),
            ("ggml", workloads::llama().tree),
            ("cutlass", end_to_end::tool("cutlass/cutlass_library/source/include")),
        ];
        fs::create_dir_all(&dir).unwrap();
        for (name, tree) in trees {
            Command::new("cp").arg("-r").arg(tree).arg(dir.join(name)).outcome().ok();
        }
    }
    dir.canonicalize().unwrap()
}

/// The build script: its arguments are `compile` or `embed`, and flags and files. Several such calls may follow.
pub fn script(args: &[String]) {
    for call in args.chunk_by(|_, next| next != "compile" && next != "embed") {
        let mut build = Build::new();
        call[1..].iter().for_each(|arg| _ = if arg.starts_with('-') { build.flag(arg) } else { build.file(arg) });
        if call[0] == "compile" { build.compile("library") } else { build.embed("images") }
    }
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap();
    fs::write(Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("memory"), kilobytes).unwrap();
}

/// Some files in a copy of the sources, with an empty cache.
pub struct Case {
    pub dir: tempfile::TempDir,
    toolkit: Toolkit,
    /// For each call: `compile` or `embed`, and its files.
    calls: Vec<(&'static str, Vec<String>)>,
    flags: Vec<&'static str>,
    pub to_ptx: bool,
    /// They override those that every build has.
    variables: Vec<(&'static str, OsString)>,
}

impl Case {
    pub fn new(calls: &[(&'static str, &[&str])], flags: &[&'static str]) -> Case {
        let dir = tempfile::tempdir().unwrap();
        Command::new("cp").arg("-rT").arg(sources()).arg(dir.path()).outcome().ok();
        let expand = |patterns: &[&str]| {
            let found = patterns.iter().flat_map(|pattern| files::matching(dir.path(), pattern));
            found.map(|path| path.strip_prefix(dir.path()).unwrap().display().to_string()).collect()
        };
        Case {
            toolkit: end_to_end::toolkit(if std::env::var_os(SOURCES).is_some() { "" } else { RELEASE }),
            calls: calls.iter().map(|(call, patterns)| (*call, expand(patterns))).collect(),
            flags: [&["--expt-relaxed-constexpr", "-std=c++17"], flags].concat(),
            to_ptx: false,
            variables: Vec::new(),
            dir,
        }
    }

    fn seconds(&self, command: &mut Command) -> f64 {
        let (seconds, success) = timed(command.current_dir(&self.dir));
        assert!(success);
        seconds
    }

    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Case {
        self.variables.push((name, value.into()));
        self
    }

    pub fn ours(&self) -> f64 {
        let (dir, mut script) = (self.dir.path(), Command::new(std::env::current_exe().unwrap()));
        fs::create_dir_all(dir.join("out")).unwrap();
        script.arg(AS_SCRIPT);
        self.calls.iter().for_each(|(call, files)| _ = script.arg(call).args(&self.flags).args(files));
        let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        script
            .envs([
                ("OUT_DIR", dir.join("out")),
                ("CUDA_BUILD_CACHE", dir.join("cache")),
                ("CARGO_MANIFEST_DIR", dir.into()),
            ])
            .envs([("TARGET", &target), ("HOST", &target), ("NUM_JOBS", &jobs().to_string())])
            .envs([("CARGO_CFG_TARGET_ARCH", std::env::consts::ARCH), ("OPT_LEVEL", "0"), ("DEBUG", "false")])
            .env("CUDA_PATH", self.toolkit.root())
            .env("CUDAARCHS", if self.to_ptx { "80-virtual" } else { "80-real" })
            .envs(self.variables.clone());
        self.seconds(&mut script)
    }

    /// All files at once, as Ninja would run them.
    pub fn nvcc(&self, more: &str) -> f64 {
        let mut list = String::new();
        for (call, files) in &self.calls {
            let mode = if *call == "compile" {
                "-c"
            } else if self.to_ptx {
                "-ptx"
            } else {
                "-fatbin"
            };
            list.extend(files.iter().map(|file| format!("{mode} {file} -o {file}.out ")));
        }
        let (flags, code) = (self.flags.join(" "), if self.to_ptx { "compute" } else { "sm" });
        let line = format!(
            "echo {list} | xargs -P{} -n4 \"$0\" -gencode=arch=compute_80,code={code}_80 {flags} {more}",
            jobs()
        );
        self.seconds(Command::new("sh").args(["-c", &line]).arg(self.toolkit.nvcc()))
    }

    pub fn edit(&self, file: &str, change: impl Fn(String) -> String) -> &Self {
        let (path, before) = (self.dir.path().join(file), fs::read_to_string(self.dir.path().join(file)).unwrap());
        assert_ne!(change(before.clone()), before);
        fs::write(path, change(before)).unwrap();
        self
    }

    pub fn report(&self, scenario: &str, ours: f64, nvcc: f64) {
        let kilobytes: u64 = fs::read_to_string(self.dir.path().join("out/memory")).unwrap().parse().unwrap();
        let times = [format!("{ours:.1}"), format!("{nvcc:.1}"), format!("{:.1}x", nvcc / ours)];
        row(&[&[scenario.to_owned()], &times[..], &[(kilobytes / 1000).to_string()]].concat());
    }

    pub fn cold(&self, scenario: &str) -> f64 {
        let nvcc = self.nvcc("");
        self.report(scenario, self.ours(), nvcc);
        nvcc
    }
}
