"""What an attack reports, and the measures that several attacks share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from secure_vfl.arrays import Floats
from secure_vfl.models.metrics import classification

CHANCE, AS_RUN = 0.5, "as run"


class Finding(NamedTuple):
    role: str
    target: str
    metric: str
    value: float
    baseline: float
    """What the role could have guessed without the protocol."""
    scenario: str = AS_RUN


def together(roles: Iterable[str]) -> str:
    """Names roles that share an operator, and so their views."""
    return " + ".join(roles)


def worst(findings: Iterable[Finding]) -> Iterator[Finding]:
    """For each target, the role that gains most."""
    by_target: dict[str, list[Finding]] = {}
    for finding in findings:
        by_target.setdefault(finding.target, []).append(finding)
    return (max(own, key=lambda x: x.value - x.baseline) for own in by_target.values())


def auc(truth: Floats, guess: Floats) -> float:
    area = classification(truth, guess)["auc"] if len(truth) else None
    return CHANCE if area is None else area


def correlations(a: Floats, b: Floats) -> Floats:
    """Between each column of one and each of the other, in magnitude."""
    centred = [x - x.mean(axis=0) for x in (a, b)]
    a, b = (x / np.maximum(np.linalg.norm(x, axis=0), 1e-9) for x in centred)
    return np.asarray(np.abs(a.T @ b))


def rank_correlation(a: Floats, b: Floats) -> float:
    return float(correlations(rankdata(a)[:, None], rankdata(b)[:, None])[0, 0])


def most_gained(aided: Floats, unaided: Floats) -> tuple[float, float]:
    """Of several columns, the value and the baseline of the one that gains most."""
    pairs = zip(np.maximum(aided, unaided).tolist(), unaided.tolist(), strict=True)
    return max(pairs, key=lambda pair: pair[0] - pair[1], default=(0.0, 0.0))
