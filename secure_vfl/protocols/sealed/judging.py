"""The test and the choice of λ, on shares. Only rounded sums over many rows are opened."""

from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.models.comparison import DECILES
from secure_vfl.mpc import Session, Shared
from secure_vfl.protocols.assessment import Assessment
from secure_vfl.protocols.sealed import figures, tallies
from secure_vfl.protocols.sealed.figures import Figures, Totals
from secure_vfl.protocols.sealed.held_out import FEWEST_PEOPLE, MOST_QUANTILES, MOST_SCALE, HeldOut
from secure_vfl.protocols.sealed.leaks import TEST_FIGURES
from secure_vfl.protocols.sealed.prediction import Scorer
from secure_vfl.protocols.sealed.tallies import COUNTED, GROUPS, OF_THE_ORDER, Tallies, given
from secure_vfl.protocols.several_fits import CHOSEN
from secure_vfl.stores.linear import Linear

PEOPLE_A_RUN = 100  # At least, in each of the plots' runs of rows.
VARIANCE_STEP = 2.0**-2  # Of its logarithm. Its own error is several times that.
PULL_BITS, CENTRING_BITS = 27, 5  # A pull less their mean is kept as GROUPS / 2^5 of that.


@dataclass(frozen=True)
class Judge:
    """Of the rows that a `scorer` has. Only A has them `held_out`, with their labels."""

    settings: Settings
    scorer: Scorer
    widths: Sequence[int]
    people: Rows
    """Each row's, numbered from zero."""
    held_out: HeldOut | None = None

    @property
    def session(self) -> Session:
        return self.scorer.session

    @property
    def _count(self) -> int:
        return int(self.people.max(initial=-1)) + 1

    @property
    def has_enough(self) -> bool:
        return self._count >= FEWEST_PEOPLE

    def _tallies(self, known: tallies.Known | None) -> Tallies:
        family = figures.usual(self.settings.family)
        return Tallies(self.session, family, self.people % GROUPS, known)

    async def _opened(self, sums: Shared, step: float) -> Floats | None:
        """Each to so many parts of its size. What is nearly zero is zero."""
        session = self.session
        logs = await session.logarithm(await session.positive_part(sums))
        rounded = await session.round(logs, -int(np.log2(step)))
        if (found := await session.open(rounded, session.hub, TEST_FIGURES.name)) is None:
            return None
        session.post.watch(f"logarithms to {step}", found)
        return np.where(np.exp(found) < 2.0 ** (3 - sums.bits), 0, np.exp(found))

    async def _logs(self, named: dict[str, Shared]) -> Totals:
        opened = await self._opened(self.session.concatenate([*named.values()]), figures.LOG_STEP)
        ends = np.cumsum([len(x) for x in named.values()])[:-1]
        return {} if opened is None else dict(zip(named, np.split(opened, ends), strict=True))

    async def _in_steps(self, sums: Shared, runs: int) -> Floats | None:
        session, steps = self.session, self.held_out.steps(runs) if self.held_out else None
        session.post.watch("steps", steps)
        factors = await given(session, steps, sums.shape, MOST_SCALE, 0)
        rounded = await session.round(await session.multiply(sums, factors))
        opened = await session.open(rounded, session.hub, TEST_FIGURES.name)
        return None if opened is None or steps is None else opened / steps

    async def _spread(self, bins: Shared) -> Floats | None:
        """By class and bin, how many of A's quantiles the weight up to there makes."""
        session, held_out = self.session, self.held_out
        reached = session.within(bins.sum(2).cumsum(1), 1, "the weights sum to one")
        parts = np.full(len(bins), float(held_out.quantiles)) if held_out else None
        factors = await given(session, parts, (len(bins),), MOST_QUANTILES, 0)
        rounded = await session.round(await session.multiply(reached, factors))
        return await session.open(rounded, session.hub, TEST_FIGURES.name)

    async def _totals(self, sums: tallies.Sums) -> tuple[Totals, Floats | None]:
        """With the sums for the plots."""
        session, why, runs = self.session, "the groups' weights sum to one", sums.tenths.shape[1]
        named = {name: session.within(x.sum(0), x.bound, why) for name, x in sums.by_group.items()}
        counted = [named.pop(name)[:, None, None] for name in COUNTED if name in named]
        last = [session.concatenate(counted, 2)] if counted else []
        totals, stepped = await session.together(
            self._logs(named),
            self._in_steps(session.concatenate([sums.tenths, *last], 1), runs),
        )
        if stepped is None:
            return {}, None
        if counted:
            totals |= dict(zip(COUNTED, stepped[:, runs].T, strict=True))
        return totals, stepped[:, :runs]

    async def _errors(self, sums: dict[str, Shared], found: Figures | None) -> Floats | None:
        """The differences' standard errors. No group's sum is opened, only their spread."""
        session, by_group = self.session, self.session.concatenate([*sums.values()], 1)
        count, sizes = len(figures.with_intervals(self.settings)), None
        gradient, rest = np.zeros((by_group.shape[1], count)), np.zeros((GROUPS, count))
        if found:
            gradient, rest, sizes = await to_thread(found.pulls, [*sums])
            session.post.watch("pulls", (gradient, rest))
        slopes = await given(session, gradient, gradient.shape, 2 / figures.LEAST_SUM, PULL_BITS)
        pulls = await session.product(by_group, slopes)
        pulls = pulls + await given(session, rest, rest.shape, 1, PULL_BITS)
        pulls = await session.truncate(session.within(pulls, 1.1, "A has scaled them"), PULL_BITS)
        centred = (GROUPS * pulls - pulls.sum(0)).doubled(-CENTRING_BITS)
        centred = await session.truncate(centred, PULL_BITS)
        squares = (await session.multiply(centred, centred)).sum(0)
        if (opened := await self._opened(squares, VARIANCE_STEP)) is None or sizes is None:
            return None
        return np.asarray(sizes * 2**CENTRING_BITS * np.sqrt(opened / (GROUPS * (GROUPS - 1))))

    async def _with_errors(self, sums: tallies.Sums) -> tuple[Totals, Floats | None, Floats | None]:
        totals, tenths = await self._totals(sums)
        found, held_out = None, self.held_out
        if held_out and held_out.weights.any():
            unknown = OF_THE_ORDER if self.settings.family.binary else ()
            found = Figures(held_out, totals | dict.fromkeys(unknown, np.zeros(len(sums.bins))))
        errors = await self._errors(sums.by_group, found)
        return totals, tenths, errors

    async def _of_the_order(self, counting: Tallies, bins: Shared) -> Totals:
        binary = self.settings.family.binary
        return await self._logs(await counting.of_the_order(bins)) if binary else {}

    async def test(self, fits: Sequence[Linear | None]) -> Assessment | None:
        """A gets the figures, beside those of its own model."""
        if not self.has_enough:
            return None
        session, held_out = self.session, self.held_out
        session.post.meter.enter("predict", f"testing on {len(self.people):,} rows")
        # 17. Test
        margins = await self.scorer.margins(self.widths, fits)
        known = await to_thread(held_out.for_the_figures) if held_out else None
        session.post.watch("known", known)
        counting = self._tallies(known)
        session.post.watch("groups", counting.groups)
        sums = await counting.sums(margins, min(DECILES, self._count // PEOPLE_A_RUN))
        # Each is a long chain of short messages.
        (totals, tenths, errors), ordered, spread = await session.together(
            self._with_errors(sums),
            self._of_the_order(counting, sums.bins),
            self._spread(sums.bins),
        )
        if not held_out or errors is None or tenths is None or spread is None:
            return None
        found = Figures(held_out, totals | ordered)
        return await to_thread(found.assessment, errors, tenths, spread)

    async def choose(self, every: Sequence[Linear | None]) -> tuple[int, list[float | None]]:
        """A gets the place of the λ with the least loss, and each loss unless the rows are few."""
        session, count, losses = self.session, len(self.settings.strengths), []
        session.post.meter.enter("predict", f"choosing lambda on {len(self.people):,} rows")
        known, factor = self.held_out.for_the_loss() if self.held_out else (None, 1)
        for place in range(count):
            margins = await self.scorer.margins(self.widths, every[place::count])
            losses.append((await self._tallies(known).loss(margins)).reshape(1))
        each = session.concatenate(losses)
        least = await tallies.first_largest(session, -each)
        places = await session.select(least, session.constant(np.arange(count, dtype=float)))
        choice = await session.open(places.sum(), session.hub, CHOSEN.name)
        shown, opened = np.array(self.held_out is not None and self.held_out.weights.any()), None
        if self.has_enough:
            kept = await session.multiply(each, await given(session, 1.0 * shown, (), 1, 0))
            opened = await self._opened(kept, figures.LOG_STEP)
        found = [None] * count if opened is None or not shown else (factor * opened).tolist()
        return int(choice or 0), found
