//! GPU architectures, and their spellings.

pub(crate) mod gpu;
pub(crate) mod parse;

use std::fmt;

/// One GPU architecture of a build. It displays as `sm_86`, or `compute_86` if only PTX is built.
///
/// ```no_run
/// let archs = cuda_build::Build::new().chosen_archs()?;
/// if archs.iter().all(|arch| arch.number() >= 80) {
///     println!("cargo:rustc-cfg=has_bf16");
/// }
/// # Ok::<(), cuda_build::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    pub(crate) number: u32,
    pub(crate) suffix: Option<char>,
    pub(crate) machine_code: bool,
    pub(crate) ptx: bool,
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

    pub(crate) fn is_in(&self, list: &[Arch]) -> bool {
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
