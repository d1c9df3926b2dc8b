"""Attacks on what sealed does show: the label party's gradients, and any coefficients."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.lab.audit.findings import CHANCE, Finding, auc, together, worst
from secure_vfl.lab.audit.labels import unaided_auc
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.models.newton import weighted_gram
from secure_vfl.models.optimisers import Optimiser
from secure_vfl.models.row_weights import scale_of

SMALL_GROUP = 4


def _explained(truth: Floats, guess: Floats, axis: int | None = None) -> float:
    """The share of the truth's squares that the guess accounts for, at best along the axis."""
    left, whole = (np.sum(x**2, axis=axis) for x in (truth - guess, truth))
    return float(np.max(1 - left / np.maximum(whole, 1e-9), initial=0, where=whole > 1e-9))


def _strongest(hessian: Floats) -> float:
    """For two whitened sides, the eigenvalues are 1 ± each canonical correlation."""
    values = np.linalg.eigvalsh(hessian)
    return float((values[-1] - values[0]) / (values[-1] + values[0]))


def from_gradients(seen: Recording, unrotated: bool = False) -> Iterator[Finding]:
    """The label party takes its optimiser's curvature for that of the whitened columns.

    `unrotated` hands it B's rotation, which is as if there were none.
    """
    if not seen.partners:
        return
    roster, family = seen.job.roster, seen.job.settings.family
    prepared = [seen.views[name].held["prepared"][0] for name in roster.order]
    guess = cast(Optimiser, seen.run.result.fit.optimiser).hessian
    if unrotated:
        rotation = seen.views[seen.job.first_partner].held["rotation"][0]
        guess = rotation.T @ guess @ rotation
    x, width = np.hstack([x.x @ x.basis for x in prepared]), prepared[-1].x.shape[1]
    margins = np.sum([y.part.margins(seen.local[x].table) for x, y in seen.run.parties.items()], 0)
    linked = family.binary or family.counts
    curvatures = family.curvature(seen.labels, margins) if linked else np.ones(len(x))
    if (weights := seen.local[roster.label_party].weights()) is not None:
        curvatures = curvatures * np.ldexp(weights, -scale_of(weights))
    truth, me = weighted_gram(x, curvatures), roster.label_party
    for place, block in enumerate(x.roots[:, None] * x.basis for x in prepared):
        columns = seen.run.result.sizes.own(place)
        truth[columns, columns] += block.T @ block
    value = _explained(truth[-width:, :-width], guess[-width:, :-width])
    yield Finding(me, "the Gram matrix between the sides, from gradients", "explained", value, 0)
    fitted = x[:, -width:] @ np.linalg.lstsq(truth[-width:, -width:], guess[-width:, :-width])[0]
    target = "a partner's most exposed column, from gradients"
    yield Finding(me, target, "explained", _explained(x[:, :-width], fitted, axis=0), 0)
    if not unrotated:
        value = max(0, 1 - abs(_strongest(guess) / max(_strongest(truth), 1e-9) - 1))
        target = "the strongest correlation between the sides, from gradients"
        yield Finding(me, target, "closeness", value, 0)


def labels_from_coefficients(seen: Recording, granted: bool = False) -> Iterator[Finding]:
    def of(side: list[str]) -> Finding:
        known = [name for name in side if granted or seen.has_coefficients(name)]
        parts = (seen.run.parties[x].part.margins(seen.local[x].table) for x in known)
        guess = sum(parts, np.zeros(len(seen.labels)))
        unaided, target = unaided_auc(seen, side), "labels, from its final coefficients"
        return Finding(
            together(side), target, "auc", max(auc(seen.positive, guess), unaided), unaided
        )

    return worst(map(of, seen.partner_sides))


def labels_of_small_groups(seen: Recording, granted: bool = False) -> Iterator[Finding]:
    """A column that is set in a few picks has a coefficient that follows their residuals."""

    def of(party: str) -> Iterator[Finding]:
        data, part = seen.local[party], seen.run.parties[party].part
        names = (feature.name for feature in part.encoding.features)
        q, x = dict(zip(names, part.fits[0].plain, strict=True)), data.encoding.apply(data.table)
        picks = next((drawn for _, drawn in seen.views[party].held.get("draw", ())), slice(None))
        x, positive = (x - np.median(x, axis=0))[picks], seen.positive[picks]
        rare = np.flatnonzero(np.count_nonzero(x, axis=0) <= SMALL_GROUP)
        if (rows := x[:, rare].any(axis=1)).any():
            guess = x[rows][:, rare] @ [q.get(data.encoding.features[k].name, 0.0) for k in rare]
            guess *= granted or seen.has_coefficients(party)
            target = (
                f"labels in groups of which it has up to {SMALL_GROUP} picks, from coefficients"
            )
            yield Finding(party, target, "auc", auc(positive[rows], guess), CHANCE)

    return worst(finding for party in seen.partners for finding in of(party))
