//! Proves a compiler by building real standard headers with it, the way a build will.

use super::Host;
use crate::digest::Digest;
use crate::env::Env;

use crate::error::{DISK_FULL, Error, Result};
use crate::plan::{Job, Options, Planner};
use crate::run::{Cache, Runner};
use crate::toolkit::inspect::{PIN_PARTS, parse_version};
use crate::{Compiler, Toolkit, files};
use std::path::Path;

/// The headers in which mismatches are known to show.
const SOURCE: &str = "#include <cmath>\n#include <cstdint>\n#include <cstdio>\n#include <functional>\n#include <string>\n\
                      __global__ void proof(float* x) { *x = std::sqrt(*x); }\n";

/// Functions that a glibc added and older toolkits declare otherwise, with the first toolkit that agrees.
const GLIBC_CLASHES: [(&str, &str); 2] = [("rsqrt", "13.2"), ("cospi", "13.0")];

pub fn toolkit_for_glibc(mentions: impl Fn(&str) -> bool) -> Option<&'static str> {
    GLIBC_CLASHES.iter().find(|(function, _)| mentions(function)).map(|(_, release)| *release)
}

/// An error says in one line why the compiler fails.
pub type Finding = Result<(), String>;

/// The test of one compiler, with one toolkit and one build's settings.
pub struct Proof<'a> {
    /// Its files and warnings are of no interest to cargo.
    env: Env,
    toolkit: &'a Toolkit,
    host: &'a Host,
    options: Options,
    key: Digest,
    /// The shared cache, and one in `OUT_DIR` for builds that have none.
    records: [Cache; 2],
}

/// A proof's job and the folder of its files.
pub struct Trial {
    pub job: Job,
    _scratch: files::Scratch,
}

impl<'a> Proof<'a> {
    pub fn new(env: &Env, toolkit: &'a Toolkit, options: &Options, host: &'a Host) -> Result<Self> {
        // The user's other flags are left out, so that their faults are not blamed on the compiler.
        let flags =
            options.flags.iter().filter(|flag| flag.ends_with("-allow-unsupported-compiler")).cloned().collect();
        let (std, plugins) = (options.std.clone(), options.plugins.clone());
        let options = Options {
            compiler: options.compiler,
            image: options.image,
            ptx: true,
            flags,
            std,
            plugins,
            ..Options::default()
        };

        let c_library = host.system_includes.iter().map(|dir| Path::new(dir).join("features.h"));
        let read =
            c_library.chain(options.plugins.iter().map(|(path, _)| path.clone())).map(|path| Digest::of_tool(&path));
        let identities = read.chain([toolkit.identity, host.identity]).map(|digest| digest.to_string());
        let key = Digest::of_list(
            identities.chain([format!("{options:?} {:?} {:?}", host.flags, env.get("CPATH")), SOURCE.to_owned()]),
        );
        let records = [Cache::open(env)?, Cache::at(env.out_dir().ok().map(|dir| dir.join("cuda-build-proofs")))];
        Ok(Proof { env: env.detached(), toolkit, host, options, key, records })
    }

    /// What an earlier run found.
    pub fn remembered(&self) -> Option<Finding> {
        let record = self.records.iter().find_map(|cache| cache.get(self.key))?;
        Some(record.into_iter().next().map_or(Ok(()), Err))
    }

    /// Runs it alone. An error says why no compiler can be tried.
    pub fn run(&self) -> Result<Finding> {
        let runner = Runner { env: &self.env, cache: &Cache::at(None), name: None, guard: &|_| Ok(()) };
        let text = match self.trial().and_then(|trial| runner.run(std::slice::from_ref(&trial.job)).map(|_| trial)) {
            Ok(trial) => return self.pass(&trial).map(Ok),
            // Neither says anything about the compiler.
            Err(error) if [DISK_FULL, "was killed while"].iter().any(|sign| error.to_string().contains(sign)) => {
                return Err(error);
            }
            Err(error) => error.to_string(),
        };
        if let Some(line) = text.lines().find(|line| line.contains("Unsupported .version"))
            && self.options.compiler == Compiler::Nvcc
        {
            let complaint = line.rsplit(": ").next().unwrap_or(line);
            return Err(self.mismatch(&format!("its ptxas is older than its cicc: {complaint}")));
        }
        if text.contains("Command-line error: invalid option") {
            return Err(self.mismatch("its cicc or cudafe++ does not know an option that its nvcc passes"));
        }
        let reason = first_complaint(&text);
        self.records.iter().for_each(|cache| cache.put(self.key, std::slice::from_ref(&reason)));
        Ok(Err(reason))
    }

    /// Plans it, for running beside other jobs.
    pub fn trial(&self) -> Result<Trial> {
        // Every supported toolkit and clang knows sm_80, until a toolkit drops it.
        let archs = self.toolkit.supported_archs();
        let arch = archs.iter().find(|arch| arch.number() >= 80).unwrap_or(&archs[0]);
        let scratch = self.env.scratch()?;
        let [source, product, ptx] = ["proof.cu", "proof.out", "proof.ptx"].map(|name| scratch.0.join(name));
        files::write(&source, SOURCE.as_bytes())?;
        let planner = Planner { env: &self.env, toolkit: self.toolkit, host: Some(self.host), options: &self.options };
        let job = Job::new(planner.cuda(&[*arch])?.into(), &files::text(&source), "", vec![product, ptx]);
        Ok(Trial { job: Job { is_check: true, ..job }, _scratch: scratch })
    }

    /// Ends a trial whose job was built.
    pub fn pass(&self, trial: &Trial) -> Result<()> {
        let nvcc = self.toolkit.version();
        if let Some(cicc) = parse_version(&files::read_text(&trial.job.destinations[1])?)
            && (cicc.major, cicc.minor) != (nvcc.major, nvcc.minor)
        {
            return Err(self.mismatch(&format!("nvcc is {nvcc}, and cicc (nvvm) is {cicc}")));
        }
        self.records.iter().for_each(|cache| cache.put(self.key, &[]));
        Ok(())
    }

    fn mismatch(&self, evidence: &str) -> Error {
        Error::new(format!("the parts of {} are from different releases", self.toolkit))
            .evidence(evidence)
            .help(PIN_PARTS)
    }
}

fn first_complaint(text: &str) -> String {
    let mut lines = text.lines().map(str::trim);
    let summary = lines.next().unwrap_or_default();
    let complaints: Vec<&str> = lines.filter(|line| line.contains("error") || line.contains("fatal")).collect();
    let about_glibc = complaints.iter().find(|line| toolkit_for_glibc(|function| line.contains(function)).is_some());
    let line = about_glibc.or(complaints.first()).copied().unwrap_or(summary);
    // The header's name is enough, and keeps the line short.
    let line = if line.starts_with('/') {
        line.split_once(':').and_then(|(path, _)| Some(&line[path.rfind('/')? + 1..])).unwrap_or(line)
    } else {
        line
    };
    line.chars().take(200).collect()
}
