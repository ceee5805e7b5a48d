//! Inputs that no depfile lists still reach the binary, also through the cache.

use end_to_end::*;
use std::os::unix::ffi::OsStrExt;

fn with_flags(project: &Project, setters: &str) {
    project.script(&format!(r#"Build::new().file("cuda/a.cu"){setters}.compile("a");"#));
}

#[test]
#[ignore = "too long for the quick run"]
fn a_header_that_gcc_took_for_its_twin() {
    let project = Project::with_value("twin-headers", 0);
    project.old_file("include/a/c.h", "#pragma once\n").old_file("include/b/c.h", "#pragma once\n");
    project.file("include/value.h", "#include \"a/c.h\"\n#include \"b/c.h\"\n#ifndef VALUE\n#define VALUE 1\n#endif\n");
    assert_eq!(project.output(), "1");
    assert_eq!(project.file("include/b/c.h", "#pragma once\n#define VALUE 2\n").lasting_output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_probe_for_a_header_that_a_macro_names() {
    for (name, macros) in [
        ("local.h", "#define H \"local.h\""),
        ("deep/local.h", "#define TEXT(x) #x\n#define IN(dir) TEXT(dir/local.h)\n#define H IN(deep)"),
    ] {
        let project = Project::with_value("computed-probe", 0);
        let probe = "#if __has_include(H)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n";
        assert_eq!(
            project.file("include/deep/other", "").file("include/value.h", &format!("{macros}\n{probe}")).output(),
            "1"
        );
        assert!(project.is_fresh());
        assert_eq!(project.file(&format!("include/{name}"), "").lasting_output(), "2");
    }
}

#[test]
#[ignore = "too long for the quick run"]
fn a_file_that_the_assembler_reads() {
    let project = Project::with_value("incbin", 0);
    let source = r#"asm(".section .rodata\ntable: .incbin \"table.bin\"\n.text"); extern "C" const char table[];
        extern "C" int value() { return table[0] - '0'; }"#;
    assert_eq!(project.file("cuda/a.cu", source).file("table.bin", "1").output(), "1");
    assert_eq!(project.file("table.bin", "2").lasting_output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_system_folder_that_is_a_link() {
    let project = Project::with_value("linked-system-folder", 0);
    with_flags(&project, r#".flag("-isystem").flag(format!("{}/sdk", env!("CARGO_MANIFEST_DIR")))"#);
    project.old_file("1/value.h", "#define VALUE 1\n").old_file("2/value.h", "#define VALUE 2\n");
    assert_eq!(project.shell("ln -s 1 sdk").output(), "1");
    assert_eq!(project.shell("ln -sfn 2 sdk").lasting_output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_file_of_options_within_another() {
    let project = Project::with_value("nested-options", 0);
    with_flags(&project, r#".include("include").flag("--options-file=outer")"#);
    assert_eq!(
        project.file("include/value.h", "").file("outer", "-optf inner").file("inner", "-DVALUE=1").output(),
        "1"
    );
    assert_eq!(project.file("inner", "-DVALUE=2").output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_folder_that_a_host_file_of_options_names() {
    let project = Project::with_value("host-options", 1);
    with_flags(&project, r#".host_flag("@flags")"#);
    assert_eq!(project.file("flags", "-Ifirst -Iinclude").output(), "1");
    assert_eq!(project.file("first/value.h", "#define VALUE 2\n").lasting_output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_system_header_when_the_users_flags_ask_for_a_depfile_without_those() {
    let mut project = Project::with_value("user-depfile", 1);
    with_flags(&project, r#".flag("-isystem=include")"#);
    assert_eq!(project.set("CXXFLAGS", "-MMD").output(), "1");
    assert_eq!(project.value(2).output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_list_of_folders_in_a_whole_call_of_nvcc() {
    let mut project = Project::with_value("folder-list", 1);
    with_flags(&project, r#".flag("-Ifirst,include")"#);
    assert_eq!(project.set("CUDA_BUILD_LAUNCHER", "env").output(), "1");
    assert_eq!(project.file("first/value.h", "#define VALUE 2\n").lasting_output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn the_variables_of_the_preprocessor_and_of_nvcc() {
    let mut project = Project::with_value("more-variables", 0);
    project.file("include/value.h", "#ifndef VALUE\n#define VALUE 1\n#endif\n");
    assert_eq!(project.output(), "1");
    assert_eq!(project.set("CPPFLAGS", "-DVALUE=2").output(), "2");
    assert_eq!(project.unset("CPPFLAGS").set("SYSTEM_INCLUDES", "-DVALUE=3").output(), "3");
    for (name, flag) in [("NVVM_FLAGS", "-O0"), ("OCG_FLAGS", "-O0")] {
        assert!(!project.set(name, flag).is_fresh(), "{name}");
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn the_variable_that_chooses_another_optimiser() {
    let mut project = Project::new("nvvm-version");
    project.toolkit("13.0").script(r#"Build::new().file("a.cu").embed("k");"#).file("src/main.rs", "fn main() {}");
    project.file("a.cu", "__global__ void k(float* x, int n) { for (int i = 0; i < n; ++i) x[i] = sinf(x[i]); }\n");
    let other = project.clone().set("NV_NVVM_VERSION", "nvvm-latest").product("k-images/*");
    project.nvcc("-fatbin -std=c++17 -gencode=arch=compute_80,code=sm_80 a.cu -o plain").ok();
    let plain = std::fs::read(project.path("plain")).unwrap();
    assert!(other != plain && project.clean().product("k-images/*") == plain);
}

#[test]
#[ignore = "too long for the quick run"]
fn a_header_whose_name_is_not_utf8() {
    let project = Project::with_value("latin-name", 0);
    let header = project.path("include").join(std::ffi::OsStr::from_bytes(b"caf\xe9.h"));
    std::fs::write(project.path("include/value.h"), b"#include \"caf\xe9.h\"\n").unwrap();
    for value in ["1", "2"] {
        std::fs::write(&header, format!("#define VALUE {value}\n")).unwrap();
        assert_eq!(project.output(), value);
        assert!(project.is_fresh());
    }
}

#[test]
#[ignore = "too long for the quick run"]
fn a_header_beside_the_source_when_nvcc_lists_absolute_paths() {
    let mut project = Project::with_value("absolute-depfile", 0);
    let body = format!(
        "{:?} \"$@\" || exit\nfor word; do [ \"$last\" = -MF ] && [ -f \"$word\" ] && sed -i \"s| cuda/| $PWD/cuda/|g\" \"$word\"; last=$word; done; :",
        toolkit("").nvcc()
    );
    let nvcc = project.program("bin/nvcc", &body);
    project.set("CUDACXX", nvcc).set("CUDA_BUILD_LAUNCHER", "env").file("cuda/value.h", "#define VALUE 1\n");
    assert_eq!(project.output(), "1");
    let mut other = project.shell("rm -rf ../absolute-other; cp -r . ../absolute-other").clone();
    other.dir.set_file_name("absolute-other");
    assert_eq!(other.file("cuda/value.h", "#define VALUE 2\n").clean().output(), "2");
}

#[test]
#[ignore = "compiles a second copy of cuda-build"]
fn the_code_of_cuda_build_itself() {
    let project = Project::with_value("own-revision", 1);
    let manifest = std::fs::read_to_string(project.path("Cargo.toml")).unwrap();
    let root = repository().display().to_string();
    project.built("");
    project.shell(&format!("mkdir ours; cd {root:?}; cp -r Cargo.toml README.md cuda-build \"$OLDPWD/ours\"; cp -r engine \"$OLDPWD/ours\" || :"));
    project.shell("echo '// A fix.' >> ours/cuda-build/src/plan/split.rs");
    project.file(
        "Cargo.toml",
        &manifest.replace(&root, "ours").replace("[workspace]", "[workspace]\nexclude = [\"ours\"]"),
    );
    assert!(project.steps_run("a", "").contains(&"cicc compute_80".to_owned()));
}
