#include <math.h>

#include "shared.cuh"

extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* y, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void add_one(const int* in, int* out) { out[threadIdx.x] = (in ? in[threadIdx.x] : -100) + 1; }

__global__ void make_point(Point* out) { *out = Point{1.5f, sqrtf(6.25f)}; }

// Slow enough that a reader on another stream would overtake it.
__global__ void fill_slowly(int* out, int value) {
    for (const long long start = clock64(); clock64() - start < 100000000;) {
    }
    out[threadIdx.x] = value;
}

__global__ void nothing(const float*, float*, int) {}
