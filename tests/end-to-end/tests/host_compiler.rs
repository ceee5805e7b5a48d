//! Choosing and proving the host compiler.

use end_to_end::*;

fn printing(name: &str, value: &str) -> Project {
    let project = Project::with_value(name, 0);
    project.file("include/value.h", &format!("#include <string>\n#define VALUE ({value})\n"));
    project
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_default_that_is_too_new_is_passed_over() {
    let mut project = printing("gcc-too-new", "__GNUC__");
    project.toolkit("12.1").first_on_path(tool("gcc-14/bin"));
    project.nvcc("-c -Iinclude cuda/a.cu").failed().says("unsupported GNU version");
    assert_eq!(project.output(), "12");
    assert_eq!(project.set("CXX", "ccache g++-11").output(), "11");
    project.set("CUDAHOSTCXX", tool("gcc-14/bin/g++")).cargo("build").refused_with("explicit_compiler_too_new");
    project.set("CUDAHOSTCXX", "clang++-19").cargo("build").failed().says("this toolkit accepts Clang up to 15");
}

#[test]
#[ignore = "needs .ci/setup"]
fn with_none_that_works_each_is_listed() {
    let mut project = printing("no-compiler-works", "1");
    project.toolkit("12.1").cargo("build").ok();
    project.program("bin/clang++", "exec /usr/bin/clang++-19 \"$@\"");
    let path = format!("{}:{}", tool("gcc-14/bin").display(), project.path("bin").display());
    project
        .set("PATH", path)
        .cargo_cuda("doctor")
        .failed()
        .says("this toolkit accepts GCC up to 12")
        .says("help: install g++-12, or use a newer toolkit");
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_newer_libstdcxx_than_the_linkers_comes_along() {
    let mut project = Project::with_value("newer-libstdcxx", 0);
    // GCC 13 and later give every user of <iostream> a symbol that GCC 12's library lacks.
    project.file(
        "cuda/a.cu",
        "#include <iostream>\nextern \"C\" int value() { std::cout << std::flush; return __GNUC__; }\n",
    );
    project.toolkit("12.9").set("CUDAHOSTCXX", tool("gcc-14/bin/g++")).cargo("build").ok();
    assert_eq!(
        project.command(project.get("CARGO_TARGET_DIR").join("debug/newer-libstdcxx")).outcome().ok().stdout,
        "14\n"
    );
}

#[test]
#[ignore = "needs .ci/setup"]
fn clang_is_given_a_libstdcxx_that_nvcc_can_parse() {
    let mut project = printing("clang-library", "_GLIBCXX_RELEASE");
    // A clang that takes GCC 15's library unless it is told otherwise.
    let library = cuda_build::tool::files::matching(&tool("gcc-15"), "lib/gcc/*/*/include/c++").remove(0);
    let folders =
        [library.clone(), library.join("x86_64-conda-linux-gnu")].map(|dir| format!("-stdlib++-isystem {dir:?}"));
    let clang =
        project.program("bin/clang++", &format!("exec clang++-14 {} -Qunused-arguments \"$@\"", folders.join(" ")));
    project.script(r#"Build::new().file("cuda/a.cu").include("include").std("c++20").compile("a");"#);
    project
        .toolkit("12.1")
        .nvcc(&format!("-c -std=c++20 -Iinclude cuda/a.cu -ccbin {}", clang.display()))
        .failed()
        .says("c++/");
    assert_eq!(project.set("CUDAHOSTCXX", clang).output(), "12");
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_glibc_that_the_toolkit_cannot_parse_is_named() {
    let mut project = printing("new-glibc", "1");
    // What glibc 2.41 adds to math.h.
    project.file("libc/math.h", "#include_next <math.h>\nextern \"C\" double cospi(double) noexcept(true);\n");
    let folder = project.path("libc");
    project.toolkit("12.9").nvcc("-c -Iinclude -isystem libc cuda/a.cu").failed().says("cospi");
    project
        .set("CXXFLAGS", format!("-I{}", folder.display()))
        .set("CUDAHOSTCXX", "g++")
        .cargo("build")
        .refused_with("glibc_too_new");
}

#[test]
fn nvcc_gets_one_ccbin_and_no_host_flags_and_the_proof_is_remembered() {
    let mut project = printing("leaking-flags", "__SSE4_2__");
    let log = project.path("log");
    let nvcc = project.program(
        "bin/nvcc",
        &format!("echo \"$NVCC_PREPEND_FLAGS $*\" >> {log:?}\nexec {:?} \"$@\"", toolkit("").nvcc()),
    );
    project.nvcc("-c -march=x86-64-v2 cuda/a.cu").failed();
    project
        .set("CUDACXX", nvcc)
        .set("CXXFLAGS", "-march=x86-64-v2 -std=c++11 -flto")
        .set("CUDAFLAGS", "-march=x86-64-v2 -static")
        .set("NVCC_PREPEND_FLAGS", " -ccbin=g++");
    assert_eq!(project.output(), "1");
    let calls = std::fs::read_to_string(&log).unwrap();
    let compiling: Vec<_> = calls.lines().filter(|call| call.contains("-gencode")).collect();
    assert!(
        compiling.len() == 2
            && compiling.iter().all(|call| call.matches("-ccbin").count() == 1 && !call.contains(" -march")),
        "{calls}"
    );

    project.file("log", "").built("--release");
    assert_eq!(std::fs::read_to_string(&log).unwrap().matches("-gencode").count(), 1, "the proof ran again");
}

#[test]
fn a_compiler_that_fails_its_proof_is_not_used_though_the_sources_would_build() {
    let mut project = Project::with_value("failed-proof", 0);
    project.file("include/value.h", "#ifdef BROKEN\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n");
    project.file("library/functional", "#error cannot be parsed\n");
    let broken =
        project.program("bin/g++", &format!("exec g++ -DBROKEN -isystem {:?} \"$@\"", project.path("library")));
    assert_eq!(project.set("CXX", &broken).output(), "2");
    project.set("CUDAHOSTCXX", broken).cargo("build").refused_with("failed_proof");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_proof_that_failed_once_is_tried_again() {
    let mut project = Project::with_value("passing-failure", 0);
    project.file("include/value.h", "#ifndef VALUE\n#define VALUE 2\n#endif\n");
    let body = format!(
        "case \"$*\" in *proof.cu*) [ -e {:?} ] && exit 1 ;; esac\nexec g++ -DVALUE=1 \"$@\"",
        project.path("ill")
    );
    let compiler = project.program("bin/g++", &body);
    assert_eq!(project.set("CXX", compiler).file("ill", "").output(), "2");
    assert_eq!(project.shell("rm ill").clean().output(), "1");
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_standard_that_is_the_cause_is_named() {
    let mut project = Project::with_value("old-standard", 1);
    project.toolkit("12.9").set("CUDAHOSTCXX", tool("gcc-14/bin/g++"));
    project.script(r#"Build::new().file("cuda/a.cu").include("include").std("c++11").compile("a");"#);
    project.cargo("build").failed().says("help: the cause is the standard c++11");
}
