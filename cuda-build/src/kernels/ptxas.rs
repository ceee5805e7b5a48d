//! Gives a large module's `ptxas` the idle cores.

use engine::{Action, Arg, Command, Driver, Tool};
use std::sync::{Arc, OnceLock};

/// A smaller module is done in a few tenths of a second.
const LARGE_PTX: u64 = 200 << 10;

/// The driver for an action that reads one PTX file. Threads would mix up the lines of a report, so it asks for none.
pub fn driver(action: &Action) -> Option<Driver> {
    let ([ptx], Tool::Program(program)) = (&action.inputs[..], &action.tool) else { return None };
    let is_in_the_way = |arg: &str| arg.contains("split-compile") || arg == "-v" || arg == "--verbose";
    if action.args.iter().filter_map(Arg::text).any(is_in_the_way) {
        return None;
    }
    let (ptx, help, has_threads) = (ptx.clone(), Command::new(program).args(["--help"]), OnceLock::new());
    Some(Arc::new(move |call, workers| {
        let is_large = call.dir.join(&ptx).metadata().is_ok_and(|file| file.len() > LARGE_PTX);
        let ask = || help.run().is_ok_and(|help| help.stdout.contains("--split-compile"));
        let wanted = if is_large && *has_threads.get_or_init(ask) { workers.load().share.round() as usize } else { 1 };
        let cores = workers.reserve(wanted.saturating_sub(1));
        if cores.granted() == 0 {
            return workers.run(call.action, None);
        }
        let threads = (cores.granted() + 1).to_string();
        workers.note(&format!("{threads} threads"));
        workers.run(&call.action.clone().args(["--split-compile", &threads]), None)
    }))
}
