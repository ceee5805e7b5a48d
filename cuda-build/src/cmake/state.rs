//! Decides whether a CMake build folder can be used again and still give what a new one would.
//!
//! CMake keeps the values that it first saw, and its build tools compare only the times of the files in depfiles. The
//! folder is kept if every change is of a kind that they notice, and emptied otherwise.

use super::inputs::Observations;
use crate::context::Context;
use crate::error::Result;
use crate::files;
use engine::{Change, Digest, Disk, Inputs, Record, Watch};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

const FILE: &str = "state";

fn modified(path: &str) -> Option<SystemTime> {
    files::path(path).metadata().and_then(|file| file.modified()).ok()
}

/// Makes the build folder ready for configuring.
pub fn prepare(cx: &Context, home: &Path, build_dir: &Path, identity: Digest) -> Result<()> {
    let is_reusable = holds(cx, home, identity);
    // A build that is killed leaves no state.
    let _ = std::fs::remove_file(home.join(FILE));
    let cache = build_dir.join("CMakeCache.txt");
    let Some(entries) = files::read_text(&cache).ok().filter(|_| is_reusable) else {
        return Ok(files::reset_dir(build_dir)?);
    };
    // The project's options, searches and checks are worked out again. CMake's tests of the compilers are kept.
    let kept = entries.lines().filter(|line| line.trim_start_matches('_').starts_with("CMAKE_"));
    Ok(files::write(&cache, &files::encode(&kept.map(|line| format!("{line}\n")).collect::<String>()))?)
}

fn holds(cx: &Context, home: &Path, identity: Digest) -> bool {
    let file = files::text(&home.join(FILE));
    let (rows, built) =
        (Record::parse(&files::read_text(&home.join(FILE)).unwrap_or_default()).rows(), modified(&file));
    let listed: BTreeSet<&String> = rows.iter().filter(|row| row[0] == "listed").flat_map(|row| &row[1..]).collect();
    let matters = |change: &Change| match change {
        Change::Edited(path) | Change::Appeared(path) | Change::Gone(path) if Path::new(path).starts_with(home) => {
            false
        }
        Change::Edited(path) => !listed.contains(path) || modified(path) <= built,
        _ => true,
    };
    let disk = Disk::new(home);
    let is_unchanged = |row: &Vec<String>| match &row.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["settings", digest] => *digest == identity.to_string(),
        ["variable", name, value] => cx.env.get(name).unwrap_or_default() == *value,
        ["tree", dir, digest] => *digest == names_below(&files::path(dir), home).to_string(),
        ["inputs", record] => Inputs::from_record(&Record::parse(record)).find_change(&disk, &matters).is_none(),
        ["listed", ..] => true,
        _ => false,
    };
    !rows.is_empty() && rows.iter().all(is_unchanged)
}

/// Records what the build folder was made from, unless some of it changed after the build `started`.
pub fn save(cx: &Context, home: &Path, identity: Digest, seen: &Observations, started: SystemTime) -> Result<()> {
    let mut record = Record::of(&["settings", &identity.to_string()]);
    seen.variables.iter().for_each(|name| record.push(&["variable", name, cx.env.get(name).unwrap_or_default()]));
    seen.listed.iter().for_each(|path| record.push(&["listed", path]));
    let mut has_moved = false;
    for inputs in &seen.inputs {
        record.push(&["inputs", inputs.to_record().text()]);
        inputs.watch(&mut |watch| match watch {
            Watch::Tree(dir) if !Path::new(dir).starts_with(home) => {
                record.push(&["tree", dir, &names_below(&files::path(dir), home).to_string()]);
            }
            Watch::File(path) if !Path::new(path).starts_with(home) => has_moved |= modified(path) >= Some(started),
            _ => {}
        });
    }
    if has_moved { Ok(()) } else { Ok(files::replace(&home.join(FILE), &files::encode(record.text()))?) }
}

/// Stands for the names of all files below a folder in which a macro may find a header.
fn names_below(dir: &Path, home: &Path) -> Digest {
    let (mut names, mut pending) = (Vec::new(), vec![dir.to_owned()]);
    while let Some(dir) = pending.pop() {
        for path in files::list(&dir).into_iter().filter(|path| !files::name(path).starts_with('.')) {
            names.push(files::text(&path));
            pending.extend(Some(path).filter(|path| path.is_dir() && !path.is_symlink() && !home.starts_with(path)));
        }
    }
    Digest::of_list(names)
}
