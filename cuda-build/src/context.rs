//! What one call of the public interface works with: the variables, and what it has to tell cargo.

use crate::cargo::{self, Cargo};
use crate::env::Env;
use crate::error::{Error, ErrorKind, Result};
use crate::scratch::{self, Scratch};

/// The surroundings of one call.
pub struct Context {
    /// The variables.
    pub env: Env,
    pub(crate) cargo: Cargo,
}

impl From<Env> for Context {
    fn from(env: Env) -> Self {
        Context { env, cargo: Cargo::default() }
    }
}

impl Context {
    /// This process's variables.
    pub fn current() -> Self {
        Env::current().into()
    }

    /// The same variables, with nothing reported to cargo.
    pub(crate) fn detached(&self) -> Self {
        self.env.detached().into()
    }

    /// The same, with one more variable.
    #[cfg(feature = "tool")]
    pub fn with(&self, name: &str, value: &str) -> Self {
        self.env.with(name, value).into()
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.env)
    }

    /// Runs one public entry point, and then tells cargo what it depended on, also if it failed:
    /// the caller may carry on without CUDA, and must be run again once the cause is gone.
    pub(crate) fn reporting<T>(work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        let cx = Context::current();
        scratch::remove_leftovers(&cx.env);
        let result = work(&cx);
        // Every place where a toolkit could appear is watched. What would end another error is not known.
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::NoToolkit) {
            cx.cargo.always_rerun();
        }
        cx.cargo.flush(&cx.env)?;
        result
    }

    /// The same, but a failure ends the process, with no directives for cargo to print above it.
    pub fn exiting<T>(work: impl FnOnce(&Context) -> Result<T>) -> T {
        Context::reporting(|cx| work(cx).map_err(|error| exit(&error))).unwrap_or_else(|error| exit(&error))
    }
}

fn exit(error: &Error) -> ! {
    drop(cargo::take_watch_lines());
    eprintln!("error: {error}");
    std::process::exit(1)
}
