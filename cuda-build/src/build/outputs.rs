//! The two things that a build makes: a static library, or embedded kernels.

use super::jobs::{self, Compiled};
use super::sources::{self, Language, Source};
use super::{Build, names};
use crate::arch::{self, Arch};
use crate::context::Context;
use crate::decision::{Decision, Purpose};
use crate::emit::embed::{self, Module};
use crate::emit::link::Linker;
use crate::emit::{archive, link_line};
use crate::error::{Error, ErrorKind, Result};
use crate::files;
use crate::plan::Products;
use crate::settings::Settings;
use crate::toolkit::library::Library;
use crate::toolkit::search;
use std::collections::{HashMap, HashSet};

fn invalid(summary: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSetting, summary)
}

pub fn compile(build: &Build, cx: &Context, name: &str) -> Result<()> {
    names::claiming(name, "a", &|| {
        let sources = sources::list(build, cx)?;
        export_headers(build, cx)?;
        if build.settings.launchers {
            return Err(invalid("launchers are made for embedded kernels").help("call `embed` in place of `compile`"));
        }
        if only_docs(&build.settings, cx) {
            emit_cfgs(cx, name, &sources, &[]);
            return Ok(());
        }
        let (decision, built) = Decision::with(cx, &build.settings, Purpose::Library, &|decision| {
            jobs::run(cx, decision, &build.settings, name, &sources)
        })?;
        emit_cfgs(cx, name, &sources, &built.sources);
        let (host, flags) = (decision.host()?, &decision.options.flags);
        let objects: Vec<_> =
            built.sources.into_iter().map(|source| source.products.main).chain(built.linked).collect();

        let linker = Linker::new(cx, &decision.toolkit)?;
        let archive = archive::write(cx, name, &objects)?;
        linker.own_archive(&archive);
        link_line::for_flags(&linker, &decision, &built.own_flags)?;
        let mut libraries = decision.libraries.iter().filter(|located| located.library != Library::Runtime);
        libraries.try_for_each(|located| linker.shared(located))?;
        linker.runtime(host, flags)
    })
}

pub fn embed(build: &Build, cx: &Context, name: &str) -> Result<()> {
    names::claiming(name, "rs", &|| {
        let (out_dir, sources) = (cx.env.out_dir()?, sources::list(build, cx)?);
        export_headers(build, cx)?;
        if let Some(other) = sources.iter().find(|source| source.language != Language::Cuda) {
            return Err(invalid(format!("{} is host code, and cannot be embedded", other.path))
                .help("build it with `compile`, or exclude it"));
        }
        if build.settings.launchers && !cfg!(feature = "launchers") {
            return Err(invalid("`launchers(true)` needs cuda-build's feature `launchers`")
                .help("add features = [\"launchers\"] to cuda-build in [build-dependencies]"));
        }
        let (compiled, version) = images(&build.settings, cx, name, &sources)?;
        let names = module_names(&sources);
        emit_cfgs(cx, name, &sources, &compiled);

        let (items, shared) = (vec![String::new(); compiled.len()], String::new());
        #[cfg(feature = "launchers")]
        let (items, shared) = if build.settings.launchers {
            let outputs =
                compiled.iter().map(|file| (names[&file.source.id()].as_str(), file.products.launchers.as_ref()));
            crate::launchers::join(cx, &outputs.collect::<Vec<_>>())?
        } else {
            (items, shared)
        };
        let module = |(Compiled { source, archs, products, .. }, launchers): (Compiled, String)| Module {
            name: names[&source.id()].clone(),
            source: source.path.clone(),
            archs: arch::code_names(&archs),
            image: products.main,
            ptx: products.ptx,
            launchers,
        };
        let modules: Vec<Module> = compiled.into_iter().zip(items).map(module).collect();
        let text = embed::source(&out_dir, &version, &shared, &modules);
        Ok(files::update(&out_dir.join(format!("{name}.rs")), text.as_bytes())?)
    })
}

fn module_names(sources: &[Source]) -> HashMap<(&str, &str), String> {
    let ids: Vec<(&str, &str)> = sources.iter().map(Source::id).collect();
    ids.iter().copied().zip(embed::module_names(&ids)).collect()
}

/// Tells Rust which of the sources with limited architectures were built.
fn emit_cfgs(cx: &Context, output: &str, sources: &[Source], built: &[Compiled]) {
    if sources.iter().all(|source| source.limit.is_none()) {
        return;
    }
    let (names, built) = (module_names(sources), HashSet::<_>::from_iter(built.iter().map(|file| file.source.id())));
    for source in sources.iter().filter(|source| source.limit.is_some()) {
        for value in [names[&source.id()].clone(), format!("{output}::{}", names[&source.id()])] {
            cx.cargo.directive("rustc-check-cfg", format!("cfg(cuda_module, values({value:?}))"));
            if built.contains(&source.id()) {
                cx.cargo.directive("rustc-cfg", format!("cuda_module={value:?}"));
            }
        }
    }
}

/// Each source with the image that holds its code, and the toolkit's version.
fn images<'a>(
    settings: &Settings,
    cx: &Context,
    name: &str,
    sources: &'a [Source],
) -> Result<(Vec<Compiled<'a>>, String)> {
    if only_docs(settings, cx) {
        let empty = cx.env.out_dir()?.join(format!("{name}-images/empty"));
        files::update(&empty, b"")?;
        let products = Products { ptx: settings.ptx.then(|| empty.clone()), main: empty, launchers: None };
        let blank =
            |source| Compiled { source, language: Language::Cuda, archs: Vec::new(), products: products.clone() };
        return Ok((sources.iter().map(blank).collect(), String::new()));
    }
    let (decision, mut built) =
        Decision::with(cx, settings, Purpose::Image, &|decision| jobs::run(cx, decision, settings, name, sources))?;
    if let Some(linked) = built.linked {
        for source in &mut built.sources {
            // Linking leaves only machine code.
            source.archs.iter_mut().for_each(|arch| *arch = Arch::real(arch.number(), arch.suffix()));
            source.products.main = linked.clone();
        }
    }
    if !decision.options.flags.link.is_empty() {
        link_line::link(&Linker::new(cx, &decision.toolkit)?, ".".as_ref(), &decision.options.flags.link)?;
    }
    Ok((built.sources, decision.toolkit.version().to_string()))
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
