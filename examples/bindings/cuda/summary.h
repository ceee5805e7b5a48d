#pragma once
#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int least;
    int greatest;
} Range;

// Finds the range of `count` values, at least one, on the GPU.
cudaError_t find_range(const int* values, size_t count, Range* range);

#ifdef __cplusplus
}
#endif
