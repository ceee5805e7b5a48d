//! Bindings for the user's own headers see what the compile sees.

use end_to_end::*;

fn project(name: &str, header: &str, setters: &str) -> Project {
    let project = Project::new(name);
    project.manifest("bindgen", "");
    project.script(&format!(
        r#"let mut b = Build::new(); b.file("a.cu"){setters}.compile("a"); b.bindings({header:?}, "api");"#
    ));
    project.file("a.cu", &format!("#include {header:?}\nextern \"C\" int value() {{ return sizeof(Item); }}\n"));
    let main = "mod api { #![allow(warnings)] include!(concat!(env!(\"OUT_DIR\"), \"/api.rs\")); }\n\
                unsafe extern \"C\" { safe fn value() -> i32; }\nfn main() { println!(\"{} {}\", value(), size_of::<api::Item>()); }";
    project.file("src/main.rs", main);
    project
}

const ITEM: &str = "typedef struct { enum { A } kind;\n#ifdef BIG\nchar more[4];\n#endif\n} Item;\n";

#[test]
#[ignore = "too long for the quick run"]
fn flags_change_a_struct_on_both_sides() {
    let mut project = project("bindings-flags", "api.h", r#".flag("-DBIG")"#);
    assert_eq!(project.file("api.h", ITEM).output(), "8 8");
    assert_eq!(project.set("CXXFLAGS", "-fshort-enums").output(), "5 5");
    let database = project.cargo_cuda("compile-commands").ok().stdout;
    let entries = std::fs::read_to_string(database.trim()).unwrap();
    assert!(entries.contains("BIG") && entries.contains("-fshort-enums"), "{entries}");
}

#[test]
#[ignore = "too long for the quick run"]
fn bindgens_variable_for_one_target_counts() {
    let mut project = project("bindings-variable", "api.h", "");
    assert_eq!(project.file("api.h", ITEM).output(), "4 4");
    let name = format!("BINDGEN_EXTRA_CLANG_ARGS_{}_unknown_linux_gnu", std::env::consts::ARCH);
    assert_eq!(project.set(&name, "-DBIG").output(), "4 8");
}

#[test]
#[ignore = "too long for the quick run"]
fn cuda_and_cxx_headers_work_and_device_code_gets_a_hint() {
    let declarations = "struct Item { float4 v; };\n__global__ void k(Item);\nextern \"C\" int value();\n";
    assert_eq!(project("bindings-cxx", "api.cuh", "").file("api.cuh", declarations).output(), "16 16");
    let project = project("bindings-cxx", "api.h", "");
    assert_eq!(project.file("api.h", &format!("extern \"C\" {{\n{ITEM}}}\n")).output(), "4 4");
    project.file("api.h", &format!("{ITEM}__device__ inline void wait() {{ __syncthreads(); }}\n"));
    project.cargo("build").refused_with("device_code_in_bindings");
}

#[test]
#[ignore = "too long for the quick run"]
fn the_environment_is_left_alone() {
    let project = project("bindings-environment", "api.h", "");
    project.file("api.h", ITEM).script(
        r#"let before: Vec<_> = std::env::vars_os().collect(); Build::new().bindings("api.h", "api");
        assert!(before == std::env::vars_os().collect::<Vec<_>>());"#,
    );
    project.cargo("check").ok();
}

#[test]
#[ignore = "downloads libclang, and needs root to hide the machine's"]
fn the_installed_libclang_serves_a_machine_without_one_and_only_that_is_uninstalled() {
    let mut project = project("installed-libclang", "api.h", "");
    let home = project.path("home");
    project.set("CUDA_BUILD_HOME", home).file("home/libclang/lib/libclang.so", "the user's");
    project.cargo_cuda("uninstall libclang").refused_with("foreign_libclang");
    project.shell("rm -r home/libclang").cargo_cuda("install libclang").ok();
    project.file("api.h", ITEM).script(
        r#"let before = std::env::var_os("LIBCLANG_PATH"); let mut b = Build::new(); b.file("a.cu").compile("a");
        b.bindings("api.h", "api"); assert_eq!(before, std::env::var_os("LIBCLANG_PATH"));"#,
    );
    let hide = "for file in $(find /usr/lib -type f -name 'libclang-[0-9]*.so*'); do mount --bind /dev/null $file; done; exec \"$0\" run -q";
    let run = project.command("unshare").args(["--mount", "sh", "-c", hide, env!("CARGO")]).outcome();
    assert_eq!(run.ok().stdout, "4 4\n");
    project.cargo_cuda("uninstall libclang").ok();
    assert!(!project.path("home/libclang").exists());
}

#[test]
#[ignore = "too long for the quick run"]
fn a_macro_that_a_host_flag_implies_is_seen() {
    let project = project("bindings-implied-macro", "api.h", r#".host_flag("-fopenmp")"#);
    assert_eq!(project.file("api.h", &ITEM.replace("BIG", "_OPENMP")).output(), "8 8");
}
