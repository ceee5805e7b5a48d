#include <cub/block/block_reduce.cuh>

#include "result.cuh"

__global__ void sum_thread_numbers(int* out) {
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ Reduce::TempStorage storage;
    const int sum = Reduce(storage).Sum(int(threadIdx.x));
    if (threadIdx.x == 0) *out = sum;
}

extern "C" int sum_with_cub() {
    return result_of([](int* out) { sum_thread_numbers<<<1, 128>>>(out); });
}
