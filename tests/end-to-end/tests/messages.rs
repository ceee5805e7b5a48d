//! Each mistake is named, with its remedy. Messages that belong to one behaviour are tested with it.

use end_to_end::*;
use std::os::unix::fs::symlink;

#[test]
fn each_mistake_in_the_script_is_named() {
    let project = Project::new("script-mistakes");
    project.file("a.cu", "").file("a.cuh", "").file("b.cpp", "");
    std::fs::File::create(project.path("huge.cu")).unwrap().set_len(300 << 20).unwrap();
    for (name, call) in [
        ("missing_source", r#"file("b.cu").compile("a")"#),
        ("header_as_source", r#"file("a.cuh").compile("a")"#),
        ("empty_glob", r#"glob("src/*.cu").embed("a")"#),
        ("bad_name", r#"file("a.cu").compile("../liba.a")"#),
        ("host_source_embedded", r#"file("b.cpp").embed("a")"#),
        ("launchers_feature", r#"file("a.cu").launchers(true).embed("a")"#),
        ("unknown_flag", r#"file("a.cu").flag("--no-such-flag").embed("a")"#),
        ("line_break", r#"file("a.cu").define("A", "1\n#include <x>").embed("a")"#),
        ("unused_limit", r#"file("a.cu").limit_archs("hoper.cu", "90a").embed("a")"#),
        ("source_too_large", r#"file("huge.cu").embed("a")"#),
        ("too_many_sources", r#"files((0..30000).map(|i| format!("{i}.cu"))).embed("a")"#),
        ("missing_library", r#"file("a.cu").link(Library::Cusolver).compile("a")"#),
        ("no_sources", r#"file("a.cu").exclude("*.cu").compile("a")"#),
        ("control_character_in_name", r#"file("a\nb.cu").compile("a")"#),
        ("bad_pattern", r#"glob("k/***.cu").compile("a")"#),
        ("bad_limit", r#"file("a.cu").limit_archs("a.cu", "Hopper").embed("a")"#),
        ("bad_requirement", r#"file("a.cu").require("12 or 13").embed("a")"#),
        ("launchers_for_library", r#"file("a.cu").launchers(true).compile("a")"#),
        ("nvrtc_for_library", r#"file("a.cu").compiler(Compiler::Nvrtc).compile("a")"#),
        ("nvrtc_for_host_source", r#"file("b.cpp").compiler(Compiler::Nvrtc).compile("a")"#),
        ("device_pass_with_nvcc", r#"file("a.cu").pass_plugin_for("a.cu", PassTarget::Device).compile("a")"#),
        ("lto_with_clang", r#"file("a.cu").compiler(Compiler::Clang).lto(true).compile("a")"#),
        ("missing_plugin", r#"file("a.cu").pass_plugin("pass.so").compile("a")"#),
        ("trade_with_clang", r#"file("a.cu").compiler(Compiler::Clang).fast_compile(true).compile("a")"#),
    ] {
        project.script(&format!("Build::new().{call};")).cargo("build").refused_with(name);
    }
}

#[test]
fn each_bad_variable_is_named() {
    let project = Project::with_value("bad-variables", 1);
    project.script(r#"Build::new().file("cuda/a.cu").include("include").rdc(true).compile("a");"#);
    for (name, variable, value) in [
        ("nvcc_with_flags", "CUDACXX", "nvcc -O3"),
        ("unclosed_quote", "CUDAFLAGS", "-DA=\"b"),
        ("bad_cache_size", "CUDA_BUILD_CACHE_SIZE", "10"),
        ("not_a_compiler", "CUDAHOSTCXX", "/bin/true"),
        ("rdc_without_machine_code", "CUDAARCHS", "80-virtual"),
        ("failing_archiver", "AR", "false"),
        ("missing_archiver", "AR", "no-such-ar"),
        ("compiler_not_runnable", "CUDACXX", "./Cargo.toml"),
    ] {
        project.clone().set(variable, value).cargo("build").refused_with(name);
    }
    project.command(project.build_script()).env_remove("OUT_DIR").outcome().refused_with("outside_build_script");
}

#[test]
fn a_compiler_that_cannot_serve_is_named() {
    let project = Project::with_value("unfit-compilers", 1);
    for (name, body) in [
        (
            "compiler_without_cxx",
            "case $* in *-dM*) echo 'cannot execute cc1plus' >&2; exit 1 ;; esac\nexec g++ \"$@\"",
        ),
        ("compiler_for_another_processor", "exec g++ -U__x86_64__ -U__aarch64__ \"$@\""),
    ] {
        let compiler = project.program(&format!("{name}/g++"), body);
        project.clone().set("CUDAHOSTCXX", compiler).cargo("build").refused_with(name);
    }
}

#[test]
#[ignore = "too long for the quick run"]
fn each_lack_of_bindings_is_named() {
    let mut project = Project::new("bindings-mistakes");
    project.manifest("bindgen", "").script(r#"Build::new().bindings("api.h", "api");"#);
    project.cargo("build").refused_with("missing_header");
    let script = project.file("api.h", "int f(void);").file("src/main.rs", "fn main() {}").build_script();
    project
        .set("PATH", "/nowhere")
        .command(script)
        .env("OUT_DIR", &project.dir)
        .outcome()
        .refused_with("no_compiler_for_bindings");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_bundle_that_cannot_be_made_is_named() {
    let mut project = Project::new("bad-bundles");
    let bundle = |name| format!("matrix --cuda {} --bundle {name} test", toolkit("").release());
    project
        .script("")
        .file("src/main.rs", "fn main() {}\n#[test] fn large() { std::hint::black_box(include_bytes!(\"data\")); }");
    std::fs::File::create(project.path("src/data")).unwrap().set_len(50_000_000).unwrap();
    project.cargo_cuda(&bundle("b.tar")).refused_with("bundle_too_large");
    project.set("XZ_OPT", "--no-such-option").cargo_cuda(&bundle("b.tar.xz")).refused_with("bundle_not_packed");
    assert!(!project.path("b.tar").exists() && !project.path("b.tar.xz").exists());
}

#[test]
#[ignore = "needs .ci/setup"]
fn each_fault_of_a_toolkit_is_named() {
    let (project, real) = (Project::new("faulty-toolkits"), toolkit("13.0"));
    project.script(r#"Build::new().file("a.cu").compiler(Compiler::Nvrtc).embed("a");"#).file("a.cu", "");
    for (name, answer) in
        [("toolkit_too_old", "--version) echo 'release 11.2, V11.2.152'"), ("no_architectures", "--help) :")]
    {
        let nvcc = project.program(name, &format!("case $1 in {answer} ;; *) exec {:?} \"$@\" ;; esac", real.nvcc()));
        project.clone().set("CUDACXX", nvcc).cargo("build").refused_with(name);
    }
    for (name, libraries) in
        [("runtime_of_another_release", "libcudart.so.12"), ("no_shared_nvrtc", "libnvrtc_static.a")]
    {
        relocated(&real, &project.path(name), "lib");
        std::fs::remove_file(project.path(name).join("include")).unwrap();
        mirror(&real.root().join("include"), &project.path(name).join("include"), "none");
        project.file(&format!("{name}/lib/{libraries}"), "");
        project.clone().set("CUDA_PATH", project.path(name)).cargo("build").refused_with(name);
    }
    relocated(&real, &project.path("no-ptxas"), "bin/ptxas");
    project.clone().set("CUDA_PATH", project.path("no-ptxas")).cargo("build").refused_with("missing_part");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_missing_part_of_a_cmake_build_is_named() {
    let mut project = Project::new("cmake-mistakes");
    project.manifest("cmake", "").script(r#"CMake::new("native").build();"#);
    project.cargo("build").refused_with("no_cmake_lists");
    project
        .set("CMAKE", "no-such-cmake")
        .file("native/CMakeLists.txt", "")
        .cargo("build")
        .refused_with("missing_cmake");
    project.set("CMAKE", "true").cargo("build").refused_with("cmake_without_reply");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_source_that_never_rests_is_named() {
    let mut project = Project::with_value("restless-source", 1);
    let compiler = project.program("bin/g++", "case \"$*\" in *a.cu*) touch include/value.h ;; esac\nexec g++ \"$@\"");
    project.set("CUDAHOSTCXX", compiler).cargo("build").refused_with("keeps_changing");
}

#[test]
fn a_gpu_that_is_too_old_gets_a_warning() {
    let mut project = Project::new("unwise");
    project.program("bin/nvidia-smi", "echo '3.0, 470.1, Old GPU'; echo '8.6, 470.1, New GPU'");
    let (bin, target) = (project.path("bin"), project.path("target"));
    project
        .script(r#"Build::new().glob("*.cu").compile("a");"#)
        .file("a.cu", &format!("#define VALUE 1\n{VALUE_SOURCE}"));
    let script = project.build_script();
    std::fs::create_dir(&target).unwrap();
    project.unset("CUDAARCHS").first_on_path(bin).set("OUT_DIR", target).set("CARGO_CFG_TARGET_ARCH", "x86_64");
    project
        .command(script)
        .outcome()
        .ok()
        .says("warning=Old GPU (sm_30) is too old for this CUDA toolkit, so nothing is built for it\n");
}

#[test]
#[ignore = "too long for the quick run"]
fn each_mistake_on_the_command_line_is_named() {
    let mut project = Project::with_value("command-mistakes", 1);
    let home = project.path("home");
    project.set("CUDA_BUILD_HOME", home).file("home/toolkits/12.5/install.json", "{");
    for (name, args) in [
        ("not_a_release", "+latest build"),
        ("release_with_update", "install 12.9.1"),
        ("release_too_old", "install 11.7"),
        ("no_source_for_release", "install 11.8"),
        ("damaged_record", "install 12.5"),
        ("bad_package_name", "new 2d"),
        ("folder_exists", "new cuda"),
        ("matrix_with_version", "+12.9 matrix test"),
        ("bundle_without_tests", "matrix --bundle b.tar.gz build"),
        ("nothing_to_explain", "cache why b.cu"),
        ("no_database_yet", "compile-commands"),
    ] {
        project.cargo_cuda(args).refused_with(name);
    }
    project
        .clone()
        .set("CUDA_BUILD_CACHE", "off")
        .cargo_cuda("compile-commands")
        .refused_with("no_database_without_cache");
    project.file("compile_commands.json", "mine").built("");
    project.cargo_cuda("compile-commands --link").refused_with("database_in_the_way");
    project.manifest("", "[package.metadata.cuda]\ncomponents = [\"cutensor\"]");
    project.cargo_cuda("build").refused_with("unknown_component");
}

#[test]
#[ignore = "needs a machine with no toolkit in a standard folder"]
fn a_matrix_without_a_toolkit_is_named() {
    let mut project = Project::with_value("empty-matrix", 1);
    let home = project.path("home");
    project.set("CUDA_BUILD_HOME", home).unset("CUDA_PATH").set("PATH", "/usr/bin").set("CARGO", env!("CARGO"));
    project.cargo_cuda("matrix test").refused_with("matrix_without_toolkit");
}

#[test]
#[ignore = "too long for the quick run"]
fn each_failure_of_an_install_is_named() {
    let mut project = Project::new("failing-installs");
    let (bin, home) = (project.path("bin"), project.path("home"));
    project.set("CUDA_BUILD_HOME", home).set("PATH", &bin).set("MAMBA_EXE", "").set("CONDA_EXE", "");
    project.cargo_cuda("install libclang").refused_with("no_client_for_libclang");
    project.program("bin/python3", "case $* in *--version) exit ;; esac\nexit 1");
    project.cargo_cuda("install 13.99").refused_with("client_failed");

    symlink(toolkit("").root(), project.path("real")).unwrap();
    project.program(
        "bin/python3",
        "case $* in *--version) exit ;; esac\nwhile [ \"$1\" != --target ]; do shift; done\n/bin/cp -P real \"$2\"",
    );
    project.cargo_cuda("install 13.99").refused_with("client_gave_another_release");
    project.set("CUDA_BUILD_HOME", "").set("HOME", "").set("XDG_DATA_HOME", "");
    project.cargo_cuda("install 13.0").refused_with("no_home");
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_missing_header_of_the_toolkit_names_its_component() {
    let mut project = Project::new("missing-components");
    project.toolkit("12.9").script(r#"Build::new().file("a.cu").compile("a");"#);
    for (header, component) in [("cufft.h", "cufft"), ("npp.h", "npp"), ("nvml.h", "nvml"), ("cublas_v2.h", "cublas")] {
        let hint =
            format!("help: {header} is in the component {component}: `cargo cuda install 12.9 --with {component}`");
        project.file("a.cu", &format!("#include <{header}>\n")).cargo("build").failed().says(&hint);
    }
}

#[test]
fn an_error_has_a_kind() {
    let mut project = Project::new("error-kinds");
    project.file("a.cu", "typo").file("src/main.rs", "fn main() { println!(env!(\"KINDS\")); }").script(
        r#"let kind = |build: &mut Build| build.try_embed("k").unwrap_err().kind();
        let kinds = [kind(Build::new().file("a.cu")), kind(&mut Build::new()), kind(Build::new().file("a.cu").require("99"))];
        println!("cargo:rustc-env=KINDS={kinds:?}");"#,
    );
    let bin = project.get("CUDA_PATH").join("bin");
    assert_eq!(project.unset("CUDA_PATH").first_on_path(bin).output(), "[Compile, InvalidSetting, NoToolkit]");
}
