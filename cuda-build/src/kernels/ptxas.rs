//! Gives a large module's `ptxas` the idle cores, or has it work incrementally.

use super::{Stop, cubin, incremental};
use crate::files;
use engine::{Action, Arg, Command, Driver, Exit, Tool};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// A smaller module is done in a few tenths of a second.
const LARGE_PTX: u64 = 200 << 10;
/// They all run on one build server, whose scheduler counts them as one job.
const MOST_REMOTE_THREADS: usize = 8;

/// The driver for an action that reads one PTX file. Threads would mix up the lines of a report, so it asks for none.
/// With `nvlink`, it reuses machine code; if it `is_forced`, even that of a small module.
pub fn driver(action: &Action, nvlink: Option<PathBuf>, is_forced: bool) -> Option<Driver> {
    let ([ptx], [cubin], Tool::Program(program)) = (&action.inputs[..], &action.outputs[..], &action.tool) else {
        return None;
    };
    let is_in_the_way = |arg: &str| arg.contains("split-compile") || ["-v", "--verbose", "-g"].contains(&arg);
    if action.args.iter().filter_map(Arg::text).any(is_in_the_way) {
        return None;
    }
    let (ptx, cubin) = (ptx.clone(), cubin.clone());
    let (help, has_threads) = (Command::new(program).args(["--help"]), OnceLock::new());
    Some(Arc::new(move |call, workers| {
        let is_large = call.dir.join(&ptx).metadata().is_ok_and(|file| file.len() > LARGE_PTX);
        if let Some(nvlink) = nvlink.as_ref().filter(|_| is_large || is_forced) {
            match incremental::assemble(call, workers, nvlink) {
                Ok(exit) => return Ok(exit),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Whole(reason)) => workers.note(&format!("assembled whole, as {reason}")),
            }
        }
        let ask = || help.run().is_ok_and(|help| help.stdout.contains("--split-compile"));
        if !is_large || !*has_threads.get_or_init(ask) {
            return workers.run(call.action, None);
        }
        let most = match (call.is_remote(), call.action.is_portable) {
            (true, _) => MOST_REMOTE_THREADS,
            // The number is in sccache's key.
            (false, true) => 2,
            (false, false) => usize::MAX,
        };
        let cores = workers.reserve_threads(most.min(workers.load().share.round() as usize).saturating_sub(1));
        // A single thread puts the symbols in another order, and the image must not depend on the cores.
        let threads = (cores.granted() + 1).max(2).to_string();
        let exit = workers.run(&call.action.clone().args(["--split-compile", &threads]), None)?;
        drop(cores);
        let (Exit::Succeeded(_), path) = (&exit, call.dir.join(&cubin)) else { return Ok(exit) };
        let Some(plain) = cubin::without_thread_count(&files::read(&path)?) else {
            workers.note("one thread, as the layout of its output is not known");
            return workers.run(call.action, None);
        };
        workers.note(&format!("{threads} threads"));
        files::write(&path, &plain).map(|()| exit)
    }))
}
