//! Compiler flags, parsed once. Whatever else needs to know what a flag means reads [`Flags`].
//!
//! To teach it a flag, add it to the table in `nvcc.rs` or in `gnu.rs`.

pub mod gnu;
pub mod nvcc;

use crate::error::{Error, ErrorKind, Result};
use crate::files;
use nvcc::{Role, Token};
use std::path::{Path, PathBuf};

/// How deeply files of flags may name each other.
const DEEPEST_FILE: usize = 16;

/// One option with its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    /// As its compiler is given it.
    pub words: Vec<String>,
    /// One spelling for each option: nvcc's long one, or GCC's without a value.
    pub name: String,
    /// Its value, or the items of a list.
    pub values: Vec<String>,
    pub effect: Effect,
}

/// What a flag does, as far as the cache and other tools need to know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It adds folders to the include path. This holds GCC's option for it.
    Search(&'static str),
    /// It forces headers into the source. This holds GCC's option for it.
    Force(&'static str),
    /// It defines or undefines macros. This holds GCC's option for it.
    Macro(&'static str),
    /// It changes the output by itself: it reads no file, and records no position.
    Code,
    /// It puts source positions into the output.
    Positions,
    /// It may read or write any file, so what it reaches is built every time.
    Unknown,
}

/// The flags of a build, from all the places that give any.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// For the CUDA compiler, in its own dialect.
    pub device: Vec<Flag>,
    /// For the host compiler.
    pub host: Vec<Flag>,
    /// For the final link, as a C compiler takes them.
    pub link: Vec<String>,
    pub std: String,
    pub rdc: bool,
    pub lto: bool,
    /// `-x cu`: every source is CUDA, whatever its name ends in.
    pub all_is_cuda: bool,
    /// The host compiler, and where it was named.
    pub host_compiler: Option<(String, String)>,
    /// `--cudart` and `--cudadevrt`: `static`, `shared` or `none`. Empty means static.
    pub runtime: String,
    pub device_runtime: String,
    pub keeps_files: bool,
    pub keep_dir: Option<String>,
    pub verbose: bool,
    /// Files that flags name, such as plugins and files of more flags.
    pub files: Vec<PathBuf>,
}

/// Reads flags from one place.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub options: &'a nvcc::Options,
    /// Where the flags came from, for messages.
    pub origin: &'a str,
    /// Whether the host compiler is MSVC, whose options mean other things than GCC's.
    pub is_msvc: bool,
}

impl Flag {
    /// The flag as GCC and clang take it, if it concerns the preprocessor.
    pub fn preprocessor_args(&self) -> Vec<String> {
        match self.effect {
            Effect::Search(option) | Effect::Force(option) | Effect::Macro(option) => {
                self.values.iter().flat_map(|value| [option.to_owned(), value.clone()]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The existing files that its value names.
    fn named_files(&self) -> Vec<PathBuf> {
        match self.effect {
            Effect::Search(_) | Effect::Force(_) | Effect::Macro(_) => Vec::new(),
            _ => self.words.iter().flat_map(|word| files_in(word)).collect(),
        }
    }
}

fn files_in(text: &str) -> Vec<PathBuf> {
    let pieces = text.split(|c: char| c.is_whitespace() || "=,@\"<>".contains(c)).chain(text.split(['=', ',', '@']));
    pieces.map(PathBuf::from).filter(|path| path.is_file()).collect()
}

/// The words of flags, in order.
pub fn words(flags: &[Flag]) -> Vec<String> {
    flags.iter().flat_map(|flag| flag.words.clone()).collect()
}

impl Flags {
    /// Adds nvcc's flags. Those that stand for one of our settings become that setting, so that nvcc gets each once.
    pub fn add_nvcc(&mut self, reader: Reader, words: Vec<String>) -> Result<()> {
        let tokens = self.tokens(reader, words, 0)?;
        tokens.into_iter().try_for_each(|token| self.add_token(reader, token))
    }

    /// Splits nvcc's flags into options, with the content of each options file in its place.
    pub fn tokens(&mut self, reader: Reader, words: Vec<String>, depth: usize) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        for token in reader.options.tokens(words) {
            if token.role != Role::OptionsFile {
                tokens.push(token);
                continue;
            }
            for file in token.paths() {
                let text = self.read_flags_file(&file, reader, depth)?;
                tokens.extend(self.tokens(reader, nvcc::split_file(&text), depth + 1)?);
            }
        }
        Ok(tokens)
    }

    pub fn add_token(&mut self, reader: Reader, token: Token) -> Result<()> {
        let value = token.value.clone();
        let forwards = || self.device.iter().any(|flag| nvcc::FORWARDING.contains(&flag.name.as_str()));
        match token.role {
            Role::Pass(effect) => self.add_device(token.into_flag(effect)),
            // CUDAFLAGS is often a copy of CXXFLAGS.
            Role::Unlisted if forwards() || gnu::is_often_misplaced(&token.name) => {
                self.add_host(reader, token.words)?
            }
            Role::Unlisted | Role::OptionsFile => self.add_device(token.into_flag(Effect::Unknown)),
            Role::HostCompiler => self.host_compiler = Some((value, reader.origin.to_owned())),
            Role::HostFlags => {
                self.add_host(reader, crate::env::split_words(&token.items().join(" "), reader.origin)?)?
            }
            Role::Std => self.std = value,
            Role::Rdc if token.name == "--relocatable-device-code" && value != "true" && value != "false" => {
                return Err(refusal(&token.words, reader, "is neither true nor false", "write -rdc=true"));
            }
            Role::Rdc => self.rdc = token.name == "--device-c" || value == "true",
            Role::Lto => self.lto = true,
            Role::Link(option) => self.link.extend(token.paths().iter().map(|item| format!("{option}{item}"))),
            Role::Runtime if !["static", "shared", "none"].contains(&value.as_str()) => {
                return Err(refusal(&token.words, reader, "names no kind of runtime", "give static, shared or none"));
            }
            Role::Runtime if token.name == "--cudart" => self.runtime = value,
            Role::Runtime => self.device_runtime = value,
            Role::Keep if token.name == "--keep-dir" => self.keep_dir = Some(value),
            Role::Keep => self.keeps_files = true,
            Role::Verbose => self.verbose = true,
            Role::Implied => {}
            Role::OnlyValue(wanted) if value == wanted => {}
            Role::Language if value == "cu" => self.all_is_cuda = true,
            Role::OnlyValue(_) | Role::Language => {
                return Err(refusal(&token.words, reader, nvcc::OTHER_OUTPUT.0, nvcc::OTHER_OUTPUT.1));
            }
            Role::Refused((fault, remedy)) => return Err(refusal(&token.words, reader, fault, remedy)),
        }
        Ok(())
    }

    /// Adds the flags of clang as the CUDA compiler. nvcc's spellings of our settings work too.
    pub fn add_clang(&mut self, reader: Reader, words: Vec<String>) -> Result<()> {
        for flag in self.gnu_flags(reader, words, 0)? {
            match flag.name.as_str() {
                "-fgpu-rdc" => self.rdc = true,
                "--cuda-gpu-arch" | "--offload-arch" => {
                    return Err(refusal(&flag.words, reader, nvcc::ARCHITECTURE.0, nvcc::ARCHITECTURE.1));
                }
                "-l" | "-L" | "-Wl," | "-Xlinker" => self.link.extend(gnu::link_words(&flag)),
                name if nvcc::SHARED_WITH_CLANG.contains(&name) => self.add_nvcc(reader, flag.words)?,
                _ => self.add_device(flag),
            }
        }
        Ok(())
    }

    pub fn add_host(&mut self, reader: Reader, words: Vec<String>) -> Result<()> {
        for flag in self.gnu_flags(reader, words, 0)? {
            match gnu::link_words(&flag).filter(|_| !reader.is_msvc) {
                Some(word) => self.link.push(word),
                None => {
                    self.add_files(flag.named_files());
                    self.host.push(flag);
                }
            }
        }
        Ok(())
    }

    pub fn add_device(&mut self, mut flag: Flag) {
        let named = flag.named_files();
        // A tool's own file of options can hold anything.
        if !named.is_empty() {
            flag.effect = Effect::Unknown;
        }
        self.add_files(named);
        self.device.push(flag);
    }

    /// Parses GCC's flags, with the content of each `@file` in its place.
    fn gnu_flags(&mut self, reader: Reader, words: Vec<String>, depth: usize) -> Result<Vec<Flag>> {
        let mut flags = Vec::new();
        for flag in gnu::parse(words, reader.is_msvc) {
            if let Some(file) = flag.words[0].strip_prefix('@') {
                let words = crate::env::split_words(&self.read_flags_file(file, reader, depth)?, file)?;
                flags.extend(self.gnu_flags(reader, words, depth + 1)?);
            } else if let Some((fault, remedy)) = gnu::refusal(&flag).filter(|_| !reader.is_msvc) {
                return Err(refusal(&flag.words, reader, fault, remedy));
            } else if reader.is_msvc || !gnu::asks_for_depfile(&flag) {
                flags.push(flag);
            }
        }
        Ok(flags)
    }

    fn read_flags_file(&mut self, file: &str, reader: Reader, depth: usize) -> Result<String> {
        let fault = match files::read_text(file.as_ref()) {
            Ok(text) if depth < DEEPEST_FILE => {
                self.files.push(file.into());
                return Ok(text);
            }
            Ok(_) => "names itself",
            Err(_) => "cannot be read",
        };
        let summary = format!("the file of flags {file} (from {}) {fault}", reader.origin);
        Err(Error::new(ErrorKind::InvalidSetting, summary).help(crate::error::WHERE_PATHS_START))
    }

    /// Adds files, and those that a small text file among them names in turn.
    fn add_files(&mut self, mut pending: Vec<PathBuf>) {
        let is_small = |path: &Path| path.metadata().is_ok_and(|file| file.len() < 64 << 10);
        while let Some(path) = pending.pop() {
            if !self.files.contains(&path) {
                let text = if is_small(&path) { std::fs::read_to_string(&path).ok() } else { None };
                pending.extend(text.iter().flat_map(|text| files_in(text)));
                self.files.push(path);
            }
        }
    }

    /// The last flag of the CUDA compiler that has this name.
    pub fn get(&self, name: &str) -> Option<&Flag> {
        self.device.iter().rfind(|flag| flag.name == name)
    }

    /// What the CUDA compiler's flags mean for plain C++, as GCC and clang take it.
    pub fn device_args_for_cxx(&self) -> Vec<String> {
        self.device.iter().flat_map(|flag| [flag.preprocessor_args(), nvcc::for_cxx(flag)].concat()).collect()
    }
}

fn refusal(words: &[String], reader: Reader, fault: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::InvalidSetting, format!("`{}` (from {}) {fault}", words.join(" "), reader.origin))
        .help(remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Flags> {
        let (mut flags, options) =
            (Flags::default(), nvcc::Options::new(include_str!("../plan/recorded/13.0.options")));
        let reader = Reader { options: &options, origin: "a test", is_msvc: false };
        flags.add_nvcc(reader, shlex::split(text).unwrap()).map(|()| flags)
    }

    #[test]
    fn every_spelling_of_an_option_means_the_same() {
        for text in ["-Ia,b -DX=1", "-I a -I b -D X=1", "--include-path=a,b --define-macro X=1", "-I=a,'\"b\"' -D=X=1"]
        {
            assert_eq!(read(text).unwrap().device_args_for_cxx(), ["-I", "a", "-I", "b", "-D", "X=1"], "{text}");
        }
        for text in ["-maxrregcount 32", "--maxrregcount=32", "-maxrregcount=32"] {
            assert_eq!(read(text).unwrap().get("--maxrregcount").unwrap().values, ["32"]);
        }
    }

    #[test]
    fn each_flag_goes_to_its_own_tool() {
        let flags =
            read("-dc -std c++20 -t4 -lm,z -Xlinker -z,now -Xcompiler '-O1 -MMD,-DA=b\\,c' -march=native -G").unwrap();
        assert!(flags.rdc && flags.std == "c++20");
        assert_eq!(flags.link, ["-lm", "-lz", "-Wl,-z", "-Wl,now"]);
        assert_eq!(words(&flags.host), ["-O1", "-DA=b,c", "-march=native"]);
        assert_eq!(words(&flags.device), ["-G"]);
    }

    #[test]
    fn files_of_flags_are_read_to_any_depth_and_a_loop_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let file = |name: &str, text: String| {
            std::fs::write(dir.path().join(name), text).unwrap();
            files::text(&dir.path().join(name))
        };
        let host = file("host", "\u{feff}-I 'x y'\r\n".into());
        let outer = file("outer", format!("-optf {}", file("inner", format!("\"-DA=1 2\"\r\n-Xcompiler @{host}"))));
        let flags = read(&format!("--options-file {outer}")).unwrap();
        assert_eq!(
            (words(&flags.device), words(&flags.host)),
            (vec!["-DA=1 2".into()], vec!["-I".into(), "x y".into()])
        );
        assert_eq!(flags.files.len(), 3);
        file("inner", format!("-optf {outer}"));
        assert!(read(&format!("-optf {outer}")).unwrap_err().to_string().contains("names itself"));
    }

    #[test]
    fn no_word_is_lost_or_invented() {
        let options = nvcc::Options::new(include_str!("../plan/recorded/13.0.options"));
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["-", "I", "D", "=", ",", "é", "\"", "\\", "isystem", "X", "ptxas", "l", "O", "W", "p", "f"];
        for _ in 0..3000 {
            let given: Vec<String> = (0..random.usize(..5)).map(|_| crate::noise(&mut random, &pieces)).collect();
            let tokens = options.tokens(given.clone());
            assert_eq!(tokens.iter().flat_map(|token| token.words.clone()).collect::<Vec<_>>(), given);
            assert!(tokens.iter().all(|token| token.items().concat().len() <= token.value.len()));
            assert_eq!(words(&gnu::parse(given.clone(), false)), given);
        }
    }
}
