"""Attacks on per-row numbers: the label party's scores, and the key holder's margins."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.lab.audit import lattice
from secure_vfl.lab.audit.findings import Finding, correlations, most_gained, together
from secure_vfl.lab.audit.guesses import EXACT, Challenge
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.programs import KEY_HOLDER
from secure_vfl.protocols.mediated import prediction
from secure_vfl.protocols.mediated.samplers import two_stage
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.protocols.mediated.trainers.margins import ShuffledMargins, margin_sum
from secure_vfl.stores.linear import margins_of
from secure_vfl.tables.table import Table

FEWEST_ROWS = 3


class ScoredRows(NamedTuple):
    """Rows that were scored."""

    tables: Mapping[str, Table]
    rest: Floats
    """Each score, less the parts that the label party's operator knows. A column for each fit."""


def slack(total: SecureSum, parties: int) -> float:
    """How far these parties' rounding can move a sum, with some room for errors in the attack."""
    return max(EXACT / 2, total.unit * (parties / 2 + 0.15))


def scored(
    seen: Recording, tables: Mapping[str, Table], totals: Floats, every_fit: bool = False
) -> ScoredRows:
    """By the model, or by every fit of a list for λ."""
    total, parts = prediction.margin_sum(seen.job.settings, len(totals)), []
    for name in seen.label_side:
        result = seen.run.parties[name]
        parts.append(
            margins_of(result.local.every if every_fit else result.part.fits, tables[name])
        )
    *allies, own = parts
    known = np.sum([*map(total.rounded, allies), own if seen.sealed else total.rounded(own)], 0)
    return ScoredRows(tables, (totals.ravel() - known.ravel()).reshape(len(own), -1))


def _rows_of(seen: Recording, rows: Rows) -> dict[str, Table]:
    return {name: own.take(rows) for name, own in seen.tables.items()}


def tested(seen: Recording) -> ScoredRows | None:
    view, rows = seen.views[seen.job.roster.label_party], seen.partition.test
    totals = view.held.get("scores") or view.opened(prediction.PartialMargins)
    if not totals or len(rows) < FEWEST_ROWS:
        return None
    return scored(seen, _rows_of(seen, rows), totals[-1])


def validated(seen: Recording) -> ScoredRows | None:
    """A mediated protocol opens the scores by which λ is chosen."""
    if seen.sealed or len(rows := seen.partition.validation) < FEWEST_ROWS:
        return None
    totals = seen.views[seen.job.roster.label_party].opened(prediction.PartialMargins)[0]
    return scored(seen, _rows_of(seen, rows), totals, every_fit=True)


def partners_columns(seen: Recording, tables: Mapping[str, Table]) -> tuple[Floats, Floats]:
    """Those columns, and how well the best of the label party's own follows each."""
    theirs, own = (
        np.hstack([seen.block(name, tables[name]) for name in side])
        for side in (seen.partners, seen.label_side)
    )
    return theirs, correlations(own, theirs).max(axis=0)


def features_from_scores(seen: Recording, rows: ScoredRows | None = None) -> Iterator[Finding]:
    if not seen.partners:
        return
    rows = rows or tested(seen)
    tables = rows.tables if rows else seen.training_tables(seen.tables)
    theirs, unaided = partners_columns(seen, tables)
    aided = correlations(rows.rest, theirs).max(0) if rows else unaided
    target = "the partner's feature that gains most, from prediction scores"
    yield Finding(together(seen.label_side), target, "correlation", *most_gained(aided, unaided))


def records_from_scores(seen: Recording, rows: ScoredRows | None = None) -> Iterator[Finding]:
    """By default those of the test rows."""
    if not (seen.partners and (rows := rows or tested(seen))):
        return
    challenge = Challenge(seen.records({name: rows.tables[name] for name in seen.partners}))
    me, unaided, clues = together(seen.label_side), challenge.unaided(), rows.rest
    total = prediction.margin_sum(seen.job.settings, len(clues))
    searches = (challenge.by_search(own, slack(total, len(seen.partners))) for own in clues.T)
    searched, guessed = map(max, zip(*searches, strict=True))
    decoded = max(
        unaided,
        searched,
        challenge.by_linear_map(lattice.coordinates(clues[:, 0], total.unit, signed=True)),
        # This needs a score for each column.
        challenge.by_linear_map(np.column_stack([clues, np.ones(len(clues))])),
    )
    target = "the partners' whole records, decoded from scores"
    yield Finding(me, target, "records_from_scores", decoded, unaided)
    target = "the same, if it also guesses the likeliest record wherever a score leaves a choice"
    yield Finding(
        me, target, "records_guessed", max(decoded, guessed, challenge.by_lookup(clues)), unaided
    )


def records_unopened(seen: Recording) -> Iterator[Finding]:
    """With test rows whose scores were not opened, it has only the guess."""
    rows = seen.partition.test
    if seen.partners and len(rows) >= FEWEST_ROWS and not tested(seen):
        records = seen.records({name: seen.tables[name].take(rows) for name in seen.partners})
        unaided, target = (
            Challenge(records).unaided(),
            "the partners' whole records, from test scores",
        )
        yield Finding(together(seen.label_side), target, "records_guessed", unaided, unaided)


def records_from_the_pilot(seen: Recording) -> Iterator[Finding]:
    view = seen.views[seen.job.roster.label_party]
    if view.opened(two_stage.PilotMargins) and seen.partners:
        total = two_stage.margin_sum(seen.job.settings, len(seen.labels))
        sums = total, leverage = total, two_stage.leverage_sum(len(seen.labels))
        rests = np.column_stack(
            [view.opened(x.kind)[0] - x.rounded(view.contributions[x.kind]) for x in sums]
        )
        clues = rests / [total.unit, leverage.unit]
        challenge = Challenge(seen.records(seen.training_tables(seen.partners)))
        target, unaided = (
            "the partners' training records, from the pilot's sums",
            challenge.unaided(),
        )
        searched = challenge.by_search(rests[:, 0], slack(total, len(seen.tables) - 1))
        value = max(challenge.by_lookup(clues), *searched, unaided)
        yield Finding(together(seen.label_side), target, "records_from_the_pilot", value, unaided)


def _margins(seen: Recording) -> list[Floats]:
    """Each round's, put back in the sample's order. That is for marking: no attack uses it."""
    margins = seen.views[KEY_HOLDER].opened(ShuffledMargins)[-seen.run.result.fit.rounds :]
    return [own[np.argsort(order)] for own, order in zip(margins, seen.orders(), strict=True)]


def records_from_margins(seen: Recording) -> Iterator[Finding]:
    tables = seen.training_tables(seen.job.roster.order)
    challenge = Challenge(
        seen.records({name: own.take(seen.sample) for name, own in tables.items()})
    )
    margins, unaided = _margins(seen), challenge.unaided()
    unit = margin_sum(seen.job.settings, seen.run.result.sizes).unit
    found = [
        lattice.coordinates(own, unit, signed=False)
        for own in margins[:: max(len(margins) - 1, 1)]  # The first round and the last.
    ]
    target = "the records trained on, without the columns' names or scales, from margins"
    value = max([unaided, *map(challenge.by_linear_map, found)])
    yield Finding(KEY_HOLDER, target, "records_from_margins", value, unaided)


def rows_linked(seen: Recording) -> Iterator[Finding]:
    # The guess pairs equal ranks. Among equal sizes it can only follow the shuffled order.
    ranked = [
        order[np.argsort(np.abs(own[order]), kind="stable")]
        for own, order in zip(_margins(seen), seen.orders(), strict=True)
    ]
    chance = 1 / len(seen.sample)
    linked = max((float((a == b).mean()) for a, b in pairwise(ranked)), default=chance)
    target = "rows linked between two rounds, at worst"
    yield Finding(KEY_HOLDER, target, "share_linked", linked, chance)
