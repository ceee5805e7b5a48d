//! Which GPUs a build is for.

use cuda_build::tool::{Archs, Env};
use end_to_end::*;

fn chosen(release: &str, variables: &[(&str, &str)], crate_list: Option<&str>) -> String {
    let archs =
        Archs::choose(&Env::from_vars(variables.iter().copied()).into(), &toolkit(release), crate_list).unwrap();
    let spell = |arch: &cuda_build::Arch| {
        format!("{arch}{}", if arch.has_machine_code() && arch.has_ptx() { "+PTX" } else { "" })
    };
    archs.list.iter().map(spell).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_environment_wins_over_the_crate() {
    assert_eq!(chosen("", &[], Some("90;80-real")), "sm_80 sm_90+PTX");
    assert_eq!(chosen("", &[("CUDA_COMPUTE_CAP", "8.6")], Some("90")), "sm_86");
    assert_eq!(
        chosen("", &[("TORCH_CUDA_ARCH_LIST", "8.0 8.9+PTX"), ("CUDAARCHS", " ")], Some("90")),
        "sm_80 sm_89+PTX"
    );
}

#[test]
#[ignore = "needs .ci/setup"]
fn defaults_adapt_to_the_toolkit_and_the_gpus() {
    assert_eq!(chosen("12.1", &[], None), "sm_50 sm_60 sm_70 sm_80 sm_90+PTX");
    assert_eq!(chosen("13.0", &[], None), "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120+PTX");
    assert_eq!(chosen("13.0", &[], Some("120-real,9.0a,100F-real")), "sm_90a sm_100f sm_120");

    let project = Project::new("several-gpus");
    let listing = "12.0, 580.1, RTX 5090\r\nUnable to determine the device handle\n[N/A], 580.1, Broken\n8.6, 580.1, A, B\n8.6, 580.1, A\n7.0, 580.1, V100";
    project.program("bin/nvidia-smi", &format!("printf '{listing}'; exit 15"));
    let path = [("PATH", &*project.path("bin").display().to_string().leak())];
    assert_eq!(chosen("13.0", &path, None), "sm_86 sm_120+PTX");
    assert_eq!(chosen("12.1", &path, None), "sm_70 sm_86 compute_90");
    assert_eq!(chosen("12.9", &path, Some("native")), "sm_70 sm_86 sm_120");
}

#[test]
fn an_impossible_architecture_is_refused_before_compiling() {
    let mut project = Project::with_value("bad-architectures", 1);
    project.set("CUDAARCHS", "80;30").cargo("build").refused_with("architecture_too_old");
    project.set("CUDAARCHS", "Ampere").cargo("build").refused_with("not_an_architecture");
    project.unset("CUDAARCHS").set("CUDAFLAGS", "-arch=sm_80").cargo("build").refused_with("architecture_in_flags");
    project.program("bin/nvidia-smi", "echo 'No devices were found'; exit 6");
    let bin = project.path("bin");
    project
        .unset("CUDAFLAGS")
        .first_on_path(bin)
        .set("CUDAARCHS", "native")
        .cargo("build")
        .refused_with("native_without_gpu");
}

#[test]
fn a_crate_can_read_the_choice() {
    let mut project = Project::new("reading-the-choice");
    project.script(
        r#"let (build, toolkit) = (Build::new(), Toolkit::find().unwrap()); toolkit.emit_version_cfgs();
        println!("cargo:rustc-env=CHOICE={} {}", build.chosen_archs().unwrap()[0].number(), toolkit.version());"#,
    );
    project.file("src/main.rs", r#"fn main() { println!("{} {} {}", env!("CHOICE"), cfg!(cuda_at_least = "11.8"), cfg!(cuda_at_least = "99.0")); }"#);
    for arch in ["86", "89"] {
        assert_eq!(project.set("CUDAARCHS", arch).output(), format!("{arch} {} true false", toolkit("").version()));
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_gpu_never_gets_the_code_of_another_chip_of_its_major_version() {
    let mut project = Project::new("sibling-chips");
    // As CUDA 12.8, which has sm_101 and no sm_103.
    let body = format!(
        "case $1 in --help) {0:?} --help | sed s/_103/_100/g ;; *) exec {0:?} \"$@\" ;; esac",
        toolkit("12.9").nvcc()
    );
    let (nvcc, bin) = (project.program("bin/nvcc", &body), project.path("bin"));
    project.program("bin/nvidia-smi", "echo '10.3, 580.1, B300'");
    project.set("CUDACXX", nvcc).unset("CUDAARCHS").first_on_path(bin).cargo_cuda("env").ok().says("CUDAARCHS=100\n");
}
