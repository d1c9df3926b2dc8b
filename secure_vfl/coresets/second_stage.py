"""The mathematics of two-stage sampling: a pilot model says which rows matter.

A row enters the pilot at the rate m₀·p₀, and the second stage with probability π. Its weight is
one over the chance of either, 1 / (1 - exp(-h)), where the hazard h = m₀·p₀ - ln(1 - π) is a sum
of terms that each party knows alone.
"""

import numpy as np

from secure_vfl.arrays import Floats, Rows

PILOT_SHARE, PILOT_PENALTY = 3, 10  # A third of the draws, under ten times the penalty.
LARGEST_HAZARD = 30.0


def pilot_draws(draws: int) -> int:
    return max(2, draws // PILOT_SHARE)


def balancing(classes: Floats) -> Floats:
    """Probabilities under which every class is as likely as any other."""
    _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    probabilities: Floats = 1 / (len(counts) * counts[codes])
    return probabilities


def pilot_chances(scores: Floats, total: float, classes: Floats | None) -> Floats:
    """A party's part of p₀. Only the label party has `classes`, and adds the balancing half."""
    return scores / (2 * total) + (0 if classes is None else balancing(classes) / 2)


def inclusion(importance: Floats, count: int) -> Floats:
    """min(1, c·importance), with c such that they sum to `count`, which is less than all."""
    importance = importance + 1e-9 * (importance.mean() or 1)
    descending = np.sort(importance)[::-1]
    # With the k largest certain, the others share count - k. The first k that works is right.
    factors = (count - np.arange(count)) / np.cumsum(descending[::-1])[::-1][:count]
    factor = factors[np.argmax(factors * descending[:count] <= 1)]
    probabilities: Floats = np.minimum(1, factor * importance)
    return probabilities


def systematic(probabilities: Floats, order: Rows, start: float) -> Rows:
    """Takes each row with its probability, spread evenly along `order`. `start` is uniform."""
    marks = np.floor(start + np.cumsum(probabilities[order]))
    return np.sort(order[np.diff(marks, prepend=0) > 0])


def draw(
    residuals: Floats, margins: Floats, leverage: Floats, count: int, start: float
) -> tuple[Rows, Floats]:
    """The second stage's rows, and every row's hazard of being among them."""
    probabilities = inclusion(np.abs(residuals) * np.sqrt(leverage), count)
    rows = systematic(probabilities, np.lexsort([margins, residuals > 0]), start)
    return rows, -np.log(np.maximum(1 - probabilities, np.exp(-LARGEST_HAZARD)))


def weights(hazards: Floats) -> Floats:
    inverse_chances: Floats = -1 / np.expm1(-hazards)
    return inverse_chances
