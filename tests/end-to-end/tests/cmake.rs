//! CMake, driven by cargo and on its own.

use end_to_end::*;

/// A library with a private dependency, device code across the two, and an imported CUDA library.
fn layered(name: &str) -> Project {
    let project = Project::new(name);
    project.manifest("cmake", "").script(r#"CMake::new("native").define("BASE", "100").target("top").build();"#);
    project.file(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.22)\nproject(p LANGUAGES CXX CUDA)\nfind_package(CUDAToolkit REQUIRED)\n\
         add_library(bottom STATIC bottom.cu)\ntarget_link_libraries(bottom PRIVATE CUDA::nvrtc CUDA::cuda_driver)\n\
         add_library(top STATIC top.cu)\ntarget_link_libraries(top PRIVATE bottom)\ntarget_include_directories(top PRIVATE ../include)\n\
         target_compile_definitions(top PRIVATE BASE=${BASE})\nset_target_properties(top bottom PROPERTIES CUDA_SEPARABLE_COMPILATION ON)\n",
    );
    project.file("native/bottom.cu", "#include <nvrtc.h>\n__device__ int helper() { return 1; }\nint zero() { int a, b; return nvrtcVersion(&a, &b); }\n");
    let top = "#include \"value.h\"\n__device__ int helper();\nint zero();\n__global__ void k(int* x) { *x = helper(); }\nextern \"C\" int value() { return BASE + VALUE + zero(); }\n";
    project.file("native/top.cu", top).value(1);
    project
}

#[test]
#[ignore = "needs .ci/setup"]
fn every_layout_generator_and_cmake_links_with_no_link_lines_written() {
    for (release, cmake, generator) in [
        ("13.0", "cmake-3.22", "Unix Makefiles"),
        (NEWEST, "cmake-4", "Ninja"),
        ("12.1", "cmake-3.22", "Ninja"),
        ("12.9", "cmake-4", "Unix Makefiles"),
    ] {
        let mut project = layered("cmake-layers");
        project
            .toolkit(release)
            .set("CMAKE", tool(cmake).join("cmake/data/bin/cmake"))
            .set("CMAKE_GENERATOR", generator);
        assert_eq!(project.output(), "101", "{release} {cmake}");
        assert!(project.is_fresh());
        assert_eq!(project.value(2).output(), "102");
        project.cargo("rustc --bin cmake-layers -- -Clink-arg=-fuse-ld=bfd").ok();
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_working_compiler_reaches_cmake_and_any_change_resets_its_cache() {
    let mut project = layered("cmake-compilers");
    project
        .toolkit("12.1")
        .first_on_path(tool("gcc-14/bin"))
        .file("include/value.h", "#define VALUE (__GNUC__ + 1000 * __CUDACC_VER_MINOR__)\n");
    project
        .command("cmake")
        .args(["-S", "native", "-B", "plain"])
        .env("CUDACXX", toolkit("12.1").nvcc())
        .outcome()
        .failed()
        .says("unsupported GNU version");
    assert_eq!(project.output(), "1112");
    assert_eq!(project.set("CUDAHOSTCXX", "g++-11").output(), "1111");
    assert_eq!(project.toolkit("12.9").output(), "9111");
    assert_eq!(project.file("native/value.h", "#define VALUE 5\n").output(), "105");
}

#[test]
#[ignore = "needs .ci/setup"]
fn an_old_find_cuda_project_builds_a_shared_library() {
    for release in ["12.9", "13.0"] {
        let mut project = Project::new("find-cuda");
        project
            .toolkit(release)
            .manifest("cmake", "")
            .script(r#"CMake::new("native").build();"#)
            .file("native/a.cu", &format!("#define VALUE __CUDA_ARCH_LIST__\n{VALUE_SOURCE}"));
        project.file("native/CMakeLists.txt", "cmake_minimum_required(VERSION 3.1)\nproject(p)\nfind_package(CUDA REQUIRED)\ncuda_add_library(a SHARED a.cu)\n");
        assert_eq!(project.output(), "800");
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn whole_archives_and_the_standard_are_kept_in_a_project_at_the_root() {
    let mut project = Project::new("cmake-whole-archive");
    project.manifest("cmake", "").script(r#"CMake::new(".").target("top").build();"#);
    project.file(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nproject(p CUDA)\nadd_library(plugins STATIC plugin.cu)\nadd_library(top STATIC top.cu)\n\
         target_link_libraries(top PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,plugins>)\n",
    );
    project.file("plugin.cu", "extern int registered;\nstatic int once = registered = __cplusplus / 100;\n");
    project.file("top.cu", "int registered;\nextern \"C\" int value() { return registered; }\n");
    assert_eq!(project.set("CUDAFLAGS", "-std=c++20 -maxrregcount 64").output(), "2020");
}

#[test]
#[ignore = "needs .ci/setup"]
fn the_true_cause_comes_first() {
    let mut project = layered("cmake-failures");
    project.clone().set("CUDAFLAGS", "--no-such-flag").cargo("build").refused_with("cmake_bad_flag");
    project
        .set("CMAKE_GENERATOR", "Ninja")
        .file("include/value.h", "#define VALUE oops\n")
        .cargo("build")
        .refused_with("cmake_compile_error");
    project
        .script(r#"CMake::new("native").target("tip").build();"#)
        .cargo("build")
        .refused_with("cmake_unknown_target");
}

#[test]
#[ignore = "needs .ci/setup"]
fn without_cargo_cmake_gets_the_same_choices_and_the_same_cache() {
    let mut project = layered("cmake-alone");
    project.toolkit("13.0").file(
        "native/main.cpp",
        "#include <cstdio>\nextern \"C\" int value();\nint main() { std::printf(\"%d\", value()); }\n",
    );
    let lists = std::fs::read_to_string(project.path("native/CMakeLists.txt")).unwrap();
    project.file(
        "native/CMakeLists.txt",
        &format!("{lists}add_executable(main main.cpp)\ntarget_link_libraries(main top)\n"),
    );
    project.cargo_cuda("env --cmake cuda.cmake").ok();
    project.unset("CUDA_PATH").unset("CUDAARCHS");
    let build = |folder: &str| {
        let settings = [
            format!("--toolchain={}", project.path("cuda.cmake").display()),
            format!("-DCMAKE_CUDA_COMPILER_LAUNCHER={}", cargo_cuda().display()),
        ];
        project
            .command("cmake")
            .args(["-S", "native", "-B", folder, "-GNinja", "-DBASE=100"])
            .args(settings)
            .outcome()
            .ok();
        project.command("cmake").args(["--build", folder]).outcome().ok();
        project.command("cmake").args(["--build", folder]).outcome().says("no work to do");
        project.command(project.path(folder).join("main")).outcome().ok().stdout
    };
    assert_eq!([build("one"), build("two")], ["101", "101"]);
    project.cargo_cuda("cache").ok().says("50% (2 of the last 4 sources)");
    project.value(2);
    assert_eq!(build("one"), "102");
}

#[test]
fn a_shell_gets_the_same_choices() {
    let mut project = Project::with_value("shell-env", 0);
    let exports = project.set("CUDAARCHS", "8.6").cargo_cuda("env").ok().stdout;
    project.unset("CUDA_PATH").unset("CUDAARCHS").file("include/value.h", "#define VALUE __CUDA_ARCH_LIST__\n");
    let script = format!("{exports}exec {:?} run --quiet", env!("CARGO"));
    assert_eq!(project.command("sh").args(["-c", &script]).outcome().ok().stdout, "860\n");
}
