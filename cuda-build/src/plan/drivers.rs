//! Whether `cicc` and `ptxas` work by kernel.

use super::Planner;
use crate::error::{Error, ErrorKind, Result};

const VARIABLE: &str = "CUDA_BUILD_BY_KERNEL";

/// When `cicc` compiles by kernel. It is a choice, since a few kernels then get other code than from plain nvcc.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ByKernel {
    Never,
    WhereItPays,
    /// However light the file is, and in several shards however few cores there are.
    Always,
}

impl Planner<'_> {
    pub(super) fn by_kernel(&self) -> Result<ByKernel> {
        let invalid = |summary: String| Error::new(ErrorKind::InvalidSetting, summary);
        let wish = match self.cx.env.get(VARIABLE).unwrap_or("0").trim().to_lowercase().as_str() {
            "0" | "off" | "false" => return Ok(ByKernel::Never),
            "1" | "on" | "true" => ByKernel::WhereItPays,
            "always" => ByKernel::Always,
            other => return Err(invalid(format!("{VARIABLE} is {other}")).help("give 0, 1 or always")),
        };
        if !cfg!(feature = "by-kernel") {
            return Err(invalid(format!("{VARIABLE} needs cuda-build's feature `by-kernel`"))
                .help("add features = [\"by-kernel\"] to cuda-build in [build-dependencies]"));
        }
        Ok(wish)
    }

    #[cfg(feature = "by-kernel")]
    pub(super) fn add_drivers(
        &self,
        actions: &mut [engine::Action],
        hooks: &std::sync::Arc<super::hooks::CompilerHooks>,
        wish: ByKernel,
    ) {
        use crate::kernels::{cicc, ptxas};
        use engine::{Reuse, Tool};

        // These options group or choose kernels themselves.
        let mut flags = self.options.flags.device.iter();
        let splitting = flags.find(|flag| flag.name.starts_with("--split-compile") || flag.name == "--entries");
        for action in actions.iter_mut().filter(|action| !action.quiet && wish != ByKernel::Never) {
            let obstacle = match splitting {
                Some(flag) => Some(format!("it has {}", flag.name)),
                None if action.reuse == Reuse::Never => Some("a flag keeps it from the cache".to_owned()),
                None => (!hooks.ignores_positions).then(|| "its code records source positions".to_owned()),
            };
            let hooks = hooks.clone();
            let is_system = std::sync::Arc::new(move |path: &str| hooks.include_path.is_system(path));
            action.driver = match &action.tool {
                Tool::Program(path) if path.ends_with("ptxas") && obstacle.is_none() => ptxas::driver(action),
                Tool::Program(path) if path.ends_with("cicc") => {
                    Some(cicc::driver(action, is_system, wish == ByKernel::Always, obstacle))
                }
                _ => None,
            };
        }
    }
}
