//! The environment. Every variable is read here, so that cargo hears of each one that mattered.

use crate::cargo::Cargo;
use crate::error::{Error, Result};
use crate::files;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const SCRATCH: &str = "cuda-build-tmp-";

/// The variables that a build sees, and what it has to tell cargo.
pub struct Env {
    vars: HashMap<String, String>,
    pub(crate) cargo: Cargo,
}

impl Env {
    /// This process's variables.
    pub fn current() -> Self {
        let text = |s: std::ffi::OsString| s.to_string_lossy().into_owned();
        Env::from_vars(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    /// Exactly these variables.
    pub fn from_vars<S: Into<String>>(vars: impl IntoIterator<Item = (S, S)>) -> Self {
        let vars = vars.into_iter().map(|(name, value)| (key(&name.into()), value.into())).collect();
        Env { vars, cargo: Cargo::default() }
    }

    /// The same variables, with nothing reported to cargo.
    pub(crate) fn detached(&self) -> Self {
        Env { vars: self.vars.clone(), cargo: Cargo::default() }
    }

    /// The same, with one more variable.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut env = self.detached();
        env.vars.insert(key(name), value.to_owned());
        env
    }

    /// Reads a variable and has cargo watch it. A blank one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.cargo.watch_variable(name);
        self.peek(name)
    }

    /// Reads a variable that cargo sets itself, or that cannot change the result.
    pub(crate) fn peek(&self, name: &str) -> Option<&str> {
        self.vars.get(&key(name)).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The first of `names` that is set, with its value.
    pub(crate) fn first<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &str)> {
        names.iter().find_map(|&name| Some((name, self.get(name)?)))
    }

    /// A path as people type it where no shell tidies it up: perhaps in quotes, or from `~/`.
    pub(crate) fn typed_path(&self, value: &str) -> PathBuf {
        let value = value.trim_matches('"');
        match (value.strip_prefix("~/"), self.home()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => value.into(),
        }
    }

    /// A variable that holds command-line words, quoted as in a shell.
    pub(crate) fn words(&self, name: &str) -> Result<Vec<String>> {
        let value = self.get(name).unwrap_or_default();
        let escaped = if cfg!(windows) { value.replace('\\', r"\\") } else { value.to_owned() };
        shlex::split(&escaped).ok_or_else(|| {
            Error::new(format!("{name} has an unclosed quote: {value}"))
                .help("close the quote, or escape it with a backslash")
        })
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.peek(if cfg!(windows) { "USERPROFILE" } else { "HOME" }).map(PathBuf::from)
    }

    /// Our folder under an XDG base, such as `XDG_CACHE_HOME` with its default `.cache`.
    pub fn user_dir(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let base = self.peek(if cfg!(windows) { "LOCALAPPDATA" } else { variable }).map(PathBuf::from);
        let base = base.filter(|base| base.is_absolute()).or_else(|| Some(self.home()?.join(default)))?;
        Some(base.join("cuda-build"))
    }

    /// The folders of `PATH`. The caller watches it, if it decided anything.
    pub(crate) fn path_dirs(&self) -> Vec<PathBuf> {
        std::env::split_paths(self.peek("PATH").unwrap_or_default()).filter(|dir| dir.is_absolute()).collect()
    }

    /// Finds a program by its path, or by its name on `PATH`.
    pub fn which(&self, program: impl AsRef<Path>) -> Option<PathBuf> {
        find_program(program.as_ref(), &self.path_dirs())
    }

    /// Cargo's `OUT_DIR`.
    pub fn out_dir(&self) -> Result<PathBuf> {
        self.peek("OUT_DIR")
            .map(PathBuf::from)
            .ok_or_else(|| Error::new("OUT_DIR is not set").help("call cuda-build from a build script"))
    }

    /// A new folder for temporary files: in `OUT_DIR` if there is one.
    pub(crate) fn scratch(&self) -> Result<files::Scratch> {
        files::Scratch::new(self.scratch_path(&files::unique_name()))
    }

    /// What the paths of all this process's temporary folders start with.
    pub(crate) fn scratch_prefix(&self) -> String {
        files::text(&self.scratch_path(files::process_name()))
    }

    fn scratch_path(&self, name: &str) -> PathBuf {
        self.out_dir().unwrap_or_else(|_| std::env::temp_dir()).join(format!("{SCRATCH}{name}"))
    }

    /// The platform that the code is for.
    pub(crate) fn target(&self) -> Target {
        let native = match std::env::consts::OS {
            "windows" => format!("{}-pc-windows-msvc", std::env::consts::ARCH),
            os => format!("{}-unknown-{os}-gnu", std::env::consts::ARCH),
        };
        let host = self.peek("HOST").filter(|_| self.in_build_script()).map_or(native, String::from);
        let triple = self.peek("TARGET").filter(|_| self.in_build_script()).unwrap_or(&host).to_owned();
        Target { triple, host }
    }

    pub(crate) fn in_build_script(&self) -> bool {
        self.peek("CARGO_CFG_TARGET_ARCH").is_some()
    }

    /// Runs one public entry point, and then tells cargo what it depended on, also if it failed:
    /// the caller may carry on without CUDA, and must be run again once the cause is gone.
    pub(crate) fn reporting<T>(work: impl FnOnce(&Env) -> Result<T>) -> Result<T> {
        let env = Env::current();
        // Cargo runs one script at a time in an OUT_DIR, so another process's folders were left by a kill.
        let left = env.out_dir().map(|dir| files::matching(&dir, &format!("{SCRATCH}*"))).unwrap_or_default();
        let ours = format!("{SCRATCH}{}", files::process_name());
        left.iter()
            .filter(|dir| !files::name(dir).starts_with(&ours))
            .for_each(|dir| drop(std::fs::remove_dir_all(dir)));
        let result = work(&env);
        if result.as_ref().is_err_and(|error| !error.is_watched) {
            // Cargo reruns a build script that watches a missing file every time.
            env.cargo.watch("cuda-build-failed");
        }
        env.cargo.flush(&env)?;
        result
    }

    /// The same, but a failure ends the process, with no directives for cargo to print above it.
    pub fn exiting<T>(work: impl FnOnce(&Env) -> Result<T>) -> T {
        Env::reporting(|env| work(env).map_err(|error| error.exit())).unwrap_or_else(|error| error.exit())
    }
}

fn key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

pub(crate) fn find_program(program: &Path, dirs: &[PathBuf]) -> Option<PathBuf> {
    let runnable = |path: PathBuf| {
        let with_suffix = PathBuf::from(files::text(&path) + std::env::consts::EXE_SUFFIX);
        [with_suffix, path].into_iter().find(|path| path.is_file())
    };
    if program.components().count() > 1 {
        return runnable(files::absolute(program));
    }
    dirs.iter().find_map(|dir| runnable(dir.join(program)))
}

/// Cargo's `TARGET` and `HOST`.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub triple: String,
    pub host: String,
}

impl Target {
    pub fn cpu(&self) -> &str {
        self.triple.split('-').next().unwrap_or_default()
    }

    pub fn is_cross(&self) -> bool {
        self.host.split('-').next() != Some(self.cpu())
    }

    pub fn is_msvc(&self) -> bool {
        self.triple.ends_with("-msvc")
    }
}
