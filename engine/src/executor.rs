//! What runs actions.

use crate::action::{Call, Report, Tool};
use crate::command::{Command, Output};
use crate::error::{Error, Result};
use crate::lock;
use std::io::Read;
use std::process::{Child, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

/// How an action ended.
pub enum Exit {
    /// It wrote its outputs.
    Succeeded(Report),
    /// It failed with these messages.
    Failed(String),
    /// The system killed it, as it does when memory runs out.
    Killed,
    /// [`Call::stop`] asked for it to end.
    Stopped,
}

/// Runs actions, on several threads at once.
pub trait Executor: Sync {
    /// Runs one action to its end.
    ///
    /// # Errors
    ///
    /// If it cannot be started.
    fn run(&self, call: &Call) -> Result<Exit>;

    /// How many [portable](crate::Action::is_portable) actions it can run on other machines now. It is first asked when
    /// such an action is ready, and then often.
    fn remote_slots(&self) -> usize {
        0
    }

    /// Stops the running actions where that is possible, and starts no more.
    fn cancel(&self);
}

/// Runs programs on this machine, and functions in this process. A running function cannot be stopped.
///
/// On Unix the programs join the process group of a small shell, which ends them if this process dies. On Windows, a
/// job object does that.
pub struct LocalExecutor {
    temporary_prefix: Option<String>,
    group: Mutex<Group>,
}

#[derive(Default)]
struct Group {
    leader: Option<Child>,
    #[cfg(windows)]
    job: Option<crate::windows::JobObject>,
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
    pub fn run_process(&self, process: std::process::Command) -> Result<Output> {
        self.run_until(process, None).map(|(output, _)| output)
    }

    /// Also gives whether the process was stopped.
    fn run_until(
        &self,
        mut process: std::process::Command,
        stop: Option<&(dyn Fn() -> bool + Sync)>,
    ) -> Result<(Output, bool)> {
        // Held while spawning, so that no process starts after a cancellation.
        let mut group = lock(&self.group);
        if group.is_cancelled {
            return Err(Error::Abandoned);
        }
        self.join(&mut group, &mut process);
        let child = process.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        #[cfg(windows)]
        group.job.iter().zip(&child).for_each(|(job, child)| job.add(child));
        drop(group);
        let ended = child.and_then(|child| match stop {
            Some(stop) => wait_or_stop(child, stop),
            None => child.wait_with_output().map(|output| (output, false)),
        });
        ended
            .map(|(output, stopped)| (output.into(), stopped))
            .map_err(|e| Error::io("run", process.get_program().as_ref(), e))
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

    #[cfg(windows)]
    fn join(&self, group: &mut Group, _: &mut std::process::Command) {
        group.job = group.job.take().or_else(crate::windows::JobObject::new);
        // The next build removes what a killed one left.
        let _ = &self.temporary_prefix;
    }

    fn run_program(&self, mut command: Command, call: &Call) -> Result<Exit> {
        if let Some(option) = call.action.response_option {
            command = command.within_limit(option, call.dir)?;
        }
        let (output, is_stopped) = self.run_until(command.to_std(), call.stop)?;
        if is_stopped {
            return Ok(Exit::Stopped);
        }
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

fn wait_or_stop(mut child: Child, stop: &dyn Fn() -> bool) -> std::io::Result<(std::process::Output, bool)> {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let read = |pipe: Option<&mut dyn Read>, _open: mpsc::Sender<()>| {
        let mut bytes = Vec::new();
        let _ = pipe.map(|pipe| pipe.read_to_end(&mut bytes));
        bytes
    };
    std::thread::scope(|scope| {
        // The channel closes when both pipes have.
        let (open, closed) = mpsc::channel();
        let (mut stdout, mut stderr, also_open) = (stdout, stderr, open.clone());
        let stdout = scope.spawn(move || read(stdout.as_mut().map(|pipe| pipe as _), open));
        let stderr = scope.spawn(move || read(stderr.as_mut().map(|pipe| pipe as _), also_open));
        let mut is_stopped = false;
        while closed.recv_timeout(Duration::from_millis(50)) == Err(mpsc::RecvTimeoutError::Timeout) {
            is_stopped = is_stopped || (stop() && child.kill().is_ok());
        }
        let (stdout, stderr) = (stdout.join().unwrap_or_default(), stderr.join().unwrap_or_default());
        Ok((std::process::Output { status: child.wait()?, stdout, stderr }, is_stopped))
    })
}

impl Executor for LocalExecutor {
    fn run(&self, call: &Call) -> Result<Exit> {
        match &call.action.tool {
            Tool::Program(program) => self.run_program(call.command(program), call),
            Tool::Function(function) => Ok(function(call).map_or_else(Exit::Failed, Exit::Succeeded)),
        }
    }

    fn cancel(&self) {
        let mut group = lock(&self.group);
        group.is_cancelled = true;
        #[cfg(windows)]
        group.job.iter().for_each(crate::windows::JobObject::kill);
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
