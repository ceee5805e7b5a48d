//! The crate's own dependencies, which decide the types of small floats.

use crate::env::Env;
use crate::error::Result;
use crate::files;
use crate::json::{self, Json};
use crate::process::Command;
use std::collections::HashMap;

const REMEDY: &str = "launchers need `cargo metadata --no-deps` to work for this crate";

/// The names under which the crate can use its dependencies, by package.
pub fn names(env: &Env) -> Result<HashMap<String, String>> {
    env.cargo.watch("Cargo.toml");
    let metadata = metadata(env)?;
    let package = json::items(&metadata, "packages")
        .iter()
        .find(|package| Some(json::text(package, "name")) == env.peek("CARGO_PKG_NAME"))
        .unwrap_or(&Json::Null);
    let features = env.peek("CARGO_CFG_FEATURE").unwrap_or_default().split(',');
    let turned_on: Vec<&String> = features
        .flat_map(|feature| json::items(json::field(package, "features"), feature))
        .filter_map(Json::get)
        .collect();
    let usable = |dependency: &Json| {
        let key = Some(json::text(dependency, "rename"))
            .filter(|name| !name.is_empty())
            .unwrap_or(json::text(dependency, "name"));
        let enabled = json::field(dependency, "optional") == &Json::Boolean(false)
            || turned_on.iter().any(|item| **item == format!("dep:{key}") || item.starts_with(&format!("{key}/")));
        let everywhere = json::field(dependency, "kind").is_null() && json::field(dependency, "target").is_null();
        (enabled && everywhere).then(|| (json::text(dependency, "name").to_owned(), key.replace('-', "_")))
    };
    Ok(json::items(package, "dependencies").iter().filter_map(usable).collect())
}

fn metadata(env: &Env) -> Result<Json> {
    let ask = Command::new(env.peek("CARGO").unwrap_or("cargo"));
    let ask = ask.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let answer = ask.check(REMEDY).or_else(|refusal| {
        // Cargo refuses a vendored package, which lies in a workspace without being a member.
        let alone = env.scratch()?;
        let manifest = files::read_text("Cargo.toml".as_ref())? + "\n[workspace]\n";
        for entry in files::list(&files::absolute(".".as_ref())) {
            let _ = files::link(&entry, &alone.0.join(files::name(&entry)));
        }
        files::replace(&alone.0.join("Cargo.toml"), manifest.as_bytes())?;
        ask.clone().in_dir(&alone.0).check(REMEDY).map_err(|_| refusal)
    })?;
    Ok(answer.stdout.parse().unwrap_or(Json::Null))
}
