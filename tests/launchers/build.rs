use cuda_build::{Build, Compiler};

fn main() {
    let mut build = Build::new();
    build.launchers(true).archs("80-real;90-real");
    build.clone().glob("kernels/*.cu").embed("kernels");
    build.file("kernels/basic.cu");
    build.clone().compiler(Compiler::Nvrtc).embed("nvrtc");
    build.clone().archs("75-real").embed("turing_only");
    build.archs("80-virtual").embed("ptx_only");
}
