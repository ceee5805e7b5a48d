//! What CMake says about a configured project.

use crate::error::{Error, Result};
use crate::files;
use crate::json::{self, Json};
use std::path::{Path, PathBuf};

const API: &str = ".cmake/api/v1";

/// Asks for the replies that [`Reply::read`] needs, before configuring.
pub fn ask(build_dir: &Path) -> Result<()> {
    ["codemodel-v2", "cmakeFiles-v1"]
        .iter()
        .try_for_each(|query| files::update(&build_dir.join(API).join("query/client-cuda-build").join(query), b""))
}

pub struct Reply {
    /// The words of the probe's link line.
    pub link_line: Vec<String>,
    /// The project's CMake files and sources.
    pub inputs: Vec<PathBuf>,
}

impl Reply {
    pub fn read(build_dir: &Path) -> Result<Reply> {
        let dir = build_dir.join(API).join("reply");
        let unreadable = || {
            Error::new(format!("CMake left no readable description of the project in {}", dir.display()))
                .help("use CMake 3.22 or newer")
        };
        let load = |path: &Path| files::read_text(path)?.parse::<Json>().map_err(|_| unreadable());
        let follow = |reference: &Json| load(&dir.join(json::text(reference, "jsonFile")));
        // The newest index is the one whose name is last.
        let index = load(&files::matching(&dir, "index-*.json").into_iter().max().ok_or_else(unreadable)?)?;
        let answer = |query| follow(json::field(json::field(json::field(&index, "reply"), "client-cuda-build"), query));

        let (model, listed) = (answer("codemodel-v2")?, answer("cmakeFiles-v1")?);
        let source_dir = Path::new(json::text(json::field(&model, "paths"), "source"));
        let own = |items: &[Json]| {
            let is_own =
                |item: &&Json| json::field(item, "isGenerated").is_null() && json::field(item, "isCMake").is_null();
            items.iter().filter(is_own).map(|item| source_dir.join(json::text(item, "path"))).collect::<Vec<_>>()
        };
        let mut reply = Reply { link_line: Vec::new(), inputs: own(json::items(&listed, "inputs")) };
        let configurations = json::items(&model, "configurations");
        let configuration = configurations
            .iter()
            .find(|configuration| json::text(configuration, "name") == "Release")
            .or(configurations.first());
        for reference in json::items(configuration.ok_or_else(unreadable)?, "targets") {
            let target = follow(reference)?;
            reply.inputs.extend(own(json::items(&target, "sources")));
            if json::text(&target, "name") == "cuda_build_probe" {
                let fragments = json::items(json::field(&target, "link"), "commandFragments")
                    .iter()
                    .map(|item| json::text(item, "fragment"));
                reply.link_line = fragments.filter_map(crate::plan::listing::words).flatten().collect();
            }
        }
        Ok(reply)
    }
}
