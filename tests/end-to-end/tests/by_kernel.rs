//! A file that is compiled by kernel has plain nvcc's bytes and messages, and an edit optimises only what it reaches.

use cuda_build::tool::files::matching;
use end_to_end::*;

fn project(name: &str) -> Project {
    let mut project = Project::new(name);
    project
        .set("CUDA_BUILD_BY_KERNEL", "always")
        .set("CUDAHOSTCXX", "g++")
        .set("CUDAFLAGS", "")
        .file("src/main.rs", "fn main() {}");
    project.script(r#"Build::new().file("a.cu").embed("k");"#);
    project
}

/// Builds, checks the image and the messages against plain nvcc's, and gives the reason for the build.
#[track_caller]
fn equals_plain_nvcc(project: &Project) -> String {
    let arch = project.get("CUDAARCHS").display().to_string().replace("-real", "");
    let gencode = format!("-gencode=arch=compute_{arch},code=sm_{arch}");
    let host = project.get("CUDAHOSTCXX");
    let flags = project.get("CUDAFLAGS");
    let args =
        format!("-ccbin {} -std=c++17 -fatbin {gencode} {} a.cu -o plain.fatbin", host.display(), flags.display());
    let plain = || project.nvcc(&args);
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
fn slow_so_they_do_on_every_toolkit() {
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
#[ignore = "too long for the quick run"]
fn so_it_does_through_cmakes_launcher() {
    let project = project("by-kernel-launcher");
    let nvcc = toolkit("").nvcc().to_owned();
    for (source, optimised) in [(THREE.to_owned(), "3 of 3"), (THREE.replace("x + 1", "x + 5"), "1 of 3")] {
        let args = ["-std=c++17", "-arch=sm_80", "-x", "cu", "-c", "a.cu", "-o", "a.o"];
        project.file("a.cu", &source).command(cargo_cuda()).arg(&nvcc).args(args).outcome().ok();
        project.cargo_cuda("cache why a.cu").ok().says(&format!("{optimised} kernels optimised"));
    }
}

/// In each of these, the first kernel gets other code from nvcc if the second is not there.
#[test]
#[ignore = "too long for the quick run"]
fn kernels_that_change_each_others_code_are_still_nvccs() {
    let mut project = project("by-kernel-coupled");
    let constant = "__device__ int f(int* p, int x, int y, int m) { return x + ((m & m) - y); }\n\
        __global__ void a(int* x) { int t = threadIdx.x; x[t] += f(x, t, x[2], 1); }\n\
        __global__ void b(int* x) { int t = threadIdx.x; x[t] += f(x, x[1], 3, x[3]); }\n";
    let address = "extern __shared__ char bytes[];\ntemplate <typename T> __global__ void k(T* x) {\n\
        char* p = bytes + 64; size_t odd = (size_t)p % 16; if (odd) p += 16 - odd; x[threadIdx.x] = ((T*)p)[threadIdx.x]; }\n\
        template __global__ void k(int*);\ntemplate __global__ void k(float*);\n";
    for (arch, source) in [("80-real", constant), ("120-real", address)] {
        assert!(equals_plain_nvcc(project.set("CUDAARCHS", arch).file("a.cu", source)).contains("2 of 2 kernels"));
    }
}

#[test]
#[ignore = "takes minutes"]
fn slow_so_are_those_that_share_a_function_too_large_to_inline() {
    let body: String = (0..20_000).map(|n| format!("asm volatile(\"add.s32 %0, %0, {n};\" : \"+r\"(x));\n")).collect();
    let source = format!(
        "static __device__ int f(int x) {{ {body} return x; }}\n__global__ void a(int* x) {{ *x = f(x[1]); }}\n\
         __global__ void b(int* x) {{ *x = f(2); }}\n__global__ void c(int* x) {{ *x = 3; }}\n"
    );
    let mut project = project("by-kernel-large");
    assert!(equals_plain_nvcc(project.set("CUDAARCHS", "120-real").file("a.cu", &source)).contains("3 of 3 kernels"));
}

#[test]
#[ignore = "too long for the quick run"]
fn line_tables_are_nvccs() {
    let mut project = project("by-kernel-lines");
    let source = format!("{THREE}__global__ void c(int* x) {{\n  *x = helper(x[1]);\n}}\n");
    let why = equals_plain_nvcc(project.set("CUDAFLAGS", "-lineinfo").file("a.cu", &source));
    assert!(why.contains("4 of 4 kernels optimised"), "{why}");
    equals_plain_nvcc(project.file("a.cu", &source.replace("  *x", "    *x")));
}

#[test]
fn a_relocatable_library_is_split_too_and_links() {
    let project = project("by-kernel-library");
    project.script(r#"Build::new().file("a.cu").rdc(true).compile("k");"#).file("src/main.rs", VALUE_MAIN);
    assert_eq!(project.file("a.cu", &format!("{THREE}extern \"C\" int value() {{ return 7; }}")).output(), "7");
    project.cargo_cuda("cache why a.cu").ok().says("3 of 3 kernels optimised");
}

#[test]
#[ignore = "too long for the quick run"]
fn incrementally_an_edit_assembles_only_its_kernel() {
    let mut project = project("by-kernel-incremental");
    let source = format!("__constant__ int k = 2;\n{}", THREE.replace("x + 1", "x + k"));
    project.set("CUDA_BUILD_INCREMENTAL", "1").file("a.cu", &source).built("");
    let edited = project.file("a.cu", &source.replace("x + k", "x - k")).product("k-images/*.fatbin");
    project.cargo_cuda("cache why a.cu").ok().says("1 of 4 slices assembled");
    assert!(edited == project.set("CUDA_BUILD_CACHE", "off").product("k-images/*.fatbin"));
    project.set("CUDA_BUILD_BY_KERNEL", "0").cargo("build").refused_with("incremental_needs_by_kernel");
}

#[test]
fn what_cannot_be_split_is_compiled_whole_and_the_reason_is_given() {
    let project = project("by-kernel-whole");
    project.file("a.cu", THREE).clone().set("CUDAFLAGS", "-G").built("");
    project.cargo_cuda("cache why a.cu").ok().says("compiled whole, as it has debug information");
    project.clone().set("CUDA_BUILD_BY_KERNEL", "maybe").cargo("build").refused_with("bad_switch");
}

#[test]
fn when_it_is_off_no_result_is_used_that_was_made_by_kernel() {
    let mut project = project("by-kernel-apart");
    project.file("a.cu", THREE).built("");
    assert!(project.set("CUDA_BUILD_BY_KERNEL", "0").steps_run("k", "").contains(&"cicc compute_80".to_owned()));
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
    project.unset("CUDA_BUILD_BY_KERNEL").set("CARGO_BUILD_JOBS", "1").file("a.cu", &heavy());
    assert!(equals_plain_nvcc(&project).contains("compiled whole, as spreading it would not pay"));
    let why = equals_plain_nvcc(project.file("a.cu", &heavy().replace("+ 3", "+ 30")));
    assert!(why.contains("1 of 8 kernels optimised"), "{why}");
    project.set("CARGO_BUILD_JOBS", "2").file("a.cu", &heavy().replace("+ 3", "+ 31"));
    assert!(project.steps_run("k", "").contains(&"guess compute_80".to_owned()));
    assert!(equals_plain_nvcc(&project).contains("ptxas sm_80: 2 threads"));
    // The first edit of another kernel needs no shard after the scout either.
    let steps = project.file("a.cu", &heavy().replace("+ 3", "+ 31").replace("+ 5", "+ 50")).steps_run("k", "");
    assert!(steps.contains(&"guess compute_80".to_owned()) && !steps.iter().any(|step| step.starts_with("shard")));
    equals_plain_nvcc(&project);
}

#[test]
#[ignore = "needs CUDA 12.9, 13.0 and 13.5"]
fn ptxas_runs_once_with_threads_for_old_and_new_architectures() {
    let mut project = project("by-kernel-threads");
    // The table makes the module large at little cost.
    let table = (0..60_000).map(|at| format!("{},", at % 251)).collect::<String>();
    let kernel = |name| {
        format!(
            "__global__ void {name}(int* x) {{ __shared__ int s[32]; s[*x] = sum; __syncthreads(); *x = s[1] + table[*x] + c[*x]; }}\n"
        )
    };
    let variables =
        format!("__device__ unsigned char table[] = {{{table}}};\n__device__ int sum;\n__constant__ int c[2];\n");
    project.unset("CUDA_BUILD_BY_KERNEL").file("a.cu", &(variables + &kernel("a") + &kernel("b")));
    for (release, archs) in [("12.9", [86, 120]), ("13.0", [90, 100]), (NEWEST, [75, 120])] {
        for arch in archs {
            let why = equals_plain_nvcc(project.toolkit(release).set("CUDAARCHS", format!("{arch}-real")));
            assert!(why.contains(" threads"), "{release}, sm_{arch}: {why}");
        }
    }
}
