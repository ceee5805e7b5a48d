//! Real crates' kernels, downloaded by cargo when they are needed.

use crate::{Project, Run};
use cuda_build::tool::files;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Files to compile, with the settings that their own crate uses.
#[derive(Clone)]
pub struct Workload {
    pub name: &'static str,
    /// The folder that holds them all; the paths below start with its name.
    pub tree: PathBuf,
    pub files: Vec<String>,
    pub includes: Vec<String>,
    pub flags: Vec<&'static str>,
    /// A static library, and not embedded kernels.
    pub library: bool,
}

/// The folder of a crate's sources.
pub fn download(name: &str, version: &str) -> PathBuf {
    let project = Project::new(
        &format!("download-{name}-{}", std::thread::current().name().unwrap_or_default()).replace(':', "-"),
    );
    project.manifest("", &format!("[dependencies]\n{name} = {{ version = \"={version}\", default-features = false }}"));
    let metadata: serde_json::Value =
        serde_json::from_str(&project.cargo("metadata --format-version=1").ok().stdout).unwrap();
    let package = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|package| package["name"] == name && package["version"] == version)
        .unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned()
}

fn sources(root: &Path, pattern: &str) -> Vec<String> {
    let mut found: Vec<_> = files::matching(root, pattern)
        .iter()
        .map(|path| path.strip_prefix(root).unwrap().display().to_string())
        .collect();
    found.sort();
    found
}

/// dfdx 0.13.0: 49 small files.
pub fn dfdx() -> Workload {
    let root = download("dfdx", "0.13.0");
    let includes = vec!["src/tensor_ops/utilities".to_owned()];
    Workload {
        name: "dfdx",
        files: sources(&root, "src/**/*.cu"),
        tree: root.join("src"),
        includes,
        flags: vec![],
        library: false,
    }
}

/// candle-kernels 0.11.1: the files that it embeds.
pub fn candle_ptx() -> Workload {
    let root = download("candle-kernels", "0.11.1");
    let files = sources(&root, "src/*.cu").into_iter().filter(|file| !file.contains("mmvq")).collect();
    Workload {
        name: "candle-ptx",
        files,
        tree: root.join("src"),
        includes: vec![],
        flags: vec!["--expt-relaxed-constexpr"],
        library: false,
    }
}

/// candle-kernels 0.11.1: five of the files of its static library.
pub fn candle_library() -> Workload {
    let names =
        ["moe/moe_gguf", "moe/moe_wmma", "moe/moe_wmma_gguf", "mmq_gguf/mmq_quantize", "mmq_gguf/mmq_instance_q4_0"];
    Workload {
        name: "candle-lib",
        files: names.map(|name| format!("src/{name}.cu")).into(),
        library: true,
        ..candle_ptx()
    }
}

/// mistralrs-quant 0.8.1: eight of the files of its static library.
pub fn mistralrs_library() -> Workload {
    let names = "afq/afq bitsandbytes/dequant blockwise_fp8/blockwise_fp8 gemv/gemv hqq/hqq hqq/hqq_bitpack ops/ops rotary/rotary";
    Workload {
        name: "mistralrs",
        files: names.split(' ').map(|name| format!("kernels/{name}.cu")).collect(),
        tree: download("mistralrs-quant", "0.8.1").join("kernels"),
        includes: vec![],
        flags: vec!["--expt-relaxed-constexpr", "--use_fast_math"],
        library: true,
    }
}

/// llama-cpp-sys-2 0.1.161: some of ggml's files.
pub fn llama() -> Workload {
    let names = ["norm", "rope", "softmax", "convert", "template-instances/mmf-instance-ncols_1"];
    Workload {
        name: "llama",
        files: names.map(|name| format!("ggml/src/ggml-cuda/{name}.cu")).into(),
        tree: download("llama-cpp-sys-2", "0.1.161").join("llama.cpp/ggml"),
        includes: vec!["ggml/include".to_owned(), "ggml/src".to_owned()],
        flags: vec!["--expt-extended-lambda", "--use_fast_math"],
        library: true,
    }
}

impl Workload {
    /// Copies the sources into a project, with an empty program.
    pub fn copy_into(&self, project: &Project) {
        Command::new("cp").arg("-r").arg(&self.tree).arg(&project.dir).outcome().ok();
        let _ = std::fs::remove_file(project.path("src/lib.rs"));
        project.file("src/main.rs", "fn main() {}\n");
    }

    /// A build script's body for cuda-build; `setters` are more calls, such as `.rdc(true)`.
    pub fn script(&self, setters: &str) -> String {
        let includes: String = self.includes.iter().map(|dir| format!(".include({dir:?})")).collect();
        let flags: String = self.flags.iter().map(|flag| format!(".flag({flag:?})")).collect();
        format!(
            "Build::new().files({:?}){includes}{flags}{setters}.{}(\"k\");",
            self.files,
            if self.library { "compile" } else { "embed" }
        )
    }

    /// The same settings, for nvcc.
    pub fn nvcc_args(&self) -> Vec<String> {
        self.includes
            .iter()
            .map(|dir| format!("-I{dir}"))
            .chain(self.flags.iter().chain(&["-std=c++17"]).map(|flag| flag.to_string()))
            .collect()
    }
}
