//! The release that a project is pinned to.
//!
//! `cargo cuda` copies the pin from `Cargo.toml` into a variable in `.cargo/config.toml`, which every crate of a build
//! sees. Until it has, the project's own crates read `Cargo.toml` themselves.

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::files;
use crate::json::{self, Json};
use crate::package;
use std::path::Path;

/// The variable that holds the pin.
pub const VARIABLE: &str = "CUDA_BUILD_VERSION";

/// The release, such as `12.9`.
pub fn find(cx: &Context) -> Result<Option<String>> {
    let variable = cx.env.get(VARIABLE).map(|text| release(text, VARIABLE)).transpose()?;
    let Some((own, dir)) = in_manifest(cx)? else { return Ok(variable) };
    let config_with = |release: &String| {
        let line = format!("{VARIABLE} = \"{release}\"");
        let mut configs = dir.ancestors().map(|dir| dir.join(".cargo/config.toml"));
        configs.find(|config| files::read_text(config).is_ok_and(|text| text.contains(&line)))
    };
    let copied_to = variable.as_ref().filter(|copy| **copy != own).and_then(config_with);
    match (variable, copied_to) {
        (None, _) => {
            cx.cargo.pass_on(&format!(
                "warning: dependencies do not see this project's pin to CUDA {own}; run `cargo cuda pin` once"
            ));
            Ok(Some(own))
        }
        (Some(copy), Some(config)) if !config.starts_with(&dir) => Err(Error::new(
            ErrorKind::InvalidSetting,
            format!("this package pins CUDA {own}, but {} pins {copy} for the whole build", config.display()),
        )
        .help("give both the same release, or build in the package's folder after `cargo cuda pin`")),
        (Some(copy), Some(config)) => Err(Error::new(
            ErrorKind::InvalidSetting,
            format!("Cargo.toml pins CUDA {own}, but {} still pins {copy}", config.display()),
        )
        .help("run `cargo cuda pin`")),
        (variable, _) => Ok(variable),
    }
}

/// The pin of the package or its workspace, and the folder of that manifest.
fn in_manifest(cx: &Context) -> Result<Option<(String, std::path::PathBuf)>> {
    let Some(dir) = cx.env.peek("CARGO_MANIFEST_DIR").filter(|_| cx.env.in_build_script()).map(Path::new) else {
        return Ok(None);
    };
    let manifests = dir.ancestors().map(|dir| dir.join("Cargo.toml")).filter(|path| path.is_file());
    let manifests: Vec<_> = manifests.filter(|_| !package::is_dependency(dir)).collect();
    manifests.iter().for_each(|manifest| cx.cargo.watch_time(manifest));
    // Asking cargo takes time, and most projects have no such table.
    let may_pin = |path: &std::path::PathBuf| {
        files::read_text(path)
            .is_ok_and(|text| ["metadata.cuda", "metadata]", "metadata ="].iter().any(|table| text.contains(table)))
    };
    let Some(metadata) = manifests.iter().any(may_pin).then(|| package::metadata(cx).ok()).flatten() else {
        return Ok(None);
    };
    let workspace_dir = Path::new(json::text(&metadata, "workspace_root"));
    for (owner, dir) in [(package::own_entry(cx, &metadata), dir), (&metadata, workspace_dir)] {
        let text = match json::field(json::field(json::field(owner, "metadata"), "cuda"), "version") {
            Json::Null => continue,
            Json::String(text) => text.clone(),
            _ => "not in quotes".to_owned(),
        };
        return Ok(Some((release(&text, "metadata.cuda.version in Cargo.toml")?, dir.to_owned())));
    }
    Ok(None)
}

/// The major and minor version in `12.9`, `v12.9` or `CUDA-12.9`, and whether an update number follows them.
pub fn parse_release(text: &str) -> Option<(u64, u64, bool)> {
    let bare = text.trim().to_lowercase();
    let bare = bare.trim_start_matches(['+', 'v']).trim_start_matches("cuda").trim_start_matches(['-', ' ']);
    match bare.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>()?[..] {
        [major, minor] => Some((major, minor, false)),
        [major, minor, _] => Some((major, minor, true)),
        _ => None,
    }
}

fn release(text: &str, origin: &str) -> Result<String> {
    match parse_release(text) {
        Some((major, minor, false)) => Ok(format!("{major}.{minor}")),
        _ => Err(Error::new(ErrorKind::InvalidSetting, format!("{origin} is {text}, which is not a CUDA release"))
            .help("give the major and minor version, such as \"12.9\"")),
    }
}
