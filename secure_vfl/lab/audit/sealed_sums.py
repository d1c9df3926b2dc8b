"""Attacks on sums that sealed shows the label party: the test's, and two trainings' gradients."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.models.families import Family
from secure_vfl.protocols.sealed import judging, leaks, tallies
from secure_vfl.protocols.sealed.figures import LOG_STEP
from secure_vfl.protocols.sealed.prediction import unit
from secure_vfl.protocols.sealed.prepare import first_residuals
from secure_vfl.protocols.sealed.ranges import Ranges
from secure_vfl.protocols.sealed.tallies import BINS, GROUPS, STEP_BITS, Known
from secure_vfl.tables.features.target import Target

LEVELS, MOST_TRIALS, TRIED_ROWS = 16, 3000, 3_000_000
NEAR = 0.25  # In standard deviations.


def _histogram(z: Floats, sides: Floats, groups: Rows) -> Floats:
    """By group, bin and side."""
    places = np.rint(np.ldexp(z, STEP_BITS)).clip(-BINS // 2, BINS // 2 - 1) + BINS // 2
    cells = (groups * BINS + places).astype(np.int64)
    each = [np.bincount(cells, side, GROUPS * BINS) for side in sides.T]
    return np.stack(each, -1, dtype=float).reshape(GROUPS, BINS, 2)


def sums_in_the_clear(z: Floats, known: Known, family: Family, runs: int) -> tuple[Floats, ...]:
    """What `Tallies.sums` holds, for one fit: the sums by group, the others, and the plots'."""
    groups, sides, y = np.arange(len(z)) % GROUPS, known.sides[:, 0], known.labels[:, 0]
    by_group = _histogram(z, sides, groups)
    reached = (bins := by_group.sum(0)).cumsum(0)
    mass, ends = np.append(0, reached.sum(1)), (np.arange(runs) + 1) / runs
    plotted = tallies.predictions_of_bins(family) * bins.sum(1), bins[:, 0]
    tenths = np.column_stack([np.interp(ends, mass, np.append(0, x.cumsum())) for x in plotted])
    if not family.binary:
        squares = np.bincount(groups, known.weights[:, 0] * (z - y) ** 2)
        return np.asarray(squares[:, None], float), np.empty(0), tenths
    below, higher = reached - bins / 2, reached[-1] - reached + bins
    others = np.column_stack([reached[-1, 1] - below[:, 1], below[:, 0]]) / 2
    tables = tallies.LOSSES, tallies.SQUARES, others
    flagged = [np.bincount(groups, (z > known.shifts[:, 0]) * side) for side in sides.T]
    means = np.column_stack([*(np.tensordot(by_group, table) for table in tables), *flagged])
    gap = np.abs(reached[:, 0] - reached[-1, 0] * mass[1:]).max()
    precisions = bins[:, 0] @ (higher[:, 0] / np.maximum(higher.sum(1), 1e-12))
    return means, np.array([gap, precisions]), tenths


def _as_opened(z: Floats, family: Family, held: dict[str, list[Any]], runs: int) -> Floats:
    (known,), (steps,), ((gradient, rest),) = (held[x] for x in ("known", "steps", "pulls"))
    by_group, whole, tenths = sums_in_the_clear(z, known, family, runs)
    totals = by_group.sum(0)
    if family.binary:
        totals, tenths = totals[:-2], np.vstack([tenths, totals[-2:]])
    logs = np.log(np.append(totals, whole) + 2.0**-tallies.SUM_BITS)
    squares = np.sum(((pulls := by_group @ gradient + rest) - pulls.mean(0)) ** 2, axis=0)
    spreads = np.log(squares * (GROUPS / 2**judging.CENTRING_BITS) ** 2 + 4.0**-judging.PULL_BITS)
    rounded = (
        step * np.rint(x / step) for x, step in [(logs, LOG_STEP), (spreads, judging.VARIANCE_STEP)]
    )
    return np.concatenate([*rounded, np.rint(tenths * steps[0]).ravel()])


def parts_from_figures(seen: Recording) -> Iterator[Finding]:
    """It tries many ways to deal the partners' parts to the test rows, and works out for each all
    that would have been opened. Regression then says what the real values make likelier.

    It is granted its own coefficients, and the values of those parts but not whose they are.
    """
    me, family = seen.job.roster.label_party, seen.job.settings.family
    if not (seen.partners and "pulls" in (held := seen.views[me].held)):
        return
    step, rng = unit(seen.job.settings), np.random.default_rng(0)
    parts = {name: x.part.margins(x.local.rows.test) for name, x in seen.run.parties.items()}
    parts = {name: x if name == me else step * np.rint(x / step) for name, x in parts.items()}
    ours, theirs = (sum(parts[x] for x in side) for side in (seen.label_side, seen.partners))
    levels = np.quantile(theirs, (np.arange(LEVELS) + 0.5) / LEVELS, method="inverted_cdf")
    y, totals = held["known"][0].labels, np.add.outer(ours, levels)
    spread = 1 if family.binary else 2 * np.mean((ours + theirs - y[:, 0]) ** 2) + 1e-9
    chances = np.exp(-((losses := family.loss(y, totals)) - losses.min(1, keepdims=True)) / spread)
    chances /= chances.sum(1, keepdims=True)
    opened = held[f"opened {leaks.TEST_FIGURES.name}"]
    (tenths,), high = (x for x in opened if x.ndim == 3), levels > np.mean(theirs)
    real = np.concatenate([*(x for x in opened if x.ndim == 1), tenths.ravel()])
    edges, count = chances.cumsum(1)[:, :-1], int(np.clip(TRIED_ROWS / len(y), 200, MOST_TRIALS))
    runs = tenths.shape[1] - family.binary  # Then come the hits and the alarms.
    dealt = np.array([(rng.random((len(y), 1)) > edges).sum(1) for _ in range(count)], np.int8)
    tried = np.array([_as_opened(ours + levels[x], family, held, runs) for x in dealt])
    scale, prior = np.maximum(tried.std(0), 1e-9), chances @ high
    tried, real = ((x - tried.mean(0)) / scale for x in (tried, real))
    weights = tried @ np.linalg.solve(
        tried.T @ tried + 1e-3 * count * np.eye(len(real)), real.clip(-5, 5)
    )
    guess = prior + weights @ (high[dealt] - prior)
    value, unaided = (
        float(((x > 0.5) == (theirs > np.mean(theirs))).mean()) for x in (guess, prior)
    )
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
        if (rows := after.split()[0])[-1] == len(after.tables[after.job.roster.label_party]) - 1
        and len(rows) == len(before.split()[0]) + 1
    ]
    if tries and runs[0].partners:
        me, target = runs[0].job.roster.label_party, "the added person's value, from two gradients"
        yield Finding(me, target, "value_from_retraining", float(np.mean(tries)), 0)
