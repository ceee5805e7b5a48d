// build.rs makes a variant for each LENGTH.
#include "shared.cuh"

struct Tile {
    float items[LENGTH];
};

__global__ void last_item(Point* out, Tile tile) { *out = Point{LENGTH, tile.items[LENGTH - 1]}; }

// Only a template's argument, and another enum in each variant.
enum class Stride { Whole = LENGTH };
template <Stride S>
__global__ void stride(int* out) {
    *out = int(S);
}
template __global__ void stride<Stride::Whole>(int*);
