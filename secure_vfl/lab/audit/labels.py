"""Attacks on the labels, by roles whose operators do not have them."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.coresets.scores import plain_leverage
from secure_vfl.lab.audit.findings import CHANCE, Finding, auc, rank_correlation, together, worst
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.programs import SERVER
from secure_vfl.protocols.mediated.samplers.scored import SampleScores
from secure_vfl.protocols.mediated.trainers import Coefficients
from secure_vfl.tables.columns.labels import Labels


def oddness(seen: Recording, side: list[str]) -> Floats:
    """A party's only clue to the rare class without the protocol: how unusual a row looks."""
    return np.asarray(np.sum([seen.local[party].scores(plain_leverage, 0) for party in side], 0))


def unaided_auc(seen: Recording, side: list[str]) -> float:
    return max(CHANCE, auc(seen.rare, oddness(seen, side)))


def labels_from_weights(seen: Recording) -> Iterator[Finding]:
    if seen.server_has_labels:
        return
    rows = seen.first_sample
    scores = next(iter(seen.views[SERVER].opened(SampleScores)), np.zeros(len(rows)))
    whose = "pilot" if seen.run.result.workload.pilot else "coreset"
    target = f"the {whose} rows' labels, from their weights"  # A high score is a low weight.
    yield Finding(SERVER, target, "auc", auc(seen.rare[rows], scores), CHANCE)
    if not seen.job.settings.family.binary:
        target = f"how far the {whose} rows' labels are from the mean, from their weights"
        value = rank_correlation(scores, seen.label_sizes[rows])
        yield Finding(SERVER, target, "label_rank", value, 0)


def _either_way(truth: Floats, clue: Floats) -> float:
    """Which way a clue points is the kind of thing that is commonly known."""
    return max(area := auc(truth, clue), 1 - area)


def labels_from_row_weights(seen: Recording) -> Iterator[Finding]:
    if not seen.server_has_labels and seen.row_weights is not None:
        value = _either_way(seen.rare[seen.sample], seen.row_weights)
        yield Finding(SERVER, "the labels, from the label party's weights", "auc", value, CHANCE)


def labels_from_alignment(seen: Recording) -> Iterator[Finding]:
    """A partner is told how many rows each person has, and which rows are the later ones."""
    table = seen.tables[seen.job.roster.label_party]
    labels, clues = cast(Labels, table.labels), dict[str, Floats]()
    if table.people is not None:
        clues["how many rows each person has"] = np.bincount(table.people).astype(float)[
            table.people
        ]
    if labels.later is not None:
        clues["which rows are the later ones"] = labels.later.astype(float)
    truths = [labels.values == place for place in range(len(labels.classes))]
    truths = truths or [labels.values > np.quantile(labels.values, 0.9)]
    for side in seen.partner_sides[:1]:
        for name, clue in clues.items():
            value = max(_either_way(1.0 * truth, clue) for truth in truths)
            yield Finding(together(side), f"labels, from {name}", "auc", value, CHANCE)


def labels_from_membership(seen: Recording) -> Iterator[Finding]:
    def of(side: list[str]) -> Finding:
        oddest = np.argsort(-oddness(seen, side), kind="stable")[: len(seen.sample)]
        unaided = float(max(seen.rare.mean(), seen.rare[oddest].mean()))
        target = "rows of the rare class, from membership of the coreset"
        value = seen.rare[seen.sample].mean()
        return Finding(together(side), target, "precision", float(value), unaided)

    return worst(map(of, seen.partner_sides))


def labels_from_coefficients(seen: Recording) -> Iterator[Finding]:
    rounds = seen.run.result.fit.rounds if seen.trainer.rounds else 0

    def margins(party: str, when: str) -> Floats:
        sent = [own.values for own in seen.views[party].received(Coefficients)][-rounds - 1 :]
        q = next((q for q in sent if any(q)), sent[-1]) if when == "first" else sent[-1]
        return seen.run.parties[party].part.encoding.margins(seen.local[party].table, q)

    def of(side: list[str], when: str) -> Finding:
        guess, unaided = np.sum([margins(x, when) for x in side], 0), unaided_auc(seen, side)
        value = auc(seen.positive, guess) if guess.any() else unaided
        return Finding(
            together(side), f"labels, from its {when} coefficients", "auc", value, unaided
        )

    times = ("first", "final")[not rounds :]
    return worst(of(side, when) for when in times for side in seen.partner_sides)
