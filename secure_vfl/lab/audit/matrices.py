"""What follows from Gram matrices: one from its gradients, and a row from two of them."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import least_squares

from secure_vfl.arrays import Floats
from secure_vfl.lab.audit.records import ONE

SHORTEST_STEP = 1e-9  # As a share of the longest. Along a shorter one, the change is rounding.
CORE_COLUMNS, STARTS = 12, 8


def _completed(partial: Floats, free: Floats, known: dict[tuple[int, int], float]) -> Floats:
    """The least change within the `free` directions that gives the known entries their values."""
    (i, j), projector = np.array(list(known)).T, free @ free.T
    overlaps = projector[np.ix_(i, i)] * projector[np.ix_(j, j)]
    overlaps += projector[np.ix_(i, j)] * projector[np.ix_(j, i)]
    wanted = np.array(list(known.values())) - partial[i, j]
    amounts = np.linalg.lstsq(overlaps + 1e-12 * np.eye(len(i)), wanted, rcond=1e-10)[0]
    change = projector[:, i] * amounts @ projector[j]
    return np.asarray(partial + change + change.T)


def from_gradients(points: Floats, gradients: Floats, weight: float, all_rows: bool) -> Floats:
    """XᵀWX, since a step s changes the gradient by XᵀWX·s.

    Directions that no step took are filled in as if they were combinations of the others, then
    corrected by what is public: the total weight and, on all rows, that columns are standardised.
    """
    size = points.shape[1]
    left, lengths, right = np.linalg.svd(np.diff(points, axis=0))
    taken = int(np.count_nonzero(lengths > SHORTEST_STEP * lengths[0]))
    basis, free = right[:taken].T, right[taken:].T
    images = np.diff(gradients, axis=0).T @ left[:, :taken] / lengths[:taken]
    # Long steps are measured best, so each entry comes from the longer of its two directions.
    inner, outer = np.tril(basis.T @ images), free.T @ images
    inner += np.tril(inner, -1).T
    rest = outer @ np.linalg.pinv(inner, 1e-9, hermitian=True) @ outer.T
    partial = right.T @ np.block([[inner, outer.T], [outer, rest]]) @ right
    known = {(size - 1, size - 1): weight}
    for column in range(size - 1) if all_rows else ():
        known |= {(column, column): weight, (column, size - 1): 0.0}
    return _completed(partial, free, known)


def _moments(gram: Floats) -> tuple[Floats, Floats, Floats]:
    """Means, spreads and correlations, without the column of ones."""
    means = np.delete(gram[ONE], ONE) / gram[ONE, ONE]
    scatter = np.delete(np.delete(gram, ONE, 0), ONE, 1) / gram[ONE, ONE] - np.outer(means, means)
    spreads = np.sqrt(np.maximum(np.abs(scatter.diagonal()), 1e-18))
    return means, spreads, scatter / np.outer(spreads, spreads)


def added_row(before: Floats, after: Floats, rows: int) -> Iterator[Floats]:
    """The row that `after` has beyond the equally weighted `rows` of `before`, with either sign.

    Each run standardises anew, but correlations ignore that. For the new row's standard scores z,
    u = z/√(rows + 1) and s = √(1 + u²), they obey s·sᵀ∘C_after = C_before + u·uᵀ.
    """
    (means, spreads, old), new = _moments(before), _moments(after)[2]
    core = np.argsort(-np.abs(new - old).sum(axis=0))[:CORE_COLUMNS]
    among, unit = np.ix_(core, core), (rows + 1) ** -0.5

    def misfit(z: Floats) -> Floats:
        s = np.hypot(1, unit * z)
        return np.ravel((np.outer(s, s) * new[among] - old[among]) / unit**2 - np.outer(z, z))

    starts = np.random.default_rng(0).normal(size=(STARTS, len(core)))
    u = unit * min((least_squares(misfit, z, max_nfev=60) for z in starts), key=lambda x: x.cost).x
    z = np.empty(len(means))
    for k in range(len(z)):  # Beside the core, column k's equations are linear in s_k and u_k.
        terms = np.column_stack([np.hypot(1, u) * new[core, k], -u])
        z[k] = np.linalg.lstsq(terms, old[core, k])[0][1] / unit
    z[core] = u / unit
    return (np.insert(means + sign * spreads * z, -1, 1) for sign in (1, -1))
