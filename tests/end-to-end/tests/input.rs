//! Users' text stays text.

use end_to_end::*;

const PRINT_TEXT: &str = "unsafe extern \"C\" { fn text() -> *const std::ffi::c_char; }\nfn main() { println!(\"{}\", unsafe { std::ffi::CStr::from_ptr(text()) }.to_str().unwrap()); }";
const TEXT: &str = "a, $HOME `touch ran` $(touch ran) 'é'; b";

#[test]
fn paths_and_defines_of_any_kind_work() {
    let project = Project::at("odd-paths", repository().join("target/end-to-end/projects/odd, 'päth' $x"));
    let (folder, source) = ("in c,l\"u'de $(touch ran) #1", "-кернел a,b $y `touch ran`.CU");
    project.script(&format!(
        "let mut b = Build::new(); b.file({source:?}).include({folder:?}).define(\"TEXT\", {:?}).host_flag(\"-DOTHER=x y,z\"); b.ptx(true).embed(\"k\"); b.rdc(true).compile(\"a\");",
        format!("{TEXT:?}")
    ));
    let header = |text: &str| project.file(&format!("{folder}/h.h"), text);
    header("\u{feff}#pragma once\r\n");
    project.file(
        source,
        "\u{feff}#include \"h.h\"\r\n__global__ void k() {}\r\nextern \"C\" const char* text() { return TEXT; }\r\n",
    );
    project.file("src/main.rs", &format!("include!(concat!(env!(\"OUT_DIR\"), \"/k.rs\"));\n{PRINT_TEXT}"));

    assert_eq!(project.output(), TEXT);
    assert!(project.is_fresh() && !project.path("ran").exists());
    header("#error seen\n").cargo("build").failed().says("#error seen");
}

#[test]
#[ignore = "too long for the quick run"]
fn an_odd_target_folder_and_no_temporary_folder_do_no_harm() {
    let mut project = Project::with_value("odd-target", 1);
    project.script(r#"Build::new().file("cuda/a.cu").include("include").rdc(true).compile("a");"#);
    // The build script is run by hand, since rustc and the linker need a temporary folder themselves.
    let script = project.build_script();
    let out_dir = project.path("out, 'dir' $x");
    std::fs::create_dir(&out_dir).unwrap();
    project
        .set("OUT_DIR", &out_dir)
        .set("CUDA_BUILD_CACHE", "off")
        .set("TMPDIR", "/nowhere")
        .command(script)
        .outcome()
        .ok();
    assert!(out_dir.join("liba.a").is_file());
}

#[test]
#[ignore = "too long for the quick run"]
fn through_a_launcher_defines_stay_text_and_shell_paths_are_refused() {
    let mut project = Project::new("launcher-text");
    project.set("CUDA_BUILD_LAUNCHER", "env").file("src/main.rs", PRINT_TEXT).file("a,b c/h.h", "");
    project
        .file("a b.cu", "#include <h.h>\nextern \"C\" const char* text() { return TEXT; }\n")
        .file("`touch ran`.cu", "");
    project.script(&format!("Build::new().file(\"a b.cu\").include(\"a,b c\").define(\"TEXT\", {:?}).host_flag(\"-DA=b,c\").compile(\"a\");", format!("{TEXT:?}")));
    assert_eq!(project.output(), TEXT);
    project
        .script("Build::new().file(\"`touch ran`.cu\").compile(\"a\");")
        .cargo("build")
        .refused_with("shell_characters");
    assert!(!project.path("ran").exists());
}

#[test]
fn a_compile_error_shows_file_line_and_message() {
    let project = Project::new("compile-error");
    project
        .script(r#"Build::new().file("a.cu").embed("k");"#)
        .file("a.cu", "__global__ void k() {\n  int unused;\n  undeclared();\n}\n");
    project.cargo("build").refused_with("compile_error");
}
