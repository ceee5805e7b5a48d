//! One way of building a workload, in a folder of its own with empty caches.

use end_to_end::workloads::Workload;
use end_to_end::{Project, Run, cargo_cuda, tool};
use std::process::Command;
use std::time::Instant;
use std::{fmt, fs};

pub const RELEASE: &str = "13.0";

pub fn jobs() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    /// With more setters.
    Ours(&'static str),
    Cc,
    BindgenCuda,
    Cudaforge,
    /// nvcc through `xargs -P`, after a launcher's name or nothing.
    Xargs(&'static str),
    /// CMake with Ninja, likewise.
    CMake(&'static str),
}

impl Tool {
    pub fn has_launcher(self) -> bool {
        matches!(self, Tool::Xargs(launcher) | Tool::CMake(launcher) if !launcher.is_empty())
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Tool::Ours("") => write!(f, "**cuda-build**"),
            Tool::Ours(setters) => write!(f, "**cuda-build** `{setters}`"),
            Tool::Cc => write!(f, "cc"),
            Tool::BindgenCuda => write!(f, "bindgen_cuda"),
            Tool::Cudaforge => write!(f, "cudaforge"),
            Tool::Xargs("") => write!(f, "nvcc, xargs"),
            Tool::Xargs(launcher) => write!(f, "nvcc, xargs, {launcher}"),
            Tool::CMake("") => write!(f, "CMake, Ninja"),
            Tool::CMake(launcher) => write!(f, "CMake, Ninja, {launcher}"),
        }
    }
}

/// Seconds.
#[derive(Clone, Copy)]
pub struct Times {
    /// All of `cargo build`, where cargo is involved.
    pub whole: Option<f64>,
    /// The build script, or the command that stands for it; nothing if cargo did not run it.
    pub script: Option<f64>,
    pub megabytes: u64,
    pub success: bool,
}

impl Times {
    /// The lesser of each time.
    pub fn best(self, other: Times) -> Times {
        let least = |a: Option<f64>, b: Option<f64>| a.zip(b).map(|(a, b)| a.min(b));
        let (whole, script) = (least(self.whole, other.whole), least(self.script, other.script));
        Times { whole, script, success: self.success && other.success, ..self }
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        assert!(self.success, "the build failed");
        match (self.script, self.whole) {
            (None, _) => write!(f, "stale"),
            (Some(script), None) => write!(f, "{script:.2}"),
            (Some(script), Some(whole)) => write!(f, "{script:.2} ({whole:.1})"),
        }
    }
}

pub struct Contender {
    pub tool: Tool,
    pub project: Project,
    workload: Workload,
}

impl Contender {
    /// Embedded workloads are built to PTX for sm_80, as the Rust peers can do no more; libraries to sm_80.
    pub fn new(tool: Tool, workload: &Workload) -> Contender {
        let mut project = Project::new("contender");
        let mut workload = workload.clone();
        // bindgen_cuda and cudaforge always set this.
        workload.flags.push("--default-stream=per-thread");
        // cuda-build always optimises host code, and makes it position-independent.
        workload.flags.extend(["-O3", "-Xcompiler=-fPIC"].iter().filter(|_| workload.library));
        workload.copy_into(&project);
        let (target, cache) = (project.path("target"), project.get("CUDA_BUILD_CACHE"));
        project
            .toolkit(RELEASE)
            .set("CARGO_TARGET_DIR", target)
            .set("CUDAARCHS", if workload.library { "80-real" } else { "80-virtual" });
        // As from a registry or git, where cargo does not compile a dependency incrementally.
        project.set("CARGO_INCREMENTAL", "0");
        let root = project.get("CUDA_PATH");
        project.first_on_path(format!(
            "{}/bin:{}:{}",
            root.display(),
            self::tool("sccache/bin").display(),
            cargo_cuda().with_file_name("").display()
        ));
        project
            .set("CUDA_COMPUTE_CAP", "80")
            .set("CUDA_ROOT", &root)
            .set("CCACHE_DIR", cache.join("ccache"))
            .set("SCCACHE_DIR", cache.join("sccache"));
        project
            .set("SCCACHE_SERVER_UDS", std::env::temp_dir().join("cuda-build-benchmark.sock"))
            .set("CUDAFORGE_THREADS", jobs().to_string());
        let contender = Contender { tool, project, workload };
        contender.write_build_files();
        contender
    }

    fn write_build_files(&self) {
        let Contender { project, workload, .. } = self;
        let (files, args) = (&workload.files, workload.nvcc_args());
        let own_args: String =
            args.iter().filter(|arg| !arg.contains("per-thread")).map(|arg| format!(".arg({arg:?})")).collect();
        let finish = if workload.library {
            r#".build_lib(std::env::var("OUT_DIR").unwrap() + "/libk.a")"#
        } else {
            ".build_ptx()"
        };
        let (dependency, body) = match self.tool {
            Tool::Ours(setters) => {
                let features = if setters.contains("launchers") { "\"launchers\"" } else { "" };
                let path = end_to_end::repository().join("cuda-build");
                (
                    format!("cuda-build = {{ path = {path:?}, features = [{features}] }}"),
                    format!("use cuda_build::*; {}", workload.script(setters)),
                )
            }
            // cc always makes relocatable code of several files; its device link is left out.
            Tool::Cc => (
                r#"cc = { version = "1", features = ["parallel"] }"#.into(),
                format!(
                    r#"println!("cargo:rerun-if-changed=src"); let mut b = cc::Build::new(); for a in {args:?} {{ b.flag(a); }}
                    b.cuda(true).debug(false).opt_level(3).warnings(false).flag("-gencode=arch=compute_80,code=sm_80").files({files:?}).compile_intermediates();"#
                ),
            ),
            Tool::BindgenCuda => (
                "bindgen_cuda = \"0.1.6\"".into(),
                format!("let _ = bindgen_cuda::Builder::default().kernel_paths(vec!{files:?}){own_args}{finish};"),
            ),
            Tool::Cudaforge => (
                "cudaforge = \"0.1.6\"".into(),
                format!("cudaforge::KernelBuilder::new().source_files({files:?}){own_args}{finish}.unwrap();"),
            ),
            Tool::Xargs(_) => return,
            Tool::CMake(_) => {
                let lists = format!(
                    "cmake_minimum_required(VERSION 3.22)\nproject(k CUDA)\nadd_library(k STATIC {})\ntarget_compile_options(k PRIVATE {})\n",
                    files.join(" "),
                    args.join(" ").replace("-Isrc", "-I${CMAKE_SOURCE_DIR}/src")
                );
                project.file("CMakeLists.txt", &lists).cargo_cuda("env --cmake cuda.cmake").ok();
                return;
            }
        };
        project.file("Cargo.toml", &format!("[package]\nname = \"contender\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[workspace]\n[build-dependencies]\n{dependency}\n"));
        let report = project.dir.with_extension("report");
        let status = r#"std::fs::read_to_string("/proc/self/status").unwrap().lines().find(|l| l.starts_with("VmHWM")).unwrap().split_whitespace().nth(1).unwrap()"#;
        let timed = format!(
            "let start = std::time::Instant::now();\n{body}\nstd::fs::write({report:?}, format!(\"{{}} {{}}\", start.elapsed().as_secs_f64(), {status})).unwrap();"
        );
        project.file("build.rs", &format!("fn main() {{\n{timed}\n}}\n")).cargo("fetch").ok();
    }

    /// As `cargo clean` does: only shared caches are left.
    pub fn clean(&self) -> &Self {
        let _ = fs::remove_dir_all(self.project.path("target"));
        self
    }

    pub fn build(&self) -> Times {
        let project = &self.project;
        let shell = |line: &str| {
            let mut shell = project.command("sh");
            shell.args(["-c", line]);
            shell
        };
        let mut command = match self.tool {
            Tool::Xargs(launcher) => {
                let archs = project.get("CUDAARCHS").display().to_string();
                let gencode =
                    |arch: &str| format!("-gencode=arch=compute_{0},code=sm_{0} ", arch.trim_end_matches("-real"));
                let mode = if archs == "80-virtual" {
                    "-ptx -arch=sm_80".to_owned()
                } else {
                    format!("-fatbin {}", archs.split(';').map(gencode).collect::<String>())
                };
                let list: String = self
                    .workload
                    .files
                    .iter()
                    .enumerate()
                    .map(|(i, file)| format!("{file} -o target/{i}.out "))
                    .collect();
                shell(&format!(
                    "mkdir -p target && echo {list} | xargs -P{} -n3 {launcher} nvcc {mode} {}",
                    jobs(),
                    self.workload.nvcc_args().join(" ")
                ))
            }
            Tool::CMake(launcher) => {
                // Configuring is left out of the time, in CMake's favour.
                shell(&format!("[ -d target ] || cmake -B target -GNinja --toolchain $PWD/cuda.cmake -DCMAKE_CUDA_COMPILER_LAUNCHER={launcher}")).outcome().ok();
                shell(&format!("ninja -C target -j{}", jobs()))
            }
            _ => shell(&format!("{} build --offline", env!("CARGO"))),
        };
        let report = project.dir.with_extension("report");
        let _ = fs::remove_file(&report);
        let (seconds, outcome) = timed(&mut command);
        if matches!(self.tool, Tool::Xargs(_) | Tool::CMake(_)) {
            return Times { whole: None, script: Some(seconds), megabytes: 0, success: outcome };
        }
        let numbers: Vec<f64> = fs::read_to_string(report)
            .unwrap_or_default()
            .split_whitespace()
            .map(|number| number.parse().unwrap())
            .collect();
        Times {
            whole: Some(seconds),
            script: numbers.first().copied(),
            megabytes: numbers.get(1).map_or(0, |kilobytes| *kilobytes as u64 / 1000),
            success: outcome,
        }
    }

    pub fn edit(&self, pattern: &str, change: impl Fn(String) -> String) -> &Self {
        for file in cuda_build::tool::files::matching(&self.project.dir, pattern) {
            fs::write(&file, change(fs::read_to_string(&file).unwrap())).unwrap();
        }
        self
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        if matches!(self.tool, Tool::Xargs("sccache") | Tool::CMake("sccache")) {
            self.project.command(tool("sccache/bin/sccache")).arg("--stop-server").outcome();
        }
    }
}

/// The seconds that a command took, and whether it succeeded.
pub fn timed(command: &mut Command) -> (f64, bool) {
    let start = Instant::now();
    let outcome = command.outcome();
    if !outcome.success && !outcome.stderr.contains("planted") {
        eprintln!("{}{}", outcome.stdout, outcome.stderr);
    }
    (start.elapsed().as_secs_f64(), outcome.success)
}
