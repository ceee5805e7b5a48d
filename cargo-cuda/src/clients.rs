//! pip and conda, called by package name so that the user's mirrors apply.

use anyhow::{Context, Result, bail};
use cuda_build::tool::Env;
use std::path::Path;
use std::process::{Command, Stdio};

pub const NO_CONDA: &str = "a conda client (micromamba, mamba or conda) on PATH";

#[derive(Clone)]
pub struct Client {
    /// `pip` or `conda`.
    pub kind: &'static str,
    /// The command, up to the folder to install into.
    words: Vec<String>,
}

impl Client {
    pub fn pip(env: &Env) -> Option<Client> {
        let has_pip = |python: &std::path::PathBuf| {
            Command::new(python).args(["-m", "pip", "--version"]).output().is_ok_and(|output| output.status.success())
        };
        let python = ["python3", "python"].iter().filter_map(|name| env.which(name)).find(has_pip);
        let (program, args) = match python {
            Some(python) => (
                python,
                "-m pip install --no-user --no-compile --disable-pip-version-check --only-binary=:all: --target",
            ),
            None => (env.which("uv")?, "pip install --only-binary=:all: --target"),
        };
        Some(Client::new("pip", &program, args))
    }

    pub fn conda(env: &Env) -> Option<Client> {
        let named = || ["MAMBA_EXE", "CONDA_EXE"].iter().find_map(|name| env.which(env.get(name)?));
        let program = ["micromamba", "mamba", "conda"].iter().find_map(|name| env.which(name)).or_else(named)?;
        Some(Client::new("conda", &program, "create --yes --override-channels --channel conda-forge --prefix"))
    }

    fn new(kind: &'static str, program: &Path, args: &str) -> Client {
        Client {
            kind,
            words: [program.display().to_string()].into_iter().chain(args.split(' ').map(String::from)).collect(),
        }
    }

    /// Installs into a folder that does not exist yet, showing the client's own progress.
    pub fn install(&self, prefix: &Path, packages: &[String]) -> Result<()> {
        let mut command = Command::new(&self.words[0]);
        // Standard output belongs to the command that the user asked for.
        command
            .args(&self.words[1..])
            .arg(prefix)
            .args(packages)
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .env("PIP_ROOT_USER_ACTION", "ignore")
            // A folder of our own is as safe as a virtual environment.
            .env("PIP_REQUIRE_VIRTUALENV", "false");
        if !command.status().with_context(|| format!("cannot run {}", self.words[0]))?.success() {
            bail!(
                "{} could not install {}\nhelp: its message is above; check the release, the components and the network",
                self.kind,
                packages.join(" ")
            );
        }
        Ok(())
    }
}
