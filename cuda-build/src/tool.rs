//! What `cargo-cuda` and `cuda-sys` read, so that they cannot disagree with a build.
//!
//! It is released in step with them, and is not for other crates.

pub use crate::arch::{Archs, Gpu, gpus};
#[cfg(feature = "bindgen")]
pub use crate::bindings::Generator;
pub use crate::build::settings::Decision;
pub use crate::cmake::launcher::compile as compile_as_nvcc;
pub use crate::cmake::toolchain::{architectures as cmake_architectures, text as cmake_toolchain};
pub use crate::emit::compile_db::location as compile_database;
pub use crate::emit::link::Linker;
pub use crate::env::Env;
pub use crate::error::table;
pub use crate::host::{Host, Verdict};
pub use crate::run::scheduler::{Estimate, Queue};
pub use crate::run::{Cache, Event, Usage, journal};
pub use crate::toolkit::library::Located;
pub use crate::toolkit::mixing::header_release;
pub use crate::toolkit::search::{NVCC_VARIABLES, ROOT_VARIABLES, find as find_toolkit, survey as survey_toolkits};
pub use crate::toolkit::store::{Install, installed, installed_libclang, libclang_prefix, toolkits_dir};

/// Finding files.
pub mod files {
    pub use crate::files::{matching, numbers};
}
