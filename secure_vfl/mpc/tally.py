"""A histogram of secret places: each row adds its values to a bin that neither holder knows.

For each row the two grow a binary tree of seeds. A correction at each level makes their trees equal
everywhere but on the path to the row's place, so their leaves are shares of a vector with one entry
set. This is the point function of Boyle, Gilboa and Ishai, "Function secret sharing: improvements
and extensions", made without a dealer as in Doerner and shelat, "Scaling ORAM for secure
computation".
"""

from asyncio import to_thread
from collections.abc import Callable
from typing import Any

import numpy as np

from secure_vfl.arrays import Planes, Rows, Words, blocks, span
from secure_vfl.crypto.fields import Fields
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.crypto.transfer.lookups import BatchKeys
from secure_vfl.errors import ProtocolError
from secure_vfl.mpc.arithmetic import chosen, lookup_bits, planes
from secure_vfl.mpc.holders import Holders
from secure_vfl.mpc.pair import Batch, Pair, nothing
from secure_vfl.mpc.shared import Shared, same_pair
from secure_vfl.workers import in_threads

PIECE_LEAVES = 1 << 16  # A thread's arrays then stay in the processor's cache.
_SEED = Fields([64, 64])
_SPARE = np.uint64(3)  # A node's two lowest bits. The first is its flag; neither is part of a seed.


class _Trees:
    """One holder's, for every row. Nodes lie by word, side, parent and row."""

    def __init__(self, rows: int, size: int, is_first: bool) -> None:
        self._pieces, self._size = blocks(rows, max(1, PIECE_LEAVES // size)), size
        roots = Stream(fresh_key()).words(2 * rows).reshape(2, 1, 1, rows).copy()
        roots[0] = roots[0] & ~_SPARE | np.uint64(is_first)
        self._nodes = [roots[..., piece] for piece in self._pieces]
        self._flags = [np.zeros((1, span(piece)), np.uint8) for piece in self._pieces]
        self.correction = np.zeros((2, 1, rows), np.uint64)
        """By word, side and row. It applies to the nodes whose parent has its flag set."""

    def _hashed(self, at: int, keys: BatchKeys, count: int) -> Words:
        """Corrects a piece's nodes, keeps their flags, and gives so many words from each seed."""
        piece = self._pieces[at]
        nodes = self._nodes[at] ^ self.correction[:, :, None, piece] * self._flags[at]
        nodes = nodes.reshape(2, -1, span(piece))
        self._flags[at] = nodes[0].astype(np.uint8) & 1
        nodes[0] &= ~_SPARE
        first = piece.start * self._size
        places = np.arange(first, first + nodes[0].size)
        return keys.of_entries(np.stack([*nodes], -1), places, count)

    def _each(self, work: Callable[[int], Any]) -> list[Any]:
        return [*in_threads(work, [(at,) for at in range(len(self._pieces))])]

    def grow(self, keys: BatchKeys) -> Words:
        """One more level. It gives the XOR of all its nodes on each side, by word, side and row."""

        def one(at: int) -> Words:
            children = self._hashed(at, keys, 4)
            self._nodes[at] = children.reshape(2, 2, *children.shape[1:])
            return np.asarray(np.bitwise_xor.reduce(self._nodes[at], axis=2))

        return np.concatenate(self._each(one), -1)

    def _by_group(self, at: int, leaves: Words, groups: Rows) -> tuple[Rows, Words]:
        names, starts = np.unique(groups[self._pieces[at]], return_index=True)
        return names, np.add.reduceat(leaves, starts, -1).T

    def leaves(self, keys: BatchKeys, groups: Rows, into: Words) -> tuple[Words, Words]:
        """Adds their words to each group's bins. It gives each row's sum of them, and of flags."""

        def one(at: int) -> tuple[tuple[Rows, Words], Words, Words]:
            words = self._hashed(at, keys, into.shape[-1])
            return (
                self._by_group(at, words, groups),
                words.sum(1),
                self._flags[at].sum(0, np.uint64),
            )

        parts, sums, flags = zip(*self._each(one), strict=True)
        for names, part in parts:
            into[names] += part
        return np.concatenate(sums, -1), np.concatenate(flags)

    def add_at_flags(self, words: Words, groups: Rows, into: Words) -> None:
        for at, piece in enumerate(self._pieces):
            names, part = self._by_group(at, words[:, None, piece] * self._flags[at], groups)
            into[names] += part


async def _swapped(holders: Holders, pair: Pair, words: Words) -> Words:
    """The other holder's. Only for shares of a value that looks random to each."""
    came = await pair.post.turns.together(
        *(holders.send_words(pair.other(name), name, words) for name in pair.holders)
    )
    return np.asarray(came[holders.name != pair.first])


async def _correction(holders: Holders, pair: Pair, turns: list[Batch], sides: Words) -> Words:
    """It makes the two nodes off the path equal, and leaves the flags on the path unequal."""
    turn = turns[0].bits[0].astype(np.uint64)

    def entries(rows: slice) -> Words:
        """For each share of the turn that the other may have: the side that is not taken."""
        return np.where(turn[rows], sides[..., rows], sides[:, ::-1, rows])

    seeds = await pair.post.turns.together(*(pair.entry(x, 2, _SEED, entries, True) for x in turns))
    share = seeds[0] ^ seeds[1]
    left, right = (sides[0] ^ turn) & 1
    share[0] = share[0] & ~_SPARE | left ^ pair.constant(1) | right << 1
    low, high = share ^ await _swapped(holders, pair, share)
    pair.post.watch("corrections", high)
    return np.stack([[low, low & ~_SPARE | low >> 1 & 1], [high, high]])


async def tally(
    holders: Holders, places: Shared, size: int, values: Shared, groups: Rows, count: int
) -> Shared:
    """For each of `count` public groups of rows, and each place below `size`: Σ of their values.

    `places` are whole numbers, `size` is a power of two, and `values` has a row for each place.
    """
    pair, (rows, width) = same_pair([places, values]), values.shape
    if size < 2 or size & size - 1 or not places.shape == groups.shape == (rows,):
        raise ProtocolError("a tally needs 2, 4, 8… bins, and a place and a group for each row")
    order, bound = np.argsort(groups, kind="stable"), rows * values.bound
    path: Planes = (await lookup_bits(places[order], np.arange(size, dtype=float))).planes
    batches = await pair.post.turns.together(*(pair.pick(name, path) for name in pair.holders))
    is_first = holders.name == pair.first
    trees = _Trees(rows, size, is_first) if pair.is_mine and rows else None
    pair.post.work("tallied leaf", rows * size)
    for level in range(len(path)):
        keys = pair.keys_of(batches[0])
        sides = await to_thread(trees.grow, keys) if trees else nothing(2, 2, rows)
        turns = [batch.part(slice(level, level + 1)) for batch in batches]
        correction = await _correction(holders, pair, turns, sides)
        if trees:
            trees.correction = correction
    keys, bins = pair.keys_of(batches[0]), np.zeros((count, size, width), np.uint64)
    sums, flags = nothing(width, rows), nothing(rows)
    if trees:
        sums, flags = await to_thread(trees.leaves, keys, groups[order], bins)
    # The first's leaves less the second's are zero, but at the place. Their flags differ there by
    # ±1, so a last correction of ±(values - that difference) puts the values there.
    sums, flags = (x if is_first else -x for x in (sums, flags))
    lacking = values.words[order].T - sums
    last = lacking - 2 * await chosen(pair, planes(pair, flags >> 1, 1), lacking, 64)
    last += await _swapped(holders, pair, last)
    if trees:
        await to_thread(trees.add_at_flags, last, groups[order], bins)
    return Shared(bins if is_first else -bins, values.bits, bound, pair)
