// build.rs makes a variant for each LENGTH.
#include "shared.cuh"

struct Tile {
    float items[LENGTH];
};

__global__ void last_item(Point* out, Tile tile) { *out = Point{LENGTH, tile.items[LENGTH - 1]}; }
