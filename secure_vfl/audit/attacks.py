"""Simple inference from one role's view, each scored beside a guess made without the protocol.

An attack that finds nothing in the view falls back on that guess.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from secure_vfl.arrays import Floats, blocks, span
from secure_vfl.audit import records
from secure_vfl.audit.recording import Finding, Recording, order_of
from secure_vfl.coresets.samplers import SCORERS, TWO_STAGE
from secure_vfl.models.metrics import classification
from secure_vfl.protocols import coreset, gradient, gram, shuffled
from secure_vfl.protocols.fitting import Coefficients
from secure_vfl.protocols.prediction import PartialMargins
from secure_vfl.protocols.products import WeightedResiduals
from secure_vfl.protocols.sizes import BLOCK_ROWS
from secure_vfl.settings import KEY_HOLDER, SERVER

CHANCE = 0.5


def _auc(truth: Floats, guess: Floats) -> float:
    auc = classification(truth, guess)["auc"] if len(truth) else None
    return CHANCE if auc is None else auc


def _oddness(seen: Recording, party: str) -> Floats:
    """A party's only clue to the rare class without the protocol: how unusual a row looks."""
    return seen.holdings[party].scores("leverage", 0)


def _unaided_auc(seen: Recording, party: str) -> float:
    return max(CHANCE, _auc(seen.rare, _oddness(seen, party)))


def _worst(findings: list[Finding]) -> Iterator[Finding]:
    """Of several parties, the one that gains most."""
    yield max(findings, key=lambda finding: finding.value - finding.baseline)


def records_from_gram(seen: Recording) -> Iterator[Finding]:
    settings, server = seen.job.settings, seen.run.server
    found: list[set[int]] = [set(), set(), set()]
    for matrix in seen.views[SERVER].opened(gram.GramRows)[-1:]:
        sizes = server.sizes
        weights = np.ldexp(sizes.quantise_weights(server.coreset.weights), -sizes.weight_bits)
        bits = (shuffled if settings.protocol == "shuffled" else gram).FEATURE_BITS
        decoder = records.Decoder(matrix, weights, sizes.rows, bits, settings.model == "logistic")
        truth = np.hstack([*seen.blocks.values()])
        found[0] = records.recovered(decoder.from_single_columns(), truth)
        found[1] = records.recovered(decoder.from_differences(), truth) - found[0]
        found[2] = {row for *pair, row in decoder.lone_pairs() if (truth[row, pair] > 0).all()}
    target = "whole records, from one column of the Gram matrix or its siblings"
    yield Finding(SERVER, target, "records_recovered", len(found[0]), 0)
    target = "further records, from the difference of two columns"
    yield Finding(SERVER, target, "records_by_differencing", len(found[1]), 0)
    target = "two cells of a known row, from its weight in the Gram matrix"
    yield Finding(SERVER, target, "rows_identified", len(found[2]), 0)


def labels_from_weights(seen: Recording) -> Iterator[Finding]:
    view, rows, guess = seen.views[SERVER], seen.sample, np.zeros(len(seen.sample))
    for scores in view.opened(coreset.SampleScores):  # A high score is a low weight.
        first = seen.views[seen.job.roster.label_party].received(coreset.Sample)[0]
        rows, guess = np.frombuffer(first.rows, "<u4").astype(np.int64), scores
    whose = "pilot" if seen.job.settings.sampler == TWO_STAGE else "coreset"
    target = f"the {whose} rows' labels, from their weights"
    yield Finding(SERVER, target, "auc", _auc(seen.rare[rows], guess), CHANCE)


def labels_from_membership(seen: Recording) -> Iterator[Finding]:
    findings, rare = [], seen.rare
    for party in seen.feature_parties:
        oddest = np.argsort(-_oddness(seen, party), kind="stable")[: len(seen.sample)]
        unaided = float(max(rare.mean(), rare[oddest].mean()))
        target = "rows of the rare class, from membership of the coreset"
        findings.append(
            Finding(party, target, "precision", float(rare[seen.sample].mean()), unaided)
        )
    yield from _worst(findings)


def labels_from_coefficients(seen: Recording) -> Iterator[Finding]:
    rounds = seen.run.server.fit.rounds if seen.job.settings.protocol != "gram" else 0
    for when in ("first", "final")[not rounds :]:
        findings = []
        for party in seen.feature_parties:
            sent = [own.values for own in seen.views[party].received(Coefficients)][-rounds - 1 :]
            q = next((q for q in sent if any(q)), sent[-1]) if when == "first" else sent[-1]
            margins = seen.run.parties[party].part.encoding.margins(seen.holdings[party].table, q)
            unaided = _unaided_auc(seen, party)
            value = _auc(seen.positive, margins) if any(q) else unaided
            findings.append(
                Finding(party, f"labels, from its {when} coefficients", "auc", value, unaided)
            )
        yield from _worst(findings)


def _correlations(a: Floats, b: Floats) -> Floats:
    """Between each column of one and each of the other, in magnitude."""
    centred = [x - x.mean(axis=0) for x in (a, b)]
    a, b = (x / np.maximum(np.linalg.norm(x, axis=0), 1e-9) for x in centred)
    return np.asarray(np.abs(a.T @ b))


def features_from_scores(seen: Recording) -> Iterator[Finding]:
    me, parts = seen.job.roster.label_party, {n: s.part for n, s in seen.run.parties.items()}
    totals = seen.views[me].opened(PartialMargins)
    tested = bool(totals) and len(totals[0]) > 2
    tables = {n: seen.test_table(n) if tested else seen.holdings[n].table for n in parts}
    theirs = np.hstack([parts[name].encoding.apply(tables[name]) for name in seen.feature_parties])
    own = seen.holdings[me].block(parts[me].encoding, tables[me])
    unaided = _correlations(own, theirs).max(axis=0)
    aided = unaided
    if tested:
        rest = totals[0] - parts[me].margins(tables[me])
        aided = _correlations(rest[:, None], theirs)[0]
    value, baseline = max(
        zip(aided, unaided, strict=True), key=lambda x: x[0] - x[1], default=(0, 0)
    )
    target = "the partner's feature that gains most, from prediction scores"
    yield Finding(me, target, "correlation", float(value), float(baseline))


def rows_linked(seen: Recording) -> Iterator[Finding]:
    margins, rows = seen.views[KEY_HOLDER].opened(shuffled.ShuffledMargins), len(seen.sample)
    last = seen.run.server.fit.rounds
    # The guess pairs equal ranks. The shuffles, which the key holder lacks, say who was who.
    ranked = [
        order_of(key, rows)[np.argsort(np.abs(own), kind="stable")]
        for key, own in zip(seen.shuffles()[-last:], margins[-last:], strict=True)
    ]
    linked = max((float((a == b).mean()) for a, b in pairwise(ranked)), default=1 / rows)
    target = "rows linked between two rounds, at worst"
    yield Finding(KEY_HOLDER, target, "share_linked", linked, 1 / rows)


def _own_scores(seen: Recording, party: str) -> Floats:
    return seen.holdings[party].scores(seen.job.settings.sampler, seen.job.settings.strength)


def _fingerprinted(seen: Recording, party: str, guess: Floats | None) -> float:
    """The share of coreset rows for which the guess is this party's exact score."""
    if guess is None:
        return 0.0
    return float((np.abs(guess - _own_scores(seen, party)[seen.sample]) < 2.0**-44).mean())


def as_host(seen: Recording) -> Iterator[Finding]:
    """A feature party that also runs the server has both views."""
    view, sizes, findings = seen.views[SERVER], seen.run.server.sizes, []
    me, partner = seen.feature_parties[0], seen.job.roster.label_party
    scored = seen.job.settings.sampler in SCORERS and view.opened(coreset.SampleScores)
    guess = scored[0] - _own_scores(seen, me)[seen.sample] if scored else None
    target = "a partner's exact scores, which fingerprint records"
    yield Finding(f"{me} + server", target, "share_exact", _fingerprinted(seen, partner, guess), 0)
    for place, party in enumerate(seen.feature_parties):
        value = unaided = _unaided_auc(seen, party)
        for matrix in view.opened(gram.GramRows)[-1:]:
            own = [*range(sizes.columns)[sizes.own(place)], sizes.columns - 1]
            q = np.linalg.lstsq(matrix[np.ix_(own, own)], matrix[-1, own])[0][:-1]
            encoding = seen.run.parties[party].part.encoding
            value = _auc(seen.positive, encoding.margins(seen.holdings[party].table, q))
        target = "labels, from the Gram matrix and its own columns"
        findings.append(Finding(f"{party} + server", target, "auc", value, unaided))
    yield from _worst(findings)


def scores_in_the_clear(seen: Recording) -> Iterator[Finding]:
    party, total = seen.job.roster.label_party, coreset.score_sum(len(seen.sample))
    layouts = [layout for _, layout in total.blocks(len(seen.tables))]
    sent = seen.views[SERVER].in_the_clear(total.kind, layouts, party)
    guess = None if sent is None else np.ldexp(sent, -total.fraction_bits)
    target = "a party's exact scores, which fingerprint records"
    yield Finding(SERVER, target, "share_exact", _fingerprinted(seen, party, guess), 0)


def residuals_in_the_clear(seen: Recording) -> Iterator[Finding]:
    """In the first round of `gradient` the model is zero, so a residual is minus the target."""
    party, sizes = seen.feature_parties[0], seen.run.server.sizes
    layouts = [gradient.layout(sizes, span(rows)) for rows in blocks(sizes.sampled, BLOCK_ROWS)]
    residuals = seen.views[party].in_the_clear(WeightedResiduals, layouts)
    value = unaided = max(CHANCE, _auc(seen.rare[seen.sample], _oddness(seen, party)[seen.sample]))
    if residuals is not None:
        value = _auc(seen.positive[seen.sample], -residuals)
    yield Finding(party, "the coreset rows' labels, from residuals", "auc", value, unaided)


ON_EVERY_RUN = (
    records_from_gram,
    labels_from_weights,
    labels_from_membership,
    labels_from_coefficients,
    features_from_scores,
    rows_linked,
)
