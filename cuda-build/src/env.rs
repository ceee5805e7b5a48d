//! The environment. Every variable is read here, so that cargo hears of each one that mattered.

use crate::error::{Error, ErrorKind, Result};
use crate::files;
use engine::lock;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The variables that a build sees.
pub struct Env {
    vars: HashMap<String, String>,
    watched: Mutex<BTreeSet<String>>,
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
        Env { vars, watched: Mutex::default() }
    }

    /// The same variables, with none of them watched yet.
    pub(crate) fn detached(&self) -> Self {
        Env { vars: self.vars.clone(), watched: Mutex::default() }
    }

    /// The same, with one more variable.
    #[cfg(feature = "tool")]
    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut env = self.detached();
        env.vars.insert(key(name), value.to_owned());
        env
    }

    /// Reads a variable and has cargo watch it. A blank one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.watch(name);
        self.peek(name)
    }

    /// Has cargo watch a variable that something else reads.
    pub(crate) fn watch(&self, name: &str) {
        lock(&self.watched).insert(name.to_owned());
    }

    pub(crate) fn take_watched(&self) -> BTreeSet<String> {
        std::mem::take(&mut lock(&self.watched))
    }

    /// The first of a variable's forms for cargo's target that is set, in the order of the cc crate.
    pub(crate) fn for_target(&self, name: &str) -> Option<&str> {
        let target = self.target();
        let kind = if target.is_cross() { "TARGET" } else { "HOST" };
        let forms = [
            format!("{name}_{}", target.triple),
            format!("{name}_{}", target.triple.replace(['-', '.'], "_")),
            format!("{kind}_{name}"),
            name.to_owned(),
        ];
        forms.map(|form| self.get(&form)).into_iter().flatten().next()
    }

    /// Reads a variable that cargo sets itself, or that cannot change the result.
    pub(crate) fn peek(&self, name: &str) -> Option<&str> {
        self.vars.get(&key(name)).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// A variable that turns something on or off.
    pub(crate) fn switch(&self, name: &str) -> Result<Option<bool>> {
        match self.get(name).map(str::to_lowercase).as_deref() {
            None => Ok(None),
            Some("1" | "on" | "true" | "yes") => Ok(Some(true)),
            Some("0" | "off" | "false" | "no") => Ok(Some(false)),
            Some(other) => Err(Error::new(ErrorKind::InvalidSetting, format!("{name} is {other}")).help("give 0 or 1")),
        }
    }

    /// The first of `names` that is set, with its value.
    pub(crate) fn first<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &str)> {
        names.iter().find_map(|&name| Some((name, self.get(name)?)))
    }

    /// A path as people type it where no shell tidies it up: perhaps in quotes, or from `~/`.
    pub(crate) fn typed_path(&self, value: &str) -> PathBuf {
        let value = value.trim_matches('"');
        match (value.strip_prefix('~').and_then(|rest| rest.strip_prefix(std::path::is_separator)), self.home()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => value.into(),
        }
    }

    /// A variable that holds command-line words, quoted as in a shell.
    pub(crate) fn words(&self, name: &str) -> Result<Vec<String>> {
        let value = self.get(name).unwrap_or_default();
        split_words(value, name)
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
        files::find_program(program.as_ref(), &self.path_dirs())
    }

    /// The folder above `OUT_DIR` that is named for the profile, as `target/debug` is.
    pub(crate) fn profile_dir(&self) -> Option<PathBuf> {
        Some(self.out_dir().ok()?.ancestors().find(|dir| dir.ends_with("build"))?.parent()?.to_owned())
    }

    /// Where cargo puts the host's programs for this profile. It is on a build script's loader path.
    pub(crate) fn host_programs_dir(&self) -> Option<PathBuf> {
        let (profile, path) = (self.profile_dir()?, self.peek(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" })?);
        std::env::split_paths(path).find(|dir| dir.file_name() == profile.file_name())
    }

    /// Cargo's `OUT_DIR`.
    pub fn out_dir(&self) -> Result<PathBuf> {
        self.peek("OUT_DIR").map(PathBuf::from).ok_or_else(|| {
            Error::new(ErrorKind::InvalidSetting, "OUT_DIR is not set").help("call cuda-build from a build script")
        })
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
}

/// Splits text as a shell would. `origin` names where it came from.
pub(crate) fn split_words(text: &str, origin: &str) -> Result<Vec<String>> {
    let plain = text.trim_start_matches('\u{feff}').replace('\r', "");
    shlex::split(&if cfg!(windows) { plain.replace('\\', r"\\") } else { plain }).ok_or_else(|| {
        Error::new(ErrorKind::InvalidSetting, format!("{origin} has an unclosed quote: {}", text.trim()))
            .help("close the quote, or escape it with a backslash")
    })
}

fn key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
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

    /// The file of the static library `name`.
    pub fn archive_name(&self, name: &str) -> String {
        if self.is_msvc() { format!("{name}.lib") } else { format!("lib{name}.a") }
    }
}
