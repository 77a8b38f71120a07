// What kernels use of CUDA, for the host's compiler. It includes nothing, since thousands of kernels are compiled.
#pragma once
#include "threads.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __restrict__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __align__(bytes) alignas(bytes)
#define __shared__ static

struct uint2 { unsigned x, y; };
struct float2 { float x, y; };
struct float4 { float x, y, z, w; };
struct double2 { double x, y; };
inline float2 make_float2(float x, float y) { return {x, y}; }

#ifndef _MATH_H
extern "C" float fabsf(float), sqrtf(float), expf(float), logf(float), tanhf(float), erff(float), floorf(float),
    sinf(float), cosf(float), tanf(float), asinf(float), acosf(float), atanf(float), sinhf(float), coshf(float),
    asinhf(float), acoshf(float), atanhf(float), expm1f(float), log1pf(float);
#endif
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double normcdf(double x) { return __builtin_erfc(-x / __builtin_sqrt(2)) / 2; }
inline float normcdff(float x) { return normcdf(x); }
inline float rounded_to_f16(float x) { return (_Float16)x; }
template <class A, class B> inline auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> inline auto max(A a, B b) { return a < b ? b : a; }

inline float __fmul_rn(float a, float b) { return a * b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
template <class T> inline T __ldg(const T* from) { return *from; }
template <class T> inline T __ldcg(const T* from) { return *from; }
inline void __threadfence() {}

// Threads change only where they wait, so every update is atomic.
template <class T> inline T replace(T* at, T value) { T old = *at; *at = value; return old; }
template <class T, class U> inline T atomicAdd(T* at, U value) { return replace<T>(at, *at + value); }
template <class T, class U> inline T atomicMax(T* at, U value) { return replace<T>(at, max(*at, (T)value)); }
inline unsigned atomicInc(unsigned* at, unsigned last) { return replace(at, *at >= last ? 0 : *at + 1); }

template <class... Parameters> struct Signature {
    static constexpr unsigned long sizes[] = {sizeof(Parameters)..., 0};
    Signature(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
    // Braces evaluate from left to right.
    template <void (*KERNEL)(Parameters...)> static void call(void** next) { Signature{KERNEL, *(Parameters*)*next++...}; }
};
template <class... Parameters> Signature<Parameters...> signature_of(void (*)(Parameters...));
#define EXPORT(symbol, kernel) \
    extern "C" const Kernel symbol = {decltype(signature_of(kernel))::call<kernel>, decltype(signature_of(kernel))::sizes};
