//! Builds and rebuilds of whole workloads. A cell is the script's seconds, with all of `cargo build` in brackets.

use crate::contender::{Contender, Times, Tool, jobs};
use crate::timeline::Timeline;
use crate::{heading, row};
use end_to_end::Project;
use end_to_end::workloads::{self, Workload};

const OURS: Tool = Tool::Ours("");
const NVRTC: Tool = Tool::Ours(".compiler(Compiler::Nvrtc)");

/// A machine's speed drifts by more than the tools differ, so cold builds take turns, and the best counts.
const COLD_ROUNDS: usize = 3;

/// Builds with each tool, and hands on its last build with its best cold times.
/// A cache's cold build is timed once, as it is never the best peer's.
fn each_after_cold(tools: &[Tool], start: impl Fn(Tool) -> Contender, mut then: impl FnMut(Contender, Times)) {
    let mut best: Vec<Option<Times>> = vec![None; tools.len()];
    let mut notes = Vec::new();
    for round in 1..=COLD_ROUNDS {
        for (&tool, best) in
            tools.iter().zip(&mut best).filter(|(tool, _)| round == COLD_ROUNDS || !tool.has_launcher())
        {
            let contender = start(tool);
            let times = contender.build();
            notes.extend((tool == OURS).then(|| (times.script, Timeline::of(&contender.project).describe(times))));
            let cold = *best.insert(best.map_or(times, |best| best.best(times)));
            if round == COLD_ROUNDS {
                then(contender, cold);
            }
        }
    }
    let fastest = notes.into_iter().reduce(|a, b| if a.0 < b.0 { a } else { b });
    fastest.iter().for_each(|(_, note)| println!("\n{note}"));
}

/// `count` different small kernels.
pub fn small_kernels(count: usize) -> Workload {
    let project = Project::new("small-kernels");
    let files: Vec<String> = (0..count).map(|i| format!("src/k{i}.cu")).collect();
    project.file(
        "src/common.cuh",
        "#pragma once\n__device__ inline unsigned here() { return blockIdx.x * blockDim.x + threadIdx.x; }\n",
    );
    for (i, file) in files.iter().enumerate() {
        project.file(
            file,
            &format!("#include \"common.cuh\"\nextern \"C\" __global__ void k{i}(float* x) {{ x[here()] += {i}; }}\n"),
        );
    }
    Workload { name: "small", tree: project.path("src"), files, includes: vec![], flags: vec![], library: false }
}

fn embedded(title: &str, workload: &Workload, tools: &[Tool]) {
    heading(title, &["Tool", "Cold", "After `cargo clean`", "`#error` added to the headers"]);
    each_after_cold(
        tools,
        |tool| Contender::new(tool, workload),
        |contender, cold| {
            let tool = contender.tool;
            let again =
                if tool == Tool::Xargs("") { "as cold".to_owned() } else { contender.clean().build().to_string() };
            let noticed = !contender.edit("src/**/*.cuh", |text| format!("#error planted\n{text}")).build().success;
            row(&[tool.to_string(), cold.to_string(), again, if noticed { "seen" } else { "**stale**" }.to_owned()]);
        },
    );
}

pub fn one_kernel() {
    embedded(
        "One small kernel, to PTX",
        &small_kernels(1),
        &[OURS, NVRTC, Tool::BindgenCuda, Tool::Cudaforge, Tool::Xargs("")],
    );
}

pub fn dfdx() {
    let tools = [OURS, NVRTC, Tool::BindgenCuda, Tool::Cudaforge, Tool::Xargs(""), Tool::Xargs("sccache")];
    embedded("dfdx 0.13.0: 49 files to PTX", &workloads::dfdx(), &tools);
}

pub fn candle_ptx() {
    let tools = [OURS, NVRTC, Tool::BindgenCuda, Tool::Cudaforge, Tool::Xargs("")];
    embedded("candle-kernels 0.11.1: 11 files to PTX", &workloads::candle_ptx(), &tools);
}

pub fn candle_library() {
    let workload = workloads::candle_library();
    heading(
        "candle-kernels 0.11.1: five files to a static library",
        &["Tool", "Cold", "After a clean", "Comment in the headers", "Host-only edit", "One file edited"],
    );

    let cmake = ["", "sccache", "ccache", "cargo-cuda"].map(Tool::CMake);
    let tools = [&[OURS, Tool::Cc, Tool::Cudaforge][..], &cmake].concat();
    each_after_cold(
        &tools,
        |tool| Contender::new(tool, &workload),
        |contender, cold| {
            let tool = contender.tool;
            // A cell is left out where it would only repeat the cold build, or no target names it.
            let cell = |wanted: bool, change: &dyn Fn() -> String| if wanted { change() } else { String::new() };
            let is_incremental = matches!(tool, Tool::Ours(_) | Tool::CMake("" | "sccache" | "ccache"));
            let heavy = "src/mmq_gguf/mmq_instance_q4_0.cu";
            row(&[
                tool.to_string(),
                cold.to_string(),
                cell(!matches!(tool, Tool::Cc | Tool::Cudaforge | Tool::CMake("")), &|| {
                    contender.clean().build().to_string()
                }),
                cell(is_incremental, &|| {
                    contender.edit("src/**/*.cuh", |text| text + "\n// A comment.\n").build().to_string()
                }),
                cell(is_incremental, &|| {
                    contender.edit(heavy, |text| text + "\nint host_only() { return 1; }\n").build().to_string()
                }),
                cell(!matches!(tool, Tool::CMake("sccache" | "ccache" | "cargo-cuda")), &|| {
                    contender
                        .edit("src/moe/moe_wmma.cu", |text| text + "\n__global__ void added(int* x) { *x = 1; }\n")
                        .build()
                        .to_string()
                }),
            ]);
        },
    );
}

/// Nothing was tuned to it.
pub fn mistralrs_library() {
    let workload = workloads::mistralrs_library();
    heading(
        "mistralrs-quant 0.8.1: eight files to a static library",
        &["Tool", "Cold", "After a clean", "Host-only edit"],
    );
    let tools = [OURS, Tool::Cudaforge, Tool::CMake(""), Tool::CMake("ccache")];
    each_after_cold(
        &tools,
        |tool| Contender::new(tool, &workload),
        |contender, cold| {
            let has_cache = contender.tool == OURS || contender.tool.has_launcher();
            let again = if has_cache { contender.clean().build().to_string() } else { String::new() };
            let edited =
                contender.edit("kernels/ops/ops.cu", |text| text + "\nint host_only() { return 1; }\n").build();
            row(&[contender.tool.to_string(), cold.to_string(), again, edited.to_string()]);
        },
    );
}

pub fn six_architectures() {
    heading(
        "dfdx 0.13.0: machine code for 80, 86, 89, 90, 100 and 120",
        &["Tool", "Cold", "sm_87 added", "Compiler steps run for that"],
    );
    let six = "80-real;86-real;89-real;90-real;100-real;120-real";
    let workload = workloads::dfdx();
    let start = |tool| {
        let mut contender = Contender::new(tool, &workload);
        contender.project.set("CUDAARCHS", six);
        contender
    };
    each_after_cold(&[OURS, Tool::Xargs("")], start, |mut contender, cold| {
        let tool = contender.tool;
        let mut cells = vec![tool.to_string(), cold.to_string(), String::new(), String::new()];
        if tool == OURS {
            contender.project.set("CUDAARCHS", format!("{six};87-real"));
            cells[2] = contender.build().to_string();
            cells[3] = Timeline::of(&contender.project).compilers_run();
        }
        row(&cells);
    });
}

pub fn many_files() {
    heading(
        &format!("Many small files, to PTX, with {} jobs", jobs()),
        &["Files", "Cold", "Memory, MB", "All cached", "Memory, MB"],
    );
    for count in [100, 1000] {
        let contender = Contender::new(OURS, &small_kernels(count));
        let (cold, warm) = (contender.build(), contender.clean().build());
        row(&[
            count.to_string(),
            cold.to_string(),
            cold.megabytes.to_string(),
            warm.to_string(),
            warm.megabytes.to_string(),
        ]);
    }
}

pub fn many_headers() {
    heading("One file with 2,000 headers in 200 folders, to machine code", &["Tool", "Cold", "An edit", "No change"]);
    let project = Project::new("many-headers");
    let header = |i: usize| format!("#pragma once\n__device__ inline int f{i}(int x) {{ return x + {i}; }}\n");
    (0..2000).for_each(|i| _ = project.file(&format!("src/d{}/h{i}.h", i % 200), &header(i)));
    let includes: String = (0..2000).map(|i| format!("#include <h{i}.h>\n")).collect();
    project.file("src/k.cu", &format!("{includes}__global__ void k(int* x) {{ *x = f7(*x); }}\n"));
    let (files, includes) = (vec!["src/k.cu".to_owned()], (0..200).map(|i| format!("src/d{i}")).collect());
    let workload =
        Workload { name: "headers", tree: project.path("src"), files, includes, flags: vec![], library: true };
    for tool in [OURS, Tool::CMake("")] {
        let contender = Contender::new(tool, &workload);
        let (cold, edited) =
            (contender.build(), contender.edit("src/d7/h7.h", |text| text.replace("+ 7", "+ 8")).build());
        let unchanged = contender.build();
        let seconds = unchanged.whole.or(unchanged.script).unwrap();
        row(&[tool.to_string(), cold.to_string(), edited.to_string(), format!("{seconds:.2}")]);
    }
}
