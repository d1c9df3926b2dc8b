"""Quality on held-out rows. A metric that the rows leave undefined is None."""

import importlib
from types import ModuleType
from typing import TypeAlias

import numpy as np

from secure_vfl.arrays import Floats

Metrics: TypeAlias = dict[str, float | None]
EVEN_ODDS = 0.5
LARGEST_LOG = 300  # The square of such a count is still a float.


def _library() -> ModuleType:
    """It takes most of a second to load, which only a role with test rows need spend."""
    return importlib.import_module("sklearn.metrics")


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


def _mean(values: Floats, weights: Floats | None) -> float:
    return float(np.average(values, weights=weights))


def softplus(z: Floats) -> Floats:
    """log(1 + eᶻ), several times faster than `logaddexp`."""
    return np.asarray(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))


def flagged(
    labels: Floats, scores: Floats, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """The negatives and the positives at or above each of some cuts, from none of them to all."""
    _, false, _, true, cuts = _library().confusion_matrix_at_thresholds(
        labels, scores, pos_label=1, sample_weight=weights
    )
    return np.append(0, false), np.append(0, true), np.append(np.inf, cuts)


def classification(
    labels: Floats, margins: Floats, weights: Floats | None = None, threshold: float = EVEN_ODDS
) -> Metrics:
    """Labels are 0 or 1. A row is predicted positive if its probability is over the threshold.

    An interval asks for these forty times, so one sorting of the rows serves them all. The losses
    come from the margins, since a probability near 1 has lost its digits.
    """
    false, true, cuts = flagged(labels, margins, weights)
    negatives, positives, pairs = false[-1], true[-1], false[-1] * true[-1]
    losses = softplus(np.where(labels == 1, -margins, margins))
    last = np.count_nonzero(cuts > np.log(threshold / (1 - threshold))) - 1
    alarms, hits = false[last], true[last]
    return {
        "auc": _ratio(_library().auc(false, true), pairs),
        "f1": _ratio(2 * hits, positives + hits + alarms),
        "balanced_accuracy": _ratio(hits * negatives + (negatives - alarms) * positives, 2 * pairs),
        "log_loss": _mean(losses, weights),
        "ks": _ratio(np.abs(true * negatives - false * positives).max(), pairs),
        "brier": _mean(np.expm1(-losses) ** 2, weights),
        "average_precision": _ratio(
            np.sum(np.diff(true) * true[1:] / (true + false)[1:]), positives
        ),
        "precision": _ratio(hits, hits + alarms),
        "recall": _ratio(hits, positives),
    }


def macro_average(by_class: list[Metrics]) -> Metrics:
    """Over the classes for which each metric is defined."""
    known = {name: [x for own in by_class if (x := own[name]) is not None] for name in by_class[0]}
    return {name: _ratio(sum(values), len(values)) for name, values in known.items()}


def several_classes(labels: Floats, probabilities: Floats, weights: Floats | None) -> Metrics:
    """Labels number the columns. A row is predicted to be in its likeliest class."""
    codes, classes = labels.astype(np.int64), np.arange(probabilities.shape[1])
    guesses, truth = probabilities.argmax(axis=1), codes[:, None] == classes
    by_class = _library().precision_recall_fscore_support(
        codes, guesses, labels=classes, sample_weight=weights, zero_division=np.nan
    )
    precision, recall, f1 = (float(np.nanmean(values)) for values in by_class[:3])
    return {
        "f1": f1,
        "balanced_accuracy": recall,
        "precision": precision,
        "recall": recall,
        "accuracy": _mean(1.0 * (codes == guesses), weights),
        "log_loss": _mean(-np.log(probabilities[truth]), weights),
        "brier": _mean(((probabilities - truth) ** 2).sum(axis=1), weights),
    }


def regression(labels: Floats, predictions: Floats, weights: Floats | None = None) -> Metrics:
    rmse = _library().root_mean_squared_error(labels, predictions, sample_weight=weights)
    if not np.ptp(labels):
        return {"rmse": rmse, "r2": None}
    return {"rmse": rmse, "r2": _library().r2_score(labels, predictions, sample_weight=weights)}


def counts(labels: Floats, logs: Floats, weights: Floats | None = None) -> Metrics:
    """The mean Poisson deviance, and `d2`, the share of a constant's deviance that is explained."""
    library, means = _library(), np.exp(logs.clip(-LARGEST_LOG, LARGEST_LOG))
    found = {
        "deviance": library.mean_poisson_deviance(labels, means, sample_weight=weights),
        "d2": None,
        "rmse": library.root_mean_squared_error(labels, means, sample_weight=weights),
    }
    if np.ptp(labels):
        found["d2"] = library.d2_tweedie_score(labels, means, sample_weight=weights, power=1)
    return found
