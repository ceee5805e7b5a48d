//! [`CMake`]: cargo drives an existing CMake project.

use super::file_api::{self, Reply};
use super::inputs::Observations;
use super::invocation::{Invocation, Request};
use super::{log, state};
use crate::build::outputs;
use crate::context::Context;
use crate::decision::{Decision, Purpose};
use crate::emit::link::Linker;
use crate::emit::link_line;
use crate::error::{Error, ErrorKind, Result, WHERE_PATHS_START};
use crate::flags::{gnu, nvcc};
use crate::run::last_build;
use crate::settings::Settings;
use crate::toolkit::mixing;
use crate::{cache, files, package};
use engine::{Digest, Output, Store};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A CMake project, built with the same toolkit, host compiler and architectures as a [`Build`](crate::Build).
///
/// ```no_run
/// cuda_build::CMake::new("native").define("WITH_FOO", "ON").target("solver").build();
/// ```
#[derive(Clone, Debug)]
pub struct CMake {
    dir: PathBuf,
    request: Request,
    settings: Settings,
}

impl CMake {
    /// The project whose `CMakeLists.txt` is in `dir`.
    pub fn new(dir: impl AsRef<Path>) -> Self {
        CMake { dir: dir.as_ref().to_owned(), request: Request::default(), settings: Settings::default() }
    }

    /// Adds a library target to build and link. With none, all of the project's libraries are.
    pub fn target(&mut self, name: &str) -> &mut Self {
        self.request.targets.push(name.to_owned());
        self
    }

    /// Sets a CMake variable, as `-D` does.
    pub fn define(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> &mut Self {
        self.request.defines.push((name.to_owned(), value.as_ref().to_string_lossy().into_owned()));
        self
    }

    /// Sets the generator, such as `Ninja`, for builds that have no `CMAKE_GENERATOR`.
    pub fn generator(&mut self, name: &str) -> &mut Self {
        self.request.generator = Some(name.to_owned());
        self
    }

    /// As [`Build::archs`](crate::Build::archs).
    pub fn archs(&mut self, list: &str) -> &mut Self {
        self.settings.archs = Some(list.to_owned());
        self
    }

    /// As [`Build::require`](crate::Build::require).
    pub fn require(&mut self, requirement: &str) -> &mut Self {
        self.settings.requirement = Some(requirement.to_owned());
        self
    }

    /// Builds the targets, links them and all that they need, and gives CMake's build folder.
    ///
    /// On failure it prints one message and ends the build script.
    pub fn build(&self) -> PathBuf {
        Context::exiting(|cx| self.run(cx))
    }

    /// [`build`](Self::build), returning the error.
    ///
    /// # Errors
    ///
    /// As for [`Build::try_compile`](crate::Build::try_compile), and [`ErrorKind::Tool`] if there is no CMake.
    pub fn try_build(&self) -> Result<PathBuf> {
        Context::reporting(|cx| self.run(cx))
    }

    fn run(&self, cx: &Context) -> Result<PathBuf> {
        let source_dir = files::real(&self.dir);
        if !source_dir.join("CMakeLists.txt").is_file() {
            let summary = format!("{} has no CMakeLists.txt", self.dir.display());
            return Err(Error::new(ErrorKind::InvalidSetting, summary).help(WHERE_PATHS_START));
        }
        let id = Digest::of_list([files::text(&self.dir)].iter().chain(&self.request.targets));
        let home = cx.env.out_dir()?.join(format!("cmake-{}", &id.short()[..8]));
        let build_dir = home.join("build");
        if outputs::only_docs(&self.settings, cx) {
            return Ok(build_dir);
        }
        let program = cx.env.which(cx.env.for_target("CMAKE").unwrap_or("cmake")).ok_or_else(|| {
            Error::new(ErrorKind::Tool, "cmake was not found").help("install CMake 3.22 or newer, or name it in CMAKE")
        })?;
        let decision = Decision::new(cx, &self.settings, Purpose::Library)?;
        decision.archs.warn_if_guessed(cx);
        let cmake = Invocation::new(cx, &decision, &self.request, &program, &source_dir, &home)?;
        let check = |stage: &str, output: Output| {
            let file = home.join(format!("{stage}.log"));
            files::write(&file, output.text().as_bytes())?;
            let summary = format!("CMake cannot {stage} {}", self.dir.display());
            if output.status.success() {
                Ok(output)
            } else {
                Err(log::failure(&decision.toolkit, &summary, &output.text(), &file))
            }
        };

        let started = engine::next_tick(&home);
        state::prepare(cx, &home, &build_dir, cmake.identity)?;
        file_api::ask(&build_dir)?;
        check("configure", cmake.configure(cx)?)?;
        let reply = Reply::read(&build_dir)?;
        check_architectures(&decision, &self.request, &reply)?;
        let output = cmake.build(cx)?;
        // Also after a failure, so that a typo does not cost the objects that were built.
        let seen = Observations::of(cx, &decision, &reply, &cmake)?;
        state::save(cx, &home, cmake.identity, &seen, started)?;
        log::messages(&check("build", output)?.text()).for_each(|message| cx.cargo.pass_on(&message));

        mixing::check_headers(&decision.toolkit, seen.listed.iter().map(String::as_str))?;
        cx.cargo.watch_tree(&self.dir);
        seen.watch(cx);
        record_objects(cx, &home, &source_dir, &build_dir, started)?;
        link(cx, &decision, &reply, &build_dir).map(|()| build_dir)
    }
}

/// Leaves the CUDA objects for `cargo cuda kernels`. Only those that were built since `started` are read.
fn record_objects(cx: &Context, home: &Path, source_dir: &Path, build_dir: &Path, started: SystemTime) -> Result<()> {
    let (store, name) = (cache::open(&cx.env)?, files::name(home));
    let (known, mut products) = (last_build::products(&store, &name), Vec::new());
    for object in ["o", "obj"].iter().flat_map(|ending| files::matching(build_dir, &format!("**/*.cu.{ending}"))) {
        // CMake keeps DIR/SOURCE in DIR/CMakeFiles/TARGET.dir/SOURCE.o.
        let path = files::text(&object.strip_prefix(build_dir).unwrap_or(&object).with_extension(""));
        let Some((dir, (target, source))) =
            path.split_once("CMakeFiles/").and_then(|(dir, rest)| Some((dir, rest.split_once(".dir/")?)))
        else {
            continue;
        };
        let label = engine::label(&package::portable(cx, &source_dir.join(dir).join(source)), target);
        let is_old = object.metadata().and_then(|file| file.modified()).is_ok_and(|time| time < started);
        let same = known.iter().find(|product| is_old && product.label == label).map(|product| product.blob);
        let blob = same.map_or_else(|| files::read(&object).map(|bytes| store.put_blob(&bytes)), Ok)?;
        products.push(last_build::Product { label, blob, is_linked: false });
    }
    last_build::record(&cx.env, &store, &name, false, products, None);
    Ok(())
}

/// Refuses a target that the project builds for none of the architectures that the user named.
fn check_architectures(decision: &Decision, request: &Request, reply: &Reply) -> Result<()> {
    let (archs, options) = (&decision.archs, nvcc::Options::new(&decision.toolkit.help));
    let applies = archs.is_explicit && request.define("CMAKE_CUDA_ARCHITECTURES").is_none();
    for group in reply.groups.iter().filter(|group| applies && group.is_cuda && group.target != "cuda_build_link") {
        let tokens = options.tokens(group.flags.clone());
        let values = tokens.iter().filter(|token| token.role == nvcc::Role::Refused(nvcc::ARCHITECTURE));
        let built: Vec<u64> = values.flat_map(|token| files::numbers(&token.value)).collect();
        if let Some(first) =
            built.first().filter(|_| !archs.list.iter().any(|arch| built.contains(&arch.number().into())))
        {
            let wanted = archs.list.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
            let summary = format!(
                "the CMake target {} is built for sm_{first}, and not for {wanted} ({})",
                group.target, archs.reason
            );
            return Err(Error::new(ErrorKind::UnsupportedArch, summary).help(format!(
                "remove the target's own architectures from CMakeLists.txt, or add {first} to the list"
            )));
        }
    }
    Ok(())
}

fn link(cx: &Context, decision: &Decision, reply: &Reply, build_dir: &Path) -> Result<()> {
    let (linker, host) = (Linker::new(cx, &decision.toolkit)?, decision.host()?);
    let compile_flags = reply.groups.iter().filter(|group| !group.is_cuda).flat_map(|group| &group.flags);
    let flags = gnu::parse(
        reply.general_link_flags.iter().chain(&reply.link_line).chain(compile_flags).cloned().collect(),
        false,
    );
    let mut line = link_line::implied_by(host, flags.iter().chain(&decision.options.flags.host));
    line.extend(reply.general_link_flags.iter().filter(|flag| flag.starts_with("-L")).cloned());
    for word in reply.link_line.iter().chain(&decision.options.flags.link) {
        // It holds what the later archives need of the device link.
        match files::name(word.as_ref()).contains("cuda_build_link.") {
            true => line.extend(["-Wl,--push-state,--whole-archive", word, "-Wl,--pop-state"].map(String::from)),
            false => line.push(word.clone()),
        }
    }
    link_line::link(&linker, build_dir, &line)?;
    linker.cxx_runtime(host, &decision.options.flags)
}
