//! The host compiler: the first candidate that is proved to work with the toolkit.

mod candidates;
mod identify;
mod limits;
mod proof;

pub(crate) use identify::{cc_build, gcc_release, identify};
pub(crate) use proof::Proof;

use crate::digest::Digest;
use crate::env::Env;
use crate::error::{Error, Result, table};
use crate::plan::Options;
use crate::{Compiler, Toolkit, files};
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Gcc,
    Clang,
    Msvc,
}

/// A C++ compiler.
#[derive(Clone, Debug)]
pub struct Host {
    /// The program.
    pub path: PathBuf,
    pub(crate) family: Family,
    pub(crate) version: (u64, u64),
    /// The flags for cargo's target, `CXXFLAGS`, and `library_flags`.
    pub(crate) flags: Vec<String>,
    /// The flags that select another C++ library than the compiler's default.
    pub library_flags: Vec<String>,
    /// The compiler that the C++ library belongs to.
    pub(crate) library_owner: PathBuf,
    pub(crate) system_includes: Vec<String>,
    /// The program behind the driver, such as cc1plus.
    pub(crate) backend: Option<PathBuf>,
    pub(crate) identity: Digest,
    /// It was chosen before its proof, which its user must run.
    pub(crate) is_presumed: bool,
}

/// What is believed of a compiler without running its proof.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trust {
    /// An earlier success.
    Successes,
    /// Any earlier finding.
    Findings,
    /// Also that one never tried will work.
    Untried,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}.{}", self.family, self.version.0, self.version.1)
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Family::Gcc => "GCC",
            Family::Clang => "Clang",
            Family::Msvc => "MSVC",
        })
    }
}

/// What became of one candidate.
pub struct Verdict {
    /// The program.
    pub path: PathBuf,
    /// Its name and version, such as `GCC 12.2`.
    pub name: String,
    /// The compiler ready for use, or why it cannot be used.
    pub outcome: Result<Host, String>,
}

impl Host {
    /// `ccbin` is a host compiler that was named among the flags, with the place where it was.
    pub(crate) fn choose(
        env: &Env,
        toolkit: &Toolkit,
        options: &Options,
        ccbin: Option<(String, String)>,
        trust: Trust,
    ) -> Result<Host> {
        let explicit = candidates::explicit(env, options, ccbin)?;
        let paths = match &explicit {
            Some((path, _)) => vec![path.clone()],
            None => candidates::all(env, toolkit, options)?,
        };
        let mut refused = Vec::new();
        // Remembered refusals are trusted only as long as some compiler works.
        for trust in [trust, Trust::Successes] {
            refused.clear();
            for path in &paths {
                let verdict = judge(env, toolkit, options, path, trust)?;
                match verdict.outcome {
                    Ok(host) => {
                        host.watch(env, explicit.is_none());
                        return Ok(host);
                    }
                    Err(reason) => refused.push([files::text(path), verdict.name, reason]),
                }
            }
        }
        env.cargo.watch_variable("PATH");
        Err(none_works(toolkit, options, &refused, explicit.as_ref().map(|(_, origin)| origin.as_str())))
    }

    /// Judges every candidate, as a build with no settings would.
    pub fn survey(env: &Env, toolkit: &Toolkit) -> Result<Vec<Verdict>> {
        let options = Options { std: crate::build::settings::DEFAULT_STD.to_owned(), ..Options::default() };
        candidates::all(env, toolkit, &options)?
            .iter()
            .map(|path| judge(env, toolkit, &options, path, Trust::Findings))
            .collect()
    }

    /// The newest major version of GCC that the toolkit accepts.
    pub fn newest_gcc(toolkit: &Toolkit) -> Option<u64> {
        limits::newest(toolkit, Family::Gcc)
    }

    /// Any compiler for the target, for work that needs only its headers.
    #[cfg(feature = "bindgen")]
    pub(crate) fn any(env: &Env, toolkit: &Toolkit) -> Result<Host> {
        let mut paths = candidates::all(env, toolkit, &Options::default())?;
        paths.splice(0..0, candidates::explicit(env, &Options::default(), None)?.map(|(path, _)| path));
        let found = paths.iter().find_map(|path| identify(env, path).ok());
        found.ok_or_else(|| {
            Error::new("no C++ compiler was found for this target").help("install g++, or name a compiler in CXX")
        })
    }

    fn watch(&self, env: &Env, searched: bool) {
        env.cargo.watch_tool(&self.path);
        self.backend.iter().filter_map(|backend| backend.parent()).for_each(|dir| env.cargo.watch(dir));
        // Editors and terminals differ in PATH, but both have the system's own compilers on it.
        let is_system = |dir: &Path| dir == Path::new("/usr/bin") || dir == Path::new("/bin");
        if searched && !self.path.parent().is_some_and(is_system) {
            env.cargo.watch_variable("PATH");
        }
    }
}

fn judge(env: &Env, toolkit: &Toolkit, options: &Options, path: &Path, trust: Trust) -> Result<Verdict> {
    let host = match identify::identify(env, path) {
        Ok(host) => host,
        Err(error) => {
            return Ok(Verdict {
                path: path.to_owned(),
                name: String::new(),
                outcome: Err(error.summary().to_owned()),
            });
        }
    };
    let verdict = |outcome| Ok(Verdict { path: path.to_owned(), name: host.to_string(), outcome });
    if let Some(reason) = limits::objection(toolkit, options, &host) {
        return verdict(Err(reason));
    }
    let reason = match proved(env, toolkit, options, &host, trust)? {
        Ok(host) => return verdict(Ok(host)),
        Err(reason) => reason,
    };
    // clang takes the newest libstdc++ that is installed, which may be more than nvcc can parse.
    if host.family == Family::Clang {
        let gccs = candidates::all(env, toolkit, &Options::default())?
            .into_iter()
            .filter_map(|path| identify::identify(env, &path).ok());
        for variant in gccs.filter_map(|gcc| identify::with_library_of(&host, &gcc)) {
            if let Ok(variant) = proved(env, toolkit, options, &variant, trust)? {
                return verdict(Ok(variant));
            }
        }
    }
    verdict(Err(reason))
}

fn proved(env: &Env, toolkit: &Toolkit, options: &Options, host: &Host, trust: Trust) -> Result<Result<Host, String>> {
    let proof = Proof::new(env, toolkit, options, host)?;
    let finding = match proof.remembered() {
        None if trust == Trust::Untried => return Ok(Ok(Host { is_presumed: true, ..host.clone() })),
        Some(finding) if finding.is_ok() || trust != Trust::Successes => finding,
        _ => proof.run()?,
    };
    Ok(finding.map(|()| host.clone()))
}

fn none_works(toolkit: &Toolkit, options: &Options, refused: &[[String; 3]], explicit: Option<&str>) -> Error {
    let needs_clang = options.compiler == Compiler::Clang || !options.plugins.is_empty();
    let what = if needs_clang { "clang" } else { "host compiler" };
    let summary = match explicit {
        Some(origin) => format!("the compiler from {origin} does not work with {toolkit}"),
        None => format!("no {what} works with {toolkit}"),
    };
    let evidence = if refused.is_empty() { "none is installed".to_owned() } else { table(refused) };
    let mentions = |word: &str| refused.iter().any(|[.., reason]| reason.contains(word));
    let newest = |family| limits::newest(toolkit, family).unwrap_or_default();
    let remedy = if let Some(release) = proof::toolkit_for_glibc(mentions) {
        format!(
            "this toolkit cannot parse this glibc's math.h, and no other compiler changes that; use CUDA {release} or newer (`cargo cuda install {release}`)"
        )
    } else if !options.plugins.is_empty() && mentions("plugin") {
        "a plugin works only with the LLVM version that it was built against: install that clang, or rebuild the plugin"
            .to_owned()
    } else if options.compiler == Compiler::Clang {
        format!(
            "install a clang newer than this toolkit (clang 19 serves CUDA 12, clang 22 serves 13.0), or use an older toolkit than {}",
            toolkit.release()
        )
    } else if let Some(origin) = explicit {
        format!("remove it from {origin} to have a compiler chosen, or name GCC up to {} there", newest(Family::Gcc))
    } else if needs_clang {
        format!("install clang-{}, or use a newer toolkit (`cargo cuda install`)", newest(Family::Clang))
    } else if cfg!(windows) {
        "install the C++ build tools of a Visual Studio that this toolkit supports".to_owned()
    } else if mentions("builds for") {
        "install a cross g++ for cargo's target, or name one in CUDAHOSTCXX".to_owned()
    } else {
        format!("install g++-{}, or use a newer toolkit (`cargo cuda install`)", newest(Family::Gcc))
    };
    Error::new(summary).evidence(evidence).help(remedy)
}
