//! Builds CUDA code from a cargo build script.
#![warn(missing_docs)]
#![cfg_attr(not(feature = "tool"), allow(dead_code, unused_imports, reason = "some items are only for `tool`"))]

mod arch;
#[cfg(feature = "bindgen")]
mod bindings;
mod build;
mod cargo;
#[cfg(any(feature = "cmake", feature = "tool"))]
mod cmake;
mod digest;
mod emit;
mod env;
mod error;
mod files;
mod host;
mod json;
#[cfg(feature = "launchers")]
mod launchers;
mod plan;
mod process;
mod run;
#[cfg(feature = "tool")]
#[doc(hidden)]
pub mod tool;
mod toolkit;

#[cfg(feature = "cmake")]
pub use self::cmake::CMake;
pub use arch::Arch;
#[cfg(feature = "bindgen")]
pub use bindgen;
pub use build::{Build, Compiler, PassTarget};
pub use error::Error;
pub use toolkit::Toolkit;
pub use toolkit::library::Library;

/// A random, non-empty string of the given pieces, for property tests.
#[cfg(test)]
fn noise(random: &mut fastrand::Rng, pieces: &[&str]) -> String {
    (0..random.usize(1..10)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}
