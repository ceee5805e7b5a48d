//! Proves a compiler by building real standard headers with it, the way a build will.
//!
//! Only a success is remembered: a failure may have had a passing cause.

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::flags::Flags;
use crate::host::Host;
use crate::options::Options;
use crate::plan::{Planner, Products};
use crate::run::Runner;
use crate::scratch::Scratch;
use crate::settings::Compiler;
use crate::toolkit::Toolkit;
use crate::toolkit::inspect::{PIN_PARTS, parse_version};
use crate::{cache, files, revision};
use engine::{Digest, DiskStore, Job, Record, Store};
use std::path::Path;

/// The headers in which mismatches are known to show.
const SOURCE: &str = "#include <cmath>\n#include <cstdint>\n#include <cstdio>\n#include <functional>\n#include <string>\n\
                      __global__ void proof(float* x) { *x = std::sqrt(*x); }\n";

/// Functions that a glibc added and older toolkits declare otherwise, with the first toolkit that agrees.
const GLIBC_CLASHES: [(&str, &str); 2] = [("rsqrt", "13.2"), ("cospi", "13.0")];

/// Why a compiler fails.
pub struct Refusal {
    /// In one line.
    pub reason: String,
    /// If the cause is the C library, the first release that can parse it.
    pub release_for_glibc: Option<&'static str>,
}

/// The test of one compiler, with one toolkit and one build's settings.
pub struct Proof<'a> {
    /// Its files and warnings are of no interest to cargo.
    cx: Context,
    toolkit: &'a Toolkit,
    host: &'a Host,
    options: Options,
    key: Digest,
    /// The shared cache, and one in `OUT_DIR` for builds that have none.
    stores: [DiskStore; 2],
}

/// A proof's job and its files.
pub struct Trial {
    pub job: Job,
    products: Products,
    _scratch: Scratch,
}

impl<'a> Proof<'a> {
    pub fn new(cx: &Context, toolkit: &'a Toolkit, options: &Options, host: &'a Host) -> Result<Self> {
        // The user's other flags are left out, so that their faults are not blamed on the compiler.
        let device = options.flags.get("--allow-unsupported-compiler").cloned().into_iter().collect();
        let flags = Flags { device, std: options.flags.std.clone(), ..Flags::default() };
        let (compiler, image, plugins) = (options.compiler, options.image, options.plugins.clone());
        let options = Options { compiler, image, ptx: true, flags, plugins, ..Options::default() };

        let c_library = host.system_includes.iter().map(|dir| Path::new(dir).join("features.h"));
        let read = c_library.chain(options.plugins.iter().map(|(path, _)| path.clone()));
        let identities = read.map(|path| Digest::of_tool(&path)).chain([toolkit.identity, host.identity]);
        let settings = format!("{options:?} {:?} {:?} {}", host.flags, cx.env.get("CPATH"), revision::of_this_code());
        let key = Digest::of_list(identities.map(|digest| digest.to_string()).chain([settings, SOURCE.to_owned()]));
        let in_out_dir = cx.env.out_dir().ok().map(|dir| dir.join("cuda-build-proofs"));
        let stores = [cache::open(&cx.env)?, DiskStore::open(in_out_dir, cache::DEFAULT_CAP)];
        Ok(Proof { cx: cx.detached(), toolkit, host, options, key, stores })
    }

    pub fn has_passed(&self) -> bool {
        self.stores.iter().any(|store| store.record(self.key).is_some())
    }

    /// Runs it alone. An error says why no compiler can be tried.
    pub fn run(&self) -> Result<Option<Refusal>> {
        let runner = Runner { cx: &self.cx, toolkit: self.toolkit, name: None, launcher: &[], verbose: false };
        let error = match self.trial().and_then(|trial| runner.run(std::slice::from_ref(&trial.job)).map(|_| trial)) {
            Ok(trial) => return self.pass(&trial).map(|()| None),
            // Neither says anything about the compiler.
            Err(error) if matches!(error.kind(), ErrorKind::DiskFull | ErrorKind::OutOfMemory) => return Err(error),
            Err(error) => error,
        };
        // The evidence is what the tools printed.
        let said = |words: &str| error.evidence.iter().find(|line| line.contains(words));
        if let Some(line) = said("Unsupported .version").filter(|_| self.options.compiler == Compiler::Nvcc) {
            let complaint = line.rsplit(": ").next().unwrap_or(line);
            return Err(self.mismatch(&format!("its ptxas is older than its cicc: {complaint}")));
        }
        if said("Command-line error: invalid option").is_some() {
            return Err(self.mismatch("its cicc or cudafe++ does not know an option that its nvcc passes"));
        }
        let complaints = || error.evidence.iter().filter(|line| line.contains("error") || line.contains("fatal"));
        let clash = GLIBC_CLASHES
            .iter()
            .find_map(|(function, release)| Some((complaints().find(|line| line.contains(function))?, *release)));
        let line = clash.map(|(line, _)| line).or(complaints().next()).unwrap_or(&error.summary);
        Ok(Some(Refusal { reason: shortened(line.trim()), release_for_glibc: clash.map(|(_, release)| release) }))
    }

    /// Plans it, for running beside other jobs.
    pub fn trial(&self) -> Result<Trial> {
        // Every supported toolkit and clang knows sm_80, until a toolkit drops it.
        let archs = self.toolkit.supported_archs();
        let arch = archs.iter().find(|arch| arch.number() >= 80).unwrap_or(&archs[0]);
        let scratch = self.cx.scratch()?;
        let source = scratch.path().join("proof.cu");
        files::write(&source, SOURCE.as_bytes())?;
        let planner = Planner { cx: &self.cx, toolkit: self.toolkit, host: Some(self.host), options: &self.options };
        let (job, products) =
            planner.cuda(&[*arch])?.uncached().job(&files::text(&source), "", source.with_extension("out"));
        Ok(Trial { job: Job { is_urgent: true, ..job }, products, _scratch: scratch })
    }

    /// Ends a trial whose job was built.
    pub fn pass(&self, trial: &Trial) -> Result<()> {
        let (nvcc, ptx) = (self.toolkit.version(), trial.products.ptx.as_deref().map(files::read_text).transpose()?);
        if let Some(cicc) = ptx.as_deref().and_then(parse_version)
            && (cicc.major, cicc.minor) != (nvcc.major, nvcc.minor)
        {
            return Err(self.mismatch(&format!("nvcc is {nvcc}, and cicc (nvvm) is {cicc}")));
        }
        self.stores.iter().for_each(|store| store.put_record(self.key, &Record::of(&["passed"])));
        Ok(())
    }

    fn mismatch(&self, evidence: &str) -> Error {
        Error::new(ErrorKind::BrokenToolkit, format!("the parts of {} are from different releases", self.toolkit))
            .evidence(evidence)
            .help(PIN_PARTS)
    }
}

/// The header's name is enough, and keeps the line short.
fn shortened(line: &str) -> String {
    let path = line.split_once(':').filter(|_| line.starts_with('/')).map_or("", |(path, _)| path);
    line[path.rfind('/').map_or(0, |slash| slash + 1)..].chars().take(200).collect()
}
