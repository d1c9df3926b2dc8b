"""From each party's own columns to shares of some picked rows, without showing which those are.

Three public orders each deal the rows into bins. A picker matches its picks to bins, and takes one
entry of every bin by transfer, so an owner sends each row three times. The picker then steers the
bins that it wants to the front.
"""

import math
from asyncio import to_thread
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, combinations, pairwise, starmap
from typing import Any, TypeAlias

import numpy as np

from secure_vfl.arrays import Floats, Rows, Words, blocks
from secure_vfl.crypto.cuckoo import WAYS
from secure_vfl.crypto.fields import Fields
from secure_vfl.mpc.arithmetic import planes, widened
from secure_vfl.mpc.bins import Bins, Route, public_orders, route_to
from secure_vfl.mpc.holders import Holders
from secure_vfl.mpc.pair import Batch, Pair, nothing
from secure_vfl.mpc.post import CHUNK_BYTES
from secure_vfl.mpc.shared import Input, Shared, check_room, concatenate, whole_bits
from secure_vfl.workers import in_threads

PACKED_CELLS = 1 << 17  # At once.

Cells: TypeAlias = Callable[[Any], Sequence[Floats]]
"""From some rows, as a slice or a list, to those rows of each of a party's inputs."""


class _Columns:
    """One owner's inputs, side by side. A field has two spare bits, so that it can be widened."""

    def __init__(self, inputs: Sequence[Input], cells: Cells) -> None:
        self.inputs, self.cells, self.rows = inputs, cells, inputs[0].shape[0]
        for declared in inputs:
            check_room(declared.largest, declared.bits, 62)
        widths = [[whole_bits(x.largest, x.bits) + 2] * x.shape[1] for x in inputs]
        self.fields = Fields([width for some in widths for width in some])

    def _joined(self, rows: slice) -> Words:
        pairs = zip(self.inputs, self.cells(rows), strict=True)
        return self.fields.join(np.vstack([declared.words(x).T for declared, x in pairs])).T

    @cached_property
    def joined(self) -> Words:
        """At the owner: each row, and then one of zeros."""
        runs = blocks(self.rows, max(1, PACKED_CELLS // len(self.fields.widths)))
        zeros = np.zeros((1, len(self.fields.used)), np.uint64)
        # In any other order, `take` would copy all of it for each piece.
        return np.ascontiguousarray(np.concatenate([*in_threads(self._joined, zip(runs)), zeros]))

    def split(self, whole: Shared) -> list[Shared]:
        ends = pairwise(accumulate((x.shape[1] for x in self.inputs), initial=0))
        pairs = zip(self.inputs, ends, strict=True)
        return [replace(whole[:, a:b], bits=x.bits, bound=x.largest) for x, (a, b) in pairs]


async def _fetched(
    pair: Pair, picker: str, bins: Bins, route: Route, columns: _Columns, orders: Rows
) -> Words:
    """Shares of one entry of each bin, by field and bin."""
    fields, post, found = columns.fields, pair.post, []
    batch = await pair.pick(picker, planes(pair, route.entries, (bins.size - 1).bit_length()))
    if post.name == pair.other(picker):
        await to_thread(lambda: columns.joined)
    most = max(1, 8 * CHUNK_BYTES // (bins.size * sum(fields.widths)))
    for block in post.blocks(bins.total, most):
        post.meter.report(f"gathering for {picker}, bin {block.start + 1:,} of {bins.total:,}")

        def entries(run: slice, first: int = block.start) -> Words:
            members = bins.members(orders, first + np.arange(run.start, run.stop))
            return np.ascontiguousarray(columns.joined.take(members, 0).transpose(2, 0, 1))

        found.append(await pair.entry(batch.part(rows=block), bins.size, fields, entries))
    return np.asarray(pair.local((len(fields.widths), bins.total), lambda: np.hstack(found)))


async def _moved(pair: Pair, moves: Batch, share: Words, widths: list[int]) -> None:
    """Each place that has a choice becomes itself plus move·(what lies behind it - itself)."""
    count = moves.bits.shape[1]
    change = pair.local((len(share), count), lambda: share[:, -count:] - share[:, :count])
    crossed = await pair.times(moves, change, widths)
    if pair.post.name == moves.chooser:
        crossed += change * moves.bits
    if pair.is_mine:
        share[:, :count] += crossed


async def _compacted(
    pair: Pair, picker: str, route: Route, share: Words, widths: list[int]
) -> Words:
    batch = await pair.pick(picker, route.moves)
    for step in range(len(route.moves)):
        await _moved(pair, batch.part(slice(step, step + 1), slice(-(1 << step))), share, widths)
    return share[:, : len(route.rows)]


async def gather(
    session: Holders,
    inputs: Sequence[Input],
    cells: Cells,
    counts: Mapping[str, int],
    picks: Rows,
) -> list[Shared]:
    """For each input, which is a matrix of n rows, shares of its rows that the parties picked.

    Each party picks distinct rows, up to its public count, and rows of zeros make up that count.
    They come party by party, each in an order that only it knows.
    """
    rows, post = inputs[0].shape[0], session.post
    names = [
        name for name in session.parties if any(x.owner == name and x.shape[1] for x in inputs)
    ]
    owners = {name: _Columns([x for x in inputs if x.owner == name], cells) for name in names}
    orders = await to_thread(public_orders, rows) if session.name else nothing(WAYS, rows)
    bins = {name: Bins(rows, count) for name, count in counts.items()}
    routes = {name: Route.unknown(some) for name, some in bins.items()}
    if session.name in bins:
        routes[session.name] = await to_thread(route_to, bins[session.name], orders, picks)
        post.watch("route", routes[session.name])
    found: dict[tuple[str, str], list[Shared]] = {}

    async def fetch(owner: str, picker: str) -> None:
        pair, columns, route = session.between(owner, picker), owners[owner], routes[picker]
        widths = columns.fields.widths
        share = await _fetched(pair, picker, bins[picker], route, columns, orders)
        share = await _compacted(pair, picker, route, share, widths)
        words = await widened(pair, share, widths, [0] * len(widths))
        found[owner, picker] = columns.split(await session.move(Shared(words.T, 0, math.inf, pair)))

    ways = {
        two: both
        for two in combinations(session.parties, 2)
        if (both := [(x, y) for x, y in (two, two[::-1]) if x in owners and y in bins])
    }
    await post.turns.together(*(session.between(*two).connect() for two in ways))
    for both in ways.values():  # One pair at a time, so that the hub has few tables to pass on.
        await post.turns.together(*starmap(fetch, both))
    for name in (x for x in owners if x in bins):
        wanted, declared = routes[name].rows, owners[name].inputs
        values: Sequence[Any] = [None] * len(declared)
        if name == session.name:
            values = [np.where(wanted[:, None] < 0, 0, x) for x in await to_thread(cells, wanted)]
        shapes = (x._replace(shape=(len(wanted), x.shape[1])) for x in declared)
        found[name, name] = [await session.input(*x) for x in zip(shapes, values, strict=True)]
    by_owner = {x: zip(*(found[x, picker] for picker in bins), strict=True) for x in owners}
    none = Shared(nothing(sum(counts.values()), 0), 0, 0, session.pair)
    return [concatenate(next(by_owner[x.owner])) if x.owner in owners else none for x in inputs]
