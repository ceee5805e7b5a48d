//! Settings for some files, variants, instances of templates, and compression.

use cuda_build::tool::files::matching;
use end_to_end::*;

const NAMED: &str = "#include <more.h>\n__device__ int NAME(int);\nextern \"C\" int NAME() { return VALUE + MORE; }\n";

#[test]
fn each_file_and_variant_gets_its_own_settings_also_with_rdc() {
    let project = Project::new("some-files");
    project.file("all/more.h", "#define MORE 0").file("own dir/more.h", "#define MORE 100");
    project.file("a.cu", &NAMED.replace("NAME", "a")).file("b.cu", &NAMED.replace("NAME", "b")).file("v.cu", NAMED);
    project.file("c.cpp", "extern \"C\" int c() { return VALUE + FLAG; }");
    let main = "unsafe extern \"C\" { safe fn a() -> i32; safe fn b() -> i32; safe fn c() -> i32; safe fn x() -> i32; safe fn y() -> i32; }\n\
        fn main() { println!(\"{:?}\", [a(), b(), c(), x(), y()]); }";
    let script = r#"Build::new().files(["a.cu", "b.cu", "c.cpp"]).include("all").define("VALUE", "1").rdc(true)
        .define_for("b.cu", "VALUE", "2").include_for("[bv].cu", "own dir").flag_for("*.cpp", "-DFLAG=30")
        .variant("v.cu", "x", [("NAME", "x")]).variant("v.cu", "y", [("NAME", "y"), ("VALUE", "5")]).compile("k");"#;
    assert_eq!(project.file("src/main.rs", main).script(script).output(), "[1, 102, 31, 101, 105]");
    assert!(!project.cargo("build").ok().stderr.contains("redefined"));

    assert_eq!(project.script(&script.replace("\"5\"", "\"6\"")).output(), "[1, 102, 31, 101, 106]");
    let why = project.cargo_cuda("cache why v.cu").ok().stdout;
    let restored: Vec<bool> = why.lines().map(|line| line.contains("from the cache")).collect();
    assert!(restored == [true, false] && why.contains("v.cu [y]"), "{why}");
}

const SCALE: &str =
    "template <typename T, int N> __global__ void scale(T* x) { *x = sinf(*x) * N; } // No line break follows.";

fn instance_and_flag_give_plain_nvccs_code(project: &Project) {
    let script = r#"Build::new().instantiate("k/scale.cu", "scale<float, 4>").flag_for("scale.cu", "--use_fast_math").embed("k");"#;
    project.file("src/main.rs", "fn main() {}").script(script);
    for source in [SCALE.to_owned(), SCALE.replace("sinf", "cosf")] {
        project
            .file("k/scale.cu", &source)
            .file("plain.cu", &format!("{source}\ntemplate __global__ void scale<float, 4>(float*);"));
        project.nvcc("-fatbin -gencode=arch=compute_80,code=sm_80 --use_fast_math plain.cu -o plain.fatbin").ok();
        assert!(project.product("k-images/*.fatbin") == std::fs::read(project.path("plain.fatbin")).unwrap());
    }
}

#[test]
fn an_instance_from_the_script_is_as_one_in_the_source() {
    instance_and_flag_give_plain_nvccs_code(&Project::new("instances"));
}

#[test]
#[ignore = "needs .ci/setup"]
fn so_it_is_through_a_launcher_and_clang_builds_it_too() {
    let mut project = Project::new("instances-elsewhere");
    instance_and_flag_give_plain_nvccs_code(project.toolkit("13.0").set("CUDA_BUILD_LAUNCHER", "env"));
    project
        .script(r#"Build::new().instantiate("k/scale.cu", "scale<float, 4>").compiler(Compiler::Clang).compile("k");"#)
        .built("");
    project.cargo_cuda("kernels").ok().says("scale<float, 4>");
}

#[test]
fn a_setting_that_cannot_apply_is_refused() {
    let project = Project::new("some-files-refused");
    project.file("a.cu", SCALE).script(
        r#"let mut build = Build::new();
        match std::fs::read_to_string("case").unwrap().as_str() {
            "unmatched_flag_for" => build.flag_for("b*.cu", "-G"),
            "flag_for_the_whole_build" => build.flag_for("a.cu", "-rdc=true"),
            "two_variants_of_one_name" => build.variant("a.cu", "x", [("A", "1")]).variant("*.cu", "x", [("A", "2")]),
            "ptxas_flag_for_with_lto" => build.lto(true).flag_for("a.cu", "-maxrregcount=32"),
            "not_an_instance" => build.instantiate("a.cu", "scale"),
            _ => build.instantiate("a.cu", "scael<float, 4>"),
        }.file("a.cu").embed("k");"#,
    );
    for case in [
        "unmatched_flag_for",
        "flag_for_the_whole_build",
        "two_variants_of_one_name",
        "not_an_instance",
        "ptxas_flag_for_with_lto",
    ] {
        project.file("case", case).cargo("build").refused_with(case);
    }
    project.file("case", "").cargo("build").failed().says("instantiate in build.rs(1): error").says("scael");
}

#[test]
fn compression_shrinks_an_image_and_a_guess_of_architectures_is_said_once() {
    let mut project = Project::new("compression");
    project.file("a.cu", "__global__ void k(int* x) { *x = 1; }").file("src/main.rs", "fn main() {}");
    project.script(r#"let mut b = Build::new(); b.file("a.cu").embed("plain"); b.compress(true).embed("small");"#);
    let size = |name: &str| matching(&project.built(""), &format!("{name}-images/*"))[0].metadata().unwrap().len();
    assert!(size("small") * 2 < size("plain"));
    assert_eq!(project.cargo_cuda("kernels").ok().stdout.matches("sm_80").count(), 2);

    let no_gpu = project.program("bin/nvidia-smi", "exit 9");
    let said = project.unset("CUDAARCHS").first_on_path(no_gpu.with_file_name("")).cargo("build").ok().stderr;
    assert_eq!(said.matches("for a faster build, name yours, as in CUDAARCHS=").count(), 1, "{said}");
}
