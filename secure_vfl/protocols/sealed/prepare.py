"""What each party works out alone: a basis in which the joint fit is quick, and its own draw."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets import guided
from secure_vfl.coresets.scores import leverage, whitening, whole
from secure_vfl.crypto.randomness import Stream
from secure_vfl.models.families import FAMILIES
from secure_vfl.models.newton import newton, weighted_gram
from secure_vfl.models.objective import Penalty
from secure_vfl.protocols.methods import SAMPLERS
from secure_vfl.protocols.sealed.ranges import FLOOR, Bound, Ranges
from secure_vfl.settings import Settings
from secure_vfl.tables.encoding import Encoding
from secure_vfl.tables.local_data import LocalData

PARTNER_CURVATURE = 0.02  # A partner does not know a classifier's mean curvature, and assumes this.
LEAST_CURVATURE, LEAST_STRENGTH = 1e-6, 1e-3  # For classes that the label party separates alone.


@dataclass(frozen=True, repr=False)
class Prepared:
    """A party's coefficients will be `start + basis @ s`, for its block s of Rᵀt."""

    x: Floats
    """Standardised columns. The label party's end with the intercept."""
    basis: Floats
    roots: Floats
    """Penalty row k is this times e_k."""
    start: Floats
    offsets: Floats
    """Each row's margin at the start, less its label if that is a number."""
    labels: Floats = field(default_factory=lambda: np.empty(0))
    misfit: Floats = field(default_factory=lambda: np.empty(0))
    """The residuals of its own fit."""
    curvature: float = 1.0
    """The loss's mean one there. The joint Hessian is then roughly this times n·I."""

    @cached_property
    def lengths(self) -> Floats:
        return np.asarray(np.linalg.norm(self.x @ self.basis, axis=1))

    @cached_property
    def guided_scores(self) -> Floats:
        if not len(self.misfit):
            return self.lengths**2  # A partner's leverage.
        if not len(self.labels):
            return guided.for_numbers(self.lengths, self.misfit)
        unusual = leverage(whole(self.x), self.roots**2 / PARTNER_CURVATURE)
        return guided.for_classes(self.lengths, self.misfit, self.labels, unusual)


def supported(data: LocalData, least: int) -> Encoding:
    """On all training rows: a party's own coefficients are equations in their residuals."""
    return data.encoding.supported(data.table, least)


def _basis(gram: Floats) -> Floats:
    """B with Bᵀ·gram·B a projection. It is the symmetric one, so a resumed run finds the same."""
    whitener, scale = whitening(gram), np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    directions = scale[:, None] * whitener
    return np.asarray(whitener @ (directions / np.linalg.norm(directions, axis=0)).T)


def prepared(data: LocalData, least: int, model: str, strength: float, ranges: Ranges) -> Prepared:
    """For a squared loss of curvature κ, the objective is taken over κ."""
    family, block = FAMILIES[model], data.block(data.once(supported, least), data.table)
    n, kappa = (
        len(block),
        1 if ranges.linked else float(family.curvature(np.zeros(1), np.zeros(1))[0]),
    )
    if not data.target:
        roots = np.full(block.shape[1], np.sqrt(2 * strength / kappa))
        ridge = roots**2 / (PARTNER_CURVATURE if ranges.linked else 1)
        basis = _basis((block.T @ block + np.diag(ridge)) / n)
        return Prepared(block, basis, roots, 0 * roots, np.zeros(n))
    x, y = block[:, :-1], (block[:, -1] > 0).astype(np.float64) if ranges.linked else block[:, -1]
    penalised = np.arange(x.shape[1]) < x.shape[1] - 1
    steadied = Penalty(0.0 * penalised, penalised * max(strength, LEAST_STRENGTH))
    start, roots = newton(x, y, family, steadied, 1e-6), penalised * np.sqrt(2 * strength / kappa)
    margins = x @ start
    misfit, curvatures = family.slope(y, margins) / kappa, family.curvature(y, margins) / kappa
    c = max(float(curvatures.mean()), LEAST_CURVATURE)
    hessian = weighted_gram(x, np.maximum(curvatures, c / FLOOR)) + np.diag(roots**2)
    basis = _basis(hessian / (c * n))
    if not ranges.linked:
        return Prepared(x, basis, roots, start, misfit, misfit=misfit)
    peak, mean_square = ranges.offsets  # Any start will do, so one beyond these is shrunk.
    shrink = max(1, np.abs(margins).max() / peak, np.sqrt(np.mean(margins**2) / mean_square))
    return Prepared(x, basis, roots, start / shrink, margins / shrink, y, misfit, c)


def check_bounds(own: Prepared, ranges: Ranges, place: int) -> None:
    ranges.columns[place].check(own.lengths, "its whitened rows")
    ranges.offsets.check(np.abs(own.offsets), "the margins of its own fit")
    norms = np.linalg.norm(own.roots[:, None] * own.basis, 2), np.linalg.norm(own.roots * own.start)
    for norm, most in zip(norms, ranges.penalty, strict=True):
        Bound(most, most**2).check(np.array([norm]), "its penalty's rows")


def draw(
    own: Prepared, data: LocalData, settings: Settings, ranges: Ranges, place: int, key: bytes
) -> tuple[Rows, Rows]:
    """Every row's level, and the rows that it picks: as many as its count, or one fewer."""
    sampling, stream = SAMPLERS[settings.sampler], Stream(key)
    scores: Floats = own.guided_scores if sampling.shows_labels else np.ones(len(own.x))
    if sampling.score:
        scores = data.scores(sampling.score, settings.strength)
    count, floors = ranges.counts[place], ranges.floors(place, own.lengths, own.offsets)
    levels = guided.levels_for(scores, floors, count, stream.permutation(len(scores)))
    # In any order that the label party could guess, the first loss would name a partner's draw.
    order = stream.permutation(len(levels))
    if sampling.shows_labels and len(own.misfit):  # Along the residuals, the picks' errors cancel.
        order = order[np.argsort(own.misfit[order], kind="stable")]
    return levels, guided.systematic(levels, order, stream.uniform(1)[0])[:count]
