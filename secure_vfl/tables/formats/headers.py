"""Finds the header among a file's first rows, and the table below it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from secure_vfl.errors import DataError
from secure_vfl.names import unguarded
from secure_vfl.tables.sheets import name_key, position, suggestion
from secure_vfl.tables.spelling.numbers import is_number

HEADER_SEARCH_LINES = 50


class NoHeaderError(DataError):
    pass


class Anchor(NamedTuple):
    """The column by which the header is found, such as the ID."""

    name: str
    no_header: bool = False

    @property
    def headerless(self) -> bool:
        """Of several files, one whose anchor has a name of its own does have a header."""
        return self.no_header and bool(re.fullmatch(r"(@|column)[0-9]+", self.name.lower()))

    @property
    def positional(self) -> bool:
        return self.headerless or position(self.name) is not None

    def is_in(self, cells: Iterable[str]) -> bool:
        return name_key(self.name) in map(name_key, cells)

    def first_row(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The header or, without one, the first row of the table. Titles come before it."""
        if not self.positional:
            return next((k for k, cells in enumerate(rows) if self.is_in(cells)), None)
        filled = [sum(map(bool, map(str.strip, cells))) for cells in rows]
        ((usual, _),) = Counter(filter(None, filled[::-1])).most_common(1) or [(1, 0)]
        # A header names most columns. A row of data has room for them, but may leave them empty.
        least, width = (min(2, usual), usual) if self.headerless else (usual // 2 + 1, 0)
        return next((k for k, x in enumerate(rows) if filled[k] >= least and len(x) >= width), None)

    def missing(self, source: Path, seen: Iterable[str]) -> DataError:
        return NoHeaderError(
            f"{source}: no header has a column {self.name!r}{suggestion(self.name, seen)}",
            f"check that name, and that the header is within the first {HEADER_SEARCH_LINES} "
            "lines. Parties may name their IDs differently, as in ⟨id=PARTY=COLUMN⟩. Without a "
            "header, pass ⟨no_header⟩ and name a column by its position, as @3",
        )

    def names(self, source: Path, cells: Sequence[str]) -> list[str]:
        """The columns' names, given the first row."""
        if (position(self.name) or 0) >= len(cells) and not self.is_in(cells):
            cause = f"{source}: it has {len(cells)} column(s), so none is {self.name}"
            raise DataError(cause, "count the columns from 1")
        if self.headerless:
            names = [f"column{k}" for k in range(1, len(cells) + 1)]
            if position(self.name) is None and not self.is_in(names):
                raise self.missing(source, names)
            return names
        # pandas calls its columns 0, 1, 2.
        numbered = [x.strip() for x in cells] == [*map(str, range(len(cells)))]
        numbers = sum(is_number(cell.strip()) for cell in cells)
        if self.positional and 2 * numbers >= len(cells) and not numbered:
            cause = f"{source}: its first row holds numbers, and does not look like a header"
            raise DataError(cause, "pass ⟨no_header⟩, or name the column")
        return [unguarded(" ".join(name.split())) for name in cells]
