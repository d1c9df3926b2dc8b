"""Converts whole columns of a long CSV file that has one row on every line."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.tables.cells import TEXT, Cells, Text
from secure_vfl.tables.database import FAILURES, cursor, literally
from secure_vfl.tables.numbers import MISSING, NO_LABEL, shown_marks
from secure_vfl.tables.stamps import Stamped

MAX_LINE = 1 << 20
_PLAIN = {
    mark: re.compile(rf"-?(?:0|[1-9][0-9]*)(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?")
    for mark in ".,"
}
_EMPTY = ", ".join(f"'{word}'" for word in sorted(NO_LABEL))
# The characters that DuckDB would accept where `numbers.py` reads something else.
_FOREIGN = {".": "_", ",": "_.", "": "_."}


def _plain_mark(sample: list[str]) -> str | None:
    """The decimal mark that these bare numbers show, or "" if all are whole. Otherwise None."""
    cells = [text for cell in sample if (text := cell.strip()).lower() not in MISSING]
    for mark, pattern in _PLAIN.items():
        if cells and all(map(pattern.fullmatch, cells)):
            whole = not any(mark in cell for cell in cells)
            return "" if whole else mark if shown_marks(cells) == {mark} else None
    return None


def _cast(cell: str, mark: str) -> str:
    plain = f"replace({cell}, ',', '.')" if mark == "," else cell
    return f"try_cast({plain} AS DOUBLE) AS {cell}_cast"


def _as_number(cell: str, mark: str) -> str:
    """Infinity stands for any cell that is neither empty nor a bare number."""
    odd = " OR ".join([*(f"contains({cell}, '{x}')" for x in _FOREIGN[mark]), f"{cell} ^@ '+'"])
    other = f"if({cell} IS NULL OR lower(trim({cell})) IN ({_EMPTY}), 'nan', 'inf')::DOUBLE"
    return f"coalesce(if({odd} OR isnan({cell}_cast), NULL, {cell}_cast), {other})"


class _File(NamedTuple):
    file: Stamped
    separator: str
    skipped: int
    width: int

    def read(self, marks: Mapping[int, str | None]) -> dict[int, NDArray[Any]]:
        """Numbers for each column that has a mark, and text for the others."""
        wanted = [
            f"coalesce(c{k}, '')" if mark is None else _as_number(f"c{k}", mark)
            for k, mark in marks.items()
        ]
        casts = [_cast(f"c{k}", mark) for k, mark in marks.items() if mark is not None]
        query = f"""SELECT {", ".join(f"{own} AS x{k}" for k, own in enumerate(wanted))}
            FROM (SELECT {", ".join(["*", *casts])} FROM read_csv(?, sep = ?, skip = ?,
            compression = ?, columns = ?, header = false, quote = '"', escape = '"',
            auto_detect = false, hive_partitioning = false, max_line_size = {MAX_LINE}))"""
        packed = "gzip" if self.file.path.suffix.lower() == ".gz" else "none"
        layout = {f"c{k}": "VARCHAR" for k in range(self.width)}
        arguments = literally(self.file.path), self.separator, self.skipped, packed, layout
        try:
            read = cursor().execute(query, arguments).fetchnumpy()
        finally:
            self.file.check()
        return {
            k: np.strings.strip(cells.astype(TEXT)) if marks[k] is None else np.asarray(cells)
            for k, cells in zip(marks, read.values(), strict=True)
        }

    def spell(self, index: int) -> Text:
        try:
            return self.read({index: None})[index]
        except FAILURES:
            raise DataError(f"{self.file.path}: it is damaged", "save it again") from None


def columns(
    path: Path, separator: str, lines: Rows, sample: Sequence[list[str]], texts: Collection[int]
) -> list[Cells] | None:
    """None unless each of these `lines` is one whole row. The `sample` has the first of them."""
    file = _File(Stamped.of(path), separator, int(lines[0]) - 1, len(sample[0]))
    marks = {
        k: None if k in texts else _plain_mark([*cells])
        for k, cells in enumerate(zip(*sample, strict=True))
    }
    try:
        read = file.read(marks)
        if len(read[0]) != len(lines):
            return None
        if mixed := [k for k in marks if marks[k] is not None and np.isinf(read[k]).any()]:
            marks |= dict.fromkeys(mixed)
            read |= file.read(dict.fromkeys(mixed))
    except FAILURES:
        return None
    # DuckDB keeps the quotes of a cell that has several spaces before them.
    if any(marks[k] is None and np.strings.startswith(own, '"').any() for k, own in read.items()):
        return None
    return [
        Cells.of_text(own)
        if marks[k] is None
        else Cells(partial(file.spell, k), own, mark=marks[k])
        for k, own in read.items()
    ]
