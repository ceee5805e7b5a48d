//! The toolkits that `cargo cuda install` made.
//!
//! Each has a folder named for its release, whose `install.json` is written last and in one step.
//! A folder without that record is an unfinished install, and is never used.

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::files;
use crate::json::{self, Json};
use std::path::{Path, PathBuf};

const RECORD: &str = "install.json";
/// Beside the toolkits: a file that every install rewrites, for cargo to watch.
pub const LAST_INSTALL: &str = "last-install";
const FORMAT: f64 = 1.0;

/// The record of one installed toolkit.
#[derive(Clone, Debug, PartialEq)]
pub struct Install {
    /// The folder named for the release.
    pub dir: PathBuf,
    /// The client that fetched it: `pip` or `conda`.
    pub client: String,
    /// The folder within `dir` that holds the packages.
    pub prefix: PathBuf,
    /// The compiler driver.
    pub nvcc: PathBuf,
    /// A host compiler that was installed with it.
    pub host_compiler: Option<PathBuf>,
    /// The optional components that it has.
    pub components: Vec<String>,
}

impl Install {
    /// `12.9`.
    pub fn release(&self) -> String {
        files::name(&self.dir)
    }

    /// Reads the record in `dir`, if there is one.
    pub fn read(dir: &Path) -> Option<Result<Install>> {
        let path = dir.join(RECORD);
        let record = std::fs::read_to_string(&path).ok()?.parse::<Json>().unwrap_or(Json::Null);
        let path_of =
            |key| Some(json::text(&record, key)).filter(|value| !value.is_empty()).map(|value| dir.join(value));
        let format = json::field(&record, "format").get::<f64>().copied();
        Some(match (format, path_of("prefix"), path_of("nvcc")) {
            (Some(FORMAT), Some(prefix), Some(nvcc)) => Ok(Install {
                dir: dir.to_owned(),
                client: json::text(&record, "client").to_owned(),
                prefix,
                nvcc,
                host_compiler: path_of("host_compiler"),
                components: json::items(&record, "components")
                    .iter()
                    .filter_map(|name| name.get::<String>().cloned())
                    .collect(),
            }),
            (Some(format), ..) if format > FORMAT => Err(Error::new(
                ErrorKind::BrokenToolkit,
                format!("{} was written by a newer cargo-cuda", path.display()),
            )
            .help("update cuda-build and cargo-cuda")),
            _ => Err(Error::new(ErrorKind::BrokenToolkit, format!("{} is damaged", path.display()))
                .help("delete its folder and install the toolkit again")),
        })
    }

    /// Writes the record, which makes the toolkit visible.
    #[cfg(feature = "tool")]
    pub fn write(&self) -> Result<()> {
        let path_of = |path: &Path| json::quote(&files::text(path.strip_prefix(&self.dir).unwrap_or(path)));
        let components: Vec<_> = self.components.iter().map(|name| json::quote(name)).collect();
        let members = [
            format!("\"format\": {FORMAT}"),
            format!("\"client\": {}", json::quote(&self.client)),
            format!("\"prefix\": {}", path_of(&self.prefix)),
            format!("\"nvcc\": {}", path_of(&self.nvcc)),
            format!("\"host_compiler\": {}", self.host_compiler.as_deref().map_or("null".into(), path_of)),
            format!("\"components\": [{}]", components.join(", ")),
        ];
        files::replace(&self.record(), format!("{{\n  {}\n}}\n", members.join(",\n  ")).as_bytes())?;
        Ok(files::replace(
            &self.dir.parent().unwrap_or(&self.dir).with_file_name(LAST_INSTALL),
            self.release().as_bytes(),
        )?)
    }

    /// The record's file.
    #[cfg(feature = "tool")]
    pub fn record(&self) -> PathBuf {
        self.dir.join(RECORD)
    }
}

/// The folder that holds the installed toolkits.
pub fn toolkits_dir(cx: &Context) -> Option<PathBuf> {
    let home = cx.env.get("CUDA_BUILD_HOME").map(|home| files::absolute(&cx.env.typed_path(home)));
    Some(home.or_else(|| cx.env.user_dir("XDG_DATA_HOME", ".local/share"))?.join("toolkits"))
}

/// Where `cargo cuda install libclang` puts its packages, whether or not it has.
#[cfg(any(feature = "bindgen", feature = "tool"))]
pub fn libclang_prefix(cx: &Context) -> Option<PathBuf> {
    Some(toolkits_dir(cx)?.with_file_name("libclang"))
}

/// The folder of the libclang that was installed there, by conda or by pip.
#[cfg(any(feature = "bindgen", feature = "tool"))]
pub fn installed_libclang(cx: &Context) -> Option<PathBuf> {
    let prefix = libclang_prefix(cx)?;
    ["lib", "Library/bin", "clang/native"]
        .iter()
        .map(|dir| prefix.join(dir))
        .find(|dir| !files::matching(dir, "libclang*").is_empty())
}

/// The installed toolkits, newest first.
pub fn installed(cx: &Context) -> Vec<Result<Install>> {
    let dirs = toolkits_dir(cx).map(|dir| files::list(&dir)).unwrap_or_default();
    dirs.iter().filter_map(|dir| Install::read(dir)).collect()
}
