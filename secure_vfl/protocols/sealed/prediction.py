"""Scoring rows with a model that may be in shares. It is the first half of a pass.

Each partner's part of a margin is rounded to the agreed step, and only their sum is ever opened.
"""

import math
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Words, blocks, span
from secure_vfl.errors import CapacityError
from secure_vfl.mpc import Input, Session, Shared
from secure_vfl.mpc.post import block_size
from secure_vfl.protocols.scores import SCORES
from secure_vfl.protocols.sealed.model import block_of
from secure_vfl.protocols.sealed.passes import BLOCK_CELLS, BLOCK_ROWS, helper
from secure_vfl.protocols.sealed.ranges import LEEWAY, REACH, SLACK
from secure_vfl.stores.linear import SHARE_BITS, Hidden, Linear, margins_of
from secure_vfl.tables.table import Table

CELL_BITS, TOTAL_BITS = 18, 16  # The fraction bits of a whitened cell, and of a whole margin.
LARGEST_PART = 2.0**24  # Of a margin, in shares.
LONGEST_ROW = LARGEST_PART / (LEEWAY * SLACK * REACH)  # Whitened. No training row comes near it.
EXACT_UNIT, MOST_UNITS = 2.0**-32, 2.0**58  # Ten parts in the clear, or in shares, fit a word.


def unit(settings: Settings) -> float:
    return settings.score_step or EXACT_UNIT


def _whitened(fit: Linear, table: Table, run: slice) -> tuple[Floats, Floats]:
    """Some rows, and the part of their margins that their owner knows."""
    hidden, rows = cast(Hidden, fit.hidden), table.take(np.arange(run.start, run.stop))
    x = fit.encoding.apply(rows)
    x = np.column_stack([x, np.ones((len(x), len(hidden.start) - x.shape[1]))])
    known = x @ hidden.start + (0 if rows.offsets is None else rows.offsets)
    return x @ hidden.matrix, known


def _tamed(fit: Linear, table: Table, run: slice) -> tuple[Floats, Floats]:
    """The same within the bounds. Only a test row can be beyond them: see `check_rows`."""
    x, known = _whitened(fit, table, run)
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    return x / np.maximum(lengths / LONGEST_ROW, 1), known.clip(-LARGEST_PART, LARGEST_PART)


def check_rows(settings: Settings, fits: Sequence[Linear], table: Table) -> None:
    """A partner refuses new rows whose part of a score could wrap."""
    for fit in fits:
        if fit.hidden:
            runs = blocks(len(table), BLOCK_CELLS // max(len(fit.hidden.start), 1))
            lengths = [np.linalg.norm(_whitened(fit, table, run)[0], axis=1) for run in runs]
            within = np.concatenate(lengths) <= LONGEST_ROW
        else:
            within = np.abs(fit.margins(table) / unit(settings)) < MOST_UNITS
        if not within.all():
            raise CapacityError(
                f"{table.source}: {table.place(int(within.argmin()))}: its part of a score is "
                "beyond its agreed bound",
                "look for a cell that is far outside its column's usual range",
            )


@dataclass(frozen=True)
class Scorer:
    """For so many rows. A party has its own `table` of them, and a count has none, nor any fit."""

    session: Session
    step: float
    rows: int
    table: Table | None = None

    async def part(self, owner: str, width: int, fit: Linear | None) -> Shared:
        """⟨That party's part of each margin⟩. A partner's is a whole number of steps."""
        session, block = self.session, block_of(self.session, owner, width, fit)
        pair = await block.pair.connect()
        most = block_size(self.rows, min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1)))
        declared = Input(owner, (width, most), LEEWAY * LONGEST_ROW, CELL_BITS)
        point = await session.hold(block, declared, math.ceil(self.rows / most))
        # A step is mantissa·2^exponent. A partner divides by the first, and a shift does the rest.
        exponent = math.floor(math.log2(self.step))
        mantissa = 1 if owner == session.hub else math.ldexp(self.step, -exponent)
        words = pair.local((self.rows,), lambda: np.empty(self.rows, np.uint64))
        for run in session.blocks(self.rows, most):
            cells, known = None, None
            if fit and self.table and owner == session.name:
                x, known = await to_thread(_tamed, fit, self.table, run)
                cells = np.pad(x.T / mantissa, [(0, 0), (0, most - len(x))])
            rows = await session.input(declared, cells, helper(session, owner))
            z = (await session.product(point, rows))[: span(run)]
            z = session.within(z, LARGEST_PART, "no row is longer than LONGEST_ROW")
            if owner == session.hub:
                start = await session.input(Input(owner, z.shape, LARGEST_PART, TOTAL_BITS), known)
                z = await session.truncate(z, TOTAL_BITS) + start
            else:  # Were it rounded at random, scoring a row again and again would undo that.
                z = (await session.round(z, -exponent)).doubled(-exponent)
            if pair.is_mine:
                words[run] = z.words
        return replace(z, words=words)

    async def margins(self, widths: Sequence[int], fits: Sequence[Linear | None]) -> Shared:
        """⟨The whole margins⟩, with a column for each fit. All its blocks are in shares."""
        session = self.session

        async def part(owner: str, width: int, fit: Linear | None) -> Shared:
            z = await self.part(owner, width, fit)
            if owner == session.hub:
                return z
            z = (await session.move(z)).times(self.step, SHARE_BITS + CELL_BITS)
            z = session.within(z, LEEWAY * LARGEST_PART, "rounding moves a part by half a step")
            return await session.truncate(z, TOTAL_BITS)

        columns = []
        for fit in fits:
            owners = zip(session.parties, widths, strict=True)
            first, *others = await session.together(*(part(*x, fit) for x in owners))
            columns.append(sum(others, first)[:, None])
        return session.concatenate(columns, 1)

    async def steps(self, owner: str, fit: Linear) -> Words:
        """At a partner or at A, its share of that partner's part. A has none of a plain one."""
        if owner in fit.shares:
            return (await self.part(owner, len(fit.words(owner)), fit)).words
        if not self.table:
            return np.zeros(self.rows, np.uint64)
        margins = await to_thread(fit.margins, self.table)
        return np.asarray(np.rint(margins / self.step).astype(np.int64).view(np.uint64))

    async def summed(self, widths: dict[str, int], fit: Linear | None) -> Floats | None:
        """A gets the sum of its partners' rounded parts. `widths` has the blocks in shares."""
        session, units = self.session, np.zeros(self.rows)
        # 18. Score
        if fit and self.table and session.name not in (session.hub, *widths):
            units = await to_thread(fit.margins, self.table) / self.step
        parts = (self.part(owner, width, fit) for owner, width in widths.items())
        like, shared = Input("", (self.rows,), MOST_UNITS), await session.together(*parts)
        total = await session.open_sum(like, units, SCORES.name, shared)
        return None if total is None else self.step * total


async def scored(
    session: Session, settings: Settings, fits: Sequence[Linear], table: Table
) -> Floats | None:
    """The label party, which has its coefficients by now, gets the whole margins."""
    scorer, parts = Scorer(session, unit(settings), len(table), table), []
    if not len(table):
        return None if session.name != session.hub else np.empty((0, len(fits)) if fits[1:] else 0)
    if session.name != session.hub:
        await to_thread(check_rows, settings, fits, table)
    session.post.meter.enter("predict", f"scoring {len(table):,} rows")
    for fit in fits:
        widths = {owner: len(fit.words(owner)) for owner in session.parties if owner in fit.shares}
        if (theirs := await scorer.summed(widths, fit)) is not None:
            parts.append(theirs)
    if not parts:
        return None
    ours = await to_thread(margins_of, fits, table)
    session.post.watch("scores", whole := ours + np.column_stack(parts).reshape(ours.shape))
    return np.asarray(whole)
