"""What a finished training leaves for people to read, beside the model and its record."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from secure_vfl.protocols.assessment import Assessment
from secure_vfl.protocols.workflow import PartyResult
from secure_vfl.stores.names import PAGE, TEST_SCORES
from secure_vfl.stores.predictions import scored_rows
from secure_vfl.stores.record import Summary
from secure_vfl.tables.cells import Text

ModelPage: TypeAlias = Callable[[Summary, Assessment | None], bytes]


def note(own: PartyResult) -> str:
    scores = f", and {TEST_SCORES} has the test rows' scores" * bool(
        own.assessment and own.assessment.scores
    )
    return f"In that folder, {PAGE} is the model's page{scores}."


def kept_note(earlier: Path | None) -> list[str]:
    return [f"The earlier model is kept in {earlier}."] * bool(earlier)


def files(folder: Path, page: bytes, party: PartyResult, ids: Text) -> dict[Path, bytes]:
    """`ids` are those of the table that this party trained with."""
    if not (found := party.assessment and party.assessment.scores):
        return {folder / PAGE: page}
    order = found.rows.argsort()
    ids, labels = ids[found.rows[order]], found.labels.take(order)
    scores = scored_rows(party.part, ids, labels, found.joint[order], found.alone[order])
    return {folder / PAGE: page, folder / TEST_SCORES: scores}
