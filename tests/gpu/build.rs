use cuda_build::{Build, Toolkit};

fn main() {
    let toolkit = Toolkit::find().unwrap();
    toolkit.emit_version_cfgs();
    let mut build = Build::new();
    build.archs("80;90");
    let printf = ["hello", "separate"].map(|name| format!("../../examples/printf/cuda/{name}.cu"));
    build.clone().files(printf).file("cuda/dynamic.cu").rdc(true).compile("relocatable");
    // A second device link that needs the device runtime.
    let mut again = build.clone();
    again
        .define("child", "second_child")
        .define("parent", "second_parent")
        .define("count_child_threads", "count_again");
    again.file("cuda/dynamic.cu").rdc(true).compile("relocatable_again");
    build.clone().files(["cuda/caller.cu", "cuda/callee.cu"]).lto(true).compile("optimised");
    build.clone().files(["cuda/caller.cu", "cuda/callee.cu"]).rdc(true).embed("linked");
    if toolkit.version().major >= 12 {
        build.file("cuda/hopper.cu").limit_archs("hopper.cu", "90a");
    }
    build.files(["cuda/assertion.cu", "cuda/reduce.cu"]).compile("whole");
}
