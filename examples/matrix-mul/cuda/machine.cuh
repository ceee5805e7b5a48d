// What an example says about itself when it has no GPU to run on.
#pragma once
#include <cstdio>
#include <cuda_runtime.h>

#define TEXT_OF(...) #__VA_ARGS__
#define EXPANDED_TEXT_OF(...) TEXT_OF(__VA_ARGS__)

// Prints what was built. Returns whether there is a GPU, and prints why if there is none.
static bool introduce(const char* name) {
    std::printf("%s: built with CUDA %d.%d", name, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
#ifdef __CUDA_ARCH_LIST__
    std::printf(" for __CUDA_ARCH__ %s", EXPANDED_TEXT_OF(__CUDA_ARCH_LIST__));
#endif
    cudaDeviceProp gpu;
    const cudaError_t status = cudaGetDeviceProperties(&gpu, 0);
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (status == cudaSuccess) {
        std::printf("\nrunning on %s (sm_%d%d)\n", gpu.name, gpu.major, gpu.minor);
    } else {
        std::printf("\nno usable GPU (%s), so nothing was run\n", driver ? cudaGetErrorString(status) : "no driver");
    }
    std::fflush(stdout);
    return status == cudaSuccess;
}
