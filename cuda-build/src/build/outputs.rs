//! The two things that a build makes: a static library, or embedded kernels.

use super::jobs::{self, Compiled};
use super::prebuilt::{Embedded, Prebuilt};
use super::sources::{self, Language, Source};
use super::{Build, names, optional};
use crate::arch::{self, Arch};
use crate::context::Context;
use crate::decision::{Decision, Purpose};
use crate::emit::embed::{self, Module};
use crate::emit::link::Linker;
use crate::emit::{archive, link_line};
use crate::error::{Result, invalid};
use crate::files;
use crate::plan::Products;
use crate::settings::Settings;
use crate::toolkit::library::Library;
use crate::toolkit::search;
use std::collections::HashMap;

pub fn compile(build: &Build, cx: &Context, name: &str) -> Result<()> {
    names::claiming(name, "a", &|| {
        let sources = sources::list(build, cx)?;
        export_headers(build, cx)?;
        for (is_set, what) in
            [(build.settings.launchers, "launchers are made"), (build.prebuilt.is_some(), "`prebuilt` is")]
        {
            if is_set {
                return Err(invalid(format!("{what} for embedded kernels")).help("call `embed` in place of `compile`"));
            }
        }
        declare_cfgs(cx, name, &sources);
        optional::attempt(build, cx, name, false, &|| {
            if only_docs(&build.settings, cx) { Ok(()) } else { library(&build.settings, cx, name, &sources) }
        })
    })
}

fn library(settings: &Settings, cx: &Context, name: &str, sources: &[Source]) -> Result<()> {
    let (decision, built) =
        Decision::with(cx, settings, Purpose::Library, &|decision| jobs::run(cx, decision, settings, name, sources))?;
    let (host, flags, modules) = (decision.host()?, &decision.options.flags, built_modules(sources, &built.sources));
    set_cfgs(cx, name, sources, &modules);
    let objects: Vec<_> = built.sources.into_iter().map(|source| source.products.main).chain(built.linked).collect();

    let linker = Linker::new(cx, &decision.toolkit)?;
    let archive = archive::write(cx, name, &objects)?;
    linker.own_archive(&archive);
    link_line::for_flags(&linker, &decision, &built.own_flags)?;
    let mut libraries = decision.libraries.iter().filter(|located| located.library != Library::Runtime);
    libraries.try_for_each(|located| linker.shared(located))?;
    linker.runtime(host, flags)
}

pub fn embed(build: &Build, cx: &Context, name: &str) -> Result<()> {
    names::claiming(name, "rs", &|| {
        let (settings, sources) = (&build.settings, sources::list(build, cx)?);
        export_headers(build, cx)?;
        if let Some(other) = sources.iter().find(|source| source.language != Language::Cuda) {
            return Err(invalid(format!("{} is host code, and cannot be embedded", other.path))
                .help("build it with `compile`, or exclude it"));
        }
        if settings.launchers && !cfg!(feature = "launchers") {
            return Err(invalid("`launchers(true)` needs cuda-build's feature `launchers`")
                .help("add features = [\"launchers\"] to cuda-build in [build-dependencies]"));
        }
        declare_cfgs(cx, name, &sources);
        optional::attempt(build, cx, name, true, &|| {
            let prebuilt = Prebuilt::of(build, cx, name, &sources)?;
            let compile = || images(settings, cx, name, &sources, prebuilt.as_ref());
            let Embedded { code, modules } =
                prebuilt.as_ref().map_or_else(compile, |prebuilt| prebuilt.or_else(&compile))?;
            set_cfgs(cx, name, &sources, &modules);
            #[cfg(feature = "launchers")]
            let code = if settings.launchers { crate::launchers::with_small_floats(cx, code)? } else { code };
            Ok(files::update(&cx.env.out_dir()?.join(format!("{name}.rs")), code.as_bytes())?)
        })
    })
}

fn images(
    settings: &Settings,
    cx: &Context,
    name: &str,
    sources: &[Source],
    prebuilt: Option<&Prebuilt>,
) -> Result<Embedded> {
    if only_docs(settings, cx) {
        let empty = cx.env.out_dir()?.join(format!("{name}-images/empty"));
        files::update(&empty, b"")?;
        let products = Products { ptx: settings.ptx.then(|| empty.clone()), main: empty, launchers: None };
        let blank =
            |source| Compiled { source, language: Language::Cuda, archs: Vec::new(), products: products.clone() };
        return rust_code(settings, cx, sources, &Vec::from_iter(sources.iter().map(blank)), "");
    }
    let (decision, mut built) =
        Decision::with(cx, settings, Purpose::Image, &|decision| jobs::run(cx, decision, settings, name, sources))?;
    if let Some(linked) = &built.linked {
        for source in &mut built.sources {
            // Linking leaves only machine code.
            source.archs.iter_mut().for_each(|arch| *arch = Arch::real(arch.number(), arch.suffix()));
            source.products.main = linked.clone();
        }
    }
    if !decision.options.flags.link.is_empty() {
        link_line::link(&Linker::new(cx, &decision.toolkit)?, ".".as_ref(), &decision.options.flags.link)?;
    }
    let embedded = rust_code(settings, cx, sources, &built.sources, &decision.toolkit.version().to_string())?;
    prebuilt.map_or(Ok(()), |prebuilt| prebuilt.offer(&decision, &built, &embedded)).map(|()| embedded)
}

#[cfg_attr(not(feature = "launchers"), expect(unused_variables))]
fn rust_code(
    settings: &Settings,
    cx: &Context,
    sources: &[Source],
    compiled: &[Compiled],
    toolkit: &str,
) -> Result<Embedded> {
    let names = built_modules(sources, compiled);
    let (items, shared) = (vec![String::new(); compiled.len()], "");
    #[cfg(feature = "launchers")]
    let (items, shared) = if settings.launchers {
        let outputs = names.iter().zip(compiled).map(|(name, file)| (name.as_str(), file.products.launchers.as_ref()));
        (crate::launchers::join(&outputs.collect::<Vec<_>>())?, crate::launchers::SUPPORT)
    } else {
        (items, shared)
    };
    let module = |((name, file), launchers): ((&String, &Compiled), String)| Module {
        name: name.clone(),
        source: file.source.path.clone(),
        archs: arch::code_names(&file.archs),
        image: file.products.main.clone(),
        ptx: file.products.ptx.clone(),
        launchers,
    };
    let modules: Vec<Module> = names.iter().zip(compiled).zip(items).map(module).collect();
    Ok(Embedded { code: embed::source(&cx.env.out_dir()?, toolkit, shared, &modules), modules: names })
}

fn module_names(sources: &[Source]) -> Vec<String> {
    embed::module_names(&Vec::from_iter(sources.iter().map(Source::id)))
}

/// The name of the module of each source that was built. Those that were not still keep their names.
fn built_modules(sources: &[Source], compiled: &[Compiled]) -> Vec<String> {
    let names: HashMap<_, String> = sources.iter().map(Source::id).zip(module_names(sources)).collect();
    compiled.iter().map(|file| names[&file.source.id()].clone()).collect()
}

/// Each value of `cuda_module`, with its module. Only sources whose architectures are limited have any.
fn cfg_values(output: &str, sources: &[Source]) -> Vec<(String, String)> {
    let limited = sources.iter().zip(module_names(sources)).filter(|(source, _)| source.limit.is_some());
    limited
        .flat_map(|(_, name)| [format!("{output}::{name}"), name.clone()].map(|value| (value, name.clone())))
        .collect()
}

fn declare_cfgs(cx: &Context, output: &str, sources: &[Source]) {
    for (value, _) in cfg_values(output, sources) {
        cx.cargo.directive("rustc-check-cfg", format!("cfg(cuda_module, values({value:?}))"));
    }
}

fn set_cfgs(cx: &Context, output: &str, sources: &[Source], built: &[String]) {
    for (value, _) in cfg_values(output, sources).iter().filter(|(_, module)| built.contains(module)) {
        cx.cargo.directive("rustc-cfg", format!("cuda_module={value:?}"));
    }
}

/// docs.rs has no toolkit, and links nothing.
pub(crate) fn only_docs(settings: &Settings, cx: &Context) -> bool {
    cx.env.get("DOCS_RS").is_some() && search::find(cx, settings.requirement.as_deref()).is_err()
}

fn export_headers(build: &Build, cx: &Context) -> Result<()> {
    if build.exports.is_empty() {
        return Ok(());
    }
    if cx.env.peek("CARGO_MANIFEST_LINKS").is_none() {
        return Err(invalid("`export_include` needs a `links` key")
            .help("add links = \"a-unique-name\" under [package] in Cargo.toml"));
    }
    let dirs = std::env::join_paths(build.exports.iter().map(|dir| files::absolute(dir)))
        .map_err(|cause| invalid(format!("cannot export the include folders: {cause}")).help("rename the folder"))?;
    cx.cargo.directive("include", dirs.to_string_lossy());
    Ok(())
}
