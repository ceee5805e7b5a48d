//! One nvcc command of another build system, run through our steps and cache.

use crate::context::Context;
use crate::decision::Decision;
use crate::error::Result;
use crate::flags::nvcc::{self, Role};
use crate::flags::{Effect, Flags, Reader};
use crate::host::{Family, Host, identify};
use crate::options::{self, Options};
use crate::toolkit::{Toolkit, inspect};
use crate::tracking::depfile;
use crate::{files, run};
use engine::Job;
use std::collections::BTreeSet;
use std::path::Path;

/// A command that makes one object file.
#[derive(Default)]
struct Request {
    flags: Flags,
    source: String,
    output: String,
    depfile: Option<String>,
    depfile_target: Option<String>,
}

/// Compiles as `nvcc args` would, and gives its messages. Nothing, if nvcc itself must do it.
pub fn compile(cx: &Context, nvcc: &Path, args: &[String]) -> Option<Result<Vec<String>>> {
    // The other build system already runs a compiler on every core, unless it shares its jobserver.
    let cx = &if run::limits(&cx.env).jobserver.is_some() { cx.detached() } else { cx.with("NUM_JOBS", "1") };
    let toolkit = inspect::inspect(cx, &cx.env.which(nvcc)?, "the command line").ok()?;
    let words = [cx.env.words("NVCC_PREPEND_FLAGS").ok()?, args.to_vec(), cx.env.words("NVCC_APPEND_FLAGS").ok()?];
    let request = read(cx, &toolkit, words.concat())?;
    let named = request.flags.host_compiler.as_ref().map(|(path, _)| path.as_str()).or(cx.env.peek("NVCC_CCBIN"));
    let host = identify::complete(cx, Host::unidentified(&cx.env.which(named.unwrap_or("g++"))?, Family::Gcc)).ok()?;
    Some(build(cx, toolkit, host, request))
}

/// Nothing, if the command asks for other work, or has a flag whose effect is not known.
fn read(cx: &Context, toolkit: &Toolkit, words: Vec<String>) -> Option<Request> {
    let options = nvcc::Options::new(&toolkit.help);
    let reader = Reader { options: &options, origin: "the command line", is_msvc: cx.env.target().is_msvc() };
    let (mut request, mut compiles, mut lists_headers) = (Request::default(), false, false);
    for token in request.flags.tokens(reader, words, 0).ok()? {
        compiles |= token.name == "--compile" || token.name == "--device-c";
        match (token.name.as_str(), token.role) {
            ("--output-file", _) => request.output = token.value,
            ("--dependency-output", _) => request.depfile = Some(token.value),
            ("--dependency-target-name", _) => request.depfile_target = Some(token.value),
            ("--generate-dependencies-with-compile", _) => lists_headers = true,
            (word, Role::Unlisted) if !word.starts_with('-') && request.source.is_empty() => {
                request.source = token.words.concat()
            }
            // Here the command line decides the architectures. `native` would depend on the GPU.
            (_, Role::Lto | Role::Refused(nvcc::ARCHITECTURE)) if token.value != "native" => {
                request.flags.add_device(token.into_flag(Effect::Code));
            }
            _ => request.flags.add_token(reader, token).ok()?,
        }
    }
    let flags = &request.flags;
    let is_plain = !flags.keeps_files
        && !flags.verbose
        && flags.device.iter().chain(&flags.host).all(|flag| flag.effect != Effect::Unknown);
    let has_files = Path::new(&request.source).is_file()
        && !request.output.is_empty()
        && lists_headers == request.depfile.is_some();
    let is_cuda = flags.all_is_cuda || request.source.ends_with(".cu");
    (compiles && is_plain && has_files && is_cuda).then_some(request)
}

fn build(cx: &Context, toolkit: Toolkit, host: Host, request: Request) -> Result<Vec<String>> {
    let Request { flags, source, output, depfile, depfile_target } = request;
    let decision =
        Decision::given(toolkit, host, Options { flags, launcher: options::launcher(cx)?, ..Options::default() });
    let (job, _) = decision.planner(cx).cuda(&[])?.job(&source, &format!("{output} {source}"), output.clone().into());
    // An unchanged object would keep its old time, and be built again and again.
    let _ = std::fs::remove_file(&output);
    let outcomes = decision.runner(cx, &output).run(&[Job { history: Some(output.clone()), ..job }])?;
    if let Some(file) = depfile {
        let read: BTreeSet<&str> =
            outcomes[0].manifest.inputs.iter().flat_map(|inputs| inputs.files()).map(|file| file.0).collect();
        files::write(file.as_ref(), &files::encode(&depfile::write(depfile_target.as_ref().unwrap_or(&output), read)))?;
    }
    Ok(cx.cargo.take_warnings())
}
