//! Link lines.
//!
//! Libraries are linked through a folder of links in `OUT_DIR`. That gives pip's versioned files
//! their plain names, keeps the rest of their folders from shadowing system libraries, and makes
//! `cargo run` and `cargo test` put them on the loader's path.

use super::{archive, driver_stub, import_library};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::files;
use crate::flags::Flags;
use crate::host::Host;
use crate::host::identify::gcc_release;
use crate::toolkit::Toolkit;
use crate::toolkit::library::{Library, Located};
use engine::{Command, Digest, lock};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The archives of the user's code that this build script has linked, each with the name that it is linked by.
static ARCHIVES: Mutex<Vec<(String, PathBuf)>> = Mutex::new(Vec::new());

/// Writes a crate's link lines.
pub struct Linker<'a> {
    pub(super) cx: &'a Context,
    pub(super) toolkit: &'a Toolkit,
    dir: PathBuf,
}

impl<'a> Linker<'a> {
    /// A linker for this build script.
    pub fn new(cx: &'a Context, toolkit: &'a Toolkit) -> Result<Self> {
        // A folder for each toolkit, so that the linker never finds an earlier one's libraries.
        let dir = cx.env.out_dir()?.join(format!("cuda-lib-{}", toolkit.identity.short()));
        // The linker searches it first, so it must hold nothing of an earlier run.
        static EMPTIED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
        let mut emptied = lock(&EMPTIED);
        if !emptied.contains(&dir) {
            files::reset_dir(&dir)?;
            emptied.push(dir.clone());
        }
        cx.cargo.directive("rustc-link-search", format!("native={}", files::text(&dir)));
        Ok(Linker { cx, toolkit, dir })
    }

    pub(super) fn library(&self, spec: &str) {
        self.cx.cargo.directive("rustc-link-lib", spec);
    }

    fn expose(&self, file: &Path, name: &str) -> Result<()> {
        self.cx.cargo.watch_file(file);
        let second =
            loader_folder(self.cx).filter(|_| name.contains(".so") || name.ends_with(".dll")).map(|dir| dir.join(name));
        let second = second.filter(|link| link.is_symlink() || !link.exists() || cfg!(windows));
        second.iter().chain([&self.dir.join(name)]).try_for_each(|link| files::link(file, link))?;
        // The target folder can be removed while `OUT_DIR` stays.
        if let Some(link) = second.filter(|link| link.is_symlink()) {
            self.cx.cargo.watch_time(link);
        }
        Ok(())
    }

    /// Links an archive that is in `OUT_DIR`.
    pub(crate) fn own_archive(&self, file: &Path) {
        let name = library_name(file).0;
        self.cx.cargo.directive("rustc-link-search", format!("native={}", files::text(file.parent().unwrap_or(file))));
        self.library(&format!("static={name}"));
        lock(&ARCHIVES).push((name, file.to_owned()));
    }

    /// Links an archive of the user's, under a name that hides no other library.
    pub(super) fn other_archive(&self, file: &Path, is_whole: bool) -> Result<()> {
        let (mut name, mut archives) = (crate::rust::sanitize(&library_name(file).0), lock(&ARCHIVES));
        if archive::is_taken(&name) || is_whole || archives.iter().any(|known| known.0 == name && known.1 != file) {
            name += &format!("_{}", &Digest::of(files::text(file)).short()[..8]);
        }
        self.library(&format!("static{}={name}", if is_whole { ":+whole-archive" } else { "" }));
        self.expose(file, &self.cx.env.target().archive_name(&name))?;
        archives.extend((!is_whole).then(|| (name, file.to_owned())));
        Ok(())
    }

    /// GNU ld reads each archive once, so those that need each other are named again as a group, in a linker script.
    fn group_archives(&self) -> Result<()> {
        let archives = lock(&ARCHIVES);
        if archives.len() < 2 || self.cx.env.target().is_msvc() || self.uses_zig() {
            return Ok(());
        }
        let members: String = archives.iter().map(|(name, _)| format!(" -l{name}")).collect();
        let name = format!("cuda_build_group_{}", &Digest::of(&members).short()[..8]);
        self.library(&format!("static:-bundle={name}"));
        Ok(files::update(&self.dir.join(format!("lib{name}.a")), format!("GROUP ({members} )\n").as_bytes())?)
    }

    fn uses_zig(&self) -> bool {
        self.cx.env.peek("RUSTC_LINKER").is_some_and(|linker| files::name(linker.as_ref()).contains("zig"))
    }

    /// Links any archive or shared library, by its path.
    pub(super) fn file(&self, file: &Path) -> Result<()> {
        let (name, kind) = library_name(file);
        self.expose(file, &if kind == "lib" { files::name(file) } else { format!("lib{name}.{kind}") })?;
        if kind == "so" {
            self.make_loadable(file)?;
        }
        // An import library's DLL is beside it, or in `bin` beside `lib`.
        let dlls = ["", "../bin"].map(|dir| file.with_file_name(dir).join(format!("{name}.dll")));
        if let Some(dll) = dlls.iter().find(|dll| kind == "lib" && dll.is_file()) {
            self.expose(dll, &files::name(dll))?;
        }
        self.library(&match (name.as_str(), kind.as_str()) {
            // `-lcudart` would also match the alias of the static runtime.
            ("cudart", "so") => "dylib:+verbatim=libcudart.so".to_owned(),
            (_, "a") => format!("static={name}"),
            _ => format!("dylib={name}"),
        });
        Ok(())
    }

    /// Lets `cargo run` and `cargo test` find a shared library by each of its names.
    pub(super) fn make_loadable(&self, file: &Path) -> Result<()> {
        let stem = glob::Pattern::escape(files::name(file).split(".so").next().unwrap_or_default());
        let versions = files::matching(file.parent().unwrap_or(file), &format!("{stem}.so*"));
        versions.iter().try_for_each(|version| self.expose(version, &files::name(version)))
    }

    /// Links the shared library. The driver's is never needed for that.
    pub fn shared(&self, located: &Located) -> Result<()> {
        let name = located.library.name();
        if self.cx.env.target().is_msvc() {
            return self.dll(located);
        }
        match located.library {
            Library::Nvtx => {
                self.system_libraries();
                return Ok(());
            }
            library if library.is_the_drivers() => return self.in_place_of_driver(located),
            _ => {}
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

    fn dll(&self, located: &Located) -> Result<()> {
        self.loadable(located)?;
        let main = match located.library {
            Library::Nvtx => return Ok(()),
            Library::Nvml => "nvml",
            library => library.name(),
        };
        for &name in located.parts().iter().chain([&main]) {
            let file = format!("{name}.lib");
            match (located.file(&file), located.shared_files(name).first()) {
                (Some(file), _) => self.file(&file)?,
                (None, Some(dll)) => {
                    files::update(&self.dir.join(file), &import_library::of(self.cx, dll)?)?;
                    self.library(&format!("dylib={name}"));
                }
                (None, None) if name == main => self.archive(located, name)?,
                (None, None) => {}
            }
        }
        Ok(())
    }

    fn in_place_of_driver(&self, located: &Located) -> Result<()> {
        // Not its own name: cudarc opens `libcuda.so`, and must never get the stub.
        let name = format!("{}_driver", crate::rust::sanitize(located.library.name()));
        let forwarder = driver_stub::forwarder(self.cx, located).unwrap_or_else(|error| {
            self.cx.cargo.warn(format!("the program will need the NVIDIA driver to start, as {}", error.summary));
            None
        });
        if let Some(object) = forwarder {
            let file = self.dir.join(format!("{name}.o"));
            files::update(&file, &object)?;
            let archive = archive::write(self.cx, &format!("{name}_forward"), &[file])?;
            self.other_archive(&archive, false)?;
            self.library("dl");
        }
        // For functions of other headers. A program that calls none of those does not depend on it.
        self.library(&format!("dylib={name}_stub"));
        Ok(files::update(&self.dir.join(format!("lib{name}_stub.so")), &driver_stub::shared(self.cx, located)?)?)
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
            .filter(|name| located.file(&self.cx.env.target().archive_name(name)).is_some())
            .try_for_each(|name| self.archive(located, name))?;
        self.system_libraries();
        Ok(())
    }

    /// What C++ objects and the static runtime need.
    fn system_libraries(&self) {
        if !self.cx.env.target().is_msvc() {
            ["stdc++", "dl", "rt", "pthread"].iter().for_each(|name| self.library(name));
        }
    }

    fn archive(&self, located: &Located, name: &str) -> Result<()> {
        let file = self.cx.env.target().archive_name(name);
        self.file(&located.file(&file).ok_or_else(|| {
            Error::new(
                ErrorKind::MissingLibrary,
                format!("{} has no {file} for {}", self.toolkit, self.cx.env.target().cpu()),
            )
            .help("install the toolkit's static libraries for this target")
        })?)
    }

    /// Links what objects from `host` and the toolkit need.
    pub(crate) fn runtime(&self, host: &Host, flags: &Flags) -> Result<()> {
        let runtime = Located::find(self.cx, self.toolkit, Library::Runtime)?;
        self.group_archives()?;
        if flags.rdc && flags.device_runtime != "none" {
            self.archive(&runtime, "cudadevrt")?;
        }
        self.cxx_library(host, flags)?;
        match flags.runtime.as_str() {
            "none" => self.system_libraries(),
            "shared" => self.shared(&runtime).map(|()| self.system_libraries())?,
            _ => {
                // For `#[link(name = "cudart")]` in the crate's Rust: a program must have one runtime.
                runtime.file("libcudart_static.a").iter().try_for_each(|file| self.expose(file, "libcudart.a"))?;
                self.archived(&runtime)?;
            }
        }
        Ok(())
    }

    /// The same, where a link line has named the toolkit's libraries.
    #[cfg(feature = "cmake")]
    pub(crate) fn cxx_runtime(&self, host: &Host, flags: &Flags) -> Result<()> {
        self.group_archives()?;
        self.cxx_library(host, flags).map(|()| self.system_libraries())
    }

    /// Whether the C++ library that the linker would choose cannot serve this compiler's code.
    fn needs_own_library(&self, host: &Host) -> bool {
        if self.uses_zig() {
            let mentions_std = |bytes: Vec<u8>| {
                ["_ZSt", "_ZNSt", "_ZNKSt"].iter().any(|name| String::from_utf8_lossy(&bytes).contains(name))
            };
            let uses_std = lock(&ARCHIVES).iter().any(|(_, file)| files::read(file).is_ok_and(mentions_std));
            if uses_std {
                self.cx.cargo.pass_on(&format!(
                    "warning: zig links libc++, but {host} compiled this code for libstdc++, so that is linked statically; it needs this machine's glibc"
                ));
            }
            return uses_std;
        }
        let linker = self.cx.env.which(self.cx.env.peek("RUSTC_LINKER").unwrap_or("cc"));
        let major = |driver: &Path| gcc_release(driver).map(|(major, _)| major);
        linker.is_some_and(|linker| !self.cx.env.target().is_msvc() && major(&host.library_owner) > major(&linker))
    }

    /// Code from a newer GCC than the linker's needs that GCC's libstdc++, also when it runs.
    fn cxx_library(&self, host: &Host, flags: &Flags) -> Result<()> {
        let mut all = host.flags.iter().chain(&flags.host).chain(&flags.device);
        if all.any(|flag| flag.name.ends_with("-stdlib") && flag.values == ["libc++"]) {
            self.library("c++");
            return Ok(());
        }
        if !self.needs_own_library(host) {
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

/// The name in `lib{name}.so.1` and its kin, and the kind of file: `so`, `a` or `lib`.
pub(super) fn library_name(file: &Path) -> (String, String) {
    let name = files::name(file);
    let (stem, kind) = name.rsplit_once('.').unwrap_or((&name, ""));
    let (stem, kind) = name.split_once(".so.").map_or((stem, kind), |(stem, _)| (stem, "so"));
    (if kind == "lib" { stem } else { stem.strip_prefix("lib").unwrap_or(stem) }.to_owned(), kind.to_owned())
}

/// With `build.build-dir`, cargo keeps `OUT_DIR` off the loader's path. The folder for the programs is on it.
fn loader_folder(cx: &Context) -> Option<PathBuf> {
    let (profile, host_programs, target) = (cx.env.profile_dir()?, cx.env.host_programs_dir()?, cx.env.target().triple);
    let programs = match profile.parent()?.ends_with(&target) {
        true => host_programs.with_file_name(target).join(profile.file_name()?),
        false => host_programs,
    };
    (programs != profile && programs.is_dir()).then_some(programs)
}
