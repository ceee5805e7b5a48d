//! Which toolkit a command gets: `+VERSION`, else the variables, else the project's pin, else what a build finds.

use crate::install::{self, Component};
use crate::project::{self, Project};
use crate::release::Release;
use crate::ui;
use anyhow::Result;
use cuda_build::Toolkit;
use cuda_build::tool::{self, Env, NVCC_VARIABLES, ROOT_VARIABLES};
use std::process::Command;

/// The variables that make a build use the selected toolkit. An empty one is removed.
#[derive(Default)]
pub struct Selection(Vec<(&'static str, String)>);

impl Selection {
    fn of(toolkit: &Toolkit) -> Self {
        let mut variables: Vec<_> =
            NVCC_VARIABLES.iter().chain(&ROOT_VARIABLES).map(|name| (*name, String::new())).collect();
        // Other crates read these, or run the nvcc on PATH.
        variables.extend(["CUDA_PATH", "CUDA_HOME"].map(|name| (name, toolkit.root().display().to_string())));
        let bin = toolkit.nvcc().parent().filter(|dir| !dir.starts_with("/usr/bin")).map(Into::into);
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(bin.into_iter().chain(std::env::split_paths(&inherited)));
        variables.extend(path.map(|path| ("PATH", path.to_string_lossy().into_owned())));
        Selection(variables)
    }

    pub fn set(mut self, name: &'static str, value: &str) -> Self {
        self.0.push((name, value.to_owned()));
        self
    }

    /// The environment as a build script will see it.
    pub fn env(&self) -> Env {
        self.0.iter().fold(Env::current(), |env, (name, value)| env.with(name, value))
    }

    pub fn cargo(&self) -> Command {
        let mut cargo = project::cargo();
        for (name, value) in &self.0 {
            match value.is_empty() {
                true => cargo.env_remove(name),
                false => cargo.env(name, value),
            };
        }
        cargo.envs(std::env::current_exe().map(|exe| ("CARGO_CUDA", exe)));
        cargo
    }
}

fn is_explicit(env: &Env) -> bool {
    NVCC_VARIABLES.iter().chain(&ROOT_VARIABLES).any(|name| env.get(name).is_some())
}

pub fn wanted(env: &Env, asked: Option<Release>, project: &Project) -> Option<Release> {
    asked.or(project.version.filter(|_| !is_explicit(env)))
}

/// The selection from what is on the machine; nothing if the release is not.
pub fn existing(env: &Env, release: Option<Release>) -> Option<Selection> {
    let Some(release) = release else { return Some(Selection::default()) };
    // Ours first, as only they can be given components.
    let ours = tool::installed(env).into_iter().flatten().find(|install| install.release() == release.to_string());
    let ours =
        ours.and_then(|install| tool::find_toolkit(&env.with("CUDACXX", &install.nvcc.to_string_lossy()), None).ok());
    ours.or_else(|| tool::survey_toolkits(env).into_iter().flatten().find(|toolkit| Release::of(toolkit) == release))
        .map(|toolkit| Selection::of(&toolkit))
}

/// The selection, after installing whatever it lacks.
pub fn provide(env: &Env, asked: Option<Release>, project: &Project) -> Result<Selection> {
    let release = wanted(env, asked, project);
    match existing(env, release).map(|selection| tool::find_toolkit(&selection.env(), None)) {
        Some(Err(error)) if is_explicit(env) => return Err(error.into()),
        Some(Ok(toolkit))
            if !tool::installed(env).iter().flatten().any(|install| {
                install.prefix.canonicalize().is_ok_and(|prefix| toolkit.root().starts_with(prefix))
            }) =>
        {
            install::provide_libclang(env, project.components.contains(&Component::Libclang))?;
        }
        // A variable names this very folder, and components would go into a new one.
        Some(Ok(_)) if release.is_none() && is_explicit(env) => {
            install::provide_libclang(env, project.components.contains(&Component::Libclang))?
        }
        Some(Ok(toolkit)) => install::install(env, Release::of(&toolkit), &project.components)?,
        _ => install::install(env, release.unwrap_or_else(|| install::default_release(env)), &project.components)?,
    }
    existing(env, release)
        .ok_or_else(|| anyhow::anyhow!("the installed toolkit does not work\nhelp: `cargo cuda doctor` says why"))
}

pub fn list(env: &Env) -> Result<()> {
    let selection = existing(env, wanted(env, None, &Project::find(&[])?));
    let chosen = selection.and_then(|selection| tool::find_toolkit(&selection.env(), None).ok());
    let installs = tool::installed(env);
    let mut rows = Vec::new();
    for toolkit in tool::survey_toolkits(env).into_iter().flatten() {
        let mark = if chosen.as_ref().is_some_and(|chosen| chosen.root() == toolkit.root()) { "*" } else { " " };
        let install = installs
            .iter()
            .flatten()
            .find(|install| install.nvcc.canonicalize().is_ok_and(|nvcc| nvcc == toolkit.nvcc()));
        let origin = install.map_or(format!("from {}", toolkit.origin()), |install| {
            ["installed"]
                .into_iter()
                .chain(install.components.iter().map(String::as_str))
                .collect::<Vec<_>>()
                .join(" +")
        });
        rows.push([format!("{mark} {}", toolkit.release()), origin, toolkit.root().display().to_string()]);
    }
    ui::print(&if rows.is_empty() {
        "no toolkits; `cargo cuda install` installs one\n".into()
    } else {
        tool::table(&rows)
    });
    installs.into_iter().filter_map(Result::err).for_each(|error| ui::error(&error.into()));
    Ok(())
}
