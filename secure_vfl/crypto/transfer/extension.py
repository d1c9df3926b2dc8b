"""Any number of transfers from the base seeds, at four bytes each.

This is Roy, "SoftSpokenOT: quieter OT extension from small-field silent VOLE in the Minicrypt
model", for parties who follow the protocol, with k = 4. For each choice bit c the sender gets a key
q, and the chooser q ⊕ c·Δ. The sender's secret Δ is the places of the seeds that it forwent.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from secure_vfl.arrays import Planes, Words, blocks, span
from secure_vfl.crypto.transfer.base import GROUP_BITS, GROUP_SIZE, GROUPS
from secure_vfl.crypto.transfer.pads import BLOCK_BYTES, raw
from secure_vfl.workers import in_threads

MOST_WORDS = 1 << 13  # Read from each stream at once, so that a group's stay in the cache.
TRANSPOSED_WORDS = 1 << 18  # At once, likewise.


def choice_bytes(count: int) -> int:
    return GROUPS * 8 * -(-count // 64)


class Streams:
    """AES in counter mode under each of some seeds. An empty seed's stream is zero."""

    def __init__(self, seeds: Sequence[bytes]) -> None:
        counter, self._count = modes.CTR(bytes(BLOCK_BYTES)), len(seeds)
        self._ciphers = {
            place: Cipher(algorithms.AES(seed), counter).encryptor()
            for place, seed in enumerate(seeds)
            if seed
        }

    def take(self, words: int) -> Words:
        """A row for each seed."""
        drawn, zeros = np.zeros((self._count, words + 2), np.uint64), bytes(8 * words)
        room, length = raw(drawn), drawn.strides[0]
        for place, cipher in self._ciphers.items():
            cipher.update_into(zeros, room[place * length : (place + 1) * length])
        return drawn[:, :words]


def _transpose(rows: Words, out: Words) -> None:
    """Swaps the off-diagonal corners of ever smaller squares."""
    squares = np.array(rows.reshape(-1, 64, rows.shape[-1]).swapaxes(0, 1), order="C")
    for side in (32, 16, 8, 4, 2, 1):
        low = np.uint64(((1 << 64) - 1) // ((1 << side) + 1))  # `side` ones, `side` zeros, ...
        upper, lower = squares.reshape(32 // side, 2, side, -1).swapaxes(0, 1)
        differing = upper >> side
        differing ^= lower
        differing &= low
        lower ^= differing
        differing <<= side
        upper ^= differing
    for word in range(out.shape[-1]):
        out[..., word] = squares[:, word].T


def transposed(rows: Words) -> Words:
    """A matrix of bits, 64 to a word, whose number of rows is a multiple of 64 too."""
    out = np.empty((rows.shape[1], 64, len(rows) // 64), np.uint64)
    runs = blocks(rows.shape[1], TRANSPOSED_WORDS // len(rows))
    list(in_threads(_transpose, [(rows[:, run], out[run]) for run in runs]))
    return out.reshape(-1, len(rows) // 64)


class _Sums:
    """Of the streams r_x for the seeds x of each group: ⊕ x_j·r_x for each bit j, and ⊕ r_x."""

    def __init__(self, seeds: Sequence[bytes]) -> None:
        starts = range(0, len(seeds), GROUP_SIZE)
        self._groups = [Streams(seeds[start : start + GROUP_SIZE]) for start in starts]
        self._ahead = np.empty((GROUPS, GROUP_BITS + 1, 0), np.uint64)
        self._given = 0

    def _fill(self, groups: slice, every: Words) -> None:
        runs = blocks(every.shape[-1], MOST_WORDS)
        for (streams, sums), run in product(
            zip(self._groups[groups], every[groups], strict=True), runs
        ):
            halves = streams.take(span(run))
            for bit in range(GROUP_BITS):
                np.bitwise_xor.reduce(halves[1::2], out=sums[bit, run])
                halves = halves[0::2] ^ halves[1::2]
            sums[-1, run] = halves[0]

    def take(self, words: int) -> Words:
        """It reads ahead, the further the more it has given, since each stream costs a call."""
        self._given += words
        if (ready := self._ahead.shape[-1]) < words:
            length = words + min(self._given, MOST_WORDS // 2)
            sums = np.empty((GROUPS, GROUP_BITS + 1, length), np.uint64)
            sums[..., :ready] = self._ahead
            runs = blocks(GROUPS, GROUPS if length < MOST_WORDS else 4)
            list(in_threads(self._fill, [(groups, sums[..., ready:]) for groups in runs]))
            self._ahead = sums
        taken, self._ahead = self._ahead[..., :words], self._ahead[..., words:]
        return taken


def _keys(by_bit: Words, shape: tuple[int, ...]) -> Words:
    rows = by_bit.reshape(GROUPS * GROUP_BITS, by_bit.shape[-1])
    return transposed(rows)[: math.prod(shape)].reshape(*shape, 2)


class Chooser:
    def __init__(self, seeds: Sequence[bytes]) -> None:
        self._sums = _Sums(seeds)

    def choose(self, bits: Planes) -> tuple[bytes, Words]:
        """The message, in which a forgone stream covers the bits, and the keys."""
        packed = np.packbits(bits, bitorder="little").tobytes() + bytes(-bits.size % 64 // 8)
        choices = np.frombuffer(packed, np.uint64)
        sums = self._sums.take(len(choices))
        return (sums[:, -1] ^ choices).tobytes(), _keys(sums[:, :-1], bits.shape)


class Sender:
    def __init__(self, seeds: Sequence[bytes], forgone: Sequence[int]) -> None:
        # With each seed x at place x ⊕ Δ, the forgone one is at zero, and no sum by bit needs it.
        self._sums = _Sums(
            [
                seeds[group * GROUP_SIZE + (place ^ missing)] if place else b""
                for group, missing in enumerate(forgone)
                for place in range(GROUP_SIZE)
            ]
        )
        bits = np.array(forgone)[:, None] >> np.arange(GROUP_BITS) & 1
        self._delta_bits = bits.astype(np.uint64)[..., None]
        self.delta = np.packbits(bits.ravel(), bitorder="little").view(np.uint64)

    def keys(self, message: bytes, shape: tuple[int, ...]) -> Words:
        covered = np.frombuffer(message, np.uint64).reshape(GROUPS, 1, len(message) // 8 // GROUPS)
        by_bit = covered * self._delta_bits
        by_bit ^= self._sums.take(covered.shape[-1])[:, :-1]
        return _keys(by_bit, shape)
