//! What the project in the current folder asks for, in `[package.metadata.cuda]` or `[workspace.metadata.cuda]`.

use crate::component::Component;
use crate::release::Release;
use anyhow::{Context, Result, anyhow, bail};
use cargo_metadata::{MetadataCommand, Package};
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Default)]
pub struct Project {
    pub root: Option<PathBuf>,
    pub version: Option<Release>,
    /// The manifest that holds the version, else the workspace's.
    pub pin_manifest: Option<PathBuf>,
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
        let here = std::fs::canonicalize(manifest.unwrap_or(".")).unwrap_or_default();
        let mut ask = MetadataCommand::new();
        manifest.iter().for_each(|path| _ = ask.manifest_path(path));
        let metadata = match ask.no_deps().other_options(["--offline".to_owned()]).exec() {
            Ok(metadata) => metadata,
            Err(cargo_metadata::Error::CargoMetadata { stderr })
                if here.ancestors().any(|dir| dir.join("Cargo.toml").is_file()) =>
            {
                let cause = stderr.trim().trim_start_matches("error: ");
                bail!("cargo cannot read this project, which may pin a toolkit: {cause}\nhelp: correct Cargo.toml")
            }
            Err(_) => return Ok(Project::default()),
        };

        let folder = |package: &&Package| {
            Path::new(&package.manifest_path).with_file_name("").canonicalize().unwrap_or_default()
        };
        let is_meant =
            |package: &&Package| named.map_or_else(|| here.starts_with(folder(package)), |name| package.name == name);
        let package = metadata.packages.iter().filter(is_meant).max_by_key(folder);
        let root = PathBuf::from(&metadata.workspace_root);
        let workspace_manifest = root.join("Cargo.toml");
        let mut project =
            Project { root: Some(root), pin_manifest: Some(workspace_manifest.clone()), ..Project::default() };
        // The package has the last word.
        let own = package.map(|package| (&package.metadata["cuda"], PathBuf::from(&package.manifest_path)));
        for (table, manifest) in [(&metadata.workspace_metadata["cuda"], workspace_manifest)].into_iter().chain(own) {
            if !table.is_null() {
                project.read(table).context("the metadata.cuda table of Cargo.toml")?;
            }
            if !table["version"].is_null() {
                project.pin_manifest = Some(manifest);
            }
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
