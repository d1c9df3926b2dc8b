"""Reads any library's data frame into cells, so that it gives what its file would."""

from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe

from secure_vfl.tables.cells import Cells
from secure_vfl.tables.formats import arrow
from secure_vfl.tables.sheets import Sheet


def _wrapped(data: Any) -> object:
    """pandas' frames stay as they are, since narwhals refuses names that repeat."""
    return data if is_pandas_like_dataframe(data) else nw.from_native(data, pass_through=True)


def collected(data: Any) -> Any:
    """A lazy frame is computed. Anything else is left alone."""
    frame = _wrapped(data)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else data


def is_frame(data: object) -> bool:
    return is_pandas_like_dataframe(data) or isinstance(_wrapped(data), nw.DataFrame)


def series_of(frame: Any) -> list[nw.Series[Any]]:
    if is_pandas_like_dataframe(frame):
        return [nw.from_native(column, series_only=True) for _, column in frame.items()]
    return [*nw.from_native(frame, eager_only=True).iter_columns()]


def _cells(column: nw.Series[Any]) -> Cells:
    if column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype.is_nested():
        return arrow.cells_of(column.to_arrow())
    empty = column.is_null().to_list()
    pairs = zip(column.to_list(), empty, strict=True)
    return Cells.of_objects([None if is_empty else cell for cell, is_empty in pairs])


def sheet_of(frame: Any, source: str, names: list[str], flags_as_numbers: bool = False) -> Sheet:
    """Its rows are known by their positions, from 0. A file's flags would be levels."""
    columns = [*map(_cells, series_of(frame))]
    if flags_as_numbers:
        numeric = [cells.stored == "flag" and cells.others is None for cells in columns]
        columns = [
            replace(x, stored="number") if y else x for x, y in zip(columns, numeric, strict=True)
        ]
    return Sheet(source, names, columns, np.arange(len(frame)), "position")
