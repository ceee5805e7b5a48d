//! What runs actions.

use crate::action::{Call, Report, Tool};
use crate::command::{Command, Output};
use crate::error::{Error, Result};
use crate::lock;
use std::process::{Child, Stdio};
use std::sync::Mutex;

/// How an action ended.
pub enum Exit {
    /// It wrote its outputs.
    Succeeded(Report),
    /// It failed with these messages.
    Failed(String),
    /// The system killed it, as it does when memory runs out.
    Killed,
}

/// Runs actions, on several threads at once.
pub trait Executor: Sync {
    /// Runs one action to its end.
    ///
    /// # Errors
    ///
    /// If it cannot be started.
    fn run(&self, call: &Call) -> Result<Exit>;

    /// Stops the running actions where that is possible, and starts no more.
    fn cancel(&self);
}

/// Runs programs on this machine, and functions in this process. A running function cannot be stopped.
///
/// On Unix the programs join the process group of a small shell, which ends them if this process dies.
pub struct LocalExecutor {
    temporary_prefix: Option<String>,
    group: Mutex<Group>,
}

#[derive(Default)]
struct Group {
    leader: Option<Child>,
    is_cancelled: bool,
}

impl LocalExecutor {
    /// If this process dies, every path that starts with `temporary_prefix` is removed.
    pub fn new(temporary_prefix: Option<String>) -> Self {
        LocalExecutor { temporary_prefix, group: Mutex::default() }
    }

    /// Runs a process within the group.
    ///
    /// # Errors
    ///
    /// If it cannot be started, or the executor was cancelled.
    pub fn run_process(&self, mut process: std::process::Command) -> Result<Output> {
        // Held while spawning, so that no process starts after a cancellation.
        let mut group = lock(&self.group);
        if group.is_cancelled {
            return Err(Error::Abandoned);
        }
        self.join(&mut group, &mut process);
        let child = process.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        drop(group);
        let output = child.and_then(Child::wait_with_output);
        output.map(Output::from).map_err(|e| Error::io("run", process.get_program().as_ref(), e))
    }

    #[cfg(unix)]
    fn join(&self, group: &mut Group, process: &mut std::process::Command) {
        use std::os::unix::process::CommandExt;
        if group.leader.is_none() {
            // `read` returns when our end of the pipe closes, however we end.
            let script =
                r#"read -r _; trap '' TERM; kill -TERM 0; sleep 1; [ -z "$1" ] || rm -rf -- "$1"*; kill -KILL 0"#;
            let mut shell = std::process::Command::new("/bin/sh");
            shell.args(["-c", script, "supervisor", self.temporary_prefix.as_deref().unwrap_or_default()]);
            shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            group.leader = shell.spawn().ok();
        }
        if let Some(leader) = &group.leader {
            process.process_group(leader.id() as i32);
        }
    }

    #[cfg(not(unix))]
    fn join(&self, _: &mut Group, _: &mut std::process::Command) {
        let _ = &self.temporary_prefix;
    }

    fn run_program(&self, command: &Command) -> Result<Exit> {
        let output = self.run_process(command.to_std())?;
        #[cfg(unix)]
        if std::os::unix::process::ExitStatusExt::signal(&output.status) == Some(libc::SIGKILL) {
            return Ok(Exit::Killed);
        }
        let messages = output.text();
        Ok(match output.status.code() {
            Some(0) => Exit::Succeeded(Report { messages, read: Vec::new() }),
            // A shell's status for a child that was killed.
            Some(137) => Exit::Killed,
            _ if messages.trim().is_empty() => {
                Exit::Failed(format!("{} printed nothing ({})", command.program.display(), output.status))
            }
            _ => Exit::Failed(messages),
        })
    }
}

impl Executor for LocalExecutor {
    fn run(&self, call: &Call) -> Result<Exit> {
        match &call.action.tool {
            Tool::Program(program) => self.run_program(&call.command(program)),
            Tool::Function(function) => Ok(function(call).map_or_else(Exit::Failed, Exit::Succeeded)),
        }
    }

    fn cancel(&self) {
        let mut group = lock(&self.group);
        group.is_cancelled = true;
        #[cfg(unix)]
        if let Some(leader) = &group.leader {
            // SAFETY: the leader has not been waited for, so the group's id is still ours.
            unsafe { libc::killpg(leader.id() as i32, libc::SIGKILL) };
        }
    }
}

impl Drop for LocalExecutor {
    fn drop(&mut self) {
        if let Some(leader) = &mut lock(&self.group).leader {
            let _ = leader.kill();
            let _ = leader.wait();
        }
    }
}
