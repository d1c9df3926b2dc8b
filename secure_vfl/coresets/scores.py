"""Leverage scores and ℓ1 Lewis weights of one party's columns, a block of rows at a time.

Algorithm numbers are those of Shit, Chadha, Kumar and Chatterjee, "Improved Coresets for
Vertical Federated Learning: Regularized Linear and Logistic Regressions".
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from secure_vfl.arrays import Floats, views

RANK_TOLERANCE, LARGEST_SCORE = 1e-11, 2.0
LEWIS_TOLERANCE, LEWIS_ITERATIONS = 1e-3, 40
CACHED_CELLS = 50_000  # Several passes over so many stay in the processor's cache.

Blocks: TypeAlias = Callable[[Callable[[Floats], Floats]], Iterable[Floats]]
"""One pass over a matrix: applies a function to each block of its rows, in order."""


class OwnColumns(NamedTuple):
    """What one party scores."""

    x: Blocks
    """Its standardised columns. The label party adds the intercept and a numeric label."""
    strengths: Floats
    """λ for each column; zero for the intercept and the label."""
    classes: Floats | None = None
    """Only a benchmark gives every party these."""


Score: TypeAlias = Callable[[OwnColumns], Floats]


def whole(x: Floats) -> Blocks:
    return lambda function: [function(x)]


def whitening(gram: Floats) -> Floats:
    """M with ‖xM‖² = x·gram⁺·x. A pseudo-inverse, since real columns are often collinear."""
    # Equal diagonals first, or a huge λ would pass every other direction off as rounding.
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > RANK_TOLERANCE * values.max(initial=0)
    whitener: Floats = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return whitener


def _gram(x: Floats) -> Floats:
    return x.T @ x


def _squared_norms(whitener: Floats, x: Floats) -> Floats:
    whitened = x @ whitener
    norms: Floats = np.einsum("ij,ij->i", whitened, whitened)
    return norms


def _reweighted_gram(whitener: Floats, x: Floats) -> Floats:
    """Σ x_i·x_iᵀ / w_i, for the weights w_i = ‖x_i·whitener‖."""
    gram = np.zeros((x.shape[1],) * 2)
    for rows in views(x, max(CACHED_CELLS // x.shape[1], 4 * x.shape[1])):
        norms = _squared_norms(whitener, rows)
        gram += _gram(rows * (1 / np.sqrt(np.sqrt(np.where(norms > 0, norms, 1))))[:, None])
    return gram


def leverage(x: Blocks, ridge: Floats) -> Floats:
    """Algorithm 2: the leverage of x's rows in x stacked on diag(√ridge)."""
    whitener = whitening(reduce(np.add, x(_gram), np.diag(ridge)))
    return np.concatenate([*x(partial(_squared_norms, whitener))])


def lewis(x: Blocks, lasso: Floats) -> Floats:
    """Algorithms 1 and 4: the ℓ1 Lewis weights of x's rows in x stacked on diag(lasso).

    They ignore a row's sign, so no label is needed. Each step at least halves the
    logarithmic error, so the last change bounds the error that remains.
    """
    whitener = whitening(reduce(np.add, x(_gram), np.diag(lasso**2)))
    for _ in range(LEWIS_ITERATIONS if whitener.size else 0):
        step = partial(_reweighted_gram, whitener)
        gram = reduce(np.add, x(step), step(np.diag(lasso)))
        change = np.linalg.eigvalsh(whitener.T @ gram @ whitener)
        # The true weights sum to the rank. Rescaling to that saves several passes.
        whitener = whitening(gram * change.mean())
        if np.abs(change - 1).max() < LEWIS_TOLERANCE:
            break
    weights: Floats = np.concatenate([*x(partial(_squared_norms, whitener))])
    weights **= 0.5
    return weights


def plain_leverage(own: OwnColumns) -> Floats:
    return leverage(own.x, 0 * own.strengths)


def ridge_leverage(own: OwnColumns) -> Floats:
    return leverage(own.x, own.strengths)


def score_rows(score: Score, own: OwnColumns) -> Floats:
    """Scores in [1/n, 2]. The floor, from the paper's Lemma 5.2, bounds the weights."""
    scores = score(own)
    np.minimum(scores, 1, out=scores)
    scores += 1 / len(scores)
    return scores
