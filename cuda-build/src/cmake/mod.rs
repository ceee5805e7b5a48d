//! CMake, in both directions.

#[cfg(feature = "cmake")]
mod file_api;
#[cfg(feature = "cmake")]
mod inputs;
#[cfg(feature = "cmake")]
mod invocation;
#[cfg(feature = "tool")]
pub(crate) mod launcher;
#[cfg(feature = "cmake")]
mod log;
#[cfg(feature = "cmake")]
mod project;
#[cfg(feature = "cmake")]
mod state;
pub(crate) mod toolchain;

#[cfg(feature = "cmake")]
pub use project::CMake;
