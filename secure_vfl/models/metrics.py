"""Quality on held-out rows. A metric that the rows leave undefined is None."""

from typing import TypeAlias

import numpy as np
import scipy  # It loads `special` on first use, which takes a fifth of a second.

from secure_vfl.arrays import Floats

Metrics: TypeAlias = dict[str, float | None]
EVEN_ODDS = 0.5


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


def _mean(values: Floats, weights: Floats | None) -> float:
    return float(np.average(values, weights=weights))


def softplus(z: Floats) -> Floats:
    """log(1 + eᶻ), several times faster than `logaddexp`."""
    return np.asarray(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))


def flagged(labels: Floats, scores: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The negatives and the positives at or above each score, from none of them to all."""
    places, each = np.unique(-scores, return_inverse=True)[1], 1 if weights is None else weights
    negatives, positives = (np.bincount(places + 1, each * x) for x in (1 - labels, labels))
    return negatives.cumsum(dtype=float), positives.cumsum(dtype=float)


def classification(
    labels: Floats, margins: Floats, weights: Floats | None = None, threshold: float = EVEN_ODDS
) -> Metrics:
    """Labels are 0 or 1. A row is predicted positive if its probability is over the threshold."""
    false, true = flagged(labels, margins, weights)
    negatives, positives, pairs = false[-1], true[-1], false[-1] * true[-1]
    losses = softplus(np.where(labels == 1, -margins, margins))
    raised = (margins > np.log(threshold / (1 - threshold))) * (1 if weights is None else weights)
    alarms, hits = np.sum(raised * (1 - labels)), np.sum(raised * labels)
    return {
        "auc": _ratio(float(np.trapezoid(true, false)), pairs),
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
    codes, count = labels.astype(np.int64), probabilities.shape[1]
    table = np.bincount(codes * count + probabilities.argmax(axis=1), weights, count * count)
    table, truth = table.reshape(count, count), codes[:, None] == np.arange(count)
    by_class: list[Metrics] = [
        {
            "f1": _ratio(2 * hits, actual + predicted),
            "balanced_accuracy": _ratio(hits, actual),
            "precision": _ratio(hits, predicted),
            "recall": _ratio(hits, actual),
        }
        for hits, actual, predicted in zip(
            table.diagonal(), table.sum(1), table.sum(0), strict=True
        )
    ]
    return macro_average(by_class) | {
        "accuracy": _ratio(table.trace(), table.sum()),
        "log_loss": _mean(-np.log(probabilities[truth]), weights),
        "brier": _mean(((probabilities - truth) ** 2).sum(axis=1), weights),
    }


def regression(labels: Floats, predictions: Floats, weights: Floats | None = None) -> Metrics:
    squared_error, variance = (
        _mean((labels - guess) ** 2, weights) for guess in (predictions, _mean(labels, weights))
    )
    return {"rmse": float(np.sqrt(squared_error)), "r2": _ratio(variance - squared_error, variance)}


def counts(labels: Floats, logs: Floats, weights: Floats | None = None) -> Metrics:
    """The mean Poisson deviance, and `d2`, the share of a constant's deviance that is explained."""
    deviance, constant = (
        2 * _mean(scipy.special.kl_div(labels, means), weights)
        for means in (np.exp(logs), _mean(labels, weights))
    )
    rmse = regression(labels, np.exp(logs), weights)["rmse"]
    return {"deviance": deviance, "d2": _ratio(constant - deviance, constant), "rmse": rmse}
