//! Scratch projects that are built by real cargo, with real toolkits.
//!
//! Tests that need more than one toolkit and g++ are ignored; `.ci/setup` installs what they need.

pub mod cluster;
mod machine;
mod project;
mod run;
pub mod workloads;

pub use machine::{NEWEST, RELEASES, cargo_cuda, mirror, relocated, repository, scratch, tool, toolkit};
pub use project::Project;
pub use run::{Outcome, Run};

/// A kernel and a host function that both hold `VALUE`, which the caller must define.
pub const VALUE_SOURCE: &str =
    "__global__ void store(int* out) { *out = VALUE; }\nextern \"C\" int value() { return VALUE; }\n";
/// Prints what that function returns.
pub const VALUE_MAIN: &str =
    "unsafe extern \"C\" { safe fn value() -> i32; }\nfn main() { println!(\"{}\", value()); }\n";

/// A file's bytes, with the parts of private symbols blanked that nvcc derives from the absolute path of `{stem}.cu`.
/// Those look like `_1234abcd_4_a_cu_1234abcd`.
pub fn without_module_ids(image: &std::path::Path, stem: &str) -> Vec<u8> {
    let middle = format!("_{}_{}_cu_", stem.len() + 3, stem.replace('-', "_"));
    let mut bytes = std::fs::read(image).unwrap();
    let found = bytes.windows(middle.len()).enumerate().filter(|(_, found)| *found == middle.as_bytes());
    let places: Vec<usize> = found.map(|(at, _)| at).collect();
    places.into_iter().for_each(|at| bytes[at - 8..at + middle.len() + 8].fill(0));
    bytes
}
