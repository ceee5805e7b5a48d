//! cuda-sys beside cudarc.

use cuda_sys::{driver, runtime};
use cudarc::driver::{CudaContext, DevicePtrMut};

#[test]
#[ignore = "needs a GPU"]
fn handles_pass_between_cudarc_and_both_apis() {
    let context = CudaContext::new(0).unwrap();
    let stream = context.new_stream().unwrap();
    let mut buffer = stream.alloc_zeros::<u32>(2).unwrap();
    let (address, _) = buffer.device_ptr_mut(&stream);
    let mut current = std::ptr::null_mut();
    unsafe {
        assert_eq!(driver::cuCtxGetCurrent(&mut current), driver::CUDA_SUCCESS);
        assert_eq!(driver::cuMemsetD32Async(address, 7, 2, stream.cu_stream().cast()), driver::CUDA_SUCCESS);
        assert_eq!(runtime::cudaMemsetAsync(address as _, 1, 4, stream.cu_stream().cast()), runtime::cudaSuccess);
    }
    assert_eq!(current, context.cu_ctx().cast());
    assert_eq!(stream.clone_dtoh(&buffer).unwrap(), [0x01010101, 7]);
}

#[test]
#[ignore = "needs a GPU"]
fn documented_names_are_the_versioned_functions() {
    let _context = CudaContext::new(0).unwrap();
    let (mut address, mut start, mut size) = (0, 0, 0);
    unsafe {
        assert_eq!(driver::cuMemAlloc(&mut address, 4096), driver::CUDA_SUCCESS);
        assert_eq!(driver::cuMemGetAddressRange_v2(&mut start, &mut size, address + 8), driver::CUDA_SUCCESS);
        assert_eq!(driver::cuMemFree(address), driver::CUDA_SUCCESS);
    }
    assert_eq!((start, size), (address, 4096));
}
