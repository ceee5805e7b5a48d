//! `cargo cuda kernels`.

mod baseline;
pub mod code;
mod cubin;
mod fatbin;
pub mod list;
mod spills;

use crate::ui;
use anyhow::{Result, bail};
use cuda_build::tool::{self, Context};
use list::{Kernel, LastBuild, MEASURES, Usage};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A part of a kernel's name or of its source's, in any letter case
    filter: Option<String>,
    /// Only this architecture, such as 90
    #[arg(long)]
    arch: Option<String>,
    /// Print JSON, which is also the baseline for --check
    #[arg(long, group = "mode")]
    json: bool,
    /// Print one kernel's PTX
    #[arg(long, group = "mode")]
    ptx: bool,
    /// Print one kernel's machine code; installs NVIDIA's disassembler if need be
    #[arg(long, group = "mode")]
    sass: bool,
    /// Fail if a kernel has grown past this baseline, or is new and spills
    #[arg(long, group = "mode", value_name = "FILE")]
    check: Option<PathBuf>,
}

/// Names are compared as people type them.
fn loosely(text: &str) -> String {
    text.to_lowercase().replace(' ', "")
}

impl Arguments {
    fn wants(&self, kernel: &Kernel) -> bool {
        let id = |arch: &str| loosely(arch).replace('.', "").rsplit('_').next().unwrap_or_default().to_owned();
        let is_named = |filter: &String| {
            [&kernel.name, &kernel.symbol, &kernel.source].iter().any(|text| loosely(text).contains(&loosely(filter)))
        };
        self.filter.as_ref().is_none_or(is_named) && self.arch.as_ref().is_none_or(|arch| id(arch) == id(&kernel.arch))
    }
}

pub fn run(cx: &Context, arguments: &Arguments) -> Result<()> {
    let (build, shows_code) = (LastBuild::find(cx)?, arguments.ptx || arguments.sass);
    let wanted = |kernel: &Kernel| arguments.wants(kernel);
    let kernels = build.kernels(|output| &output.products, &wanted, !shows_code)?;
    if kernels.is_empty() {
        bail!("the last build has no such kernel\nhelp: `cargo cuda kernels` lists them all");
    }
    if let Some(file) = &arguments.check {
        return baseline::check(file, &kernels);
    }
    if shows_code {
        for kernel in the_one(&kernels, arguments.filter.as_deref().unwrap_or_default())? {
            let text = if arguments.ptx { code::ptx(kernel)? } else { code::sass(cx, kernel)? };
            ui::print(&format!("// {} of {}, for {}\n{text}", kernel.name, kernel.source, kernel.arch));
        }
        return Ok(());
    }
    // An earlier build may have left the cache.
    let before =
        build.kernels(|output| if output.before.is_empty() { &output.products } else { &output.before }, &wanted, true);
    let before = before.unwrap_or_else(|_| kernels.clone());
    let usages: HashMap<_, _> = before.iter().map(|kernel| (kernel.id(), kernel.usage)).collect();
    ui::print(&match arguments.json {
        true => baseline::to_json(&kernels, &|kernel| {
            usages.get(&kernel.id()).copied().filter(|usage| *usage != kernel.usage)
        }),
        false => table(&kernels, &before, &usages),
    });
    Ok(())
}

/// One kernel, for each of its architectures. A whole name goes before a part of one.
fn the_one<'a>(kernels: &'a [Kernel], filter: &str) -> Result<Vec<&'a Kernel>> {
    let full_name = |kernel: &Kernel| format!("{} of {} ({})", kernel.name, kernel.source, kernel.symbol);
    let exact: Vec<&Kernel> =
        kernels.iter().filter(|kernel| loosely(&kernel.name) == loosely(filter) || kernel.symbol == filter).collect();
    let chosen = if exact.is_empty() { kernels.iter().collect() } else { exact };
    let symbols: HashSet<&String> = chosen.iter().map(|kernel| &kernel.symbol).collect();
    if symbols.len() > 1 {
        let names = BTreeSet::from_iter(chosen.iter().map(|kernel| format!("  {}\n", full_name(kernel))));
        bail!(
            "{} kernels match, such as\n{}help: give one's whole name or its symbol",
            names.len(),
            names.iter().take(10).cloned().collect::<String>()
        );
    }
    Ok(chosen)
}

fn table(kernels: &[Kernel], before: &[Kernel], usages: &HashMap<(&str, &str, &str), Usage>) -> String {
    let cell = |kernel: &Kernel, now: Option<u64>, earlier: Option<u64>| match (now, earlier) {
        (Some(now), Some(earlier)) if now != earlier => format!("{now} ({:+})", now as i64 - earlier as i64),
        (Some(now), _) => now.to_string(),
        (None, _) => if kernel.cubin.is_some() { "?" } else { "-" }.to_owned(),
    };
    let mut text = String::new();
    for file in kernels.chunk_by(|a, b| a.source == b.source) {
        let mut rows = vec![row("arch", MEASURES.map(String::from), "kernel".to_owned())];
        for kernel in file {
            let earlier = usages.get(&kernel.id());
            let cells = std::array::from_fn(|at| {
                cell(kernel, kernel.usage.values()[at], earlier.and_then(|usage| usage.values()[at]))
            });
            let is_overloaded = file.iter().any(|other| other.name == kernel.name && other.symbol != kernel.symbol);
            let symbol = if is_overloaded { format!(" ({})", kernel.symbol) } else { String::new() };
            rows.push(row(
                &kernel.arch,
                cells,
                format!("{}{symbol}{}", kernel.name, if earlier.is_none() { " (new)" } else { "" }),
            ));
        }
        text += &format!("\x1b[1m{}\x1b[0m\n{}\n", file[0].source, ui::indented(&tool::table(&rows)));
    }
    let present: HashSet<_> = kernels.iter().map(Kernel::id).collect();
    for gone in before.iter().filter(|kernel| !present.contains(&kernel.id())) {
        text += &format!("removed: {} of {}, for {}\n", gone.name, gone.source, gone.arch);
    }
    text + "All but registers are bytes. Changes since the build before are in brackets.\n"
}

/// The name comes last, as it can be very long.
fn row(arch: &str, [a, b, c, d, e, f]: [String; 6], name: String) -> [String; 8] {
    [arch.to_owned(), a, b, c, d, e, f, name]
}
