"""Where a column of numbers or dates is cut into bins."""

import numpy as np
import scipy

from secure_vfl.arrays import Floats
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.table import Table

FINEST = 10  # Quantiles, from which monotonic bins are merged if no others are asked for.


def _at_quantiles(known: Floats, count: int) -> Floats:
    """They are values of the column, so equal values always share a bin."""
    edges = np.unique(np.quantile(known, np.arange(1, count) / count, method="inverted_cdf"))
    # The largest value can close no bin. If many rows have it, it gets one of its own.
    edges[edges == known.max()] = known[known < known.max()].max()
    return np.unique(edges)


def _supported(edges: Floats, known: Floats, least: int) -> Floats:
    """A chosen bin with too few rows joins its neighbour."""
    kept, below = [], 0
    for edge, count in zip(edges, np.searchsorted(np.sort(known), edges, "right"), strict=True):
        if min(count - below, len(known) - count) >= least:
            kept.append(edge)
            below = count
    return np.array(kept)


def _monotonic(edges: Floats, column: Column, table: Table) -> Floats:
    """Merges neighbours until the label's mean only rises or only falls, whichever fits better."""
    labels, known = table.labels, ~np.isnan(column.values)
    if not labels:
        return edges
    weights = np.ones(len(known)) if labels.weights is None else labels.weights
    sizes = weights if table.offsets is None else weights * np.exp(table.offsets)
    places = np.searchsorted(edges, column.values[known])
    sums, sizes = (
        np.bincount(places, x[known]).astype(float) for x in (weights * labels.values, sizes)
    )
    fits = [
        scipy.optimize.isotonic_regression(sums / sizes, weights=sizes, increasing=rising).x
        for rising in (True, False)
    ]
    best = min(fits, key=lambda fit: sizes @ (fit - sums / sizes) ** 2)
    return edges[np.diff(best) != 0] if np.ptp(best) else edges[:1]


def edges_of(name: str, column: Column, table: Table, count: int, least: int) -> Floats:
    """None of them if the column is to stay as it is. One of two values would gain nothing."""
    chosen, count = table.edges.get(name), count or FINEST * (name in table.monotonic)
    if not (chosen or count):
        return np.empty(0)
    known = column.values[~np.isnan(column.values)]
    if not len(known) or known.min() == known.max():
        return np.empty(0)
    if chosen:
        edges = _supported(np.array(chosen), known, max(least, 1))
    elif np.isin(column.values, [known.min(), known.max()]).all():
        return np.empty(0)
    else:
        edges = _at_quantiles(known, count)
    return _monotonic(edges, column, table) if name in table.monotonic and len(edges) else edges
