//! The decision that everything else reads: the build script's settings joined with the environment.

use super::{Build, sources::portable};
use crate::arch::Archs;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::host::{Host, Trust};
use crate::plan::{Options, Planner};
use crate::toolkit::library::Located;
use crate::toolkit::search;
use crate::{Compiler, PassTarget, Toolkit, files};

pub(crate) const DEFAULT_STD: &str = "c++17";

/// The toolkit, host compiler and architectures of a build.
pub struct Decision {
    /// The toolkit.
    pub toolkit: Toolkit,
    /// The host compiler; NVRTC needs none.
    pub host: Option<Host>,
    /// The architectures.
    pub archs: Archs,
    pub(crate) options: Options,
    pub(crate) libraries: Vec<Located>,
}

impl Decision {
    /// The decision for a build with no settings of its own.
    pub fn plain(env: &Env) -> Result<Self> {
        Decision::new(env, &Build::new(), false)
    }

    pub(crate) fn new(env: &Env, build: &Build, image: bool) -> Result<Self> {
        Decision::trusting(env, build, image, Trust::Findings)
    }

    /// Decides, and does `work`, which must run the proof of a presumed host compiler beside its jobs.
    /// So a first build does not wait for the proof, and ends as if it had.
    pub(crate) fn with<T>(
        env: &Env,
        build: &Build,
        image: bool,
        work: impl Fn(&Decision) -> Result<T>,
    ) -> Result<(Decision, T)> {
        // clang decides the architectures, so it is proved first.
        let trust = if build.options.compiler == Compiler::Nvcc { Trust::Untried } else { Trust::Findings };
        let first = Decision::trusting(env, build, image, trust)?;
        let (error, presumed) = match (work(&first), &first.host) {
            (Err(error), Some(host)) if host.is_presumed => (error, host),
            (outcome, _) => return Ok((first, outcome?)),
        };
        let second = Decision::new(env, build, image)?;
        if second.host()?.identity == presumed.identity {
            return Err(error);
        }
        work(&second).map(|done| (second, done))
    }

    fn trusting(env: &Env, build: &Build, image: bool, trust: Trust) -> Result<Self> {
        let (mut toolkit, libraries) = toolkit_and_libraries(env, build)?;
        let (mut options, ccbin) = options(env, build, &toolkit, &libraries)?;
        options.image = image;
        options.ptx &= image;
        let host = match options.compiler {
            Compiler::Nvrtc => None,
            _ => Some(Host::choose(env, &toolkit, &options, ccbin, trust)?),
        };
        if let Some(clang) = host.as_ref().filter(|_| options.compiler == Compiler::Clang) {
            toolkit = crate::plan::clang::narrowed(env, toolkit, clang)?;
        }
        let archs = Archs::choose(env, &toolkit, build.archs.as_deref())?;
        Ok(Decision { toolkit, host, archs, options, libraries })
    }

    pub(crate) fn planner<'a>(&'a self, env: &'a Env) -> Planner<'a> {
        Planner { env, toolkit: &self.toolkit, host: self.host.as_ref(), options: &self.options }
    }

    /// The host compiler, for work that cannot do without one.
    pub fn host(&self) -> Result<&Host> {
        self.host
            .as_ref()
            .ok_or_else(|| Error::new("NVRTC builds only embedded kernels").help("use `embed`, or Compiler::Nvcc"))
    }
}

pub(crate) fn toolkit_and_libraries(env: &Env, build: &Build) -> Result<(Toolkit, Vec<Located>)> {
    let toolkit = search::find(env, build.requirement.as_deref())?;
    let libraries =
        build.libraries.iter().map(|library| Located::find(env, &toolkit, *library)).collect::<Result<_>>()?;
    Ok((toolkit, libraries))
}

/// The options, and the host compiler if a flag names one.
pub(crate) fn options(
    env: &Env,
    build: &Build,
    toolkit: &Toolkit,
    libraries: &[Located],
) -> Result<(Options, Option<(String, String)>)> {
    let mut options = build.options.clone();
    let texts = options.includes.iter().chain(&options.defines).chain(&options.flags).chain(&options.host_flags);
    if let Some(text) = texts.clone().find(|text| text.contains(['\0', '\n', '\r']) || text.len() > 100_000) {
        let start: String = text.chars().take(60).collect();
        return Err(Error::new(format!("the setting {start:?} has a line break or NUL, or is over 100,000 bytes"))
            .help("put such text in a header"));
    }
    for dir in &mut options.includes {
        *dir = portable(env, dir.as_ref());
    }
    for links in &build.imports {
        let variable = format!("DEP_{}_INCLUDE", links.to_uppercase().replace('-', "_"));
        let dirs = env.peek(&variable).ok_or_else(|| {
            Error::new(format!("no dependency with links = \"{links}\" offers headers ({variable} is not set)"))
                .help("list it under [dependencies], and have its build script call `export_include`")
        })?;
        options.includes.extend(std::env::split_paths(dirs).map(|dir| files::text(&dir)));
    }
    for library in libraries {
        options.includes.extend(library.visible_headers(env, toolkit)?.map(|dir| files::text(&dir)));
    }
    for (plugin, target) in &mut options.plugins {
        if *target == PassTarget::Device && options.compiler == Compiler::Nvcc {
            return Err(
                Error::new("nvcc cannot run an LLVM pass over device code").help("add `.compiler(Compiler::Clang)`")
            );
        }
        if !plugin.is_file() {
            return Err(Error::new(format!("the pass plugin {} does not exist", plugin.display()))
                .help("build it before the sources that it runs over"));
        }
        *plugin = files::absolute(plugin);
    }

    // nvcc's own variables hold nvcc's own flags.
    let for_nvcc = |name| if options.compiler == Compiler::Nvcc { env.words(name) } else { Ok(Vec::new()) };
    let lists = [
        ("NVCC_PREPEND_FLAGS", for_nvcc("NVCC_PREPEND_FLAGS")?),
        ("the build script", std::mem::take(&mut options.flags)),
        ("CUDAFLAGS", env.words("CUDAFLAGS")?),
        ("NVCC_APPEND_FLAGS", for_nvcc("NVCC_APPEND_FLAGS")?),
    ];
    let mut ccbin = None;
    for (origin, flags) in lists {
        ccbin = absorb(&mut options, flags, origin)?.map(|compiler| (compiler, origin.to_owned())).or(ccbin);
    }
    if options.std.is_empty() {
        options.std = DEFAULT_STD.to_owned();
    }
    if options.lto && options.compiler == Compiler::Clang {
        return Err(Error::new("device LTO needs nvcc").help("remove `.lto(true)`, or use Compiler::Nvcc"));
    }
    options.rdc |= options.lto;
    let trades = [
        ("fast_compile", "--Ofast-compile", options.fast_compile.then(|| "max".to_owned())),
        ("split_compile", "--split-compile", options.split_compile.map(|threads| threads.to_string())),
    ];
    for (setter, option, value) in trades {
        let Some(value) = value else { continue };
        if !toolkit.has_option(option) || options.compiler == Compiler::Clang {
            let remedy = if options.compiler == Compiler::Clang { "Compiler::Nvcc" } else { "a newer toolkit" };
            return Err(Error::new(format!("`{setter}` needs an nvcc that has {option}"))
                .evidence(format!("the compiler is {:?}, with {toolkit}", options.compiler))
                .help(format!("use {remedy}, or remove `{setter}`")));
        }
        options.flags.push(format!("{option}={value}"));
    }
    if options.compiler == Compiler::Nvcc {
        options.launcher = launcher(env)?;
    }
    Ok((options, ccbin))
}

/// Adds flags to the options. Those that stand for one of our own settings become that setting,
/// so that nvcc gets each once. Gives the host compiler, if they name one.
fn absorb(options: &mut Options, flags: Vec<String>, origin: &str) -> Result<Option<String>> {
    let mut ccbin = None;
    let mut flags = flags.into_iter();
    while let Some(flag) = flags.next() {
        let (name, attached) =
            flag.split_once('=').map_or((flag.as_str(), None), |(name, value)| (name, Some(value.to_owned())));
        let mut value = || attached.clone().or_else(|| flags.next()).unwrap_or_default();
        match name {
            "-ccbin" | "--compiler-bindir" => ccbin = Some(value()),
            "-std" | "--std" => options.std = value(),
            "-rdc" | "--relocatable-device-code" => options.rdc = value() == "true",
            "-dc" | "--device-c" | "-fgpu-rdc" => options.rdc = true,
            // The scheduler already runs the architectures side by side, within the jobs that cargo allows.
            "-t" | "--threads" => drop(value()),
            _ if name.strip_prefix("-t").is_some_and(|count| count.parse::<u32>().is_ok()) => {}
            "-dlto" | "--dlink-time-opt" => options.lto = true,
            "-arch" | "--gpu-architecture" | "-gencode" | "--generate-code" | "-code" | "--gpu-code"
            | "--cuda-gpu-arch" | "--offload-arch" => {
                return Err(Error::new(format!("`{flag}` (from {origin}) sets architectures behind the build's back"))
                    .help("name them in CUDAARCHS, or with `archs` in the build script"));
            }
            "-Xcompiler" | "--compiler-options" | "-Xptxas" | "--ptxas-options" | "-Xcudafe" | "-Xnvlink"
            | "-Xfatbin"
                if attached.is_none() =>
            {
                options.flags.extend([flag.clone(), value()]);
            }
            // CUDAFLAGS is often a copy of CXXFLAGS.
            _ if options.compiler == Compiler::Nvcc && is_host_flag(name) => options.host_flags.push(flag),
            _ => options.flags.push(flag),
        }
    }
    Ok(ccbin)
}

fn is_host_flag(name: &str) -> bool {
    [
        "-march",
        "-mtune",
        "-mcpu",
        "--target",
        "--sysroot",
        "-static",
        "-pthread",
        "-fPIC",
        "-fopenmp",
        "-Wall",
        "-Wextra",
    ]
    .contains(&name)
}

pub(crate) fn launcher(env: &Env) -> Result<Vec<String>> {
    let mut words = env.words("CUDA_BUILD_LAUNCHER")?;
    if let Some(program) = words.first_mut() {
        let found = env.which(env.typed_path(program));
        *program = files::text(&found.ok_or_else(|| {
            Error::new(format!("the launcher {program} (from CUDA_BUILD_LAUNCHER) does not exist"))
                .help("install it, or unset CUDA_BUILD_LAUNCHER")
        })?);
    }
    Ok(words)
}
