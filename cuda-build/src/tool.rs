//! What `cargo-cuda` and `cuda-sys` read, so that they cannot disagree with a build.
//!
//! It is released in step with them, and is not for other crates.

pub use crate::arch::gpu::{Gpu, gpus};
#[cfg(feature = "bindgen")]
pub use crate::bindings::Generator;
pub use crate::build::PREBUILT_VARIABLE;
pub use crate::cache::{dir as cache_dir, header_folder, open as open_cache};
pub use crate::cmake::launcher::compile as compile_as_nvcc;
pub use crate::cmake::toolchain::{architectures as cmake_architectures, text as cmake_toolchain};
pub use crate::context::Context;
pub use crate::decision::Decision;
pub use crate::decision::archs::{Archs, PACK_VARIABLE};
pub use crate::decision::host::{Verdict, newest_gcc, survey as survey_hosts, verdict_on as judge_host};
pub use crate::emit::compile_db::location as compile_database;
pub use crate::emit::link::Linker;
pub use crate::env::Env;
pub use crate::error::{Parts, table};
pub use crate::host::Host;
pub use crate::kernels::origin::find as origin_of_cubin;
#[cfg(feature = "launchers")]
pub use crate::launchers::demangled;
pub use crate::options::launcher;
pub use crate::pack::{RECORD as PACK_RECORD, normalised};
pub use crate::run::cluster::Status as ClusterStatus;
pub use crate::run::journal::{Event, read as journal};
pub use crate::run::last_build::{Output, Product, around as last_outputs};
pub use crate::toolkit::library::{Located, dll_folders};
pub use crate::toolkit::mixing::header_release;
pub use crate::toolkit::pin::{VARIABLE as PIN_VARIABLE, parse_release};
pub use crate::toolkit::search::{NVCC_VARIABLES, ROOT_VARIABLES, find as find_toolkit, survey as survey_toolkits};
pub use crate::toolkit::store::{Install, installed, installed_libclang, libclang_prefix, toolkits_dir};
pub use engine::{Digest, DiskStore, Record, Store, label};

/// One of a toolkit's programs, such as `ptxas`.
pub fn toolkit_program(toolkit: &crate::toolkit::Toolkit, name: &str) -> Option<std::path::PathBuf> {
    toolkit.tool(name).ok()
}

/// Finding files.
pub mod files {
    pub use crate::files::{link, matching, numbers, real};
}
