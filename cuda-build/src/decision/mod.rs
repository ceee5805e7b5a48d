//! The decision that everything else reads: the toolkit, the host compiler, the architectures and the flags.

pub(crate) mod archs;
pub(crate) mod host;
pub(crate) mod proof;

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::flags::gnu;
use crate::host::Host;
use crate::options::Options;
use crate::plan::{Planner, clang};
use crate::run::Runner;
use crate::settings::{Compiler, Settings};
use crate::toolkit::library::Located;
use crate::toolkit::{Toolkit, search};
use archs::Archs;
use host::Proving;
use proof::Proof;

/// The toolkit, host compiler and architectures of a build.
pub struct Decision {
    /// The toolkit.
    pub toolkit: Toolkit,
    /// The host compiler; NVRTC needs none.
    pub host: Option<Host>,
    /// The architectures.
    pub archs: Archs,
    pub(crate) options: Options,
    /// The libraries that the build links, in its order.
    pub libraries: Vec<Located>,
    /// Whether the host compiler has yet to be proved.
    pub(crate) awaits_proof: bool,
}

/// What a decision is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Library,
    Image,
    /// Headers are read, and nothing is compiled.
    #[cfg(feature = "bindgen")]
    Bindings,
}

impl Decision {
    /// The decision for a build with no settings of its own.
    #[cfg(feature = "tool")]
    pub fn plain(cx: &Context) -> Result<Self> {
        Decision::new(cx, &Settings::default(), Purpose::Library)
    }

    pub(crate) fn new(cx: &Context, settings: &Settings, purpose: Purpose) -> Result<Self> {
        Decision::proving(cx, settings, purpose, Proving::Now)
    }

    /// Decides, and does `work`, which must run any [`proof`](Self::proof) beside its own jobs.
    /// So a first build does not wait for the proof, and ends as if it had.
    pub(crate) fn with<T>(
        cx: &Context,
        settings: &Settings,
        purpose: Purpose,
        work: &dyn Fn(&Decision) -> Result<T>,
    ) -> Result<(Decision, T)> {
        // clang decides the architectures, so it is proved first.
        let proving = if settings.compiler == Compiler::Nvcc { Proving::Later } else { Proving::Now };
        let first = Decision::proving(cx, settings, purpose, proving)?;
        let error = match work(&first) {
            Err(error) if first.awaits_proof => error,
            outcome => return Ok((first, outcome?)),
        };
        let second = Decision::new(cx, settings, purpose)?;
        if second.host()?.identity == first.host()?.identity {
            return Err(error);
        }
        work(&second).map(|done| (second, done))
    }

    fn proving(cx: &Context, settings: &Settings, purpose: Purpose, proving: Proving) -> Result<Self> {
        let toolkit = search::find(cx, settings.requirement.as_deref())?;
        let libraries = settings.libraries.iter().map(|library| Located::find(cx, &toolkit, *library));
        let libraries = libraries.collect::<Result<Vec<_>>>()?;
        let options = Options::new(cx, settings, &toolkit, &libraries, purpose == Purpose::Image)?;
        let mut decision =
            Decision { toolkit, host: None, archs: Archs::default(), options, libraries, awaits_proof: false };
        #[cfg(feature = "bindgen")]
        if purpose == Purpose::Bindings {
            return Ok(Decision {
                host: Some(host::for_headers(cx, &decision.toolkit, &decision.options)?),
                ..decision
            });
        }
        if settings.compiler != Compiler::Nvrtc {
            let (host, is_proved) = host::choose(cx, &decision.toolkit, &decision.options, proving)?;
            if settings.compiler == Compiler::Clang {
                decision.toolkit = clang::narrowed(cx, decision.toolkit, &host)?;
            }
            (decision.host, decision.awaits_proof) = (Some(host), !is_proved);
        }
        decision.archs = Archs::choose(cx, &decision.toolkit, settings.archs.as_deref())?;
        Ok(decision)
    }

    /// The decision that another build system's command line holds. Its flags name the architectures.
    #[cfg(feature = "tool")]
    pub(crate) fn given(toolkit: Toolkit, host: Host, options: Options) -> Self {
        let (archs, libraries) = (Archs::default(), Vec::new());
        Decision { toolkit, host: Some(host), archs, options, libraries, awaits_proof: false }
    }

    /// The proof that the host compiler still needs.
    pub(crate) fn proof<'a>(&'a self, cx: &Context) -> Result<Option<Proof<'a>>> {
        let host = self.host.as_ref().filter(|_| self.awaits_proof);
        host.map(|host| Proof::new(cx, &self.toolkit, &self.options, host)).transpose()
    }

    pub(crate) fn planner<'a>(&'a self, cx: &'a Context) -> Planner<'a> {
        Planner { cx, toolkit: &self.toolkit, host: self.host.as_ref(), options: &self.options }
    }

    pub(crate) fn runner<'a>(&'a self, cx: &'a Context, name: &'a str) -> Runner<'a> {
        Runner {
            cx,
            toolkit: &self.toolkit,
            name: Some(name),
            launcher: &self.options.launcher,
            verbose: self.options.flags.verbose,
        }
    }

    /// The host compiler's flags that change what a header means, for a clang tool that may not know the others.
    pub(crate) fn host_args_for_clang(&self, options: &Options) -> Vec<String> {
        let flags = self.host.iter().flat_map(|host| &host.flags).chain(&options.flags.host);
        flags
            .flat_map(|flag| if gnu::concerns_layout(flag) { flag.words.clone() } else { flag.preprocessor_args() })
            .collect()
    }

    /// The host compiler, for work that cannot do without one.
    pub fn host(&self) -> Result<&Host> {
        self.host.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::InvalidSetting, "NVRTC builds only embedded kernels")
                .help("use `embed`, or Compiler::Nvcc")
        })
    }
}
