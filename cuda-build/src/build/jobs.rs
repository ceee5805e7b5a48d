//! One `Build` as jobs for the engine: its sources, their device link, and the host compiler's proof.

use super::sources::{Language, Source};
use crate::arch::{self, Arch};
use crate::context::Context;
use crate::decision::Decision;
use crate::decision::archs::Archs;
use crate::decision::proof::Proof;
use crate::emit::compile_db;
use crate::error::Result;
use crate::plan::{Plan, Products};
use crate::{files, package, rust};
use engine::{Digest, Given, Job};
use std::path::{Path, PathBuf};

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
}

/// The jobs of one output, as they are collected.
struct Jobs<'a> {
    cx: &'a Context,
    decision: &'a Decision,
    name: &'a str,
    /// The folder of the results.
    dir: PathBuf,
    list: Vec<Job>,
}

pub fn run<'a>(cx: &Context, decision: &Decision, name: &str, sources: &'a [Source]) -> Result<Built<'a>> {
    let kind = if decision.options.image { "images" } else { "objects" };
    let mut jobs = Jobs { cx, decision, name, dir: cx.env.out_dir()?.join(format!("{name}-{kind}")), list: Vec::new() };
    let sources = jobs.add_sources(sources)?;
    let linked = jobs.add_device_link(&sources)?;

    // Before compiling, so that an editor can help with the errors.
    let cuda = sources.iter().filter(|compiled| compiled.language == Language::Cuda);
    let entries = cuda.map(|Compiled { source, archs, .. }| (source.path.as_str(), archs[0], source.limit.is_some()));
    compile_db::update(cx, decision, name, &entries.collect::<Vec<_>>());

    let proof = decision.proof(cx)?;
    let trial = proof.as_ref().map(Proof::trial).transpose()?;
    jobs.list.extend(trial.iter().map(|trial| trial.job.clone()));
    decision.runner(cx, name).run(&jobs.list)?;
    proof.iter().zip(&trial).try_for_each(|(proof, trial)| proof.pass(trial))?;
    if decision.options.flags.keeps_files {
        cx.cargo.warn(format!("the intermediate files of {name} are in {}", jobs.kept_dir().display()));
    }
    Ok(Built { sources, linked })
}

impl Jobs<'_> {
    fn add_sources<'s>(&mut self, sources: &'s [Source]) -> Result<Vec<Compiled<'s>>> {
        let (decision, planner) = (self.decision, self.decision.planner(self.cx));
        // Kernels in anonymous namespaces get global symbols, so two libraries must never share an id.
        let scope = if decision.options.image {
            String::new()
        } else {
            format!("{} {}", package::identity(self.cx), self.name)
        };
        let out_dir = files::text(&self.cx.env.out_dir()?);
        let (mut plans, mut compiled) = (Vec::<(Language, Vec<Arch>, Plan)>::new(), Vec::new());
        for source in sources {
            let archs = match &source.limit {
                Some(limit) => Archs::limited(&decision.archs.list, limit, &decision.toolkit)?,
                None => decision.archs.list.clone(),
            };
            if archs.is_empty() {
                continue;
            }
            let language = if decision.options.flags.all_is_cuda { Language::Cuda } else { source.language };
            let known = plans.iter().position(|plan| plan.0 == language && plan.1 == archs);
            if known.is_none() {
                let plan = match language {
                    Language::Cuda => planner.cuda(&archs)?,
                    language => planner.host_source(decision.host()?, language == Language::C)?,
                };
                plans.push((language, archs.clone(), plan));
            }
            // Named by the path that OUT_DIR is not part of, so that archives are the same everywhere.
            let stable = source.path.strip_prefix(&out_dir).unwrap_or(&source.path);
            let stem =
                format!("{}-{}", rust::sanitize(&files::name(stable.as_ref())), &Digest::of(stable).short()[..8]);
            let plan = &plans[known.unwrap_or(plans.len() - 1)].2;
            let products = self.add(plan, &source.path, &format!("{scope}{stable}"), &stem);
            compiled.push(Compiled { source, language, archs, products });
        }
        Ok(compiled)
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
        let linked = self.add(&plan, &format!("the device code of {}", self.name), "", "device-link").main;
        let job = self.list.last_mut().expect("it was just added");
        job.given.extend(inputs.into_iter().zip(objects).map(|(name, object)| (name, Given::Copy(object.to_owned()))));
        job.after = after;
        Ok(Some(linked))
    }

    fn add(&mut self, plan: &Plan, source: &str, scope: &str, stem: &str) -> Products {
        let ending = if self.decision.options.image { "fatbin" } else { "o" };
        let (job, products) = plan.job(source, scope, self.dir.join(format!("{stem}.{ending}")));
        let kept_dir = plan.keeps_files.then(|| self.kept_dir().join(stem));
        self.list.push(Job { history: Some(self.name.to_owned()), kept_dir, ..job });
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
