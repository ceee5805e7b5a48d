//! nvcc's command lines, and the plans that run nvcc itself.

use super::launcher::{is_sccache, launch};
use super::{Draft, Planner, names, split, with_depfile};
use crate::arch::Arch;
use crate::error::Result;
use crate::host::{Family, Host};
use crate::listing::OPTIONS_FILE;
use crate::toolkit::inspect::FLAG_VARIABLES;
use crate::{files, flags};
use engine::{Action, Arg, Reuse};

/// nvcc forces it into every source.
pub const RUNTIME_HEADER: &str = "cuda_runtime.h";

/// The kinds of user text in a command line, each of which nvcc would split and unquote its own way.
#[derive(Clone, Copy)]
pub enum Text {
    Path,
    Define,
    HostFlag,
}

pub fn draft(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Draft> {
    // Any other launcher wants to see nvcc.
    let launcher = &planner.options.launcher;
    if (launcher.is_empty() || is_sccache(launcher))
        && let Some(draft) = split::draft(planner, host, archs)?
    {
        return Ok(draft);
    }
    whole(planner, host, archs)
}

/// The options that all calls for one source share. `spell` writes each piece of user text.
pub fn common_args(
    planner: &Planner,
    host: &Host,
    mut spell: impl FnMut(Text, &str) -> Result<String>,
) -> Result<Vec<String>> {
    let options = planner.options;
    let mut args = host.for_nvcc();
    args.push("-Wno-deprecated-gpu-targets".to_owned());
    args.extend((!options.flags.std.is_empty()).then(|| format!("-std={}", options.flags.std)));
    args.extend(options.flags.rdc.then(|| "-rdc=true".to_owned()));
    let pieces = [
        (Text::HostFlag, "-Xcompiler=", planner.host_args(host, true)),
        (Text::Path, "-I", options.includes.iter().map(|dir| files::for_tools(&files::path(dir))).collect()),
        (Text::Define, "-D", options.defines.clone()),
    ];
    for (kind, option, texts) in pieces {
        for text in texts {
            args.push(format!("{option}{}", spell(kind, &text)?));
        }
    }
    args.extend(options.compression.iter().map(|option| format!("-Xfatbin={option}")));
    args.extend(flags::words(&options.flags.device));
    Ok(args)
}

pub fn gencode(archs: &[Arch], lto: bool, keep_ptx: bool) -> Vec<String> {
    let codes = |arch: &Arch| {
        let kinds = if lto {
            [("lto", true), ("compute", keep_ptx)]
        } else {
            [("sm", arch.has_machine_code()), ("compute", arch.has_ptx())]
        };
        let id = arch.id();
        let codes: Vec<_> =
            kinds.iter().filter(|(_, wanted)| *wanted).map(|(kind, _)| format!("{kind}_{id}")).collect();
        let list = if codes.len() == 1 { codes.concat() } else { format!("[{}]", codes.join(",")) };
        format!("-gencode=arch=compute_{id},code={list}")
    };
    archs.iter().map(codes).collect()
}

pub fn mode(planner: &Planner) -> &'static str {
    if planner.options.image { "-fatbin" } else { "-c" }
}

/// Spells text for a real run of nvcc, which splits at commas. It then calls a shell, or gives MSVC a response file.
pub fn escaped(host: &Host, kind: Text, text: &str) -> Result<String> {
    if host.family == Family::Msvc {
        return Ok(match kind {
            Text::Define => text.replace('\\', r"\\").replace(',', r"\,"),
            Text::Path if text.contains(',') => format!("\"{text}\""),
            Text::HostFlag if text.contains([' ', ',']) => format!("\"{text}\""),
            _ => text.to_owned(),
        });
    }
    let for_shell = |text: &str| text.replace('\\', r"\\\\").replace('$', r"\\$").replace('`', r"\\`");
    if !matches!(kind, Text::Define) {
        crate::process::check_for_shell(text)?;
    }
    match kind {
        Text::Define => Ok(for_shell(text).replace(',', r"\,")),
        Text::Path if text.contains(',') => Ok(format!("\"{text}\"")),
        Text::Path => Ok(text.to_owned()),
        Text::HostFlag if text.contains(|c: char| !c.is_alphanumeric() && !"-_=+/.:,@".contains(c)) => {
            Ok(format!("\"\\\"{text}\\\"\""))
        }
        Text::HostFlag => Ok(text.replace(',', r"\,")),
    }
}

/// A call of nvcc, with nothing that it would take from the environment behind our back.
pub fn action(planner: &Planner, name: &str) -> Action {
    let mut action = Action { response_option: Some(OPTIONS_FILE), ..Action::program(name, planner.toolkit.nvcc()) };
    action.env.extend(FLAG_VARIABLES.map(|name| (name.to_owned(), "".into())));
    let includes = Some(planner.toolkit.includes_for_nvcc()).filter(|includes| !includes.is_empty());
    action.env.extend(includes.map(|includes| ("INCLUDES".to_owned(), includes.into())));
    action
}

/// Whole calls of nvcc.
fn whole(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Draft> {
    let options = planner.options;
    let (common, source) =
        (common_args(planner, host, |kind, text| escaped(host, kind, text))?, planner.source_args(false)?);
    let call = |name: String, args: Vec<String>, output: &str| {
        let mut call = action(planner, &name).args(&common).args(args).args(["-x", "cu"]);
        if options.flags.keeps_files {
            call = call.args(["--keep", "--keep-dir"]).arg(Arg::WorkDir);
        }
        call = with_depfile(call.args(source.clone()).args(["-o".into(), Arg::Output(output.to_owned())]));
        launch(&mut call, &options.launcher);
        Action { cost: 1.0, reuse: Reuse::Never, ..call }
    };
    // sccache loses a file of its own when one call makes a fatbin for several architectures.
    let by_architecture = options.image && !options.flags.lto && !options.launcher.is_empty();
    let mut draft = Draft { uses_shell: true, forced: vec![RUNTIME_HEADER.to_owned()], ..Draft::default() };
    for (position, arch) in archs.iter().enumerate() {
        let mut make = |mode: &str, extra: &[&str], output: String, quiet: bool| {
            let gpu = format!("-arch={}_{}", if mode == "-cubin" { "sm" } else { "compute" }, arch.id());
            let args = [mode, &gpu].iter().chain(extra).map(|arg| arg.to_string()).collect();
            draft.actions.push(Action { quiet, ..call(format!("nvcc {output}"), args, &output) });
            output
        };
        if by_architecture && arch.has_machine_code() {
            make("-cubin", &[], names::cubin(arch), false);
        }
        if options.launchers || (options.ptx && position == 0) || (by_architecture && arch.has_ptx()) {
            draft.ptx.push(make("-ptx", &[], names::ptx(arch), false));
        }
        if options.launchers {
            draft.debug_ptx.push(make("-ptx", &["-G"], names::debug_ptx(arch), true));
        }
    }
    if by_architecture {
        planner.pack(&mut draft, archs)?;
    } else {
        let args = [mode(planner).to_owned()].into_iter().chain(gencode(archs, options.flags.lto, false)).collect();
        draft.actions.push(call("nvcc".into(), args, planner.product()));
    }
    Ok(draft)
}
