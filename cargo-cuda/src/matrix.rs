//! `cargo cuda matrix`: one cargo command over toolkits and host compilers.

use crate::bundle::{self, Packer};
use crate::cell::{Cell, Outcome, Tally};
use crate::project::Project;
use crate::release::Release;
use crate::select::{self, Selection};
use crate::ui;
use anyhow::{Result, bail};
use cuda_build::tool::{self, Context, Decision};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// Releases, installed if absent; by default the project's `matrix`, else every toolkit found
    #[arg(long, value_delimiter = ',', value_name = "VERSIONS")]
    cuda: Vec<Release>,
    /// Host compilers; `auto` is the one that a build would choose
    #[arg(long, value_delimiter = ',', default_value = "auto", value_name = "COMPILERS")]
    host: Vec<String>,
    /// The form of the table
    #[arg(long, default_value = "text")]
    format: Format,
    /// Build the tests, and pack them into this .tar.gz or .tar.xz for a machine with a GPU and no Rust
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Run an unpacked bundle, as its `run` script does
    #[arg(long, value_name = "DIR", conflicts_with_all = ["cuda", "bundle", "command"])]
    run_bundle: Option<PathBuf>,
    /// The cargo command
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, default_value = "test")]
    command: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

pub fn run(cx: &Context, arguments: &Arguments) -> Result<ExitCode> {
    let cells = match &arguments.run_bundle {
        Some(dir) => bundle::run(dir)?,
        None => run_cells(cx, arguments)?,
    };
    ui::print(&render(&cells, arguments.format)?);
    let any = |outcome| cells.iter().any(|cell| cell.outcome == outcome);
    let fine = !any(Outcome::Failed) && (any(Outcome::Passed) || arguments.bundle.is_some());
    Ok(if fine { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_cells(cx: &Context, arguments: &Arguments) -> Result<Vec<Cell>> {
    let project = Project::find(&arguments.command)?;
    let found = || {
        tool::survey_toolkits(cx)
            .iter()
            .flatten()
            .map(Release::of)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    };
    let releases: Vec<Release> =
        [&arguments.cuda, &project.matrix].into_iter().find(|list| !list.is_empty()).cloned().unwrap_or_else(found);
    if releases.is_empty() {
        bail!("there is no toolkit to run with\nhelp: name the releases, as in `--cuda 12.9,13.0`");
    }
    let mut packer = arguments.bundle.as_ref().map(|_| Packer::new(&arguments.command)).transpose()?;
    let mut cells = Vec::new();
    for release in releases {
        for host in &arguments.host {
            let mut cell =
                Cell { cuda: release.to_string(), host: host.clone(), outcome: Outcome::NotRun, detail: String::new() };
            match prepare(cx, release, host, &project) {
                Ok((selection, name)) => {
                    ui::status("Cell", &format!("CUDA {release} with {name}"));
                    cell.host = name;
                    match &mut packer {
                        Some(packer) => packer.add(cells.len(), selection.cargo(), &mut cell)?,
                        None => {
                            let mut tally = Tally::default();
                            tally.run(selection.cargo().args(&arguments.command))?;
                            tally.judge(&mut cell);
                        }
                    }
                }
                Err(error) => cell.detail = error.to_string().lines().next().unwrap_or_default().to_owned(),
            }
            cells.push(cell);
        }
    }
    if let (Some(packer), Some(file)) = (packer, &arguments.bundle) {
        packer.finish(&cells, file)?;
    }
    Ok(cells)
}

fn prepare(cx: &Context, release: Release, host: &str, project: &Project) -> Result<(Selection, String)> {
    let mut selection = select::provide(cx, Some(release), project)?;
    if host != "auto" {
        selection = selection.set("CUDAHOSTCXX", host);
        let cx = selection.context();
        if let Some(path) = cx.env.which(host)
            && let Err(reason) = tool::judge_host(&cx, &tool::find_toolkit(&cx, None)?, &path)?.outcome
        {
            bail!("refused: {reason}");
        }
    }
    let name = Decision::plain(&selection.context())?.host()?.to_string();
    Ok((selection, name))
}

fn render(cells: &[Cell], format: Format) -> Result<String> {
    let row = |cell: &Cell| {
        let outcome = match cell.outcome {
            Outcome::Passed => "passed",
            Outcome::Failed => "FAILED",
            Outcome::NotRun => "not run",
        };
        [cell.cuda.clone(), cell.host.clone(), outcome.to_owned(), cell.detail.clone()]
    };
    let mut rows: Vec<_> = [["CUDA", "Host compiler", "Result", "Detail"].map(String::from)]
        .into_iter()
        .chain(cells.iter().map(row))
        .collect();
    Ok(match format {
        Format::Text => tool::table(&rows),
        Format::Json => serde_json::to_string_pretty(cells)? + "\n",
        Format::Markdown => {
            rows.insert(1, ["---"; 4].map(String::from));
            let escape = |text: String| text.replace('|', r"\|").replace('<', "&lt;");
            rows.into_iter().map(|row| format!("| {} |\n", row.map(escape).join(" | "))).collect()
        }
    })
}
