"""What each party works out alone: a basis in which the joint fit is quick, and its own draw."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
import scipy

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets import guided
from secure_vfl.coresets.scores import leverage, whitening, whole
from secure_vfl.crypto.randomness import Stream
from secure_vfl.models.families import FAMILIES, Family
from secure_vfl.models.families.logistic import sigmoid
from secure_vfl.models.newton import Examples, newton, weighted_gram
from secure_vfl.models.objective import Penalty
from secure_vfl.mpc.curves import CEILING
from secure_vfl.protocols.methods import sampling_for
from secure_vfl.protocols.sealed.lasso import Lasso
from secure_vfl.protocols.sealed.ranges import FLOOR, Bound, Ranges
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData

PARTNER_CURVATURE = 0.02  # A partner does not know a classifier's mean curvature, and assumes this.
LEAST_CURVATURE, LEAST_STRENGTH = 1e-6, 1e-3  # For classes that the label party separates alone.
SMALLEST_COUNT = 32  # No count's scale is under the mean count over this, so no weight rounds away.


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
    """Each row's class, or its count's two terms of the loss."""
    misfit: Floats = field(default_factory=lambda: np.empty(0))
    """The residuals of its own fit."""
    curvature: float = 1.0
    """The loss's mean one there. The joint Hessian is then roughly this times n·I."""
    flattest: float = math.inf
    """Along a column with extreme values, the curvature that the other rows and λ give."""
    weights: Floats | float = 1.0
    """ω."""
    rounded_weights: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def penalty_rows(self) -> Floats:
        """With their offsets."""
        return self.roots[:, None] * np.column_stack([self.basis, self.start])

    @cached_property
    def lengths(self) -> Floats:
        return np.asarray(np.linalg.norm(self.x @ self.basis, axis=1))

    @cached_property
    def guided_scores(self) -> Floats:
        if not len(self.misfit):
            return self.lengths**2  # A partner's leverage.
        if not len(self.labels) or self.labels.ndim > 1:
            root = np.sqrt(self.weights)
            return guided.for_numbers(self.lengths * root, self.misfit * root)
        unusual = leverage(whole(self.x), self.roots**2 / PARTNER_CURVATURE)
        misfit = self.weights * self.misfit
        return guided.for_classes(self.lengths, misfit, self.labels, self.weights * unusual)


def _basis(gram: Floats) -> Floats:
    """B with Bᵀ·gram·B a projection. It is the symmetric one, so a resumed run finds the same."""
    whitener, scale = whitening(gram), np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    directions = scale[:, None] * whitener
    return np.asarray(whitener @ (directions / np.linalg.norm(directions, axis=0)).T)


def _count_scales(data: LocalData) -> Floats | float:
    """For counts, a: a row enters as its count and mean over a, with the weight a.

    That is the same loss, and it keeps the exponential's argument near zero or below it.
    """
    labels = cast(Labels, data.table.labels)
    if not labels.counts:
        return 1.0
    y, offsets = labels.values, data.table.offsets
    exposure = np.ones(1) if offsets is None else np.exp(offsets)
    expected = exposure * y.mean() / exposure.mean()
    least = max(min(1, y[y > 0].mean()), y.mean() / SMALLEST_COUNT)  # Rates may all be tiny.
    return np.asarray(np.maximum(np.maximum(y, expected), least))


def row_weights(data: LocalData) -> Floats:
    """ω at the label party, before it is scaled."""
    weights = data.weights()
    return (np.ones(len(data.table)) if weights is None else weights) * _count_scales(data)


def _label_partys(
    data: LocalData, block: Floats, family: Family, strength: float, scale: int, ranges: Ranges
) -> Prepared:
    x, n, kappa = block[:, :-1], len(block), _kappa(family)
    y = (block[:, -1] > 0).astype(np.float64) if family.binary else block[:, -1]
    weights, scales = np.ldexp(row_weights(data), -scale), _count_scales(data)
    y, known = y / scales, np.zeros(n) - np.log(scales)
    known += 0 if data.table.offsets is None else data.table.offsets
    penalised = np.append(np.ones(x.shape[1] - 1), 0.0)  # All but the intercept.
    steadied = Penalty(0.0 * penalised, penalised * max(strength, LEAST_STRENGTH))
    start = newton(lambda: [Examples(x, y, weights, known)], family, steadied, 1e-6)
    roots, margins = penalised * np.sqrt(2 * strength / kappa), x @ start + known
    misfit = family.slope(y, margins) / kappa
    curvatures = weights * family.curvature(y, margins) / kappa
    c = max(float(curvatures.mean()), LEAST_CURVATURE)
    hessian = weighted_gram(x, np.maximum(curvatures, c / FLOOR)) + np.diag(roots**2)
    party = Prepared(
        x, _basis(hessian / (c * n)), roots, start, margins, misfit=misfit, curvature=c
    )
    party = replace(party, weights=weights) if ranges.sizes.spread else party
    if family.counts:
        terms = np.column_stack([y, y - scipy.special.xlogy(y, y)])
        return replace(party, labels=terms)
    if family.binary:
        peak, mean_square = ranges.offsets  # Any start will do, so one beyond these is shrunk.
        shrink = max(1, np.abs(margins).max() / peak, np.sqrt(np.mean(margins**2) / mean_square))
        return replace(party, start=start / shrink, offsets=margins / shrink, labels=y)
    # With weights, its fit may be far off on the light rows. A start of zero never is.
    short = np.linalg.norm(roots * start) <= ranges.penalty[1]
    if short and ranges.offsets.holds(np.abs(misfit)):
        return replace(party, offsets=misfit)
    return replace(party, start=0 * start, offsets=-y)


def _kappa(family: Family) -> float:
    """For a squared loss of curvature κ, the objective is taken over κ."""
    linked = family.binary or family.counts
    return 1 if linked else float(family.curvature(np.zeros(1), np.zeros(1))[0])


def prepared(
    data: LocalData, least: int, model: str, strength: float, scale: int, ranges: Ranges
) -> Prepared:
    """The objective is taken over 2^scale, so that the weights' mean is at most one."""
    family, block = FAMILIES[model], data.block(data.supported(least), data.table)
    strength = min(math.ldexp(strength, -scale), ranges.strongest)
    if data.target:
        return _label_partys(data, block, family, strength, scale, ranges)
    roots = np.full(block.shape[1], np.sqrt(2 * strength / _kappa(family)))
    ridge = roots**2 / (PARTNER_CURVATURE if ranges.linked else 1)
    basis = _basis((block.T @ block + np.diag(ridge)) / len(block))
    return Prepared(block, basis, roots, 0 * roots, np.zeros(len(block)))


def first_residuals(party: Prepared, ranges: Ranges, lasso: Lasso | None) -> Floats:
    """At A, for t = 0: each row's residual with its weight, and then the penalty's rows'."""
    r, sizes = party.offsets, ranges.sizes
    if ranges.exponential:
        r = np.exp(r.clip(max=CEILING)) - party.labels[:, 0]
    elif ranges.linked:
        r = sigmoid(r) - party.labels
    margins = np.append(np.zeros(sizes.columns - sizes.widths[-1]), party.roots * party.start)
    return np.append(party.weights * r, lasso.clear_residuals(margins) if lasso else margins)


def check_bounds(party: Prepared, ranges: Ranges, place: int) -> None:
    ranges.columns[place].check(party.lengths, "its whitened rows")
    ranges.offsets.check(np.abs(party.offsets), "the margins of its own fit")
    stretch = np.linalg.svdvals(party.roots[:, None] * party.basis).max(initial=0)
    norms = stretch, np.linalg.norm(party.roots * party.start)
    for norm, most in zip(norms, ranges.penalty, strict=True):
        Bound(most, most**2).check(np.array([norm]), "its penalty's rows")


def draw(
    party: Prepared, data: LocalData, settings: Settings, ranges: Ranges, place: int, key: bytes
) -> tuple[Rows, Rows]:
    """Every row's level, and the rows that it picks: as many as its count, or one fewer."""
    sampling, stream = sampling_for(settings), Stream(key)
    scores: Floats = party.guided_scores if sampling.shows_labels else np.ones(len(party.x))
    if sampling.score:
        scores = data.scores(sampling.score, settings.strength)
    count = ranges.counts[place]
    floors = ranges.floors(place, party.lengths, party.offsets, party.weights)
    levels = guided.levels_for(scores, floors, count, stream.permutation(len(scores)))
    # In any order that the label party could guess, the first loss would name a partner's draw.
    order = stream.permutation(len(levels))
    if sampling.shows_labels and len(
        party.misfit
    ):  # Along the residuals, the picks' errors cancel.
        order = order[np.argsort((party.weights * party.misfit)[order], kind="stable")]
    return levels, guided.systematic(levels, order, stream.uniform(1)[0])[:count]
