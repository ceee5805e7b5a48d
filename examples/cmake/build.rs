fn main() {
    cuda_build::CMake::new("native").target("hello").build();
}
