//! The crate's own dependencies, which decide the types of small floats.

use crate::context::Context;
use crate::error::Result;
use crate::json::{self, Json};
use crate::package;
use std::collections::HashMap;

/// The names under which the crate can use its dependencies, by package.
pub fn names(cx: &Context) -> Result<HashMap<String, String>> {
    cx.cargo.watch_time("Cargo.toml");
    let metadata = package::metadata(cx)?;
    let package = package::own_entry(cx, &metadata);
    let features = cx.env.peek("CARGO_CFG_FEATURE").unwrap_or_default().split(',');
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
