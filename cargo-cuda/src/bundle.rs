//! A matrix's test programs, packed with their libraries and with this program to run them.

use crate::cell::{Cell, Outcome, Tally};
use crate::ui;
use anyhow::{Context, Result, bail};
use cuda_build::tool::files;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const LIMIT: u64 = 50_000_000;
const FOLDER: &str = "cuda-bundle";
const MANIFEST: &str = "bundle.json";
const SCRIPT: &str =
    "#!/bin/sh\nhere=$(dirname \"$0\")\nexec \"$here/cargo-cuda\" matrix --run-bundle \"$here\" \"$@\"\n";
const PACKED: &str = "packed";

/// Cell number N has its programs in `N/tests` and their libraries in `N/lib`.
#[derive(Serialize, Deserialize)]
struct Manifest<Cells> {
    test_args: Vec<String>,
    cells: Cells,
}

pub struct Packer {
    scratch: tempfile::TempDir,
    cargo_args: Vec<String>,
    test_args: Vec<String>,
}

impl Packer {
    pub fn new(command: &[String]) -> Result<Self> {
        if command.first().is_none_or(|word| word != "test") {
            bail!(
                "a bundle holds tests\nhelp: give `test` as the command, with any arguments for the tests after `--`"
            );
        }
        let mut halves = command.splitn(2, |word| word == "--").map(<[String]>::to_vec);
        Ok(Packer {
            scratch: tempfile::tempdir()?,
            cargo_args: halves.next().unwrap_or_default(),
            test_args: halves.next().unwrap_or_default(),
        })
    }

    /// Builds one cell's tests, and copies them before the next cell replaces them.
    pub fn add(&mut self, number: usize, mut cargo: Command, cell: &mut Cell) -> Result<()> {
        let output = cargo
            .args(&self.cargo_args)
            .args(["--no-run", "--message-format=json-render-diagnostics"])
            .stderr(Stdio::inherit())
            .output()?;
        if !output.status.success() {
            (cell.outcome, cell.detail) = (Outcome::Failed, "the build failed".into());
            return Ok(());
        }
        let messages: Vec<Value> =
            serde_json::Deserializer::from_slice(&output.stdout).into_iter().map_while(Result::ok).collect();
        let searched = messages
            .iter()
            .filter_map(|message| message["linked_paths"].as_array())
            .flatten()
            .filter_map(Value::as_str);
        let lib_dirs: Vec<PathBuf> = searched.map(|path| path.strip_prefix("native=").unwrap_or(path).into()).collect();
        let dir = self.scratch.path().join(FOLDER).join(number.to_string());
        let mut left_out = Vec::new();
        for message in messages.iter().filter(|message| message["profile"]["test"] == true) {
            let Some(program) = message["executable"].as_str().map(Path::new) else { continue };
            if self.has_no_tests(program, &lib_dirs)? {
                continue;
            }
            let libraries = needed(program, &lib_dirs)?;
            if let Some(large) = libraries.iter().find(|file| file.metadata().is_ok_and(|file| file.len() > LIMIT)) {
                left_out.push(format!(
                    "{} was left out: {} is too large",
                    message["target"]["name"].as_str().unwrap_or_default(),
                    large.file_name().unwrap_or_default().display()
                ));
                continue;
            }
            strip(&copy(program, &dir.join("tests"))?);
            libraries.iter().try_for_each(|file| copy(file, &dir.join("lib")).map(drop))?;
        }
        // Tests may open the project's own shared libraries by name.
        let is_shared = |message: &&Value| {
            message["target"]["crate_types"].as_array().is_some_and(|kinds| kinds.contains(&"cdylib".into()))
        };
        let built = messages
            .iter()
            .filter(is_shared)
            .filter_map(|message| message["filenames"].as_array())
            .flatten()
            .filter_map(Value::as_str);
        for library in built.filter(|file| file.ends_with(".so")) {
            strip(&copy(library.as_ref(), &dir.join("lib"))?);
        }
        cell.detail = [PACKED.to_owned()].into_iter().chain(left_out).collect::<Vec<_>>().join("; ");
        Ok(())
    }

    /// A program that cannot start here, for want of a driver, is taken to have some.
    fn has_no_tests(&self, program: &Path, lib_dirs: &[PathBuf]) -> Result<bool> {
        let listing = Command::new(program)
            .args(&self.test_args)
            .arg("--list")
            .env("LD_LIBRARY_PATH", std::env::join_paths(lib_dirs)?)
            .output();
        Ok(listing.is_ok_and(|output| {
            String::from_utf8_lossy(&output.stdout).lines().any(|line| line.starts_with("0 tests"))
        }))
    }

    pub fn finish(self, cells: &[Cell], file: &Path) -> Result<()> {
        let dir = self.scratch.path().join(FOLDER);
        let runner = copy(&std::env::current_exe()?, &dir)?;
        strip(&runner);
        fs::write(dir.join(MANIFEST), serde_json::to_vec_pretty(&Manifest { test_args: self.test_args, cells })?)?;
        fs::write(dir.join("run"), SCRIPT)?;
        fs::set_permissions(dir.join("run"), runner.metadata()?.permissions())?;

        let archive = self.scratch.path().join(file.file_name().context("the bundle needs a file name")?);
        if !Command::new("tar")
            .arg("-caf")
            .arg(&archive)
            .arg("-C")
            .arg(self.scratch.path())
            .arg(FOLDER)
            .status()
            .context("cannot run tar")?
            .success()
        {
            bail!(
                "tar could not pack the bundle\nhelp: its message is above; a .tar.xz needs xz, and a .tar.gz needs gzip"
            );
        }
        let size = archive.metadata()?.len();
        if size > LIMIT {
            bail!(
                "the bundle would be {}, and the limit is {}\nhelp: name it .tar.xz, pack fewer toolkits or packages at a time, or set CUDAARCHS to the GPU's own",
                ui::megabytes(size),
                ui::megabytes(LIMIT)
            );
        }
        fs::copy(archive, file).with_context(|| format!("cannot write {}", file.display()))?;
        ui::status(
            "Packed",
            &format!("{} ({}); unpack it and start {FOLDER}/run", file.display(), ui::megabytes(size)),
        );
        Ok(())
    }
}

fn copy(file: &Path, dir: &Path) -> Result<PathBuf> {
    let copy = dir.join(file.file_name().unwrap_or_default());
    fs::create_dir_all(dir)
        .and_then(|()| fs::copy(file, &copy))
        .with_context(|| format!("cannot copy {}", file.display()))?;
    Ok(copy)
}

/// Without `strip`, the bundle is only larger.
fn strip(program: &Path) {
    let _ = Command::new("strip").arg(program).status();
}

/// The libraries that the program finds only through cargo, with the parts that they open by name.
fn needed(program: &Path, lib_dirs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let output = Command::new("ldd")
        .arg(program)
        .env("LD_LIBRARY_PATH", std::env::join_paths(lib_dirs)?)
        .output()
        .context("cannot run ldd")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let resolved = text.lines().filter_map(|line| Some(Path::new(line.split_once(" => ")?.1.rsplit_once(" (")?.0)));
    let with_parts = |file: &Path| {
        let stem =
            file.file_name().unwrap_or_default().to_string_lossy().split('.').next().unwrap_or_default().to_owned();
        let parts = files::matching(file.parent().unwrap_or(file), &format!("{stem}[-_]*.so.*"));
        parts.into_iter().chain([file.to_owned()])
    };
    Ok(resolved.filter(|file| lib_dirs.iter().any(|dir| file.starts_with(dir))).flat_map(with_parts).collect())
}

pub fn run(dir: &Path) -> Result<Vec<Cell>> {
    let dir = std::path::absolute(dir)?;
    let text = fs::read(dir.join(MANIFEST)).with_context(|| format!("{} is no unpacked bundle", dir.display()))?;
    let Manifest::<Vec<Cell>> { test_args, mut cells } = serde_json::from_slice(&text)?;
    for (number, cell) in cells.iter_mut().enumerate() {
        let Some(notes) = cell.detail.strip_prefix(PACKED) else { continue };
        cell.detail = notes.trim_start_matches("; ").to_owned();
        let programs = files::matching(&dir, &format!("{number}/tests/*"));
        if programs.is_empty() {
            cell.detail = format!("no tests. {}", cell.detail);
            continue;
        }
        ui::status("Cell", &format!("CUDA {} with {}", cell.cuda, cell.host));
        let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let libraries = std::env::join_paths(
            [dir.join(format!("{number}/lib"))]
                .into_iter()
                .chain(std::env::split_paths(&inherited).filter(|dir| dir.is_absolute())),
        )?;
        let mut tally = Tally::default();
        programs.iter().try_for_each(|program| {
            tally.run(Command::new(program).args(&test_args).env("LD_LIBRARY_PATH", &libraries))
        })?;
        tally.judge(cell);
    }
    Ok(cells)
}
