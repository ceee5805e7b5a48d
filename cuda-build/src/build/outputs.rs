//! The two things that a build makes: a static library, or embedded kernels.

use super::Build;
use super::settings::Decision;
use super::sources::{self, Language, Source};
use crate::arch::{self, Arch, Archs};
use crate::digest::Digest;
use crate::emit::embed::{self, Module};
use crate::emit::link::Linker;
use crate::emit::{archive, compile_db, diagnostics, rust};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::host::Proof;
use crate::plan::{Job, Recipe};
use crate::run::{Cache, Finished, Runner};
use crate::toolkit::{mixing, search};
use crate::{Toolkit, files};
use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A source that is built, for which architectures, and its results.
struct Built<'a> {
    source: &'a Source,
    archs: Vec<Arch>,
    results: Vec<PathBuf>,
}

pub fn compile(build: &Build, env: &Env, name: &str) -> Result<()> {
    let dir = results_dir(env, name, "objects")?;
    let sources = sources::list(build, env)?;
    export_headers(build, env)?;
    if build.options.launchers {
        return Err(Error::new("launchers are made for embedded kernels").help("call `embed` in place of `compile`"));
    }
    if only_docs(build, env) {
        return Ok(());
    }
    let (decision, built) =
        Decision::with(env, build, false, |decision| build_sources(env, decision, name, &sources, &dir))?;
    let host = decision.host()?;
    let mut objects: Vec<PathBuf> = built.iter().map(|built| built.results[0].clone()).collect();
    objects.extend(link_device_code(env, &decision, name, &built, &dir)?);

    archive::write(env, name, &objects)?;
    let linker = Linker::new(env, &decision.toolkit)?;
    decision
        .libraries
        .iter()
        .filter(|located| located.library != crate::Library::Runtime)
        .try_for_each(|located| linker.shared(located))?;
    linker.runtime(host, decision.options.rdc)
}

pub fn embed(build: &Build, env: &Env, name: &str) -> Result<()> {
    let (out_dir, dir) = (env.out_dir()?, results_dir(env, name, "images")?);
    let sources = sources::list(build, env)?;
    export_headers(build, env)?;
    if let Some(other) = sources.iter().find(|source| source.language != Language::Cuda) {
        return Err(Error::new(format!("{} is host code, and cannot be embedded", other.path))
            .help("build it with `compile`, or exclude it"));
    }
    if build.options.launchers && !cfg!(feature = "launchers") {
        return Err(Error::new("`launchers(true)` needs cuda-build's feature `launchers`")
            .help("add features = [\"launchers\"] to cuda-build in [build-dependencies]"));
    }
    let paths: Vec<String> = sources.iter().map(|source| source.path.clone()).collect();
    let mut names: HashMap<&String, String> = paths.iter().zip(embed::module_names(&paths)).collect();
    let mut module = |source: &Source, archs: &[Arch], image: &Path, ptx: Option<&PathBuf>| Module {
        name: names.remove(&source.path).unwrap_or_default(),
        source: source.path.clone(),
        archs: arch::code_names(archs),
        image: image.to_owned(),
        ptx: ptx.filter(|_| build.options.ptx).cloned(),
        launchers: String::new(),
    };

    let (mut modules, mut generated, mut version) = (Vec::new(), Vec::new(), String::new());
    if only_docs(build, env) {
        let empty = dir.join("empty");
        files::update(&empty, b"")?;
        modules.extend(sources.iter().map(|source| module(source, &[], &empty, Some(&empty))));
    } else {
        let (decision, built) =
            Decision::with(env, build, true, |decision| build_sources(env, decision, name, &sources, &dir))?;
        let linked = link_device_code(env, &decision, name, &built, &dir)?;
        for Built { source, archs, results } in &built {
            // Linking leaves only machine code.
            let archs: Vec<_> = archs
                .iter()
                .map(|arch| if linked.is_some() { Arch::real(arch.number(), arch.suffix()) } else { *arch })
                .collect();
            modules.push(module(source, &archs, linked.as_ref().unwrap_or(&results[0]), results.get(1)));
            generated.extend(results.last().cloned());
        }
        version = decision.toolkit.version().to_string();
    }
    #[cfg(feature = "launchers")]
    let shared =
        if build.options.launchers { crate::launchers::attach(env, &mut modules, &generated)? } else { String::new() };
    #[cfg(not(feature = "launchers"))]
    let shared = String::new();
    files::update(&out_dir.join(format!("{name}.rs")), embed::source(&out_dir, &version, &shared, &modules).as_bytes())
}

/// docs.rs has no toolkit, and links nothing.
pub(crate) fn only_docs(build: &Build, env: &Env) -> bool {
    env.get("DOCS_RS").is_some() && search::find(env, build.requirement.as_deref()).is_err()
}

pub(crate) fn results_dir(env: &Env, name: &str, kind: &str) -> Result<PathBuf> {
    if name.is_empty()
        || name.starts_with(['-', '.'])
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        || name.ends_with(".a")
    {
        return Err(Error::new(format!("{name:?} cannot name the output"))
            .help("use letters, digits, `_` and `-`, without `lib` or an ending: \"kernels\""));
    }
    Ok(env.out_dir()?.join(format!("{name}-{kind}")))
}

fn export_headers(build: &Build, env: &Env) -> Result<()> {
    if build.exports.is_empty() {
        return Ok(());
    }
    if env.peek("CARGO_MANIFEST_LINKS").is_none() {
        return Err(Error::new("`export_include` needs a `links` key")
            .help("add links = \"a-unique-name\" under [package] in Cargo.toml"));
    }
    let dirs = std::env::join_paths(build.exports.iter().map(|dir| files::absolute(dir)))
        .map_err(|cause| Error::new(format!("cannot export the include folders: {cause}")).help("rename the folder"))?;
    env.cargo.directive("include", dirs.to_string_lossy());
    Ok(())
}

fn build_sources<'a>(
    env: &Env,
    decision: &Decision,
    name: &str,
    sources: &'a [Source],
    dir: &Path,
) -> Result<Vec<Built<'a>>> {
    let planner = decision.planner(env);
    // Kernels in anonymous namespaces get global symbols, so two libraries must never share an id.
    let scope = if decision.options.image { String::new() } else { format!("{} {name}", package_identity(env)) };
    let mut recipes: HashMap<(Language, Vec<Arch>), Arc<Recipe>> = HashMap::new();
    let (mut jobs, mut built) = (Vec::new(), Vec::new());
    for source in sources {
        let archs = match &source.limit {
            Some(limit) => Archs::limited(&decision.archs.list, limit, &decision.toolkit)?,
            None => decision.archs.list.clone(),
        };
        if archs.is_empty() {
            continue;
        }
        let recipe = match recipes.entry((source.language, archs.clone())) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) if source.language == Language::Cuda => {
                place.insert(planner.cuda(&archs)?.into()).clone()
            }
            Entry::Vacant(place) => {
                place.insert(planner.host_source(decision.host()?, source.language == Language::C)?.into()).clone()
            }
        };
        // Named by the path that OUT_DIR is not part of, so that archives are the same everywhere.
        let stable = source.path.strip_prefix(&files::text(&env.out_dir()?)).unwrap_or(&source.path);
        let stem = format!("{}-{}", rust::sanitize(&files::name(stable.as_ref())), &Digest::of(stable).short()[..8]);
        let results: Vec<_> = recipe
            .results
            .iter()
            .map(|result| dir.join(&stem).with_extension(Path::new(result).extension().unwrap_or_default()))
            .collect();
        jobs.push(Job::new(recipe, &source.path, &format!("{scope}{stable}"), results.clone()));
        built.push(Built { source, archs, results });
    }

    // Before compiling, so that an editor can help with the errors.
    let cuda = built
        .iter()
        .filter(|built| built.source.language == Language::Cuda)
        .map(|built| (built.source.path.as_str(), built.archs[0], built.source.limit.is_some()));
    let part = compile_db::Part {
        name,
        toolkit: &decision.toolkit,
        host: decision.host.as_ref(),
        options: &decision.options,
        sources: cuda.collect(),
    };
    compile_db::update(env, &Cache::open(env)?, &part);
    let presumed = decision.host.as_ref().filter(|host| host.is_presumed);
    let proof = presumed.map(|host| Proof::new(env, &decision.toolkit, &decision.options, host)).transpose()?;
    let trial = proof.as_ref().map(Proof::trial).transpose()?;
    jobs.extend(trial.iter().map(|trial| trial.job.clone()));
    run(env, &decision.toolkit, name, &jobs)?;
    proof.iter().zip(&trial).try_for_each(|(proof, trial)| proof.pass(trial))?;
    Ok(built)
}

/// Runs jobs with the guard against mixed headers, and passes their warnings on.
pub(crate) fn run(env: &Env, toolkit: &Toolkit, name: &str, jobs: &[Job]) -> Result<Vec<Finished>> {
    let mut checked: Vec<&Arc<Recipe>> = Vec::new();
    for job in jobs {
        if !checked.iter().any(|recipe| Arc::ptr_eq(recipe, &job.recipe)) {
            job.recipe.own_search().try_for_each(|dir| mixing::check_folder(toolkit, dir))?;
            checked.push(&job.recipe);
        }
    }
    let guard = |read: &[String]| mixing::check_headers(toolkit, read.iter().map(String::as_str));
    let finished = Runner { env, cache: &Cache::open(env)?, name: Some(name), guard: &guard }.run(jobs)?;
    for job in &finished {
        env.cargo.warn_once(&job.messages);
        env.cargo
            .warn_once(&diagnostics::remedy(&job.messages).map(|remedy| format!("help: {remedy}")).unwrap_or_default());
    }
    Ok(finished)
}

/// The package's name with the part of its version that two copies in one program must differ in.
fn package_identity(env: &Env) -> String {
    let part = |name| env.peek(name).unwrap_or("0");
    let version = ["CARGO_PKG_VERSION_MAJOR", "CARGO_PKG_VERSION_MINOR", "CARGO_PKG_VERSION_PATCH"].map(part);
    let significant = version.iter().position(|number| *number != "0").unwrap_or(2);
    format!("{} {}", part("CARGO_PKG_NAME"), version[..=significant].join("."))
}

fn link_device_code(
    env: &Env,
    decision: &Decision,
    name: &str,
    built: &[Built],
    dir: &Path,
) -> Result<Option<PathBuf>> {
    let cuda = || built.iter().filter(|built| built.source.language == Language::Cuda);
    if !decision.options.rdc || cuda().next().is_none() {
        return Ok(None);
    }
    // An image has one place for each GPU: sm_90a, if any file needs it, takes that of sm_90.
    let mut archs = arch::merged(cuda().flat_map(|built| built.archs.clone()).collect());
    archs.reverse();
    archs.dedup_by_key(|arch| arch.number());
    archs.reverse();
    let given: Vec<_> = cuda().map(|built| (files::name(&built.results[0]), built.results[0].clone())).collect();
    let inputs: Vec<_> = given.iter().map(|(name, _)| name.clone()).collect();
    let recipe = decision.planner(env).device_link(decision.host()?, &archs, &inputs)?;
    let linked = dir.join(if decision.options.image { "device-link.fatbin" } else { "device-link.o" });
    let job = Job { given, ..Job::new(recipe.into(), &format!("the device code of {name}"), "", vec![linked.clone()]) };
    run(env, &decision.toolkit, &format!("{name}-link"), &[job])?;
    Ok(Some(linked))
}
