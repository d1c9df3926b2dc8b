"""Reads a data frame's columns into cells, so that it gives what its file would."""

from dataclasses import replace
from typing import Any

import numpy as np

from secure_vfl.tables.cells import TEXT, Cells, Stored, Text, as_text, cell_text
from secure_vfl.tables.sheets import Sheet


def is_frame(data: object) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def column_at(frame: Any, position: int) -> Any:
    return getattr(frame, "iloc", frame)[:, position]


def _objects(column: Any) -> list[Any]:
    # NaN and NaT differ from themselves, and NA is NA.
    return [x if isinstance(x, str) or str(x == x) == "True" else None for x in column.to_list()]


def _cells(column: Any) -> Cells:
    def spell() -> Text:
        if kind == "M":
            return np.where(np.isnat(values), "", np.datetime_as_string(values, "us")).astype(TEXT)
        if values.dtype == np.float32:  # As a wider float, 0.1 would gain digits.
            return as_text(values.astype(str).astype(float))
        return np.array([*map(cell_text, _objects(column))], TEXT)

    values, day = np.asarray(column), np.timedelta64(1, "D")
    if (kind := values.dtype.kind) == "M":
        return Cells(spell, np.asarray((values - np.datetime64("1970-01-01")) / day), "date")
    if kind == "m":
        return Cells.of_floats(np.asarray(values / day))
    if kind not in "biuf":
        return Cells.of_objects(_objects(column))
    stored: Stored = "flag" if kind == "b" else "number"
    # NumPy turns whole numbers into floats to hold a missing one, but the frame has them whole.
    return Cells(spell, values.astype(float), stored, floats="float" in str(column.dtype).lower())


def sheet_of(frame: Any, source: str, names: list[str], flags_as_numbers: bool = False) -> Sheet:
    """Its rows are known by their positions, from 0. A file's flags would be levels."""
    columns = [_cells(column_at(frame, k)) for k in range(len(names))]
    if flags_as_numbers:
        numeric = [cells.stored == "flag" and cells.others is None for cells in columns]
        columns = [
            replace(x, stored="number") if y else x for x, y in zip(columns, numeric, strict=True)
        ]
    return Sheet(source, names, columns, np.arange(len(frame)), "position")
