//! The optional parts of a toolkit, and their packages.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Component {
    /// cuda_profiler_api.h; in every new install
    Profiler,
    /// In every new install
    Nvtx,
    Cupti,
    Nvrtc,
    Cublas,
    Cudnn,
    Cufft,
    Curand,
    Cusolver,
    Cusparse,
    Npp,
    Nvjpeg,
    Nvjitlink,
    Nvml,
    Cufile,
    Nccl,
    /// The disassembler
    Nvdisasm,
    Cuobjdump,
    /// For bindings; installed once for all toolkits, if the machine has none
    Libclang,
}

impl Component {
    /// Small headers that everyday CUDA code includes.
    pub const DEFAULT: [Component; 2] = [Component::Profiler, Component::Nvtx];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn conda_package(self) -> String {
        match self {
            Component::Profiler => "cuda-profiler-api".into(),
            Component::Nvtx | Component::Cupti | Component::Nvrtc | Component::Nvml => {
                format!("cuda-{}-dev", self.name())
            }
            Component::Cudnn | Component::Nccl => self.name(),
            Component::Nvdisasm | Component::Cuobjdump => format!("cuda-{}", self.name()),
            _ => format!("lib{}-dev", self.name()),
        }
    }

    /// The extras of NVIDIA's `cuda-toolkit` package, which pins each to its release.
    pub fn pip_extras(self) -> Vec<String> {
        match self {
            Component::Cudnn => vec!["cublas".into(), "nvrtc".into()],
            Component::Nccl | Component::Nvdisasm | Component::Cuobjdump => Vec::new(),
            _ => vec![self.name()],
        }
    }

    /// Its package for this major version of CUDA, if `cuda-toolkit` lacks it in some release.
    pub fn own_pip_package(self, major: impl std::fmt::Display) -> Option<String> {
        match self {
            Component::Cudnn | Component::Nccl => Some(format!("nvidia-{}-cu{major}", self.name())),
            Component::Nvdisasm | Component::Cuobjdump => Some(format!("nvidia-cuda-{}=={major}.*", self.name())),
            _ => None,
        }
    }
}
