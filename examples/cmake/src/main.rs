//! The printf example's kernels, built by their own CMake project.

unsafe extern "C" {
    safe fn say_hello() -> std::ffi::c_int;
}

fn main() {
    assert_eq!(say_hello(), 0, "CUDA reported an error");
}
