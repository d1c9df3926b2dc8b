"""Deals one table's columns or rows out to parties, for trials."""

from dataclasses import replace

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.errors import require
from secure_vfl.programs import MAX_PARTIES
from secure_vfl.tables.sheets import TEXT, Sheet
from secure_vfl.tables.table import without_totals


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
    ids = np.arange(1, len(sheet.lines) + 1).astype(TEXT)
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


def deal(sheet: Sheet, parties: int, label: str, id_column: str) -> dict[str, Sheet]:
    """A table with no ID column gets its row numbers as one."""
    sheet = sheet if sheet.has(id_column) else numbered(sheet, id_column)
    id_index, label_index = sheet.find(id_column) or 0, sheet.find(label) or 0
    require(id_index != label_index, "⟨id⟩ and ⟨label⟩ name one column", "name two")
    features = [
        k for k, name in enumerate(sheet.names) if name and k not in (id_index, label_index)
    ]
    if len(features) < parties - 1:
        raise sheet.error(f"{len(features)} column(s) cannot fill {parties} parties", "use fewer")
    groups = even_split(features, parties)
    groups[0].append(label_index)
    return {
        party_name(place): replace(
            sheet,
            names=[sheet.names[k] for k in (id_index, *group)],
            columns=[sheet.columns[k] for k in (id_index, *group)],
            notes=(),
        )
        for place, group in enumerate(groups)
    }
