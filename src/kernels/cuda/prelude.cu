// Every argument of a kernel is 64 bits wide: a pointer, or a Word.
typedef unsigned long long Word;
#define KERNEL extern "C" __global__ void
#define NO_ROW 0xffffffffu
#define ALL_LANES 0xffffffffu
#define INF __int_as_float(0x7f800000)

__device__ inline Word thread_number() { return (Word)blockIdx.x * blockDim.x + threadIdx.x; }

// These keep a NaN of the first operand, as on the CPU.
__device__ inline float larger(float a, float b) { return a < b ? b : a; }
__device__ inline float smaller(float a, float b) { return b < a ? b : a; }
__device__ inline float largest(float a, float b) { return a != a || b < a ? a : b; }
__device__ inline float added(float a, float b) { return a + b; }

__device__ inline float round_bf16(float x) {
    unsigned bits = __float_as_uint(x);
    return x != x ? x : __uint_as_float((bits + ((bits >> 16) & 1) + 0x7fff) & 0xffff0000);
}

__device__ inline float round_f16(float x) {
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x;
}

// Combines one value from each of COUNT threads, STRIDE apart, of which this is number `own`. The first gets the result.
template <float (*COMBINE)(float, float), int COUNT, int STRIDE>
__device__ inline float across_block(float value, int own, float* shared) {
    __syncthreads();
    shared[threadIdx.x] = value;
    for (int half = COUNT / 2; half > 0; half /= 2) {
        __syncthreads();
        if (own < half) shared[threadIdx.x] = value = COMBINE(value, shared[threadIdx.x + half * STRIDE]);
    }
    return value;
}

// Whether this block is the last of its column of the grid to get here. It then sees what the others have written.
__device__ inline bool is_last_block(unsigned* arrivals) {
    __shared__ bool is_last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicInc(arrivals + blockIdx.x, gridDim.y - 1) == gridDim.y - 1;
    __syncthreads();
    return is_last;
}
