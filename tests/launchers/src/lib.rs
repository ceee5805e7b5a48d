//! Launchers for kernels of every kind. Being public, they are also checked by clippy and rustdoc.
#![deny(missing_docs)]

macro_rules! generated {
    ($(#[$doc:meta] $name:ident)*) => {$(
        #[$doc]
        pub mod $name {
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    )*};
}

generated! {
    /// Built by nvcc.
    kernels
    /// Built by NVRTC.
    nvrtc
    /// Machine code for sm_75 alone.
    turing_only
    /// PTX alone.
    ptx_only
}

use cudarc::driver::{CudaSlice, CudaStream, LaunchConfig};

/// All that a call needs, for programs that are only compiled.
pub struct Parts {
    /// The kernels.
    pub module: kernels::basic::Module,
    /// The kernel templates.
    pub templates: kernels::templates::Module,
    /// The kernels for each kind of launch.
    pub modern: kernels::modern::Module,
    /// A variant.
    pub sized: kernels::sized_2::Module,
    /// A stream.
    pub stream: std::sync::Arc<CudaStream>,
    /// A configuration.
    pub config: LaunchConfig,
    /// An input.
    pub x: CudaSlice<f32>,
    /// An output.
    pub y: CudaSlice<f32>,
    /// A buffer of another type.
    pub doubles: CudaSlice<f64>,
}
