//! Builds CUDA code from a cargo build script.
//!
//! It finds a toolkit, proves a host compiler that works with it, and compiles `.cu` files in
//! parallel through a cache that all of a user's builds share. It needs no GPU, and no network but for a [`checkout`].
//!
//! ```no_run
//! use cuda_build::Build;
//!
//! // A static library, linked into the crate with everything that it needs.
//! Build::new().file("src/matrix_mul.cu").compile("matrix_mul");
//!
//! // Kernels for the driver API: `$OUT_DIR/kernels.rs` gets a module for each file.
//! Build::new().glob("kernels/*.cu").embed("kernels");
//! ```
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `launchers` | [`Build::launchers`]: typed cudarc launchers |
//! | `cmake` | `CMake`: existing CMake projects |
//! | `bindgen` | `Build::bindings`: Rust declarations for your own headers |
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `CUDACXX`, `NVCC` | The nvcc to use |
//! | `CUDA_PATH`, `CUDA_HOME`, `CUDA_ROOT`, `CUDAToolkit_ROOT`, `CUDA_TOOLKIT_PATH` | The toolkit's root |
//! | `CUDA_BUILD_VERSION` | The release to use, such as `12.9`; `cargo cuda pin` sets it for a project |
//! | `CUDAHOSTCXX`, `NVCC_CCBIN` | The host compiler; `CXX` is only the first candidate |
//! | `CUDAARCHS`, `CUDA_COMPUTE_CAP`, `TORCH_CUDA_ARCH_LIST` | The architectures |
//! | `CUDAFLAGS`, `NVCC_PREPEND_FLAGS`, `NVCC_APPEND_FLAGS` | More flags for the CUDA compiler |
//! | `CXXFLAGS` | More flags for the host compiler |
//! | `CUDNN_PATH`, `NCCL_ROOT` | The roots of cuDNN and NCCL |
//! | `CUDA_BUILD_OPTIONAL` | `require` or `skip` CUDA where it is [optional](Build::optional) |
//! | `CUDA_BUILD_PREBUILT` | `0` to compile in place of using [prebuilt kernels](Build::prebuilt) |
//! | `CUDA_BUILD_CHECKOUT_{NAME}` | A folder to use in place of a [`checkout`] |
//! | `CUDA_BUILD_CACHE`, `CUDA_BUILD_CACHE_SIZE` | The cache's folder, or `off`; its cap |
//! | `CUDA_BUILD_INCREMENTAL` | `1` to reuse machine code by kernel, in an edit loop |
//! | `CUDA_BUILD_BY_KERNEL` | `0` to compile even heavy files whole |
//! | `CUDA_BUILD_LAUNCHER` | A compiler launcher such as `sccache` |
//! | `CUDA_BUILD_REMOTE_JOBS` | The most steps that run on an sccache-dist cluster at once |
//! | `CUDA_BUILD_TRACE` | A folder for a timeline of each build |
//! | `CUDA_BUILD_HOME` | Where `cargo cuda` keeps toolkits |
//!
//! An explicit setting that cannot work is an error, never a silent fall-back.
#![warn(missing_docs)]

mod arch;
#[cfg(feature = "bindgen")]
mod bindings;
mod build;
mod cache;
mod cargo;
mod checkout;
#[cfg(any(feature = "cmake", feature = "tool"))]
mod cmake;
mod context;
mod decision;
mod diagnostics;
mod emit;
mod env;
mod error;
mod files;
mod flags;
mod host;
mod json;
mod kernels;
#[cfg(feature = "launchers")]
mod launchers;
#[cfg(feature = "bindgen")]
mod libclang;
mod listing;
mod options;
mod pack;
mod package;
mod plan;
mod process;
mod revision;
mod run;
mod rust;
mod scratch;
mod settings;
#[cfg(feature = "tool")]
#[doc(hidden)]
pub mod tool;
mod toolkit;
mod tracking;

pub use arch::Arch;
#[cfg(feature = "bindgen")]
pub use bindgen;
pub use build::Build;
pub use checkout::{checkout, try_checkout};
#[cfg(feature = "cmake")]
pub use cmake::CMake;
pub use error::{Error, ErrorKind};
pub use settings::{Compiler, PassTarget};
pub use toolkit::Toolkit;
pub use toolkit::library::Library;

/// A random, non-empty string of the given pieces, for property tests.
#[cfg(test)]
fn noise(random: &mut fastrand::Rng, pieces: &[&str]) -> String {
    (0..random.usize(1..10)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}
