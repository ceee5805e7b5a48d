//! GPU architectures: which ones a build is for, and why.

mod gpu;
mod parse;

pub use gpu::{Gpu, gpus};

use crate::Toolkit;
use crate::env::Env;
use crate::error::{Error, Result};
use parse::Request;
use std::fmt;

const VARIABLES: [&str; 3] = ["CUDAARCHS", "CUDA_COMPUTE_CAP", "TORCH_CUDA_ARCH_LIST"];

/// One GPU architecture of a build. It displays as `sm_86`, or `compute_86` if only PTX is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    number: u32,
    suffix: Option<char>,
    machine_code: bool,
    ptx: bool,
}

impl Arch {
    /// The compute capability times ten: 86, or 120.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// `a` for code that runs on this architecture alone, `f` for its family.
    pub fn suffix(&self) -> Option<char> {
        self.suffix
    }

    /// Whether machine code is built.
    pub fn has_machine_code(&self) -> bool {
        self.machine_code
    }

    /// Whether PTX is kept, for the driver to compile for later GPUs.
    pub fn has_ptx(&self) -> bool {
        self.ptx
    }

    pub(crate) fn real(number: u32, suffix: Option<char>) -> Self {
        Arch { number, suffix, machine_code: true, ptx: false }
    }

    /// `86` or `90a`.
    pub(crate) fn id(&self) -> String {
        format!("{}{}", self.number, self.suffix.map(String::from).unwrap_or_default())
    }

    /// The spelling of `CUDAARCHS`.
    pub(crate) fn cmake(&self) -> String {
        match (self.machine_code, self.ptx) {
            (true, true) => self.id(),
            (true, false) => self.id() + "-real",
            (false, _) => self.id() + "-virtual",
        }
    }

    fn is_in(&self, list: &[Arch]) -> bool {
        list.iter().any(|other| other.id() == self.id())
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", if self.machine_code { "sm" } else { "compute" }, self.id())
    }
}

/// The code that these architectures put in an image: `sm_80`, `sm_90`, `compute_90`.
pub(crate) fn code_names(archs: &[Arch]) -> Vec<String> {
    let real = archs.iter().filter(|arch| arch.machine_code).map(|arch| format!("sm_{}", arch.id()));
    real.chain(archs.iter().filter(|arch| arch.ptx).map(|arch| format!("compute_{}", arch.id()))).collect()
}

/// The architectures of a build, in rising order.
#[derive(Clone, Debug)]
pub struct Archs {
    /// Each architecture once.
    pub list: Vec<Arch>,
    /// Where the choice came from.
    pub reason: String,
}

impl Archs {
    /// The environment, else the crate's list, else the local GPUs, else every major family.
    pub fn choose(env: &Env, toolkit: &Toolkit, crate_list: Option<&str>) -> Result<Self> {
        let supported = toolkit.supported_archs();
        let (reason, list) = match env.first(&VARIABLES).or(crate_list.map(|list| ("the build script", list))) {
            Some((origin, text)) => (format!("from {origin}"), explicit(env, toolkit, text, origin)?),
            None => match local(env, supported) {
                list if list.is_empty() => {
                    ("each major family, as no usable GPU was found".to_owned(), with_ptx(majors(supported)))
                }
                list => ("the local GPUs".to_owned(), with_ptx(list)),
            },
        };
        Ok(Archs { list: merged(list), reason })
    }

    /// The part of the list that a file limited to `limit` is built for.
    pub(crate) fn limited(list: &[Arch], limit: &str, toolkit: &Toolkit) -> Result<Vec<Arch>> {
        let bounds = parse::limit(limit).map_err(|word| {
            Error::new(format!("`{word}` in the limit \"{limit}\" is not a GPU architecture"))
                .help("list architectures (\"90a;100a\") or give the oldest one (\"80+\")")
        })?;
        let mut kept = Vec::new();
        for (bound, and_later) in bounds {
            for arch in list {
                if and_later && arch.number >= bound.number {
                    kept.push(*arch);
                } else if arch.number == bound.number {
                    kept.push(Arch { suffix: bound.suffix.or(arch.suffix), ..*arch });
                }
            }
        }
        check(&kept, toolkit, "a file's limit")?;
        Ok(merged(kept))
    }
}

fn explicit(env: &Env, toolkit: &Toolkit, text: &str, origin: &str) -> Result<Vec<Arch>> {
    let supported = toolkit.supported_archs();
    let requests = parse::list(text).map_err(|word| {
        Error::new(format!("`{word}` (from {origin}) is not a GPU architecture"))
            .help("write a list such as \"80;86-real;90a\" or \"8.0 9.0+PTX\", or native, all or all-major")
    })?;
    let mut list = Vec::new();
    for request in requests {
        match request {
            Request::One(arch) => list.push(arch),
            Request::All => list.extend(with_ptx(plain(supported).collect())),
            Request::AllMajor => list.extend(with_ptx(majors(supported))),
            Request::Native => match local(env, supported) {
                found if found.is_empty() => {
                    return Err(Error::new(format!(
                        "`native` (from {origin}) needs a GPU that {toolkit} supports, and none was found"
                    ))
                    .help("name the architectures instead, for example CUDAARCHS=\"80;90\""));
                }
                found => list.extend(found),
            },
        }
    }
    check(&list, toolkit, origin)?;
    Ok(list)
}

fn check(list: &[Arch], toolkit: &Toolkit, origin: &str) -> Result<()> {
    let supported = toolkit.supported_archs();
    let Some(arch) = list.iter().find(|arch| !arch.is_in(supported)) else { return Ok(()) };
    let too_old = supported.first().is_some_and(|oldest| arch.number < oldest.number);
    let ids: Vec<_> = supported.iter().map(Arch::id).collect();
    Err(Error::new(format!("{toolkit} cannot build for {arch} (from {origin})"))
        .evidence(format!("it supports {}", ids.join(" ")))
        .help(format!(
            "remove {} from the list, or use {} toolkit",
            arch.id(),
            if too_old { "an older" } else { "a newer" }
        )))
}

/// The best code that this toolkit can make for each local GPU.
fn local(env: &Env, supported: &[Arch]) -> Vec<Arch> {
    let mut list = Vec::new();
    for gpu in gpus(env) {
        let Some(best) = plain(supported).rfind(|arch| arch.number <= gpu.capability) else {
            env.cargo.warn(format!(
                "{} (sm_{}) is too old for this CUDA toolkit, so nothing is built for it",
                gpu.name, gpu.capability
            ));
            continue;
        };
        // Machine code runs within its major family; a later family needs PTX.
        let same_family = best.number / 10 == gpu.capability / 10;
        list.push(Arch { machine_code: same_family, ptx: !same_family, ..best });
    }
    list
}

fn plain(supported: &[Arch]) -> impl DoubleEndedIterator<Item = Arch> {
    supported.iter().copied().filter(|arch| arch.suffix.is_none())
}

fn majors(supported: &[Arch]) -> Vec<Arch> {
    let mut list: Vec<_> = plain(supported).collect();
    list.dedup_by_key(|arch| arch.number / 10);
    list
}

fn with_ptx(mut list: Vec<Arch>) -> Vec<Arch> {
    list.iter_mut().max().into_iter().for_each(|newest| newest.ptx = true);
    list
}

/// In rising order, with each architecture once.
pub(crate) fn merged(mut list: Vec<Arch>) -> Vec<Arch> {
    list.sort();
    list.dedup_by(|next, kept| {
        let same = next.id() == kept.id();
        if same {
            kept.machine_code |= next.machine_code;
            kept.ptx |= next.ptx;
        }
        same
    });
    list
}

/// The architectures that nvcc's help text offers.
pub(crate) fn offered(help: &str) -> Vec<Arch> {
    merged(help.split('\'').filter_map(|word| parse::number(word.strip_prefix("sm_")?)).collect())
}
