"""Files for a spreadsheet, such as the label party's predictions."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from secure_vfl.arrays import Floats
from secure_vfl.files import write_private
from secure_vfl.stores.model_part import ModelPart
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


def save_predictions(path: Path, part: ModelPart, ids: Text, scores: Floats) -> None:
    columns = part.predictions(scores)
    rows = zip(ids.tolist(), *(column.tolist() for column in columns.values()), strict=True)
    write_private({path: csv_bytes([part.id_column, *columns], rows)})
