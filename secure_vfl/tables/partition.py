"""Deals one table's columns or rows out to parties, for trials."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError, require
from secure_vfl.programs import MAX_PARTIES
from secure_vfl.tables.cells import TEXT, Cells
from secure_vfl.tables.columns.reader import ColumnReader
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import Sheet, places_of, position
from secure_vfl.tables.uses import is_index, own_names, place_of, without_totals


def party_name(place: int) -> str:
    return f"party{place + 1}"


def even_split(columns: list[int], parties: int) -> list[list[int]]:
    """Runs of neighbouring columns. The first party has the label, so it may go short."""
    require(
        2 <= parties <= MAX_PARTIES,
        f"{parties} parties are out of range",
        f"use 2 to {MAX_PARTIES}",
    )
    return [
        columns[len(columns) * k // parties : len(columns) * (k + 1) // parties]
        for k in range(parties)
    ]


def numbered(sheet: Sheet, id_column: str) -> Sheet:
    sheet = without_totals(sheet, 0)
    ids = Cells.of_text(np.arange(1, len(sheet.lines) + 1).astype(TEXT))
    return replace(sheet, names=[*sheet.names, id_column], columns=[*sheet.columns, ids])


def dirichlet_split(
    labels: Rows, clients: int, alpha: float, rng: np.random.Generator
) -> list[Rows]:
    """Each class is shared out by its own Dirichlet(α) draw. A small α skews the clients."""
    owners = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        owners[rows] = rng.choice(clients, len(rows), p=rng.dirichlet(np.full(clients, alpha)))
    return [np.flatnonzero(owners == client) for client in range(clients)]


def deal(sheet: Sheet, parties: int, label: str, key: Sequence[str]) -> dict[str, Sheet]:
    """A table with no ID column gets its row numbers as one. Each begins with the IDs, and the
    first ends with the label."""
    label_index = place_of(sheet, label, "label")
    if len(key) == 1 and not sheet.has(key[0]) and position(key[0]) is None:
        sheet = numbered(sheet, key[0])
    ids, names = [place_of(sheet, name, "id") for name in key], own_names(sheet)
    require(label_index not in ids, "⟨id⟩ and ⟨label⟩ name one column", "name two")
    features = [k for k in names if k not in (*ids, label_index) and not is_index(sheet, k)]
    if len(features) < parties - 1:
        raise sheet.error(f"{len(features)} column(s) cannot fill {parties} parties", "use fewer")
    groups = even_split(features, parties)
    groups[0].append(label_index)
    return {
        party_name(place): replace(
            sheet,
            names=[names.get(k, f"column{k + 1}") for k in (*ids, *group)],
            columns=[sheet.columns[k] for k in (*ids, *group)],
            notes=(),
        )
        for place, group in enumerate(groups)
    }


def conventions_of(sheet: Sheet, reading: Reading) -> tuple[dict[str, str], list[str]]:
    """The options that the parties will need, since the columns that settle a doubt may go to
    another. With any error that awaits them."""
    ids = frozenset(k for name in reading.key for k in places_of(name, sheet.names))
    reader, found, errors = ColumnReader(sheet, reading, ids), {}, []
    if mark := reading.decimal_mark or "," * (reader.marks == {","}):
        found["decimal_mark"] = mark
    if order := reading.date_order or "".join(reader.orders) * (len(reader.orders) == 1):
        found["date_order"] = order
    if reading.first_year:
        found["first_year"] = str(reading.first_year)
    # A comma-separated file would lose the hint that semicolons give.
    for index in {*range(len(sheet.names))} - ids if sheet.separator == ";" else ():
        try:
            reader.read(index)
        except DataError as error:
            errors.append(str(error))
    return found, errors[:1]


def written_out(sheet: Sheet, ids: int, decimal_mark: str) -> list[list[str]]:
    """Its columns as text. The first so many are IDs."""
    columns = [sheet.texts(index).tolist() for index in range(ids)]
    for cells in sheet.columns[ids:]:
        texts = cells.texts.tolist()
        if decimal_mark == "," and cells.values is not None and cells.mark is None:
            typed = (~np.isnan(cells.values) & (cells.stored == "number")).tolist()
            texts = [x.replace(".", ",") if y else x for x, y in zip(texts, typed, strict=True)]
        columns.append(texts)
    return columns
