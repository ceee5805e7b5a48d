//! Only the steps that an edit concerns are run, and the results are those of plain nvcc.

use end_to_end::*;
use std::fs;

const PREPROCESSING: [&str; 2] = ["preprocess device", "preprocess host"];

#[test]
fn other_profiles_and_checkouts_run_nothing() {
    let project = Project::with_value("first-checkout", 1);
    assert!(project.steps_run("a", "").contains(&"cicc compute_80".to_owned()));
    assert_eq!(project.steps_run("a", "--release"), [""; 0]);

    let mut other = project.clone();
    other.dir = project.dir.with_file_name("second checkout");
    let _ = fs::remove_dir_all(&other.dir);
    project.command("cp").arg("-r").arg(&project.dir).arg(&other.dir).outcome().ok();
    assert_eq!(other.steps_run("a", ""), [""; 0]);
    assert_eq!(other.value(2).output(), "2");
}

#[test]
fn a_comment_stops_before_the_compilers() {
    let project = Project::with_value("comment-edit", 1);
    project.built("");
    project.file("include/value.h", &format!("{}#define VALUE 1\n", "// A comment.\n".repeat(20)));
    let source = fs::read_to_string(project.path("cuda/a.cu")).unwrap();
    project.file("cuda/a.cu", &format!("\n/* Another. */\n{source}"));
    assert_eq!(project.steps_run("a", ""), [&["cudafe++"][..], &PREPROCESSING].concat());
}

#[test]
#[ignore = "too long for the quick run"]
fn with_line_tables_a_comment_is_a_change() {
    let mut project = Project::with_value("line-tables", 1);
    project
        .set("CUDAFLAGS", "--options-file flags -t 2 -t4")
        .set("CUDAARCHS", "80;86")
        .file("flags", "-lineinfo")
        .built("");
    let source = fs::read_to_string(project.path("cuda/a.cu")).unwrap();
    assert!(
        project
            .file("cuda/a.cu", &format!("// Moved.\n{source}"))
            .steps_run("a", "")
            .contains(&"cicc compute_80".to_owned())
    );
}

#[test]
#[ignore = "too long for the quick run"]
fn a_host_edit_skips_ptxas_and_a_new_architecture_leaves_the_others() {
    let mut project = Project::with_value("host-edit", 1);
    project.built("");
    let source = fs::read_to_string(project.path("cuda/a.cu")).unwrap();
    let ran = project.file("cuda/a.cu", &format!("{source}int more() {{ return 3; }}\n")).steps_run("a", "");
    assert!(ran.contains(&"host compile".to_owned()) && !ran.contains(&"ptxas sm_80".to_owned()), "{ran:?}");

    let ran = project.set("CUDAARCHS", "80-real;90-real").steps_run("a", "");
    assert_eq!(
        ran.iter().filter(|step| step.starts_with("cicc") || step.starts_with("ptxas")).collect::<Vec<_>>(),
        ["cicc compute_90", "ptxas sm_90"]
    );
}

#[test]
fn a_failed_build_keeps_what_it_finished() {
    let mut project = Project::with_value("kept-work", 1);
    project.script(r#"Build::new().files(["cuda/a.cu", "b.cu"]).include("include").rdc(true).compile("a");"#);
    project.file("b.cu", "__device__ int missing();\n__global__ void k() { missing(); }\n").cargo("build").failed();
    project.set("CUDAFLAGS", "").file("b.cu", "\n");
    assert_eq!(project.steps_run("a", "").iter().filter(|step| step.starts_with("cicc")).count(), 1);
}

#[test]
fn warnings_come_once_with_their_true_lines_also_from_the_cache() {
    let mut project = Project::new("warnings");
    project.set("CUDAARCHS", "80;90").script(r#"Build::new().file("a.cu").compile("a");"#);
    for (blank_lines, profile) in [("", "dev"), ("", "release"), ("\n\n", "dev")] {
        project.file(
            "a.cu",
            &format!("{blank_lines}__global__ void k() {{ int unused; }}\nextern \"C\" int value() {{ return 1; }}\n"),
        );
        let printed = project.cargo(&format!("build --profile={profile}")).ok().stderr;
        assert_eq!(printed.matches("never referenced").count(), 1, "{printed}");
        assert!(printed.contains(&format!("warnings@0.1.0: a.cu({}): warning", blank_lines.len() + 1)), "{printed}");
    }
    assert!(!project.steps_run("a", "").iter().any(|step| step.starts_with("cicc")));
}

#[test]
#[ignore = "too long for the quick run"]
fn the_cache_stays_under_its_cap() {
    let mut project = Project::with_value("small-cache", 0);
    project.set("CUDA_BUILD_CACHE_SIZE", "1500k");
    for value in 1..4 {
        assert_eq!(project.value(value).output(), value.to_string());
        let entries = cuda_build::tool::files::matching(&project.get("CUDA_BUILD_CACHE"), "*/entries/*/*");
        assert!(entries.iter().map(|entry| entry.metadata().unwrap().len()).sum::<u64>() <= 1500 << 10);
    }
}

/// `cospif` has other code from sm_86 on, though the preprocessed source is the same.
const VARIED_KERNEL: &str = "#include <cassert>\n#include <cstdio>\n#include <cuda_fp16.h>\n__constant__ float scale;\n\
    template <typename T> __global__ void k(T* x) { __shared__ T s[32]; s[threadIdx.x] = *x; assert(x); printf(\"%d\", __CUDA_ARCH_LIST__); *x = sinf(s[0]) * cospif(scale); }\n\
    void launch() { k<<<1, 1>>>((float*)0); k<<<1, 1>>>((__half*)0); }\nextern \"C\" int value() { return 1; }\n";

fn device_code_equals_nvccs(release: &str) {
    let mut project = Project::new(&format!("differential{}", release.replace('.', "-")));
    project.toolkit(release).set("CUDAARCHS", "80-real;86-real;90").file("a.cu", VARIED_KERNEL);
    project
        .script(r#"let mut b = Build::new(); b.file("a.cu").flag("--use_fast_math"); b.compile("a"); b.embed("k");"#);
    let plain = "a.cu -std=c++17 --use_fast_math -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_86,code=sm_86 \
                 -gencode=arch=compute_90,code=[sm_90,compute_90]";
    project.nvcc(&format!("{plain} -fatbin -o plain.fatbin")).ok();
    assert!(project.product("k-images/*.fatbin") == fs::read(project.path("plain.fatbin")).unwrap());
    assert!(project.steps_run("a", "").contains(&"ptxas sm_90".to_owned()), "the compilation was not split");

    project.nvcc(&format!("{plain} -c -o plain.o")).ok();
    fs::write(project.path("ours.o"), project.product("a-objects/*.o")).unwrap();
    let [plain, ours] = ["plain.o", "ours.o"].map(|object| {
        project.command("objdump").args(["-s", "-j", ".nv_fatbin", object]).outcome().ok().stdout.replace(object, "")
    });
    assert!(plain.len() > 10_000 && plain == ours);
}

#[test]
fn device_code_is_that_of_plain_nvcc() {
    device_code_equals_nvccs("");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_device_code_is_that_of_plain_nvcc_on_every_toolkit() {
    ["11.8", "12.1", "12.9", "13.0"].into_iter().for_each(device_code_equals_nvccs);
}

#[test]
#[ignore = "too long for the quick run"]
fn a_listing_that_is_not_understood_means_plain_nvcc() {
    let mut project = Project::with_value("odd-listing", 1);
    let nvcc = project.program(
        "bin/nvcc",
        &format!(
            "case \"$*\" in *--dryrun*) echo '#$ new-tool a | b' >&2 ;; esac\nexec {:?} \"$@\"",
            toolkit("").nvcc()
        ),
    );
    assert_eq!(project.set("CUDACXX", nvcc).steps_run("a", ""), ["nvcc"]);
    assert_eq!(project.steps_run("a", "--release"), [""; 0]);
    assert_eq!(project.value(2).output(), "2");
    assert_eq!(project.file("first/value.h", "#define VALUE 3\n").output(), "3");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_cold_builds_in_two_folders_are_identical() {
    for release in ["11.8", "12.1", "12.9", NEWEST] {
        let build = |folder: &str| {
            let mut project = Project::at("reproducible", repository().join("target/end-to-end/projects").join(folder));
            project.toolkit(release).file("a.cu", &format!("{VARIED_KERNEL}namespace {{ __global__ void private_kernel() {{}} }}\nvoid* p = (void*)private_kernel;\n"));
            project.script(r#"let mut b = Build::new(); b.file("a.cu").embed("k"); b.rdc(true).compile("a");"#);
            ["liba.a", "k-images/*.fatbin", "k.rs"].map(|product| project.product(product))
        };
        assert!(build("here") == build("some/where else"), "{release}");
    }
}
