"""What the label party works out alone from the test scores: is the joint model worth having?"""

from typing import NamedTuple, cast

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.models import comparison
from secure_vfl.models.comparison import Decile, Difference
from secure_vfl.models.metrics import Metrics
from secure_vfl.models.newton import newton
from secure_vfl.models.objective import Penalty
from secure_vfl.models.scorecard import Gain, gains_of_scores
from secure_vfl.stores.linear import Linear, margins_of
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.features.stability import profile_of_scores
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.remembered import Profile
from secure_vfl.tables.table import Table

TOLERANCE, KEPT_CELLS = 1e-8, 25_000_000


class TestScores(NamedTuple):
    rows: Rows
    """The test rows' places in the label party's table."""
    labels: Labels
    joint: Floats
    alone: Floats


class Assessment(NamedTuple):
    """Each pair has the joint model's, and then that of the label party's columns alone."""

    classes: tuple[str, ...]
    metrics: tuple[Metrics, Metrics]
    differences: dict[str, Difference]
    calibration: list[tuple[list[Decile], list[Decile]]]
    """For the label, or for each of several classes."""
    curves: list[tuple[Floats, Floats]]
    """Likewise the ROC curves, if there are classes."""
    profiles: list[Profile]
    """Likewise how the joint model's scores are spread."""
    gains: list[Gain]
    """Of two classes."""
    scores: TestScores | None = None
    """If they were opened."""


class Earlier(NamedTuple):
    """The model in use, on a new model's test rows."""

    assessment: Assessment
    columns_a_row: float
    """In its own training."""


def _own_fit(data: LocalData, settings: Settings, strength: float) -> Linear:
    """On all its training rows and the true loss, whatever the protocol."""
    width = len(data.encoding.features) + 1
    kept = [*data.examples()] if len(data.table) * width <= KEPT_CELLS else None
    penalty = Penalty.of(settings.penalty, strength, width, width - 1)
    q = newton(lambda: kept or data.examples(), settings.family, penalty, TOLERANCE)
    return Linear.of(data.encoding, q)


def mean_loss(data: LocalData, settings: Settings, table: Table, margins: Floats) -> float:
    """The training objective's, on other rows, summed over any classes. It chooses λ."""
    total, labels = 0.0, cast(Labels, table.labels)
    for place, column in enumerate(margins.reshape(len(table), -1).T):
        own = labels.against_the_rest(place) if settings.classes else labels
        y, weights = cast(Target, data.target).for_the_loss(own), data.of_target(place).weights(own)
        with np.errstate(over="ignore"):
            total += float(np.average(settings.family.loss(y, column), weights=weights))
    return total


def own_model(data: LocalData, settings: Settings, validation: Table) -> list[Linear]:
    """Of a list, it takes the λ that suits it best."""
    targets = [data.of_target(place) for place in range(settings.targets)]
    models = [[_own_fit(own, settings, x) for own in targets] for x in settings.strengths]
    if len(models) == 1:
        return models[0]
    return min(
        models, key=lambda x: mean_loss(data, settings, validation, margins_of(x, validation))
    )


def by_target(labels: Labels, values: Floats) -> list[tuple[Floats, Floats]]:
    """The labels with these scores or predictions or, of several classes, each against the rest."""
    if values.ndim == 1:
        return [(labels.values, values)]
    return [(1.0 * (labels.values == place), own) for place, own in enumerate(values.T)]


def assess(
    data: LocalData, settings: Settings, own: list[Linear], test: Table, rows: Rows, margins: Floats
) -> Assessment:
    family, target, labels = settings.family, cast(Target, data.target), cast(Labels, test.labels)
    alone = margins_of(own, test)
    scores = target.scores(margins), target.scores(alone)

    def measure(some: Rows) -> tuple[Metrics, Metrics]:
        own = labels.take(some)
        joint, single = (
            family.measure(own.values, x[some], own.weights, own.threshold) for x in scores
        )
        return joint, single

    def deciles(own: Floats) -> list[list[Decile]]:
        # A family that reads its labels on another scale is compared on that of its scores.
        with np.errstate(over="ignore"):
            on_scale = family.predictions(own) if family.binary or family.counts else own
        pairs = by_target(labels, np.nan_to_num(on_scale, posinf=1e300))
        return [comparison.calibration(*pair, labels.weights) for pair in pairs]

    def roc_curves(own: Floats) -> list[Floats]:
        ranked = own if own.ndim == 1 else family.predictions(own)
        return [comparison.roc_curve(*pair, labels.weights) for pair in by_target(labels, ranked)]

    every = np.arange(len(test))
    metrics = measure(every)
    differences = comparison.differences(every if test.people is None else test.people, measure)
    calibration = [*zip(*map(deciles, scores), strict=True)]
    curves = [*zip(*map(roc_curves, scores), strict=True)] if labels.classes else []
    profiles = [profile_of_scores(own) for _, own in by_target(labels, scores[0])]
    gains = []
    if len(labels.classes) == 2:
        gains = gains_of_scores(labels.values, family.predictions(scores[0]), labels.weights)
    opened = TestScores(rows, labels, *scores)
    return Assessment(
        labels.classes, metrics, differences, calibration, curves, profiles, gains, opened
    )
