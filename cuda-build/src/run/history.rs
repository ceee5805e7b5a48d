//! What earlier builds did: to order steps by their last times, and to explain rebuilds.

use super::inputs::{Files, Inputs};
use super::{Cache, Finished, Runner};
use crate::digest::Digest;
use crate::files;
use crate::plan::Job;
use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

const JOURNAL_BYTES: u64 = 2 << 20;

/// The last build of one source in one checkout.
#[derive(Default)]
pub struct Last {
    pub times: HashMap<String, Duration>,
    facts: HashMap<String, String>,
    inputs: Vec<Digest>,
}

/// One source file in one build.
pub struct Event {
    /// Seconds since 1970.
    pub time: u64,
    /// The source's absolute path.
    pub source: String,
    /// Why it was compiled; nothing if it came from the cache.
    pub rebuilt: Option<String>,
}

fn place(job: &Job) -> String {
    files::text(&files::absolute(job.source.as_ref()))
}

fn key(name: &str, job: &Job) -> Digest {
    Digest::of_list(["last build", name, &place(job)])
}

pub(super) fn last(runner: &Runner, job: &Job) -> Last {
    let mut last = Last::default();
    for field in runner.name.and_then(|name| runner.cache.get(key(name, job))).unwrap_or_default() {
        match field.splitn(3, '\t').collect::<Vec<_>>()[..] {
            ["time", step, millis] => {
                last.times.extend(millis.parse().ok().map(|millis| (step.to_owned(), Duration::from_millis(millis))))
            }
            ["fact", name, value] => drop(last.facts.insert(name.to_owned(), value.to_owned())),
            ["inputs", digest] => last.inputs.extend(Digest::parse(digest)),
            _ => {}
        }
    }
    last
}

pub(super) fn note_build(
    runner: &Runner,
    job: &Job,
    last: &Last,
    finished: &Finished,
    times: &HashMap<String, Duration>,
    files: &Files,
) {
    let Some(name) = runner.name else { return };
    let other_fact =
        job.recipe.facts.iter().find(|(name, value)| last.facts.get(*name).is_some_and(|old| old != value));
    let reason = match other_fact {
        _ if last.facts.is_empty() => "first build".to_owned(),
        Some((name, value)) => format!("{name} changed from [{}] to [{value}]", last.facts[*name]),
        None => {
            last.inputs.iter().find_map(|digest| Inputs::load(*digest, runner.cache)?.difference(files)).unwrap_or_else(
                || {
                    let clock = job.recipe.volatile || finished.inputs[0].volatile;
                    if clock { "it uses the date or time" } else { "its result was not in the cache" }.to_owned()
                },
            )
        }
    };
    let mut all_times = last.times.clone();
    all_times.extend(times.clone());
    let mut fields: Vec<_> =
        all_times.iter().map(|(step, time)| format!("time\t{step}\t{}", time.as_millis())).collect();
    fields.extend(job.recipe.facts.iter().map(|(name, value)| format!("fact\t{name}\t{value}")));
    fields.extend(finished.inputs.iter().map(|half| format!("inputs\t{}", half.store(runner.cache))));
    runner.cache.put(key(name, job), &fields);
    note(runner, &[job], &format!("{reason}; {} of {} steps ran", times.len(), job.recipe.steps.len()));
}

pub(super) fn note_hits(runner: &Runner, jobs: &[&Job]) {
    note(runner, jobs, "");
}

fn note(runner: &Runner, jobs: &[&Job], reason: &str) {
    let Some(journal) = runner.cache.side_file("journal").filter(|_| runner.name.is_some()) else { return };
    if std::fs::metadata(&journal).is_ok_and(|file| file.len() > JOURNAL_BYTES) {
        let _ = std::fs::rename(&journal, journal.with_extension("old"));
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    append(
        &journal,
        &jobs.iter().map(|job| format!("{now}\t{}\t{}\n", place(job), reason.replace('\n', " "))).collect::<String>(),
    );
}

/// One write, so that the lines of builds running at the same time stay whole.
pub(super) fn append(path: &Path, lines: &str) {
    let _ = std::fs::File::options()
        .create(true)
        .append(true)
        .open(path)
        .and_then(|mut file| file.write_all(lines.as_bytes()));
}

/// The recent builds of source files, oldest first.
pub fn journal(cache: &Cache) -> Vec<Event> {
    let text: String =
        ["journal.old", "journal"].iter().filter_map(|name| files::read_text(&cache.side_file(name)?).ok()).collect();
    let event = |line: &str| {
        let mut cells = line.splitn(3, '\t');
        Some(Event {
            time: cells.next()?.parse().ok()?,
            source: cells.next()?.to_owned(),
            rebuilt: cells.next().filter(|reason| !reason.is_empty()).map(String::from),
        })
    };
    text.lines().filter_map(event).collect()
}
