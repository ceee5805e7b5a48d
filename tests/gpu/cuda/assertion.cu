#include <cassert>

#include "result.cuh"

__global__ void insist(int* out, int value) {
    assert(value > 0);
    *out = value;
}

extern "C" int insist_on_positive(int value) {
    return result_of([=](int* out) { insist<<<1, 1>>>(out, value); });
}
