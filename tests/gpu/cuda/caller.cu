#include "result.cuh"

__device__ int triple(int value);

extern "C" __global__ void call_triple(int* out, int value) { *out = triple(value); }

extern "C" int triple_across_files(int value) {
    return result_of([=](int* out) { call_triple<<<1, 1>>>(out, value); });
}
