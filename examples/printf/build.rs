fn main() {
    cuda_build::Build::new().files(["cuda/hello.cu", "cuda/separate.cu"]).rdc(true).compile("hello");
}
