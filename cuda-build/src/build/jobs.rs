//! One `Build` as jobs for the engine: its sources, their device link, and the host compiler's proof.

use super::sources::{Language, Source};
use crate::arch::{self, Arch};
use crate::context::Context;
use crate::decision::Decision;
use crate::decision::archs::Archs;
use crate::decision::proof::Proof;
use crate::emit::compile_db;
use crate::error::Result;
use crate::flags::Flag;
use crate::options::Options;
use crate::plan::{Plan, Planner, Products};
use crate::settings::{Own, Settings};
use crate::{checkout, files, package, rust};
use engine::{Digest, Given, Inputs, Job};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A source that is built, for which architectures, and its results.
pub struct Compiled<'a> {
    pub source: &'a Source,
    pub archs: Vec<Arch>,
    pub language: Language,
    pub products: Products,
}

pub struct Built<'a> {
    pub sources: Vec<Compiled<'a>>,
    /// The result of the device link, if there is one.
    pub linked: Option<PathBuf>,
    /// The flags that only some sources have, for the host compiler and the CUDA compiler.
    pub own_flags: Vec<Flag>,
    /// What the compilers saw of the file system, the files that flags name, and why that may not be all.
    pub inputs: Vec<Arc<Inputs>>,
    pub flag_files: Vec<PathBuf>,
    pub doubt: Option<String>,
}

/// The jobs of one output, as they are collected.
struct Jobs<'a> {
    cx: &'a Context,
    decision: &'a Decision,
    settings: &'a Settings,
    name: &'a str,
    /// The folder of the results.
    dir: PathBuf,
    list: Vec<Job>,
    /// The options for each set of a source's own settings.
    options: Vec<(Own, Options)>,
}

pub fn run<'a>(
    cx: &Context,
    decision: &Decision,
    settings: &Settings,
    name: &str,
    sources: &'a [Source],
) -> Result<Built<'a>> {
    let kind = if decision.options.image { "images" } else { "objects" };
    let dir = cx.env.out_dir()?.join(format!("{name}-{kind}"));
    let mut jobs = Jobs { cx, decision, settings, name, dir, list: Vec::new(), options: Vec::new() };
    let sources = jobs.add_sources(sources)?;
    let linked = jobs.add_device_link(&sources)?;
    decision.archs.warn_if_guessed(cx);

    // Before compiling, so that an editor can help with the errors.
    let cuda = sources.iter().filter(|compiled| compiled.language == Language::Cuda);
    let entries = cuda.map(|Compiled { source, archs, .. }| compile_db::Entry {
        source: &source.path,
        arch: archs[0],
        is_limited: source.limit.is_some(),
        options: jobs.options_of(source),
    });
    compile_db::update(cx, decision, name, &entries.collect::<Vec<_>>());

    let (own_jobs, doubt) = (jobs.list.len(), jobs.list.iter().find_map(|job| job.recipe.doubt.clone()));
    let proof = decision.proof(cx)?;
    let trial = proof.as_ref().map(Proof::trial).transpose()?;
    jobs.list.extend(trial.iter().map(|trial| trial.job.clone()));
    let outcomes = decision.runner(cx, name).run(&jobs.list)?;
    proof.iter().zip(&trial).try_for_each(|(proof, trial)| proof.pass(trial))?;
    if jobs.options.iter().any(|(_, options)| options.flags.keeps_files) {
        cx.cargo.warn(format!("the intermediate files of {name} are in {}", jobs.kept_dir().display()));
    }
    let own = jobs.options.iter().filter(|(own, _)| !own.flags.is_empty()).map(|(_, options)| &options.flags);
    let plugins = decision.options.plugins.iter().map(|(path, _)| path);
    Ok(Built {
        sources,
        linked,
        own_flags: own.flat_map(|flags| [&flags.host[..], &flags.device].concat()).collect(),
        inputs: outcomes.into_iter().take(own_jobs).flat_map(|outcome| outcome.manifest.inputs).collect(),
        flag_files: jobs.options.iter().flat_map(|(_, options)| &options.flags.files).chain(plugins).cloned().collect(),
        doubt,
    })
}

impl Jobs<'_> {
    fn add_sources<'s>(&mut self, sources: &'s [Source]) -> Result<Vec<Compiled<'s>>> {
        let decision = self.decision;
        // Kernels in anonymous namespaces get global symbols, so two libraries must never share an id.
        let scope = if decision.options.image {
            String::new()
        } else {
            format!("{} {}", package::identity(self.cx), self.name)
        };
        let roots = [Some(self.cx.env.out_dir()?), checkout::store(self.cx)];
        let roots = Vec::from_iter(roots.iter().flatten().map(|dir| files::text(dir)));
        let (mut plans, mut compiled) = (Vec::<(Language, Vec<Arch>, &Own, Plan)>::new(), Vec::new());
        for source in sources {
            let archs = match &source.limit {
                Some(limit) => Archs::limited(&decision.archs.list, limit, &decision.toolkit)?,
                None => decision.archs.list.clone(),
            };
            if archs.is_empty() {
                continue;
            }
            self.read_options(source)?;
            let planner = Planner { options: self.options_of(source), ..decision.planner(self.cx) };
            let language = if planner.options.flags.all_is_cuda { Language::Cuda } else { source.language };
            let known = plans.iter().position(|plan| plan.0 == language && plan.1 == archs && *plan.2 == source.own);
            if known.is_none() {
                let plan = match language {
                    Language::Cuda => planner.cuda(&archs)?,
                    language => planner.host_source(decision.host()?, language == Language::C)?,
                };
                plans.push((language, archs.clone(), &source.own, plan));
            }
            // Named without OUT_DIR or the checkouts' folder, so that archives and packs are the same everywhere.
            let stable = roots.iter().find_map(|root| source.path.strip_prefix(root)).unwrap_or(&source.path);
            let stable =
                if source.variant.is_empty() { stable.to_owned() } else { format!("{stable} {}", source.variant) };
            let stem =
                format!("{}-{}", rust::sanitize(&files::name(stable.as_ref())), &Digest::of(&stable).short()[..8]);
            let plan = &plans[known.unwrap_or(plans.len() - 1)].3;
            let products = self.add(plan, &source.path, &source.variant, &format!("{scope}{stable}"), &stem);
            compiled.push(Compiled { source, language, archs, products });
        }
        Ok(compiled)
    }

    fn read_options(&mut self, source: &Source) -> Result<()> {
        let Decision { toolkit, libraries, options: whole, .. } = self.decision;
        if self.options.iter().all(|(own, _)| *own != source.own) {
            let options = match source.own == Own::default() {
                true => whole.clone(),
                false => Options::new(self.cx, &self.settings.with(&source.own), toolkit, libraries, whole.image)?,
            };
            options.check_part_of(whole, &source.path)?;
            self.options.push((source.own.clone(), options));
        }
        Ok(())
    }

    fn options_of(&self, source: &Source) -> &Options {
        self.options.iter().find(|(own, _)| *own == source.own).map_or(&self.decision.options, |(_, options)| options)
    }

    /// `sources` are those of the jobs so far, in their order.
    fn add_device_link(&mut self, sources: &[Compiled]) -> Result<Option<PathBuf>> {
        let after: Vec<usize> = (0..sources.len()).filter(|&at| sources[at].language == Language::Cuda).collect();
        if !self.decision.options.flags.rdc || after.is_empty() {
            return Ok(None);
        }
        // An image has one place for each GPU: sm_90a, if any file needs it, takes that of sm_90.
        let mut archs = arch::merged(after.iter().flat_map(|&at| sources[at].archs.clone()).collect());
        archs.reverse();
        archs.dedup_by_key(|arch| arch.number());
        archs.reverse();
        let objects: Vec<&Path> = after.iter().map(|&at| &*sources[at].products.main).collect();
        let inputs: Vec<String> = objects.iter().map(|object| files::name(object)).collect();
        let plan = self.decision.planner(self.cx).device_link(self.decision.host()?, &archs, &inputs)?;
        let linked = self.add(&plan, &format!("the device code of {}", self.name), "", "", "device-link").main;
        let job = self.list.last_mut().expect("it was just added");
        job.given.extend(inputs.into_iter().zip(objects).map(|(name, object)| (name, Given::Copy(object.to_owned()))));
        job.after = after;
        Ok(Some(linked))
    }

    fn add(&mut self, plan: &Plan, source: &str, variant: &str, scope: &str, stem: &str) -> Products {
        let ending = if self.decision.options.image { "fatbin" } else { "o" };
        let (job, products) = plan.job(source, scope, self.dir.join(format!("{stem}.{ending}")));
        let kept_dir = plan.keeps_files.then(|| self.kept_dir().join(stem));
        self.list.push(Job { history: Some(self.name.to_owned()), variant: variant.to_owned(), kept_dir, ..job });
        products
    }

    /// Holds a folder for each job whose files are kept.
    fn kept_dir(&self) -> PathBuf {
        match &self.decision.options.flags.keep_dir {
            Some(dir) => files::absolute(dir.as_ref()).join(files::name(&self.dir)),
            None => self.dir.join("kept"),
        }
    }
}
