//! Files with many heavy kernels, beside one nvcc for each file.

use crate::case::{Case, ELEVEN, SMALL};
use crate::contender::jobs;
use crate::{heading, row};
use std::fs;

const QUANTIZED: &str = "candle/quantized.cu";
const MARLIN: &str = "mistralrs/marlin/marlin_matmul_f16.cu";
const CUTLASS_FLAGS: [&str; 3] = ["-Icutlass", "--expt-extended-lambda", "--use_fast_math"];
const LLAMA_FLAGS: [&str; 4] = ["-Iggml/include", "-Iggml/src", "--expt-extended-lambda", "--use_fast_math"];

/// The seconds that all programs have used that this one ran.
fn processor_time() -> f64 {
    let status = fs::read_to_string("/proc/self/stat").unwrap();
    status.split(' ').skip(15).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

fn start_table(title: &str) {
    heading(&format!("{title}, on {} cores", jobs()), &["Scenario", "cuda-build", "nvcc", "Gain", "Script, MB"]);
}

pub fn cold() {
    start_table("Cold builds to machine code");
    let case = Case::new(&[("embed", &ELEVEN)], &[]);
    let (ours, before) = (case.ours(), processor_time());
    case.report("candle's eleven files", ours, case.nvcc(""));
    case.report("The same; nvcc's processor time over the cores", ours, (processor_time() - before) / jobs() as f64);
    case.report("The same; nvcc with `--split-compile`", ours, case.nvcc(&format!("--split-compile {}", jobs())));
    let library =
        ["candle/moe/moe_[gw]*.cu", "candle/mmq_gguf/mmq_quantize.cu", "candle/mmq_gguf/mmq_instance_q4_0.cu"];
    Case::new(&[("embed", &ELEVEN), ("compile", &library)], &[]).cold("Those, then five files of its library");
    Case::new(&[("embed", &[MARLIN])], &["--use_fast_math"]).cold("mistralrs-quant's `marlin_matmul_f16.cu`");
}

/// What compiling by kernel costs where it gains nothing. Each time is the least of three, taken in turns.
pub fn light() {
    heading(&format!("Light files, on {} cores", jobs()), &["Scenario", "By default", "Whole files", "Difference"]);
    for (scenario, files, archs) in [
        ("Six small files of candle", &SMALL[..], "80-real"),
        (
            "Two of them for six architectures",
            &["candle/[at]*.cu"],
            "80-real;86-real;89-real;90-real;100-real;120-real",
        ),
    ] {
        let mut least = [f64::MAX; 2];
        for at in [0, 1].repeat(3) {
            let case = Case::new(&[("embed", files)], &[]).with("CUDAARCHS", archs);
            least[at] = least[at].min(case.with("CUDA_BUILD_BY_KERNEL", ["1", "0"][at]).ours());
        }
        let difference = format!("{:+.1}%", (least[0] / least[1] - 1.0) * 100.0);
        row(&[scenario.to_owned(), format!("{:.2}", least[0]), format!("{:.2}", least[1]), difference]);
    }
}

/// Nothing was tuned to these.
pub fn untuned() {
    start_table("Cold builds of other crates");
    let llama = ["ggml/src/ggml-cuda/mmvf.cu", "ggml/src/ggml-cuda/template-instances/mmf-instance-ncols_8.cu"];
    Case::new(&[("compile", &llama)], &LLAMA_FLAGS).cold("llama.cpp's `mmvf.cu` and an `mmf` instance");
    Case::new(&[("compile", &["mistralrs/gptq/q_gemm.cu"])], &["--use_fast_math"])
        .cold("mistralrs-quant's `q_gemm.cu`");
}

pub fn cutlass() {
    start_table("A cold build with CUTLASS");
    Case::new(&[("compile", &["flash/flash_fwd_hdim64_fp16_causal_sm80.cu"])], &CUTLASS_FLAGS)
        .cold("A flash-attention file");
}

pub fn edits() {
    start_table("Edits of candle's `quantized.cu`");
    let new = |call| Case::new(&[(call, &[QUANTIZED])], &[]);
    let (mut ptx, real) = (new("embed"), new("embed"));
    ptx.to_ptx = true;
    let (to_ptx, to_real) = (ptx.nvcc(""), real.nvcc(""));
    let incremental = new("embed").with("CUDA_BUILD_INCREMENTAL", "1");
    for (case, goal, nvcc) in
        [(ptx, "to PTX", to_ptx), (real, "to machine code", to_real), (incremental, "incremental", to_real)]
    {
        case.ours();
        for scenario in ["One kernel", "That kernel again"] {
            let ours = case.edit(QUANTIZED, |text| text.replacen("amax / 127", "amax / 127 + 1", 1)).ours();
            case.report(&format!("{scenario}, {goal}"), ours, nvcc);
        }
    }
    let case = new("compile");
    case.ours();
    case.edit(QUANTIZED, |text| text + "\nint host_only() { return 1; }\n");
    case.report("Host code only, to a library", case.ours(), case.nvcc(""));
}
