//! nvcc's own steps, taken from its listing, so that each can be scheduled and cached.
//!
//! nvcc is asked about an imaginary file, with stand-ins for the user's text. So one listing serves
//! every source, and no path or define is ever parsed back from shell text.

use super::listing::Listing;
use super::nvcc::{self, Text};
use super::{Draft, Planner, Step, marker};
use crate::arch::Arch;
use crate::emit::diagnostics;
use crate::error::Result;
use crate::files;
use crate::host::{Family, Host};
use crate::process::Command;
use std::path::PathBuf;

const DIR: &str = "CUDA_BUILD_DIR";
const SOURCE: &str = "CUDA_BUILD_SOURCE/unit.cu";
/// Arguments that force a header into the source, or may hide one that does.
const FORCING: [&str; 7] = ["-include", "--include", "-imacros", "--imacros", "-Wp,", "-Xpreprocessor", "@"];

/// Nothing, if the listing holds anything that is not understood.
pub fn draft(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Option<Draft>> {
    let options = planner.options;
    let Some(steps) = list(planner, host, nvcc::gencode(archs, options.lto, options.ptx || options.launchers))? else {
        return Ok(None);
    };
    let mut draft = Draft { ptx: ptx_files(&steps, archs), steps, ..Draft::default() };
    if options.launchers {
        let Some(debug) =
            list(planner, host, nvcc::gencode(archs, false, false).into_iter().chain(["-G".into()]).collect())?
        else {
            return Ok(None);
        };
        for arch in archs {
            let front_end =
                |steps: &[Step]| steps.iter().find(|step| step.name == format!("cicc compute_{}", arch.id())).cloned();
            let (Some(normal), Some(debug)) = (front_end(&draft.steps), front_end(&debug)) else { return Ok(None) };
            let step = signature_step(&normal, debug, arch);
            draft.debug_ptx.extend(step.writes.clone());
            draft.steps.push(step);
        }
    }
    let written = || draft.steps.iter().flat_map(|step| &step.writes);
    let whole = written().any(|name| name == planner.product())
        && (draft.ptx.len() == archs.len() || !(options.ptx || options.launchers));
    let is_source = |name: &&String| [".ii", ".cudafe1.cpp", ".stub.c"].iter().any(|ending| name.ends_with(ending));
    draft.preprocessed = written().filter(is_source).cloned().collect();
    Ok(whole.then_some(draft))
}

/// The command as run in the job's folder, with its files by their bare names.
pub fn within_job_dir(mut command: Command) -> Command {
    command.args.iter_mut().for_each(|arg| *arg = arg.replace(&marker::file(""), ""));
    command.in_dir(marker::DIR.as_ref())
}

fn ptx_files(steps: &[Step], archs: &[Arch]) -> Vec<String> {
    let of_arch = |arch: &Arch| steps.iter().find(|step| step.name == format!("cicc compute_{}", arch.id()));
    archs.iter().filter_map(|arch| of_arch(arch)?.writes.iter().find(|name| name.ends_with(".ptx")).cloned()).collect()
}

/// The debug build's front end, run on the normal build's preprocessed source.
fn signature_step(normal: &Step, debug: Step, arch: &Arch) -> Step {
    let output = marker::debug_ptx(arch);
    let input = normal.reads.iter().find(|name| name.ends_with(".ii"));
    let mut command = debug.command;
    for arg in &mut command.args {
        *arg = match (marker::work_file(arg), input) {
            (None | Some(marker::ID_FILE), _) => continue,
            (Some(name), Some(input)) if name.ends_with(".ii") => marker::file(input),
            (Some(name), _) if name.ends_with(".ptx") => marker::file(&output),
            (Some(name), _) => marker::file(&format!("debug.{name}")),
        };
    }
    Step {
        quiet: true,
        ..Step::new(format!("signatures compute_{}", arch.id()), command, 0.1).reading(&normal.reads).writing([output])
    }
}

fn list(planner: &Planner, host: &Host, extra: Vec<String>) -> Result<Option<Vec<Step>>> {
    // What nvcc says of our own -G is nothing to the user.
    let is_internal = extra.iter().any(|arg| arg == "-G");
    let mut stand_ins: Vec<(String, String)> = Vec::new();
    let args = nvcc::common_args(planner, host, |kind, text| {
        // nvcc tries the host flags on the host compiler, so it sees those that it can take.
        let is_flag = matches!(kind, Text::HostFlag);
        if is_flag
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_=+/.".contains(c))
            && !text.starts_with("-fpass-plugin")
        {
            return Ok(text.to_owned());
        }
        stand_ins.push((
            format!("{}CUDA_BUILD_TEXT_{}_", if is_flag { "-D" } else { "" }, stand_ins.len()),
            text.to_owned(),
        ));
        Ok(stand_ins[stand_ins.len() - 1].0.clone())
    })?;
    let scratch = planner.env.scratch()?;
    let output = format!("{DIR}/{}", planner.product());
    let ask = planner.toolkit.command(&scratch.0).args(["--dryrun", "--keep", "--keep-dir", DIR, nvcc::mode(planner)]);
    let answer = ask.args(args).args(extra).args(["-x", "cu", SOURCE, "-o", &output]).run()?;
    let listing = Listing::parse(&answer.text());
    if !answer.status.success() {
        return Err(diagnostics::failure("nvcc refuses the flags", &listing.messages)
            .help("check `flag`, `host_flag`, CUDAFLAGS, CXXFLAGS and NVCC_APPEND_FLAGS"));
    }
    if !is_internal {
        planner.env.cargo.warn_once(&listing.messages);
    }
    let restore = |word: &str| {
        let word = word.replace(SOURCE, marker::SOURCE).replace(DIR, marker::DIR);
        match stand_ins.iter().find(|(name, _)| word.ends_with(name.as_str())) {
            Some((name, text)) => format!("{}{text}", &word[..word.len() - name.len()]),
            None => word,
        }
    };
    Ok(steps(&listing, host, restore))
}

fn steps(listing: &Listing, host: &Host, restore: impl Fn(&str) -> String) -> Option<Vec<Step>> {
    let path: Vec<PathBuf> =
        std::env::split_paths(listing.variable("PATH").filter(|_| !listing.has_shell_syntax)?).collect();
    let mut steps: Vec<Step> = Vec::new();
    // The files that the host compiler includes without their being in its command.
    let mut included = Vec::new();
    for words in &listing.commands {
        let program = match words[0].strip_prefix("$CICC_PATH") {
            Some(rest) => format!("{}{rest}", listing.variable("CICC_PATH")?),
            None => words[0].clone(),
        };
        let mut command = Command::new(crate::env::find_program(program.as_ref(), &path)?).env("TMPDIR", marker::DIR);
        for name in ["PATH", "LD_LIBRARY_PATH", "NVVMIR_LIBRARY_DIR"] {
            command.env.extend(listing.variable(name).map(|value| (name.to_owned(), value.to_owned())));
        }
        // nvcc derives the module id from the absolute path and at times from its process id, and
        // has every step wait for it. Ours is given to the job.
        command.args =
            words[1..].iter().filter(|word| *word != "--gen_module_id_file").map(|word| restore(word)).collect();
        if let Some(path) = command.value_of("--orig_src_path_name") {
            *path = marker::ABSOLUTE_SOURCE.to_owned();
        }
        let value = |option: &str| command.clone().value_of(option).cloned();
        let has = |option: &str| command.args.iter().any(|arg| arg == option);

        let exists = |name: &&str| {
            *name == marker::ID_FILE || steps.iter().any(|step| step.writes.iter().any(|written| written == name))
        };
        let (reads, mut writes): (Vec<&str>, Vec<&str>) =
            command.args.iter().filter_map(|arg| marker::work_file(arg)).partition(exists);
        writes.retain(|name| !name.ends_with(".cudafe1.c") && !name.ends_with(".gpu"));
        let plain = |name: String, cost| Step::new(name, command.clone(), cost).reading(&reads).writing(&writes);
        let is_host = files::name(&command.program) == files::name(&host.path);
        let step = match files::name(&command.program).as_str() {
            _ if writes.is_empty() => return None,
            "cudafe++" => {
                included.push(value("--stub_file_name")?);
                Step { keeps_lines: true, ..plain("cudafe++".into(), 0.1) }
            }
            "cicc" => plain(format!("cicc {}", value("-arch")?), 0.4),
            "ptxas" => {
                plain(format!("ptxas {}", command.args.iter().find_map(|arg| arg.strip_prefix("-arch="))?), 0.15)
            }
            "fatbinary" => {
                included.extend(writes.iter().filter(|name| name.ends_with(".c")).map(|name| name.to_string()));
                // By their bare names, since a comma in the path would end them.
                Step { command: within_job_dir(command.clone()), ..plain("fatbinary".into(), 0.01) }
            }
            _ if is_host && has("-E") && has(marker::SOURCE) => {
                let side = writes[0].strip_prefix("unit.")?.strip_suffix(".ii")?;
                let side = side.replace(".cpp1", "").replace("cpp1", "device").replace("cpp4", "host");
                let forced = command.args.iter().filter(|arg| FORCING.iter().any(|start| arg.starts_with(start)));
                let has_preamble = host.family == Family::Gcc && forced.eq(["-include"]);
                Step { has_preamble, ..plain(format!("preprocess {side}"), 0.05).listing_sources() }
            }
            _ if is_host && has("-c") && included.iter().all(|name| exists(&name.as_str())) => {
                plain("host compile".into(), 0.1).reading(&included)
            }
            _ => return None,
        };
        // Any other step that opened the source would do so untracked.
        let names_source = |pair: &[String]| pair[1] == marker::SOURCE && pair[0] != "--orig_src_file_name";
        if step.depfile.is_none() && step.command.args.windows(2).any(names_source) {
            return None;
        }
        steps.push(step);
    }
    Some(steps)
}
