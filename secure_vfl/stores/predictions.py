"""Files for a spreadsheet, such as the label party's predictions."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats
from secure_vfl.errors import SecureVflError, spell
from secure_vfl.stores.names import OF_SCORES
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.spelling.ids import columns_of
from secure_vfl.tables.spelling.numbers import is_number

SCORED_BY, JOINT, OWN, STALE = "scored_by", "joint", "own", ".stale"
_BREAKS = "\r\n;\t"
_HEADER = re.compile(rf"[^\n]+,prediction(,points)?(,{SCORED_BY})?(,reason_1,[^\n]+)?\n".encode())


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(cell, str) and re.match(r"[-=+@\t\r].", cell, re.DOTALL)
    return f"'{cell}" if formula and not is_number(str(cell)) else cell


def csv_bytes(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    lines: list[str] = []
    # The writer quotes a cell that holds any character of its line ending. Each of these starts a
    # new row or cell in some spreadsheet.
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator=_BREAKS)
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    return "".join(f"{line.removesuffix(_BREAKS)}\n" for line in lines).encode()


def by_id(part: ModelPart, ids: Text, columns: Mapping[str, NDArray[Any]]) -> bytes:
    rows = zip(*(own.tolist() for own in (*columns_of(ids), *columns.values())), strict=True)
    return csv_bytes([*part.key, *columns], rows)


def _holds_predictions(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_HEADER.fullmatch(file.readline(1 << 16).replace(b"\r", b"")))


@contextmanager
def superseding(path: Path) -> Iterator[None]:
    """Earlier predictions step aside at once, so that no failure leaves them looking new."""
    records = {Path(f"{path}{OF_SCORES}"): Path(f"{path}{STALE}{OF_SCORES}")}
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    moves = {path: Path(f"{path}{STALE}")} | records
    if moved := _holds_predictions(path):
        for old in filter(Path.exists, moves):
            old.replace(moves[old])
    try:
        yield
    except SecureVflError as error:
        error.template += f". The earlier predictions are now {moves[path]}" * moved
        error.args = (spell(error.template),)
        raise
    if _holds_predictions(moves[path]):
        for stale in moves.values():
            stale.unlink(missing_ok=True)


def scored_rows(part: ModelPart, ids: Text, labels: Labels, joint: Floats, alone: Floats) -> bytes:
    """The test rows, with what the joint model and the label party's own make of them."""
    truth = np.take(labels.classes, labels.values.astype(int)) if labels.classes else labels.values
    columns = {"label": truth, **({} if labels.weights is None else {"weight": labels.weights})}
    baseline = {f"baseline_{name}": own for name, own in part.predictions(alone).items()}
    return by_id(part, ids, columns | part.predictions(joint) | baseline)
