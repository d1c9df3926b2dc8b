"""Matches people across files by their IDs."""

import re
from collections.abc import Mapping
from functools import reduce

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.tables.sheets import TEXT, Text

_WHOLE_NUMBER = re.compile(r"'?0*([0-9]+?)(?:[.,]0+)?")


def loosened(ids: Text) -> Text:
    """Undoes what spreadsheets do to whole numbers: `007`, `7` and `7.0` become one ID."""
    loose = ids.copy()
    odd = np.flatnonzero(np.strings.startswith(ids, "0") | ~np.strings.isdecimal(ids))
    matches = [(text, _WHOLE_NUMBER.fullmatch(text)) for text in ids[odd].tolist()]
    loose[odd] = np.array([match[1] if match else text for text, match in matches], TEXT)
    return loose


def first_repeat(ids: Text) -> tuple[int, int] | None:
    """Two rows with one ID, if there are any."""
    order = np.argsort(ids, kind="stable")
    ordered = ids[order]
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1])
    if not len(repeats):
        return None
    at = repeats[order[repeats + 1].argmin()]
    return int(order[at]), int(order[at + 1])


def canonical_order(ids: Text) -> Rows:
    """An order that every holder of the same IDs finds alike. Whole numbers count upwards."""
    order = np.argsort(ids, kind="stable")
    return order[np.argsort(np.strings.str_len(ids)[order], kind="stable")]


def no_common_ids(sources: list[str]) -> DataError:
    return DataError(
        f"{', '.join(sources)}: no ID is in every file",
        "check that the ID column holds the same identifiers, written the same way",
    )


def join(ids: Mapping[str, Text], sources: list[str]) -> dict[str, Rows]:
    """For each party, its rows of the common IDs, in one order. This sees everyone's IDs."""
    keys = {name: loosened(own) for name, own in ids.items()}
    if any(first_repeat(own) for own in keys.values()):  # Then leading zeros tell people apart.
        keys = dict(ids)
    common = reduce(set.intersection, (set(own.tolist()) for own in keys.values()))
    if not common:
        raise no_common_ids(sources)
    rows = {}
    for name, own in keys.items():
        order = canonical_order(own)
        rows[name] = order[[key in common for key in own[order].tolist()]]
    return rows
