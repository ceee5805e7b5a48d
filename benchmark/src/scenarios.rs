//! Builds and rebuilds of whole workloads. A cell is the script's seconds, with all of `cargo build` in brackets.

use crate::contender::{Contender, Tool, jobs};
use crate::timeline::Timeline;
use crate::{heading, row};
use end_to_end::Project;
use end_to_end::workloads::{self, Workload};

const OURS: Tool = Tool::Ours("");
const NVRTC: Tool = Tool::Ours(".compiler(Compiler::Nvrtc)");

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
    let mut notes = Vec::new();
    for &tool in tools {
        let contender = Contender::new(tool, workload);
        let cold = contender.build();
        if tool == OURS {
            notes.push(Timeline::of(&contender.project).describe(cold.megabytes));
        }
        let again = if tool == Tool::Xargs("") { "as cold".to_owned() } else { contender.clean().build().to_string() };
        let noticed = !contender.edit("src/**/*.cuh", |text| format!("#error planted\n{text}")).build().success;
        row(&[tool.to_string(), cold.to_string(), again, if noticed { "seen" } else { "**stale**" }.to_owned()]);
    }
    notes.iter().for_each(|note| println!("\n{note}"));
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
    let mut note = String::new();
    let cmake = ["", "sccache", "ccache", "cargo-cuda"].map(Tool::CMake);
    for tool in [OURS, Tool::Cc, Tool::Cudaforge].into_iter().chain(cmake) {
        let contender = Contender::new(tool, &workload);
        let cold = contender.build();
        if tool == OURS {
            note = Timeline::of(&contender.project).describe(cold.megabytes);
        }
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
    }
    println!("\n{note}");
}

pub fn six_architectures() {
    heading(
        "dfdx 0.13.0: machine code for 80, 86, 89, 90, 100 and 120",
        &["Tool", "Cold", "sm_87 added", "Compiler steps run for that"],
    );
    let six = "80-real;86-real;89-real;90-real;100-real;120-real";
    for tool in [OURS, Tool::Xargs("")] {
        let mut contender = Contender::new(tool, &workloads::dfdx());
        contender.project.set("CUDAARCHS", six);
        let mut cells = vec![tool.to_string(), contender.build().to_string(), String::new(), String::new()];
        if tool == OURS {
            contender.project.set("CUDAARCHS", format!("{six};87-real"));
            cells[2] = contender.build().to_string();
            cells[3] = Timeline::of(&contender.project).compilers_run();
        }
        row(&cells);
    }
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
