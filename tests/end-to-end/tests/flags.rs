//! A flag or a setting takes effect as with plain nvcc, or is refused.

use cuda_build::tool::files::matching;
use end_to_end::*;

const KERNELS: &str = "__global__ void a(float* x) { for (int i = 0; i < 9; ++i) x[i] = sinf(x[i]); }\n__global__ void b() {}\n\
                       __global__ void c() {}\nextern \"C\" int value() { return 1; }\n";

fn project(name: &str) -> Project {
    let project = Project::new(name);
    project.file("a.cu", KERNELS);
    project
}

#[test]
#[ignore = "needs .ci/setup"]
fn the_device_link_gets_the_flags_of_the_compile() {
    let mut project = project("device-link-flags");
    project.toolkit("12.9").file("src/main.rs", "fn main() {}");
    project.script(r#"Build::new().file("a.cu").rdc(true).embed("k");"#);
    for (mode, flags) in [
        ("-dlto", "-Xptxas=-O0"),
        ("-dlto", "-maxrregcount 24"),
        ("", "-Xfatbin=-compress-all"),
        ("", "-Xfatbin=-compress-all --compress-mode size"),
    ] {
        let code = if mode.is_empty() { "sm_80" } else { "lto_80" };
        let plain = |flags: &str| {
            project
                .nvcc(&format!(
                    "-std=c++17 -rdc=true -fatbin -gencode=arch=compute_80,code={code} {flags} a.cu -o a.fatbin"
                ))
                .ok();
            project
                .nvcc(&format!("-dlink -fatbin -gencode=arch=compute_80,code=sm_80 {mode} {flags} a.fatbin -o plain"))
                .ok();
            std::fs::read(project.path("plain")).unwrap().len() as i64
        };
        let (without, with) = (plain(""), plain(flags));
        let ours =
            project.clone().set("CUDAFLAGS", format!("{mode} {flags}")).product("k-images/device-link.fatbin").len()
                as i64;
        // The image names its inputs, so its size differs by a few bytes.
        assert!(
            (ours - with).abs() < 100 && (ours - with).abs() <= (ours - without).abs(),
            "{flags}: {ours} {with} {without}"
        );
    }
}

#[test]
#[ignore = "too long for the quick run"]
fn every_report_reaches_the_user_also_from_the_cache() {
    let mut project = project("reports");
    project
        .set("CUDAARCHS", "80-real;86-real")
        .script(r#"Build::new().file("a.cu").flag("-Xptxas").flag("-v").compile("a");"#);
    for _ in 0..2 {
        let printed = project.clean().cargo("build").ok().stderr;
        assert_eq!(
            (printed.matches(" registers").count(), printed.matches("bytes stack frame").count()),
            (6, 6),
            "{printed}"
        );
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_limit_to_a_family_keeps_its_later_members() {
    let mut project = project("family-limit");
    project.toolkit("13.0").script(r#"Build::new().file("a.cu").limit_archs("a.cu", "120f").embed("k");"#);
    project.file(
        "src/main.rs",
        "include!(concat!(env!(\"OUT_DIR\"), \"/k.rs\"));\nfn main() { println!(\"{:?}\", a::ARCHS); }",
    );
    assert_eq!(project.set("CUDAARCHS", "121-real").output(), r#"["sm_121f"]"#);
}

#[test]
fn a_library_among_the_flags_is_linked() {
    let project = project("library-flag");
    project.file("e.c", "int other(void) { return 7; }").shell("mkdir libs; cc -fPIC -c e.c; ar rcs libs/libe.a e.o");
    project.file("a.cu", "extern \"C\" int other();\nextern \"C\" int value() { return other(); }\n");
    assert_eq!(project.script(r#"Build::new().file("a.cu").flag("-Llibs").flag("-le").compile("a");"#).output(), "7");
    assert_eq!(
        project.file("e.c", "int other(void) { return 8; }").shell("cc -fPIC -c e.c; ar rcs libs/libe.a e.o").output(),
        "8"
    );
}

#[test]
#[ignore = "too long for the quick run"]
fn intermediate_files_are_kept_where_they_are_asked_for() {
    let mut project = project("kept-files");
    project.script(r#"Build::new().file("a.cu").compile("a");"#);
    assert_eq!(matching(&project.set("CUDAFLAGS", "-keep").built(""), "a-objects/kept/a_cu-*/*.ptx").len(), 1);
    project.set("CUDAFLAGS", "--keep --keep-dir kept").cargo("build").ok().says("the intermediate files of a are in");
    assert_eq!(matching(&project.dir, "kept/*/a_cu-*/*.cubin").len(), 1);
    project.set("CUDAFLAGS", "--time=times.csv").cargo("build").refused_with("timing_flag");
}

#[test]
fn a_name_serves_one_output() {
    let project = project("name-twice");
    for call in ["compile", "embed"] {
        project.script(&format!(r#"for _ in 0..2 {{ Build::new().file("a.cu").{call}("k"); }}"#));
        project.cargo("build").refused_with("name_twice");
    }
    project.script(r#"let _ = Build::new().file("none.cu").try_compile("k"); Build::new().file("a.cu").compile("k");"#);
    assert_eq!(project.output(), "1");
}

#[test]
#[ignore = "too long for the quick run"]
fn the_first_error_does_not_wait_for_a_slow_file() {
    let mut project = project("first-error");
    let slow = "case \"$*\" in *a.cu*cpp4*) sleep 60; touch finished ;; esac\nexec g++ \"$@\"";
    let compiler = project.program("bin/g++", slow);
    project
        .set("CUDAHOSTCXX", compiler)
        .file("b.cu", "typo\n")
        .script(r#"Build::new().files(["a.cu", "b.cu"]).compile("a");"#);
    project.cargo("build -j2").failed().says("cannot compile b.cu");
    assert!(!project.path("finished").exists());
}

#[test]
fn a_cpp_file_gets_the_language_and_the_standard_that_flags_ask_for() {
    let project = Project::new("cpp-language");
    project.file("a.cpp", "#ifdef __CUDACC__\n#define VALUE 2\n#else\n#define VALUE __cplusplus\n#endif\nextern \"C\" int value() { return VALUE; }\n");
    assert_eq!(project.script(r#"Build::new().file("a.cpp").flag("-x").flag("cu").compile("a");"#).output(), "2");
    assert_eq!(
        project.script(r#"Build::new().file("a.cpp").host_flag("-std=c++20").compile("a");"#).output(),
        "202002"
    );
}
