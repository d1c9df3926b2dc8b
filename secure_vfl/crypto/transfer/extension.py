"""Any number of transfers from the base seeds, at four bytes each.

This is Roy, "SoftSpokenOT: quieter OT extension from small-field silent VOLE in the Minicrypt
model", for parties who follow the protocol, with k = 4. For each choice bit c the sender gets a key
q, and the chooser q ⊕ c·Δ. The sender's secret Δ is the places of the seeds that it forwent.
"""

from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from secure_vfl.arrays import Words
from secure_vfl.crypto.transfer.base import GROUP_BITS, GROUP_SIZE, GROUPS
from secure_vfl.crypto.transfer.pads import BLOCK_BYTES, raw


def choice_bytes(count: int) -> int:
    return GROUPS * 8 * -(-count // 64)


class _Streams:
    """A stream r_x for each seed x of each group. An empty seed's is zero."""

    def __init__(self, seeds: Sequence[bytes]) -> None:
        counter = modes.CTR(bytes(BLOCK_BYTES))
        self._streams = {
            place: Cipher(algorithms.AES(seed), counter).encryptor()
            for place, seed in enumerate(seeds)
            if seed
        }

    def sums(self, words: int) -> tuple[Words, Words]:
        """From their next words, for each group: ⊕ r_x, and for each bit j, ⊕ x_j·r_x."""
        drawn, zeros = np.zeros((GROUPS * GROUP_SIZE, words + 2), np.uint64), bytes(8 * words)
        room, length = raw(drawn), drawn.strides[0]
        for place, stream in self._streams.items():
            stream.update_into(zeros, room[place * length : (place + 1) * length])
        halves = drawn.reshape(GROUPS, GROUP_SIZE, -1)[..., :words]
        by_bit = np.empty((GROUPS, GROUP_BITS, words), np.uint64)
        for bit in range(GROUP_BITS):
            np.bitwise_xor.reduce(halves[:, 1::2], axis=1, out=by_bit[:, bit])
            halves = halves[:, 0::2] ^ halves[:, 1::2]
        return halves[:, 0], by_bit


def _keys(columns: Words, shape: tuple[int, ...]) -> Words:
    """Transposes 128 rows of bits, by swapping the off-diagonal corners of ever smaller squares."""
    squares = columns.reshape(2, 64, columns.shape[-1])
    for side in (32, 16, 8, 4, 2, 1):
        low = np.uint64(((1 << 64) - 1) // ((1 << side) + 1))  # `side` ones, `side` zeros, ...
        paired = squares.reshape(2, 32 // side, 2, side, squares.shape[-1])
        upper, lower = paired[:, :, 0], paired[:, :, 1]
        differing = (upper >> side ^ lower) & low
        lower ^= differing
        upper ^= differing << side
    keys = np.ascontiguousarray(squares.transpose(2, 1, 0)).reshape(-1, 2)
    return keys[: np.prod(shape, dtype=int)].reshape(*shape, 2)


class Chooser:
    def __init__(self, seeds: Sequence[bytes]) -> None:
        self._streams = _Streams(seeds)

    def choose(self, bits: Words) -> tuple[bytes, Words]:
        """The message, in which a forgone stream covers the bits, and the keys."""
        padded = np.pad(bits.ravel().astype(np.uint8), (0, -bits.size % 64))
        packed = np.packbits(padded, bitorder="little").view(np.uint64)
        covers, by_bit = self._streams.sums(len(packed))
        return (covers ^ packed).tobytes(), _keys(by_bit, bits.shape)


class Sender:
    def __init__(self, seeds: Sequence[bytes], forgone: Sequence[int]) -> None:
        # With each seed x at place x ⊕ Δ, the forgone one is at zero, and no sum by bit needs it.
        self._streams = _Streams(
            [
                seeds[group * GROUP_SIZE + (place ^ own)] if place else b""
                for group, own in enumerate(forgone)
                for place in range(GROUP_SIZE)
            ]
        )
        bits = np.array(forgone)[:, None] >> np.arange(GROUP_BITS) & 1
        self._delta_bits = bits.astype(np.uint64)[..., None]
        self.delta = np.packbits(bits.ravel(), bitorder="little").view(np.uint64)

    def keys(self, message: bytes, shape: tuple[int, ...]) -> Words:
        covered = np.frombuffer(message, np.uint64).reshape(GROUPS, 1, len(message) // 8 // GROUPS)
        _, by_bit = self._streams.sums(covered.shape[-1])
        return _keys(by_bit ^ covered * self._delta_bits, shape)
