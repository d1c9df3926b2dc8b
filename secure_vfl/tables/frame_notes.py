"""What pandas notes in a Parquet file about the data frame that it was."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from secure_vfl.tables.cells import TEXT, Cells
from secure_vfl.tables.database import cursor, literally

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


class _Range(msgspec.Struct):
    name: str | int | None = None
    start: int = 0
    stop: int = 0
    step: int = 1


class _Column(msgspec.Struct):
    field_name: str | None = None
    numpy_type: str = ""


class FrameNotes(msgspec.Struct):
    index_columns: list[str | _Range] = []
    columns: list[_Column] = []

    @property
    def index_names(self) -> list[object]:
        return [own if isinstance(own, str) else own.name for own in self.index_columns]

    @property
    def ticks_a_day(self) -> dict[str, float]:
        """Of each column of durations, which Parquet holds as whole numbers."""
        units = {
            x.field_name: re.fullmatch(r"timedelta64\[([mun]?s)\]", x.numpy_type)
            for x in self.columns
        }
        return {name: _TICKS_A_DAY[unit[1]] for name, unit in units.items() if name and unit}

    def ranges(self, rows: int) -> Iterator[tuple[str, Cells]]:
        """An index of evenly spaced numbers is noted, and not stored. It may be the ID."""
        for own in (x for x in self.index_columns if isinstance(x, _Range) and x.step):
            if (
                isinstance(own.name, str)
                and len(range(*(ends := (own.start, own.stop, own.step)))) == rows
            ):
                yield own.name, Cells.of_text(np.arange(*ends).astype(TEXT))


def frame_notes(file: Path) -> FrameNotes:
    query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
    for (about,) in cursor().execute(query, [literally(file)]).fetchall():
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(about, type=FrameNotes)
    return FrameNotes()
