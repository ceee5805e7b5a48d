//! One convolution with cuDNN, checked against the CPU.

use cuda_sys::cudnn::*;
use cuda_sys::runtime::*;
use std::ffi::c_void;
use std::ptr::null_mut;

const IMAGE: usize = 8;
const FILTER: usize = 3;
const OUTPUT: usize = IMAGE - FILTER + 1;

/// Both libraries return zero for success.
macro_rules! check {
    ($call:expr) => {
        match $call {
            0 => {}
            status => return Err(format!("{} gave {status}", stringify!($call))),
        }
    };
}

fn upload(values: &[f32]) -> Result<*mut c_void, String> {
    let mut device = null_mut();
    // SAFETY: both sides have this many bytes.
    unsafe {
        check!(cudaMalloc(&mut device, size_of_val(values)));
        check!(cudaMemcpy(device, values.as_ptr().cast(), size_of_val(values), cudaMemcpyHostToDevice));
    }
    Ok(device)
}

/// The process ends soon after, and frees everything.
fn convolve(image: &[f32; IMAGE * IMAGE], filter: &[f32; FILTER * FILTER]) -> Result<[f32; OUTPUT * OUTPUT], String> {
    let mut output = [0.0; OUTPUT * OUTPUT];
    let (x, w, y) = (upload(image)?, upload(filter)?, upload(&output)?);
    let (mut handle, mut x_shape, mut w_shape, mut y_shape, mut convolution) =
        (null_mut(), null_mut(), null_mut(), null_mut(), null_mut());
    let (one, zero) = (1.0f32, 0.0f32);
    // SAFETY: each descriptor is created before it is used, and describes its buffer.
    unsafe {
        check!(cudnnCreate(&mut handle));
        for (shape, side) in [(&mut x_shape, IMAGE as i32), (&mut y_shape, OUTPUT as i32)] {
            check!(cudnnCreateTensorDescriptor(shape));
            check!(cudnnSetTensor4dDescriptor(*shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, side, side));
        }
        check!(cudnnCreateFilterDescriptor(&mut w_shape));
        check!(cudnnSetFilter4dDescriptor(
            w_shape,
            CUDNN_DATA_FLOAT,
            CUDNN_TENSOR_NCHW,
            1,
            1,
            FILTER as i32,
            FILTER as i32
        ));
        check!(cudnnCreateConvolutionDescriptor(&mut convolution));
        check!(cudnnSetConvolution2dDescriptor(
            convolution,
            0,
            0,
            1,
            1,
            1,
            1,
            CUDNN_CROSS_CORRELATION,
            CUDNN_DATA_FLOAT
        ));
        let (algorithm, alpha, beta) =
            (CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, (&raw const one).cast(), (&raw const zero).cast());
        check!(cudnnConvolutionForward(
            handle,
            alpha,
            x_shape,
            x,
            w_shape,
            w,
            convolution,
            algorithm,
            null_mut(),
            0,
            beta,
            y_shape,
            y
        ));
        check!(cudaMemcpy(output.as_mut_ptr().cast(), y, size_of_val(&output), cudaMemcpyDeviceToHost));
    }
    Ok(output)
}

fn convolve_and_check() -> Result<(), String> {
    // Small whole numbers, so that the result is exact.
    let image = std::array::from_fn(|i| (i * 7 % 11) as f32);
    let filter = std::array::from_fn(|i| i as f32 - 3.0);
    let at = |i: usize| {
        (0..FILTER * FILTER)
            .map(|k| filter[k] * image[(i / OUTPUT + k / FILTER) * IMAGE + i % OUTPUT + k % FILTER])
            .sum::<f32>()
    };
    let (found, expected) = (convolve(&image, &filter)?, std::array::from_fn(at));
    if found == expected { Ok(()) } else { Err(format!("cuDNN gave {found:?}, and the CPU {expected:?}")) }
}

fn main() -> Result<(), String> {
    let mut gpus = 0;
    // SAFETY: one takes nothing, and the other writes one integer.
    let (version, _) = unsafe { (cudnnGetVersion(), cudaGetDeviceCount(&mut gpus)) };
    println!("built with CUDA {}, and loaded cuDNN {version}", cuda_sys::TOOLKIT_VERSION);
    if gpus == 0 {
        println!("no GPU, so nothing was run");
        return Ok(());
    }
    convolve_and_check()
        .inspect(|()| println!("{IMAGE}x{IMAGE} convolved with {FILTER}x{FILTER}: equal to the CPU's result"))
}

#[test]
#[ignore = "needs a GPU"]
fn the_convolution_equals_the_cpus() {
    assert_eq!(convolve_and_check(), Ok(()));
}
