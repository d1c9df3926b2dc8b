/* The kernel on eight lanes of AVX-512 IFMA, which multiplies 52-bit integers. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define MODULE _ifma
#define LANES 8
#define TILE 10 /* Ten factors and ten sums fit in registers and hide IFMA's latency. */
#include "lanes.h"

typedef vec factor;
#define as_factor(limb) (limb)
#define BIAS(lows, highs) 0
#define begin_batch() 0
#define end_batch(state) ((void)(state))

#ifndef SECURE_VFL_PORTABLE
#include <immintrin.h>
#define SIMD static __attribute__((target("avx512f,avx512ifma")))
#define RUNS_HERE __builtin_cpu_supports("avx512ifma")
#define add_low(sum, x, y) ((vec)_mm512_madd52lo_epu64((__m512i)(sum), (__m512i)(x), (__m512i)(y)))
#define add_high(sum, x, y) ((vec)_mm512_madd52hi_epu64((__m512i)(sum), (__m512i)(x), (__m512i)(y)))
#else
/* A slow stand-in for the two intrinsics, so that any machine can test this kernel. */
#define SIMD static
#define RUNS_HERE 1
static __attribute__((noinline)) vec add_part(vec sum, vec x, vec y, int shift) {
    for (int lane = 0; lane < LANES; lane++) {
        unsigned __int128 product = (unsigned __int128)(x[lane] & LIMB_MASK) * (y[lane] & LIMB_MASK);
        sum[lane] += (uint64_t)(product >> shift) & LIMB_MASK;
    }
    return sum;
}
#define add_low(sum, x, y) add_part(sum, x, y, 0)
#define add_high(sum, x, y) add_part(sum, x, y, RADIX)
#endif

SIMD inline void multiply_add(vec *low, vec *high, factor x, factor y) {
    *low = add_low(*low, x, y);
    *high = add_high(*high, x, y);
}

SIMD inline vec low_product(vec x, factor y) { return add_low(ZERO, x, y); }

#include "module.h"
