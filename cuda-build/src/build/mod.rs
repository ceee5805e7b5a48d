//! [`Build`]: what the user asks for.

mod jobs;
pub(crate) mod names;
pub(crate) mod optional;
pub(crate) mod outputs;
mod prebuilt;
mod some_files;
mod sources;

#[cfg(feature = "tool")]
pub use prebuilt::VARIABLE as PREBUILT_VARIABLE;

use crate::arch::Arch;
use crate::context::Context;
use crate::decision::archs::Archs;
use crate::decision::{Decision, Purpose};
use crate::error::Result;
use crate::files;
use crate::settings::{self, Compiler, PassTarget, Settings};
use crate::toolkit::library::Library;
use crate::toolkit::search;
use some_files::Addition;
use std::path::{Path, PathBuf};

/// CUDA sources and how to build them.
///
/// ```no_run
/// cuda_build::Build::new()
///     .glob("cuda/**/*.cu")
///     .exclude("*_test.cu")
///     .include("cuda/include")
///     .define("TILE", "32")
///     .compile("kernels");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Build {
    files: Vec<PathBuf>,
    globs: Vec<String>,
    excludes: Vec<String>,
    /// A pattern, and the architectures that its files are limited to.
    limits: Vec<(String, String)>,
    /// A pattern, and what its files get beside the build's settings.
    additions: Vec<(String, Addition)>,
    exports: Vec<PathBuf>,
    is_optional: bool,
    /// The folder of the packs.
    prebuilt: Option<PathBuf>,
    pub(crate) settings: Settings,
}

impl Build {
    /// A build with no sources.
    pub fn new() -> Self {
        Build::default()
    }

    /// Adds a source: `.cu`, or for [`compile`](Self::compile) also `.c`, `.cc`, `.cpp` or `.cxx`.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.files([path])
    }

    /// Adds sources.
    pub fn files<P: AsRef<Path>>(&mut self, paths: impl IntoIterator<Item = P>) -> &mut Self {
        self.files.extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self
    }

    /// Adds the sources that match a pattern such as `kernels/**/*.cu`, now and in later builds.
    pub fn glob(&mut self, pattern: impl AsRef<Path>) -> &mut Self {
        self.globs.push(files::text(pattern.as_ref()));
        self
    }

    /// Leaves out the sources whose path or file name matches a pattern.
    pub fn exclude(&mut self, pattern: impl AsRef<Path>) -> &mut Self {
        self.excludes.push(files::text(pattern.as_ref()));
        self
    }

    /// Adds a folder to search for headers.
    pub fn include(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.settings.includes.push(files::text(dir.as_ref()));
        self
    }

    /// Defines a macro, with a value or with `None`.
    ///
    /// ```
    /// cuda_build::Build::new().define("TILE", "32").define("NDEBUG", None);
    /// ```
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.settings.defines.push(settings::definition(name, value.into()));
        self
    }

    /// Sets the C++ standard; `c++17` by default.
    pub fn std(&mut self, standard: &str) -> &mut Self {
        self.settings.std = standard.to_owned();
        self
    }

    /// Passes one argument to the CUDA compiler. One that cannot take effect is an error when the build runs.
    ///
    /// ```
    /// cuda_build::Build::new().flag("--use_fast_math").flag("-Xptxas").flag("-v");
    /// ```
    pub fn flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.settings.flags.push(flag.as_ref().to_owned());
        self
    }

    /// Passes one argument to the host compiler. A library that it implies, as `-fopenmp` does, is linked too.
    pub fn host_flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.settings.host_flags.push(flag.as_ref().to_owned());
        self
    }

    /// Sets the architectures, such as `"80;90a"`, for builds whose environment names none.
    pub fn archs(&mut self, list: &str) -> &mut Self {
        self.settings.archs = Some(list.to_owned());
        self
    }

    /// Builds the sources that match `pattern` only for some of the chosen architectures.
    ///
    /// `"80+"` keeps 80 and later. `"90a"` keeps 90 alone, and builds it as `sm_90a`. A source with
    /// no architecture left is not built. For one that is, Rust gets a cfg such as `cuda_module = "gemm_bf16"`.
    ///
    /// ```
    /// cuda_build::Build::new().glob("cuda/*.cu").limit_archs("*_bf16.cu", "80+");
    /// ```
    pub fn limit_archs(&mut self, pattern: impl AsRef<Path>, archs: &str) -> &mut Self {
        self.limits.push((files::text(pattern.as_ref()), archs.to_owned()));
        self
    }

    /// The architectures that this build will be for, in rising order. [`Arch`] has an example.
    ///
    /// # Errors
    ///
    /// If there is no toolkit, or it cannot build for an architecture that is asked for.
    pub fn chosen_archs(&self) -> Result<Vec<Arch>> {
        Context::reporting(|cx| match self.settings.compiler {
            // Only clang has architectures of its own, and choosing a compiler takes time.
            Compiler::Clang => Ok(Decision::new(cx, &self.settings, Purpose::Image)?.archs.list),
            _ => {
                let toolkit = search::find(cx, self.settings.requirement.as_deref())?;
                Ok(Archs::choose(cx, &toolkit, self.settings.archs.as_deref())?.list)
            }
        })
    }

    /// Accepts only a toolkit that meets a semver requirement such as `">=12.4"`.
    pub fn require(&mut self, requirement: &str) -> &mut Self {
        self.settings.requirement = Some(requirement.to_owned());
        self
    }

    /// Builds relocatable device code and links it, so that device code can cross files.
    pub fn rdc(&mut self, enabled: bool) -> &mut Self {
        self.settings.rdc = enabled;
        self
    }

    /// Optimises device code across files when it is linked. Implies [`rdc`](Self::rdc).
    pub fn lto(&mut self, enabled: bool) -> &mut Self {
        self.settings.lto = enabled;
        self
    }

    /// Trades the speed of device code for a faster build (`-Ofc max`; CUDA 12.9 and later).
    pub fn fast_compile(&mut self, enabled: bool) -> &mut Self {
        self.settings.fast_compile = enabled;
        self
    }

    /// Optimises each file's kernels on up to `threads` threads, which cargo's job count does not
    /// include (`--split-compile`; CUDA 12.1 and later). It can change the device code.
    pub fn split_compile(&mut self, threads: u32) -> &mut Self {
        self.settings.split_compile = Some(threads);
        self
    }

    /// Compresses all device code as tightly as the toolkit can, or none of it. By default nvcc compresses only PTX.
    ///
    /// From CUDA 12.8 on, compressed code needs a driver for CUDA 12.4 or later.
    pub fn compress(&mut self, enabled: bool) -> &mut Self {
        self.settings.compress = Some(enabled);
        self
    }

    /// Chooses the CUDA compiler; nvcc by default.
    pub fn compiler(&mut self, compiler: Compiler) -> &mut Self {
        self.settings.compiler = compiler;
        self
    }

    /// Runs an LLVM pass plugin over all the code that clang compiles.
    pub fn pass_plugin(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.pass_plugin_for(path, PassTarget::Both)
    }

    /// Runs an LLVM pass plugin over one side.
    pub fn pass_plugin_for(&mut self, path: impl AsRef<Path>, target: PassTarget) -> &mut Self {
        self.settings.plugins.push((path.as_ref().to_owned(), target));
        self
    }

    /// Finds a CUDA library and makes its headers visible; [`compile`](Self::compile) also links it.
    pub fn link(&mut self, library: Library) -> &mut Self {
        self.settings.libraries.push(library);
        self
    }

    /// Links the shared CUDA runtime in place of the static one. The program then needs `libcudart` to start.
    pub fn shared_runtime(&mut self, enabled: bool) -> &mut Self {
        self.settings.shared_runtime = enabled;
        self
    }

    /// With no toolkit, builds nothing and says so. `cfg(cuda)` is set if every optional output of the script was made.
    ///
    /// A broken toolkit or a fault in a source is still an error. `CUDA_BUILD_OPTIONAL` can be `require` or `skip`.
    pub fn optional(&mut self, enabled: bool) -> &mut Self {
        self.is_optional = enabled;
        self
    }

    /// Has [`embed`](Self::embed) use what `cargo cuda pack` wrote into `dir`, which needs no toolkit. If the sources or
    /// the settings have changed since, or an architecture is missing, it compiles as usual.
    ///
    /// ```no_run
    /// cuda_build::Build::new().glob("kernels/*.cu").prebuilt("prebuilt").embed("kernels");
    /// ```
    pub fn prebuilt(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.prebuilt = Some(dir.as_ref().to_owned());
        self
    }

    /// Searches `dir` for headers, and offers it to dependent crates. Needs `links` in `Cargo.toml`.
    pub fn export_include(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.exports.push(dir.as_ref().to_owned());
        self.include(dir)
    }

    /// Searches the folders offered by the dependency that has this `links` value.
    ///
    /// ```
    /// // The dependency has links = "my-kernels", and calls export_include("include").
    /// cuda_build::Build::new().include_from("my-kernels");
    /// ```
    pub fn include_from(&mut self, links: &str) -> &mut Self {
        self.settings.imports.push(links.to_owned());
        self
    }

    /// Has [`embed`](Self::embed) also give each file's PTX text, as `PTX`.
    pub fn ptx(&mut self, enabled: bool) -> &mut Self {
        self.settings.ptx = enabled;
        self
    }

    /// Has [`embed`](Self::embed) also generate typed cudarc launchers. Needs the feature `launchers`.
    pub fn launchers(&mut self, enabled: bool) -> &mut Self {
        self.settings.launchers = enabled;
        self
    }

    /// Builds the static library `name`, and links it into the crate with all that it needs.
    ///
    /// On failure it prints one message and ends the build script.
    pub fn compile(&self, name: &str) {
        Context::exiting(|cx| outputs::compile(self, cx, name));
    }

    /// [`compile`](Self::compile), returning the error.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NoToolkit`](crate::ErrorKind::NoToolkit) on a machine without CUDA, and
    /// [`ErrorKind::Compile`](crate::ErrorKind::Compile) for a fault in a source. Using a name twice is an error too.
    pub fn try_compile(&self, name: &str) -> Result<()> {
        Context::reporting(|cx| outputs::compile(self, cx, name))
    }

    /// Builds a fatbin for each source, and writes `$OUT_DIR/{name}.rs` with a module for each.
    ///
    /// On failure it prints one message and ends the build script.
    ///
    /// ```no_run
    /// // The crate then has: include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
    /// cuda_build::Build::new().glob("kernels/*.cu").embed("kernels");
    /// ```
    pub fn embed(&self, name: &str) {
        Context::exiting(|cx| outputs::embed(self, cx, name));
    }

    /// [`embed`](Self::embed), returning the error.
    ///
    /// # Errors
    ///
    /// As for [`try_compile`](Self::try_compile).
    pub fn try_embed(&self, name: &str) -> Result<()> {
        Context::reporting(|cx| outputs::embed(self, cx, name))
    }
}
