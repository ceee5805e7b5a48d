//! One step of one job: restored from the cache, or run and stored.

use super::attempt::{Attempt, Progress};
use super::fingerprint::Fingerprint;
use super::lines;
use super::scheduler::Failure;
use crate::digest::Digest;
use crate::emit::diagnostics;
use crate::error::{Error, Result};
use crate::files;
use crate::plan::{Step, marker};
use crate::process::{self, Command};
use std::sync::Arc;

pub struct Done {
    pub messages: String,
    /// One for each file written.
    pub outputs: Vec<Arc<Fingerprint>>,
    /// The sources and headers read.
    pub read: Vec<String>,
    pub cached: bool,
}

pub fn perform(attempt: &Attempt, job: &Progress, step: &Step) -> Result<Done, Failure> {
    let inputs = job.fingerprints(&step.reads);
    // Which files a compiler will read is known only afterwards.
    let key = (step.depfile.is_none() && !job.job.is_check).then(|| key(job, step, &inputs));
    if let Some(done) = key.map(|key| restore(attempt, job, step, key, &inputs)).transpose()?.flatten() {
        return Ok(done);
    }
    attempt.report.starting(&job.job.source, &step.name);
    let command = command(job, step);
    let shared = attempt.preamble(job, step, &command).and_then(|preamble| preamble.preprocess(attempt, &command));
    let messages = if shared.is_some() { String::new() } else { execute(attempt, job, step, &command)? };
    let read = match &step.depfile {
        Some(name) => sources_read(job, name, shared.unwrap_or_default())?,
        None => Vec::new(),
    };
    (attempt.runner.guard)(&read)?;

    let cache = attempt.runner.cache;
    let (mut outputs, mut blobs) = (Vec::new(), Vec::new());
    for name in &step.writes {
        let bytes = files::read(&job.dir.join(name))?;
        let blob = key.map(|_| cache.put_blob(&bytes));
        blobs.extend(blob.map(|blob| blob.to_string()));
        outputs.push(fingerprint(attempt, job, name, &bytes, blob));
    }
    if let Some(key) = key {
        // Messages whose lines cannot be followed are good for this very input alone.
        let (stored, only_for) = match with_lines(job, step, &messages, lines::to_places) {
            Some(stored) => (stored, String::new()),
            None => (messages.clone(), exactly(&inputs)),
        };
        cache.put(key, &[stored, only_for, blobs.join(" ")]);
    }
    Ok(Done { messages, outputs, read, cached: false })
}

/// The command with its inputs' content in place of their names, and no name for its outputs.
fn key(job: &Progress, step: &Step, inputs: &[Arc<Fingerprint>]) -> Digest {
    let recipe = &job.job.recipe;
    let content = |input: &Fingerprint| if step.keeps_lines { input.exact } else { input.loose }.to_string();
    let args = step.command.args.iter().map(|arg| match marker::work_file(arg) {
        Some(name) => arg.replace(name, &format!("{:?}", step.reads.iter().position(|read| read == name))),
        None => arg.replace(marker::SOURCE, &job.job.source),
    });
    let head = [recipe.tools.to_string(), files::text(&step.command.program), step.writes.len().to_string()];
    Digest::of_list(head.into_iter().chain(args).chain(inputs.iter().map(|input| content(input))))
}

fn exactly(inputs: &[Arc<Fingerprint>]) -> String {
    inputs.iter().map(|input| input.exact.to_string()).collect()
}

type Conversion = fn(&str, &[(&str, u64)]) -> Option<String>;

/// Converts messages, with the lines of the step's preprocessed inputs.
fn with_lines(job: &Progress, step: &Step, messages: &str, convert: Conversion) -> Option<String> {
    let recipe = &job.job.recipe;
    let mut text = String::new();
    for name in step.reads.iter().filter(|name| !messages.is_empty() && recipe.preprocessed.contains(name)) {
        text += &files::read_text(&job.dir.join(name)).ok()?;
    }
    convert(messages, &lines::of_code(&text, &recipe.system))
}

fn restore(
    attempt: &Attempt,
    job: &Progress,
    step: &Step,
    key: Digest,
    inputs: &[Arc<Fingerprint>],
) -> Result<Option<Done>> {
    let cache = attempt.runner.cache;
    let Some([stored, only_for, blobs]) = cache.get(key).and_then(|fields| <[String; 3]>::try_from(fields).ok()) else {
        return Ok(None);
    };
    let messages = match only_for.is_empty() {
        true => with_lines(job, step, &stored, lines::from_places),
        false => Some(stored).filter(|_| only_for == exactly(inputs)),
    };
    let Some(messages) = messages else { return Ok(None) };
    let mut outputs = Vec::new();
    for (name, blob) in step.writes.iter().zip(blobs.split(' ').filter_map(Digest::parse)) {
        let Some(bytes) = cache.blob(blob) else { return Ok(None) };
        files::write(&job.dir.join(name), &bytes)?;
        outputs.push(fingerprint(attempt, job, name, &bytes, Some(blob)));
    }
    Ok(Some(Done { messages, outputs, read: Vec::new(), cached: true }))
}

fn fingerprint(
    attempt: &Attempt,
    job: &Progress,
    name: &str,
    bytes: &[u8],
    digest: Option<Digest>,
) -> Arc<Fingerprint> {
    let recipe = &job.job.recipe;
    Arc::new(match recipe.preprocessed.iter().any(|source| source == name) {
        true => attempt.fingerprints.of_preprocessed(bytes, &recipe.system, recipe.keeps_lines),
        false => Fingerprint::opaque(digest.unwrap_or_else(|| Digest::of(bytes)), bytes.len()),
    })
}

fn command(job: &Progress, step: &Step) -> Command {
    let (mut command, dir) = (step.command.clone(), files::text(&job.dir));
    let values = command.args.iter_mut().chain(command.env.iter_mut().map(|(_, value)| value));
    values.for_each(|value| *value = marker::expand(value, job.job, &dir));
    command.cwd = command.cwd.map(|_| job.dir.clone());
    command
}

fn execute(attempt: &Attempt, job: &Progress, step: &Step, command: &Command) -> Result<String, Failure> {
    let source = &job.job.source;
    if step.uses_shell {
        process::check_for_shell(&files::text(&files::absolute(source.as_ref())))?;
        process::check_for_shell(&files::text(&job.dir))?;
    }
    let failed = |text: &str| diagnostics::failure(&format!("cannot compile {source} ({})", step.name), text);
    if let Some(function) = &step.function {
        return function(&command.args).map_err(|text| failed(&text).into());
    }
    let output = attempt.supervisor.run(command)?;
    if output.status.success() {
        return Ok(output.text());
    }
    if output.was_killed() {
        let error = Error::new(format!(
            "{} was killed while compiling {source}, also with no other compiler running",
            step.name
        ))
        .evidence("the system does that when memory runs out; the steps that finished are kept")
        .help("give the machine or its container more memory or swap, or split the file");
        return Err(Failure { error, killed: true });
    }
    let text = Some(output.text()).filter(|text| !text.trim().is_empty());
    Err(failed(&text.unwrap_or_else(|| format!("{} printed nothing ({})", command.program.display(), output.status)))
        .into())
}

fn sources_read(job: &Progress, depfile: &str, more: &[String]) -> Result<Vec<String>> {
    let work_dir = files::text(job.dir.parent().unwrap_or(&job.dir));
    let listed = super::depfile::parse(&files::read_text(&job.dir.join(depfile))?);
    let tidy =
        |path: String| if cfg!(windows) { path.replace('\\', "/") } else { path.trim_start_matches("./").to_owned() };
    Ok(listed.into_iter().chain(more.iter().cloned()).map(tidy).filter(|path| !path.starts_with(&work_dir)).collect())
}
