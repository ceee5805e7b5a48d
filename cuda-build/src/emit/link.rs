//! Link lines.
//!
//! Libraries are linked through a folder of links in `OUT_DIR`. That gives pip's versioned files
//! their plain names, keeps the rest of their folders from shadowing system libraries, and makes
//! `cargo run` and `cargo test` put them on the loader's path.

use crate::env::Env;
use crate::error::{Error, Result};
use crate::host::{Host, gcc_release};
use crate::process::Command;
use crate::toolkit::library::Located;
use crate::{Library, Toolkit, files};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Not `cuda`: cudarc opens `libcuda.so` by name, and must never get the stub.
const DRIVER_STUB: &str = "cuda_driver_stub";

/// Writes a crate's link lines.
pub struct Linker<'a> {
    env: &'a Env,
    toolkit: &'a Toolkit,
    dir: PathBuf,
}

impl<'a> Linker<'a> {
    /// A linker for this build script.
    pub fn new(env: &'a Env, toolkit: &'a Toolkit) -> Result<Self> {
        // A folder for each toolkit, so that the linker never finds an earlier one's libraries.
        let dir = env.out_dir()?.join(format!("cuda-lib-{}", toolkit.identity.short()));
        files::create_dir(&dir)?;
        env.cargo.directive("rustc-link-search", format!("native={}", files::text(&dir)));
        Ok(Linker { env, toolkit, dir })
    }

    fn library(&self, spec: &str) {
        self.env.cargo.directive("rustc-link-lib", spec);
    }

    fn expose(&self, file: &Path, name: &str) -> Result<()> {
        self.env.cargo.watch(file);
        let second = loader_folder(self.env).filter(|_| name.contains(".so")).map(|dir| dir.join(name));
        let second = second.filter(|link| link.is_symlink() || !link.exists());
        second.into_iter().chain([self.dir.join(name)]).try_for_each(|link| files::link(file, &link))
    }

    /// Links any archive or shared library, by its path.
    pub fn file(&self, file: &Path) -> Result<()> {
        let name = files::name(file);
        let (stem, kind) = match (name.split_once(".so"), name.rsplit_once('.')) {
            (Some((stem, _)), _) => (stem, "so"),
            (_, Some(parts)) => parts,
            _ => (name.as_str(), ""),
        };
        let bare = if kind == "lib" { stem } else { stem.strip_prefix("lib").unwrap_or(stem) };
        self.expose(file, &if kind == "lib" { name.clone() } else { format!("lib{bare}.{kind}") })?;
        if kind == "so" {
            let versions =
                files::matching(file.parent().unwrap_or(file), &format!("{}.so.*", glob::Pattern::escape(stem)));
            versions.iter().try_for_each(|version| self.expose(version, &files::name(version)))?;
        }
        self.library(&format!("{}={bare}", if kind == "a" { "static" } else { "dylib" }));
        Ok(())
    }

    /// Links the shared library. The driver's is never needed for that.
    pub fn shared(&self, located: &Located) -> Result<()> {
        let name = located.library.name();
        if let Some(import_library) = located.file(&format!("{name}.lib")) {
            return self.file(&import_library);
        }
        if located.library == Library::Driver {
            self.library(&format!("dylib={DRIVER_STUB}"));
            return files::update(&self.dir.join(format!("lib{DRIVER_STUB}.so")), &driver_stub(self.env, located)?);
        }
        self.loadable(located)?;
        located
            .parts()
            .iter()
            .filter_map(|part| located.shared_files(part).into_iter().next())
            .try_for_each(|file| self.file(&file))?;
        match located.shared_files(name).first() {
            Some(file) => self.file(file),
            None => self.archived(located),
        }
    }

    /// Lets `cargo run` and `cargo test` find the library, without linking it.
    pub fn loadable(&self, located: &Located) -> Result<()> {
        located.run_time_files().iter().try_for_each(|file| self.expose(file, &files::name(file)))
    }

    /// Links the static library, and the others that it needs.
    pub fn archived(&self, located: &Located) -> Result<()> {
        let name = located.library.name();
        let needs: &[&str] = match located.library {
            Library::Cublas => &["cublasLt_static", "culibos", "cudart_static"],
            Library::Nvrtc => &["nvrtc-builtins_static", "nvptxcompiler_static"],
            Library::Cupti => &["nvperf_host_static"],
            _ => &[],
        };
        self.archive(located, &format!("{name}_static"))?;
        needs
            .iter()
            .filter(|name| located.file(&format!("lib{name}.a")).is_some())
            .try_for_each(|name| self.archive(located, name))?;
        self.system_libraries();
        Ok(())
    }

    /// What C++ objects and the static runtime need.
    pub(crate) fn system_libraries(&self) {
        if !self.env.target().is_msvc() {
            ["stdc++", "dl", "rt", "pthread"].iter().for_each(|name| self.library(name));
        }
    }

    /// Links every object of an archive, needed yet or not.
    #[cfg(feature = "cmake")]
    pub(crate) fn whole_archive(&self, file: &Path) -> Result<()> {
        let name = format!("whole_{}", crate::digest::Digest::of(files::text(file)).short());
        self.library(&format!("static:+whole-archive={name}"));
        self.expose(file, &if self.env.target().is_msvc() { format!("{name}.lib") } else { format!("lib{name}.a") })
    }

    fn archive(&self, located: &Located, name: &str) -> Result<()> {
        let file = located.file(&format!("lib{name}.a")).or_else(|| located.file(&format!("{name}.lib")));
        self.file(&file.ok_or_else(|| {
            Error::new(format!("{} has no lib{name}.a for {}", self.toolkit, self.env.target().cpu()))
                .help("install the toolkit's static libraries for this target")
        })?)
    }

    /// Links what objects from `host` and the toolkit need.
    pub(crate) fn runtime(&self, host: &Host, rdc: bool) -> Result<()> {
        let runtime = Located::find(self.env, self.toolkit, Library::Runtime)?;
        if rdc {
            self.archive(&runtime, "cudadevrt")?;
        }
        self.cxx_library(host)?;
        self.archived(&runtime)
    }

    /// Code from a newer GCC than the linker's needs that GCC's libstdc++, also when it runs.
    pub(crate) fn cxx_library(&self, host: &Host) -> Result<()> {
        if host.flags.iter().any(|flag| flag == "-stdlib=libc++") {
            self.library("c++");
            return Ok(());
        }
        let linker =
            self.env.which(self.env.peek("RUSTC_LINKER").unwrap_or("cc")).filter(|_| !self.env.target().is_msvc());
        let Some(linker) = linker else { return Ok(()) };
        if gcc_release(&host.library_owner).map(|(major, _)| major) <= gcc_release(&linker).map(|(major, _)| major) {
            return Ok(());
        }
        let locate = |name: &str| {
            Command::new(&host.library_owner)
                .args([format!("-print-file-name={name}")])
                .run()
                .ok()
                .map(|answer| PathBuf::from(answer.stdout.trim()))
        };
        match ["libstdc++.a", "libstdc++.so"].into_iter().filter_map(locate).find(|path| path.is_absolute()) {
            // Under another name, since rustc takes one kind of linking for each name.
            Some(file) if files::name(&file).ends_with(".a") => {
                self.expose(&file, "libhost_stdcxx.a").map(|()| self.library("static=host_stdcxx"))
            }
            Some(file) => self.file(&files::real(&file)),
            None => Ok(()),
        }
    }
}

/// With `build.build-dir`, cargo keeps `OUT_DIR` off the loader's path, but not the `deps` folder above it.
fn loader_folder(env: &Env) -> Option<PathBuf> {
    // Cargo starts this path with the profile's folder for products, then its `deps`: in one place by default.
    let path: Vec<PathBuf> = std::env::split_paths(env.peek("LD_LIBRARY_PATH")?).collect();
    let profile = path.iter().find(|dir| dir.ends_with("deps"))?.parent()?;
    let deps = env.out_dir().ok()?.ancestors().nth(3)?.join("deps");
    (!path.iter().any(|dir| dir == profile) && deps.is_dir()).then_some(deps)
}

/// The toolkit's stub of the driver, or for pip's, which has none, one made from the names in `cuda.h`.
pub(crate) fn driver_stub(env: &Env, located: &Located) -> Result<Vec<u8>> {
    if let Some(stub) = located.file("stubs/libcuda.so") {
        return files::read(&stub);
    }
    let header = files::read_text(&located.include_dir.join("cuda.h"))?;
    let is_function =
        |word: &&str| word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()));
    let words = header
        .match_indices("cu")
        .filter_map(|(at, _)| header[at..].split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next());
    let functions = words.filter(is_function).chain(["cuProfilerStart", "cuProfilerStop"]);
    let names: BTreeSet<String> =
        functions.flat_map(|name| ["", "_ptds", "_ptsz"].map(|variant| format!("{name}{variant}"))).collect();
    let labels: String =
        names.iter().map(|name| format!(".globl {name}\n.type {name}, %function\n{name}:\n")).collect();

    let scratch = env.scratch()?;
    files::write(
        &scratch.0.join("stub.s"),
        format!(".text\n{labels}ret\n.section .note.GNU-stack,\"\",%progbits\n").as_bytes(),
    )?;
    let linker = Command::new(env.peek("RUSTC_LINKER").unwrap_or("cc")).in_dir(&scratch.0).env("TMPDIR", ".");
    linker
        .args(["-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1", "stub.s", "-o", "stub.so"])
        .check("install a C compiler as `cc`, or a toolkit that has stubs/libcuda.so")?;
    files::read(&scratch.0.join("stub.so"))
}
