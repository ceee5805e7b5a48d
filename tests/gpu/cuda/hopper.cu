#include "result.cuh"

// ptxas takes this instruction for sm_90a alone.
__global__ void use_hopper(int* out) {
    asm volatile("wgmma.fence.sync.aligned;");
    *out = 90;
}

extern "C" int run_hopper_only() {
    return result_of([](int* out) { use_hopper<<<1, 128>>>(out); });
}
