//! clang as the CUDA compiler, LLVM passes, and clang's tools.

use end_to_end::*;

fn matrix_mul(project: &Project) {
    for name in ["matrix_mul.cu", "machine.cuh"] {
        project.file(name, &std::fs::read_to_string(repository().join("examples/matrix-mul/cuda").join(name)).unwrap());
    }
    project.file("src/main.rs", "fn main() {}");
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_clang_that_works_is_chosen_for_libraries_and_images() {
    for release in ["12.9", "13.0"] {
        let mut project = Project::with_value("clang-builds", 0);
        project
            .toolkit(release)
            .file("include/value.h", "#define VALUE __clang_major__\n")
            .file("b.cu", "__device__ int other() { return 1; }\n");
        project.file("c.cu", "__device__ int other();\n__global__ void k(int* x) { *x = other(); }\n");
        project
            .command("clang++-22")
            .args(["-c", "b.cu", "--cuda-gpu-arch=sm_80"])
            .arg(format!("--cuda-path={}", project.get("CUDA_PATH").display()))
            .outcome()
            .failed();
        project.script(
            r#"let mut b = Build::new(); b.compiler(Compiler::Clang).file("cuda/a.cu").include("include").embed("k");
            b.files(["b.cu", "c.cu"]).rdc(true).compile("a");"#,
        );
        assert_eq!(project.output(), "22");
        assert_eq!(project.steps_run("a", "--release"), [""; 0]);
        assert_eq!(project.unset("CUDAARCHS").value(3).output(), "3");
    }
    Project::with_value("clang-too-old", 0)
        .toolkit("13.0")
        .set("CUDAHOSTCXX", "clang++-14")
        .script(r#"Build::new().compiler(Compiler::Clang).file("cuda/a.cu").compile("a");"#)
        .cargo("build")
        .refused_with("clang_too_old");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_a_pass_runs_over_either_side_or_both() {
    let mut project = Project::new("passes");
    matrix_mul(&project);
    project.toolkit("12.9");
    // The plain way: nvcc's C++ output, given to clang.
    project.nvcc("--cuda matrix_mul.cu -o plain.ii").ok();
    project.command("clang++-19").args(["-c", "plain.ii"]).outcome().failed();

    let source = std::fs::read_to_string(repository().join("examples/llvm-pass/pass/announce.cpp")).unwrap();
    let make_plugin = |source: &str| {
        project
            .file("pass.cpp", source)
            .command("sh")
            .args(["-c", "c++ -shared -fPIC -w pass.cpp -o pass.so $(llvm-config-19 --cxxflags --ldflags --libs)"])
            .outcome()
            .ok()
    };
    make_plugin(&source);
    let effects = |setters: &str| {
        project.script(&format!(r#"Build::new().file("matrix_mul.cu"){setters}.compile("a");"#));
        let archive = String::from_utf8_lossy(&project.product("liba.a")).into_owned();
        ["the host calls matrix_mul", "the GPU runs", "edited"].map(|text| archive.contains(text))
    };
    assert_eq!(effects(r#".compiler(Compiler::Clang).pass_plugin("pass.so")"#), [true, true, false]);
    assert_eq!(
        effects(r#".compiler(Compiler::Clang).pass_plugin_for("pass.so", PassTarget::Device)"#),
        [false, true, false]
    );
    assert_eq!(effects(r#".pass_plugin("pass.so")"#), [true, false, false]);
    make_plugin(&source.replace("pass: the host", "edited: the host"));
    assert!(String::from_utf8_lossy(&project.product("liba.a")).contains("edited"));
    project.set("CUDAHOSTCXX", "clang++-14").cargo("build").refused_with("plugin_of_another_llvm");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_clangs_tools_accept_the_compile_database() {
    for release in ["12.9", "13.0"] {
        let mut project = Project::new("clang-tools");
        matrix_mul(&project);
        project.toolkit(release).unset("CUDAARCHS").file(
            "reduce.cu",
            "#include <cmath>\n#include <cuda_fp16.h>\n#include <cub/block/block_reduce.cuh>\n__global__ void reduce(__half* x) {\n\
             using Reduce = cub::BlockReduce<float, SIZE>;\n__shared__ Reduce::TempStorage s;\n*x = __float2half(std::sqrt(Reduce(s).Sum(__half2float(x[threadIdx.x]))));\n}\n",
        );
        project
            .command("clang-query-22")
            .args(["-c", "match functionDecl()", "reduce.cu", "--"])
            .outcome()
            .says("error");
        project.script(r#"let mut b = Build::new(); b.archs("90").flag("--expt-relaxed-constexpr"); b.clone().file("matrix_mul.cu").compile("a"); b.file("reduce.cu").define("SIZE", "64").embed("k");"#);
        project.built("");
        project.cargo_cuda("compile-commands --link").ok();
        let database = || std::fs::read_to_string(project.path("compile_commands.json")).unwrap();
        let before = database();
        project.built("--release");
        assert_eq!(database(), before);

        for (file, kernel) in [("matrix_mul.cu", "void matrixMul("), ("reduce.cu", "void reduce(")] {
            project
                .command("clangd-22")
                .arg(format!("--check={file}"))
                .arg("--check-locations=false")
                .outcome()
                .ok()
                .says(" 0 errors");
            let tidy = project
                .command("clang-tidy-22")
                .args(["-p", ".", "--checks=bugprone-use-after-move", file])
                .outcome()
                .ok();
            let matcher = "match functionDecl(hasAttr(\"attr::CUDAGlobal\"), isExpansionInMainFile())";
            let query = project
                .command("clang-query-22")
                .args(["-p", ".", "-c", matcher, file])
                .outcome()
                .ok()
                .says(kernel)
                .says("1 match.");
            assert!(
                !format!("{}{}{}", tidy.stdout, tidy.stderr, query.stderr).contains("error"),
                "{}{}",
                tidy.stdout,
                query.stderr
            );
        }
    }
}
