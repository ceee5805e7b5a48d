//! A static library reaches every kind of program.

use end_to_end::*;

#[test]
fn it_links_as_binary_test_rlib_and_cdylib_with_both_linkers() {
    let mut project = Project::new("kinds-of-crate");
    project.manifest("", "[lib]\nname = \"kinds\"\ncrate-type = [\"rlib\", \"cdylib\"]");
    // An archive named cuda would hide the driver's library.
    project.script(r#"Build::new().glob("native/*").define("VALUE", "40").compile("cuda");"#);
    project.file("native/a.cu", "#include <string>\nint two();\n__global__ void k() {}\nextern \"C\" int value() { return std::stoi(std::to_string(VALUE)) + two(); }\n");
    project.file(
        "native/b.cpp",
        "#include <cuda_runtime_api.h>\nextern \"C\" int one();\nint two() { return one() + one() + cudaSuccess; }\n",
    );
    project.file("native/c.c", "int one(void) { int class = 1; return class; }\n");
    let library = "unsafe extern \"C\" { safe fn value() -> i32; }\n#[unsafe(no_mangle)] pub extern \"C\" fn answer() -> i32 { value() }\n#[test] fn t() { assert_eq!(answer(), 42); }";
    project.file("src/lib.rs", library).file("src/main.rs", "fn main() { println!(\"{}\", kinds::answer()); }");
    assert_eq!(project.output(), "42");
    project.cargo("test --lib").ok().says("1 passed");
    for linker in ["bfd", "lld"] {
        project.cargo(&format!("rustc --lib -- -Clink-arg=-fuse-ld={linker} -Clink-arg=-Wl,--no-undefined")).ok();
    }
    let library = project.get("CARGO_TARGET_DIR").join("debug/libkinds.so");
    let call = format!("import ctypes; print(ctypes.CDLL({library:?}).answer())");
    assert_eq!(project.unset("CUDA_PATH").command("python3").args(["-c", &call]).outcome().ok().stdout, "42\n");
}

#[test]
fn device_code_crosses_files_only_with_rdc_and_the_message_says_so() {
    let project = Project::new("across-files");
    project.file("a.cu", "__device__ int other();\n__global__ void k(int* x) { *x = other(); }\nextern \"C\" int value() { return 1; }\n");
    project.file("b.cu", "__device__ int other() { return 2; }\n");
    project.nvcc("-c a.cu").failed();
    let with = |setter: &str| project.script(&format!(r#"Build::new().files(["a.cu", "b.cu"]){setter}.compile("a");"#));
    with("").cargo("build").refused_with("needs_rdc");
    for setter in [".rdc(true)", ".lto(true)", ".flag(\"-rdc=true\")"] {
        assert_eq!(with(setter).output(), "1");
        project.cargo("rustc --bin across-files -- -Clink-arg=-fuse-ld=bfd").ok();
    }
    project.file("b.cu", "").cargo("build").refused_with("undefined_device_function");
}

#[test]
#[ignore = "too long for the quick run"]
fn two_libraries_from_one_source_keep_their_private_kernels_apart() {
    let project = Project::new("two-libraries");
    project.file("a.cu", "namespace { __global__ void k() {} }\nextern \"C\" void* NAME() { return (void*)k; }\n");
    project.script(
        r#"for name in ["one", "two"] { Build::new().file("a.cu").define("NAME", name).rdc(true).compile(name); }"#,
    );
    project.file("src/main.rs", "unsafe extern \"C\" { safe fn one() -> usize; safe fn two() -> usize; }\nfn main() { println!(\"{}\", one() != two()); }");
    assert_eq!(project.output(), "true");
}

#[test]
fn a_library_is_found_when_linking_and_when_running() {
    let project = Project::new("link-libraries");
    project.script(r#"Build::new().file("a.cu").link(Library::Nvrtc).link(Library::Driver).compile("a");"#);
    project.file("a.cu", "#include <nvrtc.h>\nextern \"C\" int value() { int major, minor; nvrtcVersion(&major, &minor); return major; }\n");
    assert_eq!(project.output(), toolkit("").version().major.to_string());

    project
        .file("a.cu", "#include <cuda.h>\nextern \"C\" int value() { CUdeviceptr p; return cuMemAlloc(&p, 1); }\n")
        .cargo("build")
        .ok();
    let dynamic = project
        .command("readelf")
        .arg("-d")
        .arg(project.get("CARGO_TARGET_DIR").join("debug/link-libraries"))
        .outcome()
        .says("[libc.so.6]");
    assert!(!dynamic.stdout.contains("libcuda") && !dynamic.stdout.contains("PATH"), "it must start with no driver");
}

#[test]
fn headers_pass_between_crates() {
    let provider = Project::with_value("header-provider", 5);
    provider
        .script(r#"Build::new().file("cuda/a.cu").export_include("include").compile("a");"#)
        .cargo("build")
        .refused_with("export_without_links");
    provider.manifest("", "links = \"my-headers\"").file("src/lib.rs", "");
    let exporting = |dir| format!(r#"Build::new().file("cuda/a.cu").export_include("{dir}").compile("a");"#);
    provider.script(&exporting("a:b")).cargo("build").refused_with("export_with_separator");
    provider.script(&exporting("include"));

    let user = Project::new("header-user");
    user.script(r#"Build::new().file("b.cu").include_from("my-headers").compile("b");"#)
        .file("b.cu", &format!("#include <value.h>\n{VALUE_SOURCE}"));
    user.cargo("build").refused_with("import_without_dependency");
    user.manifest("", "[dependencies]\nheader-provider = { path = \"../header-provider\" }");
    assert_eq!(user.output(), "5");
    provider.value(6);
    assert_eq!(user.output(), "6");
}

#[test]
fn embedding_gives_image_ptx_and_architectures() {
    let mut project = Project::new("embedding");
    project.script(r#"let mut b = Build::new(); b.glob("k/**/*.cu").exclude("skip*.cu").ptx(true).limit_archs("new.cu", "89+").embed("kernels");"#);
    project
        .file("k/my-add.cu", "extern \"C\" __global__ void add() {}")
        .file("k/sub/new.cu", "#if __CUDA_ARCH__ < 890\n#error\n#endif")
        .file("k/skip.cu", "broken");
    let print = r#"println!("{:x?} {} {:?} {:?} {}", &my_add::IMAGE[..4], my_add::IMAGE.as_ptr() as usize % 16, my_add::ARCHS, new::ARCHS, my_add::PTX.contains(".target sm_80"));"#;
    project.file(
        "src/main.rs",
        &format!("include!(concat!(env!(\"OUT_DIR\"), \"/kernels.rs\"));\nfn main() {{ {print} }}"),
    );
    assert_eq!(
        project.set("CUDAARCHS", "9.0+PTX, SM_80").output(),
        r#"[50, ed, 55, ba] 0 ["sm_80", "sm_90", "compute_90"] ["sm_90", "compute_90"] true"#
    );
}

#[test]
#[ignore = "too long for the quick run"]
fn slow_docs_build_with_no_toolkit_and_nothing_else_does() {
    let mut project = Project::with_value("docs-only", 1);
    project.manifest("launchers", "[dependencies]\ncuda-toolkit-sys = { path = \"$ROOT/cuda-sys\", features = [\"cupti\", \"dynamic-loading\"] }\ncudarc = { version = \"0.19\", default-features = false, features = [\"std\", \"driver\", \"nvrtc\", \"dynamic-loading\", \"cuda-12000\"] }");
    project.script(
        r#"Build::new().file("cuda/a.cu").compile("a"); Build::new().file("cuda/a.cu").launchers(true).embed("k");"#,
    );
    project.file("src/main.rs", "include!(concat!(env!(\"OUT_DIR\"), \"/k.rs\"));\npub fn f(m: &a::Module) -> usize { unsafe { m.store() }; a::IMAGE.len() }\nfn main() {}");
    project.set("CUDA_PATH", "/nowhere").cargo("doc --no-deps").failed().says("CUDA_PATH is /nowhere");
    project.set("DOCS_RS", "1").cargo("doc --no-deps").ok();
}

#[test]
#[ignore = "too long for the quick run"]
fn a_library_is_found_when_cargo_builds_outside_the_target_folder() {
    let mut project = Project::new("separate-build-folder");
    project.script(r#"Build::new().file("a.cpp").link(Library::Nvrtc).compile("a");"#);
    project.file(
        "a.cpp",
        "#include <nvrtc.h>\nextern \"C\" int value() { int major, minor; return nvrtcVersion(&major, &minor); }\n",
    );
    let (build_dir, target) = (project.get("CARGO_TARGET_DIR").with_file_name("build-folder"), project.path("target"));
    assert_eq!(project.set("CARGO_BUILD_BUILD_DIR", &build_dir).set("CARGO_TARGET_DIR", target).output(), "0");
    assert_eq!(project.shell("rm -r target").output(), "0");
    assert!(project.is_fresh());
}

#[test]
#[ignore = "too long for the quick run"]
fn a_host_flag_brings_the_library_that_it_implies() {
    let project = Project::new("implied-libraries");
    project.file("a.cu", "extern \"C\" int value() {\nint n = 0;\n#pragma omp parallel num_threads(3) reduction(+:n)\nn += 1;\nreturn n; }\n");
    for (flag, value) in
        [("-fopenmp", "3"), ("-fsanitize=undefined", "1"), ("-fsanitize=address", "1"), ("--coverage", "1")]
    {
        assert_eq!(
            project.script(&format!(r#"Build::new().file("a.cu").host_flag({flag:?}).compile("a");"#)).output(),
            value
        );
    }
}

#[test]
#[ignore = "too long for the quick run"]
fn host_lto_leaves_machine_code() {
    let project = Project::new("host-lto");
    project.file("a.cu", "int two();\n__global__ void k() {}\nextern \"C\" int value() { return two(); }\n");
    project.file("b.cpp", "int two() { return 2; }\n").file("c.cu", "__global__ void other() {}\n");
    project.script(r#"Build::new().files(["a.cu", "b.cpp", "c.cu"]).host_flag("-flto").compile("a");"#);
    assert_eq!(project.output(), "2");
    project.cargo("rustc --bin host-lto -- -Clink-arg=-fuse-ld=bfd").ok();
}

#[test]
#[ignore = "too long for the quick run"]
fn rust_can_name_the_runtime_itself() {
    let project = Project::with_value("link-attribute", 1);
    let main = "#[link(name = \"cudart\")]\nunsafe extern \"C\" { fn cudaGetErrorName(code: i32) -> *const std::ffi::c_char; }\n\
                fn main() { println!(\"{:?}\", unsafe { std::ffi::CStr::from_ptr(cudaGetErrorName(0)) }); }";
    assert_eq!(project.file("src/main.rs", main).output(), "\"cudaSuccess\"");
}

#[test]
#[ignore = "too long for the quick run"]
fn archives_that_need_each_other_link_with_gnu_ld() {
    let project = Project::new("circular-archives");
    project
        .file("a1.c", "int b1(void);\nint value(void) { return b1(); }")
        .file("a2.c", "int b2(void);\nint a2(void) { return b2(); }");
    project.file("b1.c", "int a2(void);\nint b1(void) { return a2(); }").file("b2.c", "int b2(void) { return 5; }");
    project.script(r#"Build::new().glob("a?.c").compile("a"); Build::new().glob("b?.c").compile("b");"#);
    assert_eq!(project.output(), "5");
    project.cargo("rustc --bin circular-archives -- -Clink-arg=-fuse-ld=bfd").ok();
}

#[test]
#[ignore = "too long for the quick run"]
fn two_crates_can_both_launch_from_device_code() {
    let source = |name: &str| {
        format!(
            "__global__ void {name}_child() {{}}\n__global__ void {name}_parent() {{ {name}_child<<<1, 1>>>(); }}\nextern \"C\" int {name}() {{ return 1; }}\n"
        )
    };
    let [library, program] = [("launching-library", "one"), ("launching-program", "two")].map(|(name, function)| {
        let project = Project::new(name);
        project
            .file("a.cu", &source(function))
            .script(&format!(r#"Build::new().file("a.cu").rdc(true).compile("{function}");"#));
        project
    });
    library.file("src/lib.rs", "unsafe extern \"C\" { pub safe fn one() -> i32; }");
    program.manifest("", "[dependencies]\nlaunching-library = { path = \"../launching-library\" }");
    program.file("src/main.rs", "unsafe extern \"C\" { safe fn two() -> i32; }\nfn main() { println!(\"{}\", launching_library::one() + two()); }");
    assert_eq!(program.output(), "2");
    program.cargo("rustc --bin launching-program -- -Clink-arg=-fuse-ld=bfd").ok();
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_zigs_linker_gets_the_cxx_library_that_the_code_was_compiled_for() {
    let mut project = Project::new("zig-linker");
    project.first_on_path(tool("zig/bin")).set("PYTHONPATH", tool("zig"));
    project.script(r#"Build::new().file("a.cu").compile("a");"#);
    project.file(
        "a.cu",
        "#include <string>\nstd::string text = \"4\";\nextern \"C\" int value() { return std::stoi(text + \"2\"); }\n",
    );
    project.cargo("zigbuild --target x86_64-unknown-linux-gnu.2.36").ok().says("zig links libc++");
    let program = project.get("CARGO_TARGET_DIR").join("x86_64-unknown-linux-gnu/debug/zig-linker");
    assert_eq!(project.command(program).outcome().ok().stdout, "42\n");
}

#[test]
#[ignore = "too long for the quick run"]
fn the_library_that_is_linked_is_the_one_that_the_flags_name_now() {
    let mut project = Project::new("library-search");
    project.file("a.cu", "extern \"C\" int foo();\nextern \"C\" int value() { return foo(); }\n").shell(
        "mkdir v0; for n in 1 2 3; do mkdir v$n; echo \"int foo() { return $n; }\" | cc -xc -c - -o foo.o; ar rc v$n/libfoo.a foo.o; done",
    );
    let library_path = project.path("v2");
    project.set("LIBRARY_PATH", library_path);
    let script =
        |flags: &str| project.script(&format!(r#"Build::new().file("a.cu"){flags}.flag("-lfoo").compile("a");"#));
    assert_eq!(script(r#".flag("-Lv0").flag("-Lv1")"#).output(), "1");
    assert_eq!(project.shell("cp v3/libfoo.a v0").output(), "3");
    assert_eq!(script("").output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn an_option_for_the_libraries_after_it_reaches_them() {
    let project = Project::new("no-as-needed");
    project.file(
        "plug.c",
        "#include <stdlib.h>\n__attribute__((constructor)) void plug() { setenv(\"PLUG\", \"7\", 1); }\n",
    );
    project.shell("mkdir so; cc -shared -fPIC plug.c -Wl,-soname,libplug.so -o so/libplug.so");
    project.file("a.cu", "#include <stdlib.h>\nextern \"C\" int value() { return getenv(\"PLUG\") ? 7 : 0; }\n");
    project.script(
        r#"Build::new().file("a.cu").flag("-Lso").flag("-Xlinker=--no-as-needed").flag("-lplug").compile("a");"#,
    );
    assert_eq!(project.output(), "7");
}
