//! Commands as plain data, and running them without a shell.

use crate::error::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Changes to the inherited variables; an empty value removes one.
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Command {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Command { program: program.into(), ..Command::default() }
    }

    pub fn args<S: AsRef<str>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    pub fn in_dir(mut self, dir: &Path) -> Self {
        self.cwd = Some(dir.to_owned());
        self
    }

    /// The argument after `option`.
    pub fn value_of(&mut self, option: &str) -> Option<&mut String> {
        self.args.iter_mut().skip_while(|arg| *arg != option).nth(1)
    }

    pub fn to_std(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        // We read the tools' messages, so they must not be translated.
        command.args(&self.args).stdin(Stdio::null()).env("LC_ALL", "C");
        for (name, value) in &self.env {
            match value.is_empty() {
                true => command.env_remove(name),
                false => command.env(name, value),
            };
        }
        if let Some(dir) = &self.cwd {
            command.current_dir(dir);
        }
        command
    }

    pub fn run(&self) -> Result<Output> {
        self.collect(self.to_std())
    }

    /// Runs a command that must succeed. `remedy` is for a failure whose cause is not a known one.
    pub fn check(&self, remedy: &str) -> Result<Output> {
        let output = self.run().map_err(|error| error.help(remedy))?;
        if output.status.success() {
            return Ok(output);
        }
        let error =
            Error::new(format!("{} failed ({})", self.program.display(), output.status)).evidence(output.text());
        Err(error.help(crate::emit::diagnostics::remedy(&output.text()).unwrap_or(remedy)))
    }

    fn collect(&self, mut command: std::process::Command) -> Result<Output> {
        let output = command.output().map_err(|e| Error::io("run", &self.program, e))?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Output { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }
}

impl Output {
    /// All that the command printed.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Whether the system killed the command or one of its children, as it does when memory runs out.
    pub fn was_killed(&self) -> bool {
        #[cfg(unix)]
        if std::os::unix::process::ExitStatusExt::signal(&self.status) == Some(libc::SIGKILL) {
            return true;
        }
        let reports = ["died due to signal 9", "Killed signal terminated", "unable to execute command: Killed"];
        self.status.code() == Some(137) || reports.iter().any(|report| self.stderr.contains(report))
    }
}

/// Refuses text that a program would put between double quotes for a shell, if that changes it.
pub fn check_for_shell(text: &str) -> Result<()> {
    if cfg!(windows) || !text.contains(['$', '`', '"']) {
        return Ok(());
    }
    Err(Error::new(format!("nvcc would let a shell interpret the $, ` or \" in {text}"))
        .help("rename it, or build without CUDA_BUILD_LAUNCHER so that no shell is involved"))
}

/// Ends the compilers and removes their files when this process dies, however it dies.
///
/// The compilers join the process group of a shell that waits for our end of a pipe to close.
pub struct Supervisor(Option<std::process::Child>);

impl Supervisor {
    /// It will remove every path that starts with `scratch_prefix`.
    pub fn new(scratch_prefix: &str) -> Self {
        #[cfg(unix)]
        {
            use std::os::unix::process::CommandExt;
            let script = r#"read -r _; trap '' TERM; kill -TERM 0; sleep 1; rm -rf -- "$1"*; kill -KILL 0"#;
            let mut shell = std::process::Command::new("/bin/sh");
            shell.args(["-c", script, "cuda-build", scratch_prefix]).process_group(0);
            Supervisor(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok())
        }
        #[cfg(not(unix))]
        {
            let _ = scratch_prefix;
            Supervisor(None)
        }
    }

    pub fn run(&self, command: &Command) -> Result<Output> {
        #[cfg_attr(not(unix), allow(unused_mut))]
        let mut process = command.to_std();
        #[cfg(unix)]
        if let Some(shell) = &self.0 {
            std::os::unix::process::CommandExt::process_group(&mut process, shell.id() as i32);
        }
        command.collect(process)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            let _ = shell.kill();
            let _ = shell.wait();
        }
    }
}
