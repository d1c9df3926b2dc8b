/* Whole batches over flat buffers. An element is `stride` consecutive words; LANES at a
 * time are transposed into lanes. The caller has checked every length and index. */
#include <stddef.h>

#include "montgomery.h"

#define MAX_WINDOW 5
#define MAX_BYTES (MAX_LIMBS * RADIX / 8)

#if LANES == 4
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
#else
SIMD inline void transpose(vec *v) {
    vec s[LANES], t[LANES];
    UNROLLED for (int i = 0; i < LANES; i += 2) {
        s[i] = shuffle(v[i], v[i + 1], 0, 8, 2, 10, 4, 12, 6, 14);
        s[i + 1] = shuffle(v[i], v[i + 1], 1, 9, 3, 11, 5, 13, 7, 15);
    }
    UNROLLED for (int j = 0; j < 4; j++) {
        int i = j / 2 * 4 + j % 2;
        t[i] = shuffle(s[i], s[i + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        t[i + 2] = shuffle(s[i], s[i + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    UNROLLED for (int i = 0; i < 4; i++) {
        v[i] = shuffle(t[i], t[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        v[i + 4] = shuffle(t[i], t[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}
#endif

SIMD void gather(const Ring *ring, vec *out, const uint64_t *const *elements) {
    for (int i = 0; i < ring->stride; i += LANES) {
        UNROLLED for (int lane = 0; lane < LANES; lane++) out[i + lane] = *(const vec *)(elements[lane] + i);
        transpose(out + i);
    }
}

/* Spare lanes get the number one. */
SIMD void read_lanes(const Ring *ring, vec *out, const uint64_t *first, int used) {
    const uint64_t *elements[LANES];
    for (int lane = 0; lane < LANES; lane++)
        elements[lane] = lane < used ? first + lane * ring->stride : ring->one;
    gather(ring, out, elements);
}

/* Destroys x. */
SIMD void write_lanes(const Ring *ring, uint64_t *first, vec *x, int used) {
    for (int i = ring->digits * ring->limbs; i < ring->stride; i++) x[i] = ZERO;
    for (int i = 0; i < ring->stride; i += LANES) {
        transpose(x + i);
        for (int lane = 0; lane < used; lane++) *(vec *)(first + lane * ring->stride + i) = x[i + lane];
    }
}

static int lanes_used(size_t start, size_t count) {
    return count - start < LANES ? (int)(count - start) : LANES;
}

/* From little-endian numbers of `width` bytes. Two limbs are exactly 13 bytes. */
SIMD void load_batch(const Ring *ring, uint64_t *out, const uint8_t *in, size_t width, size_t count) {
    vec t[2 * MAX_LIMBS] ALIGNED, x[MAX_LIMBS] ALIGNED;
    uint8_t padded[MAX_BYTES + 8] = {0};
    for (size_t start = 0; start < count; start += LANES) {
        int used = lanes_used(start, count);
        clear(t, 2 * ring->limbs);
        for (int lane = 0; lane < used; lane++) {
            memcpy(padded, in + (start + lane) * width, width);
            for (int i = 0; i < ring->digits * ring->limbs; i++) {
                uint64_t word;
                memcpy(&word, padded + i * RADIX / 8, 8);
                t[i][lane] = word >> (i % 2 * 4) & LIMB_MASK;
            }
        }
        enter(ring, x, t);
        write_lanes(ring, out + start * ring->stride, x, used);
    }
}

SIMD void store_batch(const Ring *ring, uint8_t *out, const uint64_t *in, size_t width, size_t count) {
    vec x[MAX_LIMBS] ALIGNED;
    uint8_t padded[MAX_BYTES + 8];
    for (size_t start = 0; start < count; start += LANES) {
        int used = lanes_used(start, count);
        read_lanes(ring, x, in + start * ring->stride, used);
        leave(ring, x);
        for (int lane = 0; lane < used; lane++) {
            for (int i = 0; i < ring->digits * ring->limbs; i += 2) {
                uint64_t words[2] = {x[i][lane] | x[i + 1][lane] << RADIX, x[i + 1][lane] >> (64 - RADIX)};
                memcpy(padded + i * RADIX / 8, words, sizeof words);
            }
            memcpy(out + (start + lane) * width, padded, width);
        }
    }
}

SIMD void multiply_batch(const Ring *ring, uint64_t *out, const uint64_t *left, const uint64_t *right,
                         size_t count) {
    vec x[MAX_LIMBS] ALIGNED, y[MAX_LIMBS] ALIGNED;
    for (size_t start = 0; start < count; start += LANES) {
        int used = lanes_used(start, count);
        read_lanes(ring, x, left + start * ring->stride, used);
        read_lanes(ring, y, right + start * ring->stride, used);
        multiply(ring, x, x, y);
        write_lanes(ring, out + start * ring->stride, x, used);
    }
}

/* out[k] = the product of pool[indices[i]] for offsets[k] <= i < offsets[k + 1].
 * A lane that finishes its product takes the next, so uneven lengths waste nothing. */
SIMD void products_batch(const Ring *ring, uint64_t *out, const uint64_t *pool, const int64_t *indices,
                         const int64_t *offsets, size_t count) {
    vec x[MAX_LIMBS] ALIGNED, y[MAX_LIMBS] ALIGNED;
    struct { uint64_t *out; int64_t at, end; } lanes[LANES] = {{0}};
    const uint64_t *factors[LANES];
    size_t stride = (size_t)ring->stride, next = 0;
    broadcast(x, ring->one, ring->stride);
    for (;;) {
        int busy = 0;
        for (int lane = 0; lane < LANES; lane++) {
            if (lanes[lane].out && lanes[lane].at == lanes[lane].end) {
                for (size_t i = 0; i < stride; i++) lanes[lane].out[i] = x[i][lane];
                lanes[lane].out = NULL;
            }
            for (; !lanes[lane].out && next < count; next++) {
                int64_t at = offsets[next], end = offsets[next + 1];
                const uint64_t *first = at < end ? pool + indices[at] * stride : ring->one;
                if (end - at < 2) {
                    memcpy(out + next * stride, first, stride * sizeof *out);
                    continue;
                }
                for (size_t i = 0; i < stride; i++) x[i][lane] = first[i];
                lanes[lane].out = out + next * stride, lanes[lane].at = at + 1, lanes[lane].end = end;
            }
            factors[lane] = lanes[lane].out ? pool + indices[lanes[lane].at++] * stride : ring->one;
            busy |= lanes[lane].out != NULL;
        }
        if (!busy) return;
        gather(ring, y, factors);
        /* A fixed-base table outgrows the cache: fetch the next factors during this product. */
        for (int lane = 0; lane < LANES; lane++)
            if (lanes[lane].at < lanes[lane].end)
                for (size_t i = 0; i < stride; i += LINE_WORDS)
                    __builtin_prefetch(pool + indices[lanes[lane].at] * stride + i, 0, 2);
        multiply(ring, x, x, y);
    }
}

static int bit_length(const uint8_t *number, size_t width) {
    while (width && !number[width - 1]) width--;
    return width ? (int)width * 8 + 24 - __builtin_clz(number[width - 1]) : 0;
}

static int digit_at(const uint8_t *number, size_t width, int bit, int window) {
    size_t byte = (size_t)bit / 8;
    int pair = (byte < width ? number[byte] : 0) | (byte + 1 < width ? number[byte + 1] << 8 : 0);
    return pair >> bit % 8 & ((1 << window) - 1);
}

/* out[k] = bases[k] ^ (the `width` bytes at exponents + k * step), by fixed windows.
 * `table` has room for 2^MAX_WINDOW numbers. */
SIMD void power_batch(const Ring *ring, uint64_t *out, const uint64_t *bases, const uint8_t *exponents,
                      size_t width, size_t step, size_t count, vec *table) {
    vec x[MAX_LIMBS] ALIGNED, y[MAX_LIMBS] ALIGNED;
    int stride = ring->stride, length = ring->digits * ring->limbs;
    broadcast(table, ring->one, stride);
    for (size_t start = 0; start < count; start += LANES) {
        int used = lanes_used(start, count), bits = 1;
        for (int lane = 0; lane < used; lane++) {
            int own = bit_length(exponents + (start + lane) * step, width);
            if (own > bits) bits = own;
        }
        int window = bits < 6 ? 1 : bits < 24 ? 2 : bits < 96 ? 3 : bits < 320 ? 4 : MAX_WINDOW;
        read_lanes(ring, table + stride, bases + start * stride, used);
        for (int d = 2; d < 1 << window; d++)
            multiply(ring, table + d * stride, table + (d - 1) * stride, table + stride);

        int top = (bits - 1) / window * window;
        for (int bit = top; bit >= 0; bit -= window) {
            int digit[LANES] = {0}, any = 0;
            for (int lane = 0; lane < used; lane++)
                any |= digit[lane] = digit_at(exponents + (start + lane) * step, width, bit, window);
            const vec *entry = table + digit[0] * stride;
            if (step) {
                for (int i = 0; i < length; i++)
                    UNROLLED for (int lane = 0; lane < LANES; lane++)
                        y[i][lane] = table[digit[lane] * stride + i][lane];
                entry = y;
            }
            if (bit == top) {
                memcpy(x, entry, (size_t)length * sizeof(vec));
                continue;
            }
            for (int i = 0; i < window; i++) square(ring, x);
            if (any) multiply(ring, x, x, entry);
        }
        write_lanes(ring, out + start * stride, x, used);
    }
}
