//! bindgen, set up for the toolkit and run through the cache.

use crate::build::{outputs, settings, sources};
use crate::digest::Digest;
use crate::env::Env;
use crate::error::{Error, Result, WHERE_PATHS_START};
use crate::host::Host;
use crate::plan::{Job, Options, Planner, Step, Translation};
use crate::process::Command;
use crate::toolkit::library::Located;
use crate::{Build, Toolkit, files};
use std::path::Path;
use std::sync::{Arc, Mutex};

impl Build {
    /// Writes `$OUT_DIR/{name}.rs` with Rust declarations of what a C header declares, and of the
    /// types that it uses. It sees this build's toolkit, include folders, defines and libraries.
    ///
    /// On failure it prints one message and ends the build script. Needs the feature `bindgen`.
    pub fn bindings(&self, header: impl AsRef<Path>, name: &str) {
        Env::exiting(|env| own_header(self, env, header.as_ref(), name));
    }

    /// [`bindings`](Self::bindings), returning the error.
    pub fn try_bindings(&self, header: impl AsRef<Path>, name: &str) -> Result<()> {
        Env::reporting(|env| own_header(self, env, header.as_ref(), name))
    }

    /// The same bindgen, for settings of your own. Its output is not cached.
    pub fn bindgen(&self) -> Result<bindgen::Builder> {
        Env::reporting(|env| {
            let generator = Generator::new(env, self)?;
            load_libclang().map_err(|text| libclang_missing(&text))?;
            Ok(configured(&generator.args).parse_callbacks(Box::new(bindgen::CargoCallbacks::new())))
        })
    }
}

fn own_header(build: &Build, env: &Env, header: &Path, name: &str) -> Result<()> {
    let output = outputs::results_dir(env, name, "")?.with_file_name(format!("{name}.rs"));
    let header = sources::portable(env, header);
    if !Path::new(&header).is_file() {
        return Err(Error::new(format!("the header {header} does not exist")).help(WHERE_PATHS_START));
    }
    if outputs::only_docs(build, env) {
        return files::update(&output, b"");
    }
    // bindgen takes a regular expression.
    let pattern: String = header
        .chars()
        .map(|c| if c.is_ascii_punctuation() { format!("\\x{:02x}", c as u32) } else { c.to_string() })
        .collect();
    let generate = move |builder: bindgen::Builder| {
        Ok(builder
            .allowlist_file(format!("(\\./)?{pattern}"))
            .generate()
            .map_err(|cause| cause.to_string())?
            .to_string())
    };
    Generator::new(env, build)?.run(env, &header, "", generate, &output)
}

/// Runs bindgen as a cached step.
pub struct Generator {
    /// The toolkit whose headers it sees.
    pub toolkit: Toolkit,
    /// The libraries that the build links, in its order.
    pub libraries: Vec<Located>,
    host: Host,
    options: Options,
    args: Vec<String>,
}

impl Generator {
    /// A generator with a build's settings.
    pub fn new(env: &Env, build: &Build) -> Result<Self> {
        let (toolkit, libraries) = settings::toolkit_and_libraries(env, build)?;
        let (options, _) = settings::options(env, build, &toolkit, &libraries)?;
        let options = Options { includes: options.includes, defines: options.defines, ..Options::default() };
        let host = Host::any(env, &toolkit)?;
        let mut args = Planner { env, toolkit: &toolkit, host: Some(&host), options: &options }.preprocessor_args();
        // A libclang on its own has no stddef.h, but the host compiler's will do.
        args.extend(host.system_includes.iter().map(|dir| format!("-idirafter{dir}")));
        env.cargo.watch_variable("BINDGEN_EXTRA_CLANG_ARGS");
        if env.get("LIBCLANG_PATH").is_none()
            && let Some(dir) = crate::toolkit::store::installed_libclang(env)
        {
            // SAFETY: clang-sys can be told in no other way, and none of our threads is running.
            unsafe { std::env::set_var("LIBCLANG_PATH", dir) };
        }
        Ok(Generator { toolkit, libraries, host, options, args })
    }

    /// Writes what `generate` makes of `header` to `output`. `identity` must change when `generate` does.
    pub fn run(
        &self,
        env: &Env,
        header: &str,
        identity: &str,
        generate: impl Fn(bindgen::Builder) -> Result<String, String> + Send + Sync + 'static,
        output: &Path,
    ) -> Result<()> {
        let extra = env.peek("BINDGEN_EXTRA_CLANG_ARGS").unwrap_or_default();
        let program = Digest::of_list([include_str!("bindings.rs"), identity, extra, &env.target().triple]);
        let command = Command::new(format!("bindgen-{program}")).args(&self.args);
        let step = Step::translating("bindgen".into(), command, "unit.rs", move |header, clang_args| {
            load_libclang().map_err(|text| libclang_missing(&text).to_string())?;
            let read = Arc::new(Mutex::new(vec![header.to_owned()]));
            let text =
                generate(configured(clang_args).header(header).parse_callbacks(Box::new(Includes(read.clone()))))?;
            let read = read.lock().map_err(|cause| cause.to_string())?.clone();
            Ok(Translation { text, read, messages: String::new() })
        });
        let recipe =
            Planner { env, toolkit: &self.toolkit, host: Some(&self.host), options: &self.options }.single(step);
        let name = files::name(&output.with_extension("bindings"));
        outputs::run(env, &self.toolkit, &name, &[Job::new(recipe.into(), header, "", vec![output.to_owned()])])
            .map(drop)
    }
}

#[derive(Debug)]
struct Includes(Arc<Mutex<Vec<String>>>);

impl bindgen::callbacks::ParseCallbacks for Includes {
    fn include_file(&self, path: &str) {
        self.0.lock().expect("no holder of this lock panics").push(path.to_owned());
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

/// bindgen would panic if this failed.
fn load_libclang() -> Result<(), String> {
    if clang_sys::is_loaded() { Ok(()) } else { clang_sys::load() }
}

fn libclang_missing(cause: &str) -> Error {
    Error::new("bindings need libclang, and none could be loaded")
        .evidence(cause.chars().take(300).collect::<String>())
        .help("install it (Debian and Ubuntu: libclang-dev; Fedora: clang-libs), set LIBCLANG_PATH, or run `cargo cuda install libclang`")
}
