//! A scratch crate.

use crate::machine::{self, repository, scratch};
use crate::run::{Outcome, Run};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Variables that would change a build, beside those with CUDA or NVCC in their names.
const OTHER_VARIABLES: [&str; 7] =
    ["CXX", "CXXFLAGS", "CPATH", "CONDA_PREFIX", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "CMAKE_GENERATOR"];

/// All projects share a target folder, so that cuda-build is compiled once. Each has its own cache.
#[derive(Clone)]
pub struct Project {
    pub name: String,
    pub dir: PathBuf,
    variables: BTreeMap<String, OsString>,
}

impl Project {
    /// A program that prints `value()`, built for sm_80 with the toolkit that a build would find.
    pub fn new(name: &str) -> Project {
        Project::at(name, scratch().join("projects").join(name))
    }

    pub fn at(name: &str, dir: PathBuf) -> Project {
        let cache = scratch().join("caches").join(name);
        let earlier = cuda_build::tool::files::matching(&scratch(), &format!("target/*/build/{name}"));
        earlier.iter().chain([&dir, &cache]).for_each(|old| drop(fs::remove_dir_all(old)));
        let mut project = Project { name: name.to_owned(), dir, variables: BTreeMap::new() };
        project
            .set("CUDA_BUILD_CACHE", cache)
            .set("CUDAARCHS", "80-real")
            .set("CARGO_TARGET_DIR", scratch().join("target"))
            .toolkit("");
        project.manifest("", "").file("src/main.rs", crate::VALUE_MAIN);
        fs::copy(repository().join("Cargo.lock"), project.path("Cargo.lock")).unwrap();
        project
    }

    /// One source with `VALUE` from a header, in a static library.
    pub fn with_value(name: &str, value: i32) -> Project {
        let project = Project::new(name);
        project.script(r#"Build::new().file("cuda/a.cu").include("first").include("include").compile("a");"#);
        project.file("cuda/a.cu", &format!("#include \"value.h\"\n{}", crate::VALUE_SOURCE)).value(value);
        project
    }

    pub fn value(&self, value: i32) -> &Self {
        self.file("include/value.h", &format!("#define VALUE {value}\n"))
    }

    /// `features` are cuda-build's; `more` goes at the end of `[package]`, and `$ROOT` in it is this checkout.
    pub fn manifest(&self, features: &str, more: &str) -> &Self {
        let (name, features) = (&self.name, features.split_whitespace().collect::<Vec<_>>());
        let text = format!(
            "[package]\nname = {name:?}\nversion = \"0.1.0\"\nedition = \"2024\"\n{more}\n[workspace]\n[profile.dev]\ndebug = false\n\
             [build-dependencies]\ncuda-build = {{ path = \"$ROOT/cuda-build\", features = {features:?} }}\n"
        );
        self.file("Cargo.toml", &text.replace("$ROOT", repository().to_str().unwrap()))
    }

    pub fn script(&self, body: &str) -> &Self {
        self.file("build.rs", &format!("#[allow(unused_imports)]\nuse cuda_build::*;\nfn main() {{\n{body}\n}}\n"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn file(&self, name: &str, content: &str) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes a file whose time is before any build's, as one from a backup or an archive has.
    pub fn old_file(&self, name: &str, content: &str) -> &Self {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000_000);
        fs::File::open(self.file(name, content).path(name)).unwrap().set_modified(time).unwrap();
        self
    }

    /// Runs a shell command in the project's folder.
    #[track_caller]
    pub fn shell(&self, line: &str) -> &Self {
        self.command("sh").args(["-ec", line]).outcome().ok();
        self
    }

    /// Removes this crate's build script and its output, as `cargo clean` would. The cache stays.
    pub fn clean(&self) -> &Self {
        let pattern = format!("*/build/{}", self.name);
        let dirs = cuda_build::tool::files::matching(&self.get("CARGO_TARGET_DIR"), &pattern);
        dirs.iter().for_each(|dir| fs::remove_dir_all(dir).unwrap());
        self
    }

    /// A compiled build script as cargo would run it, with `OUT_DIR` in the project's folder.
    pub fn by_hand(&self, script: impl AsRef<OsStr>, out_dir: &str) -> Command {
        fs::create_dir_all(self.path(out_dir)).unwrap();
        let mut command = self.command(script);
        command
            .env("OUT_DIR", self.path(out_dir))
            .env("CARGO_MANIFEST_DIR", &self.dir)
            .env("CARGO_CFG_TARGET_ARCH", "any");
        command
    }

    /// Writes a shell script, and gives its path.
    pub fn program(&self, name: &str, body: &str) -> PathBuf {
        // Through another process: a file that any thread of this one has open for writing cannot be run.
        self.file("program.draft", &format!("#!/bin/sh\n{body}\n"));
        Command::new("install").arg("-D").arg(self.path("program.draft")).arg(self.path(name)).outcome().ok();
        self.path(name)
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.variables.remove(name);
        self
    }

    pub fn get(&self, name: &str) -> PathBuf {
        self.variables[name].clone().into()
    }

    pub fn toolkit(&mut self, release: &str) -> &mut Self {
        self.set("CUDA_PATH", machine::toolkit(release).root())
    }

    /// As on a machine that has none. The machine must have none but those of `cargo cuda`.
    pub fn without_toolkit(&mut self) -> &mut Self {
        let home = self.path("empty home");
        self.unset("CUDA_PATH")
            .set("CUDA_BUILD_HOME", home)
            .set("PATH", format!("{}:/usr/bin:/bin", Path::new(env!("CARGO")).with_file_name("").display()))
    }

    pub fn first_on_path(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.set("PATH", format!("{}:{}", dir.as_ref().display(), std::env::var("PATH").unwrap()))
    }

    /// A command in the project's folder, with its variables and none of the caller's CUDA settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let is_setting =
            |name: &String| name.contains("CUDA") || name.contains("NVCC") || OTHER_VARIABLES.contains(&name.as_str());
        for name in std::env::vars().map(|(name, _)| name).filter(|name| is_setting(name) && name != "CUDA_BUILD_HOME")
        {
            command.env_remove(name);
        }
        command.current_dir(&self.dir).env("CARGO_TERM_COLOR", "never").envs(&self.variables);
        command
    }

    pub fn cargo(&self, args: &str) -> Outcome {
        self.command(env!("CARGO")).args(args.split(' ')).outcome()
    }

    pub fn cargo_cuda(&self, args: &str) -> Outcome {
        self.command(machine::cargo_cuda()).arg("cuda").args(args.split(' ')).outcome()
    }

    /// Builds and runs the program, and gives what it printed.
    #[track_caller]
    pub fn output(&self) -> String {
        self.cargo("run --quiet").ok().stdout.trim().to_owned()
    }

    /// The same, and checks that a build after a clean, which has only the cache to go by, agrees.
    #[track_caller]
    pub fn lasting_output(&self) -> String {
        let output = self.output();
        assert_eq!(self.clean().output(), output, "after a clean");
        output
    }

    /// Whether cargo finds nothing to do for this crate.
    #[track_caller]
    pub fn is_fresh(&self) -> bool {
        self.cargo("build --verbose").ok().stderr.contains(&format!("Fresh {} ", self.name))
    }

    /// Builds with these arguments, and gives the build script's `OUT_DIR`.
    #[track_caller]
    pub fn built(&self, args: &str) -> PathBuf {
        let messages = self.cargo(format!("build --message-format=json-render-diagnostics {args}").trim()).ok().stdout;
        let out_dir = |line: &str| {
            Some(PathBuf::from(serde_json::from_str::<serde_json::Value>(line).ok()?["out_dir"].as_str()?))
        };
        messages.lines().rev().find_map(out_dir).unwrap()
    }

    /// Builds, and gives the steps that ran for the output `name`, sorted; cached ones and the proof's are left out.
    #[track_caller]
    pub fn steps_run(&self, name: &str, args: &str) -> Vec<String> {
        let trace: serde_json::Value =
            serde_json::from_slice(&fs::read(self.built(args).join(format!("{name}.trace.json"))).unwrap()).unwrap();
        let ran = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["args"]["cached"] == false);
        let own = ran.filter(|event| !event["args"]["source"].as_str().unwrap().ends_with("/proof.cu"));
        let mut steps: Vec<_> = own.map(|event| event["args"]["step"].as_str().unwrap().to_owned()).collect();
        steps.sort();
        steps
    }

    /// Builds, and gives the bytes of the one file in `OUT_DIR` that matches.
    #[track_caller]
    pub fn product(&self, pattern: &str) -> Vec<u8> {
        let found = cuda_build::tool::files::matching(&self.built(""), pattern);
        assert_eq!(found.len(), 1, "{pattern}: {found:?}");
        fs::read(&found[0]).unwrap()
    }

    /// Builds, and gives the compiled build script, to run by hand in surroundings that cargo would refuse.
    pub fn build_script(&self) -> PathBuf {
        let package = self.built("").ancestors().nth(2).unwrap().to_owned();
        cuda_build::tool::files::matching(&package, "*/out/build_script_build").remove(0)
    }

    /// Plain nvcc, of the project's toolkit.
    pub fn nvcc(&self, args: &str) -> Outcome {
        self.command(self.get("CUDA_PATH").join("bin/nvcc")).args(args.split_whitespace()).outcome()
    }
}
