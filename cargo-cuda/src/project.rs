//! What the project in the current folder asks for, in `[package.metadata.cuda]` or `[workspace.metadata.cuda]`.

use crate::install::Component;
use crate::release::Release;
use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Default)]
pub struct Project {
    pub root: Option<PathBuf>,
    pub version: Option<Release>,
    pub components: Vec<Component>,
    /// The releases that `matrix` runs by default.
    pub matrix: Vec<Release>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    version: Option<String>,
    components: Vec<String>,
    matrix: Vec<String>,
}

pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

impl Project {
    /// `cargo_args` may hold `--manifest-path` or `--package`. Outside a project, nothing is asked for.
    pub fn find(cargo_args: &[String]) -> Result<Project> {
        let option = |names: &[&str]| {
            let mut words = cargo_args.iter().take_while(|arg| *arg != "--").flat_map(|arg| arg.splitn(2, '='));
            words.by_ref().find(|word| names.contains(word)).and_then(|_| words.next())
        };
        let (manifest, named) = (option(&["--manifest-path"]), option(&["-p", "--package"]));
        let mut ask = cargo();
        ask.args(["metadata", "--no-deps", "--offline", "--format-version=1"])
            .args(manifest.map(|path| format!("--manifest-path={path}")));
        let Some(metadata) = ask.output().ok().and_then(|output| serde_json::from_slice::<Value>(&output.stdout).ok())
        else {
            return Ok(Project::default());
        };

        let here = std::fs::canonicalize(manifest.unwrap_or("."))?;
        let folder = |package: &Value| {
            Path::new(package["manifest_path"].as_str().unwrap_or_default())
                .parent()
                .and_then(|dir| dir.canonicalize().ok())
                .unwrap_or_default()
        };
        let package = metadata["packages"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|package| named.map_or_else(|| here.starts_with(folder(package)), |name| package["name"] == name))
            .max_by_key(|package| folder(package));
        let mut project =
            Project { root: metadata["workspace_root"].as_str().map(PathBuf::from), ..Project::default() };
        // The package has the last word.
        for table in [Some(&metadata), package]
            .into_iter()
            .flatten()
            .map(|owner| &owner["metadata"]["cuda"])
            .filter(|table| !table.is_null())
        {
            project.read(table).context("the metadata.cuda table of Cargo.toml")?;
        }
        Ok(project)
    }

    fn read(&mut self, table: &Value) -> Result<()> {
        let settings = Settings::deserialize(table)
            .map_err(|cause| anyhow!("{cause}\nhelp: write it like version = \"12.9\", components = [\"cupti\"]"))?;
        self.version = settings.version.map(|text| text.parse()).transpose()?.or(self.version);
        for name in settings.components {
            self.components.push(
                Component::from_str(&name, true).map_err(|_| {
                    anyhow!("there is no component {name}\nhelp: `cargo cuda install --help` lists them")
                })?,
            );
        }
        if !settings.matrix.is_empty() {
            self.matrix = settings.matrix.iter().map(|text| text.parse()).collect::<Result<_>>()?;
        }
        Ok(())
    }
}
