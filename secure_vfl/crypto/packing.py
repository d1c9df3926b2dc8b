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


def split(plaintexts: list[int], bits: int, slots: int, modulus: int) -> tuple[Integers, Integers]:
    """Each plaintext's lowest slots, a row each, and what is left of it above them."""
    # Adding half a slot to every value makes each a plain digit, with no borrows.
    half = 1 << bits - 1
    offset = sum(half << slot * bits for slot in range(slots))
    digits = np.array([int((plaintext + offset) % modulus) for plaintext in plaintexts], object)
    values = [(digits >> slot * bits & (1 << bits) - 1) - half for slot in range(slots)]
    return np.stack(values, axis=1), digits >> slots * bits


def unpack(plaintexts: list[int], layout: Layout, slots: int, modulus: int) -> Integers:
    """Undoes `pack`, given the plaintexts modulo `modulus` ≥ 2^(slots·bits)."""
    rows, columns, bits = layout
    values, above = split(plaintexts, bits, used := min(slots, columns), modulus)
    if above.any():
        raise ProtocolError(
            "a decrypted value is out of range", "a peer used another key or layout"
        )
    values = values.reshape(rows, plaintexts_per_row(layout, slots) * used)[:, :columns]
    return values.astype(np.int64) if bits <= 64 else values
