//! CMake, in both directions.

#[cfg(feature = "cmake")]
mod file_api;
#[cfg(feature = "cmake")]
mod inputs;
#[cfg(feature = "cmake")]
mod link_line;
#[cfg(feature = "cmake")]
mod log;
#[cfg(feature = "cmake")]
mod project;

pub(crate) mod toolchain;

#[cfg(feature = "tool")]
pub(crate) mod launcher;

#[cfg(feature = "cmake")]
pub use project::CMake;
