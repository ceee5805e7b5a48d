fn main() {
    cuda_build::Build::new().glob("kernels/*.cu").launchers(true).embed("kernels");
}
