"""Which of a client's rows to keep: FedCS and its baselines, on plain arrays of features.

After the supplement of "FedCS: Coreset Selection for Federated Learning". Labels are class
numbers from zero. In every score here, the highest rows are the first to go.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError, SettingsError

CENTRES = ("mean", "median")


def _checked(values: ArrayLike, labels: ArrayLike, dimensions: int) -> tuple[Floats, Rows]:
    values, labels = np.asarray(values, float), np.asarray(labels)
    if values.ndim != dimensions or labels.shape != values.shape[:1] or np.isnan(values).any():
        shape = "a matrix of features" if dimensions == 2 else "a vector of scores"
        raise DataError(f"this is not {shape} with one label a row", "check shapes and NaNs")
    if len(labels) and not (labels.dtype.kind in "iu" and labels.min() >= 0):
        raise DataError("the labels are not class numbers", "number the classes from 0")
    return values, labels.astype(np.int64)


def class_centres(features: ArrayLike, labels: ArrayLike, classes: int = 0) -> Floats:
    """Each class's mean feature, a row each. A class with no rows gets NaN."""
    features, labels = _checked(features, labels, 2)
    centres = np.full((max(classes, labels.max(initial=-1) + 1), features.shape[1]), np.nan)
    for label in np.unique(labels):
        centres[label] = features[labels == label].mean(axis=0)
    return centres


def distance_contrast(features: ArrayLike, labels: ArrayLike, centres: ArrayLike) -> Floats:
    """|distance to the nearest other centre - distance to its own|. Low is near a boundary."""
    (features, labels), centres = _checked(features, labels, 2), np.asarray(centres, float)
    fitting = centres.shape[1:] == features.shape[1:] and labels.max(initial=0) < len(centres)
    known = ~np.isnan(centres).any(axis=-1)
    if not (fitting and known.sum() >= 2 and known[labels].all()):
        raise DataError(
            "the centres do not cover these rows' classes and at least one other",
            "give one row of centres for each class",
        )
    distances = np.column_stack([np.linalg.norm(features - centre, axis=1) for centre in centres])
    own = distances[np.arange(len(labels)), labels]
    distances[np.arange(len(labels)), labels] = distances[:, ~known] = np.inf
    contrast: Floats = np.abs(distances.min(axis=1) - own)
    return contrast


def _lowest(scores: Floats, rows: Rows, count: int) -> Rows:
    return np.sort(rows[np.argsort(scores[rows], kind="stable")[:count]])


def _without_share(scores: Floats, rows: Rows, share: float) -> Rows:
    return _lowest(scores, rows, len(rows) - math.floor(share * len(rows) + 1e-9))


def double_prune(
    scores: ArrayLike, labels: ArrayLike, pf: float, pl: float = 0.1, beta: float = 0.5
) -> Rows:
    """The rows to keep. Counts to drop are rounded down.

    Each class with at least `beta` times the largest one's rows loses the share `pf` with the
    highest scores. Then the share `pl` of all that remain goes likewise.
    """
    scores, labels = _checked(scores, labels, 1)
    if not (0 <= pf < 1 and 0 <= pl < 1):
        raise SettingsError("pf or pl is out of range", "give shares from 0 to below 1")
    counts, kept = np.bincount(labels), [np.empty(0, np.int64)]
    for label, count in enumerate(counts):
        share = pf if count >= beta * counts.max() else 0
        kept.append(_without_share(scores, np.flatnonzero(labels == label), share))
    return _without_share(scores, np.sort(np.concatenate(kept)), pl)


class Evidence(NamedTuple):
    """What a client knows of its rows after the warm-up."""

    features: Floats
    labels: Rows
    centres: Floats
    """The federation's, for FedCS alone."""
    error_norms: Floats
    gradient_norms: Floats
    correct: Floats
    """For each warm-up epoch and row, whether the local model was right."""
    uniform: Floats


def _forgetting(own: Evidence) -> Floats:
    events = (np.diff(own.correct, axis=0) < 0).sum(axis=0)
    return -np.where(own.correct.any(axis=0), events, len(own.correct)) - own.uniform / 2


def _by_class(own: Evidence, rank: Callable[[Floats], Rows]) -> Floats:
    """Places within each class, as shares of it, so that every class is thinned alike."""
    scores = np.empty(len(own.labels))
    for label in np.unique(own.labels):
        rows = np.flatnonzero(own.labels == label)
        scores[rows[rank(own.features[rows])]] = np.arange(len(rows)) / len(rows)
    return scores


def _moderate_first(features: Floats) -> Rows:
    distances = np.linalg.norm(features - features.mean(axis=0), axis=1)
    return np.argsort(np.abs(distances - np.median(distances)), kind="stable")


def _median_matching(features: Floats) -> Rows:
    """Herding: each pick brings the running mean nearest to the geometric median."""
    median = features.mean(axis=0)
    for _ in range(50):  # Weiszfeld's iteration.
        pull = 1 / np.maximum(np.linalg.norm(features - median, axis=1), 1e-9)
        median = pull @ features / pull.sum()
    centred, order = features - median, []
    cost = (centred**2).sum(axis=1)  # ‖Σ picked + x‖², less what all x share
    for _ in range(len(features)):
        order.append(pick := int(cost.argmin()))
        cost += 2 * (centred @ centred[pick])
        cost[pick] = np.inf
    return np.array(order)


PRUNERS: dict[str, Callable[[Evidence], Floats]] = {
    "fedcs": lambda own: distance_contrast(own.features, own.labels, own.centres),
    "random-double": lambda own: own.uniform,
    "random": lambda own: own.uniform,
    "el2n": lambda own: -own.error_norms,
    "grand": lambda own: -own.gradient_norms,
    "forgetting": _forgetting,
    "moderate": lambda own: _by_class(own, _moderate_first),
    "gm": lambda own: _by_class(own, _median_matching),
    "none": lambda own: own.uniform,
}


def prune(method: str, own: Evidence, pf: float, pl: float, beta: float) -> Rows:
    """A baseline keeps as many rows as double pruning would, in one step."""
    scores, rows = PRUNERS[method](own), np.arange(len(own.labels))
    if method == "none":
        return rows
    kept = double_prune(scores, own.labels, pf, pl, beta)
    return kept if method in ("fedcs", "random-double") else _lowest(scores, rows, len(kept))
