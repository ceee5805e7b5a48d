#include "result.cuh"

__global__ void child(int* count) { atomicAdd(count, 1); }

__global__ void parent(int* count) { child<<<2, 5>>>(count); }

extern "C" int count_child_threads() {
    return result_of([](int* count) { parent<<<1, 3>>>(count); });
}
