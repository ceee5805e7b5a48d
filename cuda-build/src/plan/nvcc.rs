//! nvcc's command lines, and the plans that run nvcc itself.

use super::{Draft, Planner, Step, marker, split};
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::files;
use crate::host::Host;
use crate::process::Command;

/// The kinds of user text in a command line, each of which nvcc would split and unquote its own way.
#[derive(Clone, Copy)]
pub enum Text {
    Include,
    Define,
    HostFlag,
}

pub fn draft(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Draft> {
    // Any other launcher wants to see nvcc, and on Windows the listing is not shell text.
    let launcher = &planner.options.launcher;
    let knows_steps = launcher.first().is_none_or(|program| files::name(program.as_ref()) == "sccache");
    if knows_steps
        && !planner.env.target().is_msvc()
        && let Some(mut draft) = split::draft(planner, host, archs)?
    {
        // Debug information would record the job's folder.
        if !launcher.is_empty() && !super::records_lines(&draft.steps) {
            draft.steps.iter_mut().for_each(|step| share(step, launcher));
        }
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

fn launched(mut command: Command, launcher: &[String]) -> Command {
    if let Some((program, args)) = launcher.split_first() {
        let compiler = std::mem::replace(&mut command.program, program.into());
        command.args.splice(0..0, args.iter().cloned().chain([files::text(&compiler)]));
        // A launcher's server outlives the job's folder.
        command.env.retain(|(name, _)| name != "TMPDIR");
    }
    command
}

/// Hands a costly step to sccache. Through nvcc, its key would hold the checkout's absolute path.
fn share(step: &mut Step, launcher: &[String]) {
    if ["cicc", "ptxas"].contains(&files::name(&step.command.program).as_str()) {
        let mut command = split::within_job_dir(std::mem::take(&mut step.command));
        command.args.iter_mut().for_each(|arg| *arg = arg.replace(marker::ABSOLUTE_SOURCE, marker::SOURCE));
        step.command = launched(command, launcher);
    }
}

/// Whole calls of nvcc.
fn whole(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Draft> {
    let options = planner.options;
    let common = common_args(planner, host, escaped)?;
    let call = |name: String, args: Vec<String>, output: &str| {
        let command = launched(planner.toolkit.command(marker::DIR.as_ref()), &options.launcher)
            .args(&common)
            .args(args)
            .args(["-x", "cu", marker::SOURCE, "-o", &marker::file(output)]);
        Step { uses_shell: true, ..Step::new(name, command, 1.0).writing([output]).listing_sources() }
    };
    // sccache loses a file of its own when one call makes a fatbin for several architectures.
    let by_architecture = options.image && !options.lto && !options.launcher.is_empty();
    let mut draft = Draft::default();
    for (position, arch) in archs.iter().enumerate() {
        let mut make = |mode: &str, extra: &[&str], output: String, quiet: bool| {
            let gpu = format!("-arch={}_{}", if mode == "-cubin" { "sm" } else { "compute" }, arch.id());
            let args = [mode, &gpu].iter().chain(extra).map(|arg| arg.to_string()).collect();
            draft.steps.push(Step { quiet, ..call(format!("nvcc {output}"), args, &output) });
            output
        };
        if by_architecture && arch.has_machine_code() {
            make("-cubin", &[], marker::cubin(arch), false);
        }
        if options.launchers || (options.ptx && position == 0) || (by_architecture && arch.has_ptx()) {
            draft.ptx.push(make("-ptx", &[], marker::ptx(arch), false));
        }
        if options.launchers {
            draft.debug_ptx.push(make("-ptx", &["-G"], marker::debug_ptx(arch), true));
        }
    }
    if by_architecture {
        planner.pack(&mut draft, archs)?;
    } else {
        let args = [mode(planner).to_owned()].into_iter().chain(gencode(archs, options.lto, false)).collect();
        draft.steps.push(call("nvcc".into(), args, planner.product()));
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
