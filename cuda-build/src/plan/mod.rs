//! Plans: what to run for a source file, as plain data. Compilers differ only here.

pub(crate) mod clang;
mod host;
pub(crate) mod listing;
pub(crate) mod marker;
mod nvcc;
mod nvrtc;
mod recipe;
mod split;

pub(crate) use nvcc::gencode;
pub(crate) use recipe::{Job, Recipe, Step, Translation};

use crate::arch::Arch;
use crate::digest::Digest;
use crate::env::Env;
use crate::error::Result;
use crate::host::Host;
use crate::process::Command;
use crate::{Compiler, PassTarget, Toolkit, files};
use std::path::{Path, PathBuf};

/// Variables that compilers read by themselves.
const COMPILER_VARIABLES: [&str; 9] = [
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "SOURCE_DATE_EPOCH",
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "INCLUDES",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
];

/// How to compile, with the environment's share merged in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub compiler: Compiler,
    pub std: String,
    pub includes: Vec<String>,
    /// `NAME` or `NAME=value`.
    pub defines: Vec<String>,
    pub flags: Vec<String>,
    pub host_flags: Vec<String>,
    pub rdc: bool,
    pub lto: bool,
    pub fast_compile: bool,
    pub split_compile: Option<u32>,
    pub plugins: Vec<(PathBuf, PassTarget)>,
    pub launcher: Vec<String>,
    /// Device code alone, as a fatbin, and not an object file.
    pub image: bool,
    /// Also give the PTX of the oldest architecture.
    pub ptx: bool,
    /// Also give the source of typed launchers.
    pub launchers: bool,
}

/// The steps for one source, before they are sealed into a [`Recipe`].
#[derive(Default)]
struct Draft {
    steps: Vec<Step>,
    /// For each architecture, its PTX; filled at least if the options ask for PTX or launchers.
    ptx: Vec<String>,
    /// For each architecture, PTX with debug information, if the options ask for launchers.
    debug_ptx: Vec<String>,
    /// The files that hold preprocessed source.
    preprocessed: Vec<String>,
    /// Further tools that the results depend on.
    tools: Vec<PathBuf>,
    /// Links to make in the job's folder.
    links: Vec<(&'static str, PathBuf)>,
}

pub(crate) struct Planner<'a> {
    pub env: &'a Env,
    pub toolkit: &'a Toolkit,
    /// NVRTC needs none.
    pub host: Option<&'a Host>,
    pub options: &'a Options,
}

impl Planner<'_> {
    /// The recipe for CUDA sources. Its results are the object or image, then the PTX and the
    /// launchers if they are asked for.
    pub fn cuda(&self, archs: &[Arch]) -> Result<Recipe> {
        #[cfg_attr(not(feature = "launchers"), expect(unused_mut))]
        let mut draft = match (self.options.compiler, self.host) {
            (Compiler::Nvcc, Some(host)) => nvcc::draft(self, host, archs)?,
            (Compiler::Clang, Some(host)) => clang::draft(self, host, archs)?,
            _ => nvrtc::draft(self, archs)?,
        };
        let mut results = vec![self.product().to_owned()];
        results.extend(draft.ptx.first().filter(|_| self.options.ptx).cloned());
        #[cfg(feature = "launchers")]
        if self.options.launchers {
            let step = crate::launchers::step(archs, &draft.ptx, &draft.debug_ptx);
            results.extend(step.writes.clone());
            draft.steps.push(step);
        }

        Ok(self.seal(draft, results, archs))
    }

    /// The recipe for `.c` sources, or for C++ ones.
    pub fn host_source(&self, host: &Host, is_c: bool) -> Result<Recipe> {
        Ok(self.seal(host::draft(self, host, is_c)?, vec![marker::OBJECT.to_owned()], &[]))
    }

    /// The recipe that links the device code of the given files.
    pub fn device_link(&self, host: &Host, archs: &[Arch], inputs: &[String]) -> Result<Recipe> {
        Ok(self.seal(nvcc::device_link(self, host, archs, inputs)?, vec![self.product().to_owned()], archs))
    }

    /// A recipe of one step, whose results are all that it writes.
    #[cfg(feature = "bindgen")]
    pub fn single(&self, step: Step) -> Recipe {
        let results = step.writes.clone();
        self.seal(Draft { steps: vec![step], ..Draft::default() }, results, &[])
    }

    fn product(&self) -> &'static str {
        if self.options.image { marker::IMAGE } else { marker::OBJECT }
    }

    /// `-I` and `-D` as GCC, clang and NVRTC take them, the toolkit's headers last.
    pub fn preprocessor_args(&self) -> Vec<String> {
        let toolkit = self.toolkit.include_dirs().iter().map(|dir| files::text(dir));
        let includes = self.options.includes.iter().cloned().chain(toolkit).map(|dir| format!("-I{dir}"));
        includes.chain(self.options.defines.iter().map(|define| format!("-D{define}"))).collect()
    }

    /// The flags for the host compiler: the target's, then the user's.
    fn host_flags(&self, host: &Host) -> Vec<String> {
        let plugins = self.plugin_flags(PassTarget::Host);
        host.flags.iter().chain(&self.options.host_flags).cloned().chain(plugins).collect()
    }

    fn plugin_flags(&self, side: PassTarget) -> impl Iterator<Item = String> {
        let wanted =
            self.options.plugins.iter().filter(move |(_, target)| *target == side || *target == PassTarget::Both);
        wanted.map(|(path, _)| format!("-fpass-plugin={}", files::text(path)))
    }

    /// Turns each architecture's PTX into machine code, and packs both into a fatbin.
    fn assemble(&self, draft: &mut Draft, archs: &[Arch], ptxas_flags: &[String]) -> Result<()> {
        for arch in archs.iter().filter(|arch| arch.has_machine_code()) {
            let (ptx, cubin) = (marker::ptx(arch), marker::cubin(arch));
            let ptxas =
                Command::new(self.toolkit.tool("ptxas")?).args([format!("-arch=sm_{}", arch.id()), "-m64".into()]);
            let ptxas = ptxas.args(self.options.rdc.then_some("--compile-only")).args(ptxas_flags).args([
                marker::file(&ptx),
                "-o".into(),
                marker::file(&cubin),
            ]);
            draft.steps.push(Step::new(format!("ptxas sm_{}", arch.id()), ptxas, 0.15).reading([ptx]).writing([cubin]));
        }
        self.pack(draft, archs)
    }

    /// Packs each architecture's machine code and PTX into a fatbin.
    fn pack(&self, draft: &mut Draft, archs: &[Arch]) -> Result<()> {
        // By their bare names, since a comma in the path would end them.
        let mut pack = Command::new(self.toolkit.tool("fatbinary")?)
            .in_dir(marker::DIR.as_ref())
            .args([&format!("--create={}", marker::IMAGE), "-64"]);
        if self.options.rdc {
            pack = pack.args(["--cmdline=--compile-only", "--device-c"]);
        }
        let mut packed = Vec::new();
        for arch in archs {
            for (kind, file, wanted) in
                [("elf", marker::cubin(arch), arch.has_machine_code()), ("ptx", marker::ptx(arch), arch.has_ptx())]
            {
                if wanted {
                    pack = pack.args([format!("--image3=kind={kind},sm={},file={file}", arch.id())]);
                    packed.push(file);
                }
            }
        }
        draft.steps.push(Step::new("fatbinary", pack, 0.01).reading(packed).writing([marker::IMAGE]));
        Ok(())
    }

    fn seal(&self, mut draft: Draft, results: Vec<String>, archs: &[Arch]) -> Recipe {
        let options = self.options;
        let variables: Vec<_> =
            COMPILER_VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", self.env.get(name)?))).collect();
        let flags =
            || options.flags.iter().chain(&options.host_flags).chain(self.host.iter().flat_map(|host| &host.flags));

        // A flag may name a file, such as a plugin or a list of more flags.
        let named =
            flags().flat_map(|flag| flag.split(['=', ',', '@'])).map(PathBuf::from).filter(|path| path.is_file());
        let named: Vec<_> = named.chain(options.plugins.iter().map(|(path, _)| path.clone())).collect();
        named.iter().chain(&draft.tools).for_each(|path| self.env.cargo.watch(path));
        let content = named.iter().map(|path| Digest::of(std::fs::read(path).unwrap_or_default()));
        let processor = flags().any(|flag| flag.ends_with("=native")).then(processor_features);
        let other_tools = Digest::of_list(
            content
                .chain(draft.tools.iter().map(|tool| Digest::of_tool(tool)))
                .chain(processor)
                .map(|digest| digest.to_string()),
        );

        // A small file's ptxas spends a tenth of its time on page faults, which huge pages spare it.
        let is_tunable = |step: &&mut Step| step.name.starts_with("ptxas") && self.env.peek("GLIBC_TUNABLES").is_none();
        for step in draft.steps.iter_mut().filter(is_tunable) {
            step.command.env.push(("GLIBC_TUNABLES".into(), "glibc.malloc.hugetlb=1".into()));
        }

        let mut recipe = Recipe::new(draft.steps, results, draft.preprocessed);
        recipe.links = draft.links;

        let toolkit_dirs = self.toolkit.include_dirs().iter().map(|dir| files::text(dir));
        let system = toolkit_dirs.chain(self.host.iter().flat_map(|host| host.system_includes.iter().cloned()));
        let from_variables =
            COMPILER_VARIABLES[..3].iter().filter_map(|name| self.env.peek(name)).flat_map(std::env::split_paths);
        recipe.set_search(from_variables.map(|dir| files::text(&dir)), system);
        recipe.keeps_lines = records_lines(&recipe.steps);
        recipe.volatile = flags().chain(&options.defines).any(|flag| crate::run::scan::uses_clock(flag));
        // Debug information holds absolute paths, so other checkouts cannot share it.
        let folder = if recipe.keeps_lines { files::text(&files::absolute(Path::new("."))) } else { String::new() };
        let surroundings = [
            ("the toolkit", format!("CUDA {} {}", self.toolkit.version(), self.toolkit.identity.short())),
            (
                "the host compiler",
                self.host.map(|host| format!("{host} {}", host.identity.short())).unwrap_or_default(),
            ),
            ("the compiler's variables", variables.join(" ")),
            ("a plugin, library or file of flags", other_tools.short()),
            ("the folder", folder),
        ];
        let settings = [
            ("the architectures", crate::arch::code_names(archs).join(" ")),
            ("the defines", options.defines.join(" ")),
            ("the include folders", options.includes.join(" ")),
            ("the flags", flags().chain([&options.std]).cloned().collect::<Vec<_>>().join(" ")),
        ];
        recipe.set_facts(surroundings, settings);
        recipe
    }
}

/// Whether the results will hold source positions. The commands tell, wherever their flags came from.
fn records_lines(steps: &[Step]) -> bool {
    let args = steps.iter().filter(|step| !step.quiet).flat_map(|step| &step.command.args);
    args.flat_map(|arg| arg.split([',', '=', ' '])).any(|word| {
        let debug = word.starts_with("-g") && !word.starts_with("-gen") && word != "-g0";
        let others = [
            "-G",
            "--debug",
            "--device-debug",
            "-lineinfo",
            "--generate-line-info",
            "-generate-line-info",
            "--coverage",
            "-fsanitize",
        ];
        debug || others.contains(&word) || word.starts_with("-fprofile")
    })
}

/// What `-march=native` depends on, for a cache in a home folder that several machines share.
fn processor_features() -> Digest {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    Digest::of_list(
        info.lines()
            .take_while(|line| !line.is_empty())
            .filter(|line| ["flags", "Features", "model"].iter().any(|name| line.starts_with(name))),
    )
}
