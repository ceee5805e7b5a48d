//! The plan for clang as the CUDA compiler: each side on its own, joined by the toolkit's tools.
//!
//! clang's driver would look for ptxas in the wrong place on conda, and would list the headers
//! of only one side.

use super::{Draft, Planner, Step, marker};
use crate::arch::Arch;
use crate::digest::Digest;
use crate::env::Env;
use crate::error::Result;
use crate::host::Host;
use crate::process::Command;
use crate::run::Cache;
use crate::{PassTarget, Toolkit, files};

/// Headers that clang includes unasked, and that minimal or newer toolkits lack.
const ASSUMED_HEADERS: [(&str, &str); 2] = [
    ("curand_mtgp32_kernel.h", "// Stands in for cuRAND's header, which clang includes but does not need.\n"),
    ("texture_fetch_functions.h", "// Stands in for a header that CUDA 12 removed.\n"),
];

/// The flags with which any clang tool finds this toolkit.
pub(crate) fn toolkit_args(env: &Env, toolkit: &Toolkit) -> Result<Vec<String>> {
    // clang wants include, bin and nvvm in one folder: on conda that is the target's, on Debian a set of links.
    let beside_headers = toolkit.include_dir().parent().unwrap_or(toolkit.root());
    let roots = [toolkit.root().to_owned(), beside_headers.to_owned(), toolkit.root().join("lib/cuda")];
    let root = roots
        .iter()
        .find(|root| ["include/cuda.h", "bin", "nvvm/libdevice"].iter().all(|part| root.join(part).exists()))
        .unwrap_or(&roots[2]);
    let mut args = vec![format!("--cuda-path={}", files::text(root)), "-Wno-unknown-cuda-version".to_owned()];
    args.extend(toolkit.include_dirs().iter().map(|dir| format!("-isystem{}", files::text(dir))));

    let missing = ASSUMED_HEADERS.iter().filter(|(name, _)| !toolkit.include_dir().join(name).exists());
    let stand_ins: Vec<_> = missing.map(|(name, text)| (name.to_string(), text.as_bytes().to_vec())).collect();
    if !stand_ins.is_empty() {
        // Before /usr/include, where another toolkit's copy may be.
        args.push(format!("-isystem{}", files::text(&Cache::open(env)?.folder(env, &stand_ins)?)));
    }
    Ok(args)
}

/// The toolkit as this clang can use it: without the architectures that clang makes no code for.
pub(crate) fn narrowed(env: &Env, toolkit: Toolkit, clang: &Host) -> Result<Toolkit> {
    let (cache, key) =
        (Cache::open(env)?, Digest::of(format!("architectures {} {}", toolkit.identity, clang.identity)));
    let known = match cache.get(key) {
        Some(known) => known,
        None => {
            let empty = [
                "-x",
                "cuda",
                "--cuda-device-only",
                "-nocudainc",
                "-nocudalib",
                "-fno-crash-diagnostics",
                "-S",
                "-",
                "-o",
                "-",
            ];
            let ask = Command::new(&clang.path).args(toolkit_args(env, &toolkit)?).args(empty);
            let builds = |id: &String| {
                ask.clone().args([format!("--cuda-gpu-arch=sm_{id}")]).run().is_ok_and(|answer| answer.status.success())
            };
            let known: Vec<_> = toolkit.supported_archs().iter().map(Arch::id).filter(builds).collect();
            cache.put(key, &known);
            known
        }
    };
    Ok(toolkit.limited_to(&known, &clang.to_string()))
}

pub(super) fn draft(planner: &Planner, host: &Host, archs: &[Arch]) -> Result<Draft> {
    let options = planner.options;
    let mut common = Command::new(&host.path).env("TMPDIR", marker::DIR).args([
        "-O3",
        &format!("-std={}", options.std),
        &format!("-cuid={}", marker::ID),
    ]);
    common = common
        .args(options.includes.iter().map(|dir| format!("-I{dir}")))
        .args(options.defines.iter().map(|define| format!("-D{define}")));
    common = common
        .args(toolkit_args(planner.env, planner.toolkit)?)
        .args(&host.library_flags)
        .args(options.rdc.then_some("-fgpu-rdc"));
    // The new driver registers kernels in a way that only its own linker completes.
    common = common.args((host.version.0 >= 15).then_some("--no-offload-new-driver")).args(&options.flags);
    let compile = |name: String, args: Vec<String>, output: &str| {
        let command = common.clone().args(args).args(["-x", "cuda", marker::SOURCE, "-o", &marker::file(output)]);
        Step::new(name, command, 0.6).writing([output]).listing_sources()
    };

    let mut draft = Draft::default();
    let gpu = |arch: &Arch| format!("--cuda-gpu-arch=sm_{}", arch.id());
    for arch in archs {
        let device = vec!["--cuda-device-only".to_owned(), "-S".to_owned(), gpu(arch)];
        let ptx = marker::ptx(arch);
        draft.steps.push(compile(
            format!("clang sm_{}", arch.id()),
            device.iter().cloned().chain(planner.plugin_flags(PassTarget::Device)).collect(),
            &ptx,
        ));
        if options.launchers {
            let debug = marker::debug_ptx(arch);
            let args = device.into_iter().chain(["-O0", "-g", "-fstandalone-debug"].map(String::from)).collect();
            draft.steps.push(Step { quiet: true, ..compile(format!("signatures sm_{}", arch.id()), args, &debug) });
            draft.debug_ptx.push(debug);
        }
        draft.ptx.push(ptx);
    }
    let ptxas_flags: Vec<_> =
        options.flags.windows(2).filter(|pair| pair[0] == "-Xcuda-ptxas").map(|pair| pair[1].clone()).collect();
    planner.assemble(&mut draft, archs, &ptxas_flags)?;
    if !options.image {
        let embed =
            ["--cuda-host-only", "-c", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", &marker::file(marker::IMAGE)]
                .map(String::from);
        let args = embed.into_iter().chain(archs.iter().map(gpu)).chain(planner.host_flags(host)).collect();
        draft.steps.push(compile("clang host".into(), args, marker::OBJECT).reading([marker::IMAGE]));
    }
    Ok(draft)
}
