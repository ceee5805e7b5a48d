//! What cargo knows of the package that is being built.

use crate::context::Context;
use crate::error::Result;
use crate::json::{self, Json};
use crate::{files, process};
use engine::Command;
use std::path::Path;

const REMEDY: &str = "cuda-build needs `cargo metadata --no-deps` to work for this crate";

/// Whether the package in `dir` came from a registry or from git, perhaps through `cargo vendor`.
pub fn is_dependency(dir: &Path) -> bool {
    ["/registry/src/", "/git/checkouts/"].iter().any(|part| files::text(dir).contains(part))
        || dir.join(".cargo-checksum.json").is_file()
}

/// The answer of `cargo metadata --no-deps`.
pub fn metadata(cx: &Context) -> Result<Json> {
    let ask = Command::new(cx.env.peek("CARGO").unwrap_or("cargo"));
    let ask = ask.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let answer = process::check(&ask, REMEDY).or_else(|refusal| {
        // Cargo refuses a vendored package, which lies in a workspace without being a member.
        let alone = cx.scratch()?;
        let manifest = files::read_text("Cargo.toml".as_ref())? + "\n[workspace]\n";
        for entry in files::list(&files::absolute(".".as_ref())) {
            let _ = files::link(&entry, &alone.path().join(files::name(&entry)));
        }
        files::replace(&alone.path().join("Cargo.toml"), manifest.as_bytes())?;
        process::check(&ask.clone().in_dir(alone.path()), REMEDY).map_err(|_| refusal)
    })?;
    Ok(answer.stdout.parse().unwrap_or(Json::Null))
}

/// This package's entry in that answer, or null.
pub fn own_entry<'a>(cx: &Context, metadata: &'a Json) -> &'a Json {
    let is_own = |package: &&Json| Some(json::text(package, "name")) == cx.env.peek("CARGO_PKG_NAME");
    json::items(metadata, "packages").iter().find(is_own).unwrap_or(&Json::Null)
}

/// The package's name, with the part of its version that two copies in one program must differ in.
pub fn identity(cx: &Context) -> String {
    let part = |name| cx.env.peek(name).unwrap_or("0");
    let version = ["CARGO_PKG_VERSION_MAJOR", "CARGO_PKG_VERSION_MINOR", "CARGO_PKG_VERSION_PATCH"].map(part);
    let significant = version.iter().position(|number| *number != "0").unwrap_or(2);
    format!("{} {}", part("CARGO_PKG_NAME"), version[..=significant].join("."))
}

/// Relative to the package if it is inside it, so that other checkouts get the same commands.
pub fn portable(cx: &Context, path: &Path) -> String {
    let in_out_dir = cx.env.out_dir().is_ok_and(|dir| path.starts_with(dir));
    let here = std::env::current_dir().unwrap_or_default();
    let relative = path.strip_prefix(&here).ok().filter(|_| !in_out_dir).unwrap_or(path);
    let parts = relative.components().filter(|part| *part != std::path::Component::CurDir);
    match files::text(&parts.collect::<std::path::PathBuf>()) {
        text if text.is_empty() => ".".to_owned(),
        // A compiler would take it for an option.
        text if text.starts_with(['-', '@']) => format!("./{text}"),
        text => text,
    }
}
