//! A file that is compiled by kernel has plain nvcc's bytes and messages, and an edit optimises only what it reaches.

use cuda_build::tool::files::matching;
use end_to_end::*;

fn project(name: &str) -> Project {
    let mut project = Project::new(name);
    project.set("CUDA_BUILD_BY_KERNEL", "always").set("CUDAHOSTCXX", "g++").file("src/main.rs", "fn main() {}");
    project.manifest("by-kernel", "").script(r#"Build::new().file("a.cu").embed("k");"#);
    project
}

/// Builds, checks the image and the messages against plain nvcc's, and gives the reason for the build.
#[track_caller]
fn equals_plain_nvcc(project: &Project) -> String {
    let arch = project.get("CUDAARCHS").display().to_string().replace("-real", "");
    let gencode = format!("-gencode=arch=compute_{arch},code=sm_{arch}");
    let host = project.get("CUDAHOSTCXX");
    let plain =
        || project.nvcc(&format!("-ccbin {} -std=c++17 -fatbin {gencode} a.cu -o plain.fatbin", host.display()));
    let (plain, ours) = std::thread::scope(|scope| {
        let plain = scope.spawn(plain);
        let ours = project.cargo("build").ok();
        (plain.join().unwrap().ok(), ours)
    });
    let why = project.cargo_cuda("cache why a.cu").ok().stdout;
    let image = matching(&project.built(""), "k-images/a_cu-*.fatbin").remove(0);
    let is_same = without_module_ids(&image, "a") == without_module_ids(&project.path("plain.fatbin"), "a");
    assert!(is_same, "{} differs: {why}", image.display());
    for line in plain.stderr.lines().filter(|line| !line.starts_with("Remark") && !line.contains("_INTERNAL_")) {
        assert!(ours.stderr.contains(line.trim_end()), "{line:?} is not in {}", ours.stderr);
    }
    assert!(!ours.stderr.contains("__cuda_build"), "{}", ours.stderr);
    why
}

fn random_edits(project: &Project, seed: u64, edits: usize) {
    let parts: Vec<Vec<&str>> = include_str!("../kernels/varied.cu")
        .split(['«', '»'])
        .enumerate()
        .map(|(at, part)| if at % 2 == 1 { part.split('|').collect() } else { vec![part] })
        .collect();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut chosen: Vec<usize> = parts.iter().map(|choices| random.usize(..choices.len())).collect();
    let mut whole = Vec::new();
    for _ in 0..=edits {
        project.file("a.cu", &parts.iter().zip(&chosen).map(|(choices, at)| choices[*at]).collect::<String>());
        whole.extend(Some(equals_plain_nvcc(project)).filter(|why| why.contains("compiled whole")));
        let at = random.usize(..parts.len() / 2) * 2 + 1;
        chosen[at] = (chosen[at] + random.usize(1..parts[at].len())) % parts[at].len();
    }
    assert!(whole.len() <= edits / 2, "{whole:#?}");
}

#[test]
fn random_edits_give_plain_nvccs_image() {
    random_edits(&project("by-kernel-random"), 1, 3);
}

fn on_every_toolkit(name: &str, edits: usize) {
    let cases = [("11.8", "70"), ("12.1", "90"), ("12.4", "80"), ("12.9", "120"), ("13.0", "75"), (NEWEST, "100")];
    for (seed, (release, arch)) in cases.into_iter().enumerate() {
        let mut project = project(name);
        project.toolkit(release).set("CUDAARCHS", format!("{arch}-real")).set("CUDAHOSTCXX", "g++-11");
        random_edits(&project, (edits + seed) as u64, edits);
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn so_they_do_on_every_toolkit() {
    on_every_toolkit("by-kernel-toolkits", 2);
}

#[test]
#[ignore = "needs .ci/setup, and takes minutes"]
fn slow_so_do_many_on_every_toolkit() {
    on_every_toolkit("by-kernel-many", 40);
}

const THREE: &str = "__device__ int helper(int x) { return x + 1; }\n__global__ void a(int* x) { *x = helper(*x); }\n\
    template <int N> __global__ void b(int* x) { *x = N * 10; }\nvoid host() { b<2><<<1, 1>>>(0); b<3><<<1, 1>>>(0); }\n";

#[test]
fn an_edit_optimises_only_the_kernels_that_it_reaches() {
    let (project, mut source) = (project("by-kernel-reach"), THREE.to_owned());
    for (from, to, optimised) in [
        ("", "", "3 of 3"),
        ("x + 1", "x + 5", "1 of 3"),
        ("b<3>", "b<4>", "1 of 3"),
        ("N * 10", "N * 11", "2 of 3"),
        ("void host() {", "\n\nvoid host() { int unused;", "0 of 3"),
    ] {
        source = source.replacen(from, to, 1);
        let why = equals_plain_nvcc(project.file("a.cu", &source));
        assert!(why.contains(&format!("{optimised} kernels optimised")), "{to}: {why}");
    }
    let failed = project.file("a.cu", &source.replace("*x = helper", "*x = missing")).cargo("build").failed();
    assert!(!failed.says("a.cu(2): error").stderr.contains("__cuda_build"));
}

#[test]
fn what_cannot_be_split_is_compiled_whole_and_the_reason_is_given() {
    let project = project("by-kernel-whole");
    project.file("a.cu", THREE).clone().set("CUDAFLAGS", "-G").built("");
    project.cargo_cuda("cache why a.cu").ok().says("compiled whole, as its code records source positions");
    project.clone().set("CUDA_BUILD_BY_KERNEL", "yes").cargo("build").refused_with("bad_by_kernel");
    project.manifest("", "").cargo("build").refused_with("by_kernel_feature");
}

#[test]
fn a_plain_build_never_gets_a_result_that_was_made_by_kernel() {
    let mut project = project("by-kernel-apart");
    project.file("a.cu", THREE).built("");
    assert!(project.unset("CUDA_BUILD_BY_KERNEL").steps_run("k", "").contains(&"cicc compute_80".to_owned()));
}

/// Kernels that take the optimiser seconds.
fn heavy() -> String {
    let kernel = |n| {
        format!(
            "__global__ void k{n}(float* x) {{\n#pragma unroll\nfor (int i = 0; i < 60; i++) x[i] = sinf(x[i + {n}]); }}\n"
        )
    };
    (1..9).map(kernel).collect()
}

#[test]
#[ignore = "takes half a minute"]
fn a_heavy_file_on_one_core_is_compiled_whole_and_fills_the_cache_and_ptxas_gets_idle_cores() {
    let mut project = project("by-kernel-heavy");
    project.set("CUDA_BUILD_BY_KERNEL", "1").set("CARGO_BUILD_JOBS", "1").file("a.cu", &heavy());
    assert!(equals_plain_nvcc(&project).contains("compiled whole, as spreading it would not pay"));
    let why = equals_plain_nvcc(project.file("a.cu", &heavy().replace("+ 3", "+ 30")));
    assert!(why.contains("1 of 8 kernels optimised"), "{why}");
    project.set("CARGO_BUILD_JOBS", "2").file("a.cu", &heavy().replace("+ 3", "+ 31")).built("");
    project.cargo_cuda("cache why a.cu").ok().says("ptxas sm_80: 2 threads");
}
