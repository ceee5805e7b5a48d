//! Stand-ins, in a recipe's commands, for what differs between jobs.
//!
//! They hold NUL, which no real argument can, so a user's text is never taken for one.

use super::Job;
use crate::arch::Arch;
use crate::files;

/// The job's folder.
pub const DIR: &str = "\0dir\0";
/// A folder for all the jobs of one attempt.
pub const SHARED_DIR: &str = "\0shared\0";
pub const SOURCE: &str = "\0source\0";
pub const ABSOLUTE_SOURCE: &str = "\0absolute\0";
/// A name that is the same in every checkout, and differs between the jobs of one program.
pub const ID: &str = "\0id\0";

/// The file in the job's folder that holds [`ID`].
pub const ID_FILE: &str = "unit.module_id";
pub const OBJECT: &str = "unit.o";
pub const IMAGE: &str = "unit.fatbin";

pub fn ptx(arch: &Arch) -> String {
    format!("compute_{}.ptx", arch.id())
}

pub fn debug_ptx(arch: &Arch) -> String {
    format!("debug.{}", ptx(arch))
}

pub fn cubin(arch: &Arch) -> String {
    format!("sm_{}.cubin", arch.id())
}

/// A file in the job's folder.
pub fn file(name: &str) -> String {
    format!("{DIR}/{name}")
}

/// The name of the file in the job's folder that `arg` ends with.
pub fn work_file(arg: &str) -> Option<&str> {
    arg.rsplit_once('\0').filter(|(before, _)| before.ends_with(&DIR[..DIR.len() - 1]))?.1.strip_prefix('/')
}

pub fn expand(arg: &str, job: &Job, dir: &str) -> String {
    if !arg.contains('\0') {
        return arg.to_owned();
    }
    let absolute = files::text(&files::absolute(job.source.as_ref()));
    let shared = dir.rsplit_once('/').map_or(dir, |(parent, _)| parent);
    arg.replace(DIR, dir)
        .replace(SHARED_DIR, shared)
        .replace(SOURCE, &job.source)
        .replace(ABSOLUTE_SOURCE, &absolute)
        .replace(ID, &job.id)
}
