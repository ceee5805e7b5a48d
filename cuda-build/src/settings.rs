//! What a build script asks for, as plain data.

use crate::toolkit::library::Library;
use std::path::PathBuf;

/// What compiles the CUDA sources.
///
/// ```no_run
/// use cuda_build::{Build, Compiler};
///
/// Build::new().glob("kernels/*.cu").compiler(Compiler::Nvrtc).embed("kernels");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compiler {
    /// The toolkit's compiler driver.
    #[default]
    Nvcc,
    /// The toolkit's compiler library, for [`Build::embed`](crate::Build::embed) only. It starts much faster than
    /// nvcc, and needs no host compiler, but its code is not always the same as nvcc's.
    Nvrtc,
    /// An installed clang that works with the toolkit.
    Clang,
}

/// The code that an LLVM pass runs over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassTarget {
    /// Host code. With nvcc, this makes clang the host compiler.
    Host,
    /// Device code; needs [`Compiler::Clang`].
    Device,
    /// All the code that clang compiles: with nvcc, that is the host code alone.
    Both,
}

/// The values of the setters that say how to compile.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub compiler: Compiler,
    pub requirement: Option<String>,
    pub archs: Option<String>,
    pub std: String,
    pub includes: Vec<String>,
    /// The `links` values of the dependencies whose headers are wanted.
    pub imports: Vec<String>,
    pub libraries: Vec<Library>,
    /// `NAME` or `NAME=value`.
    pub defines: Vec<String>,
    pub flags: Vec<String>,
    pub host_flags: Vec<String>,
    pub rdc: bool,
    pub lto: bool,
    pub fast_compile: bool,
    pub split_compile: Option<u32>,
    pub plugins: Vec<(PathBuf, PassTarget)>,
    pub compress: Option<bool>,
    pub shared_runtime: bool,
    pub ptx: bool,
    pub launchers: bool,
    /// Kernel templates with their arguments.
    pub instances: Vec<String>,
}

/// What one source gets beside the build's settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Own {
    pub flags: Vec<String>,
    pub defines: Vec<String>,
    pub includes: Vec<String>,
    pub instances: Vec<String>,
}

impl Settings {
    pub fn with(&self, own: &Own) -> Settings {
        let mut settings = self.clone();
        for define in &own.defines {
            settings.defines.retain(|earlier| earlier.split('=').next() != define.split('=').next());
            settings.defines.push(define.clone());
        }
        settings.flags.extend_from_slice(&own.flags);
        settings.includes = [&own.includes[..], &self.includes].concat();
        Settings { instances: own.instances.clone(), ..settings }
    }
}

/// A macro as it follows `-D`.
pub fn definition(name: &str, value: Option<&str>) -> String {
    value.map_or(name.to_owned(), |value| format!("{name}={value}"))
}
