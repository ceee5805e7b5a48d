//! Runs the portable steps through sccache, which has them in a team's cache or sends them to a cluster.

use super::cluster::{Cluster, MOST_JOBS};
use crate::env::Env;
use crate::error::{Result, invalid};
use crate::plan::launcher::{is_sccache, launch};
use engine::{Action, Arg, Call, Digest, Executor, Exit, LocalExecutor};

const REMOTE_JOBS: &str = "CUDA_BUILD_REMOTE_JOBS";
/// sccache adds its value to every key.
const SALT: &str = "SCCACHE_C_CUSTOM_CACHE_BUSTER";

/// sccache sends its client's whole environment to the build servers. So with a cluster, the client gets only these:
/// where its own server is, and the settings of one request. That server has all of ours.
const CLIENT_VARIABLES: [&str; 10] = [
    "HOME",
    "XDG_CONFIG_HOME",
    "SCCACHE_CONF",
    "SCCACHE_SERVER_PORT",
    "SCCACHE_SERVER_UDS",
    "SCCACHE_MAX_FRAME_LENGTH",
    "SCCACHE_IGNORE_SERVER_IO_ERROR",
    "SCCACHE_EXTRAFILES",
    "SCCACHE_NO_CACHE",
    "SCCACHE_RECACHE",
];

/// For a plan with no portable step, it is the local executor.
pub struct Sccache<'a> {
    local: LocalExecutor,
    launcher: &'a [String],
    client_variables: Vec<(String, Arg)>,
    salt: String,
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
        let limit = env.peek(REMOTE_JOBS).filter(|_| is_sccache(launcher)).map(parse).transpose()?;
        let value = |name: &&str| Some((name.to_string(), Arg::Unkeyed(env.peek(name)?.to_owned())));
        Ok(Sccache {
            local,
            launcher,
            client_variables: CLIENT_VARIABLES.iter().filter_map(value).collect(),
            salt: env.peek(SALT).unwrap_or_default().to_owned(),
            has_limit: env.peek(REMOTE_JOBS).is_some(),
            cluster: Cluster::new(launcher, limit.unwrap_or(MOST_JOBS)),
        })
    }

    /// The one line for a run that did not use the cluster as it should have.
    pub fn warning(&self) -> Option<String> {
        if self.has_limit && (!is_sccache(self.launcher) || self.cluster.is_known_absent()) {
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
        let mut action = for_sccache(call.action, self.launcher, &self.salt);
        if !self.cluster.exists() {
            return self.local.run(&call.with(&action, None));
        }
        // Windows programs need SystemRoot and more, just to start.
        action.inherits_env = cfg!(windows);
        action.env.extend(self.client_variables.iter().cloned());
        // If the server is stopped, this client starts one without the user's settings. That must not outlive the build.
        action.env.push(("SCCACHE_IDLE_TIMEOUT".to_owned(), "10".into()));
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
        if let Some(messages) = self.cluster.startup_failure() {
            return Ok(Exit::Failed(messages.to_owned()));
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
fn for_sccache(action: &Action, launcher: &[String], salt: &str) -> Action {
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
    // Its key has none of the variables that these compilers read.
    let keyed = action.env.iter().filter_map(|(name, value)| Some(format!("{name}={}", value.text()?)));
    action.env.push((SALT.to_owned(), format!("{salt}{}", Digest::of_list(keyed)).into()));
    launch(&mut action, launcher);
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
        assert_eq!(for_sccache(&step, &["sccache".into()], "").args, expected);
    }

    #[test]
    fn a_variable_that_is_in_our_key_is_in_sccaches() {
        let salt = |value: Arg| {
            let step =
                Action { env: vec![("NV_NVVM_VERSION".into(), value)], ..Action::program("cicc", "cicc".as_ref()) };
            for_sccache(&step, &["sccache".into()], "").env.into_iter().find(|(name, _)| name == SALT).unwrap()
        };
        assert_ne!(salt("nvvm70".into()), salt("nvvm-latest".into()));
        assert_eq!(salt(Arg::Unkeyed("one".into())), salt(Arg::Unkeyed("another".into())));
    }
}
