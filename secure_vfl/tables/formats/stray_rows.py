"""Tells titles, notes and further headings from rows of the table, by the forms of their cells.

Whatever could be a row is never left out.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from secure_vfl.tables.cells import Cells
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.spelling.numbers import MISSING, is_number

SEPARATORS = ",;\t|"
MOST_HEADINGS, SAMPLED_CELLS, MOST_NOTES = 3, 100, 3
_NUMBER, _STORED_FORMS = "9", {"number": "9", "date": "9-9-9", "flag": "a"}


def _form(cell: str) -> str:
    """`C-0042` is a-9, any number is 9, and a word for "missing" is nothing."""
    text = cell.strip(' \t"')
    if text.lower() in MISSING:
        return ""
    return _NUMBER if is_number(text) else re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", text))


def _forms(cells: Cells, skipped: int = 0) -> set[str]:
    forms = set() if cells.values is None else {_STORED_FORMS[cells.stored]}
    if (texts := cells.untyped) is not None:
        forms |= {*map(_form, texts[skipped :: 1 + len(texts) // SAMPLED_CELLS].tolist())}
    return forms - {""}


def _alike(cells: Sequence[str], columns: Sequence[set[str]]) -> list[bool]:
    """For each cell that is filled, whether its column has others of its form."""
    forms = [*columns, *[set[str]()] * len(cells)]
    return [form in forms[k] for k, form in enumerate(map(_form, cells)) if form]


def _is_like_a_row(cells: Sequence[str], columns: Sequence[set[str]]) -> bool:
    alike = _alike(cells, columns)
    return len(alike) > 1 and 2 * sum(alike) > len(alike)


def _has_another_separator(line: str, columns: Sequence[set[str]]) -> bool:
    return any(_is_like_a_row(line.split(separator), columns) for separator in SEPARATORS)


def _could_be_data(line: str, columns: Sequence[set[str]]) -> bool:
    """As a row with another separator would, or one that is cut off after its first cell."""
    words = line.split()
    if len(words) in (1, len(columns)) and all(_alike(words, columns) or [False]):
        return True
    return _has_another_separator(line, columns)


def without_notes(sheet: Sheet, lone: Mapping[int, str]) -> Sheet:
    """`lone` has the lines of a single cell."""
    columns = [*map(_forms, sheet.columns)] if lone else []
    for line, text in lone.items():
        if _could_be_data(text, columns):
            raise sheet.error(
                f"line {line} looks like a row, but it has one cell, and not {len(columns)}",
                f"write all its cells with {sheet.separator!r} between them, or remove it",
            )
    notes = [f"left out line {line}, which is no row of the table" for line in lone]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"left out {len(notes) - MOST_NOTES:,} more such line(s)"]
    return replace(sheet, notes=(*sheet.notes, *notes))


def _is_a_heading(cells: Sequence[str], columns: Sequence[set[str]]) -> bool:
    """A rule of dashes, or words over all the columns of numbers, as in a survey's export."""
    if all(re.fullmatch(r"[-=_+: ]*", cell) for cell in cells):
        return True
    numeric = [k for k, forms in enumerate(columns) if forms == {_NUMBER} and _form(cells[k])]
    if not numeric or any(not re.match(r"\W*[^\W\d]", cells[k]) for k in numeric):
        return False
    alike = _alike(cells, columns)
    return len(alike) > 1 and (len(numeric) > 1 or not any(alike))


def _count_headings(sheet: Sheet) -> int:
    def cell(cells: Cells, row: int) -> str:
        typed = cells.values is not None and not np.isnan(cells.values[row])
        return _NUMBER if typed else "" if cells.untyped is None else cells.untyped[row]

    if not sheet.headed or len(sheet.lines) <= MOST_HEADINGS + 1:
        return 0
    columns = [_forms(cells, MOST_HEADINGS) for cells in sheet.columns]
    for row in range(MOST_HEADINGS):
        if not _is_a_heading([cell(cells, row) for cells in sheet.columns], columns):
            return row
    return MOST_HEADINGS


def _check_above(sheet: Sheet, above: Sequence[Sequence[str]]) -> None:
    numbered = {k + 1: cells for k, cells in enumerate(above) if re.search(r"\d", "".join(cells))}
    columns = [*map(_forms, sheet.columns)] if numbered else []
    for line, cells in numbered.items():
        if _is_like_a_row(cells, columns) or _has_another_separator(cells[0], columns):
            where = "stands above the header" if sheet.headed else "has too few cells"
            cause = f"{sheet.unit} {line} looks like a row, but it {where}"
            raise sheet.error(cause, "put it right, or remove it")


def tidied(sheet: Sheet, header: Sequence[str], above: Sequence[Sequence[str]]) -> Sheet:
    """Without blank rows, a repeated header or further headings. `above` are the titles."""
    blank, repeated = np.ones(len(sheet.lines), bool), np.full(len(sheet.lines), sheet.headed)
    for cells, name in zip(sheet.columns, header, strict=True):
        if blank.any():
            blank &= cells.empty()
        if repeated.any() and name.strip():
            repeated &= cells.untyped is not None and cells.untyped == name.strip()
    if not len((sheet := sheet.without(blank | repeated)).lines):
        raise sheet.error("it has a header but no rows", "export the rows too")
    _check_above(sheet, above)
    if not sheet.headed:
        titles = [k + 1 for k, cells in enumerate(above) if "".join(cells).strip()][:MOST_NOTES]
        sheet = replace(sheet, notes=tuple(f"left out {sheet.unit} {k}, a title" for k in titles))
    return sheet.without(np.arange(len(sheet.lines)) < _count_headings(sheet), "of headings")
