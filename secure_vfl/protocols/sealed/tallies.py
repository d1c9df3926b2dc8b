"""Sums over the rows that were held out, from their shared margins. Nothing here is opened.

A figure that depends on the rows' order comes from a histogram of the margins. One that is a mean
comes from it too, or from a term for each row. A's weights sum to one, which bounds every sum.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from secure_vfl.arrays import Floats, Rows, span
from secure_vfl.models.families import Family
from secure_vfl.models.families.logistic import LOGISTIC, sigmoid
from secure_vfl.mpc import EXPONENTIAL, Bits, Input, Session, Shared
from secure_vfl.mpc.curves import CEILING

STEP_BITS, BINS = 4, 512
CENTRES = np.ldexp(np.arange(BINS) - BINS // 2, -STEP_BITS)
GROUPS = 20  # Of people. The spread of their sums gives the intervals.
WEIGHT_BITS, LABEL_BITS, TERM_BITS, SUM_BITS = 30, 20, 16, 32  # Fraction bits.
LARGEST_SHIFT = 2.0**10  # No float has a larger logarithm.
LARGEST_LABEL, LARGEST_MISS = 2.0**20, 250  # For numbers, in standard deviations.
BLOCK_MARGINS = 8192
MOST_BINNED = 10_000  # Rows of numbers or counts, whose histogram serves only the plot.
COUNTED = "hits", "alarms"
"""The sums that may be of a single row."""
OF_THE_ORDER = "gap", "precisions"
"""Those that are no sums over the groups, and so give no interval."""
_WHY = "the weights sum to one"
_SIDES = np.array([1.0, 0.0])
LOSSES = LOGISTIC.loss(_SIDES, CENTRES[:, None])
SQUARES = (sigmoid(CENTRES)[:, None] - _SIDES) ** 2


class Known(NamedTuple):
    """A's side of the rows. Each array has a row for each, and then a column for each class."""

    labels: Floats
    """0 or 1, a standardised number, or a count over its scale."""
    shifts: Floats
    """The threshold as a margin, or the logarithm of a count's scale."""
    sides: Floats
    """Along a last axis, a weight's parts for the label and against it: w·u and w·(1 - u)."""
    weights: Floats
    """Along a last axis, one for each term."""
    centre: float = 0.0
    """The margin in the middle of the histogram."""


class Sums(NamedTuple):
    """Each has a last axis: the classes, or else one entry."""

    by_group: dict[str, Shared]
    tenths: Shared
    """By class and by run of the rows from the lowest margin up: Σ w·prediction, and Σ w·u."""
    bins: Shared
    """By class, bin and side."""


def binned_rows(family: Family, rows: int) -> slice:
    return slice(0, rows, 1 if family.binary else math.ceil(rows / MOST_BINNED))


def predictions_of_bins(family: Family, classes: int = 1) -> Floats:
    """Between 0 and 1. Several classes are plotted by 2·log(probability)."""
    if family.binary:
        return sigmoid(CENTRES) if classes == 1 else np.exp((CENTRES - CENTRES[-1]) / 2)
    return np.exp(CENTRES + CENTRES[0]) if family.counts else np.arange(BINS) / BINS


async def first_largest(session: Session, x: Shared) -> Bits:
    """Along the last axis, a flag that is set just there."""
    ties = (x.shape[-1] - 1).bit_length()
    ranked = x.finer(x.bits + ties) - np.ldexp(np.arange(x.shape[-1]), -x.bits - ties)
    top = await session.largest(ranked)
    return await session.is_negative(top[..., None] - ranked - 2.0**-ranked.bits)


async def given(
    session: Session, values: Floats | None, shape: tuple[int, ...], bound: float, bits: int
) -> Shared:
    """An input of A."""
    return await session.input(Input(session.hub, shape, bound, bits), values)


@dataclass(frozen=True)
class Tallies:
    session: Session
    family: Family
    groups: Rows
    """Each row's."""
    known: Known | None

    async def _sides(self, z: Shared, rows: slice | Rows) -> Shared:
        sides = self.known and self.known.sides[rows]
        return await given(self.session, sides, (*z.shape, 2), 1, WEIGHT_BITS)

    async def _labels(self, z: Shared, run: slice) -> Shared:
        bound = 1 if self.family.binary or self.family.counts else LARGEST_LABEL
        labels = self.known and self.known.labels[run]
        return await given(self.session, labels, z.shape, bound, LABEL_BITS)

    async def _shifts(self, z: Shared, run: slice) -> Shared:
        shifts = self.known and self.known.shifts[run]
        return await given(self.session, shifts, z.shape, LARGEST_SHIFT, LABEL_BITS)

    def _by_group(self, weighted: Shared, bound: float, rows: slice | Rows) -> Shared:
        return self.session.within(weighted.sums_by(self.groups[rows], GROUPS), bound, _WHY)

    async def _means(self, terms: dict[str, Shared], run: slice) -> dict[str, Shared]:
        """Of values that each row has, each under its own weights."""
        session, known = self.session, self.known and self.known.weights[run, : len(terms)]
        weights = await given(session, known, (span(run), len(terms)), 1, WEIGHT_BITS)

        async def mean(place: int, term: Shared) -> Shared:
            short = await session.truncate(term, TERM_BITS)
            weighted = await session.multiply(short, weights[:, place])
            return self._by_group(weighted, short.bound, run)

        found = await session.together(*map(mean, range(len(terms)), terms.values()))
        return dict(zip(terms, found, strict=True))

    async def _binned(
        self, z: Shared, sides: Shared, rows: slice | Rows
    ) -> tuple[Shared, Shared, Shared]:
        """The histogram by group, class, bin and side; each bin; and by how much z is outside."""
        session, classes = self.session, z.shape[1]
        inside, beyond = await session.clip(await session.round(z, STEP_BITS), *CENTRES[[0, -1]])
        places = inside.doubled(STEP_BITS) + BINS // 2
        groups = np.add.outer(classes * self.groups[rows], np.arange(classes)).ravel()
        flat = places.reshape(-1), BINS, sides.reshape(-1, 2), groups, GROUPS * classes
        bins = (await session.tally(*flat)).reshape(GROUPS, classes, BINS, 2)
        return session.within(bins, 1, _WHY), places, beyond

    async def _of_probabilities(
        self, places: Shared, sides: Shared, run: slice
    ) -> dict[str, Shared]:
        """Those of several classes are scaled to sum to one."""
        session = self.session
        odds, logs = await session.together(
            session.lookup(places, sigmoid(CENTRES), bits=24),
            session.lookup(places, -LOSSES[:, 0], bits=8),
        )
        scaled, log = await session.divide(odds, odds.sum(1))
        miss = await session.truncate(scaled - await self._labels(places, run), TERM_BITS)
        squares = (await session.multiply(miss, miss)).sum(1)
        means, (plotted, *_) = await session.together(
            self._means({"brier": squares[:, None], "scaling": log[:, None]}, run),
            self._binned(2 * (logs - log[:, None]) + CENTRES[-1], sides, run),
        )
        return {**means, "plotted": plotted}

    async def _of_classes(self, z: Shared, run: slice, in_full: bool) -> dict[str, Shared]:
        session, sides, several = self.session, await self._sides(z, run), z.shape[1] > 1
        bins, places, beyond = await self._binned(z, sides, run)
        # Below the bins a positive row's loss goes on as a straight line, and above a negative's.
        rest = self._by_group(await session.multiply(beyond, sides), beyond.bound, run)
        if not in_full:
            return {"bins": bins, "beyond": rest}
        if several:
            chosen = await first_largest(session, z)
        else:
            chosen = await session.is_negative(await self._shifts(z, run) - z)
        flagged = self._by_group(await session.select(chosen, sides), 1, run)
        more = await self._of_probabilities(places, sides, run) if several else {}
        return {"bins": bins, "beyond": rest, "flagged": flagged, **more}

    async def _of_numbers(self, z: Shared, run: slice, in_full: bool) -> dict[str, Shared]:
        session, errors = self.session, z - await self._labels(z, run)
        errors = await session.truncate(errors, TERM_BITS)
        miss, _ = await session.clip(errors, -LARGEST_MISS, LARGEST_MISS)
        return await self._means({"squares": await session.multiply(miss, miss)}, run)

    async def _of_counts(self, z: Shared, run: slice, in_full: bool) -> dict[str, Shared]:
        """As in training, a count and its mean enter over a scale, which is their weight."""
        session, y = self.session, await self._labels(z, run)
        z, _ = await session.clip(z - await self._shifts(z, run), -LARGEST_MISS, CEILING)
        mean, _ = await session.curve(z, EXPONENTIAL)
        mean = session.within(mean, 1.1 * math.exp(CEILING), "the curve is level above its ceiling")
        rest = self.known and self.family.loss(self.known.labels[run], np.zeros(z.shape)) - 1
        losses = (
            mean - await session.multiply(z, y) + await given(session, rest, z.shape, 2, LABEL_BITS)
        )
        squares = {"squares": await session.multiply(miss := mean - y, miss)} if in_full else {}
        return await self._means({"losses": losses, **squares}, run)

    async def _over_rows(self, z: Shared, in_full: bool) -> dict[str, Shared]:
        session, family = self.session, self.family
        of_numbers = self._of_counts if family.counts else self._of_numbers
        of_block, parts = self._of_classes if family.binary else of_numbers, []
        for run in session.blocks(len(z), max(1, BLOCK_MARGINS // z.shape[1])):
            session.report(f"testing {span(run):,} rows, from {run.start + 1:,} of {len(z):,}")
            parts.append(await of_block(z[run], run, in_full))
            parts = [self._added(parts)]
        return parts[0]

    def _added(self, parts: list[dict[str, Shared]]) -> dict[str, Shared]:
        first, *others = parts
        return {
            name: self.session.within(sum((x[name] for x in others), one), one.bound, _WHY)
            for name, one in first.items()
        }

    async def _by_table(self, bins: Shared, table: Floats) -> Shared:
        """By group, class and side: Σ w·table[bin, side]."""
        sums = self.session.within(bins.times(table, 26).sum(2), table.max() + 1, _WHY)
        return await self.session.truncate(sums, SUM_BITS)

    async def _losses(self, sums: dict[str, Shared]) -> Shared:
        """By group, class and side."""
        inside, beyond = await self.session.together(
            self._by_table(sums["bins"], LOSSES), self.session.truncate(sums["beyond"], SUM_BITS)
        )
        return cast(Shared, inside + beyond)

    async def loss(self, z: Shared) -> Shared:
        """The mean of the family's, summed over any classes."""
        session, sums = self.session, await self._over_rows(z, in_full=False)
        each = await self._losses(sums) if self.family.binary else next(iter(sums.values()))
        by_class = session.within(each.sum(0).reshape(z.shape[1], -1).sum(1), each.bound, _WHY)
        return (await session.truncate(by_class, 24)).sum()

    async def _tenths(self, bins: Shared, count: int) -> Shared:
        """A bin that lies across the end of a run is shared out, so that all weigh the same."""
        session, mass = self.session, self.session.within(bins.sum(2), 1, _WHY)
        ends = (np.arange(count)[:, None] + 1) / count
        reached, (observed, _) = await session.together(
            session.minimum(session.within(mass.cumsum(1), 1, _WHY)[:, None], ends),
            session.divide(bins[..., :1], mass),
        )
        before = session.concatenate([reached[..., :1] * 0, reached[..., :-1]], -1)
        taken = session.within(reached - before, 1, _WHY)
        predicted = taken.times(predictions_of_bins(self.family, len(bins)), WEIGHT_BITS).sum(2)
        by_class = (session.product(observed[k].T, taken[k].T) for k in range(len(bins)))
        seen = session.concatenate([x.T[None] for x in await session.together(*by_class)])
        both = session.concatenate([predicted[..., None], seen], -1)
        return await session.truncate(session.within(both, 1.01, _WHY), SUM_BITS)

    async def _discordant(self, by_group: Shared, bins: Shared) -> Shared:
        """By group and class: the pairs in which a negative outranks a positive, and half the ties.

        A pair counts half for the group of each of its rows.
        """
        session, twice_below = self.session, 2 * bins.cumsum(1) - bins
        above = 2 * bins.sum(1)[:, None, 1:] - twice_below[..., 1:]
        others = session.within(session.concatenate([above, twice_below[..., :1]], -1), 2, _WHY)
        by_class = (
            session.product(others[k].reshape(1, -1), by_group[:, k].reshape(GROUPS, -1).T)
            for k in range(len(bins))
        )
        pairs = session.concatenate(await session.together(*by_class)).T
        return session.within(pairs, 1.01, _WHY).doubled(-2)

    async def _widest_gap(self, bins: Shared) -> Shared:
        """Between the classes' distributions, times both their weights."""
        session, reached = self.session, self.session.within(bins.cumsum(1), 1, _WHY)
        positives = self.known and self.known.sides[..., 0].sum(0)
        share = await given(session, positives, (len(bins),), 1, WEIGHT_BITS)
        even = await session.multiply(reached.sum(2), share)
        gaps = await session.truncate(session.within(reached[..., 0] - even, 1, _WHY), SUM_BITS)
        return await session.largest(session.concatenate([gaps, -gaps], 1))

    async def _precisions(self, bins: Shared) -> Shared:
        """Σ over the positives of the precision among the rows that rank at least as high."""
        session = self.session
        higher = session.within(bins[:, ::-1].cumsum(1)[:, ::-1], 1, _WHY)
        precision, _ = await session.divide(higher[..., :1], higher.sum(2))
        weighted = await session.multiply(bins[..., 0], precision[..., 0])
        return session.within(weighted.sum(1), 1.01, _WHY)

    async def _ranked(self, sums: dict[str, Shared], runs: int) -> Sums:
        session, by_group = self.session, sums["bins"]
        bins = session.within(by_group.sum(0), 1, _WHY)
        losses, discordant, tenths = await session.together(
            self._losses(sums),
            self._discordant(by_group, bins),
            self._tenths(session.within(sums.get("plotted", by_group).sum(0), 1, _WHY), runs),
        )
        if len(bins) == 1:
            loss, brier = losses.sum(2), (await self._by_table(by_group, SQUARES)).sum(2)
        else:  # -log(σ/Σσ) for the row's own class.
            scaling = await session.truncate(sums["scaling"], SUM_BITS)
            loss, brier = losses[..., :1].sum(1) + scaling, sums["brier"]
        means = {
            "losses": session.within(loss, losses.bound, _WHY),
            "brier": brier,
            "discordant": discordant,
            "hits": sums["flagged"][..., 0],
            "alarms": sums["flagged"][..., 1],
        }
        return Sums(means, tenths, bins)

    async def _histogram(self, z: Shared) -> Shared:
        """Of some rows of numbers or counts."""
        session, rows = self.session, np.arange(len(z))[binned_rows(self.family, len(z))]
        centre = await given(
            session, self.known and np.array(self.known.centre), (), LARGEST_SHIFT, LABEL_BITS
        )
        bins, *_ = await self._binned(z[rows] - centre, await self._sides(z[rows], rows), rows)
        return session.within(bins.sum(0), 1, _WHY)

    async def sums(self, z: Shared, runs: int) -> Sums:
        """All that the figures need, with the rows in so many `runs` for the plots."""
        sums = await self._over_rows(z, in_full=True)
        if self.family.binary:
            found = await self._ranked(sums, runs)
        else:
            bins = await self._histogram(z)
            found = Sums(sums, await self._tenths(bins, runs), bins)
        return found._replace(by_group=await self._shortened(found.by_group))

    async def of_the_order(self, bins: Shared) -> dict[str, Shared]:
        found = await self.session.together(self._widest_gap(bins), self._precisions(bins))
        return await self._shortened(dict(zip(OF_THE_ORDER, found, strict=True)))

    async def _shortened(self, sums: dict[str, Shared]) -> dict[str, Shared]:
        truncating = (self.session.truncate(x, SUM_BITS) for x in sums.values())
        return dict(zip(sums, await self.session.together(*truncating), strict=True))
