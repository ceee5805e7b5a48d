//! The optional parts of a toolkit, and which one a missing header or CMake target is in.

use super::Toolkit;

/// A component as `cargo cuda install --with` takes it, and how the names of its headers and CMake targets start.
/// The first row that matches counts.
const COMPONENTS: [(&str, &[&str], &[&str]); 16] = [
    ("profiler", &["cuda_profiler_api.h", "cudaProfiler.h"], &[]),
    ("nvtx", &["nvtx3/", "nvToolsExt"], &["nvtx3", "nvToolsExt"]),
    ("cupti", &["cupti", "nvperf_", "generated_cuda", "generated_nvtx"], &["cupti", "nvperf", "pcsamplingutil"]),
    ("nvrtc", &["nvrtc"], &["nvrtc"]),
    ("cublas", &["cublas", "nvblas"], &["cublas"]),
    ("cudnn", &["cudnn"], &[]),
    ("cufft", &["cufft", "cudalibxt.h"], &["cufft"]),
    ("curand", &["curand"], &["curand"]),
    ("cusolver", &["cusolver"], &["cusolver"]),
    ("cusparse", &["cusparse.h", "cusparse_v2.h"], &["cusparse"]),
    ("npp", &["npp"], &["npp"]),
    ("nvjpeg", &["nvjpeg.h"], &["nvjpeg"]),
    ("nvjitlink", &["nvJitLink.h"], &["nvJitLink"]),
    ("nvml", &["nvml.h"], &["nvml"]),
    ("cufile", &["cufile.h"], &["cuFile"]),
    ("nccl", &["nccl"], &[]),
];

/// Headers of packages that `cargo cuda` does not install on their own, with NVIDIA's name for the package.
const OTHER_PACKAGES: [(&[&str], &str); 6] = [
    (&["cub/", "thrust/", "cuda/", "nv/"], "cuda-cccl"),
    (&["crt/", "fatbinary_section.h"], "cuda-crt"),
    (&["nvvm.h"], "cuda-nvvm"),
    (&["nvPTXCompiler.h"], "libnvptxcompiler"),
    (&["nvFatbin.h"], "libnvfatbin"),
    (&["sanitizer.h", "sanitizer_"], "cuda-sanitizer-api"),
];

pub fn install_hint(toolkit: &Toolkit, component: &str) -> String {
    format!("`cargo cuda install {} --with {component}` installs a toolkit that has it", toolkit.release())
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

/// What to do about a header that a compiler did not find, if it is NVIDIA's.
pub fn for_header(toolkit: &Toolkit, header: &str) -> Option<String> {
    if toolkit.include_dir().join("nvtx3").join(header).is_file() {
        return Some(format!("this toolkit has it as <nvtx3/{header}>"));
    }
    let Some((component, ..)) = COMPONENTS.iter().find(|(_, headers, _)| starts_with_any(header, headers)) else {
        let (_, package) = OTHER_PACKAGES.iter().find(|(headers, _)| starts_with_any(header, headers))?;
        return Some(format!("check the name; such headers come from NVIDIA's package {package}"));
    };
    let hint = format!("{header} is in the component {component}: {}", install_hint(toolkit, component));
    Some(match *component {
        "cupti" => hint + ", and `.link(Library::Cupti)` puts it on the include path",
        "cudnn" => hint + ", and `.link(Library::Cudnn)` puts it on the include path",
        "nccl" => hint + ", and `.link(Library::Nccl)` puts it on the include path",
        _ => hint,
    })
}

/// What to do about a target `CUDA::{name}` that CMake does not have.
#[cfg(feature = "cmake")]
pub fn for_cmake_target(toolkit: &Toolkit, name: &str) -> String {
    match COMPONENTS.iter().find(|(.., targets)| starts_with_any(name, targets)) {
        Some((component, ..)) if name.contains("_static") => format!(
            "CUDA::{name} is an archive of the component {component}, which pip's toolkits lack: link the shared library, or use NVIDIA's installer"
        ),
        Some((component, ..)) => {
            format!("CUDA::{name} is in the component {component}: {}", install_hint(toolkit, component))
        }
        None => {
            format!("CUDA::{name} needs find_package(CUDAToolkit), and NVIDIA's package with lib{name} in {toolkit}")
        }
    }
}
