// Attention for one head of HEAD numbers. build.rs chooses HEAD and the template's instances.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

enum class Mask { Full, Causal };

struct Params {
    unsigned length;
    float scale;
};

// Each block has HEAD threads, and makes one row of the output. Its weights are in dynamic shared memory.
template <typename T, Mask M>
__global__ void attend(const T* queries, const T* keys, const T* values, T* out, Params params) {
    extern __shared__ float scores[];
    const unsigned row = blockIdx.x, seen = M == Mask::Causal ? row + 1 : params.length;
    for (unsigned other = threadIdx.x; other < seen; other += HEAD) {
        float dot = 0;
#pragma unroll 8
        for (int i = 0; i < HEAD; i++) dot += float(queries[row * HEAD + i]) * float(keys[other * HEAD + i]);
        scores[other] = dot * params.scale;
    }
    __syncthreads();

    float highest = -INFINITY, total = 0, sum = 0;
    for (unsigned other = 0; other < seen; other++) highest = fmaxf(highest, scores[other]);
    for (unsigned other = 0; other < seen; other++) {
        const float weight = expf(scores[other] - highest);
        total += weight;
        sum += weight * float(values[other * HEAD + threadIdx.x]);
    }
    out[row * HEAD + threadIdx.x] = T(sum / total);
}
