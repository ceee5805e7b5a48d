//! `cargo cuda pack`. The build scripts write the packs; this puts them in place, or compares them.

use crate::project::Project;
use crate::release::Release;
use crate::{progress, select, ui};
use anyhow::{Context as _, Result, bail};
use cuda_build::tool::{self, Context, PACK_RECORD, PACK_VARIABLE, files};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// What crates.io allows a whole crate, compressed.
const REGISTRY_LIMIT: u64 = 10 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Write nothing, and fail if a pack is not what would be written
    #[arg(long)]
    check: bool,
    /// For `cargo check`, such as --package or --features
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    cargo_args: Vec<String>,
}

pub fn run(cx: &Context, asked: Option<Release>, arguments: &Arguments) -> Result<()> {
    let is_check = arguments.check || arguments.cargo_args.iter().any(|arg| arg == "--check");
    let cargo_args: Vec<String> = arguments.cargo_args.iter().filter(|arg| *arg != "--check").cloned().collect();
    let (project, scratch) = (Project::find(&cargo_args)?, tempfile::tempdir()?);
    let mut cargo = select::provide(cx, asked, &project)?.cargo();
    // Each file is compiled whole, so that a pack is exactly plain nvcc's on any machine.
    let variables =
        [("CUDA_BUILD_BY_KERNEL", "0"), ("CUDA_BUILD_INCREMENTAL", "0"), ("CUDA_BUILD_OPTIONAL", "require")];
    if !progress::run(cargo.arg("check").args(&cargo_args).env(PACK_VARIABLE, scratch.path()).envs(variables))?
        .success()
    {
        bail!("nothing was packed, as the build failed");
    }
    let mut has_any = false;
    for note in files::matching(scratch.path(), "*/destination") {
        let (new, dir) = (content(&note.with_file_name("pack"))?, PathBuf::from(fs::read_to_string(&note)?));
        // A path dependency from elsewhere is not ours to change.
        if project.root.as_ref().is_some_and(|root| is_within(&dir, root)) {
            if is_check {
                compare(&dir, &new)?
            } else {
                replace(&dir, &new)?
            }
            report(if is_check { "Checked" } else { "Packed" }, &dir, &new);
            has_any = true;
        }
    }
    if !has_any {
        bail!(
            "no build script of this project asks for prebuilt kernels\nhelp: add `.prebuilt(\"prebuilt\")` before `.embed(..)`"
        );
    }
    Ok(())
}

/// The folder need not exist yet.
fn is_within(dir: &Path, root: &Path) -> bool {
    let existing = dir.ancestors().find_map(|dir| dir.canonicalize().ok());
    existing.zip(root.canonicalize().ok()).is_some_and(|(dir, root)| dir.starts_with(root))
}

type Content = BTreeMap<String, Vec<u8>>;

fn content(dir: &Path) -> Result<Content> {
    let read = |file: PathBuf| {
        Ok((file.file_name().unwrap_or_default().to_string_lossy().into_owned(), tool::normalised(fs::read(&file)?)))
    };
    files::matching(dir, "[!.]*").into_iter().filter(|file| file.is_file()).map(read).collect()
}

fn compare(dir: &Path, new: &Content) -> Result<()> {
    let old = content(dir)?;
    let is_same = |name: &str| match (name, old.get(name)) {
        (PACK_RECORD, Some(old)) => comparable(old) == comparable(&new[name]),
        (_, old) => old == new.get(name),
    };
    let differing: Vec<&str> = new.keys().map(String::as_str).filter(|name| !is_same(name)).collect();
    if !differing.is_empty() {
        bail!(
            "the pack in {} is not what these sources give\n  other or missing: {}\nhelp: run `cargo cuda pack`, or check with the toolkit and architectures in its {PACK_RECORD}",
            dir.display(),
            differing.join(", ")
        );
    }
    Ok(())
}

/// A record without the names that were searched for, which depend on the machine's own headers.
fn comparable(record: &[u8]) -> Option<serde_json::Map<String, serde_json::Value>> {
    let mut members: serde_json::Map<_, _> = serde_json::from_slice(record).ok()?;
    members.retain(|key, _| !["names", "checksum"].contains(&key.as_str()));
    Some(members)
}

/// Removes only the files that the earlier pack lists. The record comes last, so a pack that is cut short is refused.
fn replace(dir: &Path, new: &Content) -> Result<()> {
    let record: serde_json::Value =
        serde_json::from_slice(&fs::read(dir.join(PACK_RECORD)).unwrap_or_default()).unwrap_or_default();
    let listed = record["files"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|file| Path::new(file["path"].as_str()?).file_name());
    listed.for_each(|name| drop(fs::remove_file(dir.join(name))));
    let (record, others): (Vec<_>, Vec<_>) = new.iter().partition(|(name, _)| *name == PACK_RECORD);
    for (name, bytes) in others.into_iter().chain(record) {
        fs::create_dir_all(dir)
            .and_then(|()| fs::write(dir.join(name), bytes))
            .with_context(|| format!("cannot write in {}", dir.display()))?;
    }
    Ok(())
}

fn report(verb: &str, dir: &Path, content: &Content) {
    let size = |measure: fn(&Vec<u8>) -> usize| content.values().map(measure).sum::<usize>() as u64;
    let (plain, compressed) = (size(Vec::len), size(|bytes| miniz_oxide::deflate::compress_to_vec(bytes, 6).len()));
    let share = format!("{}% of the 10 MB that crates.io allows a crate", (compressed * 100).div_ceil(REGISTRY_LIMIT));
    ui::status(
        verb,
        &format!(
            "{}: {}, or {} compressed, which is {share}",
            dir.display(),
            ui::megabytes(plain),
            ui::megabytes(compressed)
        ),
    );
    if compressed > REGISTRY_LIMIT {
        ui::status("Note", "to make it fit, add `.compress(true)`, or name fewer architectures in `.archs(..)`");
    }
}
