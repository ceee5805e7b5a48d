use cuda_build::{Build, Compiler, Toolkit};

const INSTANCES: &str = "scale<float, 2>;scale<float, 4>;scale<__half, 2>;scale<int, -1>;\
    ops::convert<float, int, ops::Rounding::Up, false>;ops::convert<float, int, ops::Rounding::Down, true>;\
    ops::convert<__half, float, ops::Rounding::Up, false>;clamp<int, ops::Twice>;clamp<float, ops::Twice>;\
    constant<1, Mode::Add>;constant<7, Mode::Subtract>;last<2>;last<3>";

fn main() {
    Toolkit::find().unwrap().emit_version_cfgs();
    let mut build = Build::new();
    build.launchers(true).archs("80-real;90-real");
    let mut all = build.clone();
    all.glob("kernels/*.cu").compress(true).limit_archs("hopper.cu", "90").limit_archs("future.cu", "999+");
    INSTANCES.split(';').for_each(|instance| _ = all.instantiate("templates.cu", instance));
    all.variant("sized.cu", "2", [("LENGTH", "2")]).variant("sized.cu", "3", [("LENGTH", "3")]).embed("kernels");

    build.file("kernels/basic.cu");
    build.clone().compiler(Compiler::Nvrtc).instantiate("kernels/templates.cu", "scale<float, 3>").embed("nvrtc");
    build.clone().archs("75-real").embed("turing_only");
    build.archs("80-virtual").embed("ptx_only");
}
