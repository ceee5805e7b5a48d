use cudarc::driver::{CudaContext, LaunchConfig};

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// `a * x + y`, on the GPU.
fn saxpy(a: f32, x: &[f32], y: &[f32]) -> Result<Vec<f32>> {
    assert_eq!(x.len(), y.len());
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let module = kernels::saxpy::Module::load(&context)?;

    let n = u32::try_from(x.len())?;
    let (x, mut y) = (stream.clone_htod(x)?, stream.clone_htod(y)?);
    // SAFETY: the kernel touches the first `n` elements of each buffer, and each has that many.
    unsafe { module.saxpy(&stream, LaunchConfig::for_num_elems(n), a, &x, &mut y, n)? };
    Ok(stream.clone_dtoh(&y)?)
}

fn has_gpu() -> bool {
    // SAFETY: this opens the driver's library, as any use of it would.
    let has_driver = unsafe { cudarc::driver::sys::is_culib_present() };
    has_driver && CudaContext::device_count().is_ok_and(|count| count > 0)
}

fn main() -> Result<()> {
    println!("built with CUDA {} for {:?}", kernels::saxpy::CUDA_VERSION, kernels::saxpy::ARCHS);
    if has_gpu() {
        println!("{:?}", saxpy(2.0, &[1.0, 2.0, 3.0], &[10.0, 20.0, 30.0])?);
    } else {
        println!("no GPU, so nothing was run");
    }
    Ok(())
}

#[test]
fn the_kernel_is_embedded() {
    assert_eq!(kernels::saxpy::Module::KERNELS[0].name, "saxpy");
}

#[test]
#[ignore = "needs a GPU"]
fn the_kernel_computes_saxpy() {
    assert_eq!(saxpy(2.0, &[1.0, 2.0], &[10.0, 20.0]).unwrap(), [12.0, 24.0]);
}
