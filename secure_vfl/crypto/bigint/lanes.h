/* Vectors of LANES limbs. An instruction set's file defines LANES and TILE, includes this, and
 * then supplies what montgomery.h, batches.h and module.h are written over:
 *
 *     factor, as_factor(limb)        a limb in the form that the multiplier takes
 *     multiply_add(low, high, x, y)  adds the two 52-bit halves of x * y
 *     BIAS(lows, highs)              what so many of those halves add besides, mod 2^64
 *     low_product(x, y)              x * y mod 2^52
 *     begin_batch(), end_batch()     set and restore the processor's mode
 */
#define RADIX 52
#define LIMB_MASK ((UINT64_C(1) << RADIX) - 1)
#define UNROLLED _Pragma("GCC unroll 20")
#define ALIGNED __attribute__((aligned(64)))
#define ZERO ((vec){0})

typedef uint64_t vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef int64_t signed_vec __attribute__((vector_size(8 * LANES)));

#ifdef __clang__
#define shuffle(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define shuffle(x, y, ...) __builtin_shuffle(x, y, (signed_vec){__VA_ARGS__})
#endif
