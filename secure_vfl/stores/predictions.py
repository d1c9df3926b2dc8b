"""Files for a spreadsheet, such as the label party's predictions."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats
from secure_vfl.files import write_private
from secure_vfl.stores.model_part import ModelPart
from secure_vfl.tables.labels import Labels
from secure_vfl.tables.numbers import parse_number
from secure_vfl.tables.sheets import Text


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(cell, str) and re.match(r"[-=+@\t\r].", cell, re.DOTALL)
    return f"'{cell}" if formula and not parse_number(str(cell)) else cell


def csv_bytes(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode()


def _by_id(part: ModelPart, ids: Text, columns: Mapping[str, NDArray[Any]]) -> bytes:
    rows = zip(ids.tolist(), *(column.tolist() for column in columns.values()), strict=True)
    return csv_bytes([part.id_column, *columns], rows)


def save_predictions(path: Path, part: ModelPart, ids: Text, scores: Floats) -> None:
    write_private({path: _by_id(part, ids, part.predictions(scores))})


def scored_rows(part: ModelPart, ids: Text, labels: Labels, joint: Floats, alone: Floats) -> bytes:
    """The test rows, with what the joint model and the label party's own make of them."""
    truth = np.take(labels.classes, labels.values.astype(int)) if labels.classes else labels.values
    columns = {"label": truth, **({} if labels.weights is None else {"weight": labels.weights})}
    baseline = {f"baseline_{name}": own for name, own in part.predictions(alone).items()}
    return _by_id(part, ids, columns | part.predictions(joint) | baseline)
