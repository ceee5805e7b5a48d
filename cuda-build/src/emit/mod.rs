//! Turns results into what cargo and the crate take: archives, Rust source, link lines, messages.

pub(crate) mod archive;
pub(crate) mod compile_db;
pub(crate) mod diagnostics;
pub(crate) mod embed;
pub(crate) mod link;
pub(crate) mod rust;
