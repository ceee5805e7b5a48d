//! nvcc's command lines, and the plans that run nvcc itself.

use super::{Draft, Planner, Step, marker, split};
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::process::Command;
use crate::{PassTarget, files};

/// The kinds of user text in a command line, each of which nvcc would split and unquote its own way.
#[derive(Clone, Copy)]
pub enum Text {
    Include,
    Define,
    HostFlag,
}

pub fn draft(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Draft> {
    if planner.options.plugins.iter().any(|(_, target)| *target == PassTarget::Device) {
        return Err(
            Error::new("nvcc cannot run an LLVM pass over device code").help("add `.compiler(Compiler::Clang)`")
        );
    }
    // A launcher wants to see nvcc, and on Windows the listing is not shell text.
    if planner.options.launcher.is_empty()
        && !planner.env.target().is_msvc()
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
    let mut args = vec!["-ccbin".to_owned(), files::text(&host.path), "-Wno-deprecated-gpu-targets".to_owned()];
    args.extend((!options.std.is_empty()).then(|| format!("-std={}", options.std)));
    args.extend(options.rdc.then(|| "-rdc=true".to_owned()));
    let pieces = [
        (Text::HostFlag, "-Xcompiler=", planner.host_flags(host)),
        (Text::Include, "-I", options.includes.clone()),
        (Text::Define, "-D", options.defines.clone()),
    ];
    for (kind, option, texts) in pieces {
        for text in texts {
            args.push(format!("{option}{}", spell(kind, &text)?));
        }
    }
    args.extend(options.flags.iter().cloned());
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

/// Spells text for a real run of nvcc, which splits at commas and then calls a shell.
pub fn escaped(kind: Text, text: &str) -> Result<String> {
    let for_shell = |text: &str| {
        if cfg!(windows) {
            text.to_owned()
        } else {
            text.replace('\\', r"\\\\").replace('$', r"\\$").replace('`', r"\\`")
        }
    };
    if !matches!(kind, Text::Define) {
        crate::process::check_for_shell(text)?;
    }
    match kind {
        Text::Define => Ok(for_shell(text).replace(',', r"\,")),
        Text::Include if text.contains(',') => Ok(format!("\"{text}\"")),
        Text::Include => Ok(text.to_owned()),
        Text::HostFlag if text.contains(|c: char| !c.is_alphanumeric() && !"-_=+/.:,@".contains(c)) => {
            Ok(format!("\"\\\"{text}\\\"\""))
        }
        Text::HostFlag => Ok(text.replace(',', r"\,")),
    }
}

fn launched(planner: &Planner) -> Command {
    let nvcc = planner.toolkit.command(marker::DIR.as_ref());
    let Some((launcher, args)) = planner.options.launcher.split_first() else { return nvcc };
    // A launcher's server outlives the job's folder.
    let env = nvcc.env.into_iter().filter(|(name, _)| name != "TMPDIR").collect();
    Command { env, ..Command::new(launcher).args(args).args([files::text(&nvcc.program)]) }
}

/// One call of nvcc for each result.
fn whole(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Draft> {
    let options = planner.options;
    let common = common_args(planner, host, escaped)?;
    let call = |name: String, args: Vec<String>, output: &str| {
        let command =
            launched(planner).args(&common).args(args).args(["-x", "cu", marker::SOURCE, "-o", &marker::file(output)]);
        Step { uses_shell: true, ..Step::new(name, command, 1.0).writing([output]).listing_sources() }
    };
    let main_args = [mode(planner).to_owned()].into_iter().chain(gencode(archs, options.lto, false)).collect();
    let mut draft = Draft { steps: vec![call("nvcc".into(), main_args, planner.product())], ..Draft::default() };
    let with_ptx = if options.launchers { archs.len() } else { usize::from(options.ptx) };
    for arch in archs.iter().take(with_ptx) {
        for debug in [false, true].into_iter().take(1 + usize::from(options.launchers)) {
            let output = format!("{}compute_{}.ptx", if debug { "debug." } else { "" }, arch.id());
            let args = ["-ptx".to_owned(), format!("-arch=compute_{}", arch.id())]
                .into_iter()
                .chain(debug.then(|| "-G".to_owned()));
            draft.steps.push(Step { quiet: true, ..call(format!("nvcc {output}"), args.collect(), &output) });
            if debug { &mut draft.debug_ptx } else { &mut draft.ptx }.push(output);
        }
    }
    Ok(draft)
}

/// Links relocatable device code. It runs in the job's folder, so that no path reaches a shell.
pub fn device_link(planner: &Planner, host: &Host, archs: &[Arch], inputs: &[String]) -> Result<Draft> {
    let (toolkit, options) = (planner.toolkit, planner.options);
    if let Some(arch) = archs.iter().find(|arch| !arch.has_machine_code()) {
        return Err(Error::new(format!("relocatable device code cannot be linked for {arch}, which is PTX alone"))
            .help(format!("ask for {} in its place", arch.id())));
    }
    // It compiles only a stub, and clang's own flags are not for nvcc.
    let mut command = toolkit.command(".".as_ref()).args([
        "-dlink",
        "--keep",
        "-Wno-deprecated-gpu-targets",
        "-allow-unsupported-compiler",
        "-ccbin",
        &files::text(&host.path),
    ]);
    for flag in &host.flags {
        command = command.args([format!("-Xcompiler={}", escaped(Text::HostFlag, flag)?)]);
    }
    if options.compiler == crate::Compiler::Nvcc {
        let with_value = options.flags.windows(2).filter(|pair| pair[0] == "-Xnvlink").flatten();
        let alone = options.flags.iter().filter(|flag| {
            ["-G", "-lineinfo", "--device-debug"].contains(&flag.as_str())
                || flag.starts_with("-Xnvlink=")
                || flag.contains("maxrregcount=")
        });
        command = command.args(with_value.chain(alone));
    }
    // nvlink opens nvvm/lib64/libnvvm.so, which pip and Debian keep elsewhere. Only an nvcc with no
    // profile can be told where.
    let mut links = Vec::new();
    let misplaced = toolkit.lib_dirs().iter().flat_map(|dir| files::matching(dir, "libnvvm.so*")).next();
    if let Some(library) = misplaced.filter(|_| options.lto && !toolkit.root().join("nvvm/lib64/libnvvm.so").exists()) {
        links = vec![("nvvm/lib64/libnvvm.so", library), ("nvvm/libdevice", toolkit.libdevice_dir())];
        let path = toolkit.tool("nvlink")?.parent().map(Into::into).into_iter().chain(planner.env.path_dirs());
        command = command.env("PATH", std::env::join_paths(path).unwrap_or_default().to_string_lossy());
        command = command.args([
            "--dont-use-profile",
            "-ldir",
            "nvvm/libdevice",
            &format!("-I{}", files::text(toolkit.include_dir())),
        ]);
    }
    let real: Vec<_> = archs.iter().map(|arch| Arch::real(arch.number(), arch.suffix())).collect();
    command = command
        .args(gencode(&real, false, false))
        .args(options.lto.then_some("-dlto"))
        .args(options.image.then_some("-fatbin"));
    command = command
        .args(toolkit.lib_dirs().iter().map(|dir| format!("-L{}", files::text(dir))))
        .args(inputs)
        .args(["-o", planner.product()]);
    let step = Step::new("device link", command.in_dir(marker::DIR.as_ref()), 1.0)
        .reading(inputs)
        .writing([planner.product()]);
    let runtime = toolkit.lib_dirs().iter().map(|dir| dir.join("libcudadevrt.a")).find(|path| path.is_file());
    Ok(Draft { steps: vec![step], tools: runtime.into_iter().collect(), links, ..Draft::default() })
}
