#pragma once

// Gives `launch` one integer on the GPU, and returns it; or CUDA's status, negated.
template <typename Launch>
int result_of(Launch launch) {
    int *device = nullptr, value = 0;
    cudaError_t status = cudaMalloc(&device, sizeof value);
    if (!status) status = cudaMemset(device, 0, sizeof value);
    if (!status) {
        launch(device);
        status = cudaGetLastError();
    }
    if (!status) status = cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);
    cudaFree(device);
    return status ? -int(status) : value;
}
