"""Labelled rows for horizontal federations, in which every client has the same columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.names import fold
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.from_sheets import training_table
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import MAX_CELLS, Sheet, suggestion
from secure_vfl.tables.spelling.levels import level_key
from secure_vfl.tables.table import Table
from secure_vfl.tables.uses import own_names, without_empty_labels

ROW = "(row)"


class Examples(NamedTuple):
    x: Floats
    y: Rows

    def take(self, rows: Rows) -> "Examples":
        return Examples(self.x[rows], self.y[rows])


def _table(sheet: Sheet, reading: Reading) -> Table:
    for name in (*reading.drop, *reading.categorical, *reading.columns("date")):
        if not sheet.has(name):
            raise sheet.error(
                f"it has no column {name!r}{suggestion(name, sheet.names)}", "check it"
            )
    sheet = without_empty_labels(sheet, place := sheet.find(reading.label or "") or 0)
    codes = (reading.label, *reading.categorical)
    table = training_table(sheet, structs.replace(reading, label="", categorical=codes), "")
    columns = {**table.columns}
    label = columns.pop(own_names(sheet).get(place, ""), None)
    if label is None:
        raise sheet.error("the label has no name, or is dropped", "check ⟨label⟩ and ⟨drop⟩")
    return replace(table, columns={"": label, **columns})


def _codes(columns: Sequence[Column]) -> tuple[list[str], list[Floats]]:
    """The levels of all the files, and each file's cells as places among them."""
    levels = dict(sorted({level_key(x): x for own in columns for x in own.levels}.items()))
    places = {key: place for place, key in enumerate(levels)}
    lookups = [np.array([*(places[level_key(x)] for x in own.levels), np.nan]) for own in columns]
    cells = [np.nan_to_num(own.values, nan=-1).astype(int) for own in columns]
    return [*levels.values()], [lookup[own] for lookup, own in zip(lookups, cells, strict=True)]


def examples_in(
    sheets: Sequence[Sheet], reading: Reading
) -> tuple[list[Examples], list[str], list[str]]:
    """Each file's rows, the classes, and notes. Categories become one indicator for each level."""
    tables = [_table(sheet, reading) for sheet in sheets]
    by_name = [{fold(name): column for name, column in own.columns.items()} for own in tables]
    kinds = [{(name, column.kind) for name, column in own.items()} for own in by_name]
    for table, own in zip(tables, kinds, strict=True):
        if odd := sorted(own ^ kinds[0]):
            raise DataError(
                f"{tables[0].source}, {table.source}: column {odd[0][0]!r} is missing from one, "
                "or of another kind",
                "give every client the same columns, or use ⟨drop⟩ or ⟨categorical⟩",
            )
    classes, labels = _codes([own.pop("") for own in by_name])
    parts: list[list[Floats]] = [[np.empty((len(table), 0))] for table in tables]
    width = 0
    for name in sorted(by_name[0], key=lambda name: (len(name), name)):  # x2 before x10
        columns = [own[name] for own in by_name]
        levels, codes = _codes(columns) if columns[0].kind == "category" else ([], [])
        width += len(levels) or 1
        if width * sum(map(len, tables)) > MAX_CELLS:
            raise DataError(
                f"{tables[0].source}: it expands to over {MAX_CELLS:,} cells", "use ⟨drop⟩"
            )
        for k, column in enumerate(columns):
            parts[k].append(
                codes[k][:, None] == np.arange(len(levels)) if levels else column.values
            )
    examples = [
        Examples(np.column_stack(x), y.astype(np.int64)) for x, y in zip(parts, labels, strict=True)
    ]
    return (
        examples,
        classes,
        [f"{own.source}: {note}" for own in tables for note in own.notes]
        + [x for own in tables for x in own.warnings],
    )
