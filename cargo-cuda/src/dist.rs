//! `cargo cuda dist`: a program in one folder with the CUDA libraries that it needs.

use crate::libraries::plain_name;
use crate::project::Project;
use crate::release::Release;
use crate::{select, ui};
use anyhow::{Context as _, Result, anyhow, bail};
use cuda_build::Library;
use cuda_build::tool::{self, Context, Located, files};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// Marks a folder as one that may be replaced.
const MARK: &str = ".made-by-cargo-cuda-dist";

/// The libraries that a program can open by name, as cudarc's features and `--with` call them.
const OPENED: [(&str, Library); 11] = [
    ("cublas", Library::Cublas),
    ("cublaslt", Library::CublasLt),
    ("cudnn", Library::Cudnn),
    ("cufft", Library::Cufft),
    ("cupti", Library::Cupti),
    ("curand", Library::Curand),
    ("cusolver", Library::Cusolver),
    ("cusparse", Library::Cusparse),
    ("nccl", Library::Nccl),
    ("nvjitlink", Library::NvJitLink),
    ("nvrtc", Library::Nvrtc),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to make; by default dist/NAME in cargo's target folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Further libraries that the program opens by name
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = OPENED.map(|(name, _)| name))]
    with: Vec<String>,
    /// For `cargo build --release`, such as --bin or --features
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    cargo_args: Vec<String>,
}

pub fn run(cx: &Context, asked: Option<Release>, arguments: &Arguments) -> Result<()> {
    let args = &arguments.cargo_args;
    let selection = select::provide(cx, asked, &Project::find(args)?)?;
    let has = |options: &[&str]| args.iter().any(|arg| arg.split('=').next().is_some_and(|arg| options.contains(&arg)));
    let mut cargo = selection.cargo();
    cargo.args(["rustc", "--message-format=json-render-diagnostics"]).args(args);
    cargo
        .args((!has(&["--release", "-r", "--profile"])).then_some("--release"))
        .args((!has(&["--bin", "--bins", "--example"])).then_some("--bins"));
    // The older kind of rpath also serves the libraries that those libraries need.
    cargo.args(["--", "-Clink-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib"]);
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    let messages: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map_while(Result::ok).collect();
    let program =
        messages.iter().rev().find_map(|message| message["executable"].as_str()).filter(|_| output.status.success());
    let program = Path::new(program.ok_or_else(|| {
        anyhow!("cargo built no program\nhelp: its message is above; of several programs, choose one with --bin")
    })?);

    let mut libraries = linked(&messages);
    let cx = selection.context();
    for (name, library) in OPENED {
        let is_asked = arguments.with.iter().any(|asked| asked.eq_ignore_ascii_case(name));
        // Launchers turn cudarc's feature `nvrtc` on for a type alone.
        if is_asked || (has_cudarc_feature(&messages, name) && library != Library::Nvrtc) {
            match Located::find(&cx, &tool::find_toolkit(&cx, None)?, library) {
                Ok(located) => libraries.extend(located.run_time_files()),
                Err(error) if is_asked => return Err(error.into()),
                Err(_) => {
                    ui::status("Left out", &format!("{name}, a feature of cudarc that this toolkit has no library for"))
                }
            }
        }
    }
    let target = program.ancestors().find(|dir| dir.join("CACHEDIR.TAG").exists()).unwrap_or(".".as_ref());
    let name = program.file_name().unwrap_or_default();
    gather(program, &libraries, &arguments.out.clone().unwrap_or_else(|| target.join("dist").join(name)))
}

/// The shared libraries that cuda-build's scripts linked or made loadable. Each is a link to the real file, but for stubs.
fn linked(messages: &[Value]) -> Vec<PathBuf> {
    let searched =
        messages.iter().filter_map(|message| message["linked_paths"].as_array()).flatten().filter_map(Value::as_str);
    let ours = searched
        .map(|path| Path::new(path.trim_start_matches("native=")))
        .filter(|dir| dir.file_name().is_some_and(|name| name.to_string_lossy().starts_with("cuda-lib-")));
    ours.flat_map(|dir| files::matching(dir, "*.so*")).filter(|file| file.is_symlink()).collect()
}

fn has_cudarc_feature(messages: &[Value], feature: &str) -> bool {
    let mut cudarc = messages.iter().filter(|message| message["target"]["name"] == "cudarc");
    cudarc.any(|message| message["features"].as_array().is_some_and(|features| features.contains(&feature.into())))
}

fn gather(program: &Path, libraries: &[PathBuf], dir: &Path) -> Result<()> {
    if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) && !dir.join(MARK).exists() {
        bail!("{} holds other files\nhelp: name a new folder with --out", dir.display());
    }
    let mut names = BTreeMap::<PathBuf, BTreeSet<String>>::new();
    for file in libraries {
        let (real, plain) = (file.canonicalize()?, plain_name(file));
        let is_the_drivers =
            plain == "libcuda.so" || plain.starts_with("libnvidia-") || real.with_file_name("").ends_with("stubs");
        if !is_the_drivers {
            names
                .entry(real)
                .or_default()
                .extend([plain, file.file_name().unwrap_or_default().to_string_lossy().into_owned()]);
        }
    }
    let (lib, cannot) = (dir.join("lib"), || format!("cannot write in {}", dir.display()));
    let _ = fs::remove_dir_all(&lib);
    fs::create_dir_all(&lib).and_then(|()| fs::write(dir.join(MARK), "")).with_context(cannot)?;
    let mut bytes = fs::copy(program, dir.join(program.file_name().unwrap_or_default())).with_context(cannot)?;
    for (real, aliases) in &names {
        let own = Path::new(real.file_name().unwrap_or_default());
        let _ = fs::remove_file(lib.join(own));
        bytes += fs::copy(real, lib.join(own)).with_context(cannot)?;
        aliases
            .iter()
            .filter(|alias| !lib.join(alias).exists())
            .try_for_each(|alias| files::link(own, &lib.join(alias)))?;
    }
    ui::status(
        "Gathered",
        &format!("{}: the program and {} libraries, {}", dir.display(), names.len(), ui::megabytes(bytes)),
    );
    Ok(())
}
