// Each kernel writes back what it was given, as doubles.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "shared.cuh"

template <typename... T>
__device__ void report(double* out, T... values) {
    ((*out++ = double(values)), ...);
}

typedef unsigned short Count;

__global__ void integers(double* out, int8_t a, uint8_t b, int16_t c, Count d, int32_t e, uint32_t f, int64_t g,
                         uint64_t h, size_t i, ptrdiff_t j) {
    report(out, a, b, c, d, e, f, g, h, i, j);
}

__global__ void choices(double* out, bool flag, Mode mode, Sign sign) { report(out, flag, int(mode), int(sign)); }

__global__ void small_floats(double* out, __half a, __nv_bfloat16 b, __nv_fp8_e4m3 c, __nv_fp8_e5m2 d, __half2 e,
                             const __half* f) {
    report(out, float(a), float(b), float(c), float(d), __high2float(e), float(f[1]));
}

__global__ void vectors(double* out, char tag, float4 a, int3 b, uchar2 c, const double2* d) {
    report(out, tag, a.x, a.w, b.z, c.y, d[1].y);
}

__global__ void untyped_memory(void* out, const void* in) { report((double*)out, *(const int*)in); }

__global__ void indirect(double* out, const float* const* rows) { report(out, rows[0][0], rows[1][1]); }

__global__ void by_value(double* out, char before, Shape shape, char after) {
    report(out, before, shape.tag, shape.corners[1][0].y, int(shape.mode), shape.weight, *shape.extra, after);
}

__global__ void by_pointer(double* out, const Shape* shapes, const Point* point) {
    report(out, shapes[1].weight, shapes[1].corners[0][1].x, point->y);
}

__global__ void grid_constant(double* out, const __grid_constant__ Point point) { report(out, point.x, point.y); }

struct Base {
    int id;
};
struct Derived : Base {
    union {
        int whole;
        float real;
    } number;
    struct Derived* next;
};
#pragma pack(push, 1)
struct Packed {
    char tag;
    int value;
};
#pragma pack(pop)

__global__ void records(double* out, Derived derived, Packed packed) {
    report(out, derived.id, derived.number.real, packed.tag, packed.value);
}

__global__ void awkward_names(double* out, int, int type, int self, int stream, int config) {
    report(out, type, self, stream, config);
}

namespace outer::inner {
__global__ void nested(double* out) { report(out, 1); }
}  // namespace outer::inner

namespace {
__global__ void hidden(double* out) { report(out, 2); }
}  // namespace
void* keep_hidden = (void*)hidden;

#define ECHO(type) \
    extern "C" __global__ void echo_##type(double* out, type value) { report(out, value); }
ECHO(float)
ECHO(short)

__global__ void overloaded(double* out, float value) { report(out, value, 32); }
__global__ void overloaded(double* out, double value) { report(out, value, 64); }

template <typename T, int N>
__global__ void scaled(double* out, T value) {
    report(out, value * N);
}
template __global__ void scaled<float, 2>(double*, float);
template __global__ void scaled<unsigned int, 3>(double*, unsigned int);

__constant__ float weights[3];
// Its own alignment must not become that of every Point.
__device__ __align__(16) Point last_point;

__global__ void use_variables() { last_point = Point{weights[0], weights[2]}; }

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void from_hopper(double* out) { report(out, 90); }
#else
extern "C" __global__ void before_hopper(double* out) { report(out, 80); }
#endif

struct Flags {
    unsigned low : 4, high : 4;
};

__global__ void bit_fields(double* out, Flags flags) { report(out, flags.low, flags.high); }
