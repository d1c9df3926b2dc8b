"""What a finished training leaves for people to read, beside the model and its record."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from secure_vfl.files import write_private
from secure_vfl.protocols.assessment import Assessment
from secure_vfl.protocols.workflow import PartyResult
from secure_vfl.stores.names import PAGE, TEST_SCORES
from secure_vfl.stores.predictions import scored_rows
from secure_vfl.stores.record import Summary
from secure_vfl.tables.cells import Text

ModelPage: TypeAlias = Callable[[Summary, Assessment | None], bytes]


def note(own: PartyResult) -> str:
    scores = f", and {TEST_SCORES} has the test rows' scores" * bool(own.assessment)
    return f"In that folder, {PAGE} is the model's page{scores}."


def kept_note(earlier: Path | None) -> list[str]:
    return [f"The earlier model is kept in {earlier}."] * bool(earlier)


def save(
    folder: Path, files: Mapping[Path, bytes], page: bytes, own: PartyResult, ids: Text
) -> None:
    """With these other files. `ids` are those of the table that this party trained with."""
    files = {**files, folder / PAGE: page}
    if found := own.assessment:
        order = found.rows.argsort()
        ids, labels = ids[found.rows[order]], found.labels.take(order)
        scores = scored_rows(own.part, ids, labels, *(x[order] for x in found.scores))
        files[folder / TEST_SCORES] = scores
    write_private(files)
    if own.part.target and not found:  # They would be taken for this model's.
        (folder / TEST_SCORES).unlink(missing_ok=True)
