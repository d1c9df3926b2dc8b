"""Cuts one matrix into the parties' tables."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError, require
from secure_vfl.models.families import Family
from secure_vfl.settings import Roster
from secure_vfl.tables.columns import LARGEST_NUMBER, Column
from secure_vfl.tables.labels import Labels
from secure_vfl.tables.partition import even_split, party_name
from secure_vfl.tables.sheets import TEXT
from secure_vfl.tables.table import Table

Group: TypeAlias = Iterable[int | str] | slice
Parties: TypeAlias = int | Mapping[str, Group] | Iterable[Group]
"""How many parties share the columns evenly, or each party's columns by position or name."""


def _positions(group: Group, names: list[str]) -> list[int]:
    if isinstance(group, slice):
        return list(range(len(names))[group])
    require(
        isinstance(group, Iterable) and not isinstance(group, str),
        "a party's columns are not a list",
        "write parties={'bank': ['age', 'income'], 'shop': ['visits']}",
    )
    positions = []
    for column in group:
        known = column in (range(len(names)) if isinstance(column, Integral) else names)
        require(known, f"X has no column {column!r}", "give positions, or a data frame's names")
        positions.append(names.index(column) if isinstance(column, str) else int(column))
    return positions


class Groups:
    def __init__(self, parties: Parties, label_party: str | None, names: list[str]) -> None:
        if isinstance(parties, int | np.integer):
            parties = even_split(list(range(len(names))), int(parties))
        if not isinstance(parties, Mapping):
            parties = {party_name(place): group for place, group in enumerate(parties)}
        self.names = names
        self.columns = {party: _positions(group, names) for party, group in parties.items()}
        owners = np.bincount([k for own in self.columns.values() for k in own], None, len(names))
        for name, count in zip(names, owners, strict=True):
            require(count == 1, f"column {name!r} has {count} owners", "give it to one party")
        self.roster = Roster(
            parties=tuple(parties), label_party=label_party or next(iter(parties), "")
        )

    def tables(self, x: Floats, labels: Labels | None = None) -> dict[str, Table]:
        if (np.abs(x) > LARGEST_NUMBER).any():
            raise DataError(f"X holds a number beyond {LARGEST_NUMBER}", "rescale its column")
        ids = np.arange(len(x)).astype(TEXT)
        return {
            party: Table(
                party,
                ids,
                {self.names[k]: Column("number", x[:, k].copy()) for k in own},
                labels if party == self.roster.label_party else None,
            )
            for party, own in self.columns.items()
        }


def column_names(names: Iterable[object] | None, count: int) -> list[str]:
    texts = [] if names is None else [name for name in names if isinstance(name, str)]
    return texts if len(set(texts)) == count else [f"x{k}" for k in range(count)]


def labels_of(y: NDArray[Any], family: Family) -> tuple[Labels, NDArray[Any]]:
    """The labels and, for a binary family, the two classes in `y`'s own type."""
    if not family.binary:
        return Labels("y", y.astype(float)), y[:0]
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) != 2:
        raise DataError(
            f"Only binary classification is supported. y has {len(classes)} class(es)",
            "recode it to two",
        )
    return Labels("y", codes.astype(float), tuple(map(str, classes))), classes
