#include "summary.h"

__device__ Range found;

__global__ void widen(const int* values, size_t count) {
    for (size_t i = threadIdx.x; i < count; i += blockDim.x) {
        atomicMin(&found.least, values[i]);
        atomicMax(&found.greatest, values[i]);
    }
}

cudaError_t find_range(const int* values, size_t count, Range* range) {
    int* copy = nullptr;
    const Range first = {values[0], values[0]};
    cudaError_t status = cudaMalloc(&copy, count * sizeof(int));
    if (!status) status = cudaMemcpy(copy, values, count * sizeof(int), cudaMemcpyHostToDevice);
    if (!status) status = cudaMemcpyToSymbol(found, &first, sizeof(Range));
    if (!status) {
        widen<<<1, 256>>>(copy, count);
        status = cudaGetLastError();
    }
    if (!status) status = cudaMemcpyFromSymbol(range, found, sizeof(Range));
    cudaFree(copy);
    return status;
}
