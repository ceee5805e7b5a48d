//! A project's pin reaches plain cargo, and every crate of the build.

use end_to_end::*;

fn unpinned(name: &str) -> Project {
    let mut project = Project::with_value(name, 0);
    project
        .unset("CUDA_PATH")
        .file("include/value.h", "#define VALUE (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__)\n");
    project
}

#[test]
#[ignore = "needs .ci/setup"]
fn plain_cargo_honours_it_whatever_is_on_path() {
    let mut project = unpinned("pin-for-plain-cargo");
    project.manifest("", "[package.metadata.cuda]\nversion = \"12.9\"");
    assert_eq!(project.cargo("run").ok().says("run `cargo cuda pin` once").stdout, "1209\n");
    assert_eq!(project.cargo_cuda("run").ok().says("Updated CUDA_BUILD_VERSION").stdout, "1209\n");
    assert!(project.is_fresh());
    assert!(project.first_on_path(toolkit("13.0").root().join("bin")).is_fresh());

    project.manifest("", "[package.metadata.cuda]\nversion = \"12.1\"").cargo("build").refused_with("pin_out_of_step");
    project.cargo_cuda("pin").ok();
    assert_eq!(project.output(), "1201");
    assert_eq!(project.manifest("", "").cargo_cuda("run").ok().stdout, "1300\n");
    assert_eq!(project.output(), "1300");
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_dependency_gets_the_same_release_and_the_users_files_keep_their_form() {
    unpinned("pinned-dependency").file("src/lib.rs", "unsafe extern \"C\" { pub safe fn value() -> i32; }");
    let project = unpinned("pinning-program");
    project.script("").manifest("", "[dependencies]\npinned-dependency = { path = \"../pinned-dependency\" } # Ours.");
    project.file("src/main.rs", "fn main() { println!(\"{}\", pinned_dependency::value()); }");
    project.file(".cargo/config.toml", "# Mine.\r\n[env]\r\nA = \"b\"\r\n").cargo_cuda("pin 12.1").ok();
    assert_eq!(project.output(), "1201");
    let read = |name| std::fs::read_to_string(project.path(name)).unwrap();
    assert!(read(".cargo/config.toml").starts_with("# Mine.\r\n[env]\r\nA = \"b\"\r\nCUDA_BUILD_VERSION = \"12.1\""));
    assert!(
        read("Cargo.toml").contains("[package.metadata.cuda]\nversion = \"12.1\"\n")
            && read("Cargo.toml").contains("# Ours.")
    );
}

#[test]
fn a_pin_that_cannot_be_read_or_met_is_an_error() {
    let mut project = unpinned("bad-pins");
    project.clone().set("CUDA_BUILD_VERSION", "12.99").cargo("build").refused_with("pin_not_installed");
    project.cargo_cuda("pin").refused_with("no_pin");
    project
        .toolkit("")
        .manifest("", "[package.metadata.cuda]\nversion = \"12.9")
        .cargo_cuda("env")
        .refused_with("unreadable_manifest");
}

#[test]
fn a_packages_pin_is_not_overruled_in_silence_from_a_folder_above() {
    let project = Project::at("pinned-member", Project::new("pinned-above").path("member"));
    project.script(r#"Build::new().file("a.cu").compile("a");"#).file("a.cu", "");
    project.manifest("", "[package.metadata.cuda]\nversion = \"12.9\"");
    project.file("../.cargo/config.toml", "[env]\nCUDA_BUILD_VERSION = \"13.0\"\n");
    project
        .clone()
        .unset("CUDA_PATH")
        .cargo("build")
        .failed()
        .says("this package pins CUDA 12.9")
        .says("for the whole build");
}
