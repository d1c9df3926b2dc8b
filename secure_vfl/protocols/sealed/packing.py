"""How an owner's rows lie in the plaintexts that it streams: tightly, under one mask for each.

A field holds 2v + 2^(width-2). Its lowest bit catches the carry that the mask sends up from the
field below, and its top bit is spare, so that the shares can be widened.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto.fields import join_fields, split_fields
from secure_vfl.crypto.scheme import Integers, Layout, check_range
from secure_vfl.protocols.sealed.products import HEADROOM
from secure_vfl.protocols.sealed.ranges import GATHERED, Bound, Ranges


def _cell_bits(bound: Bound) -> int:
    return (int(1.01 * bound.peak * 2**GATHERED) + 1).bit_length()


def field_widths(ranges: Ranges, place: int) -> tuple[int, ...]:
    """Its columns, the label party's offset, label and ω, and last the level of its π."""
    widths = ranges.sizes.widths
    bits = [_cell_bits(ranges.columns[place])] * widths[place]
    if place == len(widths) - 1:
        bits += [_cell_bits(ranges.offsets), *(own + 1 for own in ranges.label_bits)]
        bits += [ranges.weight_levels[1].bit_length()] if ranges.sizes.spread else []
    return tuple(own + 3 for own in (*bits, ranges.top_level(place).bit_length()))


@dataclass(frozen=True)
class Packing:
    widths: tuple[int, ...]
    capacity: int

    @property
    def room(self) -> int:
        return self.capacity - HEADROOM + 1  # Its values have no sign.

    @property
    def together(self) -> int:
        """The rows that share a plaintext."""
        return max(1, self.room // sum(self.widths))

    @cached_property
    def _cuts(self) -> list[int]:
        """A long row takes several plaintexts."""
        cuts, used, widths = [0], 0, self.widths * self.together
        for place, width in enumerate(widths):
            if (used := used + width) > self.room:
                cuts, used = [*cuts, place], width
        return [*cuts, len(widths)]

    def _plaintexts(self) -> Iterator[tuple[slice, tuple[int, ...]]]:
        return (
            (own := slice(*x), (self.widths * self.together)[own]) for x in pairwise(self._cuts)
        )

    def layout(self, groups: int) -> Layout:
        return Layout(groups, len(self._cuts) - 1, self.capacity)

    @property
    def biases(self) -> Words:
        return np.uint64(1) << np.array(self.widths, np.uint64) - np.uint64(2)

    def pack(self, values: Rows) -> Integers:
        for column, width in zip(values.T, self.widths, strict=True):
            check_range(column, width - 2)
        padded = np.pad(values, ((0, -len(values) % self.together), (0, 0)))
        fields = ((2 * padded).view(np.uint64) + self.biases).reshape(-1, self._cuts[-1])
        return np.column_stack([join_fields(fields[:, x], own) for x, own in self._plaintexts()])

    def unpack(self, plaintexts: Integers) -> Words:
        """By group, row of the group and field. Whatever lies above the fields is dropped."""
        pairs = zip(plaintexts.T, self._plaintexts(), strict=True)
        fields = np.hstack([split_fields(numbers, widths) for numbers, (_, widths) in pairs])
        return fields.reshape(len(plaintexts), self.together, len(self.widths))
