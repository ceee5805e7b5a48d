//! Scratch projects that are built by real cargo, with real toolkits.
//!
//! Tests that need more than one toolkit and g++ are ignored; `.ci/setup` installs what they need.

mod machine;
mod project;
mod run;
pub mod workloads;

pub use machine::{NEWEST, cargo_cuda, mirror, relocated, repository, tool, toolkit};
pub use project::Project;
pub use run::{Outcome, Run};

/// A kernel and a host function that both hold `VALUE`, which the caller must define.
pub const VALUE_SOURCE: &str =
    "__global__ void store(int* out) { *out = VALUE; }\nextern \"C\" int value() { return VALUE; }\n";
/// Prints what that function returns.
pub const VALUE_MAIN: &str =
    "unsafe extern \"C\" { safe fn value() -> i32; }\nfn main() { println!(\"{}\", value()); }\n";
