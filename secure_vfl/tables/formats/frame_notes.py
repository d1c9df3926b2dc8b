"""What pandas notes in a Parquet file about the data frame that it was."""

import contextlib
import re
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from secure_vfl.tables.cells import TEXT, Cells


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
    def duration_units(self) -> dict[str | None, str]:
        """Of each column of durations, which Parquet holds as whole numbers."""
        found = ((x, re.fullmatch(r"timedelta64\[([mun]?s)\]", x.numpy_type)) for x in self.columns)
        return {column.field_name: unit[1] for column, unit in found if unit}

    def ranges(self, rows: int) -> Iterator[tuple[str, Cells]]:
        """An index of evenly spaced numbers is noted, and not stored. It may be the ID."""
        for own in (x for x in self.index_columns if isinstance(x, _Range) and x.step):
            if (
                isinstance(own.name, str)
                and len(range(*(ends := (own.start, own.stop, own.step)))) == rows
            ):
                yield own.name, Cells.of_text(np.arange(*ends).astype(TEXT))


def frame_notes(metadata: Mapping[bytes, bytes]) -> FrameNotes:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(metadata.get(b"pandas", b"{}"), type=FrameNotes)
    return FrameNotes()
