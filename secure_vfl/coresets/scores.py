"""Leverage scores and ℓ1 Lewis weights of one party's columns.

Algorithm numbers are those of Shit, Chadha, Kumar and Chatterjee, "Improved Coresets for
Vertical Federated Learning: Regularized Linear and Logistic Regressions".
"""

import numpy as np

from secure_vfl.arrays import Floats

RANK_TOLERANCE = 1e-11
LEWIS_TOLERANCE, LEWIS_ITERATIONS = 1e-3, 40


def _whitener(gram: Floats) -> Floats:
    """M with ‖xM‖² = x·gram⁺·x. A pseudo-inverse, since real columns are often collinear."""
    # Equal diagonals first, or a huge λ would pass every other direction off as rounding.
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > RANK_TOLERANCE * values.max(initial=0)
    whitener: Floats = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return whitener


def _squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms


def leverage(x: Floats, ridge: Floats) -> Floats:
    """Algorithm 2: the leverage of x's rows in x stacked on diag(√ridge)."""
    return _squared_norms(x @ _whitener(x.T @ x + np.diag(ridge)))


def lewis(x: Floats, lasso: Floats) -> Floats:
    """Algorithms 1 and 4: the ℓ1 Lewis weights of x's rows in x stacked on diag(lasso).

    They ignore a row's sign, so no label is needed. Each step at least halves the
    logarithmic error, so the last change bounds the error that remains.
    """
    stacked = np.vstack([x, np.diag(lasso)])
    weights = np.ones(len(stacked))
    for _ in range(LEWIS_ITERATIONS):
        scaled = stacked / np.sqrt(np.where(weights > 0, weights, 1))[:, None]
        previous = weights
        weights = np.sqrt(_squared_norms(stacked @ _whitener(scaled.T @ scaled)))
        if np.allclose(weights, previous, rtol=LEWIS_TOLERANCE, atol=0):
            break
    return weights[: len(x)]
