//! `cargo cuda kernels` and `cargo cuda timings`. The numbers are those that plain `ptxas -v` prints.

use end_to_end::*;
use serde_json::Value;

const SOURCE: &str = "__global__ void tiny(int* x) { __shared__ int s[100]; s[x[1]] = 1; __syncthreads(); *x = s[x[2]]; }\n\
    template <int N> __global__ void __launch_bounds__(1024, 2) hungry(volatile float* x) { float v[N];\n\
    _Pragma(\"unroll\") for (int i = 0; i < N; i++) v[i] = x[i];\n\
    _Pragma(\"unroll\") for (int i = 0; i < N; i++) x[i] = v[N - 1 - i]; }\n\
    template __global__ void hungry<SIZE>(volatile float*);\n\
    __global__ void table(int* x) { int t[32]; for (int i = 0; i < 32; i++) t[i] = x[i]; *x = t[x[33]]; }\n\
    extern \"C\" int value() { return 1; }\n";

fn source(size: u32) -> String {
    SOURCE.replace("SIZE", &size.to_string())
}

#[track_caller]
fn equals_ptxas(project: &Project, arch: &str, flags: &str) {
    let report = project.nvcc(&format!("-cubin -arch=sm_{arch} -Xptxas -v {flags} a.cu -o a.cubin")).ok().stderr;
    let json: Value =
        serde_json::from_str(&project.cargo_cuda(&format!("kernels --json --arch {arch}")).ok().stdout).unwrap();
    let kernels = json["kernels"].as_array().unwrap();
    assert_eq!(kernels.len(), 3, "{json}");
    for kernel in kernels {
        let own = report
            .split("Compiling entry function '")
            .find(|part| part.starts_with(kernel["symbol"].as_str().unwrap()))
            .unwrap();
        let before = |words: &str| {
            own.split_once(words).map_or(0, |(text, _)| text.split_whitespace().last().unwrap().parse().unwrap())
        };
        let expected = [" registers", " bytes spill stores", " bytes stack frame", " bytes smem"].map(before).map(Some);
        assert_eq!(
            ["registers", "spills", "stack", "shared"].map(|name| kernel[name].as_u64()),
            expected,
            "{kernel}\n{own}"
        );
    }
}

#[test]
fn kernels_shows_the_last_build_and_checks_a_baseline() {
    let project = Project::new("kernel-view");
    project.file("a.cu", &source(64)).script(r#"Build::new().file("a.cu").compile("k");"#);
    project.cargo_cuda("kernels").refused_with("no_recorded_build");
    project.built("");
    project.clean().built("");
    equals_ptxas(&project, "80", "");
    project
        .cargo_cuda("timings")
        .ok()
        .says("hungry<64> of a.cu")
        .says("sm_80")
        .says("Critical path")
        .says("host compile");
    project.cargo_cuda("kernels TINY --ptx").ok().says(".entry _Z4tinyPi(").says("bar.sync");
    project.cargo_cuda("kernels t --ptx").failed().says("2 kernels match");

    let baseline = project.cargo_cuda("kernels --json").ok().stdout;
    project
        .file("base.json", &format!("\u{feff}{}", baseline.replace('\n', "\r\n")))
        .cargo_cuda("kernels --check base.json")
        .ok();
    project.file("a.cu", &source(65).replace("100", "110")).built("");
    project.cargo_cuda("kernels").ok().says("440 (+40)").says("hungry<65> (new)").says("removed: hungry<64>");
    project.cargo_cuda("kernels --check base.json").refused_with("past_the_baseline");
    project.file("base.json", &baseline.replace("\"format\": 1", "\"format\": 2"));
    project.cargo_cuda("kernels --check base.json").failed().says("it has format 2");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_so_it_does_for_embedded_kernels_of_old_and_new_toolkits_and_for_cmake() {
    let mut project = Project::new("kernel-view-kinds");
    project.set("CUDAHOSTCXX", "g++-11").file("a.cu", &source(64)).file("src/main.rs", "fn main() {}");
    project.script(r#"Build::new().file("a.cu").compress(true).embed("k");"#);
    for (release, arch) in [("11.8", "70"), ("12.4", "90a"), (NEWEST, "120"), ("13.0", "90")] {
        project.toolkit(release).set("CUDAARCHS", arch).built("");
        equals_ptxas(&project, arch, "-ccbin g++-11");
    }
    project.cargo_cuda("kernels tiny --sass").ok().says("BAR.SYNC");

    project.script(r#"Build::new().file("a.cu").rdc(true).embed("linked");"#).built("");
    equals_ptxas(&project, "90", "-rdc=true");
    project
        .file("CMakeLists.txt", "cmake_minimum_required(VERSION 3.22)\nproject(k CUDA)\nadd_library(k STATIC a.cu)\n");
    project.manifest("cmake", "").script(r#"CMake::new(".").target("k").build();"#).built("");
    equals_ptxas(&project, "90", "");
    project.cargo_cuda("kernels").ok().says("a.cu [k]");
}

#[test]
fn a_library_and_embedded_kernels_of_one_name_are_both_shown() {
    let project = Project::new("kernel-view-one-name");
    project.file("a.cu", "__global__ void linked() {}").file("b.cu", "__global__ void embedded() {}");
    let script = r#"Build::new().file("a.cu").compile("k"); Build::new().file("b.cu").embed("k");"#;
    project.file("src/main.rs", "fn main() {}").script(script).cargo("build").ok();
    project.cargo_cuda("kernels").ok().says("linked").says("embedded");
}
