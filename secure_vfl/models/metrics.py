"""Quality on held-out rows. A metric that the rows leave undefined is None."""

from typing import TypeAlias

import numpy as np

from secure_vfl.arrays import Floats

Metrics: TypeAlias = dict[str, float | None]


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


def classification(labels: Floats, margins: Floats) -> Metrics:
    """Labels are 0 or 1."""
    positive, flagged = labels == 1, margins > 0
    positives, negatives = int(positive.sum()), int((~positive).sum())
    hits, passes = int((positive & flagged).sum()), int((~positive & ~flagged).sum())
    ordered = np.sort(margins[~positive])
    # A pair counts twice if it is in order, and once if it ties.
    wins = sum(np.searchsorted(ordered, margins[positive], s).sum() for s in ("left", "right"))
    return {
        "auc": _ratio(wins, 2 * positives * negatives),
        "f1": _ratio(2 * hits, positives + int(flagged.sum())),
        "balanced_accuracy": _ratio(
            hits * negatives + passes * positives, 2 * positives * negatives
        ),
        "log_loss": float(np.logaddexp(0, np.where(positive, -margins, margins)).mean()),
    }


def regression(labels: Floats, predictions: Floats) -> Metrics:
    squared_error, variance = np.mean((labels - predictions) ** 2), labels.var()
    return {"rmse": float(np.sqrt(squared_error)), "r2": _ratio(variance - squared_error, variance)}
