//! Runs the portable steps through sccache, which has them in a team's cache or sends them to a cluster.

use super::cluster::{Cluster, MOST_JOBS};
use crate::env::Env;
use crate::error::{Result, invalid};
use crate::plan;
use engine::{Action, Arg, Call, Executor, Exit, LocalExecutor};

const REMOTE_JOBS: &str = "CUDA_BUILD_REMOTE_JOBS";

/// sccache sends its client's whole environment to the build servers. So with a cluster, the client gets only these:
/// where its own server is, and the settings of one request. That server has all of ours.
const CLIENT_VARIABLES: [&str; 11] = [
    "HOME",
    "XDG_CONFIG_HOME",
    "SCCACHE_CONF",
    "SCCACHE_SERVER_PORT",
    "SCCACHE_SERVER_UDS",
    "SCCACHE_MAX_FRAME_LENGTH",
    "SCCACHE_IGNORE_SERVER_IO_ERROR",
    "SCCACHE_C_CUSTOM_CACHE_BUSTER",
    "SCCACHE_EXTRAFILES",
    "SCCACHE_NO_CACHE",
    "SCCACHE_RECACHE",
];

/// For a plan with no portable step, it is the local executor.
pub struct Sccache<'a> {
    local: LocalExecutor,
    launcher: &'a [String],
    client_variables: Vec<(String, Arg)>,
    has_limit: bool,
    cluster: Cluster<'a>,
}

impl<'a> Sccache<'a> {
    pub fn new(env: &Env, launcher: &'a [String], local: LocalExecutor) -> Result<Self> {
        let parse = |text: &str| {
            text.trim().parse().ok().filter(|jobs| (1..=MOST_JOBS).contains(jobs)).ok_or_else(|| {
                invalid(format!("{REMOTE_JOBS} is {text:?}")).help(format!("give a number from 1 to {MOST_JOBS}"))
            })
        };
        let limit = env.peek(REMOTE_JOBS).filter(|_| plan::is_sccache(launcher)).map(parse).transpose()?;
        let value = |name: &&str| Some((name.to_string(), Arg::Unkeyed(env.peek(name)?.to_owned())));
        Ok(Sccache {
            local,
            launcher,
            client_variables: CLIENT_VARIABLES.iter().filter_map(value).collect(),
            has_limit: env.peek(REMOTE_JOBS).is_some(),
            cluster: Cluster::new(launcher, limit.unwrap_or(MOST_JOBS)),
        })
    }

    /// The one line for a run that did not use the cluster as it should have.
    pub fn warning(&self) -> Option<String> {
        if self.has_limit && (!plan::is_sccache(self.launcher) || self.cluster.is_known_absent()) {
            return Some(format!(
                "{REMOTE_JOBS} has no effect without sccache as the launcher and a cluster behind it"
            ));
        }
        self.cluster.problem().map(|problem| format!("{problem}, so this machine did the work"))
    }

    fn run_here(&self, call: &Call) -> engine::Result<Exit> {
        let _core = call.local_core();
        self.local.run(call)
    }

    /// It is never stopped: sccache's server would go on, and write the outputs later.
    fn send(&self, call: &Call) -> engine::Result<Exit> {
        let mut action = for_sccache(call.action, self.launcher);
        if !self.cluster.exists() {
            return self.local.run(&call.with(&action, None));
        }
        // Windows programs need SystemRoot and more, just to start.
        action.inherits_env = cfg!(windows);
        action.env.extend(self.client_variables.iter().cloned());
        let refresh = || {
            self.cluster.refresh();
            false
        };
        refresh();
        let _core = (self.cluster.slots() == 0).then(|| call.local_core());
        self.cluster.count(|| self.local.run(&call.with(&action, Some(&refresh))))
    }
}

impl Executor for Sccache<'_> {
    fn run(&self, call: &Call) -> engine::Result<Exit> {
        if !call.action.is_portable || self.cluster.keeps_failing() {
            return self.run_here(call);
        }
        match self.send(call)? {
            Exit::Succeeded(mut report) => {
                self.cluster.note_success();
                report.messages = without_own_lines(&report.messages);
                Ok(Exit::Succeeded(report))
            }
            Exit::Failed(messages) if is_error_in_source(&messages) => Ok(Exit::Failed(without_own_lines(&messages))),
            Exit::Failed(messages) if self.cluster.exists() => {
                let exit = self.run_here(call)?;
                if matches!(exit, Exit::Succeeded(_)) {
                    self.cluster.note_failure(&call.action.name, &messages);
                }
                Ok(exit)
            }
            exit => Ok(exit),
        }
    }

    fn remote_slots(&self) -> usize {
        self.cluster.slots()
    }

    fn cancel(&self) {
        self.local.cancel();
    }
}

/// The step as sccache wants it, with no path of the checkout, which its key would hold.
fn for_sccache(action: &Action, launcher: &[String]) -> Action {
    let mut action = Action { in_work_dir: true, ..action.clone() };
    let args = &mut action.args;
    args.iter_mut().filter(|arg| **arg == Arg::AbsoluteSource).for_each(|arg| *arg = Arg::Source);
    // sccache 0.16 takes the last three arguments to be the source, `-o` and the output.
    if let Some(option) = args.iter().rposition(|arg| arg.text() == Some("-o")) {
        let output: Vec<Arg> = args.drain(option..option + 2).collect();
        let source = args.iter().rposition(|arg| matches!(arg, Arg::Input(_))).unwrap_or(0);
        args[source..].rotate_left(1);
        args.extend(output);
    }
    plan::launch(&mut action, launcher);
    action
}

/// The front end's verdict is the same on any machine, unless it ran out of memory or could not open a file.
fn is_error_in_source(messages: &str) -> bool {
    messages.contains(" detected in the compilation of ") && !messages.contains("catastrophic")
}

fn without_own_lines(messages: &str) -> String {
    messages.split_inclusive('\n').filter(|line| !line.starts_with("sccache: ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_and_the_output_come_last() {
        let (input, output) = (|name: &str| Arg::Input(name.into()), Arg::Output("a.ptx".into()));
        let step = [input("id"), Arg::AbsoluteSource, input("a.ii"), "--new".into(), "-o".into(), output.clone()];
        let step = Action::program("cicc", "cicc".as_ref()).args(step).args(["--threads", "2"]);
        let options = ["cicc".into(), input("id"), Arg::Source, "--new".into(), "--threads".into(), "2".into()];
        let expected = [&options[..], &[input("a.ii"), "-o".into(), output]].concat();
        assert_eq!(for_sccache(&step, &["sccache".into()]).args, expected);
    }
}
