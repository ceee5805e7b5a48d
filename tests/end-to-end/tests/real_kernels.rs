//! The kernels of dfdx and candle.

use end_to_end::workloads::{self, Workload};
use end_to_end::*;

const CUDARC: &str = "[dependencies]\ncudarc = { version = \"0.19\", default-features = false, features = [\"std\", \"driver\", \"nvrtc\", \"dynamic-loading\", \"cuda-12000\"] }";

/// Builds with typed launchers, and gives the number of kernels.
fn all_typed(project: &Project, workload: &Workload, setters: &str) -> usize {
    workload.copy_into(project);
    project.manifest("launchers", CUDARC).script(&workload.script(&format!(".launchers(true){setters}")));
    project.file("src/main.rs", "#![deny(warnings)]\ninclude!(concat!(env!(\"OUT_DIR\"), \"/k.rs\"));\nfn main() {}");
    let generated = String::from_utf8(project.product("k.rs")).unwrap();
    let kernels = generated.matches("super::args::Kernel {").count();
    assert_eq!(generated.matches("/// Launches `").count(), kernels, "{}", project.cargo("build").stderr);
    kernels
}

const TO_SM_80: &str = "-fatbin -gencode=arch=compute_80,code=sm_80";

/// In a file with no public symbol, nvcc ends private names with its process id, as in `47_INTERNAL_.._cu_1234abcd_99`.
fn remove_process_id(ptx: &std::path::Path) {
    let mut text = std::fs::read_to_string(ptx).unwrap();
    for kind in ["_INTERNAL_", "_GLOBAL__N_"] {
        let name = text.find(kind).and_then(|at| text.get(at..at + text[at - 2..at].parse::<usize>().ok()?));
        if let Some((rest, id)) = name.and_then(|name| name.rsplit_once('_')).filter(|(rest, _)| !rest.ends_with("_cu"))
        {
            text = text.replace(&format!("{}{rest}_{id}", rest.len() + 1 + id.len()), &format!("{}{rest}", rest.len()));
        }
    }
    std::fs::write(ptx, text).unwrap();
}

fn equals_plain_nvcc(project: &Project, workload: &Workload, goal: &str) {
    let ending = &goal[1..goal.find(' ').unwrap()];
    let ours = project.built("");
    let compare = |file: &String| {
        let plain = format!("{}.{ending}", file.replace('/', "-"));
        project.nvcc(&format!("{goal} {} {file} -o {plain}", workload.nvcc_args().join(" "))).ok();
        if ending == "ptx" {
            remove_process_id(&project.path(&plain));
        }
        let stem = std::path::Path::new(file).file_stem().unwrap().display();
        let name = stem.to_string().replace('-', "_");
        let plain = without_module_ids(&project.path(&plain), &stem.to_string());
        let same = |image: &std::path::PathBuf| without_module_ids(image, &stem.to_string()) == plain;
        assert!(
            cuda_build::tool::files::matching(&ours, &format!("k-images/{name}_cu-*.{ending}")).iter().any(same),
            "{file}"
        );
    };
    std::thread::scope(|scope| {
        workload
            .files
            .chunks(workload.files.len().div_ceil(2))
            .for_each(|half| _ = scope.spawn(|| half.iter().for_each(compare)))
    });
}

fn is_typed_and_equals_plain_nvcc(workload: &Workload, at_least: usize) {
    let mut project = Project::new(&format!("real-{}", workload.name));
    let kernels = all_typed(project.toolkit("13.0"), workload, "");
    assert!(kernels > at_least, "{kernels}");
    equals_plain_nvcc(&project, workload, TO_SM_80);
    assert_eq!(all_typed(&project, workload, ".compiler(Compiler::Nvrtc)"), kernels);
}

#[test]
#[ignore = "downloads a crate"]
fn slow_dfdxs_kernels_are_typed_and_equal_plain_nvccs() {
    is_typed_and_equals_plain_nvcc(&workloads::dfdx(), 300);
}

#[test]
#[ignore = "downloads a crate, and takes minutes"]
fn slow_candles_kernels_are_typed_and_equal_plain_nvccs() {
    is_typed_and_equals_plain_nvcc(&workloads::candle_ptx(), 700);
}

#[test]
#[ignore = "downloads a crate, and takes minutes"]
fn slow_candles_library_equals_plain_nvccs() {
    let (mut project, workload) =
        (Project::new("real-library"), Workload { library: false, ..workloads::candle_library() });
    workload.copy_into(project.toolkit("13.0"));
    equals_plain_nvcc(project.script(&workload.script("")), &workload, TO_SM_80);
}

#[test]
#[ignore = "needs .ci/setup, downloads a crate, and takes minutes"]
fn slow_candles_machine_code_for_new_architectures_equals_plain_nvccs() {
    let (mut project, workload) = (Project::new("real-threads"), workloads::candle_ptx());
    workload.copy_into(project.script(&workload.script("")));
    for (release, arch) in [("13.0", "90"), (NEWEST, "120")] {
        project.toolkit(release).set("CUDAARCHS", format!("{arch}-real"));
        equals_plain_nvcc(&project, &workload, &format!("-fatbin -gencode=arch=compute_{arch},code=sm_{arch}"));
        let why = project.cargo_cuda("cache why").ok().stdout;
        assert!(why.contains(" threads") && !why.contains("one thread"), "{why}");
    }
}

/// Every file is split, however light. The PTX is compared, since equal PTX gives equal machine code.
fn shards_equal_plain_nvcc(workload: Workload) {
    let mut project = Project::new(&format!("real-shards-{}", workload.name));
    let workload = Workload { library: false, ..workload };
    workload.copy_into(project.set("CUDA_BUILD_BY_KERNEL", "always").script(&workload.script(".ptx(true)")));
    for (release, arch) in [("12.4", "80"), ("13.0", "80"), ("13.0", "120"), (NEWEST, "100")] {
        project.toolkit(release).set("CUDAARCHS", format!("{arch}-virtual"));
        equals_plain_nvcc(&project, &workload, &format!("-ptx -arch=compute_{arch}"));
    }
}

#[test]
#[ignore = "needs .ci/setup, downloads crates, and takes a quarter of an hour"]
fn slow_real_kernels_split_into_shards_equal_plain_nvccs() {
    use workloads::{candle_library, candle_ptx, dfdx, mistralrs_library};
    [dfdx(), candle_ptx(), candle_library(), mistralrs_library()].into_iter().for_each(shards_equal_plain_nvcc);
}

#[test]
#[ignore = "needs .ci/setup --slow, downloads a crate, and takes minutes"]
fn slow_so_do_those_of_llama_cpp() {
    shards_equal_plain_nvcc(workloads::llama());
}

#[test]
#[ignore = "downloads crates, and takes minutes"]
fn slow_the_templates_of_real_crates_have_methods() {
    let mut project = Project::new("real-templates");
    for workload in [workloads::mistralrs_library(), workloads::candle_library()] {
        all_typed(project.toolkit("13.0"), &Workload { library: false, ..workload }, "");
        let generated = String::from_utf8(project.product("k.rs")).unwrap();
        assert!(generated.matches("/// Launches an instance of").count() > 4);
        assert_eq!(generated.lines().find(|line| line.contains("Its template has no method")), None);
    }
}
