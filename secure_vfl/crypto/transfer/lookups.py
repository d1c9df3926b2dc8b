"""What a batch of transfers is spent on: a number times a vector, or one entry of a table.

In a batch the chooser has chosen a number for each row, with one transfer for each of its bits. In
every array here the rows are the last axis, and a number's lowest bit comes first.

The product is Gilboa's, on the correlated transfer of Asharov, Lindell, Schneider and Zohner, "More
efficient oblivious transfer and extensions for faster secure computation". The tables follow Naor
and Pinkas, "Oblivious transfer and polynomial evaluation".
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import numpy as np

from secure_vfl.arrays import Planes, Rows, Words, planes_of, span
from secure_vfl.crypto.fields import Fields, from_bytes, packed_bytes, to_bytes
from secure_vfl.crypto.transfer.pads import Pads
from secure_vfl.workers import in_threads

PIECE_WORDS = 1 << 18  # Of a thread's arrays. With fewer, threads mostly wait for the interpreter.


@dataclass(frozen=True, repr=False)
class BatchKeys:
    """One end of a batch, for one use."""

    pads: Pads
    use: int
    keys: Words
    """By bit and row. The sender's are those of a bit that is zero."""
    secret: Words | Planes
    """The sender's Δ, or the chooser's bits."""

    def _padded(self, keys: Words, rows: slice, count: int) -> Words:
        first, depth = rows.start * len(keys), len(keys)
        places = np.arange(first, first + depth * span(rows), dtype=np.uint64)
        return self.pads(keys, 2 * self.use, places, count)

    def chosen(self, rows: slice, count: int) -> Words:
        return self._padded(self.keys[:, rows], rows, count)

    def both(self, rows: slice, count: int) -> tuple[Words, Words]:
        flipped = self.keys[:, rows].copy()
        for word in (0, 1):
            flipped[..., word] ^= self.secret[word]
        return self.chosen(rows, count), self._padded(flipped, rows, count)

    def of_entries(self, keys: Words, places: Rows, count: int) -> Words:
        """Pads under sums of this batch's pads. They take tweaks that the batch does not."""
        return self.pads(keys, 2 * self.use + 1, places.view(np.uint64), count)

    def numbers(self, rows: slice) -> Rows:
        return np.asarray((1 << np.arange(len(self.keys))) @ self.secret[:, rows], np.int64)


class Use(ABC):
    """One message from the sender, after which each end has a share for each row."""

    widths: Sequence[int]
    size = 1
    """For each row the message has so many numbers of each width."""

    @abstractmethod
    def offer(self, keys: BatchKeys, rows: slice) -> tuple[Words, Words]:
        """The sender's numbers for these rows, and its share."""

    @abstractmethod
    def take(self, keys: BatchKeys, rows: slice, data: memoryview) -> Words:
        """The chooser's share."""

    def length(self, rows: int) -> int:
        return packed_bytes(self.widths, rows * self.size)

    def pieces(self, rows: int) -> list[slice]:
        """Multiples of eight rows, so that their lengths add up to that of the whole."""
        most = 8 * max(1, PIECE_WORDS // (8 * self.size * len(self.widths)))
        return [slice(start, min(start + most, rows)) for start in range(0, rows or 1, most)]

    def send(self, keys: BatchKeys) -> tuple[bytes, Words]:
        def one(rows: slice) -> tuple[bytes, Words]:
            numbers, share = self.offer(keys, rows)
            flat = numbers.reshape(len(self.widths), self.size * span(rows))
            return to_bytes(flat, self.widths), share

        tasks = [(rows,) for rows in self.pieces(keys.keys.shape[1])]
        messages, shares = zip(*in_threads(one, tasks), strict=True)
        return b"".join(messages), np.concatenate(shares, -1)

    def receive(self, keys: BatchKeys, message: bytes) -> Words:
        pieces = self.pieces(keys.keys.shape[1])
        starts = accumulate((self.length(span(rows)) for rows in pieces), initial=0)
        tasks = [(keys, x, memoryview(message)[at:]) for x, at in zip(pieces, starts, strict=False)]
        return np.concatenate([*in_threads(self.take, tasks)], -1)


class Times(Use):
    """Shares of Σ 2^k·bit_k·v for each of the sender's values v, each modulo 2 to its ring.

    With `signs`, bit k multiplies v or -v. A value leaves out the lowest bits that it `skips`.
    """

    def __init__(
        self,
        depth: int,
        values: Words,
        rings: Sequence[int],
        signs: Words | None = None,
        skips: Sequence[int] = (0,),
    ) -> None:
        shifts = np.arange(depth) - np.array(skips)[:, None]
        # A term that will be shifted up needs that many bits fewer.
        self.widths = (
            np.where(shifts < 0, 0, np.array(rings)[:, None] - shifts).clip(0).ravel().tolist()
        )
        self._powers = np.where(shifts < 0, 0, 1 << shifts.clip(0)).view(np.uint64)[..., None]
        self._values, self._signs = values, signs

    def offered(self, rows: slice) -> Words:
        values = self._values[:, None, rows]
        return values if self._signs is None else values * self._signs[:, rows]

    def offer(self, keys: BatchKeys, rows: slice) -> tuple[Words, Words]:
        zero, one = keys.both(rows, len(self._values))
        steps = zero - one
        steps += self.offered(rows)
        return steps, -(zero * self._powers).sum(1)

    def take(self, keys: BatchKeys, rows: slice, data: memoryview) -> Words:
        terms = keys.chosen(rows, len(self._values))
        terms += (
            from_bytes(data, self.widths, span(rows)).reshape(terms.shape) * keys.secret[:, rows]
        )
        return np.asarray((terms * self._powers).sum(1))


class Table(Use):
    """Shares of the chosen entry, field by field. Each is covered under the sum of its bits' keys.

    `entries` gives some rows' tables, joined, by word, entry and row. The sender keeps `masks`.
    """

    def __init__(
        self, size: int, fields: Fields, entries: Callable[[slice], Words], masks: Words, xor: bool
    ) -> None:
        self.size, self.widths, self.fields = size, fields.used, fields
        self._entries, self._masks, self._xor = entries, masks, xor

    def offer(self, keys: BatchKeys, rows: slice) -> tuple[Words, Words]:
        zero, one = keys.both(rows, 2)
        sums = np.empty((1 << len(keys.keys), span(rows), 2), np.uint64)
        sums[0] = np.bitwise_xor.reduce(zero, axis=1).T
        for bit, step in enumerate(np.ascontiguousarray((zero ^ one).transpose(1, 2, 0))):
            np.bitwise_xor(sums[: 1 << bit], step, out=sums[1 << bit : 2 << bit])
        places = np.arange(rows.start * self.size, rows.stop * self.size)
        covered = keys.of_entries(sums[: self.size], places, len(self.widths))
        entries, masks = self._entries(rows), self._masks[:, None, rows]
        covered ^= entries ^ masks if self._xor else self.fields.minus(entries, masks)
        return covered, self.fields.split(masks[:, 0])

    def take(self, keys: BatchKeys, rows: slice, data: memoryview) -> Words:
        places = keys.numbers(rows) * span(rows) + np.arange(span(rows))
        sums = np.bitwise_xor.reduce(keys.chosen(rows, 2), axis=1).T
        covers = keys.of_entries(sums, places + rows.start * self.size, len(self.widths))
        covered = from_bytes(data, self.widths, self.size * span(rows), places)
        return self.fields.split(covered ^ covers)


def packed_flags(flags: Planes) -> Words:
    """Tables of single bits along the last axis, with their words on a new first axis."""
    filled = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 64), np.uint8)
    filled[..., : flags.shape[-1]] = flags
    return np.ascontiguousarray(
        np.moveaxis(np.packbits(filled, -1, "little").view(np.uint64), -1, 0)
    )


@cache
def _entries_with(depth: int) -> Words:
    """By word and by bit of an index, the entries that have that bit set."""
    return packed_flags(planes_of(np.arange(1 << depth), depth))[:, None, :, None]


class FlagTables(Use):
    """XOR shares of the chosen bit in each of several tables. Each bit has pads of its own.

    `tables` gives some rows' tables, packed, by word, table and row. `masks` is the sender's share.
    """

    def __init__(self, depth: int, tables: Callable[[slice], Words], masks: Words) -> None:
        self._shape = -(-(1 << depth) // 64), len(masks), depth
        self.widths = [min(64, 1 << depth)] * self._shape[0] * len(masks)
        self._tables, self._masks = tables, masks

    def offer(self, keys: BatchKeys, rows: slice) -> tuple[Words, Words]:
        zero, one = (x.reshape(*self._shape, span(rows)) for x in keys.both(rows, len(self.widths)))
        covers = np.bitwise_xor.reduce(zero ^ (zero ^ one) & _entries_with(self._shape[2]), axis=2)
        share: Words = self._masks[:, rows] & np.uint64(1)
        return self._tables(rows) ^ -share ^ covers, share

    def take(self, keys: BatchKeys, rows: slice, data: memoryview) -> Words:
        covers = np.bitwise_xor.reduce(keys.chosen(rows, len(self.widths)), axis=1)
        tables = (from_bytes(data, self.widths, span(rows)) ^ covers).reshape(*self._shape[:2], -1)
        index = keys.numbers(rows)
        words = tables[index >> 6, :, np.arange(span(rows))].T
        return np.asarray(words >> (index & 63).view(np.uint64) & 1)
