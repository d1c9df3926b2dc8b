"""Several signed values of one row in one plaintext: P = Σ v_k · 2^(k·bits).

P is linear in the values, so sums and scalar multiples act on every slot at once.
"""

import numpy as np

from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.errors import ProtocolError


def plaintexts_per_row(layout: Layout, slots: int) -> int:
    return -(-layout.columns // slots)


def pack(values: Integers, bits: int, slots: int) -> list[int]:
    """Signed plaintexts, row by row."""
    rows, columns = values.shape
    packed = np.zeros((rows, -(-columns // slots)), object)
    for slot in range(min(slots, columns)):
        part = values[:, slot::slots].astype(object)
        packed[:, : part.shape[1]] += part << slot * bits
    return list(packed.flat)


def unpack(plaintexts: list[int], layout: Layout, slots: int, modulus: int) -> Integers:
    """Undoes `pack`, given the plaintexts modulo `modulus` ≥ 2^(slots·bits)."""
    rows, columns, bits = layout
    used, half = min(slots, columns), 1 << bits - 1
    # Adding half a slot to every value makes each a plain digit, with no borrows.
    offset = sum(half << slot * bits for slot in range(used))
    digits = np.array([int((plaintext + offset) % modulus) for plaintext in plaintexts], object)
    if (digits >> used * bits).any():
        raise ProtocolError(
            "a decrypted value is out of range", "a peer used another key or layout"
        )
    digits = digits.reshape(rows, plaintexts_per_row(layout, slots))
    values = np.empty((rows, columns), object)
    for slot in range(used):
        part = values[:, slot::slots]
        part[:] = (digits[:, : part.shape[1]] >> slot * bits & (1 << bits) - 1) - half
    return values.astype(np.int64) if bits <= 64 else values
