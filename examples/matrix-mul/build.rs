fn main() {
    cuda_build::Build::new().file("cuda/matrix_mul.cu").compile("matrix_mul");
}
