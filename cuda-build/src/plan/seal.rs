//! Completes a draft: gives its actions their environment, and decides which of the cache's shortcuts are safe.

use super::hooks::CompilerHooks;
use super::{Draft, Plan, Planner, variables};
use crate::arch::{self, Arch};
use crate::error::Result;
use crate::flags::{Effect, Flag, gnu};
use crate::host::{Family, identify};
use crate::toolkit::mixing;
use crate::tracking::search::IncludePath;
use crate::{files, process, revision};
use engine::{Action, Arg, Digest, Fact, Recipe, Reuse, Tool};
use std::path::PathBuf;
use std::sync::Arc;

impl Planner<'_> {
    pub(super) fn seal(&self, mut draft: Draft, product: &str, archs: &[Arch]) -> Result<Plan> {
        let (flags, variables) = (&self.options.flags, variables::values(self.cx, self.toolkit, self.host));
        let mut include_path = self.include_path()?;
        draft.folders.iter().for_each(|dir| include_path.add_folder(dir));
        draft.system_folders.iter().for_each(|dir| include_path.add_system_folder(&files::text(dir)));
        draft.forced.iter().for_each(|header| include_path.add_forced(header));
        include_path.own_folders().try_for_each(|dir| mixing::check_folder(self.toolkit, &files::path(dir)))?;

        // What a flag of unknown effect reaches is built every time. A host flag reaches only the host compiler.
        let is_unknown = |flag: &&Flag| flag.effect == Effect::Unknown;
        let (for_device, for_host) = (flags.device.iter().find(is_unknown), self.all_host_flags().find(is_unknown));
        for action in &mut draft.actions {
            let is_host = |program: &PathBuf| {
                self.host.is_some_and(|host| files::program_name(&host.path) == files::program_name(program))
            };
            let reaches_host =
                matches!(&action.tool, Tool::Program(path) if is_host(path) || path == self.toolkit.nvcc());
            if flags.keeps_files || for_device.is_some() || (for_host.is_some() && reaches_host) {
                action.reuse = Reuse::Never;
            }
            self.set_environment(action, &variables);
        }
        let unknown =
            for_device.or(for_host).map(|flag| format!("the effect of `{}` is not known", flag.words.join(" ")));
        let doubt = unknown.or_else(|| flags.keeps_files.then(|| "its intermediate files are wanted".to_owned()));

        let ignores_positions =
            self.all_flags().all(|flag| !matches!(flag.effect, Effect::Positions | Effect::Unknown))
                && !variables.iter().any(|(name, _)| variables::adds_flags(name))
                && !draft.actions.iter().any(has_debug_option);
        let (mut tools, by_kernel) =
            (self.tool_facts(&draft, &variables, &include_path, ignores_positions), self.by_kernel()?);
        tools.push(("compiling by kernel", format!("{by_kernel:?}")));
        tools.push(("the use of sccache", super::launcher::is_sccache(&self.options.launcher).to_string()));
        let words = self.all_flags().flat_map(|flag| &flag.words).chain([&flags.std]);
        let settings = vec![
            ("the architectures", arch::code_names(archs).join(" ")),
            ("the defines", self.options.defines.join(" ")),
            ("the include folders", self.options.includes.join(" ")),
            ("the flags", words.cloned().collect::<Vec<_>>().join(" ")),
        ];
        let hooks = Arc::new(CompilerHooks {
            toolkit: self.toolkit.clone(),
            include_path,
            preprocessed: draft.preprocessed,
            ignores_positions,
            uses_shell: draft.uses_shell,
            is_msvc: self.host.is_some_and(|host| host.family == Family::Msvc),
            fingerprints: Default::default(),
        });
        self.mark_portable(&mut draft.actions, &variables);
        self.add_drivers(&mut draft.actions, &hooks, by_kernel)?;
        let mut recipe = Recipe::new(draft.actions, hooks, tools, settings);
        let keeps_files = doubt.is_some();
        recipe.doubt = doubt;
        let product = product.to_owned();
        Ok(Plan { recipe: Arc::new(recipe), links: draft.links, product, ptx: None, launchers: None, keeps_files })
    }

    fn all_flags(&self) -> impl Iterator<Item = &Flag> {
        self.options.flags.device.iter().chain(self.all_host_flags())
    }

    /// Where the compilers look for headers.
    pub(crate) fn include_path(&self) -> Result<IncludePath> {
        let mut path = IncludePath::default();
        self.toolkit.include_dirs().iter().for_each(|dir| path.add_system_folder(&files::text(dir)));
        self.host.iter().flat_map(|host| &host.system_includes).for_each(|dir| path.add_system_folder(dir));
        self.options.includes.iter().for_each(|dir| path.add_folder(dir));
        self.options.defines.iter().for_each(|define| path.add_define(define));
        self.all_flags().for_each(|flag| path.add_flag(flag));
        for dirs in variables::INCLUDE_PATHS.iter().filter_map(|name| self.cx.env.peek(name)) {
            std::env::split_paths(dirs).for_each(|dir| path.add_folder(&files::text(&dir)));
        }
        for name in variables::INCLUDE_FLAGS {
            gnu::parse(self.cx.env.words(name)?, false).iter().for_each(|flag| path.add_flag(flag));
        }
        if let Some(host) = self.host.filter(|host| host.family == Family::Msvc) {
            path.searches_includers = true;
            let listed = host.env.iter().filter(|(name, _)| name == "INCLUDE").map(|(_, dirs)| dirs.as_str());
            let dirs = listed.chain(self.cx.env.peek("EXTERNAL_INCLUDE")).flat_map(|dirs| dirs.split(';'));
            dirs.for_each(|dir| path.add_folder(&files::text(&files::real(dir.as_ref()))));
            for name in ["CL", "_CL_"] {
                gnu::parse(self.cx.env.words(name)?, true).iter().for_each(|flag| path.add_flag(flag));
            }
        }
        let is_unknown = |flag: &Flag| flag.effect == Effect::Unknown;
        if let Some(host) = self.host.filter(|host| host.family != Family::Msvc && self.all_flags().any(is_unknown)) {
            let is_clang = self.options.compiler == crate::settings::Compiler::Clang;
            let own = self.options.flags.device.iter().filter(|_| is_clang);
            let words: Vec<String> = own.chain(self.all_host_flags()).flat_map(|flag| flag.words.clone()).collect();
            identify::include_path(host, &words).iter().for_each(|dir| path.add_folder(dir));
        }
        Ok(path)
    }

    /// What the planner set itself comes last, and so wins.
    fn set_environment(&self, action: &mut Action, variables: &[(String, String)]) {
        let has_wrapper = self.toolkit.wrapper.is_some() || self.host.is_some_and(|host| host.wrapper.is_some());
        // Windows programs need SystemRoot and more, just to start.
        action.inherits_env |= has_wrapper || cfg!(windows);
        let mut env: Vec<(String, Arg)> = variables.iter().map(|(name, value)| (name.clone(), value.into())).collect();
        for name in variables::UNKEYED {
            env.extend(self.cx.env.peek(name).map(|value| (name.to_owned(), Arg::Unkeyed(value.to_owned()))));
        }
        for (name, value) in self.host.iter().flat_map(|host| &host.env) {
            // Its headers are in its identity.
            env.push((name.clone(), Arg::Unkeyed(value.clone())));
        }
        env.push((process::TEMP_VARIABLE.to_owned(), Arg::WorkDir));
        // An empty value removes a variable.
        env.extend(process::DEPFILE_VARIABLES.map(|name| (name.to_owned(), "".into())));
        // A small file's ptxas spends a tenth of its time on page faults, which huge pages spare it.
        if matches!(&action.tool, Tool::Program(path) if path.ends_with("ptxas")) {
            let tunables = self.cx.env.peek("GLIBC_TUNABLES").unwrap_or("glibc.malloc.hugetlb=1");
            env.push(("GLIBC_TUNABLES".to_owned(), Arg::Unkeyed(tunables.to_owned())));
        }
        env.append(&mut action.env);
        action.env = env;
    }

    /// What every action depends on, besides its command and its input files.
    fn tool_facts(
        &self,
        draft: &Draft,
        variables: &[(String, String)],
        include_path: &IncludePath,
        ignores_positions: bool,
    ) -> Vec<Fact> {
        let plugins = self.options.plugins.iter().map(|(path, _)| path);
        let of_flags = self.options.flags.files.iter().chain(self.host.iter().flat_map(|host| &host.flag_files));
        let mut digests = Vec::new();
        for path in of_flags.chain(plugins) {
            self.cx.cargo.watch_file(path);
            digests.push(Digest::of(std::fs::read(path).unwrap_or_default()));
        }
        for path in &draft.tools {
            self.cx.cargo.watch_file(path);
            digests.push(Digest::of_tool(path));
        }
        digests.extend(self.all_flags().any(|flag| flag.values == ["native"]).then(processor_features));
        // Debug information holds absolute paths, and MSVC names headers by theirs, so other checkouts cannot share it.
        let is_portable = ignores_positions && self.host.is_none_or(|host| host.family != Family::Msvc);
        let folder = if is_portable { String::new() } else { files::text(&files::absolute(".".as_ref())) };
        let host = self.host.map(|host| format!("{host} {}", host.identity.short()));
        vec![
            ("cuda-build", revision::of_this_code().to_owned()),
            ("the toolkit", format!("CUDA {} {}", self.toolkit.version(), self.toolkit.identity.short())),
            ("the host compiler", host.unwrap_or_default()),
            ("the compiler's variables", variables.iter().map(|(name, value)| format!("{name}={value};")).collect()),
            ("a plugin, library or file of flags", Digest::of_list(digests.iter().map(Digest::to_string)).to_string()),
            ("the links on the include path", include_path.links().join(", ")),
            ("the folder", folder),
        ]
    }
}

/// Whether a command asks for debug information. A wrapper of nvcc, its profile or `-Xptxas` can add that.
pub(super) fn has_debug_option(action: &Action) -> bool {
    let args = action.args.iter().filter(|_| !action.quiet).filter_map(Arg::text);
    let options = ["-g", "-G", "--debug", "--device-debug", "-lineinfo", "--generate-line-info", "-generate-line-info"];
    args.flat_map(|arg| arg.split([',', '=', ' '])).any(|word| options.contains(&word))
}

/// What `-march=native` depends on, for a cache in a home folder that several machines share.
fn processor_features() -> Digest {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    Digest::of_list(
        info.lines()
            .take_while(|line| !line.is_empty())
            .filter(|line| ["flags", "Features", "model"].iter().any(|name| line.starts_with(name))),
    )
}
