//! The plan for NVRTC: the toolkit's compiler library makes the PTX, in this process.

mod headers;
mod library;

use super::{Draft, Planner, names};
use crate::arch::Arch;
use crate::error::{Error, ErrorKind, Result};
use crate::flags::{Effect, Flags};
use crate::toolkit::library::{Library, Located};
use crate::{cache, diagnostics, files};
use engine::{Action, Digest, Report, Reuse};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Precompiling fewer bytes of headers costs more than it saves. CUB has twice as many, and cuda_fp16.h half.
const WORTH_PRECOMPILING: u64 = 6 << 20;

/// nvcc's options for the host side, for the fatbin, or for what NVRTC always does.
const NOT_FOR_NVRTC: &str = "--optimize --expt-relaxed-constexpr --extended-lambda --expt-extended-lambda --default-stream \
    --fatbin-options --compress-mode --no-compress";

/// The arguments for NVRTC, and those for ptxas, which nvcc would see to.
fn translate(flags: &Flags) -> (Vec<String>, Vec<String>) {
    let (mut args, mut ptxas) = (Vec::new(), Vec::new());
    for flag in flags.device.iter().filter(|flag| !NOT_FOR_NVRTC.split(' ').any(|name| name == flag.name)) {
        let joined = flag.words.join("=");
        match (flag.effect, flag.name.as_str()) {
            (Effect::Search(_), _) => args.extend(flag.values.iter().map(|dir| format!("-I{dir}"))),
            (Effect::Force(_), _) => args.extend(flag.values.iter().map(|name| format!("--pre-include={name}"))),
            (Effect::Macro(option), _) => args.extend(flag.values.iter().map(|name| format!("{option}{name}"))),
            (_, "--ptxas-options") => {
                ptxas.extend(flag.values.iter().flat_map(|value| value.split(' ')).map(String::from))
            }
            (_, "--resource-usage") => ptxas.push("-v".to_owned()),
            (_, name) => {
                ptxas.extend(["--device-debug", "--generate-line-info"].contains(&name).then(|| name.to_owned()));
                ptxas.extend((name == "--maxrregcount").then(|| joined.clone()));
                args.push(joined);
            }
        }
    }
    (args, ptxas)
}

pub(super) fn draft(planner: &Planner, archs: &[Arch]) -> Result<Draft> {
    let (cx, options) = (planner.cx, planner.options);
    if !options.image || options.flags.rdc || !options.plugins.is_empty() {
        let summary = "NVRTC builds only embedded kernels, without relocatable code or passes";
        return Err(Error::new(ErrorKind::InvalidSetting, summary).help("use `embed` alone, or Compiler::Nvcc"));
    }
    let located = Located::find(cx, planner.toolkit, Library::Nvrtc)?;
    let substitutes = files::text(&cache::header_folder(&cx.env, &headers::substitutes())?);
    let (given, ptxas_flags) = translate(&options.flags);
    let mut args = options.preprocessor_args();
    args.push(format!("--pre-include={}", headers::PRELUDE));
    args.extend(given);
    args.extend(planner.toolkit.include_dirs().iter().map(|dir| format!("-I{}", files::text(dir))));
    args.extend([format!("-I{substitutes}"), format!("-std={}", options.flags.std), "-default-device".into()]);
    let version = planner.toolkit.version();
    let precompiles = (version.major, version.minor) >= (12, 8);
    // It would start the driver, for a cache of its own.
    args.extend(((version.major, version.minor) >= (12, 9)).then(|| "--no-cache".into()));

    let compiler = Arc::new(library::Nvrtc::new(&located, planner.toolkit)?);
    let tracker = Arc::new(headers::Tracker::new(&args));
    let compile = |name: String, extra: &[String], output: &str| {
        let (compiler, tracker) = (compiler.clone(), tracker.clone());
        let action = Action::function(&name, move |call| {
            let (source, shared, mut options) = (call.source, &files::text(call.shared_dir), call.args());
            let instances = options.remove(0);
            let read = tracker.reachable(shared, source);
            if precompiles && let Some(folder) = precompiled_headers(shared, source, &read, &options) {
                options.extend(["-pch".into(), format!("--pch-dir={folder}")]);
            }
            let mut compiled = compiler.compile(source, &instances, &options)?;
            // With it, so that it does not matter which source came first.
            if compiled.made_precompiled_header {
                compiled.ptx = compiler.compile(source, &instances, &options)?.ptx;
            }
            // Neither is about the user's code: libcu++ spells some of the prelude's macros otherwise.
            let is_ours = |message: &String| {
                message.contains("precompiled header")
                    || (message.contains("#47-D") && message.contains(headers::PRELUDE))
            };
            let messages = diagnostics::split(&compiled.warnings).into_iter().filter(|message| !is_ours(message));
            let messages = messages.map(|message| message + "\n").collect();
            files::write(&call.dir.join(&call.action.outputs[0]), compiled.ptx.as_bytes())
                .map_err(|error| error.to_string())?;
            Ok(Report { messages, read: read.into_iter().collect() })
        });
        Action { reuse: Reuse::Never, ..action.args([&options.instances]).args(&args).args(extra).writing([output]) }
    };

    let mut draft = Draft {
        tools: located.run_time_files(),
        forced: vec![headers::PRELUDE.into()],
        folders: vec![substitutes],
        ..Draft::default()
    };
    for arch in archs {
        let (ptx, gpu) = (names::ptx(arch), format!("-arch=compute_{}", arch.id()));
        draft.actions.push(compile(format!("nvrtc compute_{}", arch.id()), std::slice::from_ref(&gpu), &ptx));
        if options.launchers {
            let debug = names::debug_ptx(arch);
            draft.actions.push(Action {
                quiet: true,
                ..compile(format!("signatures compute_{}", arch.id()), &[gpu, "-G".into()], &debug)
            });
            draft.debug_ptx.push(debug);
        }
        draft.ptx.push(ptx);
    }
    planner.assemble(&mut draft, archs, &ptxas_flags)?;
    Ok(draft)
}

/// The folder for the source's precompiled headers, if they are large. No other source has a say
/// in that, since the PTX is in another order with them.
///
/// It lasts for one attempt, so it never outlives a change of a header. NVRTC goes by the text of
/// the first directives, which means other files in another source's folder.
fn precompiled_headers(shared: &str, source: &str, read: &BTreeSet<String>, options: &[String]) -> Option<String> {
    let bytes: u64 = read.iter().filter_map(|path| std::fs::metadata(path).ok()).map(|file| file.len()).sum();
    let text = files::read_text(source.as_ref()).ok().filter(|_| bytes > WORTH_PRECOMPILING)?;
    let before_last_include = text.rsplit_once("#include").map_or(0, |(before, _)| before.lines().count());
    let directives = text.lines().take(before_last_include + 1).map(str::trim).filter(|line| line.starts_with('#'));
    let kind = Digest::of_list(options.iter().map(String::as_str).chain([headers::parent(source)]).chain(directives));
    let folder = format!("{shared}/pch-{}", kind.short());
    files::create_dir(folder.as_ref()).ok().map(|()| folder)
}
