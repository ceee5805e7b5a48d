//! Nix's layout, imitated with the files of pip's toolkit: each part is a package in a folder of its own.

use cuda_build::tool::files::matching;
use end_to_end::*;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

/// The folders of the packages, nvcc's first.
fn store(project: &Project) -> Vec<PathBuf> {
    let real = toolkit("13.0").root().to_owned();
    let package = |name: &str, patterns: &[&str]| {
        let root = project.path(&format!("store/{name}"));
        for file in patterns.iter().flat_map(|pattern| matching(&real, pattern)) {
            let link = root.join(file.strip_prefix(&real).unwrap());
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            let _ = symlink(&file, link);
        }
        root
    };
    let nvcc = package("cuda_nvcc", &["bin/[!n]*", "bin/nvlink", "nvvm"]);
    fs::copy(real.join("bin/nvcc"), nvcc.join("bin/nvcc")).unwrap();
    let profile = "TOP = $(_HERE_)/..\nCICC_PATH = $(TOP)/nvvm/bin\nNVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice\n\
                   PATH += $(CICC_PATH):$(_HERE_):\nINCLUDES += \"-I$(TOP)/include\" $(_SPACE_)\n\
                   LIBRARIES =+ $(_SPACE_) \"-L$(TOP)/nvvm/lib\"\ncompiler-bindir = /usr/bin\n";
    fs::write(nvcc.join("bin/nvcc.profile"), profile).unwrap();
    let cudart = package("cuda_cudart", &["include/*.h", "include/*.hpp", "lib/libcudart.so*"]);
    fs::remove_file(cudart.join("include/nvrtc.h")).unwrap();
    vec![
        nvcc,
        package("cuda_crt", &["include/crt"]),
        package("cuda_cccl", &["include/cccl", "include/nv"]),
        package("cuda_nvrtc-include", &["include/nvrtc.h"]),
        package("cuda_nvrtc-lib", &["lib/libnvrtc*"]),
        package("cuda_cudart-static", &["lib/libcud*.a"]),
        cudart,
    ]
}

fn project(name: &str) -> Project {
    let mut project = Project::new(name);
    project
        .unset("CUDA_PATH")
        .script(r#"Build::new().file("a.cu").link(Library::Nvrtc).rdc(true).compile("a");"#)
        .file(
            "a.cu",
            "#include <cuda/std/cstdint>\n#include <cuda_fp16.h>\n#include <nvrtc.h>\n__global__ void k(__half*) {}\n\
         extern \"C\" int value() { int major, minor; nvrtcVersion(&major, &minor); return major; }\n",
        );
    project
}

#[test]
#[ignore = "needs .ci/setup"]
fn separate_packages_are_found_through_the_variables_of_a_nix_shell() {
    let mut project = project("nix-packages");
    let packages = store(&project);
    let list = |form: &str, separator: &str, packages: &[PathBuf]| {
        packages.iter().map(|dir| form.replace('@', dir.to_str().unwrap())).collect::<Vec<_>>().join(separator)
    };
    project.clone().set("CUDA_PATH", &packages[0]).cargo("build").refused_with("no_runtime_headers");
    project
        .first_on_path(packages[0].join("bin"))
        .set("NIX_CFLAGS_COMPILE", list("-isystem @/include", " ", &packages))
        .set("NIX_LDFLAGS", list("-L@/lib", " ", &packages));
    for roots in [&packages[1..], &packages[..]] {
        assert_eq!(project.set("CUDAToolkit_ROOT", list("@", ";", roots)).output(), "13");
    }
    assert!(project.is_fresh());
    let ran = project.set("CUDAARCHS", "86-real").steps_run("a", "");
    assert!(ran.contains(&"cicc compute_86".to_owned()), "{ran:?}");

    // A package in place of another, with every old file still there.
    project.set("CUDA_BUILD_LAUNCHER", "env").built("");
    project.file("patched/nv/target", "#error patched\n");
    symlink(packages[2].join("include/cccl"), project.path("patched/cccl")).unwrap();
    let flags =
        format!("-isystem {} {}", project.path("patched").display(), project.get("NIX_CFLAGS_COMPILE").display());
    project.set("NIX_CFLAGS_COMPILE", flags).cargo("build").failed().says("#error patched");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_a_tree_of_links_to_the_packages_is_a_toolkit_also_for_cmake() {
    let mut project = project("nix-merged");
    let merged = project.path("store/cuda-merged");
    for package in store(&project) {
        for file in matching(&package, "*/*") {
            let link = merged.join(file.strip_prefix(&package).unwrap());
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(file, link).unwrap();
        }
    }
    project.set("CUDA_PATH", &merged).nvcc("-c a.cu").failed();
    assert_eq!(project.output(), "13");

    project.manifest("cmake", "").script(r#"CMake::new("native").build();"#).file(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.22)\nproject(p CUDA)\nadd_library(a STATIC a.cu)\n",
    );
    assert_eq!(project.file("native/a.cu", &format!("#define VALUE 4\n{VALUE_SOURCE}")).output(), "4");
}
