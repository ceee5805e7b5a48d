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
fn slow_an_old_find_cuda_project_builds_a_shared_library() {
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
fn slow_whole_archives_and_the_standard_are_kept_in_a_project_at_the_root() {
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
fn slow_the_true_cause_comes_first() {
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

fn simple(name: &str, lists: &str) -> Project {
    let project = Project::new(name);
    project.manifest("cmake", "").script(r#"CMake::new("native").target("top").build();"#);
    project.file("native/CMakeLists.txt", &format!("cmake_minimum_required(VERSION 3.22)\n{lists}\n"));
    project
}

#[test]
#[ignore = "needs .ci/setup"]
fn after_any_edit_the_result_is_that_of_a_clean_build() {
    let lists = |default: &str| {
        format!(
            "project(p CXX)\noption(MORE \"\" {default})\nfile(STRINGS ../outside/number NUMBER)\nadd_library(top STATIC top.cpp)\n\
             target_include_directories(top PRIVATE ../first ../include)\n\
             target_compile_definitions(top PRIVATE \"SUM=$<BOOL:${{MORE}}>*1000+${{NUMBER}}+0$ENV{{EXTRA}}\")"
        )
    };
    let mut project = simple("cmake-edits", &lists("OFF"));
    let source =
        |more: u32| format!("#include <value.h>\nextern \"C\" int value() {{ return SUM + VALUE + {more}; }}\n");
    project
        .file("native/top.cpp", &source(0))
        .old_file("older.cpp", &source(10))
        .file("outside/number", "100")
        .value(1);
    assert_eq!(project.output(), "101");
    project.file("native/CMakeLists.txt", &format!("cmake_minimum_required(VERSION 3.22)\n{}", lists("ON")));
    assert_eq!(project.output(), "1101");
    assert_eq!(project.file("first/value.h", "#define VALUE 2\n").output(), "1102");
    assert_eq!(project.shell("mv older.cpp native/top.cpp").output(), "1112");
    assert_eq!(project.file("outside/number", "200").output(), "1212");
    assert_eq!(project.set("EXTRA", "5").output(), "1217");
    assert!(project.is_fresh());
}

#[test]
#[ignore = "needs .ci/setup"]
fn an_ordinary_edit_or_a_typo_rebuilds_one_object() {
    let project = simple("cmake-incremental", "project(p CXX)\nadd_library(top STATIC top.cpp other.cpp)");
    let source = |value: &str| format!("extern \"C\" int value() {{ return {value}; }}\n");
    project.file("native/other.cpp", "#include <vector>\n").file("native/top.cpp", &source("1"));
    let other = || {
        cuda_build::tool::files::matching(&project.built(""), "cmake-*/build/**/other.cpp.o")[0]
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = other();
    project.file("native/top.cpp", &source("typo")).cargo("build").failed();
    assert_eq!((project.file("native/top.cpp", &source("2")).output(), other()), ("2".into(), before));
}

#[test]
#[ignore = "needs .ci/setup"]
fn named_architectures_replace_a_projects_default_and_a_targets_own_are_checked() {
    let lists = "project(p CUDA)\nset(CMAKE_CUDA_ARCHITECTURES 70)\nadd_library(top STATIC top.cu)";
    let mut project = simple("cmake-architectures", lists);
    project.toolkit("12.9").file("native/top.cu", &format!("#define VALUE __CUDA_ARCH_LIST__\n{VALUE_SOURCE}"));
    assert_eq!(project.output(), "800");
    project.shell("echo 'set_target_properties(top PROPERTIES CUDA_ARCHITECTURES 75)' >> native/CMakeLists.txt");
    project.cargo("build").refused_with("cmake_own_architectures");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_every_kind_of_item_on_a_link_line_is_linked() {
    let project = simple(
        "cmake-link-line",
        "project(p C CXX)\nfind_package(OpenMP REQUIRED)\nadd_subdirectory(x)\nadd_subdirectory(y)\nadd_library(cuda STATIC cuda.c)\n\
         add_library(top STATIC top.cpp)\nset_target_properties(top PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)\n\
         target_link_directories(top PUBLIC ${CMAKE_SOURCE_DIR}/../libs)\ntarget_link_options(top INTERFACE LINKER:--wrap=f)\n\
         target_link_libraries(top PRIVATE x y cuda -l:libe.a ${CMAKE_SOURCE_DIR}/../libs/o.o OpenMP::OpenMP_CXX)",
    );
    for (name, value) in [("x", 1), ("y", 2)] {
        let lists =
            format!("add_library({name} STATIC {name}.c)\nset_target_properties({name} PROPERTIES OUTPUT_NAME core)\n");
        project.file(&format!("native/{name}/CMakeLists.txt"), &lists);
        project.file(&format!("native/{name}/{name}.c"), &format!("int {name}(void) {{ return {value}; }}"));
    }
    project.file(
        "native/cuda.c",
        "int c(void) { return 4; }\nint f(void) { return 0; }\nint __wrap_f(void) { return 8; }",
    );
    project.file("libs/e.c", "int e(void) { return 16; }").file("libs/o.c", "int o(void) { return 32; }");
    project.shell("cd libs; cc -fPIC -c e.c o.c; ar rcs libe.a e.o").file(
        "native/top.cpp",
        "extern \"C\" { int x(), y(), c(), f(), e(), o(); int value() {\nint n = 0;\n#pragma omp parallel num_threads(2) reduction(+:n)\nn += 32;\n\
         return x() + y() + c() + f() + e() + o() + n; } }\n",
    );
    assert_eq!(project.output(), "127");
    project.cargo("rustc --bin cmake-link-line -- -Clink-arg=-fuse-ld=bfd").ok();
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_cuda_target_that_is_not_installed_names_its_component() {
    let lists = "project(p CXX)\nfind_package(CUDAToolkit)\nadd_library(top STATIC top.cpp)\ntarget_link_libraries(top CUDA::cublas)";
    let mut project = simple("cmake-missing-target", lists);
    project.toolkit("12.9").file("native/top.cpp", "").cargo("build").refused_with("cmake_missing_component");
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_build_on_another_thread_keeps_its_link_lines() {
    let project = simple(
        "cmake-beside-build",
        "project(p CXX)\nexecute_process(COMMAND sleep 4)\nadd_library(top STATIC top.cpp)",
    );
    project.file("native/top.cpp", "extern \"C\" int two();\nextern \"C\" int value() { return two(); }\n");
    project.file("b.c", "int two(void) { return 2; }").script(
        r#"let other = std::thread::spawn(|| { std::thread::sleep(std::time::Duration::from_secs(3)); Build::new().file("b.c").compile("b") });
        CMake::new("native").build(); other.join().unwrap();"#,
    );
    assert_eq!(project.output(), "2");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_a_precompiled_headers_includes_and_the_variables_of_a_search_are_inputs() {
    let mut project = Project::new("cmake-searches");
    project.manifest("cmake", "").script(r#"CMake::new("native").build();"#).value(1);
    project.file(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.22)\nproject(p CXX)\nfind_package(Foo REQUIRED)\nadd_library(a STATIC a.cpp)\nset(name BAR)\n\
         target_compile_definitions(a PRIVATE FOO=${FOO} BAR=$ENV{${name}_HOME})\ntarget_precompile_headers(a PRIVATE ../include/all.h)\n",
    );
    project
        .file("native/a.cpp", "extern \"C\" int value() { return FOO + BAR + VALUE; }\n")
        .file("include/all.h", "#include \"value.h\"\n");
    let [first, second] = [100, 200]
        .map(|foo| project.file(&format!("{foo}/FooConfig.cmake"), &format!("set(FOO {foo})")).path(&foo.to_string()));
    assert_eq!(
        project.set("CMAKE_GENERATOR", "Unix Makefiles").set("Foo_ROOT", first).set("BAR_HOME", "10").output(),
        "111"
    );
    assert_eq!(project.value(2).output(), "112");
    assert_eq!(project.set("Foo_ROOT", second).output(), "212");
    assert_eq!(project.set("BAR_HOME", "20").output(), "222");
}
