//! Device printf from a kernel, from an included `.cu` file, and from a separately compiled one.

unsafe extern "C" {
    safe fn say_hello() -> std::ffi::c_int;
}

fn main() -> Result<(), String> {
    match say_hello() {
        0 => Ok(()),
        status => Err(format!("CUDA error {status}")),
    }
}
