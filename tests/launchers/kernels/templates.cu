// build.rs makes the instances.
#include <cuda_fp16.h>

#include "shared.cuh"

namespace ops {
enum class Rounding { Down, Up = 5 };
struct Twice {
    __device__ float operator()(float x) const { return 2 * x; }
};

template <typename From, typename To, Rounding R, bool Negates>
__global__ void convert(const From* in, To* out, int n) {
    const float rounded = R == Rounding::Up ? ceilf(in[n]) : floorf(in[n]);
    *out = Negates ? -rounded : rounded;
}
}  // namespace ops

template <typename T, int N>
__global__ void scale(T* x) {
    *x = float(*x) * N;
}

template <typename T>
struct Bounds {
    T least, most;
};

template <typename T, typename Operation>
__global__ void clamp(T* x, Bounds<T> bounds) {
    *x = Operation{}(min(max(*x, bounds.least), bounds.most));
}

template <unsigned N, Mode M>
__global__ void constant(int* out, Mode mode) {
    *out = N + int(M) + int(mode);
}

template <int N>
struct Row {
    int items[N];
};

template <int N>
__global__ void last(int* out, Row<N> row) {
    *out = row.items[N - 1];
}
