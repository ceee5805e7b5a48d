//! The plan for NVRTC: the toolkit's compiler library makes the PTX, in this process.

mod headers;
mod library;

use super::{Draft, Planner, Step, Translation, marker};
use crate::arch::Arch;
use crate::digest::Digest;
use crate::emit::diagnostics;
use crate::error::{Error, Result};
use crate::process::Command;
use crate::run::Cache;
use crate::toolkit::library::Located;
use crate::{Library, files};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Precompiling fewer bytes of headers costs more than it saves. CUB has twice as many, and cuda_fp16.h half.
const WORTH_PRECOMPILING: u64 = 6 << 20;

/// nvcc's flags for the host side, or for what NVRTC always does.
const IMPLIED: [&str; 9] = [
    "-O2",
    "-O3",
    "--expt-relaxed-constexpr",
    "-expt-relaxed-constexpr",
    "--extended-lambda",
    "--expt-extended-lambda",
    "--default-stream",
    "per-thread",
    "--default-stream=per-thread",
];

pub(super) fn draft(planner: &Planner, archs: &[Arch]) -> Result<Draft> {
    let (env, options) = (planner.env, planner.options);
    if !options.image || options.rdc || !options.plugins.is_empty() {
        return Err(Error::new("NVRTC builds only embedded kernels, without relocatable code or passes")
            .help("use `embed` alone, or Compiler::Nvcc"));
    }
    let located = Located::find(env, planner.toolkit, Library::Nvrtc)?;
    let stand_ins = files::text(&Cache::open(env)?.folder(env, &headers::stand_ins())?);
    let mut args = planner.preprocessor_args();
    args.extend([
        format!("-I{stand_ins}"),
        format!("-std={}", options.std),
        "-default-device".into(),
        format!("--pre-include={}", headers::PRELUDE),
    ]);
    let version = planner.toolkit.version();
    let precompiles = (version.major, version.minor) >= (12, 8);
    // It would start the driver, for a cache of its own.
    args.extend(((version.major, version.minor) >= (12, 9)).then(|| "--no-cache".into()));
    let mut ptxas_flags = Vec::new();
    let mut flags = options.flags.iter().filter(|flag| !IMPLIED.contains(&flag.as_str()));
    while let Some(flag) = flags.next() {
        match flag.strip_prefix("-Xptxas") {
            Some(value) => ptxas_flags.extend(
                value
                    .strip_prefix('=')
                    .or_else(|| flags.next().map(String::as_str))
                    .unwrap_or_default()
                    .split(',')
                    .map(String::from),
            ),
            None => args.push(flag.clone()),
        }
        // These concern ptxas too, which nvcc would see to.
        if ["-G", "-lineinfo", "--device-debug", "--generate-line-info"].contains(&flag.as_str())
            || flag.contains("-maxrregcount=")
        {
            ptxas_flags.push(if flag == "-G" { "-g".to_owned() } else { flag.clone() });
        }
    }

    let compiler = Arc::new(library::Nvrtc::new(&located, planner.toolkit)?);
    let tracker = Arc::new(headers::Tracker::new(planner.toolkit));
    let compile = |name: String, extra: &[String], output: &str| {
        let command = Command::new("nvrtc").args([marker::SHARED_DIR]).args(&args).args(extra);
        let (compiler, tracker) = (compiler.clone(), tracker.clone());
        Step::translating(name, command, output, move |source, args| {
            let (shared, options) = (&args[0], &args[1..]);
            let read = tracker.reachable(shared, source, options);
            let mut options = options.to_vec();
            if precompiles && let Some(folder) = precompiled_headers(shared, source, &read, &options) {
                options.extend(["-pch".into(), format!("--pch-dir={folder}")]);
            }
            let mut compiled = compiler.compile(source, &options)?;
            // With it, so that it does not matter which source came first.
            if compiled.made_precompiled_header {
                compiled.ptx = compiler.compile(source, &options)?.ptx;
            }
            // Neither is about the user's code: libcu++ spells some of the prelude's macros otherwise.
            let is_ours = |message: &String| {
                message.contains("precompiled header")
                    || (message.contains("#47-D") && message.contains(headers::PRELUDE))
            };
            let messages = diagnostics::split(&compiled.warnings).into_iter().filter(|message| !is_ours(message));
            let messages = messages.map(|message| message + "\n").collect();
            Ok(Translation { text: compiled.ptx, read: read.into_iter().collect(), messages })
        })
    };

    let mut draft = Draft { tools: located.run_time_files(), ..Draft::default() };
    for arch in archs {
        let (ptx, gpu) = (marker::ptx(arch), format!("-arch=compute_{}", arch.id()));
        draft.steps.push(compile(format!("nvrtc compute_{}", arch.id()), std::slice::from_ref(&gpu), &ptx));
        if options.launchers {
            let debug = marker::debug_ptx(arch);
            draft.steps.push(Step {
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
