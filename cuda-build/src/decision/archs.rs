//! Which GPU architectures a build is for, and why.

use crate::arch::gpu::gpus;
use crate::arch::parse::{self, Request};
use crate::arch::{Arch, merged};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::toolkit::Toolkit;

const VARIABLES: [&str; 3] = ["CUDAARCHS", "CUDA_COMPUTE_CAP", "TORCH_CUDA_ARCH_LIST"];

/// `cargo cuda pack` sets it to the folder that build scripts write their packs into.
pub const PACK_VARIABLE: &str = "CUDA_BUILD_PACK";

/// The architectures of a build, in rising order.
#[derive(Clone, Debug, Default)]
pub struct Archs {
    /// Each architecture once.
    pub list: Vec<Arch>,
    /// Where the choice came from.
    #[cfg_attr(not(any(feature = "cmake", feature = "tool")), expect(dead_code))]
    pub reason: String,
    /// Whether a variable or the build script named them.
    #[cfg_attr(not(any(feature = "cmake", feature = "tool")), expect(dead_code))]
    pub is_explicit: bool,
    /// Whether there was neither a setting nor a GPU to go by.
    is_guessed: bool,
}

impl Archs {
    /// The environment, else the crate's list, else the local GPUs, else every major family.
    pub fn choose(cx: &Context, toolkit: &Toolkit, crate_list: Option<&str>) -> Result<Self> {
        let supported = toolkit.supported_archs();
        let asked = asked(cx, crate_list);
        let mut is_guessed = false;
        let (reason, list) = match asked {
            Some((origin, text)) => (format!("from {origin}"), explicit(cx, toolkit, text, origin)?),
            None => match local(cx, supported) {
                list if list.is_empty() => {
                    is_guessed = true;
                    ("each major family, as no usable GPU was found".to_owned(), with_ptx(majors(supported)))
                }
                list => ("the local GPUs".to_owned(), with_ptx(list)),
            },
        };
        Ok(Archs { list: merged(list), reason, is_explicit: asked.is_some(), is_guessed })
    }

    /// Says, once for each build script, that a guess multiplies the time.
    pub(crate) fn warn_if_guessed(&self, cx: &Context) {
        static WARNED: std::sync::Once = std::sync::Once::new();
        if self.is_guessed {
            let ids: Vec<String> = self.list.iter().map(Arch::id).collect();
            let text = format!(
                "no GPU was found, so this builds for {} architectures ({}); for a faster build, name yours, as in CUDAARCHS=89",
                ids.len(),
                ids.join(", ")
            );
            WARNED.call_once(|| cx.cargo.warn(text));
        }
    }

    /// The part of the list that a file limited to `limit` is built for.
    pub(crate) fn limited(list: &[Arch], limit: &str, toolkit: &Toolkit) -> Result<Vec<Arch>> {
        let kept = Archs::within(list, limit)?;
        check(&kept, toolkit, "a file's limit")?;
        Ok(kept)
    }

    /// The same, whether or not a toolkit can build it.
    pub(crate) fn within(list: &[Arch], limit: &str) -> Result<Vec<Arch>> {
        let bounds = parse::limit(limit).map_err(|word| {
            Error::new(
                ErrorKind::InvalidSetting,
                format!("`{word}` in the limit \"{limit}\" is not a GPU architecture"),
            )
            .help("list architectures (\"90a;100a\") or give the oldest one (\"80+\")")
        })?;
        let mut kept = Vec::new();
        for (bound, and_later) in bounds {
            for arch in list {
                if and_later && arch.number >= bound.number {
                    kept.push(*arch);
                } else if arch.number == bound.number {
                    kept.push(Arch { suffix: bound.suffix.or(arch.suffix), ..*arch });
                } else if bound.suffix == Some('f') && is_in_family(arch.number, bound.number) {
                    kept.push(Arch { suffix: arch.suffix.or(bound.suffix), ..*arch });
                }
            }
        }
        Ok(merged(kept))
    }
}

/// Where a list of architectures is named, and that list. A pack is not for the GPUs of the machine that makes it.
pub fn asked<'a>(cx: &'a Context, crate_list: Option<&'a str>) -> Option<(&'a str, &'a str)> {
    let for_pack = || cx.env.peek(PACK_VARIABLE).map(|_| ("`cargo cuda pack`", "all-major"));
    cx.env.first(&VARIABLES).or(crate_list.map(|list| ("the build script", list))).or_else(for_pack)
}

fn explicit(cx: &Context, toolkit: &Toolkit, text: &str, origin: &str) -> Result<Vec<Arch>> {
    let supported = toolkit.supported_archs();
    let requests = parse::list(text).map_err(|word| {
        Error::new(ErrorKind::InvalidSetting, format!("`{word}` (from {origin}) is not a GPU architecture"))
            .help("write a list such as \"80;86-real;90a\" or \"8.0 9.0+PTX\", or native, all or all-major")
    })?;
    let mut list = Vec::new();
    for request in requests {
        match request {
            Request::One(arch) => list.push(arch),
            Request::All => list.extend(with_ptx(plain(supported).collect())),
            Request::AllMajor => list.extend(with_ptx(majors(supported))),
            Request::Native => match local(cx, supported) {
                found if found.is_empty() => {
                    return Err(Error::new(
                        ErrorKind::UnsupportedArch,
                        format!("`native` (from {origin}) needs a GPU that {toolkit} supports, and none was found"),
                    )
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
    Err(Error::new(ErrorKind::UnsupportedArch, format!("{toolkit} cannot build for {arch} (from {origin})"))
        .evidence(format!("it supports {}", ids.join(" ")))
        .help(format!(
            "remove {} from the list, or use {} toolkit",
            arch.id(),
            if too_old { "an older" } else { "a newer" }
        )))
}

/// The best code that this toolkit can make for each local GPU.
fn local(cx: &Context, supported: &[Arch]) -> Vec<Arch> {
    let mut list = Vec::new();
    for gpu in gpus(&cx.env) {
        let Some(best) = best_for(gpu.capability, supported) else {
            cx.cargo.warn(format!(
                "{} (sm_{}) is too old for this CUDA toolkit, so nothing is built for it",
                gpu.name, gpu.capability
            ));
            continue;
        };
        list.push(best);
    }
    list
}

/// Machine code runs within its family; a later family needs PTX.
fn best_for(gpu: u32, supported: &[Arch]) -> Option<Arch> {
    let older = || plain(supported).filter(|arch| arch.number <= gpu);
    let machine_code = older().rfind(|arch| is_in_family(gpu, arch.number));
    machine_code.or_else(|| older().next_back().map(|arch| Arch { machine_code: false, ptx: true, ..arch }))
}

/// Whether code for the architecture `first` also runs on `later`.
pub fn is_in_family(later: u32, first: u32) -> bool {
    // Tegra chips share a major version with other GPUs, but not their code.
    let is_tegra = |number| [53, 62, 72, 87, 101].contains(&number);
    later == first || (later / 10 == first / 10 && later > first && !is_tegra(first) && later != 101)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_gets_code_that_runs_on_it() {
        let supported: Vec<Arch> = [80, 86, 90, 100, 101, 120].map(|number| Arch::real(number, None)).into();
        let best = |gpu| best_for(gpu, &supported).map(|arch| arch.to_string()).unwrap_or_default();
        assert_eq!([89, 101, 103, 121, 130, 75].map(best), ["sm_86", "sm_101", "sm_100", "sm_120", "compute_120", ""]);
    }
}
