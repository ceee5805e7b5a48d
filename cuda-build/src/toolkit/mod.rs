//! The CUDA toolkit: one root that gives the compiler, the headers and the libraries.

pub(crate) mod components;
pub(crate) mod inspect;
pub(crate) mod library;
pub(crate) mod mixing;
mod packages;
pub(crate) mod pin;
pub(crate) mod search;
pub(crate) mod store;

use crate::arch::Arch;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::process::Wrapper;
use engine::Command;
use engine::Digest;
use semver::{Version, VersionReq};
use std::fmt;
use std::path::{Path, PathBuf};

/// An installed CUDA toolkit whose parts have been checked against each other.
///
/// ```no_run
/// let toolkit = cuda_build::Toolkit::find()?;
/// if toolkit.version().major >= 13 {
///     println!("cargo:rustc-cfg=has_cuda_13");
/// }
/// # Ok::<(), cuda_build::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Toolkit {
    version: Version,
    nvcc: PathBuf,
    root: PathBuf,
    origin: String,
    include_dirs: Vec<PathBuf>,
    lib_dirs: Vec<PathBuf>,
    bin_dirs: Vec<PathBuf>,
    /// The packages around an nvcc that has no runtime of its own.
    packages: packages::Packages,
    archs: Vec<Arch>,
    /// nvcc's `--help`, which says what it can do more reliably than its version.
    pub(crate) help: String,
    /// What its nvcc depends on, if that is a script.
    pub(crate) wrapper: Option<Wrapper>,
    /// The variables that `nvcc.profile` reads.
    pub(crate) profile_variables: Vec<String>,
    /// Changes when any of the compiler's programs does, or the packages that it is given.
    pub(crate) identity: Digest,
    /// The host compiler that `cargo cuda install` put beside this toolkit.
    pub(crate) bundled_compiler: Option<PathBuf>,
}

impl Toolkit {
    /// Finds the toolkit that [`Build`](crate::Build) would use.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NoToolkit`] if there is none. A variable that names one that cannot be used is another kind.
    pub fn find() -> Result<Toolkit> {
        Context::reporting(|cx| search::find(cx, None))
    }

    /// Finds a toolkit that meets a semver requirement such as `">=12.4, <14"`.
    ///
    /// # Errors
    ///
    /// As for [`find`](Self::find), and [`ErrorKind::InvalidSetting`] if the text is no requirement.
    pub fn require(requirement: &str) -> Result<Toolkit> {
        Context::reporting(|cx| search::find(cx, Some(requirement)))
    }

    /// nvcc's version, such as 12.9.86.
    pub fn version(&self) -> Version {
        self.version.clone()
    }

    /// The compiler driver.
    pub fn nvcc(&self) -> &Path {
        &self.nvcc
    }

    /// The folder that the toolkit is installed in.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// How the toolkit was found: a variable's name, `PATH`, and so on.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The folders of its headers; the first holds `cuda_runtime.h`.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// The folders of its libraries for cargo's target.
    pub fn lib_dirs(&self) -> &[PathBuf] {
        &self.lib_dirs
    }

    /// `cuda_at_least="12.4"`, for this and every earlier release.
    pub fn version_cfgs(&self) -> Vec<String> {
        // No major version has had more than ten releases.
        let minors = |major| 0..=if major < self.version.major { 15 } else { self.version.minor };
        (11..=self.version.major)
            .flat_map(|major| minors(major).map(move |minor| format!("cuda_at_least=\"{major}.{minor}\"")))
            .collect()
    }

    /// Sets the [`version_cfgs`](Self::version_cfgs) in the crate being built.
    pub fn emit_version_cfgs(&self) {
        println!("cargo:rustc-check-cfg=cfg(cuda_at_least, values(any()))");
        self.version_cfgs().iter().for_each(|cfg| println!("cargo:rustc-cfg={cfg}"));
    }

    pub(crate) fn supported_archs(&self) -> &[Arch] {
        &self.archs
    }

    /// With only the architectures that another compiler has too.
    pub(crate) fn limited_to(mut self, ids: &[String], compiler: &str) -> Toolkit {
        self.archs.retain(|arch| ids.contains(&arch.id()));
        self.origin += &format!(", with {compiler}");
        self
    }

    pub(crate) fn include_dir(&self) -> &Path {
        &self.include_dirs[0]
    }

    /// The major and minor version: `12.9`.
    pub fn release(&self) -> String {
        format!("{}.{}", self.version.major, self.version.minor)
    }

    pub(crate) fn libdevice_dir(&self) -> PathBuf {
        let debian = self.root.join("lib/nvidia-cuda-toolkit/libdevice");
        if debian.is_dir() { debian } else { self.root.join("nvvm/libdevice") }
    }

    /// The folders that hold the source of the device link's stub.
    pub(crate) fn stub_dirs(&self) -> Vec<PathBuf> {
        let stubs = self
            .bin_dirs
            .iter()
            .map(|dir| crate::files::real(&dir.join("crt/link.stub")))
            .filter(|stub| stub.is_file());
        stubs.map(|stub| stub.with_file_name("")).collect()
    }

    pub(crate) fn has_option(&self, option: &str) -> bool {
        self.help.contains(&format!("\n{option} "))
    }

    /// One of the toolkit's own programs, such as `ptxas`.
    pub(crate) fn tool(&self, name: &str) -> Result<PathBuf> {
        crate::files::find_program(name.as_ref(), &self.bin_dirs).ok_or_else(|| {
            Error::new(ErrorKind::BrokenToolkit, format!("{self} has no {name}"))
                .help("install the toolkit again, with all of its compiler packages")
        })
    }

    /// nvcc, with nothing that it would take from the environment behind our back.
    pub(crate) fn command(&self, temp_dir: &Path) -> Command {
        let (command, includes) = (inspect::nvcc_command(&self.nvcc, temp_dir), self.includes_for_nvcc());
        // Its profile adds to this variable, which it puts after the user's folders.
        if includes.is_empty() { command } else { command.env("INCLUDES", &includes) }
    }

    /// The folders of headers that nvcc does not know of itself, as options in shell text.
    pub(crate) fn includes_for_nvcc(&self) -> String {
        let unknown = self.include_dirs.iter().filter(|_| !self.packages.include_dirs.is_empty());
        unknown.map(|dir| format!("\"-I{}\" ", dir.display())).collect()
    }
}

impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA {} ({}, from {})", self.release(), self.root.display(), self.origin)
    }
}

pub(crate) fn parse_requirement(text: &str) -> Result<VersionReq> {
    VersionReq::parse(text).map_err(|cause| {
        Error::new(ErrorKind::InvalidSetting, format!("\"{text}\" is not a version requirement: {cause}"))
            .help("write it as in Cargo.toml, for example \">=12.4, <14\"")
    })
}
