"""Where the gather puts each row, and a picker's way to its picks. Nothing here sends anything."""

import math
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Planes, Rows, Words
from secure_vfl.crypto.cuckoo import WAYS, placed
from secure_vfl.crypto.randomness import KEY_BYTES, Stream
from secure_vfl.errors import DataError
from secure_vfl.mpc.pair import nothing

BINS_A_PICK, SPARE_BINS = 1.3, 45  # Over random orders, under one draw in 10⁸ then loses a pick.


def public_orders(rows: int) -> Rows:
    """The same in every run, so that they cannot follow the picks."""
    low = (1 << rows.bit_length()) - 1  # Each word's low bits say its row, so no two are equal.
    words = Stream(bytes(KEY_BYTES)).words(WAYS * rows).reshape(WAYS, rows)
    return np.asarray(np.sort((words | low) - np.arange(rows, dtype=np.uint64)) & low ^ low).view(
        np.int64
    )


class Bins(NamedTuple):
    """Place p of an order is entry p // per_order of that order's bin p % per_order."""

    rows: int
    picks: int

    @property
    def per_order(self) -> int:
        return math.ceil((BINS_A_PICK * self.picks + SPARE_BINS) / WAYS)

    @property
    def total(self) -> int:
        return WAYS * self.per_order

    @property
    def size(self) -> int:
        """The last entry of each bin is a row of zeros."""
        return -(-self.rows // self.per_order) + 1

    @property
    def steps(self) -> int:
        """Those in which a bin can reach the front, by moves of one, two, four and so on."""
        return (self.total - self.picks).bit_length()

    def members(self, orders: Rows, bins: Rows) -> Rows:
        """By entry and bin. The row of zeros has the number `rows`."""
        places = np.arange(self.size)[:, None] * self.per_order + bins % self.per_order
        found = orders[bins // self.per_order, places.clip(max=self.rows - 1)]
        return np.where(places < self.rows, found, self.rows)


class Route(NamedTuple):
    """The picker's secret. Other parties have zeros."""

    entries: Words
    """Of each bin."""
    moves: Planes
    """In step k, whether each place takes what lies 2^k behind it."""
    rows: Rows
    """The picks in the order in which they arrive, with -1 for a row of zeros."""

    @classmethod
    def unknown(cls, bins: Bins) -> "Route":
        moves = nothing(bins.steps, bins.total, dtype=np.uint8)
        return cls(nothing(bins.total), moves, nothing(bins.picks, dtype=np.int64))


def route_to(bins: Bins, orders: Rows, picks: Rows) -> Route:
    if len(picks) > bins.picks or len(np.unique(picks[(picks >= 0) & (picks < bins.rows)])) < len(
        picks
    ):
        cause = f"the picks are not up to {bins.picks:,} different rows of {bins.rows:,}"
        raise DataError(cause, "pick each row once, and keep to the count")
    places = np.empty_like(orders)
    np.put_along_axis(places, orders, np.arange(bins.rows), 1)
    entries, homes = np.divmod(places[:, picks].T, bins.per_order)
    homes = placed(homes + bins.per_order * np.arange(WAYS), bins.total)
    housed, wanted, rows = homes >= 0, np.full(bins.total, bins.size - 1), np.full(bins.total, -1)
    wanted[homes[housed]] = entries[housed, homes[housed] // bins.per_order]
    rows[homes[housed]] = picks[housed]
    kept = np.sort(np.argsort(rows < 0, kind="stable")[: bins.picks])
    # Each goes forward by its distance's lowest bit first, and so never meets another.
    moves = np.zeros((bins.steps, bins.total), np.uint8)
    distances, at = kept - np.arange(bins.picks), kept.copy()
    for step, move in enumerate(moves):
        moving = distances >> step & 1 == 1
        at[moving] -= 1 << step
        move[at[moving]] = 1
    return Route(wanted.view(np.uint64), moves, rows[kept])
