//! `cargo cuda`: a thin layer over cuda-build.

mod bundle;
mod cache;
mod cell;
mod clients;
mod component;
mod disassembler;
mod dist;
mod doctor;
mod environment;
mod home;
mod install;
mod kernels;
mod launch;
mod libclang;
mod libraries;
mod matrix;
mod new;
mod pack;
mod pin;
mod progress;
mod project;
mod release;
mod select;
mod timings;
mod ui;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser, Subcommand};
use cuda_build::tool::Context;
use release::Release;
use std::path::PathBuf;
use std::process::ExitCode;

/// Install CUDA toolkits, and run cargo with them
#[derive(Parser)]
#[command(
    bin_name = "cargo cuda",
    version,
    override_usage = "cargo cuda [+VERSION] <COMMAND>",
    after_help = "Any other command goes to cargo, with a toolkit that is installed if there is none:\n  cargo cuda run\n  cargo cuda +12.9 test"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what a build would use, and what to do about each problem
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Install a toolkit into your user folder, or add components to one
    Install {
        /// A release such as 12.9, or `libclang`; by default the project's, else one that suits the driver
        version: Option<String>,
        /// Optional components
        #[arg(long, value_delimiter = ',', ignore_case = true)]
        with: Vec<component::Component>,
    },
    /// Pin the project to a release, for plain cargo and editors too
    Pin {
        /// A release such as 12.9; by default the one in Cargo.toml
        version: Option<Release>,
    },
    /// List the toolkits on this machine
    List,
    /// Remove a toolkit that `install` made
    Uninstall {
        /// A release such as 12.9, or `libclang`
        version: String,
    },
    /// Create a project with a kernel, its launcher and a test
    New(new::Arguments),
    /// Print the chosen toolkit, host compiler and architectures for a shell or for CMake
    Env {
        /// Write a CMake toolchain file, to FILE or to standard output
        #[arg(long, value_name = "FILE")]
        cmake: Option<Option<PathBuf>>,
    },
    /// Show the build cache, clean it, or explain a rebuild
    Cache {
        #[command(subcommand)]
        action: Option<cache::Action>,
    },
    /// Show the registers, spills, memory and size of the last build's kernels, or one kernel's code
    Kernels(kernels::Arguments),
    /// Show where the last build's time went
    Timings,
    /// Write the crate's prebuilt kernels, for users who have no toolkit
    Pack(pack::Arguments),
    /// Gather a program and the CUDA libraries that it needs in one folder
    Dist(dist::Arguments),
    /// Print the path of the workspace's compile_commands.json, for clangd
    CompileCommands {
        /// Also link it into the workspace's root
        #[arg(long)]
        link: bool,
    },
    /// Run a cargo command over toolkits and host compilers, and print a table
    Matrix(matrix::Arguments),
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(external_subcommand)]
    Cargo(Vec<String>),
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        ui::error(&error);
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let mut args: Vec<String> = std::env::args_os().map(|arg| arg.to_string_lossy().into_owned()).collect();
    if args.get(1).is_some_and(|arg| arg == "cuda") {
        args.remove(1);
    }
    let cx = Context::current();
    if let Some(code) = launch::as_compiler_launcher(&cx, &args[1..])? {
        return Ok(code);
    }
    let asked = match args.get(1).and_then(|arg| arg.strip_prefix('+')).map(str::parse::<Release>).transpose()? {
        Some(release) => Some(release).inspect(|_| drop(args.remove(1))),
        None => None,
    };
    match Cli::parse_from(args).command {
        Command::Doctor { json } => return doctor::run(&cx, asked, json),
        Command::Matrix(_) if asked.is_some() => {
            bail!("matrix takes its versions from --cuda\nhelp: remove the +VERSION")
        }
        Command::Matrix(arguments) => return matrix::run(&cx, &arguments),
        Command::Cargo(args) => {
            let project = project::Project::find(&args)?;
            pin::keep_in_step(&project);
            let selection = select::provide(&cx, asked, &project)?;
            return Ok(ui::exit_code(progress::run(selection.cargo().args(args))?));
        }
        Command::Install { version, with } => install::command(&cx, version.as_deref(), asked, &with)?,
        Command::Pin { version } => pin::run(version.or(asked))?,
        Command::List => select::list(&cx)?,
        Command::Uninstall { version } => install::uninstall(&cx, &version)?,
        Command::New(arguments) => new::run(&arguments)?,
        Command::Env { cmake } => environment::print(&cx, asked, cmake)?,
        Command::Cache { action } => cache::run(&cx, action)?,
        Command::Kernels(arguments) => {
            let wanted = select::wanted(&cx, asked, &project::Project::find(&[])?)?;
            kernels::run(&select::existing(&cx, wanted).unwrap_or_default().context(), &arguments)?
        }
        Command::Pack(arguments) => pack::run(&cx, asked, &arguments)?,
        Command::Dist(arguments) => dist::run(&cx, asked, &arguments)?,
        Command::Timings => timings::run(&cx)?,
        Command::CompileCommands { link } => environment::compile_commands(&cx, link)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cargo-cuda", &mut script);
            ui::print(&String::from_utf8_lossy(&script));
        }
    }
    Ok(ExitCode::SUCCESS)
}
