//! Decides whether one architecture's `cicc` for one source runs whole or by kernel.

use super::Stop;
use super::guard::Dialect;
use super::part::Names;
use super::shards::Run;
use super::trial::{self, Trial};
use engine::{Action, Arg, Call, Driver, Exit, Report, Workers};
use std::sync::Arc;

/// What the planner knows of the action.
pub struct Settings {
    pub is_system: Box<dyn Fn(&str) -> bool + Send + Sync>,
    pub dialect: Dialect,
    /// Even a light file is split, and into several shards.
    pub is_forced: bool,
    pub records_positions: bool,
    /// Why it must be compiled whole.
    pub obstacle: Option<String>,
}

pub fn driver(
    action: &Action,
    Settings { is_system, dialect, is_forced, records_positions, obstacle }: Settings,
) -> Driver {
    let has = |options: &[&str]| action.args.iter().filter_map(Arg::text).any(|arg| options.contains(&arg));
    let names = match obstacle {
        Some(reason) => Err(reason),
        _ if has(&["--c++03", "--c++11", "--c++14", "--ms_c++14"]) => Err("it is older C++ than C++17".to_owned()),
        _ if has(&["-g", "-show-src"]) => Err("it has debug information".to_owned()),
        _ => Names::of(action).ok_or("it has outputs beside PTX".to_owned()),
    };
    Arc::new(move |call, workers| match &names {
        // How a file is cut depends on the idle cores, so a team's cache would seldom have the same shards.
        Ok(_) if call.action.is_portable && !call.is_remote() && !is_forced => {
            whole(call, workers, "sccache shares whole files")
        }
        Ok(names) => {
            let least_shards = if is_forced { 3 } else { 1 };
            let run = Run { call, workers, names, is_system: &*is_system, dialect, least_shards, records_positions };
            compile(&run, is_forced || run.stored().profile().is_some())
        }
        Err(reason) => whole(call, workers, reason),
    })
}

fn whole(call: &Call, workers: &Workers, reason: &str) -> engine::Result<Exit> {
    workers.note(&format!("compiled whole, as {reason}"));
    workers.run(call.action, None)
}

fn compile(run: &Run, is_known_to_pay: bool) -> engine::Result<Exit> {
    let scouted = match is_known_to_pay {
        true => run.scout_and_guess(),
        false if run.call.action.is_portable => match trial::is_worth_spreading(run) {
            true => run.scout(None, None),
            false => return trial::whole_remotely(run),
        },
        false => match trial::whole_unless_heavy(run)? {
            Trial::Ended(exit) => return Ok(exit),
            Trial::Stopped(scouted) => Ok(*scouted),
        },
    };
    match scouted.and_then(|scouted| run.finish(scouted)) {
        Ok(messages) => Ok(Exit::Succeeded(Report { messages, read: Vec::new() })),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Whole(reason)) => {
            let exit = whole(run.call, run.workers, &reason)?;
            // After an error in the source, the next edit is again worth a scout.
            if matches!(exit, Exit::Succeeded(_)) {
                run.stored().set_profile(None);
            }
            Ok(exit)
        }
    }
}
