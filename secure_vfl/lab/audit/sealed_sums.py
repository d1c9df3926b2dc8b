"""Attacks on sums that sealed shows the label party: the test's, and two trainings' gradients."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.models.families import Family
from secure_vfl.models.families.logistic import sigmoid
from secure_vfl.mpc.curves import CEILING
from secure_vfl.protocols.sealed import judging, leaks, tallies
from secure_vfl.protocols.sealed.figures import LOG_STEP, usual
from secure_vfl.protocols.sealed.prediction import unit
from secure_vfl.protocols.sealed.prepare import first_residuals
from secure_vfl.protocols.sealed.ranges import Ranges
from secure_vfl.protocols.sealed.tallies import BINS, GROUPS, STEP_BITS, Known
from secure_vfl.tables.features.target import Target

LEVELS, MOST_TRIALS, TRIED_ROWS = 16, 3000, 3_000_000
NEAR = 0.25  # In standard deviations.


def _histogram(z: Floats, sides: Floats, groups: Rows) -> Floats:
    """By group, class, bin and side."""
    classes = z.shape[1]
    cells = (np.add.outer(groups * classes, np.arange(classes)) * BINS + _places(z)).ravel()
    each = [np.bincount(cells, side, GROUPS * classes * BINS) for side in sides.reshape(-1, 2).T]
    return np.stack(each, -1, dtype=float).reshape(GROUPS, classes, BINS, 2)


def _places(z: Floats) -> Rows:
    places = np.rint(np.ldexp(z, STEP_BITS)).clip(-BINS // 2, BINS // 2 - 1) + BINS // 2
    return np.asarray(places, np.int64)


class InTheClear(NamedTuple):
    """What the test on shares opens, for any margins of the test rows with a column a class."""

    family: Family
    known: Known
    groups: Rows
    steps: Floats
    pulls: tuple[Floats, Floats]

    def _by_group(self, terms: Floats) -> Floats:
        return np.column_stack([np.bincount(self.groups, own, GROUPS) for own in terms.T])

    def _of_numbers(self, z: Floats) -> Floats:
        y, weights = self.known.labels, self.known.weights
        if not self.family.counts:
            return self._by_group(weights[:, :1] * (z - y) ** 2)
        z = np.minimum(z - self.known.shifts, CEILING)
        return self._by_group(weights * np.hstack([self.family.loss(y, z), (np.exp(z) - y) ** 2]))

    def _of_classes(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """The sums by group, the others, and the margins that are plotted."""
        known, by_group = self.known, _histogram(z, self.known.sides, self.groups)
        reached = (bins := by_group.sum(0)).cumsum(1)
        below, higher = reached - bins / 2, reached[:, -1:] - reached + bins
        others = np.stack([reached[:, -1:, 1] - below[..., 1], below[..., 0]], -1) / 2
        binned = tallies.CENTRES[_places(z)]
        if z.shape[1] == 1:
            losses, misses = self.family.loss(known.labels, z), sigmoid(binned) - known.labels
            chosen, plotted = z > known.shifts, z
        else:
            scaled = self.family.predictions(binned)
            losses, misses = -known.labels * np.log(scaled), scaled - known.labels
            chosen = z.argmax(1)[:, None] == np.arange(z.shape[1])
            plotted = 2 * np.log(scaled) + tallies.CENTRES[-1]
        means = known.weights[:, :1] * np.column_stack([losses.sum(1), (misses**2).sum(1)])
        flagged = [self._by_group(chosen * known.sides[..., side]) for side in (0, 1)]
        sums = [self._by_group(means), (by_group * others).sum((2, 3)), *flagged]
        gaps = np.abs(reached[..., 0] - reached[:, -1:, 0] * reached.sum(2)).max(1)
        precisions = (bins[..., 0] * higher[..., 0] / np.maximum(higher.sum(2), 1e-12)).sum(1)
        return np.hstack(sums), np.append(gaps, precisions), plotted

    def _tenths(self, z: Floats) -> Floats:
        bins = _histogram(z, self.known.sides, self.groups).sum(0)
        runs, found = self.steps.shape[1] - self.family.binary, []  # Then come hits and alarms.
        predictions, ends = tallies.predictions_of_bins(self.family, len(bins)), np.arange(runs) + 1
        for own in bins:
            mass = np.append(0, own.sum(1).cumsum())
            sums = (np.append(0, x.cumsum()) for x in (predictions * own.sum(1), own[:, 0]))
            found.append(np.column_stack([np.interp(ends / runs, mass, x) for x in sums]))
        return np.array(found)

    def opened(self, z: Floats) -> Floats:
        """In the order of `really_opened`."""
        if self.family.binary:
            by_group, of_the_order, plotted = self._of_classes(z)
            totals, counted = np.split(by_group.sum(0), [-2 * z.shape[1]])
            totals = np.append(totals, of_the_order)
            tenths = np.concatenate([self._tenths(plotted), counted.reshape(2, 1, -1).T], 1)
        else:
            by_group = self._of_numbers(z)
            totals, tenths = by_group.sum(0), self._tenths(z - self.known.centre)
        pulls = by_group @ self.pulls[0] + self.pulls[1]
        squares = np.sum((pulls - pulls.mean(0)) ** 2, axis=0)
        squares *= (GROUPS / 2**judging.CENTRING_BITS) ** 2
        logs = (
            step * np.rint(np.log(x) / step)
            for x, step in [
                (totals + 2.0**-tallies.SUM_BITS, LOG_STEP),
                (squares + 4.0**-judging.PULL_BITS, judging.VARIANCE_STEP),
            ]
        )
        return np.concatenate([*logs, np.rint(tenths * self.steps).ravel()])


def really_opened(seen: Recording) -> tuple[InTheClear, Floats]:
    held, family = seen.views[seen.job.roster.label_party].held, usual(seen.job.settings.family)
    known, groups, steps, pulls = (held[x][0] for x in ("known", "groups", "steps", "pulls"))
    logs = held[f"logarithms to {LOG_STEP}"][-1 - family.binary :]  # After any that chose λ.
    logs += held[f"logarithms to {judging.VARIANCE_STEP}"]
    (tenths,) = (x for x in held[f"opened {leaks.TEST_FIGURES.name}"] if x.ndim == 3)
    return InTheClear(family, known, groups, steps, pulls), np.concatenate([*logs, tenths.ravel()])


def margins_by_side(seen: Recording) -> tuple[Floats, Floats]:
    """The label party's and the partners' parts of the test rows' margins, by class."""
    me, step, parts = seen.job.roster.label_party, unit(seen.job.settings), {}
    for name, result in seen.run.parties.items():
        own = result.part.margins(test := result.local.rows.test).reshape(len(test), -1)
        parts[name] = own if name == me else step * np.rint(own / step)
    ours, theirs = (
        np.sum([parts[x] for x in side], 0) for side in (seen.label_side, seen.partners)
    )
    return ours, theirs


def parts_from_figures(seen: Recording) -> Iterator[Finding]:
    """It tries many ways to deal the partners' parts to the test rows, and works out for each all
    that would have been opened. Regression then says what the real values make likelier.

    It is granted its own coefficients, and the values of those parts but not whose they are. Of
    several classes it seeks the parts that vary most, and is granted the others.
    """
    me, rng = seen.job.roster.label_party, np.random.default_rng(0)
    if not (seen.partners and "pulls" in seen.views[me].held):
        return
    (clear, real), (ours, theirs) = really_opened(seen), margins_by_side(seen)
    family, sought = clear.family, np.arange(theirs.shape[1]) == theirs.std(0).argmax()
    granted, (truth,) = ours + theirs * ~sought, theirs.T[sought]
    levels = np.quantile(truth, (np.arange(LEVELS) + 0.5) / LEVELS, method="inverted_cdf")
    y, totals = clear.known.labels[:, sought], granted[:, sought] + levels
    y = y * np.exp(clear.known.shifts) if family.counts else y
    spread = 1 if family.binary or family.counts else 2 * np.mean((ours + theirs - y) ** 2) + 1e-9
    chances = np.exp(-((losses := family.loss(y, totals)) - losses.min(1, keepdims=True)) / spread)
    chances /= chances.sum(1, keepdims=True)
    edges, high = chances.cumsum(1)[:, :-1], levels > truth.mean()
    count = int(np.clip(TRIED_ROWS / theirs.size, 200, MOST_TRIALS))
    dealt = np.array([(rng.random((len(y), 1)) > edges).sum(1) for _ in range(count)], np.int8)
    tried = np.array([clear.opened(granted + np.outer(levels[x], sought)) for x in dealt])
    scale, prior = np.maximum(tried.std(0), 1e-9), chances @ high
    tried, real = ((x - tried.mean(0)) / scale for x in (tried, real))
    weights = tried @ np.linalg.solve(
        tried.T @ tried + 1e-3 * count * np.eye(len(real)), real.clip(-5, 5)
    )
    guess = prior + weights @ (high[dealt] - prior)
    value, unaided = (float(((x > 0.5) == (truth > truth.mean())).mean()) for x in (guess, prior))
    target = "which test rows have a high part at the partners, from all the test figures"
    yield Finding(me, target, "parts_from_figures", max(value, unaided), unaided)


def _first_gradient(seen: Recording) -> float:
    """The length of that on all rows. Its own columns add nothing, since it has fitted them."""
    held = seen.views[seen.job.roster.label_party].held
    first, *_ = (
        held.get(f"opened {leaks.ANCHOR.name}") or held[f"opened {leaks.ROTATED_GRADIENTS.name}"]
    )
    return float(np.linalg.norm(first[: seen.run.result.sizes.columns]))


def _decoded(before: Recording, after: Recording) -> bool:
    """For the added row's residual r and standardised value u, G grows by r·u - G·(u² - 1)/2n."""
    sizes, roster = after.run.result.sizes, after.job.roster
    *partners, ours = (after.views[name].held["prepared"][0] for name in roster.order)
    r = first_residuals(ours, Ranges.of(sizes, after.job.settings.family), None)[: sizes.rows]
    # A number's residuals are in standard deviations, which the added label changes.
    then, now = (cast(Target, x.local[roster.label_party].target).scale for x in (before, after))
    length, grown = _first_gradient(before) * then / now, _first_gradient(after)
    bend = length / (2 * sizes.rows)
    roots = [u.real for u in np.roots([-bend, r[-1], bend + length - grown]) if not u.imag]
    x = np.hstack([party.x @ party.basis for party in partners])
    direction = x.T @ r / (np.linalg.norm(x.T @ r) or 1)
    return bool(abs(min(roots, key=abs, default=np.inf) - x[-1] @ direction) < NEAR)


def value_from_retraining(runs: Sequence[Recording]) -> Iterator[Finding]:
    """Each run has one row more than the one before."""
    tries = [
        _decoded(before, after)
        for before, after in pairwise(runs)
        if (rows := after.partition.train)[-1]
        == len(after.tables[after.job.roster.label_party]) - 1
        and len(rows) == len(before.partition.train) + 1
    ]
    if tries and runs[0].partners:
        me, target = runs[0].job.roster.label_party, "the added person's value, from two gradients"
        yield Finding(me, target, "value_from_retraining", float(np.mean(tries)), 0)
