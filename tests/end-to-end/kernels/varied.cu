// Kernels with all that can tie them together. The test gives each choice between guillemets one of its values.
#include <cassert>
#include <cstdio>
#include <cuda_fp16.h>

// nvcc's module id holds the first name that a file defines. It hashes a long one, which makes it as long as ours.
__device__ int first_definition = 1;

typedef «float|double|int» Real;
enum Mode { Plain = «0|3», Scaled };
constexpr int WIDTH = «8|12|16»;
struct «|__align__(16)|alignas(32)» Pair {
    «int|short» count;
    Real weight;
    __device__ Real product() const { return count * weight «|+ 1»; }
};
#pragma pack(push, «1|2|4»)
struct Packed { char tag; int value; };
#pragma pack(pop)

«|__constant__ int spare[5];»
__constant__ float scale«| = 2.0f»;
__device__ int counter«| = 4»;
static __device__ const int table[4] = {1, «2|9», 3, 4};
__device__ const char* greeting = "«hi|hello»";
«__managed__|__device__» int shared_total;

__device__ «__noinline__||__forceinline__» float slow(float x, int n) { return x * scale «+|-» n; }
__device__ int fibonacci(int n) { return n > «1|2» ? fibonacci(n - 1) + fibonacci(n - 2) : 1; }
__device__ int next(int x) { return x + «1|2»; }
__device__ int triple(int x) { return x * 3; }
«|inline|static» __device__ float first(float x) {
    __shared__ float lanes[«32|64»];
    lanes[threadIdx.x] = x;
    __syncthreads();
    return lanes[«0|1»];
}
template <typename T> __device__ T twice(T x) { return x + x; }
«|template <> __device__ int twice(int x) { return x << 2; }»

template <typename T, int N> __global__ void «|__launch_bounds__(128)|__launch_bounds__(256, 2)» fill(T* x, Pair pair) {
#pragma unroll «|1|2»
    for (int i = 0; i < N; i++) x[i] = twice(x[i + 1]) + pair.product() «|+ first(i)»;
    «|printf("%s", __func__);|if (N == 4) printf("%s", __func__);»
}
extern "C" __global__ void wave(float* «|__restrict__» x, const float* __restrict__ y) {
    x[0] = «sinf|__sinf|expf»(y[1]);
    «printf("wave %d", table[(int)x[2]]);|printf("both");|»
}
extern "C" __global__ void call_slow(float* x) {
    «|int unused;»
    auto at = [«=|&»](int i) { return x[i «|* 2»]; };
    x[0] = slow(at(1), «3|4|(int)x[3]»);
    «assert(x);|assert(x[5] > 0);|»
}
extern "C" __global__ void call_slow_again(float* x) { x[0] = «slow(x[1], 3)|slow(x[1], 5)|first(x[1])|x[1]»; }
«static|» __global__ void count(float* x) {
    extern __shared__ float dynamic[];
    atomicAdd(&counter, «1|Scaled»);
    x[0] = dynamic[WIDTH];
    «printf("both");|printf("count");|»
}
extern "C" __global__ void precise(double* x) { *x = «sin(*x)|cos(*x)|*x» + «pow(x[1], x[2])|1»; }
extern "C" __global__ void look_up(float* x) {
    const int steps[] = {5, 9, «2|6», 7, 1, 8, 3, 3, 3};
    *x = «sinf(*x)|*x» + steps[(int)x[1]];
}
extern "C" __global__ void indirect(int* x) {
    static int calls;
    int (*step)(int) = x[1] ? next : «triple|fibonacci»;
    x[2] = step(x[3]) + «fibonacci(*x)|next(*x)» + calls++;
    «printf("%s", greeting);|x[4] = *(int*)malloc(4);|»
}
namespace «inner|» {
__global__ void unpack(«Packed* p, Pair pair|Packed* p, const __grid_constant__ Pair pair») {
    if («p->tag|__builtin_expect(p->tag, 0)») p[1].value = shared_total + (&pair.count)[p->tag];
}
}
«|extern "C" __global__ void halves(half* x) { x[0] = __hadd(x[1], x[2]); asm volatile("membar.gl;"); }»

extern "C" int value() { return «1|2»; }
void launch() {
    fill<float, WIDTH><<<1, 1>>>(nullptr, Pair{});
    fill<int, «4|5»><<<1, 1>>>(nullptr, Pair{});
    «|fill<double, 2><<<1, 1>>>(nullptr, Pair{});»
    count<<<1, 1>>>(nullptr);
}
