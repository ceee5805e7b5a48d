//! Uses or makes the pack of one `embed`.

use super::Build;
use super::jobs::{Built, Compiled};
use super::sources::Source;
use crate::context::Context;
use crate::decision::Decision;
use crate::decision::archs::{self, PACK_VARIABLE};
use crate::error::{Error, ErrorKind, Result};
use crate::flags::gnu;
use crate::pack::inputs::{self, Places};
use crate::pack::{self, Pack};
use crate::plan::variables;
use crate::run::last_build::{self, Product};
use crate::settings::{Compiler, Settings};
use crate::toolkit::{self, pin};
use crate::{cache, files, package};
use engine::Store;
use std::path::{Path, PathBuf};

/// At `0`, no pack is used.
pub const VARIABLE: &str = "CUDA_BUILD_PREBUILT";

/// What an `embed` gives Rust.
pub struct Embedded {
    pub code: String,
    /// The names of the modules that were built.
    pub modules: Vec<String>,
}

pub struct Prebuilt<'a> {
    cx: &'a Context,
    settings: &'a Settings,
    name: &'a str,
    sources: &'a [Source],
    /// Where the crate keeps this pack.
    dir: PathBuf,
    places: Places,
    described: Vec<String>,
    /// Where `cargo cuda pack` wants a new one.
    new_dir: Option<PathBuf>,
}

impl<'a> Prebuilt<'a> {
    pub fn of(build: &'a Build, cx: &'a Context, name: &'a str, sources: &'a [Source]) -> Result<Option<Self>> {
        let Some(dir) = &build.prebuilt else { return Ok(None) };
        let (settings, here) = (&build.settings, files::absolute(".".as_ref()));
        let places = Places::new(cx, &settings.imports)?;
        let described = describe(cx, settings, sources)?.iter().map(|setting| places.general(setting)).collect();
        let packs = cx.env.get(PACK_VARIABLE).filter(|_| !package::is_dependency(&here));
        let new_dir = packs.map(|packs| Path::new(packs).join(format!("{} {name}", package::identity(cx))));
        Ok(Some(Prebuilt { cx, settings, name, sources, dir: dir.join(name), places, described, new_dir }))
    }

    /// Puts the pack's images in place, or else compiles.
    pub fn or_else(&self, compile: &dyn Fn() -> Result<Embedded>) -> Result<Embedded> {
        if self.new_dir.is_some() || self.cx.env.switch(VARIABLE)? == Some(false) {
            return compile();
        }
        self.cx.cargo.watch_either_way(&self.dir.join(pack::RECORD));
        let reason = match Pack::read(&self.dir)? {
            None => "there are none".to_owned(),
            Some(pack) => match self.obstacle(&pack)? {
                None => return self.unpack(pack),
                Some(reason) => reason,
            },
        };
        let unusable = format!("the prebuilt kernels in {} cannot be used, since {reason}", self.dir.display());
        let explain = |error: Error| match error.kind() {
            ErrorKind::NoToolkit => {
                Error::new(error.kind(), format!("{unusable}; and {}", error.summary)).help(error.help.concat())
            }
            _ => error,
        };
        compile().map_err(explain).inspect(|_| self.cx.cargo.warn(format!("{unusable}; they were compiled")))
    }

    fn obstacle(&self, pack: &Pack) -> Result<Option<String>> {
        let only_in = |a: &[String], b: &[String]| {
            let others = std::collections::HashSet::<_>::from_iter(b);
            a.iter().find(|setting| !others.contains(setting)).cloned()
        };
        if pack.settings != self.described {
            let added = only_in(&self.described, &pack.settings).map(|setting| format!("`{setting}` is new"));
            let removed = || only_in(&pack.settings, &self.described).map(|setting| format!("`{setting}` is gone"));
            return Ok(added.or_else(removed).or(Some("the order of the settings changed".to_owned())));
        }
        let version = semver::Version::parse(&pack.toolkit).unwrap_or(semver::Version::new(0, 0, 0));
        let requirement = self.settings.requirement.as_deref().map(toolkit::parse_requirement).transpose()?;
        let is_other_release =
            pin::find(self.cx)?.is_some_and(|pin| pin != format!("{}.{}", version.major, version.minor));
        if is_other_release || requirement.is_some_and(|wanted| !wanted.matches(&version)) {
            return Ok(Some(format!("they were built with CUDA {version}, and another release is asked for")));
        }
        let limits = Vec::from_iter(self.sources.iter().filter_map(|source| source.limit.as_deref()));
        Ok(inputs::change(pack, self.cx, &self.places)
            .or_else(|| pack::archs::lack(pack, self.cx, self.settings.archs.as_deref(), &limits)))
    }

    fn unpack(&self, pack: Pack) -> Result<Embedded> {
        let (images, mut code) = (self.cx.env.out_dir()?.join(format!("{}-images", self.name)), String::new());
        for (name, bytes) in pack.content(&self.dir)? {
            self.cx.cargo.watch_time(self.dir.join(name));
            match name {
                pack::CODE => code = files::decode(bytes),
                _ => files::update(&images.join(name), &bytes)?,
            }
        }
        if !package::is_dependency(&files::absolute(".".as_ref())) {
            self.record(&pack, &images)?;
        }
        Ok(Embedded { code, modules: pack.modules })
    }

    /// So that `cargo cuda kernels` shows the pack's code, and not that of an earlier build.
    fn record(&self, pack: &Pack, images: &Path) -> Result<()> {
        let (store, mut products) = (cache::open(&self.cx.env)?, Vec::new());
        for (file, source) in &pack.images {
            let blob = store.put_blob(&files::read(&images.join(file))?);
            products.push(Product { label: source.clone(), blob, is_linked: false });
        }
        last_build::record(&self.cx.env, &store, self.name, true, products, None);
        Ok(())
    }

    /// If `cargo cuda pack` asks for it, writes what was just compiled. Beside it goes the path that it is meant for.
    pub fn offer(&self, decision: &Decision, built: &Built, embedded: &Embedded) -> Result<()> {
        let Some(new_dir) = &self.new_dir else { return Ok(()) };
        let obstacle =
            built.doubt.as_deref().or((!decision.options.flags.link.is_empty()).then_some("a flag links a library"));
        if let Some(reason) = obstacle {
            return Err(inputs::cannot_pack(reason));
        }
        let image = |file: &Compiled| (files::name(&file.products.main), self.places.general(&file.source.label()));
        let mut pack = Pack {
            toolkit: decision.toolkit.version().to_string(),
            asked_archs: archs::asked(self.cx, self.settings.archs.as_deref()).unwrap_or_default().1.to_owned(),
            archs: decision.archs.list.iter().map(|arch| arch.cmake()).collect(),
            settings: self.described.clone(),
            modules: embedded.modules.clone(),
            images: match &built.linked {
                Some(linked) => vec![(files::name(linked), format!("the device code of {}", self.name))],
                None => built.sources.iter().map(image).collect(),
            },
            is_linked: built.linked.is_some(),
            ..Pack::default()
        };
        inputs::record(&mut pack, self.cx, &self.places, decision, &built.inputs, &built.flag_files)?;
        let mut content = vec![(pack::CODE.to_owned(), self.places.general(&embedded.code).into_bytes())];
        for file in built
            .sources
            .iter()
            .flat_map(|source| [Some(&source.products.main), source.products.ptx.as_ref()])
            .flatten()
        {
            if content.iter().all(|(name, _)| *name != files::name(file)) {
                content.push((files::name(file), files::read(file)?));
            }
        }
        pack.write(&new_dir.join("pack"), &content)?;
        Ok(files::write(&new_dir.join("destination"), files::text(&files::absolute(&self.dir)).as_bytes())?)
    }
}

/// All that decides the images but the architectures and the files' content. Packs hold these words, so they must stay as
/// they are, and a new setting must add none by default.
fn describe(cx: &Context, settings: &Settings, sources: &[Source]) -> Result<Vec<String>> {
    let Settings {
        compiler,
        std,
        includes,
        imports,
        libraries,
        defines,
        flags,
        host_flags,
        rdc,
        lto,
        fast_compile,
        split_compile,
        plugins,
        compress,
        ptx,
        launchers,
        requirement: _,
        archs: _,
        shared_runtime: _,
        instances: _,
    } = settings;
    let mut list = Vec::new();
    let mut add = |setter: &str, values: &[String]| {
        list.extend(values.iter().map(|value| format!("{setter} {value}").trim_end().to_owned()))
    };
    let portable = |dirs: &[String]| Vec::from_iter(dirs.iter().map(|dir| package::portable(cx, &files::path(dir))));
    for (setter, is_on) in
        [("rdc", rdc), ("lto", lto), ("fast_compile", fast_compile), ("ptx", ptx), ("launchers", launchers)]
    {
        add(setter, is_on.then(String::new).as_slice());
    }
    add("compiler", (*compiler != Compiler::Nvcc).then(|| format!("{compiler:?}")).as_slice());
    add("std", (!std.is_empty()).then(|| std.clone()).as_slice());
    add("split_compile", split_compile.map(|threads| threads.to_string()).as_slice());
    add("compress", compress.map(|is_on| is_on.to_string()).as_slice());
    add("link", &Vec::from_iter(libraries.iter().map(|library| library.name().to_owned())));
    add("pass_plugin", &Vec::from_iter(plugins.iter().map(|(path, side)| format!("{} {side:?}", files::text(path)))));
    for (setter, values) in [
        ("include", &portable(includes)),
        ("include_from", imports),
        ("define", defines),
        ("flag", flags),
        ("host_flag", host_flags),
    ] {
        add(setter, values);
    }
    for variable in
        ["NVCC_PREPEND_FLAGS", "CUDAFLAGS", "NVCC_APPEND_FLAGS"].into_iter().chain(variables::of_nvcc_flags())
    {
        add(variable, &cx.env.words(variable)?);
    }
    // The host compiler only preprocesses for an image.
    for variable in ["CXXFLAGS", "CPPFLAGS"] {
        let flags =
            gnu::parse(crate::env::split_words(cx.env.for_target(variable).unwrap_or_default(), variable)?, false);
        let args = flags.iter().map(|flag| flag.preprocessor_args().concat());
        add(variable, &Vec::from_iter(args.filter(|arg| !arg.is_empty())));
    }
    for file @ Source { limit, own, .. } in sources {
        let source = file.label();
        add("file", std::slice::from_ref(&source));
        add(&format!("limit_archs {source}"), limit.as_slice());
        for (setter, values) in [
            ("flag_for", &own.flags),
            ("define_for", &own.defines),
            ("include_for", &portable(&own.includes)),
            ("instantiate", &own.instances),
        ] {
            add(&format!("{setter} {source}"), values);
        }
    }
    Ok(list)
}
