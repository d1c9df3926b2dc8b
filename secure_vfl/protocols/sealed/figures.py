"""The label party's side of a test on shares: what it puts in, and what it makes of the sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np
import scipy

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.models import comparison
from secure_vfl.models.comparison import Decile, Difference
from secure_vfl.models.families import Family
from secure_vfl.models.families.logistic import LOGISTIC
from secure_vfl.models.families.poisson import POISSON
from secure_vfl.models.families.ridge import RIDGE
from secure_vfl.models.metrics import EVEN_ODDS, Metrics
from secure_vfl.protocols.assessment import Assessment, by_target
from secure_vfl.protocols.sealed import tallies
from secure_vfl.protocols.sealed.tallies import CENTRES, GROUPS, WEIGHT_BITS, Known
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table
from secure_vfl.workers import in_threads

FEWEST_PEOPLE, FEWEST_OF_A_CLASS = 100, 10
"""With fewer, a sum is too much about each of them."""
TOO_FEW = (
    f"the model has no test figures: they take {FEWEST_PEOPLE} people, with {FEWEST_OF_A_CLASS} in "
    "each of two classes and no weight that outweighs most others, or they would tell of single "
    "ones; raise ⟨test_fraction⟩, or agree on ⟨open_test_scores⟩"
)
LOG_STEP = 2.0**-10  # To which the logarithm of each sum is rounded.
MOST_SCALE = 2.0**28
LEAST_SUM, NUDGE = 2.0**-20, 1e-5

Totals: TypeAlias = dict[str, Floats]


def usual(family: Family) -> Family:
    """The one of ours with the same loss. Another's own metrics would need each row's score."""
    return LOGISTIC if family.binary else POISSON if family.counts else RIDGE


def with_intervals(settings: Settings) -> list[str]:
    if not settings.family.binary:
        return ["deviance", "d2", "rmse"] if settings.family.counts else ["rmse", "r2"]
    names = ["auc", "f1", "balanced_accuracy", "log_loss", "brier", "precision", "recall"]
    return [*names, "accuracy"] if settings.classes else names


def _summing_to_one(weights: Floats) -> Floats:
    """Along the first axis, in whole units. Zeros stay zeros."""
    running = weights.cumsum(0)
    running = np.rint(np.ldexp(running / np.where(running[-1], running[-1], 1), WEIGHT_BITS))
    return np.asarray(np.ldexp(np.diff(running, axis=0, prepend=0), -WEIGHT_BITS))


def _mean(values: Floats) -> float:
    """Over the classes for which it is defined."""
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan


def _of_classes(sums: Totals) -> dict[str, float]:
    weight, positives, hits, alarms = (sums[x] for x in ("weight", "labels", "hits", "alarms"))
    pairs, recall = positives * (weight - positives), _mean(hits / positives)
    spared = _mean(1 - alarms / (weight - positives))
    return {
        "auc": _mean(1 - sums["discordant"] / pairs),
        "f1": _mean(2 * hits / (positives + hits + alarms)),
        "balanced_accuracy": recall if len(hits) > 1 else (recall + spared) / 2,
        "log_loss": _mean(sums["losses"] / weight),
        "ks": _mean(sums["gap"] / pairs),
        "brier": _mean(sums["brier"] / weight),
        "average_precision": _mean(sums["precisions"] / positives),
        "precision": _mean(hits / (hits + alarms)),
        "recall": recall,
        "accuracy": _mean(hits.sum() / weight),
    }


@dataclass(frozen=True)
class HeldOut:
    """The label party's rows, with their people's `groups`."""

    data: LocalData
    settings: Settings
    table: Table
    groups: Rows

    @property
    def _labels(self) -> Labels:
        return cast(Labels, self.table.labels)

    @property
    def _target(self) -> Target:
        return cast(Target, self.data.target)

    @cached_property
    def _y(self) -> Floats:
        """As the loss takes them, with a column for each class."""
        y = self._target.for_the_loss(self._labels)[:, None]
        if self.settings.classes:
            return np.asarray(1.0 * (y == np.arange(self.settings.classes)))
        return (
            y
            if self.settings.family.counts
            else y.clip(-tallies.LARGEST_LABEL, tallies.LARGEST_LABEL)
        )

    def _people_in(self, weights: Floats) -> float:
        """As many as would give a mean the same variance, if they all weighed the same."""
        each = weights if self.table.people is None else np.bincount(self.table.people, weights)
        return float(each.sum() ** 2 / (each @ each or 1)) + 1e-6

    @cached_property
    def weights(self) -> Floats:
        """A class of too few people has none. Nor has anyone, if too little is then left."""
        given, labels = self._labels.weights, self._labels.values
        weights = np.ones(len(labels)) if given is None else given / given.max()
        if classes := range(len(self._labels.classes)):
            sizes = np.array([self._people_in(weights * (labels == k)) for k in classes])
            common = sizes >= FEWEST_OF_A_CLASS
            weights = weights * (common[labels.astype(np.int64)] & (common.sum() > 1))
        return _summing_to_one(weights * (self._people_in(weights) >= FEWEST_PEOPLE / 2))

    @cached_property
    def _scales(self) -> Floats:
        """For counts, as in training; but the exposure alone may be far off for a new row."""
        y, offsets = self._y, self.table.offsets
        if not self.settings.family.counts:
            return np.ones_like(y)
        exposure = np.ones_like(y) if offsets is None else np.exp(offsets)[:, None]
        return np.asarray(np.maximum(y, exposure * self._mean_count / exposure.mean()))

    @cached_property
    def _mean_count(self) -> float:
        return float(cast(Labels, self.data.table.labels).values.mean())

    @property
    def _centre(self) -> float:
        """The bins for counts reach from far below their mean to 3,000 times it."""
        return np.log(self._mean_count) + CENTRES[0] / 2 if self.settings.family.counts else 0.0

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The least label and the way to the greatest, by which each is u between 0 and 1."""
        return (0, 1) if self._labels.classes else (self._y.min(), float(np.ptp(self._y)) or 1)

    def _known(self, weights: Floats) -> Known:
        """`weights` has a column for each class."""
        binned, (least, way) = np.zeros_like(weights), self._range
        rows, scales = tallies.binned_rows(self.settings.family, len(weights)), self._scales
        binned[rows] = _summing_to_one(weights[rows])
        for_it = np.ldexp(
            np.rint(np.ldexp(binned * (self._y - least) / way, WEIGHT_BITS)), -WEIGHT_BITS
        )
        threshold = scipy.special.logit(self._labels.threshold or EVEN_ODDS)
        return Known(
            self._y / scales,
            np.log(scales) + (threshold if self._labels.classes else 0),
            np.stack([for_it, binned - for_it], -1),
            _summing_to_one(weights[:, :1] * scales[:, :1] ** [1, 2]),
            self._centre,
        )

    def for_the_figures(self) -> Known:
        return self._known(np.broadcast_to(self.weights[:, None], self._y.shape))

    def for_the_loss(self) -> tuple[Known, float]:
        """With the objective's weights. The factor takes the shared loss to the family's."""
        labels, columns = self._labels, []
        for place in range(self.settings.targets):
            ours = labels.against_the_rest(place) if self.settings.classes else labels
            weights = self.data.of_target(place).weights(ours)
            columns.append(np.ones(len(self.table)) if weights is None else weights)
        factor = float(np.average(self._scales[:, 0], weights=columns[0]))
        return self._known(np.column_stack(columns)), factor

    @cached_property
    def _ours(self) -> Totals:
        """The sums that it knows itself, by group."""
        y, w = self._y, self.weights[:, None]
        terms = {"weight": w, "labels": w * y}
        if not self._labels.classes:
            terms |= {"label squares": w * y**2, "entropy": w * scipy.special.xlogy(y, np.abs(y))}
        in_group = self.groups == np.arange(GROUPS)[:, None]
        return {name: in_group @ values for name, values in terms.items()}

    def _metrics(self, sums: Totals) -> dict[str, float]:
        """From its own sums and the shared ones. What is undefined is NaN."""
        with np.errstate(all="ignore"):
            if self._labels.classes:
                return _of_classes(sums)
            weight, mean = sums["weight"], sums["labels"] / sums["weight"]
            first, second = self.weights @ self._scales ** [1, 2]
            squares = second * sums["squares"] / weight
            rmse = self._target.scale * _mean(np.sqrt(squares))
            if not self.settings.family.counts:
                spread = sums["label squares"] / weight - mean**2
                return {"rmse": rmse, "r2": _mean(1 - squares / spread)}
            loss, constants = (
                first * sums["losses"],
                sums["entropy"] - sums["labels"] * np.log(mean),
            )
            return {
                "deviance": _mean(2 * loss / weight),
                "d2": _mean(1 - loss / constants),
                "rmse": rmse,
            }

    def _totals(self, opened: Totals) -> Totals:
        return opened | {name: sums.sum(0) for name, sums in self._ours.items()}

    def _slopes(self, totals: Totals, direction: Totals) -> Floats:
        """Of the metrics that have intervals."""
        moved = totals | {name: totals[name] + NUDGE * step for name, step in direction.items()}
        there, here = self._metrics(moved), self._metrics(totals)
        names = with_intervals(self.settings)
        return np.array([(there[name] - here[name]) / NUDGE for name in names])

    def _gradient(self, opened: Totals, names: list[str]) -> Floats:
        """With a row for each entry of these sums."""
        rows = [
            self._slopes(self._totals(opened), {name: size * unit}) / size
            for name in names
            for size, unit in zip(opened[name] + LEAST_SUM, np.eye(len(opened[name])), strict=True)
        ]
        return np.array(rows)

    def _measured(self, margins: Floats, weights: Floats) -> Metrics:
        scores, labels = self._target.scores(margins), self._labels
        return usual(self.settings.family).measure(labels.values, scores, weights, labels.threshold)

    def pulls(
        self, opened: Totals, names: list[str], alone: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """How far each group moves each difference is `sums @ gradient + rest`, in these `sizes`.

        That is the jackknife to first order. `alone` has its own model's margins.
        """
        figures, totals = with_intervals(self.settings), self._totals(opened)
        gradient = self._gradient(opened, names)
        # Without a group, the whole of each of its pairs goes.
        twice = np.concatenate([np.full(len(opened[x]), x == "discordant") for x in names])
        gradient[twice] *= 2

        def its_own(group: int) -> Floats:
            found = self._measured(alone, self.weights * (1 + NUDGE * (self.groups == group)))
            return np.array([found[name] for name in figures], float)

        here, *there = in_threads(its_own, [(group,) for group in range(-1, GROUPS)])
        by_group = ({name: x[group] for name, x in self._ours.items()} for group in range(GROUPS))
        rest = np.array([self._slopes(totals, x) for x in by_group]) - (there - here) / NUDGE
        most = np.concatenate([opened[name] + LEAST_SUM for name in names])
        sizes = most @ np.abs(gradient) + np.abs(rest).max(0)
        with np.errstate(all="ignore"):
            return np.nan_to_num(gradient / sizes), np.nan_to_num(rest / sizes), sizes

    @property
    def _units(self) -> tuple[Floats, Floats]:
        """The offsets and the factors that take a bin's prediction, and u, to the label's units."""
        (least, way), family, target = self._range, self.settings.family, self._target
        if family.binary:
            return np.zeros(2), np.ones(2)
        if family.counts:
            return np.array([0, least]), np.array([np.exp(self._centre - CENTRES[0]), way])
        offsets, factors = np.array([CENTRES[0], least]), np.array([-2 * CENTRES[0], way])
        return target.mean + target.scale * offsets, target.scale * factors

    def steps(self, runs: int) -> Floats:
        """By class, how many steps the sums for the plots are to have in one."""
        rows = np.flatnonzero(self.weights[tallies.binned_rows(self.settings.family, len(self._y))])
        scale = self._target.margin_units[1]
        deviations = scale * np.sqrt(self.weights @ (self._y - self.weights @ self._y) ** 2)
        errors = np.outer(deviations, 1 / self._units[1]) / np.sqrt(max(len(rows), 1) * runs)
        # They are a part of a run's standard error, and count the positives only in twos.
        steps = errors / [16, 4]
        if self._labels.classes:
            steps[:, 1] = steps[:, 1].clip(min=2 * self.weights @ self.weights)
        return np.asarray(np.rint(1 / steps.clip(1 / MOST_SCALE, 1)))

    def _plots(
        self, tenths: Floats, alone: Floats
    ) -> tuple[list[tuple[list[Decile], list[Decile]]], list[tuple[Floats, Floats]]]:
        family, runs = usual(self.settings.family), tenths.shape[1]
        means = self._units[0] + self._units[1] * runs * np.diff(tenths, axis=1, prepend=0)
        means = means.clip(0, 1) if family.binary else means
        rows = round(len(self._y[tallies.binned_rows(family, len(self._y))]) / runs)
        kept, deciles, curves = np.flatnonzero(self.weights), [], []
        with np.errstate(over="ignore"):
            predicted = np.nan_to_num(
                family.predictions(self._target.scores(alone[kept])), posinf=1e300
            )
        for each, pair in zip(means, by_target(self._labels.take(kept), predicted), strict=True):
            joint = [Decile(rows=rows, predicted=x, observed=y) for x, y in each.tolist()]
            deciles.append((joint, comparison.calibration(*pair, self.weights[kept])))
            if family.binary:
                counted = np.column_stack([1 - each[::-1, 1], each[::-1, 1]]).cumsum(0)
                ours = comparison.roc_curve(*pair, self.weights[kept])
                curves.append((comparison.rates(np.vstack([[0, 0], counted])), ours))
        return deciles, curves

    def assessment(
        self, opened: Totals, errors: Floats, tenths: Floats, alone: Floats
    ) -> Assessment:
        """`errors` are the standard ones of the differences."""
        baseline, totals = self._measured(alone, self.weights), self._totals(opened)
        found, shares = self._metrics(totals), {"log_loss", "brier", "rmse", "deviance"}
        rounding = sum(np.abs(self._slopes(totals, {name: x})) for name, x in opened.items())
        reaches = comparison.STUDENTS_T * errors + LOG_STEP / 2 * rounding
        reach = dict(zip(with_intervals(self.settings), reaches.tolist(), strict=True))
        joint: Metrics = {}
        differences: dict[str, Difference] = {}
        for name, theirs in baseline.items():
            value = found[name] if name in shares else min(found[name], 1)
            joint[name] = None if np.isnan(value) else value
            change = value - (np.nan if theirs is None else theirs)
            differences[name] = comparison.interval(change, reach.get(name, np.nan))
        plots = self._plots(tenths, alone)
        return Assessment(self._labels.classes, (joint, baseline), differences, *plots)
