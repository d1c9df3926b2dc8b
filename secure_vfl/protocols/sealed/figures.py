"""What the label party makes of the sums that a test on shares opens: figures, intervals, plots."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.models import comparison
from secure_vfl.models.comparison import Decile, Difference
from secure_vfl.models.families import Family
from secure_vfl.models.families.logistic import LOGISTIC, sigmoid
from secure_vfl.models.families.poisson import POISSON
from secure_vfl.models.families.ridge import RIDGE
from secure_vfl.models.metrics import Metrics
from secure_vfl.models.scorecard import Gain, gains
from secure_vfl.protocols.assessment import Assessment, by_target
from secure_vfl.protocols.sealed.held_out import HeldOut
from secure_vfl.protocols.sealed.tallies import COUNTED, GROUPS, binned_rows
from secure_vfl.tables.features.stability import profile_at_deciles
from secure_vfl.workers import in_threads

LOG_STEP = 2.0**-10  # To which the logarithm of a sum is rounded.
LEAST_SUM, NUDGE = 2.0**-20, 1e-5
_UNBOUNDED = "log_loss", "brier", "rmse", "deviance"  # Rounding may take the others above one.

Totals: TypeAlias = dict[str, Floats]


def usual(family: Family) -> Family:
    """The one of ours with the same loss. Another's own metrics would need each row's score."""
    return LOGISTIC if family.binary else POISSON if family.counts else RIDGE


def with_intervals(settings: Settings) -> list[str]:
    if not settings.family.binary:
        return ["deviance", "d2", "rmse"] if settings.family.counts else ["rmse", "r2"]
    names = ["auc", "f1", "balanced_accuracy", "log_loss", "brier", "precision", "recall"]
    return [*names, "accuracy"] if settings.classes else names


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
class Figures:
    rows: HeldOut
    opened: Totals

    @property
    def _names(self) -> list[str]:
        return with_intervals(self.rows.settings)

    @cached_property
    def _ours(self) -> Totals:
        """The sums that it knows itself, by group."""
        y, w = self.rows.y, self.rows.weights[:, None]
        terms = {"weight": w, "labels": w * y}
        if not self.rows.labels.classes:
            terms |= {"label squares": w * y**2, "entropy": w * scipy.special.xlogy(y, np.abs(y))}
        in_group = self.rows.people % GROUPS == np.arange(GROUPS)[:, None]
        return {name: in_group @ values for name, values in terms.items()}

    @cached_property
    def _totals(self) -> Totals:
        return self.opened | {name: sums.sum(0) for name, sums in self._ours.items()}

    @cached_property
    def _factors(self) -> Floats:
        """By which the weights of the losses, and of the squares, were scaled to sum to one."""
        return np.asarray(self.rows.weights @ self.rows.scales ** [1, 2])

    def _of_numbers(self, sums: Totals) -> dict[str, float]:
        weight, mean = sums["weight"], sums["labels"] / sums["weight"]
        squares = self._factors[1] * sums["squares"] / weight
        rmse = self.rows.target.scale * _mean(np.sqrt(squares))
        if not self.rows.settings.family.counts:
            spread = sums["label squares"] / weight - mean**2
            return {"rmse": rmse, "r2": _mean(1 - squares / spread)}
        loss = self._factors[0] * sums["losses"]
        explained = 1 - loss / (sums["entropy"] - sums["labels"] * np.log(mean))
        return {"deviance": _mean(2 * loss / weight), "d2": _mean(explained), "rmse": rmse}

    def _metrics(self, sums: Totals) -> dict[str, float]:
        """What is undefined is NaN."""
        with np.errstate(all="ignore"):
            return _of_classes(sums) if self.rows.labels.classes else self._of_numbers(sums)

    def _slopes(self, direction: Totals) -> Floats:
        """Of the metrics that have intervals."""
        moved = {name: self._totals[name] + NUDGE * step for name, step in direction.items()}
        there, here = self._metrics(self._totals | moved), self._metrics(self._totals)
        return np.array([(there[name] - here[name]) / NUDGE for name in self._names])

    def _baseline(self, nudged: int = -1) -> Metrics:
        """With one group a little heavier."""
        rows, kept = self.rows, np.flatnonzero(self.rows.weights)
        weights = rows.weights * (1 + NUDGE * (rows.people % GROUPS == nudged))
        labels, scores = rows.labels.values[kept], rows.target.scores(rows.alone[kept])
        return usual(rows.settings.family).measure(
            labels, scores, weights[kept], rows.labels.threshold
        )

    def pulls(self, names: list[str]) -> tuple[Floats, Floats, Floats]:
        """How far each group moves each difference is `sums @ gradient + rest`, in these `sizes`.

        That is the jackknife to first order. `names` are those of the sums by group.
        """
        most = {name: self.opened[name] + LEAST_SUM for name in names}
        gradient = np.array(
            [
                # Without a group, the whole of each of its pairs goes.
                self._slopes({name: size * unit}) / size * (2 if name == "discordant" else 1)
                for name, sizes in most.items()
                for size, unit in zip(sizes, np.eye(len(sizes)), strict=True)
            ]
        )
        found = in_threads(self._baseline, [(group,) for group in range(-1, GROUPS)])
        here, *there = np.array([[x[name] for name in self._names] for x in found], float)
        by_group = ({name: x[group] for name, x in self._ours.items()} for group in range(GROUPS))
        rest = np.array([*map(self._slopes, by_group)]) - (there - here) / NUDGE
        # A count in whole people may be half of one short.
        short = np.concatenate(
            [x + (name in COUNTED) * self.rows.person for name, x in most.items()]
        )
        sizes = short @ np.abs(gradient) + np.abs(rest).max(0)
        with np.errstate(all="ignore"):
            return np.nan_to_num(gradient / sizes), np.nan_to_num(rest / sizes), sizes

    def _plots(
        self, tenths: Floats
    ) -> tuple[list[tuple[list[Decile], list[Decile]]], list[tuple[Floats, Floats]]]:
        rows, family, runs = self.rows, usual(self.rows.settings.family), tenths.shape[1]
        means = rows.units[0] + rows.units[1] * runs * np.diff(tenths, axis=1, prepend=0)
        means = means.clip(0, 1) if family.binary else means
        count = round(np.count_nonzero(rows.weights[binned_rows(family, len(rows.y))]) / runs)
        kept, deciles, curves = np.flatnonzero(rows.weights), [], []
        predicted = family.predictions(rows.target.scores(rows.alone[kept]))
        for each, pair in zip(means, by_target(rows.labels.take(kept), predicted), strict=True):
            joint = [Decile(rows=count, predicted=x, observed=y) for x, y in each.tolist()]
            deciles.append((joint, comparison.calibration(*pair, rows.weights[kept])))
            if family.binary:
                counted = np.column_stack([1 - each[::-1, 1], each[::-1, 1]]).cumsum(0)
                ours = comparison.roc_curve(*pair, rows.weights[kept])
                curves.append((comparison.rates(np.vstack([[0, 0], counted])), ours))
        return deciles, curves

    def _gains(self, groups: list[Decile], scores: Floats, shares: Floats) -> list[Gain]:
        """At the ends of the plots' runs."""
        rows = np.arange(1.0, len(groups) + 1)
        cut_offs = sigmoid(np.interp(1 - rows[:-1] / len(groups), shares, scores))
        return gains([*cut_offs, 0], rows, np.cumsum([x["observed"] for x in groups[::-1]]))

    def assessment(self, errors: Floats, tenths: Floats, spread: Floats) -> Assessment:
        """`errors` are the standard ones of the differences."""
        baseline, found = self._baseline(), self._metrics(self._totals)
        logs = (self._slopes({name: x}) for name, x in self.opened.items() if name not in COUNTED)
        reaches = comparison.STUDENTS_T * errors + LOG_STEP / 2 * sum(map(np.abs, logs))
        reach = dict(zip(self._names, reaches.tolist(), strict=True))
        joint: Metrics = {}
        differences: dict[str, Difference] = {}
        for name, theirs in baseline.items():
            value = found[name] if name in _UNBOUNDED else min(found[name], 1)
            if theirs is None and not self.rows.labels.classes:  # The labels are all equal.
                value = np.nan
            joint[name] = None if np.isnan(value) else value
            change = value - (np.nan if theirs is None else theirs)
            differences[name] = comparison.interval(change, reach.get(name, np.nan))
        plots, each = self._plots(tenths), [*map(self.rows.distribution, spread)]
        profiles = [profile_at_deciles(*x, int(1 / self.rows.person)) for x in each]
        found_above = (
            self._gains(plots[0][0][0], *each[0]) if len(self.rows.labels.classes) == 2 else []
        )
        return Assessment(
            self.rows.labels.classes, (joint, baseline), differences, *plots, profiles, found_above
        )
