#include <cstdio>

#include "../../matrix-mul/cuda/machine.cuh"
#include "included.cu"

__device__ void greet_from_separate_file(float value);

__global__ void hello(int value) {
    printf("hello from the kernel: block %u, thread %u\n", blockIdx.x, threadIdx.x);
    greet_from_included_file(value * 6);
    greet_from_separate_file(value / 4.0f);
}

// Returns CUDA's status; with no GPU, there is nothing to fail.
extern "C" int say_hello() {
    if (!introduce("printf")) return cudaSuccess;
    hello<<<1, 1>>>(7);
    const cudaError_t launched = cudaGetLastError();
    return launched ? launched : cudaDeviceSynchronize();
}
