//! What a CMake build depended on.

use super::file_api::Reply;
use super::invocation::Invocation;
use crate::context::Context;
use crate::decision::Decision;
use crate::error::Result;
use crate::files;
use crate::flags::{Flags, Reader, nvcc};
use crate::json::{self, Json};
use crate::tracking::depfile;
use engine::{Command, Disk, Inputs};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The commands whose arguments can name a file that they read.
const READING: [&str; 4] = ["file", "execute_process", "add_custom_command", "add_custom_target"];
/// The commands that can ask whether a file or folder is there.
const LOOKING: [&str; 8] =
    ["if", "elseif", "include", "find_path", "find_file", "find_library", "find_package", "find_program"];

#[derive(Default)]
pub struct Observations {
    /// The files that depfiles list. The build tool rebuilds for those if they are newer.
    pub listed: BTreeSet<String>,
    /// What CMake and the compilers read, and what their searches did not find.
    pub inputs: Vec<Arc<Inputs>>,
    /// The variables that the project's scripts read.
    pub variables: BTreeSet<String>,
    /// Paths that CMake looked at. It does so again on every run, so only cargo needs to know.
    looked_at: BTreeSet<PathBuf>,
    globbed: BTreeSet<PathBuf>,
}

impl Observations {
    pub fn of(cx: &Context, decision: &Decision, reply: &Reply, cmake: &Invocation) -> Result<Observations> {
        let (disk, mut seen) = (Disk::new(&cx.env.out_dir()?), Observations::default());
        seen.listed = depfile_entries(cx, &cmake.build_dir);
        seen.listed.extend(reply.sources.iter().map(|path| files::text(path)));
        seen.listed.retain(|path| files::path(path).is_file());

        let mut include_path = decision.planner(cx).include_path()?;
        let (options, mut flags) = (nvcc::Options::new(&decision.toolkit.help), Flags::default());
        let reader = Reader { options: &options, origin: "CMake", is_msvc: cx.env.target().is_msvc() };
        for group in &reply.groups {
            group.includes.iter().for_each(|dir| include_path.add_folder(dir));
            group.defines.iter().for_each(|define| include_path.add_define(define));
            // What a `Build` would refuse is CMake's business.
            if group.is_cuda {
                let tokens = flags.tokens(reader, group.flags.clone(), 0).unwrap_or_default();
                tokens.into_iter().for_each(|token| _ = flags.add_token(reader, token));
            } else {
                let _ = flags.add_host(reader, group.flags.clone());
            }
        }
        flags.device.iter().chain(&flags.host).for_each(|flag| include_path.add_flag(flag));
        seen.inputs = include_path.observe(&disk, "", &seen.listed);

        let (mut read, mut inputs) = (seen.read_trace(reply, cmake)?, Inputs::default());
        for script in &reply.scripts {
            let text = files::read_text(script).unwrap_or_default();
            for rest in text.split("ENV{").skip(1) {
                let mut depth = 1;
                let closes = |c: char| {
                    depth += i32::from(c == '{') - i32::from(c == '}');
                    depth == 0
                };
                match rest.split(closes).next().unwrap_or_default() {
                    pattern if pattern.contains("${") => {
                        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
                        seen.variables.extend(names.filter(|name| may_expand_to(pattern, name)));
                    }
                    name => _ = seen.variables.insert(name.to_owned()),
                }
            }
        }
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        seen.variables.retain(|name| is_name(name) && name != "LD_LIBRARY_PATH" && name != "PATH");
        read.extend(reply.scripts.iter().chain(&flags.files).cloned());
        read.iter().for_each(|path| _ = inputs.add_file(&disk, &files::text(path)));
        seen.inputs.push(Arc::new(inputs));
        Ok(seen)
    }

    /// Goes through the commands of the project's own scripts, and gives the files that they may have read.
    fn read_trace(&mut self, reply: &Reply, cmake: &Invocation) -> Result<BTreeSet<PathBuf>> {
        let mut read = BTreeSet::new();
        let foreign = [&reply.cmake_root, &files::text(&cmake.build_dir.with_file_name(""))]
            .map(|dir| format!("\"file\":{}", json::quote(dir).trim_end_matches('"')));
        for line in files::read_text(&cmake.trace_file)?.lines() {
            // CMake's own find modules search on the project's behalf.
            let is_foreign = foreign.iter().any(|start| line.contains(start));
            if is_foreign && !line.to_lowercase().contains("\"cmd\":\"find_") {
                continue;
            }
            let call = line.parse().unwrap_or(Json::Null);
            let (name, script) = (json::text(&call, "cmd").to_lowercase(), Path::new(json::text(&call, "file")));
            if !READING.contains(&name.as_str()) && !LOOKING.contains(&name.as_str()) {
                continue;
            }
            let args: Vec<&str> = json::items(&call, "args")
                .iter()
                .filter_map(Json::get::<String>)
                .flat_map(|arg| arg.split(';'))
                .collect();
            if name.starts_with("find_") {
                self.variables.extend(search_variables(&name, &args));
            }
            if is_foreign {
                continue;
            }
            let is_glob = name == "file" && args.first().is_some_and(|mode| mode.starts_with("GLOB"));
            // A relative path starts at the folder of the calling CMakeLists.txt, which is one of these.
            let bases = [script.parent().unwrap_or(script), &cmake.source_dir];
            for (arg, path) in
                args.iter().filter(|arg| !arg.is_empty()).flat_map(|arg| bases.map(|base| (arg, base.join(arg))))
            {
                if is_glob && arg.contains(['*', '?']) {
                    let fixed = path
                        .components()
                        .take_while(|part| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']));
                    self.globbed.insert(fixed.collect());
                } else if READING.contains(&name.as_str()) && path.is_file() {
                    read.insert(path);
                } else if arg.contains('/') && arg.len() < 1000 && !arg.contains(['\n', '\0', '$', '^']) {
                    self.looked_at.insert(path);
                }
            }
        }
        Ok(read)
    }

    pub fn watch(&self, cx: &Context) {
        self.inputs.iter().for_each(|inputs| cx.cargo.watch_inputs(inputs));
        self.globbed
            .iter()
            .for_each(|dir| if dir.is_dir() { cx.cargo.watch_tree(dir) } else { cx.cargo.watch_absent(dir) });
        let out_dir = files::real(&cx.env.out_dir().unwrap_or_default());
        for path in &self.looked_at {
            match path.metadata() {
                Ok(found) if found.is_dir() && !out_dir.starts_with(files::real(path)) => cx.cargo.watch_folder(path),
                Ok(found) if found.is_file() => cx.cargo.watch_file(path),
                Ok(_) => {}
                Err(_) => cx.cargo.watch_absent(path),
            }
        }
    }
}

/// The variables that a `find_` command reads.
fn search_variables(command: &str, args: &[&str]) -> Vec<String> {
    let mut names: Vec<String> =
        args.windows(2).filter(|pair| pair[0] == "ENV").map(|pair| pair[1].to_owned()).collect();
    if let Some(package) = args.first().filter(|_| command == "find_package") {
        names.extend([format!("{package}_ROOT"), format!("{}_ROOT", package.to_uppercase()), format!("{package}_DIR")]);
    }
    names
}

/// Whether a name with `${...}` in it, as in `$ENV{${package}_HOME}`, may stand for `name`.
fn may_expand_to(pattern: &str, name: &str) -> bool {
    let (start, end) = (pattern.split("${").next().unwrap_or_default(), pattern.rsplit('}').next().unwrap_or_default());
    start.len() + end.len() > 0 && name.starts_with(start) && name.ends_with(end)
}

/// Every file that a compiler read: Ninja keeps the lists itself, and Make leaves them on disk.
fn depfile_entries(cx: &Context, build_dir: &Path) -> BTreeSet<String> {
    let ninja = cx.env.which("ninja").filter(|_| build_dir.join("build.ninja").is_file());
    let output =
        ninja.and_then(|ninja| Command::new(ninja).args(["-t", "deps"]).in_dir(build_dir).to_std().output().ok());
    let recorded = output.map(|output| files::decode(output.stdout)).unwrap_or_default();
    let texts =
        |pattern| files::matching(build_dir, pattern).into_iter().filter_map(|file| files::read_text(&file).ok());
    let listed = texts("**/*.d").flat_map(|text| depfile::parse(&text));
    // FindCUDA writes its lists as CMake scripts.
    let quoted = texts("**/*.o.depend")
        .flat_map(|text| text.split('"').skip(1).step_by(2).map(String::from).collect::<Vec<_>>());
    let paths =
        recorded.lines().filter_map(|line| line.strip_prefix("    ")).map(String::from).chain(listed).chain(quoted);
    paths.map(|path| files::text(&build_dir.join(files::path(&path)))).collect()
}
