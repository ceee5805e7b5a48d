//! [`CMake`]: cargo drives an existing CMake project.

use super::file_api::{self, Reply};
use super::inputs::{headers, namesakes};
use super::link_line::link;
use super::log::{captured, failure};
use super::toolchain;
use crate::build::outputs;
use crate::build::settings::Decision;
use crate::digest::Digest;
use crate::emit::diagnostics;
use crate::env::Env;
use crate::error::{Error, Result, WHERE_PATHS_START};
use crate::run::scheduler::Limits;
use crate::{Build, files};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Variables that CMake reads when it first configures, and never again.
const FIRST_RUN_VARIABLES: [&str; 7] =
    ["CMAKE", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CPATH"];

/// A CMake project, built with the same toolkit, host compiler and architectures as a [`Build`].
///
/// ```no_run
/// cuda_build::CMake::new("native").define("WITH_FOO", "ON").target("solver").build();
/// ```
#[derive(Clone, Debug)]
pub struct CMake {
    dir: PathBuf,
    targets: Vec<String>,
    defines: Vec<(String, String)>,
    generator: Option<String>,
    settings: Build,
}

impl CMake {
    /// The project whose `CMakeLists.txt` is in `dir`.
    pub fn new(dir: impl AsRef<Path>) -> Self {
        CMake {
            dir: dir.as_ref().to_owned(),
            targets: Vec::new(),
            defines: Vec::new(),
            generator: None,
            settings: Build::new(),
        }
    }

    /// Adds a library target to build and link. With none, all of the project's libraries are.
    pub fn target(&mut self, name: &str) -> &mut Self {
        self.targets.push(name.to_owned());
        self
    }

    /// Sets a CMake variable, as `-D` does.
    pub fn define(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> &mut Self {
        self.defines.push((name.to_owned(), value.as_ref().to_string_lossy().into_owned()));
        self
    }

    /// Sets the generator, such as `Ninja`, for builds that have no `CMAKE_GENERATOR`.
    pub fn generator(&mut self, name: &str) -> &mut Self {
        self.generator = Some(name.to_owned());
        self
    }

    /// As [`Build::archs`].
    pub fn archs(&mut self, list: &str) -> &mut Self {
        self.settings.archs(list);
        self
    }

    /// As [`Build::require`].
    pub fn require(&mut self, requirement: &str) -> &mut Self {
        self.settings.require(requirement);
        self
    }

    /// Builds the targets, links them and all that they need, and gives CMake's build folder.
    ///
    /// On failure it prints one message and ends the build script.
    pub fn build(&self) -> PathBuf {
        Env::exiting(|env| self.run(env))
    }

    /// [`build`](Self::build), returning the error.
    pub fn try_build(&self) -> Result<PathBuf> {
        Env::reporting(|env| self.run(env))
    }

    fn run(&self, env: &Env) -> Result<PathBuf> {
        let source_dir = files::real(&self.dir);
        if !source_dir.join("CMakeLists.txt").is_file() {
            return Err(Error::new(format!("{} has no CMakeLists.txt", self.dir.display())).help(WHERE_PATHS_START));
        }
        let home = env.out_dir()?.join(format!(
            "cmake-{}",
            &Digest::of_list([files::text(&self.dir)].iter().chain(&self.targets)).short()[..8]
        ));
        let build_dir = home.join("build");
        if outputs::only_docs(&self.settings, env) {
            return Ok(build_dir);
        }
        if env.which(env.get("CMAKE").unwrap_or("cmake")).is_none() {
            return Err(Error::new("cmake was not found").help("install CMake 3.22 or newer, or name it in CMAKE"));
        }
        let decision = Decision::new(env, &self.settings, false)?;
        let (mut configured, settings) = self.configuration(env, &decision, &source_dir, &home)?;

        // CMake keeps the compilers, and every variable, that it first saw. Its tools compare only
        // times, so they miss a new header that shadows an old one.
        let (stamp, header_names) = (home.join("settings"), home.join("header-names"));
        let state = |names: &str| format!("{settings} {}", namesakes(&source_dir, &home, names));
        if files::read_text(&stamp).ok() != Some(state(&files::read_text(&header_names).unwrap_or_default())) {
            files::reset_dir(&build_dir)?;
            let _ = std::fs::remove_file(&header_names);
            files::replace(&stamp, state("").as_bytes())?;
        }
        file_api::ask(&build_dir)?;
        let log = captured(&home.join("log"), || drop(configured.config.build()))?
            .map_err(|log| failure(&self.dir, &log, &home.join("log")))?;
        let warnings = diagnostics::split(&log)
            .into_iter()
            .filter(|message| message.lines().next().is_some_and(|line| line.contains(": warning")));
        warnings.for_each(|message| env.cargo.warn_once(&message));

        let reply = Reply::read(&build_dir)?;
        let headers = headers(env, &build_dir);
        crate::toolkit::mixing::check_headers(&decision.toolkit, headers.iter().map(String::as_str))?;
        let names = headers
            .iter()
            .map(|path| files::name(path.as_ref()))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join("\n");
        files::replace(&header_names, names.as_bytes())?;
        files::replace(&stamp, state(&names).as_bytes())?;
        // A project that holds the target folder is watched by its other parts.
        let holds_target = |dir: &PathBuf| files::real(&home).starts_with(dir);
        let is_part = |path: &PathBuf| path.is_dir() && !holds_target(path) && !files::name(path).starts_with('.');
        let whole = if holds_target(&source_dir) {
            files::list(&source_dir).into_iter().filter(is_part).collect()
        } else {
            vec![source_dir.clone()]
        };
        reply
            .inputs
            .iter()
            .cloned()
            .chain(headers.iter().map(PathBuf::from))
            .chain(whole)
            .filter(|path| path.exists())
            .for_each(|path| env.cargo.watch(path));
        link(env, &decision, &build_dir, &reply.link_line)?;
        Ok(build_dir)
    }

    /// The cmake crate's settings, and a digest of all that went into them.
    fn configuration(
        &self,
        env: &Env,
        decision: &Decision,
        source_dir: &Path,
        home: &Path,
    ) -> Result<(Configured, Digest)> {
        let (toolkit, host) = (&decision.toolkit, decision.host()?);
        let given = |name: &str| self.defines.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str());
        // The user's own files come first, so that they have the last word on cached variables.
        let include = |file: Option<&str>| {
            file.map(|file| format!("include({})\n", toolchain::quoted(&files::text(&files::absolute(file.as_ref())))))
                .unwrap_or_default()
        };
        let toolchain_text = include(given("CMAKE_TOOLCHAIN_FILE").or(env.get("CMAKE_TOOLCHAIN_FILE")))
            + &toolchain::text(env, decision, home)?;
        let (toolchain_file, injected) = (home.join("toolchain.cmake"), home.join("inject.cmake"));
        files::update(&toolchain_file, toolchain_text.as_bytes())?;
        files::update(&injected, (include(given("CMAKE_PROJECT_INCLUDE")) + include_str!("inject.cmake")).as_bytes())?;

        let installed = env
            .peek("CARGO_CUDA")
            .map(PathBuf::from)
            .or_else(|| env.which("cargo-cuda"))
            .map(|path| vec![files::text(&path)]);
        let launcher =
            Some(decision.options.launcher.clone()).filter(|words| !words.is_empty()).or(installed).unwrap_or_default();
        let mut defines = vec![
            ("CMAKE_CUDA_COMPILER_LAUNCHER".to_owned(), launcher.join(";")),
            ("CUDA_BUILD_TARGETS".to_owned(), self.targets.join(";")),
        ];
        defines.extend(self.defines.iter().cloned());
        defines.extend(
            [("CMAKE_TOOLCHAIN_FILE", &toolchain_file), ("CMAKE_PROJECT_INCLUDE", &injected)]
                .map(|(name, file)| (name.to_owned(), files::text(file))),
        );
        // Make shares cargo's jobserver. Visual Studio's generator would not take our compiler.
        let default = if env.which("make").is_some() && !env.target().is_msvc() { "Unix Makefiles" } else { "Ninja" };
        let generator = env.get("CMAKE_GENERATOR").or(self.generator.as_deref()).unwrap_or(default);

        let mut config = cmake::Config::new(source_dir);
        config
            .out_dir(home)
            .generator(generator)
            .profile(given("CMAKE_BUILD_TYPE").unwrap_or("Release"))
            .build_target("cuda_build_link")
            .pic(true);
        let mut compiler = cc::Build::new();
        compiler.compiler(&host.path);
        config.init_cxx_cfg(compiler);
        host.library_flags.iter().fold(&mut config, |config, flag| config.cxxflag(flag));
        defines.iter().fold(&mut config, |config, (name, value)| config.define(name, value));
        // nvcc's variables arrive as CUDAFLAGS, without any second -ccbin.
        let mut flags: Vec<String> = decision
            .options
            .host_flags
            .iter()
            .map(|flag| format!("-Xcompiler={flag}"))
            .chain(decision.options.flags.iter().cloned())
            .collect();
        let options = &decision.options;
        flags.extend((options.std != crate::build::settings::DEFAULT_STD).then(|| format!("-std={}", options.std)));
        flags.extend(
            [(options.rdc, "-rdc=true"), (options.lto, "-dlto")]
                .iter()
                .filter(|(given, _)| *given)
                .map(|(_, flag)| flag.to_string()),
        );
        flags.iter_mut().for_each(|flag| *flag = shlex::try_quote(flag).map_or(String::new(), String::from));
        config
            .env("CUDAFLAGS", flags.join(" "))
            .env("CUDAHOSTCXX", &host.path)
            .env("LC_ALL", "C")
            .env("NVCC_PREPEND_FLAGS", "")
            .env("NVCC_APPEND_FLAGS", "");

        // Ninja cannot join cargo's jobserver, so it gets as many jobs as there are tokens to be had now.
        let limits = Limits::of(env);
        let mut tokens = Vec::new();
        if let Some(jobserver) = limits.jobserver.filter(|_| generator.contains("Ninja")) {
            tokens.extend((1..limits.jobs).map_while(|_| jobserver.try_acquire().ok().flatten()));
            config.build_arg(format!("-j{}", tokens.len() + 1));
        }
        let variables = FIRST_RUN_VARIABLES.map(|name| env.get(name).unwrap_or_default());
        // The launcher changes no output, and comes and goes with `cargo cuda`.
        let settings = format!(
            "{} {} {generator} {toolchain_text} {:?} {flags:?} {variables:?}",
            toolkit.identity,
            host.identity,
            &defines[1..]
        );
        Ok((Configured { config, _tokens: tokens }, Digest::of(settings)))
    }
}

struct Configured {
    config: cmake::Config,
    _tokens: Vec<jobserver::Acquired>,
}
