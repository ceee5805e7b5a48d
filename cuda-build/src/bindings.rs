//! bindgen, set up for the toolkit and run through the cache.

use crate::build::{Build, names, optional, outputs};
use crate::context::Context;
use crate::decision::{Decision, Purpose};
use crate::error::{Error, ErrorKind, Result, WHERE_PATHS_START};
use crate::flags::{Flag, gnu};
use crate::host::{Family, identify};
use crate::{env, files, libclang, package};
use engine::{Action, Arg, Digest, Job, Report, Reuse};
use std::path::Path;
use std::sync::{Arc, Mutex};

const OUTPUT: &str = "unit.rs";

impl Build {
    /// Writes `$OUT_DIR/{name}.rs` with Rust declarations of what a header declares, and of the types that it uses.
    /// It sees this build's toolkit, include folders, defines, flags and libraries. A `.h` file is read as C if it is
    /// valid C, and any other header as C++.
    ///
    /// On failure it prints one message and ends the build script. Needs the feature `bindgen`.
    ///
    /// ```no_run
    /// let mut build = cuda_build::Build::new();
    /// build.file("cuda/summary.cu").compile("summary");
    /// build.bindings("cuda/summary.h", "summary");
    /// ```
    pub fn bindings(&self, header: impl AsRef<Path>, name: &str) {
        Context::exiting(|cx| own_header(self, cx, header.as_ref(), name));
    }

    /// [`bindings`](Self::bindings), returning the error.
    ///
    /// # Errors
    ///
    /// If there is no toolkit or no libclang, or the header does not parse.
    pub fn try_bindings(&self, header: impl AsRef<Path>, name: &str) -> Result<()> {
        Context::reporting(|cx| own_header(self, cx, header.as_ref(), name))
    }

    /// The same bindgen, for settings of your own. Its output is not cached.
    ///
    /// # Errors
    ///
    /// If there is no toolkit or no libclang.
    pub fn bindgen(&self) -> Result<bindgen::Builder> {
        Context::reporting(|cx| {
            let generator = Generator::new(cx, self)?;
            Ok(configured(&generator.args).parse_callbacks(Box::new(bindgen::CargoCallbacks::new())))
        })
    }
}

fn own_header(build: &Build, cx: &Context, header: &Path, name: &str) -> Result<()> {
    let work = || {
        let (output, header) = (cx.env.out_dir()?.join(format!("{name}.rs")), package::portable(cx, header));
        if !Path::new(&header).is_file() {
            let summary = format!("the header {header} does not exist");
            return Err(Error::new(ErrorKind::InvalidSetting, summary).help(WHERE_PATHS_START));
        }
        if outputs::only_docs(&build.settings, cx) {
            return Ok(files::update(&output, b"")?);
        }
        let generator = Generator::new(cx, build)?;
        // bindgen takes a regular expression.
        let escape = |c: char| if c.is_ascii_punctuation() { format!("\\x{:02x}", c as u32) } else { c.to_string() };
        let pattern = format!("(\\./)?{}", header.chars().map(escape).collect::<String>());
        // As nvcc does, so that `__global__` and the vector types are known.
        let as_cxx = format!("-xc++ -std={} -include cuda_runtime.h", generator.decision.options.flags.std);
        let may_be_c = header.to_lowercase().ends_with(".h");
        let generate = move |builder: bindgen::Builder| {
            let builder = builder.allowlist_file(&pattern);
            let from_c = may_be_c.then(|| builder.clone().clang_arg("-xc").generate().ok()).flatten();
            let from_cxx = || {
                builder.clang_args(as_cxx.split(' ')).clang_args(["-include", "device_launch_parameters.h"]).generate()
            };
            from_c.map_or_else(from_cxx, Ok).map(|bindings| bindings.to_string()).map_err(|cause| cause.to_string())
        };
        generator.run(cx, &header, "", generate, &output).map_err(|error| match error.kind() {
            ErrorKind::Compile if error.help.is_empty() => error
                .help("bindings read a header as the host compiler does: put device code within `#ifdef __CUDACC__`"),
            _ => error,
        })
    };
    names::claiming(name, "rs", &|| optional::attempt(build, cx, name, true, &work))
}

/// Runs bindgen as a cached job.
pub struct Generator {
    /// The toolkit and libraries whose headers it sees.
    pub decision: Decision,
    args: Vec<String>,
    /// What bindgen adds to those by itself.
    extra_args: String,
    libclang: Arc<clang_sys::SharedLibrary>,
}

impl Generator {
    /// A generator with a build's settings.
    pub fn new(cx: &Context, build: &Build) -> Result<Self> {
        let mut decision = Decision::new(cx, &build.settings, Purpose::Bindings)?;
        let mut args = decision.options.args_for_cxx(&decision.toolkit);
        args.extend(decision.host_args_for_clang(&decision.options));
        args.extend(implied_macros(&decision)?);
        // A libclang on its own has no stddef.h, but the host compiler's will do.
        args.extend(decision.host()?.system_includes.iter().map(|dir| format!("-idirafter{dir}")));

        let (name, triple) = ("BINDGEN_EXTRA_CLANG_ARGS", cx.env.target().triple);
        let forms = [format!("{name}_{triple}"), format!("{name}_{}", triple.replace('-', "_")), name.to_owned()];
        let extra_args =
            forms.map(|form| cx.env.get(&form)).into_iter().flatten().next().unwrap_or_default().to_owned();
        // The plan tracks the folders and headers that they name.
        decision.options.flags.host.extend(gnu::parse(env::split_words(&extra_args, name)?, false));
        Ok(Generator { decision, args, extra_args, libclang: libclang::load(cx)? })
    }

    /// Writes what `generate` makes of `header` to `output`. `identity` must change when `generate` does.
    pub fn run(
        &self,
        cx: &Context,
        header: &str,
        identity: &str,
        generate: impl Fn(bindgen::Builder) -> Result<String, String> + Send + Sync + 'static,
        output: &Path,
    ) -> Result<()> {
        let (args, libclang) = (self.args.clone(), self.libclang.clone());
        let action = Action::function("bindgen", move |call| {
            clang_sys::set_library(Some(libclang.clone()));
            let read = Arc::new(Mutex::new(vec![call.source.to_owned()]));
            let text =
                generate(configured(&args).header(call.source).parse_callbacks(Box::new(Includes(read.clone()))))?;
            files::write(&call.dir.join(OUTPUT), text.as_bytes()).map_err(|error| error.to_string())?;
            Ok(Report { messages: String::new(), read: std::mem::take(&mut engine::lock(&read)) })
        });
        // bindgen tells its version only in what it writes.
        let version = configured(&[]).header_contents("empty.h", "").generate().map(|empty| empty.to_string());
        let identity =
            Digest::of_list([identity, &self.extra_args, &cx.env.target().triple, &version.unwrap_or_default()]);
        let action = action.args(&self.args).args([identity.to_string().into(), Arg::Output(OUTPUT.into())]);
        let plan = self
            .decision
            .planner(cx)
            .single(Action { reuse: Reuse::Never, ..action }, vec![libclang::file_of(cx, &self.libclang)])?;
        let (job, name) = (plan.job(header, "", output.to_owned()).0, files::name(&output.with_extension("bindings")));
        self.decision.runner(cx, &name).run(&[Job { history: Some(name.clone()), ..job }]).map(drop)
    }
}

/// The macros that come with the host compiler's flags that libclang is not given, such as `_OPENMP`.
fn implied_macros(decision: &Decision) -> Result<Vec<String>> {
    let host = decision.host()?;
    let is_left_out = |flag: &&Flag| {
        // The language is libclang's to choose, and these define nothing.
        let is_idle = flag.name == "-std" || flag.name.starts_with("-W") || flag.name.starts_with("-g");
        !is_idle && !gnu::concerns_layout(flag) && flag.preprocessor_args().is_empty()
    };
    let words: Vec<String> =
        decision.options.flags.host.iter().filter(is_left_out).flat_map(|flag| flag.words.clone()).collect();
    Ok(if words.is_empty() || host.family == Family::Msvc {
        Vec::new()
    } else {
        identify::macros_of(host, &host.locating_flags(), &words)
    })
}

#[derive(Debug)]
struct Includes(Arc<Mutex<Vec<String>>>);

impl bindgen::callbacks::ParseCallbacks for Includes {
    fn include_file(&self, path: &str) {
        engine::lock(&self.0).push(path.to_owned());
    }
}

fn configured(clang_args: &[String]) -> bindgen::Builder {
    bindgen::builder()
        .clang_args(clang_args)
        .detect_include_paths(false)
        // As constants, since a newer driver may return a value that no header lists.
        .default_enum_style(bindgen::EnumVariation::Consts)
        .prepend_enum_name(false)
        .translate_enum_integer_types(true)
        .derive_default(true)
        // Doxygen text would be read as Markdown, with doctests.
        .generate_comments(false)
        .formatter(bindgen::Formatter::None)
        .rust_edition(bindgen::RustEdition::Edition2024)
}
