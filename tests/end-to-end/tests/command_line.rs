//! `cargo cuda`.

use cuda_build::tool::files::matching;
use end_to_end::*;
use serde_json::Value;

#[test]
#[ignore = "too long for the quick run"]
fn doctor_reports_the_builds_decision_and_each_problem() {
    let mut project = Project::new("doctor");
    project.file("stubs/libcuda.so", "").program(
        "bin/nvidia-smi",
        "case $1 in '') echo '| CUDA Version: 11.0 |' ;; *) echo '8.6, 450.80, Some GPU' ;; esac",
    );
    let (bin, stubs) = (project.path("bin"), project.path("stubs"));
    project.first_on_path(bin).set("LD_LIBRARY_PATH", stubs).unset("CUDAARCHS");
    let report: Value = serde_json::from_str(&project.cargo_cuda("doctor --json").ok().stdout).unwrap();
    assert_eq!(
        (&report["toolkits"][0]["chosen"], &report["toolkits"][0]["note"]),
        (&true.into(), &"from CUDA_PATH".into())
    );
    assert_eq!(
        (&report["gpus"][0], &report["architectures"]),
        (&"Some GPU (sm_86)".into(), &"sm_86: the local GPUs".into())
    );
    assert!(report["host_compilers"].as_array().unwrap().iter().any(|compiler| compiler["chosen"] == true));

    project.file("old/cuda.h", "#define CUDA_VERSION 10020\n");
    let text = project
        .set("CPATH", "old")
        .cargo_cuda("doctor")
        .failed()
        .says("puts the driver's stub on the loader's path")
        .says("holds the headers of CUDA 10.2")
        .says("will not run on this driver\nhelp: update the driver, or use `cargo cuda +11.0`");
    assert!(!text.says("features = [\"cuda-1").stdout.contains('\x1b'));
}

#[test]
#[ignore = "too long for the quick run"]
fn a_build_shows_progress_and_the_cache_explains_it() {
    let mut project = Project::with_value("progress", 1);
    project.cargo_cuda("build").ok().says("CUDA progress-a: 1/1 files, 0 from the cache");
    project.cargo_cuda("cache why a.cu").ok().says("first build");
    project.cargo_cuda("build --release").ok().says("1/1 files, 1 from the cache");
    project.cargo_cuda("cache").ok().says("50% (1 of the last 2 sources)");
    assert_eq!(project.value(2).cargo_cuda("run -q").ok().stdout, "2\n");
    project.cargo_cuda("cache why cuda/a.cu").ok().says("include/value.h changed");
    project.set("CUDAARCHS", "86-real").cargo_cuda("build").ok();
    project.cargo_cuda("cache why").ok().says("the architectures changed from [sm_80] to [sm_86]");
    project.cargo_cuda("completions bash").ok().says("uninstall");
}

#[test]
fn a_new_project_builds_and_a_changed_kernel_breaks_its_caller() {
    let outside = tempfile::tempdir().unwrap();
    let mut project = Project::at("from-template", outside.path().join("parent"));
    project.cargo_cuda("new ../from-template").ok();

    project.dir = outside.path().join("from-template");
    project.cargo_cuda("run").ok().says("built with CUDA");
    project.cargo("test").ok().says("1 passed; 0 failed; 1 ignored");
    let kernel = std::fs::read_to_string(project.path("kernels/saxpy.cu")).unwrap();
    project
        .file("kernels/saxpy.cu", &kernel.replace("const float* x", "const double* x"))
        .cargo("build")
        .failed()
        .says("is not a device buffer of `f64`");
}

#[test]
fn a_record_of_format_1_is_read_and_a_later_one_is_left_alone() {
    let mut project = Project::new("stored-records");
    let (home, real) = (project.path("home"), toolkit(""));
    let dir = format!("home/toolkits/{}", real.release());
    project
        .set("CUDA_BUILD_HOME", &home)
        .unset("CUDA_PATH")
        .program(&format!("{dir}/packages-abcdef/nvcc"), &format!("exec {:?} \"$@\"", real.nvcc()));
    let record = r#"{"format": 1, "client": "pip", "prefix": "packages-abcdef", "nvcc": "packages-abcdef/nvcc", "host_compiler": null, "components": ["cupti"]}"#;
    project.file(&format!("{dir}/install.json"), record).file(&format!("{dir}/notes.txt"), "mine");
    let install = cuda_build::tool::Install::read(&project.path(&dir)).unwrap().unwrap();
    assert_eq!(
        (install.nvcc, install.components),
        (project.path(&format!("{dir}/packages-abcdef/nvcc")), vec!["cupti".to_owned()])
    );

    project
        .file("home/toolkits/99.0/install.json", r#"{"format": 2}"#)
        .cargo_cuda("uninstall 99.0")
        .refused_with("record_too_new");
    project.cargo_cuda(&format!("uninstall {}", real.release())).ok();
    assert_eq!(matching(&project.path(&dir), "*"), [project.path(&format!("{dir}/notes.txt"))]);
    project.cargo_cuda("uninstall 12.0").refused_with("not_installed");
    project
        .set("PATH", "/nowhere")
        .set("MAMBA_EXE", "")
        .set("CONDA_EXE", "")
        .cargo_cuda("install 13.0")
        .refused_with("no_client");
}

#[test]
#[ignore = "downloads toolkits"]
fn interrupted_and_simultaneous_installs_end_with_one_whole_toolkit() {
    let mut project = Project::with_value("installs", 0);
    let home = project.path("home");
    project.set("CUDA_BUILD_HOME", &home).unset("CUDA_PATH").set("PIP_REQUIRE_VIRTUALENV", "true").file(
        "include/value.h",
        "#include <cuda_profiler_api.h>\n#include <nvtx3/nvToolsExt.h>\n#define VALUE __CUDACC_VER_MAJOR__\n",
    );
    // A client that dies with half of the files in place.
    project.program("bin/python3", "case $* in *--version) exit ;; esac\nwhile [ \"$1\" != --target ]; do shift; done\nmkdir -p \"$2/nvidia/cu13/bin\"; touch \"$2/nvidia/cu13/bin/nvcc\"; kill -9 $PPID");
    project.clone().first_on_path(project.path("bin")).cargo_cuda("install 13.0").failed();
    assert!(!project.cargo_cuda("list").ok().stdout.contains("installed"));

    let printed = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| project.cargo_cuda("run").ok())).map(|run| run.join().unwrap())
    });
    assert_eq!(printed.iter().filter(|run| run.stderr.contains("NVIDIA CUDA Toolkit licence")).count(), 1);
    assert!(printed.iter().all(|run| run.stdout == "13\n"));
    assert_eq!(matching(&home, "toolkits/13.0/packages-*").len(), 1);
    let first = matching(&home, "toolkits/13.0/packages-*/cuda").remove(0);
    project.cargo_cuda("install 13.0 --with CUPTI").ok();
    assert_eq!(project.clone().set("CUDA_PATH", first).output(), "13");
    project.cargo_cuda("list").ok().says("installed +profiler +nvtx +cupti");
    assert_eq!(project.output(), "13");
    project.cargo_cuda("uninstall 13.0").ok();
    assert!(matching(&home, "toolkits/*").is_empty());
}

#[test]
#[ignore = "downloads toolkits"]
fn a_host_compiler_is_installed_when_none_works() {
    let mut project = Project::new("install-compiler");
    let conda = cuda_build::tool::Env::current().which("micromamba").unwrap();
    project.program("bin/micromamba", &format!("PATH=/usr/bin:/bin exec {conda:?} \"$@\""));
    let (home, path) =
        (project.path("home"), format!("{}:{}", project.path("bin").display(), tool("gcc-14/bin").display()));
    project
        .set("CUDA_BUILD_HOME", home)
        .set("PATH", path)
        .unset("CUDA_PATH")
        .cargo_cuda("install 12.1")
        .ok()
        .says("GCC 12 or older");
    project.cargo_cuda("doctor").ok().says("* GCC 12");
    project.cargo_cuda("uninstall 12.1").ok();
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_plus_version_wins_over_variables_and_those_over_the_pin() {
    let mut project = Project::with_value("pinned", 0);
    project
        .manifest("", "[package.metadata.cuda]\nversion = \"12.1\"")
        .file("include/value.h", "#define VALUE __CUDACC_VER_MINOR__\n");
    assert_eq!(project.toolkit("13.0").cargo_cuda("run").ok().stdout, "0\n");
    assert_eq!(project.cargo_cuda("+12.9 run").ok().stdout, "9\n");
    assert_eq!(project.unset("CUDA_PATH").cargo_cuda("run").ok().stdout, "1\n");
    project.manifest("", "[package.metadata.cuda]\nversion = 12.1").cargo_cuda("run").refused_with("bad_pin");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_the_matrix_tells_passed_failed_and_not_run_apart_also_from_a_bundle() {
    let project = Project::new("matrix");
    project.script(r#"Build::new().file("a.cu").link(Library::Cupti).compile("a");"#);
    project.file("a.cu", "#include <cupti.h>\nextern \"C\" int value() { uint32_t v; return cuptiGetVersion(&v) + __CUDACC_VER_MAJOR__; }\n");
    project.file("src/main.rs", &format!("{VALUE_MAIN}#[test] fn is_twelve() {{ assert_eq!(value(), 12); }}"));
    let cells = "matrix --cuda 12.1,13.0 --host g++-12,clang++-19";
    let expected = "| CUDA | Host compiler | Result | Detail |\n| --- | --- | --- | --- |\n\
        | 12.1 | GCC 12.2 | passed | 1 passed, 0 failed, 0 ignored |\n| 12.1 | clang++-19 | not run | refused: this toolkit accepts Clang up to 15 |\n\
        | 13.0 | GCC 12.2 | FAILED | 0 passed, 1 failed, 0 ignored; is_twelve |\n| 13.0 | Clang 19.1 | FAILED | 0 passed, 1 failed, 0 ignored; is_twelve |\n";
    assert_eq!(project.cargo_cuda(&format!("{cells} --format markdown test")).failed().stdout, expected);

    project.cargo_cuda(&format!("{cells} --bundle bundle.tar.gz test")).ok();
    project.command("tar").args(["-xzf", "bundle.tar.gz"]).outcome().ok();
    let run = |format| {
        project
            .command(project.path("cuda-bundle/run"))
            .env_clear()
            .env("PATH", "/usr/bin")
            .args(["--format", format])
            .outcome()
            .failed()
            .stdout
    };
    assert_eq!(run("markdown"), expected);
    assert_eq!(serde_json::from_str::<Value>(&run("json")).unwrap()[1]["outcome"], "not_run");
}
