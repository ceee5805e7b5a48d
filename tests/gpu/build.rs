use cuda_build::{Build, Toolkit};

fn main() {
    let toolkit = Toolkit::find().unwrap();
    toolkit.emit_version_cfgs();
    let mut build = Build::new();
    build.archs("80;90");
    let printf = ["hello", "separate"].map(|name| format!("../../examples/printf/cuda/{name}.cu"));
    build.clone().files(printf).file("cuda/dynamic.cu").rdc(true).compile("relocatable");
    build.clone().files(["cuda/caller.cu", "cuda/callee.cu"]).lto(true).compile("optimised");
    build.clone().files(["cuda/caller.cu", "cuda/callee.cu"]).rdc(true).embed("linked");
    if toolkit.version().major >= 12 {
        build.file("cuda/hopper.cu").limit_archs("hopper.cu", "90a");
    }
    build.files(["cuda/assertion.cu", "cuda/reduce.cu"]).compile("whole");
}
