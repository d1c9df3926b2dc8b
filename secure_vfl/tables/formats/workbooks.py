"""Reads the table on a workbook's visible sheet, or on the one that is named."""

import contextlib
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xlrd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from secure_vfl.errors import DataError, spell
from secure_vfl.names import fold
from secure_vfl.tables.cells import ERROR, UNSAVED, Cells, cell_text
from secure_vfl.tables.formats.headers import HEADER_SEARCH_LINES, Anchor, NoHeaderError
from secure_vfl.tables.formats.stray_rows import tidied
from secure_vfl.tables.formats.xlsx_scan import Place, scan_sheet
from secure_vfl.tables.remembered import Layout
from secure_vfl.tables.sheets import Sheet, check_size

SUFFIXES = ".xlsx", ".xlsm", ".xls"
# calamine makes room for the whole rectangle around a sheet's cells, at 32 bytes each.
SMALL_AREA, SPARSEST = 4_000_000, 50
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)  # As in the format [h]:mm.
_DAY_ZERO = datetime(1899, 12, 31)
Grid: TypeAlias = list[list[Any]]


class _Book(NamedTuple):
    visible: dict[str, bool]
    grid: Callable[[str], tuple[Grid, list[tuple[Place, Place]]]]
    """A sheet's rows from A1, and the corners of its merged cells."""


@contextlib.contextmanager
def _xlsx(path: Path) -> Iterator[_Book]:
    def grid(name: str) -> tuple[Grid, list[tuple[Place, Place]]]:
        scan = scan_sheet(archive, name)
        if scan.area > max(SMALL_AREA, SPARSEST * scan.filled):
            cause = f"{path}: sheet {name!r} has a stray cell at {scan.outermost}"
            raise DataError(cause, "delete it, or choose another ⟨sheet⟩")
        check_size(path, scan.last_column + 1, scan.last_row + 1)
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)  # The scan has them.
        rows: Grid = sheet.to_python(skip_empty_area=False)
        if scan.faults:  # calamine leaves out those at the sheet's edge.
            rows += [[] for _ in range(scan.last_row + 1 - len(rows))]
            rows = [row + [""] * (scan.last_column + 1 - len(row)) for row in rows]
        for (row, column), fault in scan.faults.items():
            rows[row][column] = fault
        return rows, scan.merged

    with zipfile.ZipFile(path) as archive:
        check_size(path, text_bytes=sum(entry.file_size for entry in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            sheets = [own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
            yield _Book({own.name: own.visible == SheetVisibleEnum.Visible for own in sheets}, grid)


@contextlib.contextmanager
def _xls(path: Path) -> Iterator[_Book]:
    """By xlrd, since calamine gives an error cell as an empty one."""

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            pattern = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
            if _ELAPSED.search(pattern):
                return timedelta(milliseconds=round(cell.value * 86_400e3))
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            if cell.value < 1:
                return moment.time()
            return moment if cell.value % 1 else moment.date()
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        return ERROR if cell.ctype == xlrd.XL_CELL_ERROR else cell.value

    def grid(name: str) -> tuple[Grid, list[tuple[Place, Place]]]:
        sheet = book.sheet_by_name(name)
        rows = [[*map(value, sheet.row(k))] for k in range(sheet.nrows)]
        for k in range(sheet.ncols):
            # A formula that was never calculated is saved as text of no length.
            texts = [j for j, kind in enumerate(sheet.col_types(k)) if kind == xlrd.XL_CELL_TEXT]
            if sum(row[k] != "" for row in rows) <= 1:
                for j in texts:
                    rows[j][k] = rows[j][k] or UNSAVED
        return rows, [((r, c), (rows - 1, end - 1)) for r, rows, c, end in sheet.merged_cells]

    check_size(path, text_bytes=path.stat().st_size)
    with xlrd.open_workbook(str(path), logfile=io.StringIO(), formatting_info=True) as book:
        yield _Book({own.name: not own.visibility for own in book.sheets()}, grid)


def _cells(column: list[Any]) -> Cells:
    """Times that run past 24 hours are durations, though their format makes them days of 1900."""
    kinds = {*map(type, column)}
    days = [cell for cell in column if isinstance(cell, date)] if time in kinds else []
    if not (days or {time, timedelta} <= kinds) or any(day.year > 1900 for day in days):
        return Cells.of_objects(column)

    def elapsed(cell: Any) -> Any:
        if isinstance(cell, time):
            return datetime.combine(_DAY_ZERO, cell) - _DAY_ZERO
        return datetime(*cell.timetuple()[:6]) - _DAY_ZERO if isinstance(cell, date) else cell

    return Cells.of_objects([*map(elapsed, column)])


def _sheet(path: Path, book: _Book, title: str, anchor: Anchor, seen: list[str]) -> Sheet | None:
    """None if no header has the anchor. Then it adds to the names that were `seen`."""
    rows, merged = book.grid(title)
    head = [[*map(cell_text, row)] for row in rows[:HEADER_SEARCH_LINES]]
    if (first := anchor.first_row(head)) is None:
        seen += next(filter(any, head), [])
        return None
    for (top, left), (bottom, _) in merged:  # Such a cell belongs to each of its rows.
        for row in rows[top + 1 : bottom + 1] if top > first else ():
            row[left : left + 1] = rows[top][left : left + 1]
    names, start = anchor.names(path, head[first]), first + (not anchor.headerless)
    columns = [_cells([row[k] for row in rows[start:]]) for k in range(len(names))]
    lines = np.arange(start, len(rows)) + 1
    sheet = Sheet(str(path), names, columns, lines, "row", headed=start > first, title=title)
    return tidied(sheet, head[first], head[:first])


def read_workbook(path: Path, anchor: Anchor, wanted: str, trained: Layout) -> Sheet:
    """Unless a sheet is `wanted`, or was in training, it takes the first visible one that fits."""
    seen: list[str] = []
    with (_xls if path.suffix.lower() == ".xls" else _xlsx)(path) as book:
        chosen = wanted or trained.sheet * trained.sheet_named
        named = [name for name in book.visible if fold(name) == fold(chosen)]
        remedy = f"give ⟨sheet⟩ one of {', '.join(map(repr, book.visible))}"
        if wanted and not named:
            raise DataError(f"{path}: it has no sheet {wanted!r}", remedy)
        titles = named or [name for name, visible in book.visible.items() if visible]
        fitting = filter(None, (_sheet(path, book, title, anchor, seen) for title in titles))
        if sheet := next(fitting, None):
            if not wanted and trained.sheet not in ("", sheet.title) and next(fitting, None):
                cause = f"{path}: several sheets fit, and training read {trained.sheet!r}"
                raise DataError(cause, remedy)
            which = f"{'' if book.visible[sheet.title] else 'hidden '}sheet {sheet.title!r}"
            note = spell(f"read {which} of {len(book.visible)}; ⟨sheet⟩ chooses another")
            return (
                replace(sheet, notes=(note, *sheet.notes))
                if len(book.visible) > 1 and not wanted
                else sheet
            )
        if not named and (hidden := [name for name in book.visible if name not in titles]):
            cause = f"{path}: no visible sheet has a column {anchor.name!r}"
            raise NoHeaderError(
                cause, f"check that name, or read a hidden one by ⟨sheet={hidden[0]!r}⟩"
            )
    raise anchor.missing(path, seen)
