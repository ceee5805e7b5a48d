//! `cargo cuda cache`.

use crate::ui;
use anyhow::{Result, bail};
use cuda_build::tool::{self, Context, DiskStore};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Delete all cached results
    Clean,
    /// Say why sources were last compiled
    #[command(visible_alias = "explain")]
    Why {
        /// A source, or the end of its path; by default all below the current folder
        file: Option<PathBuf>,
    },
}

pub fn run(cx: &Context, action: Option<Action>) -> Result<()> {
    let Some(dir) = tool::cache_dir(&cx.env)? else {
        ui::print("the cache is off\n");
        return Ok(());
    };
    let cache = tool::open_cache(&cx.env)?;
    match action {
        None => {
            let (usage, events) = (cache.usage(), tool::journal(&cache));
            let hits = events.iter().filter(|event| event.rebuilt.is_none()).count();
            ui::print(&tool::table(&[
                ["folder".into(), dir.display().to_string()],
                [
                    "size".into(),
                    format!("{} of {}, in {} files", ui::megabytes(usage.bytes), ui::megabytes(usage.cap), usage.files),
                ],
                [
                    "hit rate".into(),
                    format!("{}% ({hits} of the last {} sources)", hits * 100 / events.len().max(1), events.len()),
                ],
            ]));
        }
        Some(Action::Clean) => {
            let freed = cache.usage().bytes;
            cache.clean()?;
            ui::status("Removed", &ui::megabytes(freed));
        }
        Some(Action::Why { file }) => why(&cache, file.as_deref())?,
    }
    Ok(())
}

fn why(cache: &DiskStore, file: Option<&Path>) -> Result<()> {
    let here = std::env::current_dir()?;
    let whole = file.and_then(|file| file.canonicalize().ok());
    let asked_about = |source: &Path| match (&whole, file) {
        (Some(whole), _) => source.canonicalize().is_ok_and(|source| source.starts_with(whole)),
        (_, Some(end)) => source.ends_with(end),
        _ => source.starts_with(&here),
    };
    let latest: BTreeMap<_, _> = tool::journal(cache)
        .into_iter()
        .map(|event| ((event.source, event.variant), (event.time, event.rebuilt)))
        .collect();
    let now = std::time::UNIX_EPOCH.elapsed()?.as_secs();
    let row = |((source, variant), (time, reason)): ((String, String), (u64, Option<String>))| {
        let shown = Path::new(&source).strip_prefix(&here).unwrap_or(source.as_ref()).display().to_string();
        [
            tool::label(&shown, &variant),
            format!("{} min ago", now.saturating_sub(time) / 60),
            reason.unwrap_or_else(|| "taken from the cache".into()),
        ]
    };
    let rows: Vec<_> = latest.into_iter().filter(|((source, _), _)| asked_about(source.as_ref())).map(row).collect();
    if rows.is_empty() {
        bail!(
            "no recent build had such a source\nhelp: cargo runs a build script only when something changed; `cargo build -v` says what"
        );
    }
    ui::print(&tool::table(&rows));
    Ok(())
}
