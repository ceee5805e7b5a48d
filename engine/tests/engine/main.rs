//! The engine's behaviour, with a fake executor.

mod caching;
mod fake;
mod growth;
mod parts;
mod scheduling;
mod storage;
