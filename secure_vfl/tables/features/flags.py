"""Finds two-valued columns that together set a few rows apart, though none does so alone.

A file may hold a category as one 0/1 column for each level. If a rare level's column is left out,
one minus the sum of its siblings still marks those rows, and the Gram matrix gives them away.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets.scores import whitening

ROUNDING, REFINEMENTS = 1e-8, 8


def _marking_few(basis: Floats, most: int) -> Floats | None:
    """A combination of these orthonormal columns that is zero outside `most` rows, if one is found.

    If it marks k rows, each has a leverage of 1/k or more. From each such row, the truncated power
    method keeps the `most` largest entries and refits, until they hold all of the combination.
    """
    suspects = basis[np.einsum("ij,ij->i", basis, basis) > 1 / most - ROUNDING]
    for direction in np.unique(suspects.round(12), axis=0):
        share = 0.0
        for _ in range(REFINEMENTS):
            largest = np.argsort(-np.abs(suspects @ direction), kind="stable")[:most]
            _, shares, directions = np.linalg.svd(suspects[largest], full_matrices=False)
            if shares[0] > 1 - ROUNDING:
                return np.asarray(directions[0])
            if shares[0] < share + ROUNDING:
                break
            share, direction = shares[0], directions[0]
    return None


def _marking_few_people(basis: Floats, most: int, people: Rows) -> Floats | None:
    """The same for the rows of `most` people. One of those has a leverage of 1/most or more."""
    leverage = np.bincount(people, np.einsum("ij,ij->i", basis, basis))
    for person in np.flatnonzero(leverage > 1 / most - ROUNDING):
        share, chosen = 0.0, np.array([person])
        for _ in range(REFINEMENTS):
            _, shares, directions = np.linalg.svd(
                basis[np.isin(people, chosen)], full_matrices=False
            )
            if shares[0] > 1 - ROUNDING:
                return np.asarray(directions[0])
            if shares[0] < share + ROUNDING:
                break
            held = np.bincount(people, (basis @ directions[0]) ** 2)
            share, chosen = shares[0], np.argsort(-held, kind="stable")[:most]
    return None


def to_leave_out(flags: NDArray[np.bool_], least: int, people: Rows | None = None) -> list[int]:
    """Columns without which no combination of the rest marks fewer than `least` people.

    Of the siblings the commonest goes, so the rare rows join that level, as in a column of text.
    """
    search: Callable[[Floats, int], Floats | None] = _marking_few
    if people is not None:
        distinct = np.unique(np.column_stack([people, flags]), axis=0)
        flags, search = distinct[:, 1:] > 0, partial(_marking_few_people, people=distinct[:, 0])
    x = np.column_stack([flags, np.ones(len(flags))])
    gram, rarer = x.T @ x, np.minimum(ones := flags.sum(axis=0), len(flags) - ones)
    kept, left_out = list(range(x.shape[1])), []
    while least > 1 and len(kept) > 2:
        whitener = whitening(own := gram[np.ix_(kept, kept)])
        direction = search(x[:, kept] @ whitener, least - 1)
        if direction is None:
            break
        weights = np.abs(whitener @ direction)[:-1]
        # Leaving out a column that the others can stand in for would change nothing.
        needed = np.einsum("ij,ij->i", whitener, own @ whitener)[:-1] > 1 - 1e-6
        ranks = rarer[kept[:-1]], needed, weights > 1e-6 * weights.max()
        left_out.append(kept.pop(np.lexsort(ranks)[-1]))
    return left_out
