"""Reads a data frame's columns into cells, so that it gives what its file would."""

from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from secure_vfl.names import fold
from secure_vfl.tables.sheets import TEXT, Cells, Sheet, as_text, cell_text


def is_frame(data: object) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def column_at(frame: Any, position: int) -> Any:
    return getattr(frame, "iloc", frame)[:, position]


def _is_missing(value: object) -> bool:
    return value is None or str(value == value) != "True"  # NaN and NaT differ, and NA is NA.


def _cells(column: Any, as_written: bool, flags_as_text: bool) -> Cells:
    """Numbers stay numbers unless they are wanted `as_written`, as IDs and codes are."""
    values = np.asarray(column)
    if values.dtype.kind == "M":
        return np.where(np.isnat(values), "", np.datetime_as_string(values, "us")).astype(TEXT)
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "D"))
    if values.dtype.kind in ("iuf" if flags_as_text else "biuf") and not as_written:
        return values.astype(float)
    if values.dtype == np.float32 and as_written:  # As a wider float, 0.1 would gain digits.
        return as_text(values.astype(str).astype(float))
    known = [None if _is_missing(value) else value for value in column.to_list()]
    as_written |= flags_as_text and any(isinstance(x, bool | np.bool_) for x in known)
    if not as_written and all(isinstance(x, Real | Decimal | np.bool_ | None) for x in known):
        return np.array(known, float)
    return np.array(["" if x is None else cell_text(x).strip() for x in known], TEXT)


def sheet_of(
    frame: Any,
    source: str,
    names: list[str],
    as_written: Collection[str] = (),
    flags_as_text: bool = False,
) -> Sheet:
    """Its rows are known by their positions, from 0. A file would hold `flags_as_text`."""
    texts = {*map(fold, as_written)}
    columns = [
        _cells(column_at(frame, k), fold(name) in texts, flags_as_text)
        for k, name in enumerate(names)
    ]
    return Sheet(source, names, columns, np.arange(len(frame)), "position")
