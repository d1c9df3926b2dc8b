"""Exact arithmetic on integer matrices that may outgrow 64 bits, at numpy's speed if they don't."""

import numpy as np

from secure_vfl.crypto.scheme import Integers

LIMB_BITS, BLOCK_ROWS = 20, 1 << 13  # 2·20 + 13 = 53: a block's product is exact in float64.


def _bits(values: Integers) -> int:
    return max(-int(values.min(initial=0)), int(values.max(initial=0))).bit_length()


def _with_room(values: Integers, bits: int) -> Integers:
    return values.astype(np.int64 if bits < 64 else object, copy=False)


def add(left: Integers, right: Integers) -> Integers:
    bits = max(_bits(left), _bits(right)) + 1
    total: Integers = _with_room(left, bits) + _with_room(right, bits)
    return total


def scale_rows(weights: Integers, values: Integers) -> Integers:
    bits = _bits(weights) + _bits(values)
    scaled: Integers = _with_room(weights, bits)[:, None] * _with_room(values, bits)
    return scaled


def _limbs(values: Integers) -> list[Integers]:
    """Only the top limb is signed."""
    top = _bits(values) // LIMB_BITS
    limbs = [values >> k * LIMB_BITS & (1 << LIMB_BITS) - 1 for k in range(top)]
    return [limb.astype(np.float64) for limb in [*limbs, values >> top * LIMB_BITS]]


def tdot(matrix: Integers, values: Integers) -> Integers:
    total = np.zeros((matrix.shape[1], values.shape[1]), object)
    for start in range(0, len(matrix), BLOCK_ROWS):
        right = _limbs(values[start : start + BLOCK_ROWS])
        for i, a in enumerate(_limbs(matrix[start : start + BLOCK_ROWS])):
            for j, b in enumerate(right):
                total += (a.T @ b).astype(np.int64).astype(object) << (i + j) * LIMB_BITS
    return total


def word_count(bits: int) -> int:
    return -(-bits // 64)


def to_words(values: Integers, words: int) -> Integers:
    """Two's complement, in little-endian 64-bit words along a new last axis."""
    if values.dtype == object:
        kept = (1 << 64 * words) - 1
        data = b"".join([(int(x) & kept).to_bytes(8 * words, "little") for x in values.flat])
        return np.frombuffer(data, "<u8").reshape(*values.shape, words)
    parts = [values.astype("<u8")] + [(values >> 63).astype("<u8")] * (words - 1)
    return np.stack(parts, axis=-1)


def to_cells(words: Integers, width: int) -> Integers:
    """The lowest `width` bytes of each value."""
    return np.ascontiguousarray(words).view(np.uint8)[..., :width]


def from_cells(cells: Integers, words: int) -> Integers:
    """Extends each value's sign to whole words."""
    full, width = np.empty((*cells.shape[:-1], 8 * words), np.uint8), cells.shape[-1]
    full[..., :width], full[..., width:] = cells, (cells[..., -1:] >> 7) * 255
    return full.view("<u8")


def add_words(left: Integers, right: Integers, subtract: bool = False) -> Integers:
    """Wraps around, as two's complement does."""
    right = ~right if subtract else right
    total: Integers = left + right
    carry = np.full(total.shape[:-1], subtract)
    for k in range(total.shape[-1]):
        overflowed = total[..., k] < left[..., k]
        total[..., k] += carry
        carry = overflowed | (carry & (total[..., k] == 0))
    return total


def from_words(words: Integers) -> Integers:
    signed = words.astype(np.int64)
    if (signed[..., 1:] == signed[..., :1] >> 63).all():
        return signed[..., 0]
    data, length = words.tobytes(), 8 * words.shape[-1]
    starts = range(0, len(data), length)
    values = (int.from_bytes(data[at : at + length], "little", signed=True) for at in starts)
    return np.fromiter(values, object, len(starts)).reshape(words.shape[:-1])
