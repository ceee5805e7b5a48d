//! How to compile: the build script's settings joined with the environment's flags.

use crate::context::Context;
use crate::error::{Result, invalid};
use crate::flags::{Flag, Flags, Reader, nvcc};
use crate::settings::{Compiler, PassTarget, Settings};
use crate::toolkit::Toolkit;
use crate::toolkit::library::Located;
use crate::{files, package};
use std::path::PathBuf;

pub const DEFAULT_STD: &str = "c++17";

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub compiler: Compiler,
    /// From the setters alone: they are plain text, whereas a flag is spelled for its compiler.
    pub includes: Vec<String>,
    /// `NAME` or `NAME=value`, likewise.
    pub defines: Vec<String>,
    pub flags: Flags,
    pub plugins: Vec<(PathBuf, PassTarget)>,
    pub launcher: Vec<String>,
    /// Device code alone, as a fatbin, and not an object file.
    pub image: bool,
    /// Also give the PTX of the oldest architecture.
    pub ptx: bool,
    /// Also give the source of typed launchers.
    pub launchers: bool,
    /// Code that follows the source, to instantiate its templates.
    pub instances: String,
    /// What the setter `compress` asks of `fatbinary`.
    pub compression: Vec<&'static str>,
}

impl Options {
    pub fn new(
        cx: &Context,
        settings: &Settings,
        toolkit: &Toolkit,
        libraries: &[Located],
        image: bool,
    ) -> Result<Self> {
        let texts = [&settings.includes, &settings.defines, &settings.flags, &settings.host_flags, &settings.instances];
        if let Some(text) =
            texts.into_iter().flatten().find(|text| text.contains(['\0', '\n', '\r']) || text.len() > 100_000)
        {
            let start: String = text.chars().take(60).collect();
            return Err(invalid(format!("the setting {start:?} has a line break or NUL, or is over 100,000 bytes"))
                .help("put such text in a header"));
        }
        Ok(Options {
            compiler: settings.compiler,
            includes: includes(cx, settings, toolkit, libraries)?,
            defines: settings.defines.clone(),
            plugins: plugins(settings)?,
            flags: flags(cx, settings, toolkit)?,
            launcher: if settings.compiler == Compiler::Nvcc { launcher(cx)? } else { Vec::new() },
            image,
            ptx: settings.ptx && image,
            launchers: settings.launchers,
            instances: instances(&settings.instances)?,
            compression: match settings.compress {
                Some(true) if toolkit.has_option("--compress-mode") => vec!["--compress-all", "--compress-mode=size"],
                Some(true) => vec!["--compress-all"],
                Some(false) => vec!["--compress=false"],
                None => Vec::new(),
            },
        })
    }

    /// Refuses the options of one source, if they differ from the build's in what only a whole build can have.
    pub fn check_part_of(&self, whole: &Options, source: &str) -> Result<()> {
        let general = |Options { flags, .. }: &Options| {
            let runtimes = [flags.runtime.clone(), flags.device_runtime.clone()];
            (
                flags.rdc,
                flags.lto,
                flags.verbose,
                flags.link.clone(),
                flags.host_compiler.clone(),
                flags.keep_dir.clone(),
                runtimes,
            )
        };
        let for_ptxas = |options: &Options| {
            let is_for_ptxas = |flag: &&Flag| ["--ptxas-options", "--maxrregcount"].contains(&flag.name.as_str());
            Vec::from_iter(options.flags.device.iter().filter(is_for_ptxas).map(|flag| flag.words.clone()))
        };
        if self.flags.lto && for_ptxas(self) != for_ptxas(whole) {
            return Err(invalid(format!(
                "a `flag_for` of {source} is for ptxas, and with `lto` all sources are assembled as one"
            ))
            .help("give it to `flag`, or turn `lto` off"));
        }
        if general(self) == general(whole) {
            return Ok(());
        }
        Err(invalid(format!(
            "a `flag_for` of {source} concerns linking, the host compiler or the log, which all sources share"
        ))
        .help("give it to `flag`, or move the source to a `Build` of its own"))
    }

    /// The setters' folders and macros, as GCC, clang and NVRTC take them.
    pub fn preprocessor_args(&self) -> Vec<String> {
        let includes = self.includes.iter().map(|dir| format!("-I{dir}"));
        includes.chain(self.defines.iter().map(|define| format!("-D{define}"))).collect()
    }

    /// All that a plain C++ tool needs to see the headers as the CUDA compiler does, the toolkit's folders last.
    pub fn args_for_cxx(&self, toolkit: &Toolkit) -> Vec<String> {
        let toolkit = toolkit.include_dirs().iter().map(|dir| format!("-I{}", files::text(dir)));
        self.preprocessor_args().into_iter().chain(self.flags.device_args_for_cxx()).chain(toolkit).collect()
    }

    /// Whether nvcc is told to accept any version of the host compiler.
    pub fn allows_any_compiler(&self) -> bool {
        self.flags.get("--allow-unsupported-compiler").is_some()
    }
}

/// The variable in which cargo passes on the folders that a dependency offers.
pub fn import_variable(links: &str) -> String {
    format!("DEP_{}_INCLUDE", links.to_uppercase().replace('-', "_"))
}

fn includes(cx: &Context, settings: &Settings, toolkit: &Toolkit, libraries: &[Located]) -> Result<Vec<String>> {
    let mut dirs: Vec<String> = settings.includes.iter().map(|dir| package::portable(cx, &files::path(dir))).collect();
    for links in &settings.imports {
        let variable = import_variable(links);
        let offered = cx.env.peek(&variable).ok_or_else(|| {
            invalid(format!("no dependency with links = \"{links}\" offers headers ({variable} is not set)"))
                .help("list it under [dependencies], and have its build script call `export_include`")
        })?;
        dirs.extend(std::env::split_paths(offered).map(|dir| files::text(&dir)));
    }
    for library in libraries {
        dirs.extend(library.visible_headers(cx, toolkit)?.map(|dir| files::text(&dir)));
    }
    Ok(dirs)
}

fn instances(kernels: &[String]) -> Result<String> {
    let mut code = String::new();
    for kernel in kernels {
        if !kernel.ends_with('>') || !kernel.contains('<') || kernel.contains([';', '#']) || kernel.contains("//") {
            return Err(invalid(format!("{kernel:?} is not an instance of a template"))
                .help("write it like \"scale<float, 4>\""));
        }
        code += &format!("\n#line 1 \"instantiate in build.rs\"\ntemplate __global__ decltype({kernel}) {kernel};\n");
    }
    Ok(code)
}

fn plugins(settings: &Settings) -> Result<Vec<(PathBuf, PassTarget)>> {
    let mut plugins = Vec::new();
    for (plugin, target) in &settings.plugins {
        if *target == PassTarget::Device && settings.compiler == Compiler::Nvcc {
            return Err(
                invalid("nvcc cannot run an LLVM pass over device code").help("add `.compiler(Compiler::Clang)`")
            );
        }
        if !plugin.is_file() {
            return Err(invalid(format!("the pass plugin {} does not exist", plugin.display()))
                .help("build it before the sources that it runs over"));
        }
        plugins.push((files::absolute(plugin), *target));
    }
    Ok(plugins)
}

fn flags(cx: &Context, settings: &Settings, toolkit: &Toolkit) -> Result<Flags> {
    let compiler = settings.compiler;
    let mut flags = Flags { std: settings.std.clone(), rdc: settings.rdc, lto: settings.lto, ..Flags::default() };
    let options = nvcc::Options::new(&toolkit.help);
    let reader = |origin| Reader { options: &options, origin, is_msvc: cx.env.target().is_msvc() };
    flags.add_host(reader("the build script"), settings.host_flags.clone())?;
    // nvcc's own variables hold nvcc's own flags.
    let for_nvcc = |name| if compiler == Compiler::Nvcc { cx.env.words(name) } else { Ok(Vec::new()) };
    for (origin, words) in [
        ("NVCC_PREPEND_FLAGS", for_nvcc("NVCC_PREPEND_FLAGS")?),
        ("the build script", settings.flags.clone()),
        ("CUDAFLAGS", cx.env.words("CUDAFLAGS")?),
        ("NVCC_APPEND_FLAGS", for_nvcc("NVCC_APPEND_FLAGS")?),
    ] {
        match compiler {
            Compiler::Clang => flags.add_clang(reader(origin), words)?,
            Compiler::Nvcc | Compiler::Nvrtc => flags.add_nvcc(reader(origin), words)?,
        }
    }
    if flags.std.is_empty() {
        flags.std = DEFAULT_STD.to_owned();
    }
    if flags.lto && compiler == Compiler::Clang {
        return Err(invalid("device LTO needs nvcc").help("remove `.lto(true)`, or use Compiler::Nvcc"));
    }
    flags.rdc |= flags.lto;
    if settings.shared_runtime && flags.runtime.is_empty() {
        flags.runtime = "shared".to_owned();
    }
    for (setter, option, value) in [
        ("fast_compile", "--Ofast-compile", settings.fast_compile.then(|| "max".to_owned())),
        ("split_compile", "--split-compile", settings.split_compile.map(|threads| threads.to_string())),
    ] {
        let Some(value) = value else { continue };
        if !toolkit.has_option(option) || compiler == Compiler::Clang {
            let remedy = if compiler == Compiler::Clang { "Compiler::Nvcc" } else { "a newer toolkit" };
            return Err(invalid(format!("`{setter}` needs an nvcc that has {option}"))
                .evidence(format!("the compiler is {compiler:?}, with {toolkit}"))
                .help(format!("use {remedy}, or remove `{setter}`")));
        }
        flags.add_nvcc(reader("the build script"), vec![format!("{option}={value}")])?;
    }
    Ok(flags)
}

/// The words of `CUDA_BUILD_LAUNCHER`, with the path of its program.
pub fn launcher(cx: &Context) -> Result<Vec<String>> {
    let mut words = cx.env.words("CUDA_BUILD_LAUNCHER")?;
    if let Some(program) = words.first_mut() {
        let found = cx.env.which(cx.env.typed_path(program));
        *program = files::text(&found.ok_or_else(|| {
            invalid(format!("the launcher {program} (from CUDA_BUILD_LAUNCHER) does not exist"))
                .help("install it, or unset CUDA_BUILD_LAUNCHER")
        })?);
    }
    Ok(words)
}
