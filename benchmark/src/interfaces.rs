//! Everything else that users wait for.

use crate::contender::{Contender, RELEASE, Tool, timed};
use crate::{heading, row};
use end_to_end::workloads;
use end_to_end::{Project, cargo_cuda};

/// The median of `runs` builds from an empty target folder. The shared cache stays.
fn clean_build(project: &Project, runs: usize) -> String {
    let once = |_| {
        let _ = std::fs::remove_dir_all(project.get("CARGO_TARGET_DIR"));
        let (seconds, success) = timed(project.command(env!("CARGO")).args(["build", "--offline"]));
        assert!(success);
        seconds
    };
    let mut times: Vec<f64> = (0..runs).map(once).collect();
    times.sort_by(f64::total_cmp);
    format!("{:.1}", times[runs / 2])
}

fn depending_on(table: &str, dependency: &str) -> Project {
    let mut project = Project::new("dependent");
    let (target, root) = (project.path("target"), end_to_end::repository().display().to_string());
    project
        .toolkit(RELEASE)
        .set("CARGO_INCREMENTAL", "0")
        .set("CARGO_TARGET_DIR", target)
        .file("src/main.rs", "fn main() {}")
        .file("build.rs", "fn main() {}");
    let manifest = format!(
        "[package]\nname = \"dependent\"\nedition = \"2024\"\n[workspace]\n[{table}]\n{}\n",
        dependency.replace("$ROOT", &root)
    );
    project.file("Cargo.toml", &manifest).cargo("fetch").ok();
    project
}

pub fn the_crate_itself() {
    heading("Compiling the build dependency", &["Dependency", "Seconds"]);

    let ours = |features: &str| format!("cuda-build = {{ path = \"$ROOT/cuda-build\", features = [{features}] }}");
    let cc = r#"cc = { version = "1", features = ["parallel"] }"#.to_owned();
    for (name, dependency) in [
        ("cc with `parallel`", cc),
        ("cuda-build", ours("")),
        ("with `launchers`", ours("\"launchers\"")),
        ("with `cmake`", ours("\"cmake\"")),
    ] {
        row(&[name, &clean_build(&depending_on("build-dependencies", &dependency), 3)]);
    }
}

pub fn settings() {
    heading("candle-kernels 0.11.1: 11 files to machine code for sm_80", &["Setting", "Cold", "After `cargo clean`"]);
    let workload = workloads::candle_ptx();
    for setters in ["", ".launchers(true)", ".fast_compile(true)", ".split_compile(2)"] {
        let mut contender = Contender::new(Tool::Ours(setters), &workload);
        contender.project.set("CUDAARCHS", "80-real");
        row(&[contender.tool.to_string(), contender.build().to_string(), contender.clean().build().to_string()]);
    }
}

pub fn bindings() {
    heading("Bindings: all of `cargo build`", &["Crate and APIs", "Cold", "After `cargo clean`"]);
    for apis in [r#""driver", "runtime""#, r#""driver", "runtime", "nvrtc", "cupti", "cublas", "cudnn""#] {
        let ours = format!("cuda-toolkit-sys = {{ path = \"$ROOT/cuda-sys\", features = [{apis}] }}");
        let cudarc = format!(
            "cudarc = {{ version = \"0.19\", default-features = false, features = [\"std\", \"dynamic-loading\", \"cuda-13000\", {apis}] }}"
        );
        for (name, dependency) in [("cuda-sys", ours), ("cudarc", cudarc)] {
            let project = depending_on("dependencies", &dependency);
            row(&[format!("{name}: {}", apis.replace('"', "")), clean_build(&project, 1), clean_build(&project, 1)]);
        }
    }
}

pub fn commands() {
    heading("`cargo cuda`, in a debug build", &["Command", "First run", "Later"]);
    for command in ["list", "env", "doctor"] {
        let mut project = Project::with_value("commands", 1);
        let project = project.toolkit(RELEASE);
        let run = || format!("{:.2}", timed(project.command(cargo_cuda()).arg(command)).0);
        row(&[command.to_owned(), run(), run()]);
    }
}
