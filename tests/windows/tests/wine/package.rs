//! A package, whose build script is run with the variables that cargo gives it.

use cuda_build::tool::files::matching;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const TOOLKIT: &str = r"C:\bed\cuda\nvidia\cu13";
/// The newest that the toolkit accepts.
pub const TOOLSET: &str = r"C:\Build Tools\VC\Tools\MSVC\14.44.35207";

#[derive(Clone)]
pub struct Package {
    pub dir: PathBuf,
    pub out_dir: PathBuf,
    variables: BTreeMap<&'static str, String>,
}

/// What a program printed.
pub struct Said(pub String);

impl Said {
    #[track_caller]
    pub fn by(command: &mut Command, is_success: bool) -> Said {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let text = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        assert_eq!(status.success(), is_success, "{text}");
        Said(text)
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.0.contains(text), "{text:?} is not in {}", self.0);
        self
    }

    /// The values of one of cargo's directives.
    pub fn directives(&self, key: &str) -> Vec<&str> {
        self.0.lines().filter_map(|line| line.strip_prefix(&format!("cargo:{key}="))).collect()
    }
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// An empty folder for one test, by its name or its path.
pub fn folder(name: &str) -> PathBuf {
    let dir = Path::new(r"C:\tests").join(name);
    let _ = fs::remove_dir_all(&dir);
    fs::create_dir_all(&dir).unwrap();
    dir
}

impl Package {
    pub fn new(name: &str) -> Self {
        Package::at(folder(name).join("package"))
    }

    /// Its cache is beside it.
    pub fn at(dir: PathBuf) -> Self {
        let cache = dir.with_file_name("cache").display().to_string();
        let variables = [("CUDA_PATH", TOOLKIT.into()), ("CUDAARCHS", "90-real".into()), ("CUDA_BUILD_CACHE", cache)];
        Package { out_dir: dir.join("target").join("out"), dir, variables: variables.into() }
    }

    pub fn set(&mut self, name: &'static str, value: &str) -> &mut Self {
        self.variables.insert(name, value.to_owned());
        self
    }

    pub fn file(&self, name: &str, text: &str) -> &Self {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn calls(&self, calls: &[&str]) -> &Self {
        self.file("calls.txt", &calls.join("\n"))
    }

    /// One of the programs that were built with this test.
    pub fn program(name: &str) -> PathBuf {
        std::env::current_exe().unwrap().ancestors().nth(5).unwrap().join(name)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        fs::create_dir_all(&self.out_dir).unwrap();
        let mut command = Command::new(program.as_ref());
        // Wine would start Linux's cargo.
        command.current_dir(&self.dir).env("CARGO", "no-cargo").envs(&self.variables);
        command
    }

    pub fn script(&self) -> Command {
        let (mut script, target) = (self.command(Package::program("script.exe")), "x86_64-pc-windows-msvc");
        script.envs([("OUT_DIR", &self.out_dir), ("CARGO_MANIFEST_DIR", &self.dir)]);
        script.envs([
            ("TARGET", target),
            ("HOST", target),
            ("CARGO_CFG_TARGET_ARCH", "x86_64"),
            ("CARGO_PKG_NAME", "p"),
        ]);
        script.envs([("OPT_LEVEL", "0"), ("DEBUG", "false"), ("NUM_JOBS", "2")]);
        script
    }

    #[track_caller]
    pub fn build(&self) -> Said {
        Said::by(&mut self.script(), true)
    }

    #[track_caller]
    pub fn cargo_cuda(&self, args: &str) -> Said {
        Said::by(self.command(Package::program("cargo-cuda.exe")).args(args.split(' ')), true)
    }

    /// The one file in `OUT_DIR` that matches.
    #[track_caller]
    pub fn product(&self, pattern: &str) -> Vec<u8> {
        let [file] = &matching(&self.out_dir, pattern)[..] else { panic!("there is not one {pattern}") };
        fs::read(file).unwrap()
    }

    /// Builds, and gives the PTX of the one source.
    #[track_caller]
    pub fn ptx(&self) -> String {
        self.build();
        String::from_utf8(self.product("k-images/*.ptx")).unwrap()
    }

    /// A program that sees the toolset, as in a developer prompt.
    pub fn in_prompt(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.command(program);
        let path = format!(r"{TOOLSET}\bin\Hostx64\x64;{}", std::env::var("PATH").unwrap());
        command.env("PATH", path).env("INCLUDE", format!(r"{TOOLSET}\include"));
        command
    }

    /// Runs plain nvcc.exe on `a.cu`, and gives its output.
    #[track_caller]
    pub fn nvcc(&self, args: &str) -> Vec<u8> {
        let mut nvcc = self.in_prompt(Path::new(TOOLKIT).join(r"bin\nvcc.exe"));
        Said::by(nvcc.args(["--use-local-env", "-std=c++17", "a.cu", "-o", "plain"]).args(args.split(' ')), true);
        fs::read(self.dir.join("plain")).unwrap()
    }
}
