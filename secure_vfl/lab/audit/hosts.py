"""Attacks by a party whose operator also runs the server, and so has both views."""

from collections.abc import Iterator

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.lab.audit import findings, scores
from secure_vfl.lab.audit.findings import Finding, auc, correlations, together, worst
from secure_vfl.lab.audit.gram import servers_matrix
from secure_vfl.lab.audit.guesses import Challenge, search
from secure_vfl.lab.audit.labels import unaided_auc
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.programs import SERVER
from secure_vfl.protocols.mediated.prediction import margin_sum
from secure_vfl.protocols.mediated.samplers.scored import SampleScores, Total
from secure_vfl.tables.features.encoding import FEW_VALUES

FINGERPRINTS = "a partner's exact scores, which fingerprint records"


def _others_scores(seen: Recording, side: list[str]) -> Floats | None:
    summed = seen.views[SERVER].opened(SampleScores)
    return summed[0] - np.sum([*map(seen.sent_scores, side)], axis=0) if summed else None


def fingerprinted(seen: Recording, party: str, guess: Floats | None) -> float:
    """The share of the first drawn rows for which the guess is this party's exact score."""
    if guess is None:
        return 0.0
    return float((np.abs(guess - seen.sent_scores(party)[: len(guess)]) < 2.0**-44).mean())


def _fingerprints(seen: Recording, side: list[str]) -> float:
    guess, others = _others_scores(seen, side), (x for x in seen.tables if x not in side)
    return max((fingerprinted(seen, party, guess) for party in others), default=0)


def _places(seen: Recording, side: list[str]) -> list[int]:
    """Of these parties' columns in the Gram matrix."""
    sizes, order = seen.run.result.sizes, seen.job.roster.order
    places = [k for name in side for k in range(sizes.columns)[sizes.own(order.index(name))]]
    return places + [sizes.columns] * (order[-1] in side)


def _estimates(seen: Recording, side: list[str], wanted: list[int]) -> Floats | None:
    """The wanted columns on every training row, by regression on this side's own."""
    if (matrix := servers_matrix(seen)) is None:
        return None
    x = np.hstack([seen.block(name, seen.local[name].table) for name in side])
    own = [*_places(seen, side), seen.run.result.sizes.columns - 1]  # With the intercept.
    q = np.linalg.lstsq(matrix[np.ix_(own, own)], matrix[np.ix_(own, wanted)])[0]
    return np.asarray(x @ q[:-1])


def _label_sizes(seen: Recording, side: list[str], me: str) -> Iterator[Finding]:
    """With no other column, a row's leverage is (t² + 1)/n, for its standardised label t."""
    truth, rows = seen.label_sizes[seen.first_sample], len(seen.labels)
    if (rest := _others_scores(seen, side)) is None:
        return
    target = "how far the drawn rows' labels are from the mean, from the others' scores"
    yield Finding(me, target, "label_rank", findings.rank_correlation(rest, truth), 0)
    if seen.run.result.workload.pilot:
        rest = (2 * rest - 1 / rows) * seen.views[side[0]].received(Total)[0].score
    # The score may be the leverage or its root.
    guesses = np.sqrt(np.maximum(rows * (rest - 1 / rows) ** np.array([[1], [2]]) - 1, 0))
    unaided = float(np.bincount(np.rint(truth / 0.02).astype(int)).max() / len(truth))
    exact = max(float((np.abs(guesses - truth) < 0.01).mean(axis=1).max()), unaided)
    yield Finding(me, "those labels exactly, up to their sign", "labels_up_to_sign", exact, unaided)


def _by_a_partner(seen: Recording, side: list[str]) -> Iterator[Finding]:
    me, unaided = together([*side, SERVER]), unaided_auc(seen, side)
    yield Finding(me, FINGERPRINTS, "share_exact", _fingerprints(seen, side), 0)
    guess = _estimates(seen, side, [-1])
    value = unaided if guess is None else auc(seen.positive, guess[:, 0])
    yield Finding(me, "labels, from the Gram matrix and its own columns", "auc", value, unaided)
    if not seen.job.settings.family.binary:
        yield from _label_sizes(seen, side, me)


def _records_from_the_model(seen: Recording, me: str) -> Iterator[Finding]:
    """It is granted each column's levels and their shares, as from a code book, but no record."""
    levels = np.hstack([seen.blocks[name] for name in seen.partners])
    if (rows := scores.tested(seen)) and all(len(np.unique(x)) <= FEW_VALUES for x in levels.T):
        challenge = Challenge(
            np.hstack([seen.block(name, rows.tables[name]) for name in seen.partners])
        )
        q = seen.run.result.fit.coefficients[_places(seen, seen.partners)]
        slack = scores.slack(margin_sum(seen.job.settings, 0), len(seen.partners))
        value = challenge.mark(search(rows.rest[challenge.marked, 0], levels, q, slack)[0])
        unaided = challenge.unaided()
        target = "the partners' whole records, from scores, coefficients and the columns' levels"
        yield Finding(me, target, "records_from_the_model", max(value, unaided), unaided)


def _by_the_label_party(seen: Recording) -> Iterator[Finding]:
    side, me = seen.label_side, together([*seen.label_side, SERVER])
    yield Finding(me, FINGERPRINTS, "share_exact", _fingerprints(seen, side), 0)
    theirs, unaided = scores.partners_columns(seen, seen.training_tables(seen.tables))
    guess = _estimates(seen, side, _places(seen, seen.partners))
    aided = unaided if guess is None else correlations(guess, theirs).diagonal()
    target = "the partner's feature that gains most, from the Gram matrix and its own columns"
    yield Finding(me, target, "correlation", *findings.most_gained(aided, unaided))
    yield from _records_from_the_model(seen, me)


def as_arranged(seen: Recording) -> Iterator[Finding]:
    """Nothing, if the server is independent."""
    if (side := seen.side(SERVER)) and seen.partners:
        yield from (
            _by_the_label_party(seen) if seen.server_has_labels else _by_a_partner(seen, side)
        )


def as_host(seen: Recording) -> Iterator[Finding]:
    """If a party ran the server: the partner that would gain most, then the label party."""
    yield from worst(x for side in seen.partner_sides for x in _by_a_partner(seen, side))
    yield from _by_the_label_party(seen) if seen.partners else ()
