/* The kernel on four lanes of AVX2, for the many x86 processors without IFMA.
 *
 * Rounding towards zero, two fused multiply-adds split a 104-bit product exactly:
 *
 *     high = fma(x, y, 2^104),    low = fma(x, y, 2^104 + 2^52 - high).
 *
 * The halves are their mantissas. They are summed as integers, exponent bits and all, and
 * BIAS takes those bits off again.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <immintrin.h>

#define MODULE _avx2
#define LANES 4
#define TILE 5 /* Five factors and six sums leave just enough of the sixteen registers. */
#include "lanes.h"

#define SIMD static __attribute__((target("avx2,fma")))
#define RUNS_HERE (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define BIAS(lows, highs) ((uint64_t)((lows) * (1023 + 52) + (highs) * (1023 + 104)) << RADIX)

typedef __m256d factor;

static unsigned begin_batch(void) {
    unsigned state = _mm_getcsr();
    _mm_setcsr(state | _MM_ROUND_TOWARD_ZERO | _MM_MASK_INEXACT);
    return state;
}

#define end_batch _mm_setcsr

SIMD inline factor as_factor(vec limb) { return (factor)(limb | BIAS(1, 0)) - 0x1p52; }

SIMD inline void multiply_add(vec *low, vec *high, factor x, factor y) {
    factor top = _mm256_fmadd_pd(x, y, _mm256_set1_pd(0x1p104));
    *high += (vec)top;
    *low += (vec)_mm256_fmadd_pd(x, y, 0x1.0000000000001p104 - top);
    __asm__("" : "+x"(*low), "+x"(*high)); /* Or the compiler regroups the sums, and spills. */
}

SIMD inline vec low_product(vec x, factor y) {
    vec low = ZERO, high = ZERO;
    multiply_add(&low, &high, as_factor(x & LIMB_MASK), y);
    return low & LIMB_MASK;
}

SIMD inline void transpose(vec *v) {
    vec s[LANES];
    UNROLLED for (int i = 0; i < LANES; i += 2) {
        s[i] = shuffle(v[i], v[i + 1], 0, 4, 2, 6);
        s[i + 1] = shuffle(v[i], v[i + 1], 1, 5, 3, 7);
    }
    UNROLLED for (int i = 0; i < 2; i++) {
        v[i] = shuffle(s[i], s[i + 2], 0, 1, 4, 5);
        v[i + 2] = shuffle(s[i], s[i + 2], 2, 3, 6, 7);
    }
}

#include "module.h"
