//! `CUDA_BUILD_LAUNCHER`: how it is put before a program, and which steps sccache can take.

use super::seal::has_debug_option;
use super::{Planner, variables};
use crate::files;
use crate::flags::{Effect, Flag};
use engine::{Action, Arg, Tool};

/// The options after which sccache knows an output to follow.
const OUTPUT_OPTIONS: [&str; 4] = ["-o", "--stub_file_name", "--gen_c_file_name", "--gen_device_file_name"];

pub fn is_sccache(launcher: &[String]) -> bool {
    launcher.first().is_some_and(|program| files::program_name(program.as_ref()) == "sccache")
}

/// Puts the launcher, if there is one, before an action's program.
pub fn launch(action: &mut Action, launcher: &[String]) {
    let (Some((program, args)), Tool::Program(compiler)) = (launcher.split_first(), &action.tool) else { return };
    action.args.splice(0..0, args.iter().map(Arg::from).chain([files::text(compiler).into()]));
    action.tool = Tool::Program(program.into());
    (action.inherits_env, action.response_option) = (true, None);
    // A launcher's server outlives the job's folder.
    action.env.push((crate::process::TEMP_VARIABLE.into(), "".into()));
}

impl Planner<'_> {
    /// Chooses the steps for sccache. Through nvcc itself, its key would hold the checkout's absolute path.
    pub(super) fn mark_portable(&self, actions: &mut [Action], variables: &[(String, String)]) {
        let mut costly: Vec<&mut Action> = actions.iter_mut().filter(|action| is_known_to_sccache(action)).collect();
        if costly.is_empty() || !is_sccache(&self.options.launcher) {
            return;
        }
        // With line tables, `cicc` records its folder, and `ptxas` each source's time. `--debug` is for host code.
        let may_look_around =
            |flag: &Flag| matches!(flag.effect, Effect::Positions | Effect::Unknown) && flag.name != "--debug";
        if self.options.flags.device.iter().any(may_look_around)
            || variables.iter().any(|(name, _)| variables::adds_flags(name))
            || costly.iter().any(|action| has_debug_option(action))
        {
            return self
                .cx
                .cargo
                .pass_on("warning: sccache is not used for device code with debug information or unknown flags");
        }
        costly.iter_mut().for_each(|action| action.is_portable = true);
    }
}

/// Whether it is a `cicc` or `ptxas` whose files sccache would all carry. It does not know those of LTO.
fn is_known_to_sccache(action: &Action) -> bool {
    let after = |options: &[&str]| {
        let pairs = action.args.windows(2);
        pairs
            .filter(|pair| pair[0].text().is_some_and(|option| options.contains(&option)))
            .map(|pair| &pair[1])
            .collect::<Vec<_>>()
    };
    let outputs = after(&OUTPUT_OPTIONS);
    matches!(&action.tool, Tool::Program(path) if ["cicc", "ptxas"].contains(&&*files::program_name(path)))
        && after(&["-o"]).len() == 1
        && action.outputs.iter().all(|name| outputs.contains(&&Arg::Output(name.clone())))
        && action.inputs.len() == 1 + after(&["--module_id_file_name"]).len()
}
