//! `cargo cuda pin`: copies the project's release into `.cargo/config.toml`, where every crate of a build sees it.

use crate::project::Project;
use crate::release::Release;
use crate::ui;
use anyhow::{Context, Result, bail};
use cuda_build::tool::PIN_VARIABLE;
use std::path::{Path, PathBuf};
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

/// Marks the variable as a copy, which goes when the pin does.
const COMMENT: &str = " # Copied from Cargo.toml by `cargo cuda`.";

pub fn run(release: Option<Release>) -> Result<()> {
    let project = Project::find(&[])?;
    let manifest = project.pin_manifest.context("this folder is in no cargo project")?;
    let Some(pinned) = release.or(project.version) else {
        bail!("this project has no pin\nhelp: name a release, as in `cargo cuda pin 12.9`");
    };
    if project.version != Some(pinned) {
        edit(&manifest, &|document| {
            let has_pin = |owner| {
                document.get(owner).and_then(|item| item.get("metadata")?.get("cuda")?.get("version")).is_some()
            };
            let has_members = document.get("workspace").is_some_and(|table| table.get("members").is_some());
            let in_workspace =
                !has_pin("package") && (has_pin("workspace") || has_members || !document.contains_key("package"));
            let owner = if in_workspace { "workspace" } else { "package" };
            table(document, &[owner, "metadata", "cuda"])?.insert("version", pinned.to_string().into());
            Ok(())
        })?;
    }
    copy(&manifest, Some(pinned))?;
    ui::status("Pinned", &format!("CUDA {pinned}; commit Cargo.toml and {}", config_file(&manifest).display()));
    Ok(())
}

/// Brings the copy up to date. A build can do without: this command gives it the variable itself.
pub fn keep_in_step(project: &Project) {
    let Some(manifest) = &project.pin_manifest else { return };
    match copy(manifest, project.version) {
        Ok(true) => ui::status("Updated", &format!("{PIN_VARIABLE} in {}", config_file(manifest).display())),
        Ok(false) => {}
        Err(error) => ui::status("Note", &format!("plain cargo will not see the project's pin: {error:#}")),
    }
}

/// Cargo prefers the name without an ending, if that file exists.
fn config_file(manifest: &Path) -> PathBuf {
    let older = manifest.with_file_name(".cargo").join("config");
    if older.is_file() { older } else { older.with_extension("toml") }
}

fn copy(manifest: &Path, release: Option<Release>) -> Result<bool> {
    edit(&config_file(manifest), &|document| {
        let current = document.get("env").and_then(|variables| variables.get(PIN_VARIABLE));
        match release.map(|release| release.to_string()) {
            Some(text) if current.and_then(Item::as_str) != Some(&text) => {
                // A table in braces cannot hold a comment.
                let comment = if document.get("env").is_some_and(Item::is_inline_table) { "" } else { COMMENT };
                table(document, &["env"])?.insert(PIN_VARIABLE, Value::from(text).decorated(" ", comment).into());
            }
            None if current.is_some_and(|item| item.to_string().ends_with(COMMENT)) => {
                _ = table(document, &["env"])?.remove(PIN_VARIABLE)
            }
            _ => {}
        }
        Ok(())
    })
}

/// The table at a path of keys, which is created as needed.
fn table<'a>(document: &'a mut DocumentMut, keys: &[&str]) -> Result<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in keys {
        let mut empty = Table::new();
        empty.set_implicit(true);
        if !table.contains_key(key) {
            table.insert(key, Item::Table(empty));
        }
        table =
            table.get_mut(key).and_then(Item::as_table_like_mut).with_context(|| format!("`{key}` is not a table"))?;
    }
    Ok(table)
}

/// Changes a TOML file, with its comments and layout kept. Gives whether anything changed.
fn edit(file: &Path, change: &dyn Fn(&mut DocumentMut) -> Result<()>) -> Result<bool> {
    let attempt = || {
        let text = if file.exists() { std::fs::read_to_string(file)? } else { String::new() };
        let mut document: DocumentMut = text.parse()?;
        let before = document.to_string();
        change(&mut document)?;
        let after = document.to_string();
        if after != before {
            std::fs::create_dir_all(file.with_file_name(""))?;
            let after =
                if text.contains("\r\n") { after.replace("\r\n", "\n").replace('\n', "\r\n") } else { after.clone() };
            std::fs::write(file, after)?;
        }
        anyhow::Ok(after != before)
    };
    attempt().with_context(|| format!("cannot change {}", file.display()))
}
