"""The label party's side of the rows that are held out: which count, and what it puts in."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import scipy

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import spell
from secure_vfl.models.metrics import EVEN_ODDS
from secure_vfl.models.row_weights import by_person, people_in
from secure_vfl.mpc.curves import CEILING
from secure_vfl.protocols.sealed.tallies import (
    CENTRES,
    LARGEST_LABEL,
    LARGEST_MISS,
    STEP_BITS,
    WEIGHT_BITS,
    Known,
    binned_rows,
)
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table

FEWEST_PEOPLE, FEWEST_OF_A_CLASS = 100, 10
MOST_OF_A_SUM = 0.2  # With one person's term below this share, its reading is off by a deviation.
MOST_SCALE = 2.0**28
PEOPLE_A_QUANTILE, MOST_QUANTILES = 20, 40
_REMEDY = "agree on ⟨open_test_scores⟩"
TOO_FEW = (
    f"the model has no test figures: they take {FEWEST_PEOPLE} people, with {FEWEST_OF_A_CLASS} in "
    "each of two classes and no weight that outweighs most others, or they would tell of single "
    f"ones; raise ⟨test_fraction⟩, or {_REMEDY}"
)


def _in_units(weights: Floats) -> Floats:
    return np.asarray(np.ldexp(np.rint(np.ldexp(weights, WEIGHT_BITS)), -WEIGHT_BITS))


def _summing_to_one(weights: Floats) -> Floats:
    """Along the first axis. Zeros stay zeros."""
    running = weights.cumsum(0)
    return np.diff(_in_units(running / np.where(running[-1], running[-1], 1)), axis=0, prepend=0)


def _dominant(terms: Floats) -> Flags:
    """The largest, until no other is too much of what is left."""
    order = np.argsort(-terms)
    left = terms[order[::-1]].cumsum()[::-1]
    return np.isin(np.arange(len(terms)), order[: np.argmin(terms[order] > MOST_OF_A_SUM * left)])


@dataclass(frozen=True)
class HeldOut:
    data: LocalData
    settings: Settings
    table: Table
    people: Rows
    alone: Floats
    """The margins of its own model."""
    target: Target
    """That of the model that is tested."""

    @property
    def labels(self) -> Labels:
        return cast(Labels, self.table.labels)

    @cached_property
    def y(self) -> Floats:
        """As the loss takes them, with a column for each class."""
        y = self.target.for_the_loss(self.labels)[:, None]
        if self.settings.classes:
            return np.asarray(1.0 * (y == np.arange(self.settings.classes)))
        return y if self.settings.family.counts else y.clip(-LARGEST_LABEL, LARGEST_LABEL)

    def _of_common_classes(self, weights: Floats) -> Flags:
        labels, classes = self.labels.values, range(len(self.labels.classes))
        sizes = np.array([people_in(weights * (labels == k), self.people) for k in classes])
        common = sizes >= FEWEST_OF_A_CLASS
        return np.asarray(common[labels.astype(np.int64)] & (common.sum() > 1))

    def _of_usual_people(self, weights: Floats) -> Flags:
        """A sum that one label or one miss makes up would give that person's score."""
        y, z = self.y[:, 0], self.alone
        if self.settings.family.counts:
            tame = z - np.log(self.scales[:, 0]) < CEILING - 1
            z = np.exp(z * tame)
        else:
            tame = np.abs(z - y) < LARGEST_MISS / 2  # The joint model's miss is cut off, too.
        for misses in (y - np.median(y), y - z):
            tame &= ~_dominant(by_person(weights * tame * misses**2, self.people))[self.people]
        return np.asarray(tame)

    @cached_property
    def weights(self) -> Floats:
        """Zero for people of whom a sum would tell. Or for all, if too few are then left."""
        given = self.labels.weights
        weights = np.ones(len(self.table)) if given is None else given / given.max()
        counting = self._of_common_classes if self.labels.classes else self._of_usual_people
        weights = weights * counting(weights)
        return _summing_to_one(weights * (people_in(weights, self.people) >= FEWEST_PEOPLE / 2))

    @property
    def warnings(self) -> list[str]:
        if not (count := np.count_nonzero(self.weights == 0)):
            return []
        why = "their class is rare" if self.labels.classes else "they are far from all the others"
        cause = f"the test figures of both models leave out {count:,} row(s), since {why}"
        return [spell(f"{cause} and the figures would tell of them; to have them in, {_REMEDY}")]

    @cached_property
    def scales(self) -> Floats:
        """For counts, as in training."""
        y, offsets = self.y, self.table.offsets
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
        y = self.y[self.weights > 0]
        return (0, 1) if self.labels.classes or not len(y) else (y.min(), float(np.ptp(y)) or 1)

    def _known(self, weights: Floats) -> Known:
        """`weights` has a column for each class."""
        binned, (least, way) = np.zeros_like(weights), self._range
        rows = binned_rows(self.settings.family, len(weights))
        binned[rows] = _summing_to_one(weights[rows])
        for_it = _in_units(binned * ((self.y - least) / way).clip(0, 1))
        threshold = scipy.special.logit(self.labels.threshold or EVEN_ODDS)
        return Known(
            self.y / self.scales,
            np.log(self.scales) + (threshold if self.labels.classes else 0),
            np.stack([for_it, binned - for_it], -1),
            _summing_to_one(weights[:, :1] * self.scales[:, :1] ** [1, 2]),
            self._centre,
        )

    def for_the_figures(self) -> Known:
        return self._known(np.broadcast_to(self.weights[:, None], self.y.shape))

    def for_the_loss(self) -> tuple[Known, float]:
        """With the objective's weights. The factor takes the shared loss to the family's.

        If no row counts, all serve to choose λ, and no loss is opened.
        """
        columns = np.ones(self.y.shape)
        for place in range(self.settings.targets):
            ours = self.labels.against_the_rest(place) if self.settings.classes else self.labels
            if (weights := self.data.of_target(place).weights(ours)) is not None:
                columns[:, place] = weights
        if self.weights.any():
            columns[self.weights == 0] = 0
        return self._known(columns), float(np.average(self.scales[:, 0], weights=columns[:, 0]))

    @property
    def units(self) -> tuple[Floats, Floats]:
        """The offsets and the factors that take a bin's prediction, and u, to the label's units."""
        (least, way), family, target = self._range, self.settings.family, self.target
        if family.binary:
            return np.zeros(2), np.ones(2)
        if family.counts:
            return np.array([0, least]), np.array([np.exp(self._centre - CENTRES[0]), way])
        offsets, factors = np.array([CENTRES[0], least]), np.array([-2 * CENTRES[0], way])
        return target.mean + target.scale * offsets, target.scale * factors

    @cached_property
    def person(self) -> float:
        """A usual one's weight."""
        return 1 / max(people_in(self.weights, self.people), 1)

    @property
    def quantiles(self) -> int:
        """Into so many equal parts the scores are cut, to remember how they were spread."""
        return min(MOST_QUANTILES, int(1 / self.person) // PEOPLE_A_QUANTILE)

    def distribution(self, reached: Floats) -> tuple[Floats, Floats]:
        """Some scores and the share up to each, from how many of those parts reach each bin."""
        levels, first, lengths = np.unique(reached, return_index=True, return_counts=True)
        # The rounding errs least in the middle of the bins that it gives one value.
        margins = self._centre + CENTRES[first + lengths // 2] + 2.0 ** -(STEP_BITS + 1)
        return self.target.scores(margins), levels / max(self.quantiles, 1)

    def steps(self, runs: int) -> Floats:
        """How many make one, by class: for each run's two sums, then for the hits and the alarms.

        For a run they are a part of its standard error, but no less than two positive people. Hits
        and alarms are in whole people: any finer, and a weight could name its owner.
        """
        rows = int(np.count_nonzero(self.weights[binned_rows(self.settings.family, len(self.y))]))
        spreads = np.sqrt(self.weights @ (self.y - self.weights @ self.y) ** 2)
        errors = np.outer(self.target.margin_units[1] * spreads, 1 / self.units[1])
        steps = np.repeat(errors[:, None] / np.sqrt(max(rows, 1) * runs) / [16, 4], runs, axis=1)
        if self.labels.classes:
            steps[..., 1] = steps[..., 1].clip(min=2 * self.person)
            steps = np.pad(steps, [(0, 0), (0, 1), (0, 0)], constant_values=self.person)
        return np.asarray(np.rint(1 / steps.clip(1 / MOST_SCALE, 1)))
