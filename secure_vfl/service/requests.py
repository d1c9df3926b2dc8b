"""Rows to be scored, from JSON or from a data frame, and the shape in which their scores return."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from secure_vfl.errors import CapacityError, DataError
from secure_vfl.jobs.batch import Scored
from secure_vfl.protocols.sealed.serving import MOST_ASKED
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import EXACT_WHOLE, Cells, cell_text
from secure_vfl.tables.formats.frames import series_of, sheet_of
from secure_vfl.tables.sheets import MAX_COLUMNS, Sheet, name_key, suggestion
from secure_vfl.tables.table import Table

SOURCE, LONGEST_CELL = "the request", 1000


def columns_of(part: ModelPart, own_model: bool) -> dict[str, str]:
    """All that a row must have, and the kind of each."""
    exposure = part.target.exposure if part.target else None
    kinds: dict[str, str] = {name: kind for name, (kind, _) in part.needs(own_model).items()}
    return dict.fromkeys(part.key, "id") | kinds | ({exposure: "number"} if exposure else {})


class Request(ABC):
    _sheet: Sheet

    def __init__(self, rows: int) -> None:
        if not rows:
            raise DataError(f"{SOURCE}: `rows` is empty", "send at least one")
        if rows > MOST_ASKED:
            remedy = "send several requests, or score a file with run ⟨predict⟩"
            raise CapacityError(f"{SOURCE}: `rows` has over {MOST_ASKED:,}", remedy)

    @abstractmethod
    def sheet(self, part: ModelPart, own_model: bool) -> Sheet: ...

    @abstractmethod
    def _as_given(self, place: int) -> Sequence[Any]:
        """A column of the sheet."""

    def check_all_read(self, part: ModelPart, table: Table) -> None:
        """A file may have rows of totals, or with no ID. Here each row is to get an answer."""
        if table.lines and len(table) < len(self._sheet.lines):
            lost = ~np.isin(self._sheet.lines, table.lines[1])
            place = self._sheet.find(part.key[0]) or 0
            raise self._sheet.cell_error(place, lost, "this is no person's ID", "give one")

    def filled(self, scored: Scored) -> list[dict[str, Any]]:
        """Each row gets its ID back as it was given. One with no score has nulls."""
        key, found = scored.part.key, dict(zip(scored.rows.tolist(), scored.records(), strict=True))
        ids = zip(*(self._as_given(self._sheet.find(name) or 0) for name in key), strict=True)
        none: dict[str, Any] = dict.fromkeys(scored.columns) | {"reasons": []}
        return [dict(zip(key, x, strict=True)) | found.get(row, none) for row, x in enumerate(ids)]


class FrameRequest(Request):
    def __init__(self, frame: Any) -> None:
        super().__init__(len(frame))
        self._series = series_of(frame)
        self._sheet = sheet_of(frame, SOURCE, [str(column.name) for column in self._series])

    def sheet(self, part: ModelPart, own_model: bool) -> Sheet:
        return self._sheet

    def _as_given(self, place: int) -> Sequence[Any]:
        return self._series[place].to_list()


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    rows: list[dict[str, Any]]


class JsonRequest(Request):
    def __init__(self, body: bytes) -> None:
        remedy = 'send {"rows": [{column: value, …}]} in UTF-8'
        try:
            self._rows = msgspec.json.decode(body, type=_Body).rows
        except msgspec.DecodeError as error:
            raise DataError(f"{SOURCE}: {str(error).replace('`$.', '`')}", remedy) from None
        except (UnicodeError, RecursionError):
            raise DataError(f"{SOURCE}: it is no JSON that can be read", remedy) from None
        super().__init__(len(self._rows))
        names = dict.fromkeys(name for row in self._rows for name in row)
        self._names = [name for name in names if len(name) <= LONGEST_CELL]
        if len(self._names) > MAX_COLUMNS:
            raise CapacityError(f"{SOURCE}: `rows` has over {MAX_COLUMNS:,} columns", "send fewer")

    def _cell(self, place: int, name: str, kind: str) -> object:
        row, where = self._rows[place], f"{SOURCE}: row {place + 1}, column {name!r}"
        if name not in row:
            cause = f"{where}: it is missing{suggestion(name, row.keys() - {*self._names})}"
            raise DataError(cause, "give every row each column, with null if it is empty")
        if kind == "id" and not cell_text(row[name]):
            raise DataError(f"{where}: it is empty", "give the person's ID")
        if isinstance(cell := row[name], list | dict):
            raise DataError(f"{where}: it is a list or an object", "give a number, a text or null")
        if isinstance(cell, bool) and kind == "number" and name_key(name) not in self._flags:
            raise DataError(f"{where}: it is true or false", "give a number")
        if isinstance(cell, int) and abs(cell) >= EXACT_WHOLE:  # A float would lose its digits.
            cell = str(cell)
        if isinstance(cell, str) and len(cell) > LONGEST_CELL:
            raise DataError(f"{where}: it has over {LONGEST_CELL:,} characters", "shorten it")
        return cell

    def sheet(self, part: ModelPart, own_model: bool) -> Sheet:
        """Columns that the model does not use are not looked at."""
        needed, places = columns_of(part, own_model), range(len(self._rows))
        kinds, given = {name_key(x): needed[x] for x in needed}, {*map(name_key, self._names)}
        self._flags = {
            name_key(x)
            for x, (_, style) in part.needs(own_model).items()
            if not style or style.decades in (None, (0, 0))
        }
        self._names += [name for name in needed if name_key(name) not in given]
        self._names = [name for name in self._names if name_key(name) in kinds]
        columns = [
            Cells.of_objects([self._cell(place, name, kinds[name_key(name)]) for place in places])
            for name in self._names
        ]
        self._sheet = Sheet(SOURCE, self._names, columns, np.arange(len(places)) + 1, "row")
        return self._sheet

    def _as_given(self, place: int) -> Sequence[Any]:
        return [row[self._names[place]] for row in self._rows]
