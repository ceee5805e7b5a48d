//! Plans: the actions that build a source, as plain data. Compilers differ only here.
//!
//! A compiler is a module with a `draft` function. [`Planner::seal`] then adds what the actions depend on.

pub(crate) mod clang;
mod device_link;
mod drivers;
mod hooks;
mod host;
pub(crate) mod launcher;
pub(crate) mod names;
mod nvcc;
mod nvrtc;
mod seal;
mod split;
pub(crate) mod variables;

#[cfg(any(feature = "cmake", feature = "tool"))]
pub(crate) use nvcc::gencode;
#[cfg(feature = "cmake")]
pub(crate) use variables::values as compiler_variables;

use crate::arch::Arch;
use crate::context::Context;
use crate::error::Result;
use crate::files;
use crate::flags::Flag;
use crate::host::{Family, Host};
use crate::options::Options;
use crate::settings::{Compiler, PassTarget};
use crate::toolkit::Toolkit;
use engine::{Action, Arg, Digest, Given, Job, Recipe};
use std::path::PathBuf;
use std::sync::Arc;

/// The actions for one source, before they are sealed into a [`Plan`].
#[derive(Default)]
struct Draft {
    actions: Vec<Action>,
    /// For each architecture, its PTX; filled at least if the options ask for PTX or launchers.
    ptx: Vec<String>,
    /// For each architecture, PTX with debug information, if the options ask for launchers.
    debug_ptx: Vec<String>,
    /// The files that hold preprocessed source.
    preprocessed: Vec<String>,
    /// Headers that the compiler forces into the source, and folders that it is given, beside the user's.
    forced: Vec<String>,
    folders: Vec<String>,
    /// Folders of the toolkit that it reads sources from, beside those of the headers.
    system_folders: Vec<PathBuf>,
    /// Further files that the results depend on.
    tools: Vec<PathBuf>,
    /// Links to make in the job's folder.
    links: Vec<(&'static str, PathBuf)>,
    /// Whether the actions pass the source's path on to a shell.
    uses_shell: bool,
}

/// How to build any one source of a group that shares its settings. Files are named within the job's folder.
pub(crate) struct Plan {
    recipe: Arc<Recipe>,
    links: Vec<(&'static str, PathBuf)>,
    /// The object file, the image, or the one file that another kind of plan makes.
    product: String,
    /// The PTX of the oldest architecture, if it is asked for.
    ptx: Option<String>,
    /// The source of typed launchers, if it is asked for.
    launchers: Option<String>,
    /// Whether the job's folder is to be left behind, since flags may write files there.
    pub keeps_files: bool,
}

/// Where a job's results go.
#[derive(Clone)]
pub(crate) struct Products {
    pub main: PathBuf,
    pub ptx: Option<PathBuf>,
    #[cfg_attr(not(feature = "launchers"), expect(dead_code, reason = "only that feature reads it"))]
    pub launchers: Option<PathBuf>,
}

impl Plan {
    /// The same plan, for a test of the compilers: every step runs, and nothing is tracked or stored.
    pub fn uncached(self) -> Plan {
        let never = |action: &Action| Action {
            reuse: engine::Reuse::Never,
            driver: None,
            is_portable: false,
            ..action.clone()
        };
        let hooks = Arc::new(hooks::Untracked(self.recipe.hooks.clone()));
        let mut recipe = Recipe::new(self.recipe.actions.iter().map(never).collect(), hooks, Vec::new(), Vec::new());
        recipe.doubt = Some("it is a test".to_owned());
        Plan { recipe: Arc::new(recipe), ..self }
    }

    /// The job for one source, whose other results go beside `main`. `scope` tells it from any other in one program.
    pub fn job(&self, source: &str, scope: &str, main: PathBuf) -> (Job, Products) {
        // nvcc's own form; it names what is private to the file, such as its anonymous namespace.
        let name: String =
            files::name(source.as_ref()).chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let hash = Digest::of(scope).short();
        let mut job = Job::new(self.recipe.clone(), source);
        job.id = format!("_{}_{}_{name}_{}", &hash[..8], name.len(), &hash[8..]);
        job.given.push((names::MODULE_ID.to_owned(), Given::Bytes(job.id.clone().into_bytes())));
        job.given.extend(self.links.iter().map(|(name, target)| (name.to_string(), Given::Link(target.clone()))));
        job.results.push((self.product.clone(), main.clone()));
        let mut beside = |name: &Option<String>, ending: &str| {
            job.results.push((name.clone()?, main.with_extension(ending)));
            Some(main.with_extension(ending))
        };
        let (ptx, launchers) = (beside(&self.ptx, "ptx"), beside(&self.launchers, "launchers"));
        (job, Products { main, ptx, launchers })
    }
}

pub(crate) struct Planner<'a> {
    pub cx: &'a Context,
    pub toolkit: &'a Toolkit,
    /// NVRTC needs none.
    pub host: Option<&'a Host>,
    pub options: &'a Options,
}

impl Planner<'_> {
    /// The plan for CUDA sources.
    pub fn cuda(&self, archs: &[Arch]) -> Result<Plan> {
        #[cfg_attr(not(feature = "launchers"), expect(unused_mut))]
        let mut draft = match (self.options.compiler, self.host) {
            (Compiler::Nvcc, Some(host)) => nvcc::draft(self, host, archs)?,
            (Compiler::Clang, Some(host)) => clang::draft(self, host, archs)?,
            _ => nvrtc::draft(self, archs)?,
        };
        let ptx = draft.ptx.first().filter(|_| self.options.ptx).cloned();
        let launchers = self.options.launchers.then(|| names::LAUNCHERS.to_owned());
        #[cfg(feature = "launchers")]
        draft
            .actions
            .extend(launchers.iter().map(|name| crate::launchers::action(archs, &draft.ptx, &draft.debug_ptx, name)));
        Ok(Plan { ptx, launchers, ..self.seal(draft, self.product(), archs)? })
    }

    /// The plan for `.c` sources, or for C++ ones.
    pub fn host_source(&self, host: &Host, is_c: bool) -> Result<Plan> {
        self.seal(host::draft(self, host, is_c)?, names::OBJECT, &[])
    }

    /// The plan that links the device code of the given files.
    pub fn device_link(&self, host: &Host, archs: &[Arch], inputs: &[String]) -> Result<Plan> {
        self.seal(device_link::draft(self, host, archs, inputs)?, self.product(), archs)
    }

    /// A plan of one action with one output. `tools` are further files that it depends on.
    #[cfg(feature = "bindgen")]
    pub fn single(&self, action: Action, tools: Vec<PathBuf>) -> Result<Plan> {
        let product = action.outputs[0].clone();
        self.seal(Draft { actions: vec![action], tools, ..Draft::default() }, &product, &[])
    }

    fn product(&self) -> &'static str {
        if self.options.image { names::IMAGE } else { names::OBJECT }
    }

    /// The arguments that name the source to a preprocessor. Instances are in a file of their own, which follows it.
    fn source_args(&self, is_for_msvc: bool) -> Result<Vec<Arg>> {
        // nvcc gives MSVC the whole path, and so `__FILE__` is that.
        let source = if is_for_msvc { Arg::AbsoluteSource } else { Arg::Source };
        if self.options.instances.is_empty() {
            return Ok(vec![source]);
        }
        let file = [("instances.cu".to_owned(), self.options.instances.clone().into_bytes())];
        let path = crate::cache::header_folder(&self.cx.env, &file)?.join(&file[0].0);
        let force = if is_for_msvc { "-FI" } else { "-include" };
        Ok(vec![force.into(), source, files::for_tools(&path).into()])
    }

    /// The host compiler's flags: the target's, then the user's.
    fn all_host_flags(&self) -> impl Iterator<Item = &Flag> {
        self.host.into_iter().flat_map(|host| &host.flags).chain(&self.options.flags.host)
    }

    /// The words for the host compiler, for a CUDA source or for a plain one.
    fn host_args(&self, host: &Host, is_cuda: bool) -> Vec<String> {
        let mut args: Vec<String> = self.all_host_flags().flat_map(|flag| flag.words.clone()).collect();
        // rustc's linker may know nothing of this compiler's LTO, so objects must hold machine code too. A CUDA
        // source cannot take part: nvcc gives the device code of every file the same label in assembly.
        if self.all_host_flags().any(|flag| flag.name == "-flto") {
            let takes_part = !is_cuda && host.family == Family::Gcc;
            args.push(if takes_part { "-ffat-lto-objects" } else { "-fno-lto" }.to_owned());
            if !takes_part {
                self.cx.cargo.pass_on("warning: -flto reaches only the .c and .cpp files that GCC compiles");
            }
        }
        args.extend(self.plugin_args(PassTarget::Host));
        if host.family == Family::Msvc {
            args = args.into_iter().map(crate::flags::gnu::without_pdb).collect();
        }
        args
    }

    fn plugin_args(&self, side: PassTarget) -> impl Iterator<Item = String> {
        let wanted =
            self.options.plugins.iter().filter(move |(_, target)| *target == side || *target == PassTarget::Both);
        wanted.map(|(path, _)| format!("-fpass-plugin={}", files::text(path)))
    }

    /// Turns each architecture's PTX into machine code, and packs both into a fatbin.
    fn assemble(&self, draft: &mut Draft, archs: &[Arch], ptxas_flags: &[String]) -> Result<()> {
        for arch in archs.iter().filter(|arch| arch.has_machine_code()) {
            let ptxas = Action::program(&format!("ptxas sm_{}", arch.id()), &self.toolkit.tool("ptxas")?)
                .args([format!("-arch=sm_{}", arch.id()), "-m64".into()])
                .args(self.options.flags.rdc.then_some("--compile-only"))
                .args(ptxas_flags)
                .args([Arg::Input(names::ptx(arch)), "-o".into(), Arg::Output(names::cubin(arch))]);
            draft.actions.push(Action { cost: 0.15, in_work_dir: self.cx.env.target().is_msvc(), ..ptxas });
        }
        self.pack(draft, archs)
    }

    /// Packs each architecture's machine code and PTX into a fatbin.
    fn pack(&self, draft: &mut Draft, archs: &[Arch]) -> Result<()> {
        let mut pack = Action::program("fatbinary", &self.toolkit.tool("fatbinary")?)
            .args([Arg::Output(names::IMAGE.into()).after("--create="), "-64".into()]);
        if self.options.flags.rdc {
            pack = pack.args(["--cmdline=--compile-only", "--device-c"]);
        }
        pack = pack.args(self.options.compression.iter().copied());
        for flag in &self.options.flags.device {
            pack = match flag.name.as_str() {
                "--fatbin-options" => pack.args(&flag.values),
                "--compress-mode" => pack.args([format!("--compress-mode={}", flag.values.concat())]),
                "--no-compress" => pack.args(["--compress=false"]),
                _ => pack,
            };
        }
        for arch in archs {
            for (kind, file, wanted) in
                [("elf", names::cubin(arch), arch.has_machine_code()), ("ptx", names::ptx(arch), arch.has_ptx())]
            {
                if wanted {
                    pack = pack.arg(Arg::Input(file).after(&format!("--image3=kind={kind},sm={},file=", arch.id())));
                }
            }
        }
        // In the job's folder, since a comma in its path would end a file's name.
        draft.actions.push(Action { cost: 0.01, in_work_dir: true, ..pack });
        Ok(())
    }
}

/// Has a compiler list the files that it reads, beside its first output.
fn with_depfile(action: Action) -> Action {
    let depfile = Arg::Depfile(format!("{}.d", action.outputs[0]));
    action.args(["-MD", "-MT", "unit", "-MF"]).arg(depfile)
}

/// The same for a host compiler that makes an object. GCC's assembler lists what `.incbin` reads.
fn with_object_depfiles(action: Action, host: &Host) -> Action {
    if host.family == Family::Msvc {
        let action = action.args(["-sourceDependencies".into(), Arg::Depfile(names::MSVC_DEPFILE.into())]);
        return Action { response_option: Some("@"), ..action };
    }
    let action = with_depfile(action);
    if host.family != Family::Gcc {
        return action;
    }
    action.args(["-Xassembler", "--MD", "-Xassembler"]).arg(Arg::Depfile(names::ASSEMBLER_DEPFILE.into()))
}
