/* Products of limbs for processors without IFMA. It needs `factor` and `fused`.
 *
 * Rounding towards zero, two fused multiply-adds split a 104-bit product exactly:
 *
 *     high = fma(x, y, 2^104),    low = fma(x, y, 2^104 + 2^52 - high).
 *
 * The halves are their mantissas. They are summed as integers, exponent bits and all, and
 * BIAS takes those bits off again.
 */
#define BIAS(lows, highs) ((uint64_t)((lows) * (1023 + 52) + (highs) * (1023 + 104)) << RADIX)

static unsigned begin_batch(void) {
    unsigned state = _mm_getcsr();
    _mm_setcsr(state | _MM_ROUND_TOWARD_ZERO | _MM_MASK_INEXACT);
    return state;
}

#define end_batch _mm_setcsr

SIMD inline factor as_factor(vec limb) { return (factor)(limb | BIAS(1, 0)) - 0x1p52; }

SIMD inline void multiply_add(vec *low, vec *high, factor x, factor y) {
    factor top = fused(x, y, (factor){0} + 0x1p104);
    *high += (vec)top;
    *low += (vec)fused(x, y, 0x1.0000000000001p104 - top);
    __asm__("" : "+v"(*low), "+v"(*high)); /* Or the compiler regroups the sums, and spills. */
}

SIMD inline vec low_product(vec x, factor y) {
    vec low = ZERO, high = ZERO;
    multiply_add(&low, &high, as_factor(x & LIMB_MASK), y);
    return low & LIMB_MASK;
}
