//! Proves a compiler by building real standard headers with it, the way a build will.

use super::Host;
use crate::digest::Digest;
use crate::env::Env;
use crate::error::{Error, Result};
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

/// The inner error says in one line why this compiler fails; the outer, why none can be tried.
pub fn prove(
    env: &Env,
    toolkit: &Toolkit,
    options: &Options,
    host: &Host,
    trust_refusals: bool,
) -> Result<Result<(), String>> {
    // The user's other flags are left out, so that their faults are not blamed on the compiler.
    let flags = options.flags.iter().filter(|flag| flag.ends_with("-allow-unsupported-compiler")).cloned().collect();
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
    let read = c_library.chain(options.plugins.iter().map(|(path, _)| path.clone())).map(|path| Digest::of_tool(&path));
    let identities = read.chain([toolkit.identity, host.identity]).map(|digest| digest.to_string());
    let key = Digest::of_list(
        identities.chain([format!("{options:?} {:?} {:?}", host.flags, env.get("CPATH")), SOURCE.to_owned()]),
    );
    let shared = Cache::open(env)?;
    let local = Cache::at(env.out_dir().ok().map(|dir| dir.join("cuda-build-proofs")));
    match shared.get(key).or_else(|| local.get(key)).as_deref() {
        Some([]) => return Ok(Ok(())),
        Some([reason]) if trust_refusals => return Ok(Err(reason.clone())),
        _ => {}
    }
    let outcome = attempt(env, toolkit, &options, host)?;
    let record: Vec<String> = outcome.clone().err().into_iter().collect();
    [shared, local].iter().for_each(|cache| cache.put(key, &record));
    Ok(outcome)
}

fn attempt(env: &Env, toolkit: &Toolkit, options: &Options, host: &Host) -> Result<Result<(), String>> {
    let scratch = env.scratch()?;
    let (source, ptx) = (scratch.0.join("proof.cu"), scratch.0.join("proof.ptx"));
    files::write(&source, SOURCE.as_bytes())?;
    // Every supported toolkit and clang knows sm_80, until a toolkit drops it.
    let archs = toolkit.supported_archs();
    let arch = archs
        .iter()
        .find(|arch| arch.number() >= 80)
        .ok_or_else(|| Error::new(format!("{toolkit} lists no architectures")).help(PIN_PARTS))?;

    // Its files and warnings are of no interest to cargo.
    let quiet = env.detached();
    let built = Planner { env: &quiet, toolkit, host: Some(host), options }.cuda(&[*arch]).and_then(|recipe| {
        let job = Job::new(recipe.into(), &files::text(&source), "", vec![scratch.0.join("proof.out"), ptx.clone()]);
        Runner { env: &quiet, cache: &Cache::at(None), name: None, guard: &|_| Ok(()) }.run(&[job])
    });
    let mismatch = |evidence: &str| {
        Err(Error::new(format!("the parts of {toolkit} are from different releases"))
            .evidence(evidence)
            .help(PIN_PARTS))
    };
    if let Err(error) = built {
        let text = error.to_string();
        return match text.lines().find(|line| line.contains("Unsupported .version")) {
            Some(line) if options.compiler == Compiler::Nvcc => {
                mismatch(&format!("its ptxas is older than its cicc: {}", line.rsplit(": ").next().unwrap_or(line)))
            }
            _ if text.contains("Command-line error: invalid option") => {
                mismatch("its cicc or cudafe++ does not know an option that its nvcc passes")
            }
            // Neither says anything about the compiler.
            _ if text.contains(crate::error::DISK_FULL) || text.contains("was killed while") => Err(error),
            _ => Ok(Err(first_complaint(&text))),
        };
    }
    match parse_version(&files::read_text(&ptx)?) {
        Some(cicc) if (cicc.major, cicc.minor) != (toolkit.version().major, toolkit.version().minor) => {
            mismatch(&format!("nvcc is {}, and cicc (nvvm) is {cicc}", toolkit.version()))
        }
        _ => Ok(Ok(())),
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
