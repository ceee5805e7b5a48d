//! nvcc's own steps, taken from its listing, so that each can be scheduled and cached.
//!
//! nvcc is asked about an imaginary file, with placeholders for the user's text. So one listing serves
//! every source, and no path or define is ever parsed back from shell text.

use super::nvcc::{self, Text};
use super::{Draft, Planner, names, with_depfile, with_object_depfiles};
use crate::arch::Arch;
use crate::error::{ErrorKind, Result};
use crate::host::{Family, Host};
use crate::listing::{Listing, OPTIONS_FILE, Shell};
use crate::{diagnostics, files};
use engine::{Action, Arg, Reuse};
use std::path::{Path, PathBuf};

const DIR: &str = "CUDA_BUILD_DIR";
const SOURCE: &str = "CUDA_BUILD_SOURCE/unit.cu";

/// Nothing, if the listing holds anything that is not understood.
pub fn draft(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Option<Draft>> {
    let options = planner.options;
    let wants_ptx = options.ptx || options.launchers;
    let Some(actions) = list(planner, host, nvcc::gencode(archs, options.flags.lto, wants_ptx), false)? else {
        return Ok(None);
    };
    let ptx_of = |arch| front_end(&actions, arch)?.outputs.iter().find(|name| name.ends_with(".ptx")).cloned();
    let ptx = archs.iter().filter_map(ptx_of).collect();
    let mut draft = Draft { ptx, actions, forced: vec![nvcc::RUNTIME_HEADER.to_owned()], ..Draft::default() };
    let source = planner.source_args(host.family == Family::Msvc)?;
    for action in draft.actions.iter_mut().filter(|action| action.name.starts_with("preprocess")) {
        action.args = action
            .args
            .iter()
            .flat_map(|arg| if *arg == Arg::Source { source.clone() } else { vec![arg.clone()] })
            .collect();
    }
    if options.launchers {
        let extra = nvcc::gencode(archs, false, false).into_iter().chain(["-G".into()]).collect();
        let Some(debug) = list(planner, host, extra, true)? else { return Ok(None) };
        for arch in archs {
            let (Some(normal), Some(debug)) = (front_end(&draft.actions, arch), front_end(&debug, arch)) else {
                return Ok(None);
            };
            draft.actions.push(signatures(normal, debug, arch));
            draft.debug_ptx.push(names::debug_ptx(arch));
        }
    }
    let written = || draft.actions.iter().flat_map(|action| &action.outputs);
    let is_complete = written().any(|name| name == planner.product()) && (draft.ptx.len() == archs.len() || !wants_ptx);
    let is_source = |name: &&String| [".ii", ".cudafe1.cpp", ".stub.c"].iter().any(|ending| name.ends_with(ending));
    draft.preprocessed = written().filter(is_source).cloned().collect();
    Ok(is_complete.then_some(draft))
}

fn front_end<'a>(actions: &'a [Action], arch: &Arch) -> Option<&'a Action> {
    actions.iter().find(|action| action.name == format!("cicc compute_{}", arch.id()))
}

/// The debug build's front end, run on the normal build's preprocessed source.
fn signatures(normal: &Action, debug: &Action, arch: &Arch) -> Action {
    let source = normal.inputs.iter().find(|name| name.ends_with(".ii"));
    let rename = |arg: &Arg| match (arg, source) {
        (Arg::Input(name), Some(source)) if name.ends_with(".ii") => Arg::Input(source.clone()),
        (Arg::Output(name), _) if name.ends_with(".ptx") => Arg::Output(names::debug_ptx(arch)),
        (Arg::Output(name) | Arg::Discarded(name), _) => Arg::Discarded(format!("debug.{name}")),
        (other, _) => other.clone(),
    };
    let name = format!("signatures compute_{}", arch.id());
    let empty = Action { quiet: true, cost: 0.1, ..debug.part(&name) };
    empty.args(debug.args.iter().map(rename))
}

/// `is_quiet` is for a listing of our own, about which nvcc's remarks are nothing to the user.
fn list(planner: &Planner, host: &Host, extra: Vec<String>, is_quiet: bool) -> Result<Option<Vec<Action>>> {
    let mut placeholders: Vec<(String, String)> = Vec::new();
    let args = nvcc::common_args(planner, host, |kind, text| {
        // nvcc tries the host flags on the host compiler, so it sees those that it can take.
        let is_flag = matches!(kind, Text::HostFlag);
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_=+/.".contains(c));
        if is_flag && is_plain && !text.starts_with("-fpass-plugin") {
            return Ok(text.to_owned());
        }
        let placeholder = format!("{}CUDA_BUILD_TEXT_{}_", if is_flag { "-D" } else { "" }, placeholders.len());
        placeholders.push((placeholder.clone(), text.to_owned()));
        Ok(placeholder)
    })?;
    let scratch = planner.cx.scratch()?;
    let output = format!("{DIR}/{}", planner.product());
    let ask = host.surround(planner.toolkit.command(scratch.path()));
    let ask = ask.args(["--dryrun", "--keep", "--keep-dir", DIR, nvcc::mode(planner)]).args(args).args(extra);
    let answer = ask.args(["-x", "cu", SOURCE, "-o", &output]).within_limit(OPTIONS_FILE, scratch.path())?.run()?;
    let listing = Listing::parse(&answer.text(), Shell::of(&planner.cx.env.target()));
    if !answer.status.success() {
        let failure = diagnostics::failure("nvcc refuses the flags", &listing.messages);
        let kind = if failure.kind() == ErrorKind::DiskFull { failure.kind() } else { ErrorKind::InvalidSetting };
        return Err(failure
            .with_kind(kind)
            .help("check `flag`, `host_flag`, CUDAFLAGS, CXXFLAGS and NVCC_APPEND_FLAGS"));
    }
    if !is_quiet {
        planner.cx.cargo.pass_on(&listing.messages);
    }
    Ok(actions(&listing, host, &placeholders, &files::find_program))
}

type FindProgram<'a> = &'a dyn Fn(&Path, &[PathBuf]) -> Option<PathBuf>;

fn actions(
    listing: &Listing,
    host: &Host,
    placeholders: &[(String, String)],
    find: FindProgram,
) -> Option<Vec<Action>> {
    let search_path = listing.variable("PATH").filter(|_| !listing.has_shell_syntax)?;
    let (separator, is_msvc) = (listing.shell.separator(), host.family == Family::Msvc);
    let dirs: Vec<PathBuf> = search_path.split(separator).map(PathBuf::from).collect();
    let mut actions: Vec<Action> = Vec::new();
    // The files that the host compiler includes without their being in its command.
    let mut included = Vec::new();
    for words in &listing.commands {
        let words = &if is_msvc { words.iter().map(|word| as_on_linux(word)).collect() } else { words.clone() };
        let program = match words[0].strip_prefix("$CICC_PATH") {
            Some(rest) => format!("{}{rest}", listing.variable("CICC_PATH")?),
            None => words[0].clone(),
        };
        let program = find(program.as_ref(), &dirs)?;
        let exists = |name: &str| {
            name == names::MODULE_ID || actions.iter().flat_map(|action| &action.outputs).any(|known| known == name)
        };
        let mut action = Action::program("", &program);
        // nvcc derives the module id from the absolute path and at times from its process id, and
        // has every step wait for it. Ours is given to the job.
        for pair in words.windows(2).filter(|pair| pair[1] != "--gen_module_id_file") {
            action = action.arg(argument(&pair[0], &pair[1], placeholders, &exists)?);
        }
        for name in ["PATH", "LD_LIBRARY_PATH"] {
            // nvcc leaves an empty entry, which would have programs load libraries from the package's folder.
            let dirs = listing
                .variable(name)
                .map(|value| value.split(separator).filter(|dir| !dir.is_empty()).collect::<Vec<_>>());
            action.env.extend(dirs.map(|dirs| (name.to_owned(), Arg::Unkeyed(dirs.join(separator)))));
        }
        action
            .env
            .extend(listing.variable("NVVMIR_LIBRARY_DIR").map(|dir| ("NVVMIR_LIBRARY_DIR".to_owned(), dir.into())));

        let value = |option: &str| words.iter().skip_while(|word| *word != option).nth(1);
        let has = |option: &str| words.iter().any(|word| word == option);
        let reads_source = words.windows(2).any(|pair| pair[1] == SOURCE && !pair[0].starts_with("--orig_src_"));
        let is_host = files::program_name(&program) == files::program_name(&host.path);
        // On Windows, NVIDIA's programs cannot open every path, but any folder can be their working directory.
        action.in_work_dir = is_msvc && !is_host;
        let action = match files::program_name(&program).as_str() {
            _ if is_host && has(if is_msvc { "-P" } else { "-E" }) && reads_source => {
                let side = action.outputs.first()?.strip_circumfix("unit.", ".ii")?;
                let side = side.replace(".cpp1", "").replace("cpp1", "device").replace("cpp4", "host");
                // MSVC's line markers name the files that it read.
                let action =
                    if is_msvc { Action { response_option: Some("@"), ..action } } else { with_depfile(action) };
                // Its output is large, and quick to make again.
                Action { name: format!("preprocess {side}"), cost: 0.05, reuse: Reuse::Never, ..action }
            }
            // Any other step that opened the source would do so untracked.
            _ if reads_source => return None,
            "ptxas" => {
                let arch = words.iter().find_map(|word| word.strip_prefix("-arch="))?;
                Action { name: format!("ptxas {arch}"), cost: 0.15, ..action }
            }
            _ if action.outputs.is_empty() => return None,
            "cudafe++" => {
                included.push(value("--stub_file_name")?.clone());
                Action { name: "cudafe++".into(), ..action }
            }
            "cicc" => {
                Action { name: format!("cicc {}", value("-arch")?), cost: 0.4, reuse: Reuse::AnyLayout, ..action }
            }
            "fatbinary" => {
                included.extend(action.outputs.iter().filter(|name| name.ends_with(".c")).cloned());
                // In the job's folder, since a comma in its path would end a file's name.
                Action { name: "fatbinary".into(), cost: 0.01, in_work_dir: true, ..action }
            }
            _ if is_host && has("-c") && included.iter().all(|name| exists(name)) => {
                // clang names a lambda by its line, and a wrapper may ask for debug information.
                let ignores_lines = host.family == Family::Gcc && host.wrapper.is_none();
                let reuse = if ignores_lines { Reuse::AnyLayout } else { Reuse::SameInputs };
                Action { name: "host compile".into(), reuse, ..with_object_depfiles(action, host).reading(&included) }
            }
            _ => return None,
        };
        actions.push(action);
    }
    Some(actions)
}

/// A word of a listing for MSVC, in which nvcc spells some of our files from the root.
fn as_on_linux(word: &str) -> String {
    let from_root = [DIR, "CUDA_BUILD_SOURCE"].iter().find_map(|name| word.find(&format!("\\{name}\\")));
    match from_root.filter(|_| !word.starts_with('-')) {
        Some(at) => word[at + 1..].replace('\\', "/"),
        None => crate::flags::gnu::without_pdb(word.to_owned()),
    }
}

/// One word of a command, which follows `previous`. Nothing, if it names our files in a way that is not understood.
fn argument(
    previous: &str,
    word: &str,
    placeholders: &[(String, String)],
    exists: &dyn Fn(&str) -> bool,
) -> Option<Arg> {
    if word == SOURCE {
        return Some(if previous == "--orig_src_path_name" { Arg::AbsoluteSource } else { Arg::Source });
    }
    // With line tables, the fatbin records the source's name.
    if word.strip_prefix("--ident=") == Some(SOURCE) {
        return Some(Arg::Source.after("--ident="));
    }
    if let Some((prefix, name)) = word.split_once(DIR) {
        let name = name.strip_prefix('/').filter(|name| !name.contains(['/', ',']))?.to_owned();
        let is_discarded = name.ends_with(".cudafe1.c") || name.ends_with(".gpu");
        let file = match exists(&name) {
            true => Arg::Input(name),
            false if is_discarded => Arg::Discarded(name),
            false => Arg::Output(name),
        };
        return Some(file.after(prefix));
    }
    let restored = placeholders.iter().find_map(|(name, text)| Some(format!("{}{text}", word.strip_suffix(name)?)));
    restored.or_else(|| (!word.contains(SOURCE)).then(|| word.to_owned())).map(Arg::Text)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each toolkit lists for an object with sm_80 and compute_86, an include folder and a define.
    const RECORDED: [(&str, &str); 8] = [
        ("11.8", include_str!("recorded/11.8.listing")),
        ("12.1", include_str!("recorded/12.1.listing")),
        ("12.4", include_str!("recorded/12.4.listing")),
        ("12.9", include_str!("recorded/12.9.listing")),
        ("13.0", include_str!("recorded/13.0.listing")),
        ("13.5", include_str!("recorded/13.5.listing")),
        ("13.0 with MSVC", include_str!("recorded/13.0-msvc.listing")),
        ("13.5 with MSVC", include_str!("recorded/13.5-msvc.listing")),
    ];

    fn plan(listing: &str) -> Option<Vec<Action>> {
        let (host, shell) = match listing.contains("cl.exe") {
            true => (Host::unidentified("C:/cl.exe".as_ref(), Family::Msvc), Shell::Windows),
            false => (Host::unidentified("/usr/bin/g++-11".as_ref(), Family::Gcc), Shell::Posix),
        };
        let texts = ["my $dir", "A=\"b, c\""];
        let placeholders: Vec<_> = (0..2).map(|i| (format!("CUDA_BUILD_TEXT_{i}_"), texts[i].to_owned())).collect();
        actions(&Listing::parse(listing, shell), &host, &placeholders, &|program, _| Some(program.to_owned()))
    }

    #[test]
    fn every_toolkits_listing_becomes_the_same_steps() {
        for (release, listing) in RECORDED {
            let actions = plan(listing).expect(release);
            let mut names: Vec<&str> = actions.iter().map(|action| action.name.as_str()).collect();
            // From 13.4, ptxas checks the PTX of an architecture that gets no machine code.
            names.retain(|name| *name != "ptxas compute_86");
            names.sort();
            let expected = "cicc compute_80,cicc compute_86,cudafe++,fatbinary,host compile,preprocess compute_80,\
                            preprocess compute_86,preprocess host,ptxas sm_80";
            assert_eq!(names.join(","), expected, "{release}");

            let outputs: Vec<&String> = actions.iter().flat_map(|action| &action.outputs).collect();
            for action in &actions {
                assert!(
                    action.inputs.iter().all(|name| name == names::MODULE_ID || outputs.contains(&name)),
                    "{release}"
                );
                assert!(
                    action.args.iter().filter_map(Arg::text).all(|text| !text.contains("CUDA_BUILD_")),
                    "{release}"
                );
                let is_preprocessor = action.name.starts_with("preprocess");
                assert_eq!(action.args.contains(&"A=\"b, c\"".into()) && action.reuse == Reuse::Never, is_preprocessor);
                let lists_reads = action.name == "host compile" || (is_preprocessor && !release.contains("MSVC"));
                assert_eq!(action.depfiles().is_empty(), !lists_reads);
                assert_eq!(
                    action.args.contains(&Arg::Source),
                    is_preprocessor || action.name.starts_with('c'),
                    "{release}"
                );
            }
            let host_compile = actions.last().unwrap();
            assert!(host_compile.args.contains(&"-Imy $dir".into()) && host_compile.inputs.len() == 3, "{release}");
        }
    }

    #[test]
    fn a_step_that_is_not_understood_gives_no_plan() {
        for step in [
            "new-tool CUDA_BUILD_DIR/unit.o -o CUDA_BUILD_DIR/other.o",
            "ptxas -arch=sm_80 CUDA_BUILD_SOURCE/unit.cu",
            "fatbinary --create=CUDA_BUILD_DIR/a,CUDA_BUILD_DIR/b",
            "cat a | b",
        ] {
            assert!(plan(&format!("{}#$ {step}\n", RECORDED[4].1)).is_none(), "{step}");
        }
    }
}
