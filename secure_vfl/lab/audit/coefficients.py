"""Attacks by a party on its own coefficients. At the optimum they are sums of the residuals."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import scipy

from secure_vfl.arrays import Floats
from secure_vfl.lab.audit.findings import Finding, worst
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.protocols.sealed.release import MOST_LEVERAGE
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.target import Target

FEWEST_MARKED, MOST_SOLVED, RAREST_FLAG = 5, 5_000, 0.1


def _columns(seen: Recording, party: str) -> tuple[Floats, Floats]:
    """Its training rows, and its coefficients."""
    fit = seen.run.parties[party].part.fits[0]
    return fit.encoding.apply(seen.local[party].table), np.array(fit.plain)


def labels_read(seen: Recording, granted: bool = False) -> Iterator[Finding]:
    """Xᵀr = -2λq. So (X⁺)ᵀq follows the part of the residuals that lies along its columns."""
    truth = seen.labels > seen.labels.mean()

    def marked(party: str, target: str, guesses: list[Flags], rows: Flags | slice) -> Finding:
        unaided = float((truth[rows] == (truth.mean() > 0.5)).mean())
        right = max(float((guess == truth)[rows].mean()) for guess in guesses)
        value = max(right, unaided) if granted or seen.has_coefficients(party) else unaided
        return Finding(party, f"{target}, from its coefficients", "labels_read", value, unaided)

    def of(party: str) -> Iterator[Finding]:
        x, q = _columns(seen, party)
        inverse = np.linalg.pinv(x.T @ x, 1e-10, hermitian=True)
        pulls, leverage = x @ (inverse @ q), np.einsum("ij,ij->i", x @ inverse, x)
        # With many columns the model has all but learned the labels by heart.
        ranked = [clue > np.quantile(clue, 1 - truth.mean()) for clue in (pulls, x @ q)]
        yield marked(party, "all labels", ranked, slice(None))
        if (alone := leverage > MOST_LEVERAGE).sum() >= FEWEST_MARKED:
            yield marked(
                party,
                "the labels of people whom its columns single out",
                [pulls > 0, *ranked],
                alone,
            )

    return worst(finding for party in seen.partners for finding in of(party))


def _rarest_flag(seen: Recording) -> Floats | None:
    """Of the partners' columns with two values: who has the rarer."""
    flags = (
        x != np.median(x)
        for party in seen.partners
        for x in _columns(seen, party)[0].T
        if len(np.unique(x)) == 2
    )
    rare = [1.0 * flag for flag in flags if flag.mean() <= RAREST_FLAG]
    return min(rare, key=np.sum, default=None)


def _sparse_pull(x: Floats, curvatures: Floats, gradient: Floats) -> Floats:
    """The least f ≥ 0 with Xᵀf = ±gradient, but for a common shift of the margins."""
    shift = x.T @ curvatures
    across = np.eye(len(shift)) - np.outer(shift, shift) / (shift @ shift)
    system = np.vstack([across @ x.T, np.full(len(x), 0.1)])
    solved = (
        scipy.optimize.nnls(system, np.append(sign * across @ gradient, 0), maxiter=30 * len(x))
        for sign in (1, -1)
    )
    return np.asarray(min(solved, key=lambda pair: pair[1])[0])


def flags_found(seen: Recording, granted: bool = False) -> Iterator[Finding]:
    """What its own margins leave of its gradient is a sum over the few with a partner's flag."""
    me, settings = seen.job.roster.label_party, seen.job.settings
    if len(seen.labels) > MOST_SOLVED or (flag := _rarest_flag(seen)) is None:
        return
    data, family, (x, q) = seen.local[me], settings.family, _columns(seen, me)
    y = cast(Target, data.target).for_the_loss(cast(Labels, data.table.labels))
    x, margins = (
        np.column_stack([x, np.ones(len(x))]),
        seen.run.parties[me].part.margins(data.table),
    )

    def share(guess: Floats) -> float:
        return float(flag[np.argsort(-guess, kind="stable")[: int(flag.sum())]].mean())

    misfit = y - x @ np.linalg.lstsq(x, y)[0]
    value = unaided = max(share(misfit), share(-misfit), float(flag.mean()))
    if granted or seen.has_coefficients(me):
        pull = settings.strength * (np.sign(q) if settings.penalty == "l1" else 2 * q)
        weights = 1 if (given := data.weights()) is None else given
        gradient = x.T @ (weights * family.slope(y, margins)) + np.append(pull, 0)
        curvatures = weights * family.curvature(y, margins)
        value = max(unaided, share(_sparse_pull(x, curvatures, gradient)))
    target = "who has a partner's rarest flag, from its coefficients"
    yield Finding(me, target, "flags_found", value, unaided)
