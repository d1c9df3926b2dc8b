"""Arrow's typed columns as cells. Parquet files and data frames both arrive in this form."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from secure_vfl.arrays import Floats
from secure_vfl.tables.cells import TEXT, Cells, Stored, Text, cell_text

TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_STRINGS = pa.string(), pa.large_string(), pa.string_view()


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def as_floats(column: Any) -> Floats:
    """With NaN for a null."""
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _written(value: object) -> str:
    """Of the types that Arrow does not write itself. A list is a level, such as [a, b]."""
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {_written(x)}" for name, x in value.items()) + "}"
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    return cell_text(value)


def as_texts(column: Any) -> Text:
    """A time with a zone is written in UTC, so that the machine's own zone has no say."""
    kind = column.type
    if types.is_timestamp(kind) or types.is_time(kind):
        zone = "Z" if types.is_timestamp(kind) and kind.tz else ""
        local = column.cast(pa.timestamp(kind.unit)) if zone else column
        texts = pc.replace_substring_regex(local.cast(pa.string()), r"\.0+$|(\.\d+?)0+$", r"\1")
        column = pc.binary_join_element_wise(texts, zone, "")
    elif not (types.is_primitive(kind) or types.is_decimal(kind) or kind in _STRINGS):
        return np.array([*map(_written, column.to_pylist())], TEXT)
    padded = column.cast(pa.large_string()).fill_null("")
    texts = pc.utf8_trim_whitespace(pc.ascii_rtrim(padded, "\0"))
    return np.asarray(texts.to_numpy(zero_copy_only=False).astype(TEXT))


def cells_of(column: Any) -> Cells:
    """Dates are days since 1970, and durations are days."""
    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind, spell = column.type, partial(as_texts, column)
    if types.is_floating(kind):
        return Cells.of_floats(column.to_numpy(zero_copy_only=False))
    if types.is_duration(kind):
        return Cells.of_floats(as_floats(column.cast(pa.int64())) / TICKS_A_DAY[kind.unit])
    if types.is_date(kind):
        return Cells(spell, as_floats(column.cast(pa.date32()).cast(pa.int32())), "date")
    if types.is_timestamp(kind):
        return Cells(spell, as_floats(column.cast(pa.int64())) / TICKS_A_DAY[kind.unit], "date")
    if is_number(kind) or types.is_boolean(kind):
        stored: Stored = "number" if is_number(kind) else "flag"
        return Cells(spell, as_floats(column), stored)
    return Cells.of_text(spell())
