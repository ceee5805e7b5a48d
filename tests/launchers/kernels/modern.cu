// Kernels for each kind of launch. Those for sm_90 write nothing on older GPUs.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

// The first thread sums what every block wrote.
__global__ void sum_over_grid(int* parts, int* sum) {
    parts[blockIdx.x] = blockIdx.x + 1;
    cg::this_grid().sync();
    for (unsigned block = 0; block < gridDim.x && blockIdx.x == 0; block++) *sum += parts[block];
}

__global__ void cluster_size(unsigned* out) {
#if __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(*out));
#endif
}

// Lets its dependent start, and waits a while for a sign of it.
__global__ void produce(volatile int* sign, int* out) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
    for (const long long start = clock64(); !*sign && clock64() - start < 500000000;) {
    }
    *out = *sign ? 10 : 20;
#endif
}

__global__ void consume(volatile int* sign, int* out) {
#if __CUDA_ARCH__ >= 900
    *sign = 1;
    __threadfence();
    asm volatile("griddepcontrol.wait;" ::: "memory");
    *out += 1;
#endif
}

__global__ void through_shared(int* value, int at) {
    __shared__ volatile int fixed[256];
    extern __shared__ volatile int dynamic[];
    fixed[at % 256] = dynamic[at] = *value;
    *value = dynamic[at] + fixed[at % 256];
}

__global__ void sum_vectors(const float4* fours, const half2* twos, float2* out) {
    *out = make_float2(fours->x + fours->w, __low2float(*twos) + __high2float(*twos));
}

#if CUDA_VERSION >= 12000
// Has the copy engine fetch the tile of 4 by 2 that starts in the second row.
__global__ void copy_tile(const __grid_constant__ CUtensorMap map, int* out) {
#if __CUDA_ARCH__ >= 900
    __shared__ alignas(128) int tile[8];
    __shared__ unsigned long long barrier;
    const unsigned at = __cvta_generic_to_shared(&barrier), to = __cvta_generic_to_shared(tile);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(at) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 32;" ::"r"(at) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 1}], [%2];" ::"r"(to),
                 "l"(&map), "r"(at)
                 : "memory");
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(at) : "memory");
    for (int i = 0; i < 8; i++) out[i] = tile[i];
#endif
}
#endif
