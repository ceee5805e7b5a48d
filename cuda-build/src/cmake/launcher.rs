//! One nvcc command of another build system, run through our steps and cache.

use crate::build::{outputs, settings};
use crate::env::Env;
use crate::error::Result;
use crate::host::Host;
use crate::plan::{Job, Options, Planner};
use crate::run::{depfile, scheduler::Limits};
use crate::{files, toolkit};
use std::path::Path;

/// Options that ask for something other than one object file, or for files that we do not keep.
const OTHER_WORK: [&str; 14] = [
    "-E",
    "-M",
    "-MM",
    "-ptx",
    "-cubin",
    "-fatbin",
    "-cuda",
    "-dlink",
    "-lib",
    "-keep",
    "--keep",
    "-save-temps",
    "--dryrun",
    "-v",
];

/// Compiles as `nvcc args` would, and gives its warnings. Nothing, if nvcc itself must do it.
pub fn compile(env: &Env, nvcc: &Path, args: &[String]) -> Option<Result<Vec<String>>> {
    let (mut flags, mut source, mut output, mut listing, mut rule, mut ccbin) =
        (Vec::new(), None, None, None, None, None);
    let mut words = env
        .words("NVCC_PREPEND_FLAGS")
        .ok()?
        .into_iter()
        .chain(args.iter().cloned())
        .chain(env.words("NVCC_APPEND_FLAGS").ok()?);
    while let Some(word) = words.next() {
        match word.as_str() {
            "-c" | "-dc" => {
                flags.extend((word == "-dc").then(|| "-rdc=true".to_owned()));
                source = words.next();
            }
            "-o" => output = words.next(),
            "-MF" => listing = words.next(),
            "-MT" => rule = words.next(),
            "-ccbin" => ccbin = words.next(),
            "-MD" => {}
            "-x" if words.next()? == "cu" => {}
            other if other == "-x" || OTHER_WORK.contains(&other) => return None,
            other if other.starts_with("-ccbin=") => ccbin = Some(other["-ccbin=".len()..].to_owned()),
            _ => flags.push(word),
        }
    }
    let (source, output) = (source.filter(|source| Path::new(source).is_file())?, output?);
    let host = env.which(ccbin.as_deref().or(env.peek("NVCC_CCBIN")).unwrap_or("g++"))?;
    // The other build system already runs a compiler on every core, unless it shares its jobserver.
    let env = &if Limits::of(env).jobserver.is_some() { env.detached() } else { env.with("NUM_JOBS", "1") };
    let toolkit = toolkit::inspect::inspect(env, &env.which(nvcc)?, "the command line").ok()?;
    let host = Host { flags: Vec::new(), ..crate::host::identify(env, &host).ok()? };

    let build = || {
        let options = Options { flags, launcher: settings::launcher(env)?, ..Options::default() };
        let recipe = Planner { env, toolkit: &toolkit, host: Some(&host), options: &options }.cuda(&[])?;
        let job = Job::new(recipe.into(), &source, &format!("{output} {source}"), vec![output.clone().into()]);
        // An unchanged object would keep its old time, and be built again and again.
        let _ = std::fs::remove_file(&output);
        let finished = outputs::run(env, &toolkit, &output, &[job])?;
        if let Some(listing) = listing {
            files::write(
                listing.as_ref(),
                depfile::write(rule.as_ref().unwrap_or(&output), finished.iter().flat_map(|job| job.files()))
                    .as_bytes(),
            )?;
        }
        Ok(env.cargo.take_warnings())
    };
    Some(build())
}
