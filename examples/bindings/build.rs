fn main() {
    let mut build = cuda_build::Build::new();
    build.file("cuda/summary.cu").compile("summary");
    build.bindings("cuda/summary.h", "summary");
}
