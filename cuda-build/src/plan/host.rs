//! The plan for `.c` and `.cpp` sources.

use super::{Draft, Planner, names, with_object_depfiles};
use crate::error::{Error, ErrorKind, Result};
use crate::flags::{self, Effect};
use crate::host::{Family, Host};
use crate::settings::Compiler;
use engine::{Action, Arg, Reuse};

const NAME: &str = "host compile";

pub fn draft(planner: &Planner, host: &Host, is_c: bool) -> Result<Draft> {
    let options = planner.options;
    if !options.instances.is_empty() {
        let summary = "`instantiate` matches a source that is not CUDA";
        return Err(Error::new(ErrorKind::InvalidSetting, summary).help("narrow its pattern to .cu files"));
    }
    let mut args = planner.host_args(host, false);
    // C has no use for the C++ library that was chosen, and warns of the option.
    args.retain(|arg| !is_c || arg != "-nostdinc++");
    // As the CUDA compiler, clang takes the same flags for a plain source, but for those that only CUDA has.
    let is_general = |flag: &&flags::Flag| {
        matches!(flag.effect, Effect::Code | Effect::Positions)
            && !flag.name.contains("cuda")
            && !flag.name.contains("gpu")
    };
    let clangs = options.flags.device.iter().filter(|_| options.compiler == Compiler::Clang).filter(is_general);
    let has_own_std = options.flags.host.iter().any(|flag| flag.name == "-std" || flag.name.starts_with("-std:"));
    let std = (!is_c && !has_own_std).then_some(&options.flags.std);
    let (action, object) = (Action::program(NAME, &host.path), Arg::Output(names::OBJECT.into()));
    let action = if host.family == Family::Msvc {
        // As nvcc does, it turns C++ exceptions on.
        action
            .args(["-nologo", "-EHsc"])
            .args(args)
            .args(std.map(|std| flags::gnu::std_for_msvc(std)))
            .args(flags::gnu::for_msvc(options.args_for_cxx(planner.toolkit)))
            .args(["-c", if is_c { "-TC" } else { "-TP" }])
            .args([Arg::AbsoluteSource, object.after("-Fo")])
    } else {
        action
            .args(args)
            .args(std.map(|std| format!("-std={std}")))
            .args(options.args_for_cxx(planner.toolkit))
            .args(clangs.flat_map(|flag| &flag.words))
            .args(["-c", "-x", if is_c { "c" } else { "c++" }])
            .args([Arg::Source, "-o".into(), object])
    };
    let action = Action { cost: 0.3, reuse: Reuse::Never, ..with_object_depfiles(action, host) };
    Ok(Draft { actions: vec![action], ..Draft::default() })
}
