//! Whether a pack has the architectures that a build would be for. No toolkit is asked.

use super::Pack;
use crate::arch::Arch;
use crate::arch::gpu::gpus;
use crate::arch::parse::{self, Request};
use crate::context::Context;
use crate::decision::archs::{Archs, asked, is_in_family};

/// Why the pack will not do, if so. `limits` are those of its sources.
pub fn lack(pack: &Pack, cx: &Context, crate_list: Option<&str>, limits: &[&str]) -> Option<String> {
    let one = |request| if let Request::One(arch) = request { Some(arch) } else { None };
    let built: Vec<Arch> = parse::list(&pack.archs.join(";")).unwrap_or_default().into_iter().filter_map(one).collect();
    let has = pack.archs.join(", ");
    let for_gpus = || {
        let gpu = gpus(&cx.env).into_iter().find(|gpu| !serves(&built, limits, pack.is_linked, gpu.capability))?;
        Some(format!("they are for {has}, and not for this machine's {} (sm_{})", gpu.name, gpu.capability))
    };
    let Some((origin, text)) = asked(cx, crate_list) else { return for_gpus() };
    let lacks = |what: &str| Some(format!("they are for {has}, and not for {what} (from {origin})"));
    let Ok(requests) = parse::list(text) else { return lacks(text) };
    requests.into_iter().find_map(|request| match request {
        Request::One(arch) if covers(&built, &arch) => None,
        Request::One(arch) => lacks(&arch.cmake()),
        Request::Native => for_gpus(),
        Request::All | Request::AllMajor if text.eq_ignore_ascii_case(&pack.asked_archs) => None,
        Request::All | Request::AllMajor => lacks(text),
    })
}

/// PTX beside machine code is there for later GPUs, which any PTX of the pack's also serves.
fn covers(built: &[Arch], wanted: &Arch) -> bool {
    let same = built.iter().find(|arch| arch.id() == wanted.id());
    match wanted.machine_code {
        true => same.is_some_and(Arch::has_machine_code) && (!wanted.ptx || built.iter().any(Arch::has_ptx)),
        false => same.is_some_and(Arch::has_ptx),
    }
}

/// Whether each source that would be compiled for a GPU has code that runs on it. Linking leaves only machine code.
fn serves(built: &[Arch], limits: &[&str], is_linked: bool, gpu: u32) -> bool {
    let runs = |archs: &[Arch]| archs.iter().any(|arch| runs_on(&Arch { ptx: arch.ptx && !is_linked, ..*arch }, gpu));
    let within = |archs: &[Arch], limit| Archs::within(archs, limit).unwrap_or_default();
    let is_left_out = |limit| within(&[Arch::real(gpu, None)], limit).is_empty();
    runs(built) && limits.iter().all(|limit| is_left_out(limit) || runs(&within(built, limit)))
}

fn runs_on(arch: &Arch, gpu: u32) -> bool {
    match arch.suffix {
        Some('a') => gpu == arch.number,
        Some(_) => is_in_family(gpu, arch.number),
        None => is_in_family(gpu, arch.number) || (arch.ptx && gpu > arch.number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_served_only_if_every_file_for_it_runs() {
        let built = [Arch::real(80, None), Arch { ptx: true, ..Arch::real(90, None) }];
        for (limit, is_linked, gpu, expected) in [
            ("80+", false, 89, true),
            ("89+", false, 89, false),
            ("89+", false, 86, true),
            ("90a", false, 90, true),
            ("100a", false, 100, false),
            ("80+", false, 100, true),
            ("80+", true, 100, false),
        ] {
            assert_eq!(serves(&built, &[limit], is_linked, gpu), expected, "{limit} on {gpu}");
        }
    }
}
