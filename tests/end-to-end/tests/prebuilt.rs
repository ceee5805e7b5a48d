//! Prebuilt kernels, and builds for which CUDA is optional. They need a machine with no toolkit in a standard folder.

use end_to_end::*;

const MAIN: &str = r#"#![deny(warnings)]
include!(concat!(env!("OUT_DIR"), "/k.rs"));
fn main() {
    #[cfg(cuda)]
    println!("{:?} {}", a::ARCHS, a::PTX.split("mov.u32").nth(1).unwrap().split([',', ';']).nth(1).unwrap().trim());
}"#;
const SCRIPT: &str = r#"Build::new().glob("cuda/*.cu").include("first").include("include").archs("80;90-real").ptx(true)
    .optional(true).prebuilt("prebuilt").embed("k");"#;

fn author(name: &str) -> Project {
    let mut project = Project::with_value(name, 7);
    project.unset("CUDAARCHS").script(SCRIPT).file("src/main.rs", MAIN);
    project
}

#[test]
#[ignore = "needs a machine with no toolkit of its own"]
fn a_pack_is_used_with_no_toolkit_until_anything_differs() {
    let author = author("pack");
    author.cargo_cuda("pack --check").failed().says("is not what these sources give");
    author.cargo_cuda("pack").ok().says("% of the 10 MB");
    author.cargo_cuda("pack --check").ok();

    let mut user = Project::new("pack-user");
    user.shell(&format!(
        "cd {} && cp -r build.rs cuda include prebuilt src {}",
        author.dir.display(),
        user.dir.display()
    ));
    user.without_toolkit().unset("CUDAARCHS").set("CUDA_BUILD_OPTIONAL", "require").set("CXX", "missing");
    user.shell(r"sed -i 's/$/\r/' cuda/* include/* prebuilt/k/*.json prebuilt/k/*.in prebuilt/k/*.ptx");
    let expected = r#"["sm_80", "sm_90", "compute_80"] 7"#;
    assert_eq!(user.output(), expected);
    assert!(user.is_fresh());
    author.cargo("build").ok();
    author.cargo_cuda("kernels").ok().says("cuda/a.cu");

    for (file, content, reason) in [
        ("include/value.h", "#define VALUE 8\n", "include/value.h changed"),
        ("cuda/value.h", "#define VALUE 9\n", "cuda/value.h appeared"),
        ("first/value.h", "#define VALUE 9\n", "first/value.h appeared"),
        ("cuda/b.cu", "", "`file cuda/b.cu` is new"),
    ] {
        let before = std::fs::read_to_string(user.path(file));
        user.file(file, content).cargo("build").failed().says(reason).says("no CUDA toolkit was found");
        before.map_or_else(|_| std::fs::remove_file(user.path(file)).unwrap(), |before| _ = user.file(file, &before));
        assert_eq!(user.output(), expected);
    }
    for (variable, value, reason) in [
        ("CUDAARCHS", "86", "not for 86 (from CUDAARCHS)"),
        ("CUDAFLAGS", "-DX", "`CUDAFLAGS -DX` is new"),
        ("CPPFLAGS", "-DX", "`CPPFLAGS -DX` is new"),
        ("PTXAS_FLAGS", "-O1", "`PTXAS_FLAGS -O1` is new"),
        ("CUDA_BUILD_VERSION", "12.1", "another release is asked for"),
        ("CUDA_BUILD_PREBUILT", "0", "error: no CUDA toolkit was found"),
    ] {
        user.clone().set(variable, value).cargo("build").failed().says(reason);
    }
    assert_eq!(user.clone().set("CUDA_COMPUTE_CAP", "90").output(), expected);
    user.shell("truncate -s 99 prebuilt/k/*.fatbin").cargo("build").refused_with("damaged_pack");
    user.shell(r#"sed -i 's/"format": 1/"format": 2/' prebuilt/k/pack.json"#).cargo("build").refused_with("later_pack");

    // With a toolkit, a change is compiled, and so is everything with +VERSION.
    let release = toolkit("").release();
    author.cargo_cuda(&format!("+{release} build")).ok().says("1/1 files");
    assert!(author.value(8).output().ends_with(" 8"));
    author.cargo("build").ok().says("include/value.h changed; they were compiled");
    author.cargo_cuda("pack --check").failed().says("a_cu-");
}

#[test]
#[ignore = "needs a machine with no toolkit of its own"]
fn optional_cuda_is_skipped_only_when_there_is_none() {
    let mut project = author("optional");
    project.without_toolkit().script(&SCRIPT.replace(".prebuilt(\"prebuilt\")", ""));
    let path = project.get("PATH");
    project.set("PATH", format!("{}:{}", project.path("later/bin").display(), path.display()));
    assert_eq!(project.output(), "");
    project.cargo("build").ok().says("k is built without CUDA, as no CUDA toolkit was found");
    project.clone().set("CUDA_BUILD_OPTIONAL", "Require").cargo("build").failed().says("no CUDA toolkit was found");
    assert!(project.output().is_empty() && project.is_fresh());

    project.program("later/bin/nvcc", "exit 1");
    project.cargo("build").failed().says("later/bin/nvcc");
    project.shell("rm -r later");
    relocated(&toolkit(""), &project.path("later"), "none");
    assert!(project.output().ends_with(" 7"));
    assert_eq!(project.clone().set("CUDA_BUILD_OPTIONAL", "skip").output(), "");
    project.file("cuda/a.cu", "fault").cargo("build").failed().says("cannot compile cuda/a.cu");

    // An error that the script catches leaves the cfg unset, even though another output was made.
    let script = r#"let _ = Build::new().file("cuda/a.cu").optional(true).try_embed("failed");
        Build::new().file("b.cu").optional(true).embed("k");"#;
    assert_eq!(project.file("b.cu", "").script(script).output(), "");
}
