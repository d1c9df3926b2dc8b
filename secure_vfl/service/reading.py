"""Reads a request's rows. They may be unrelated people, so each is read as if it came alone."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import coded
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.features.drift import far_outside
from secure_vfl.tables.features.encoders import Bins, Category
from secure_vfl.tables.sheets import Sheet, name_key
from secure_vfl.tables.table import Table

MOST_NOTES = 20
_PLAIN = re.compile(r"|-?[0-9]+(\.[0-9]{1,2}|\.[0-9]{4,})?|[0-9]{4}-[0-9]{2}-[0-9]{2}")


def _joined(columns: list[Column]) -> Column:
    if columns[0].kind != "category":
        return replace(columns[0], values=np.concatenate([x.values for x in columns]))
    levels, places = coded([level for x in columns for level in x.levels])
    starts = np.cumsum([0, *(len(x.levels) for x in columns)])
    values = np.concatenate([x.values + start for x, start in zip(columns, starts, strict=False)])
    known = ~np.isnan(values)
    values[known] = places[values[known].astype(np.int64)]
    return Column("category", values, tuple(levels))


def row_by_row(sheet: Sheet, kinds: dict[str, str], read: Callable[[Sheet], Table]) -> Table:
    """Those whose numbers and dates can mean only one thing are read together, which is quicker."""
    count, alone = len(sheet.lines), np.zeros(len(sheet.lines), bool)
    parsed = {name_key(name) for name, kind in kinds.items() if kind in ("number", "date")}
    for name, cells in zip(sheet.names, sheet.columns, strict=True) if count > 1 else ():
        if name_key(name) in parsed and cells.untyped is not None:
            alone |= [not _PLAIN.fullmatch(text) for text in cells.untyped.tolist()]
    if not alone.any():
        return read(sheet)
    groups = [*(np.arange(count) == row for row in np.flatnonzero(alone)), ~alone]
    first, *_ = tables = [read(sheet.without(~rows)) for rows in groups if rows.any()]
    lines = np.concatenate([x.lines[1] for x in tables if x.lines])
    offsets = [x.offsets for x in tables if x.offsets is not None]
    whole = replace(
        first,
        ids=np.concatenate([x.ids for x in tables]),
        columns={name: _joined([x.columns[name] for x in tables]) for name in first.columns},
        notes=tuple(dict.fromkeys(note for x in tables for note in x.notes)),
        offsets=np.concatenate(offsets) if offsets else None,
        lines=(sheet.unit, lines),
    )
    return whole.take(np.argsort(lines))


def doubts(part: ModelPart, table: Table) -> Iterator[tuple[str, str, str]]:
    """For each cell that the model may get wrong: its column, a word, and a note."""
    for encoder in part.widest.encoders:
        column, name = table.columns[encoder.column], encoder.column
        if isinstance(encoder, Bins):
            continue
        if isinstance(encoder, Category):
            usual, odd = repr(encoder.common), encoder.unseen(column)
            problem = "unseen", f"the model does not know this level, and took it for {usual}"
        else:
            usual, odd = "the median", far_outside(encoder, column.values)
            problem = "far", "it is far outside its range in training, so the score may be wrong"
        empty = np.isnan(column.values) & bool(encoder.filled(column))
        for cells, (word, text) in [
            (odd, problem),
            (empty, ("empty", f"it is empty, and was taken for {usual}")),
        ]:
            for row in np.flatnonzero(cells).tolist():
                yield name, word, f"{table.place(row)}, column {name!r}: {text}"
