/* Montgomery arithmetic on LANES numbers at once, in radix 2^52. Not constant-time.
 *
 * A number is an array of vectors: vector i holds limb i of them all. With n limbs,
 * R = 2^(52n) >= 256 N, so results stay below 2N and need no conditional subtraction.
 *
 * Modulo N^2 a number is two digits (a, b) that stand for a - bN. Reducing a1*a2 finds
 * t and m with a1*a2 = tR - mN, so the Montgomery product is
 *
 *     (t, (m + a1*b2 + a2*b1) / R mod N),
 *
 * five n-by-n products where one double-length modulus takes eight.
 */
#include <string.h>

#define LIMB_STEP 10  /* n is a multiple of this, and so of TILE. */
#define LINE_WORDS 8  /* A stored element fills whole cache lines. */
#define MAX_LIMBS 240 /* A column then sums under 2^12 terms of 52 bits: no overflow. */

typedef struct {
    vec root[MAX_LIMBS] ALIGNED; /* N, in every lane */
    vec inverse;                 /* -1/N mod 2^52 */
    int limbs;                   /* n */
    int digits;                  /* 1 for the modulus N, 2 for N^2 */
    int stride;                  /* words in a stored element: digits * n, rounded up */
    const uint64_t *modulus;     /* N^digits */
    const uint64_t *one;         /* R, the Montgomery form of 1 */
    const uint64_t *r_cubed;
} Ring;

/* The sums of TILE neighbouring columns stay in registers, as a ring that starts at `s`.
 * Adds y * x[first .. TILE) to them, and swaps the finished column for the `next`. */
SIMD inline vec add_row(vec *sum, int s, const factor *x, factor y, int first, vec next) {
    UNROLLED for (int k = first; k < TILE; k++)
        multiply_add(&sum[(s + k) % TILE], k + 1 < TILE ? &sum[(s + k + 1) % TILE] : &next, x[k], y);
    vec finished = sum[s];
    sum[s] = next;
    return finished;
}

/* t[0 .. length + TILE) += a[0 .. TILE) * b[0 .. length). Carries wait. */
SIMD inline void add_strip(vec *t, const vec *a, const vec *b, int length) {
    factor x[TILE];
    vec sum[TILE];
    UNROLLED for (int k = 0; k < TILE; k++) x[k] = as_factor(a[k]), sum[k] = t[k] - BIAS(k + 1, k);
    for (int j = 0; j < length; j += TILE) {
        UNROLLED for (int s = 0; s < TILE; s++)
            t[j + s] = add_row(sum, s, x, as_factor(b[j + s]), 0, t[j + s + TILE] - BIAS(TILE, TILE));
    }
    UNROLLED for (int k = 0; k < TILE; k++) t[length + k] = sum[k] + BIAS(k + 1, k);
}

SIMD inline void clear(vec *t, int length) {
    for (int i = 0; i < length; i += TILE) {
        UNROLLED for (int k = 0; k < TILE; k++) t[i + k] = ZERO;
        __asm__ volatile("" ::: "memory"); /* Or the loop becomes a slower call to memset. */
    }
}

SIMD void add_product(vec *t, const vec *a, const vec *b, int n) {
    for (int i = 0; i < n; i += TILE) add_strip(t + i, a + i, b, n);
}

/* t = a^2, computing each a[i] * a[j] once. */
SIMD void set_square(vec *t, const vec *a, int n) {
    for (int i = 0; i < n; i += TILE) {
        vec sum[2 * TILE];
        UNROLLED for (int k = 0; k < 2 * TILE; k++) sum[k] = ZERO;
        UNROLLED for (int j = 0; j < TILE; j++) {
            UNROLLED for (int k = j + 1; k < TILE; k++) {
                sum[j + k] -= BIAS(1, 0), sum[j + k + 1] -= BIAS(0, 1);
                multiply_add(&sum[j + k], &sum[j + k + 1], as_factor(a[i + j]), as_factor(a[i + k]));
            }
        }
        UNROLLED for (int k = 0; k < 2 * TILE; k++) t[2 * i + k] = sum[k];
    }
    for (int i = 0; i + TILE < n; i += TILE)
        add_strip(t + 2 * i + TILE, a + i, a + i + TILE, n - i - TILE);
    for (int i = 0; i < n; i++) {
        vec low = t[2 * i] + t[2 * i] - BIAS(1, 0), high = t[2 * i + 1] + t[2 * i + 1] - BIAS(0, 1);
        multiply_add(&low, &high, as_factor(a[i]), as_factor(a[i]));
        t[2 * i] = low, t[2 * i + 1] = high;
    }
}

/* Finds m with R | t + mN, and sets out = (t + mN) / R. Destroys t. */
SIMD void reduce(const Ring *ring, vec *out, vec *m, vec *t) {
    int n = ring->limbs;
    factor root[TILE], inverse = as_factor(ring->inverse);
    UNROLLED for (int k = 0; k < TILE; k++) root[k] = as_factor(ring->root[k]);
    for (int i = 0; i < n; i += TILE) {
        vec sum[TILE];
        UNROLLED for (int k = 0; k < TILE; k++) sum[k] = t[i + k] - BIAS(k, k);
        UNROLLED for (int s = 0; s < TILE; s++) {
            vec unused = ZERO;
            factor y = as_factor(m[i + s] = low_product(sum[s], inverse));
            /* This limb is about to become 0 mod 2^52, so its carry is known without y. */
            sum[(s + 1) % TILE] += (sum[s] + LIMB_MASK) >> RADIX;
            multiply_add(&unused, &sum[(s + 1) % TILE], root[0], y);
            add_row(sum, s, root, y, 1, t[i + s + TILE] - BIAS(TILE - 1 - s, TILE - s));
        }
        UNROLLED for (int k = 0; k < TILE; k++) t[i + TILE + k] = sum[k];
        add_strip(t + i + TILE, m + i, ring->root + TILE, n - TILE);
    }
    vec carry = ZERO;
    for (int i = 0; i < n; i++) {
        carry += t[n + i];
        out[i] = carry & LIMB_MASK;
        carry >>= RADIX;
    }
}

/* out = (t - cross * N) / R, where `cross` is used only modulo N^2. Destroys both. */
SIMD void reduce_digits(const Ring *ring, vec *out, vec *t, vec *cross) {
    int n = ring->limbs;
    vec m[MAX_LIMBS] ALIGNED;
    reduce(ring, out, m, t);
    if (ring->digits == 1) return;
    for (int i = 0; i < n; i++) cross[i] += m[i];
    reduce(ring, out + n, m, cross);
}

/* out = x * y / R. `out` may be either input. */
SIMD void multiply(const Ring *ring, vec *out, const vec *x, const vec *y) {
    int n = ring->limbs;
    vec t[2 * MAX_LIMBS] ALIGNED, cross[MAX_LIMBS] ALIGNED;
    clear(t, 2 * n);
    add_product(t, x, y, n);
    if (ring->digits == 2) {
        clear(cross, 2 * n);
        add_product(cross, x, y + n, n);
        add_product(cross, x + n, y, n);
    }
    reduce_digits(ring, out, t, cross);
}

/* x = x * x / R. */
SIMD void square(const Ring *ring, vec *x) {
    int n = ring->limbs;
    vec t[2 * MAX_LIMBS] ALIGNED, cross[MAX_LIMBS] ALIGNED;
    set_square(t, x, n);
    if (ring->digits == 2) {
        clear(cross, 2 * n);
        add_product(cross, x, x + n, n);
        for (int i = 0; i < 2 * n; i++) cross[i] += cross[i];
    }
    reduce_digits(ring, x, t, cross);
}

SIMD void broadcast(vec *out, const uint64_t *limbs, int length) {
    for (int i = 0; i < length; i++) out[i] = ZERO + limbs[i];
}

/* out = the Montgomery form of t, which has 2n limbs and is below N * R. Destroys t. */
SIMD void enter(const Ring *ring, vec *out, vec *t) {
    vec scratch[MAX_LIMBS] ALIGNED;
    if (ring->digits == 2) clear(scratch, 2 * ring->limbs);
    reduce_digits(ring, out, t, scratch);
    broadcast(scratch, ring->r_cubed, ring->stride);
    multiply(ring, out, out, scratch);
}

/* Replaces x by the least residue that it stands for, in digits * n plain limbs. */
SIMD void leave(const Ring *ring, vec *x) {
    int n = ring->limbs, length = ring->digits * n;
    vec t[2 * MAX_LIMBS] ALIGNED, cross[MAX_LIMBS] ALIGNED;
    clear(t, 2 * n);
    memcpy(t, x, (size_t)n * sizeof(vec));
    clear(cross, length);
    if (ring->digits == 2) memcpy(cross, x + n, (size_t)n * sizeof(vec));
    reduce_digits(ring, x, t, cross);

    clear(t, length);
    if (ring->digits == 2) {
        add_product(t, x + n, ring->root, n);
        clear(x + n, n);
    }
    /* a - bN - modulus lies in [-3 modulus, modulus): add the modulus while it is negative. */
    for (int i = 0; i < length; i++) x[i] -= t[i] + ring->modulus[i];
    vec negative = ZERO;
    for (int pass = 0; pass < 4; pass++) {
        signed_vec carry = {0};
        for (int i = 0; i < length; i++) {
            carry += (signed_vec)(x[i] + (negative & ring->modulus[i]));
            x[i] = (vec)carry & (i + 1 < length ? LIMB_MASK : UINT64_MAX); /* The top limb is signed. */
            carry >>= RADIX;
        }
        negative = (vec)(carry >> 63);
    }
}
