//! Raw bindings to CUDA, generated from the toolkit that `cuda-build` finds.
//!
//! Each of the features `driver`, `runtime`, `nvrtc`, `cupti`, `cublas` and `cudnn` adds the module
//! of its name, with the C names unchanged. Enums are `u32` constants, so that a value from a newer
//! driver is harmless. With `DOCS_RS` set and no toolkit, the modules are empty.
//!
//! | Feature | Linking |
//! | --- | --- |
//! | none | Shared libraries, and the static runtime |
//! | `static` | Archives; an error if the toolkit has none |
//! | `shared-runtime` | The shared runtime |
//! | `dynamic-loading` | None: a function returns an error value if its library is missing |

#[cfg(feature = "dynamic-loading")]
#[allow(dead_code, reason = "no module may need it")]
mod loader;
#[cfg(feature = "dynamic-loading")]
pub use loader::load_errors;

/// The version of the toolkit that the bindings came from, such as `12.9.86`.
pub const TOOLKIT_VERSION: &str = env!("CUDA_SYS_TOOLKIT_VERSION");

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
