//! Every change reaches the binary, and nothing else causes work.

use end_to_end::*;
use std::fs;

#[test]
fn a_changed_header_reaches_the_binary_and_then_cargo_rests() {
    let mut project = Project::with_value("changed-header", 1);
    assert_eq!(project.file("README", "").output(), "1");
    assert!(project.is_fresh());
    project.file("README", "edited").file("src/notes", "");
    project.first_on_path("/an/editors/own/folder");
    assert!(project.is_fresh());
    assert_eq!(project.value(2).output(), "2");
    assert!(project.is_fresh());
}

#[test]
fn a_new_header_that_shadows_another_is_seen() {
    let project = Project::with_value("shadowing", 1);
    assert_eq!(project.output(), "1");
    // In a folder that did not exist, and moved in with an old time.
    project.file("old.h", "#define VALUE 2\n").file("first/unrelated.h", "");
    fs::File::open(project.path("old.h")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    fs::rename(project.path("old.h"), project.path("first/value.h")).unwrap();
    assert_eq!(project.output(), "2");
    assert_eq!(project.file("cuda/value.h", "#define VALUE 3\n").output(), "3");
    fs::remove_file(project.path("cuda/value.h")).unwrap();
    assert_eq!(project.output(), "2");
    project
        .file("include/stdlib.h", "#error shadows the system's\n")
        .cargo("build")
        .failed()
        .says("shadows the system's");
}

#[test]
fn a_header_that_is_only_probed_for_counts() {
    let project = Project::with_value("probed-header", 0);
    project.file("include/value.h", "#if __has_include(<extra.h>)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n");
    assert_eq!(project.output(), "1");
    assert_eq!(project.file("include/extra.h", "").output(), "2");
    fs::remove_file(project.path("include/extra.h")).unwrap();
    assert_eq!(project.output(), "1");
}

#[test]
fn a_header_of_one_architecture_is_tracked() {
    let mut project = Project::new("device-header");
    project.set("CUDAARCHS", "80-real;90-real").script(r#"Build::new().file("a.cu").compile("a");"#).file("only.h", "");
    project
        .file("a.cu", "#if __CUDA_ARCH__ == 800\n#include \"only.h\"\n#endif\nextern \"C\" int value() { return 1; }\n")
        .cargo("build")
        .ok();
    project.file("only.h", "#error seen\n").cargo("build").failed().says("#error seen");
}

#[test]
#[ignore = "too long for the quick run"]
fn variables_reach_the_binary() {
    let mut project = Project::with_value("variables", 0);
    project.file("include/value.h", "#ifndef VALUE\n#include <other.h>\n#endif\n");
    for (number, name) in ["CUDAFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CXXFLAGS"].into_iter().enumerate() {
        assert_eq!(project.set(name, format!("-DVALUE={number}")).output(), number.to_string());
        project.unset(name);
    }
    project.file("x/other.h", "#define VALUE 7\n").file("y/other.h", "#define VALUE 8\n");
    assert_eq!(project.set("CPATH", "x").output(), "7");
    assert_eq!(project.set("CPATH", "y").output(), "8");
    project.file("flags.txt", "-DVALUE=9");
    assert_eq!(project.set("CUDAFLAGS", "--options-file flags.txt").output(), "9");
    assert_eq!(project.file("flags.txt", "-DVALUE=10").output(), "10");
}

#[test]
fn a_glob_sees_new_and_removed_sources() {
    let project = Project::new("glob-changes");
    project
        .script(r#"Build::new().glob("k/*.cu").compile("a");"#)
        .file("k/a.cu", "extern \"C\" int value() { return 1; }");
    let has_extra = || String::from_utf8_lossy(&project.product("liba.a")).contains("extra_function");
    assert!(!has_extra());
    project.file("k/b.cu", "void extra_function() {}");
    assert!(has_extra());
    fs::remove_file(project.path("k/b.cu")).unwrap();
    assert!(!has_extra());
    assert!(project.is_fresh());
}

#[test]
fn a_header_that_the_script_writes_causes_no_reruns() {
    let project = Project::with_value("generated-header", 0);
    project.script(r##"let out = std::env::var("OUT_DIR").unwrap(); std::fs::write(format!("{out}/value.h"), "#define VALUE 4").unwrap();
        Build::new().file("cuda/a.cu").include(out).compile("a");"##);
    assert_eq!(project.output(), "4");
    assert!(project.is_fresh());
}

#[test]
#[ignore = "too long for the quick run"]
fn a_source_saved_during_its_compilation_is_built_again() {
    let mut project = Project::with_value("saved-meanwhile", 1);
    // Saves the header once, between the host's reading of it and the device's.
    let compiler = project.program("bin/g++", "g++ \"$@\" || exit\ncase \"$*\" in *a.cu*) [ -e saved ] || { touch saved; echo '#define VALUE 2' > include/value.h; } esac");
    assert_eq!(project.set("CUDAHOSTCXX", compiler).output(), "2");
    assert_eq!(project.value(1).output(), "1");
}

#[test]
#[ignore = "too long for the quick run"]
fn the_time_of_compilation_is_never_taken_from_the_cache() {
    let mut project = Project::with_value("date-and-time", 0);
    project.file("include/value.h", "#define VALUE (__DATE__[10] - '0')\n");
    assert_eq!(project.set("SOURCE_DATE_EPOCH", "40000000").output(), "1");
    project.unset("SOURCE_DATE_EPOCH").built("");
    let source = fs::read_to_string(project.path("cuda/a.cu")).unwrap();
    assert!(project.file("cuda/a.cu", &source).steps_run("a", "").contains(&"preprocess host".to_owned()));
}

#[test]
#[ignore = "too long for the quick run"]
fn a_clock_that_is_wrong_hides_no_change() {
    let project = Project::with_value("clock-skew", 1);
    let future = std::time::SystemTime::now() + std::time::Duration::from_secs(86400);
    for value in [1, 2] {
        project.value(value);
        fs::File::open(project.path("include/value.h")).unwrap().set_modified(future).unwrap();
        assert_eq!(project.output(), value.to_string());
    }
}

#[test]
#[ignore = "too long for the quick run"]
fn a_failure_that_the_script_survives_is_tried_again() {
    let project = Project::new("optional-cuda");
    project.script(r#"println!("cargo:rustc-env=BUILT={}", Build::new().file("a.cu").try_compile("a").is_ok());"#);
    project.file("src/main.rs", "fn main() { println!(env!(\"BUILT\")); }");
    assert_eq!(project.output(), "false");
    assert_eq!(project.file("a.cu", "#include \"later.h\"\n").output(), "false");
    assert_eq!(project.file("later.h", "").output(), "true");
}

#[test]
fn a_crate_that_does_without_a_toolkit_rests_until_one_appears() {
    let mut project = Project::new("toolkit-appears");
    project
        .script(r#"println!("cargo:rustc-env=FOUND={}", Toolkit::require("=99.0.1").is_ok());"#)
        .file("src/main.rs", "fn main() { println!(env!(\"FOUND\")); }");
    let bin = project.path("bin");
    assert_eq!(project.unset("CUDA_PATH").first_on_path(bin).output(), "false");
    assert!(project.is_fresh());
    project.program("bin/nvcc", "");
    assert!(!project.is_fresh());
}
