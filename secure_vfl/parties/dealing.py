"""Deals one table's columns out to parties, for trials."""

from dataclasses import replace

import numpy as np

from secure_vfl.parties.sheets import TEXT, Sheet
from secure_vfl.parties.table import without_totals
from secure_vfl.settings import MAX_PARTIES, require


def deal(sheet: Sheet, parties: int, label: str, id_column: str) -> dict[str, Sheet]:
    """Runs of neighbouring columns, with the label at the first party.

    A table with no ID column gets its row numbers as one.
    """
    require(2 <= parties <= MAX_PARTIES, "--parties is out of range", f"give 2 to {MAX_PARTIES}")
    if not sheet.has(id_column):
        sheet = without_totals(sheet, 0)
        ids = np.arange(1, len(sheet.lines) + 1).astype(TEXT)
        sheet = replace(sheet, names=[*sheet.names, id_column], columns=[*sheet.columns, ids])
    id_index, label_index = sheet.find(id_column) or 0, sheet.find(label) or 0
    require(id_index != label_index, "--id and --label name one column", "name two")
    features = [
        k for k, name in enumerate(sheet.names) if name and k not in (id_index, label_index)
    ]
    if len(features) < parties - 1:
        raise sheet.error(f"{len(features)} column(s) cannot fill {parties} parties", "use fewer")
    # The first party has the label, so it is the one that may go short.
    hands = [[*hand[::-1]] for hand in np.array_split(features[::-1], parties)][::-1]
    hands[0].append(label_index)
    return {
        f"party{number}": replace(
            sheet,
            names=[sheet.names[k] for k in (id_index, *hand)],
            columns=[sheet.columns[k] for k in (id_index, *hand)],
            notes=(),
        )
        for number, hand in enumerate(hands, 1)
    }
