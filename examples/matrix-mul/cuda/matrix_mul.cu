// C = A * B for row-major matrices of any size, tiled through shared memory.
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include "machine.cuh"

constexpr int TILE = 32;

__global__ void matrixMul(const float* a, const float* b, float* c, int rows, int inner, int columns) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float sum = 0.0f;
    for (int start = 0; start < inner; start += TILE) {
        // Zeros past the edges let every thread run the same loop.
        a_tile[y][x] = row < rows && start + x < inner ? a[size_t(row) * inner + start + x] : 0.0f;
        b_tile[y][x] = start + y < inner && column < columns ? b[size_t(start + y) * columns + column] : 0.0f;
        __syncthreads();
        for (int k = 0; k < TILE; ++k) {
            sum += a_tile[y][k] * b_tile[k][x];
        }
        __syncthreads();
    }
    if (row < rows && column < columns) {
        c[size_t(row) * columns + column] = sum;
    }
}

namespace {

struct Resources {
    float *a = nullptr, *b = nullptr, *c = nullptr;
    cudaEvent_t start = nullptr, stop = nullptr;

    ~Resources() {
        cudaFree(a);
        cudaFree(b);
        cudaFree(c);
        if (start) cudaEventDestroy(start);
        if (stop) cudaEventDestroy(stop);
    }
};

// Has a profiler record its scope, under this name.
struct Profiled {
    explicit Profiled(const char* name) {
        cudaProfilerStart();
        nvtxRangePushA(name);
    }

    ~Profiled() {
        nvtxRangePop();
        cudaProfilerStop();
    }
};

}  // namespace

#define TRY(call) \
    if (const cudaError_t status = (call)) return cudaGetErrorString(status)

// Runs the kernel once to warm up and `repeats` times on the clock. Returns null, or what went wrong.
extern "C" const char* matrix_mul(const float* a, const float* b, float* c, int rows, int inner, int columns,
                                  int repeats, float* milliseconds) {
    const size_t a_bytes = sizeof(float) * rows * inner;
    const size_t b_bytes = sizeof(float) * inner * columns;
    const size_t c_bytes = sizeof(float) * rows * columns;
    Resources gpu;
    TRY(cudaMalloc(&gpu.a, a_bytes));
    TRY(cudaMalloc(&gpu.b, b_bytes));
    TRY(cudaMalloc(&gpu.c, c_bytes));
    TRY(cudaEventCreate(&gpu.start));
    TRY(cudaEventCreate(&gpu.stop));
    TRY(cudaMemcpy(gpu.a, a, a_bytes, cudaMemcpyHostToDevice));
    TRY(cudaMemcpy(gpu.b, b, b_bytes, cudaMemcpyHostToDevice));

    const Profiled profiled("matrixMul");
    const dim3 block(TILE, TILE), grid((columns + TILE - 1) / TILE, (rows + TILE - 1) / TILE);
    for (int run = 0; run <= repeats; ++run) {
        matrixMul<<<grid, block>>>(gpu.a, gpu.b, gpu.c, rows, inner, columns);
        TRY(cudaGetLastError());
        if (run == 0) TRY(cudaEventRecord(gpu.start));
    }
    TRY(cudaEventRecord(gpu.stop));
    TRY(cudaMemcpy(c, gpu.c, c_bytes, cudaMemcpyDeviceToHost));
    TRY(cudaEventElapsedTime(milliseconds, gpu.start, gpu.stop));
    return nullptr;
}

extern "C" bool matrix_mul_introduce() { return introduce("matrixMul"); }
