//! `cargo cuda doctor`: the library's own decisions, and the machine around them.

use crate::project::Project;
use crate::release::Release;
use crate::{libclang, select, ui};
use anyhow::Result;
use cuda_build::tool::{self, Archs, ClusterStatus, Context, Decision, Host, Located, Parts, files};
use cuda_build::{ErrorKind, Library, Toolkit};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

#[derive(Default, Serialize)]
struct Report {
    /// Whether a build could work.
    ok: bool,
    toolkits: Vec<Candidate>,
    host_compilers: Vec<Candidate>,
    gpus: Vec<String>,
    driver: Option<String>,
    architectures: Option<String>,
    cupti: Option<PathBuf>,
    cudnn: Option<PathBuf>,
    libclang: Option<PathBuf>,
    cmake: Option<String>,
    cudarc: Option<String>,
    cluster: Option<String>,
    problems: Vec<Problem>,
}

#[derive(Serialize)]
struct Candidate {
    chosen: bool,
    name: String,
    path: PathBuf,
    note: String,
}

#[derive(Serialize)]
struct Problem {
    stops_builds: bool,
    message: String,
    remedy: String,
}

impl Report {
    fn warn(&mut self, message: String, remedy: impl Into<String>) {
        self.problems.push(Problem { stops_builds: false, message, remedy: remedy.into() });
    }

    fn error(&mut self, error: impl Into<Parts>, stops_builds: bool) {
        let Parts { message, help } = error.into();
        let remedy = if help.is_empty() { "install the toolkit again".to_owned() } else { help.join("\nhelp: ") };
        self.problems.retain(|known| known.message != message);
        self.problems.push(Problem { stops_builds, message, remedy });
    }
}

pub fn run(cx: &Context, asked: Option<Release>, json: bool) -> Result<ExitCode> {
    let report = examine(cx, asked)?;
    ui::print(&if json { serde_json::to_string_pretty(&report)? + "\n" } else { render(&report) });
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn examine(outer: &Context, asked: Option<Release>) -> Result<Report> {
    let mut report = Report::default();
    let wanted = select::wanted(outer, asked, &Project::find(&[])?)?;
    let (release, selection) = (wanted.release(), select::existing(outer, wanted));
    let cx = &selection.as_ref().map_or_else(Context::current, |selection| selection.context());
    let chosen = tool::find_toolkit(cx, None).ok().filter(|_| selection.is_some());
    for found in tool::survey_toolkits(outer) {
        match found {
            Ok(toolkit) => {
                let is_chosen = chosen.as_ref().is_some_and(|chosen| chosen.root() == toolkit.root());
                let why = release
                    .filter(|_| is_chosen)
                    .map(|release| format!("; {release} was asked for"))
                    .unwrap_or_default();
                let (name, note) = (format!("CUDA {}", toolkit.version()), format!("from {}{why}", toolkit.origin()));
                report.toolkits.push(Candidate { chosen: is_chosen, name, path: toolkit.root().to_owned(), note });
            }
            Err(error) => report.error(error, false),
        }
    }
    let decision = Decision::plain(cx);
    match (release.filter(|_| selection.is_none()), &decision) {
        (Some(release), _) => report.error(
            Parts {
                message: format!("CUDA {release} is asked for, and not installed"),
                help: vec![format!("run `cargo cuda install {release}`")],
            },
            true,
        ),
        (None, Err(error)) => report.error(error.clone(), true),
        (None, Ok(_)) => report.ok = true,
    }
    if let Err(error) = tool::open_cache(&cx.env) {
        report.error(error, true);
        report.ok = false;
    }

    report.gpus = tool::gpus(&cx.env).iter().map(|gpu| format!("{} (sm_{})", gpu.name, gpu.capability)).collect();
    report.libclang = libclang::find(cx);
    report.cmake =
        output(cx, "cmake", &["--version"]).and_then(|text| Some(text.lines().next()?.rsplit(' ').next()?.to_owned()));
    stubs(&mut report, cx);
    // A launcher that is missing is an error of the decision.
    cluster(&mut report, &tool::launcher(cx).unwrap_or_default());
    if let Some(toolkit) = &chosen {
        let host = decision.as_ref().ok().and_then(|decision| decision.host.as_ref());
        host_compilers(&mut report, cx, toolkit, host);
        driver(&mut report, cx, toolkit);
        stray_headers(&mut report, cx, toolkit);
        let listed = |archs: Archs| {
            format!("{}: {}", archs.list.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), archs.reason)
        };
        report.architectures = Archs::choose(cx, toolkit, None).ok().map(listed);
        let mut locate = |library| match Located::find(cx, toolkit, library) {
            Ok(located) => Some(located.include_dir),
            // Its absence is no problem until a crate asks for it.
            Err(error) if error.kind() == ErrorKind::MissingLibrary => None,
            Err(error) => {
                report.error(error, false);
                None
            }
        };
        (report.cupti, report.cudnn) = (locate(Library::Cupti), locate(Library::Cudnn));
        // cudarc's list of releases is closed, but each major version's first is on it, and serves the later ones.
        let listed = match toolkit.version().major {
            11 => "11080".to_owned(),
            major => format!("{}000", major.min(13)),
        };
        report.cudarc = Some(format!("features = [\"cuda-{listed}\"], or CUDARC_CUDA_VERSION={listed}"));
    }
    Ok(report)
}

fn output(cx: &Context, program: &str, args: &[&str]) -> Option<String> {
    Some(String::from_utf8_lossy(&Command::new(cx.env.which(program)?).args(args).output().ok()?.stdout).into_owned())
}

fn host_compilers(report: &mut Report, cx: &Context, toolkit: &Toolkit, chosen: Option<&Host>) {
    for verdict in tool::survey_hosts(cx, toolkit).unwrap_or_default() {
        let note = match &verdict.outcome {
            Ok(host) if host.library_flags.is_empty() => "works".to_owned(),
            Ok(_) => "works, with an older libstdc++".to_owned(),
            Err(reason) => reason.clone(),
        };
        report.host_compilers.push(Candidate {
            chosen: chosen.is_some_and(|host| host.path == verdict.path),
            name: verdict.name,
            path: verdict.path,
            note,
        });
    }
    if let Some(host) = chosen.filter(|_| !report.host_compilers.iter().any(|candidate| candidate.chosen)) {
        report.host_compilers.insert(
            0,
            Candidate {
                chosen: true,
                name: host.to_string(),
                path: host.path.clone(),
                note: "works; named by a variable".into(),
            },
        );
    }
}

fn driver(report: &mut Report, cx: &Context, toolkit: &Toolkit) {
    let Some(gpu) = tool::gpus(&cx.env).into_iter().next() else { return };
    let banner = output(cx, "nvidia-smi", &[]).unwrap_or_default();
    let Some(newest) =
        banner.split("CUDA Version:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse::<Release>().ok())
    else {
        report.driver = Some(gpu.driver);
        return;
    };
    let (release, remedy) = (Release::of(toolkit), format!("update the driver, or use `cargo cuda +{newest}`"));
    let verdict = if release <= newest {
        "runs this toolkit's code"
    } else if release.major == newest.major {
        report.warn(
            format!("the driver cannot compile the PTX of CUDA {release}, so each GPU needs its own machine code"),
            format!("keep this GPU in the architectures, {remedy}"),
        );
        "runs this toolkit's machine code, but not its PTX"
    } else {
        report.warn(format!("programs built with CUDA {release} will not run on this driver"), remedy);
        "cannot run this toolkit's code"
    };
    report.driver = Some(format!("{}, for CUDA {newest}: {verdict}", gpu.driver));
}

fn cluster(report: &mut Report, launcher: &[String]) {
    let status = match ClusterStatus::ask(launcher) {
        Ok(Some(status)) => status,
        Ok(None) => return,
        Err(message) => {
            report.ok = false;
            let help = vec!["mend sccache's settings, or unset CUDA_BUILD_LAUNCHER".to_owned()];
            return report.error(Parts { message: message.trim_end().to_owned(), help }, true);
        }
    };
    let ClusterStatus { scheduler, servers, cores, running, .. } = &status;
    report.cluster = Some(match status.is_connected {
        true => format!("{scheduler}: {servers} servers, {cores} cores, {running} jobs running"),
        false => format!("{scheduler}: not connected"),
    });
    if let Some(problem) = status.problem() {
        let remedy = "start the scheduler and its build servers, and run `sccache --stop-server` to connect at once";
        report.warn(format!("{problem}, so builds will run on this machine"), remedy);
    }
}

fn folders(cx: &Context, variables: &[&str]) -> Vec<PathBuf> {
    variables.iter().filter_map(|name| cx.env.get(name)).flat_map(std::env::split_paths).collect()
}

fn stray_headers(report: &mut Report, cx: &Context, toolkit: &Toolkit) {
    let standard = ["/usr/local/include", "/usr/include"].map(PathBuf::from);
    for dir in folders(cx, &["CPATH", "CPLUS_INCLUDE_PATH"]).into_iter().chain(standard.clone()) {
        let Some(other) = tool::header_release(&dir).filter(|other| *other != toolkit.release()) else { continue };
        let message = format!("{} holds the headers of CUDA {other}, and the compiler searches it", dir.display());
        let in_variable = !standard.contains(&dir);
        let remedy = if in_variable {
            "take it out of CPATH and CPLUS_INCLUDE_PATH"
        } else {
            "remove that toolkit, or use it; a build that would read them is stopped"
        };
        report.ok &= !in_variable;
        report.problems.push(Problem { stops_builds: in_variable, message, remedy: remedy.into() });
    }
}

fn stubs(report: &mut Report, cx: &Context) {
    let cached = output(cx, "/sbin/ldconfig", &["-p"]).unwrap_or_default();
    let cached = cached
        .lines()
        .filter(|line| line.contains("libcuda.so"))
        .filter_map(|line| Path::new(line.rsplit(' ').next()?).parent().map(Path::to_owned));
    for dir in folders(cx, &["LD_LIBRARY_PATH"]).into_iter().chain(cached) {
        let is_stub = |file: &PathBuf| {
            file.canonicalize().is_ok_and(|file| file.parent().is_some_and(|dir| dir.ends_with("stubs")))
        };
        if files::matching(&dir, "libcuda.so*").iter().any(is_stub) {
            report.warn(
                format!(
                    "{} puts the driver's stub on the loader's path, where it hides the real driver",
                    dir.display()
                ),
                "take it out of LD_LIBRARY_PATH and /etc/ld.so.conf.d; linking does not need it",
            );
        }
    }
}

fn render(report: &Report) -> String {
    let mut text = String::new();
    for (title, candidates) in [("Toolkits", &report.toolkits), ("Host compilers", &report.host_compilers)] {
        let row = |candidate: &Candidate| {
            [
                format!(" {} {}", if candidate.chosen { '*' } else { ' ' }, candidate.name),
                candidate.path.display().to_string(),
                candidate.note.clone(),
            ]
        };
        let rows: Vec<_> = candidates.iter().map(row).collect();
        text += &format!(
            "\x1b[1m{title}\x1b[0m\n{}",
            if rows.is_empty() { "   none\n".into() } else { tool::table(&rows) }
        );
    }
    let place = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    let facts = [
        ("GPUs", Some(report.gpus.join(", ")).filter(|list| !list.is_empty()), "none; building needs none"),
        ("Driver", report.driver.clone(), "none"),
        ("Architectures", report.architectures.clone(), "none"),
        ("CUPTI", place(&report.cupti), "none; `cargo cuda install --with cupti` adds it"),
        ("cuDNN", place(&report.cudnn), "none; `cargo cuda install --with cudnn` adds it"),
        ("libclang", place(&report.libclang), "none; for bindings, `cargo cuda install libclang`"),
        ("CMake", report.cmake.clone(), "none; only CMake projects need it"),
        ("cudarc", report.cudarc.clone(), "needs a toolkit"),
        ("Cluster", report.cluster.clone(), "none; only builds on sccache-dist need one"),
    ];
    text += &tool::table(
        &facts.map(|(name, value, absent)| [format!("\x1b[1m{name}\x1b[0m"), value.unwrap_or(absent.into())]),
    );
    for Problem { stops_builds, message, remedy } in &report.problems {
        text += &format!(
            "\n{}\x1b[0m: {message}\nhelp: {remedy}\n",
            if *stops_builds { "\x1b[1;31merror" } else { "\x1b[1;33mwarning" }
        );
    }
    text + if report.ok { "\nA build can work.\n" } else { "\nA build cannot work.\n" }
}
