"""Cuts one matrix or data frame into the parties' tables."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from msgspec import structs
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from secure_vfl.agreed.roster import Roster
from secure_vfl.agreed.settings import MOST_CLASSES, Settings
from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError, require
from secure_vfl.models.families import Family
from secure_vfl.names import fold
from secure_vfl.tables.cells import EXACT_WHOLE, TEXT, Cells
from secure_vfl.tables.columns.column import MAX_LEVELS, Column, Kind
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.columns.reader import ColumnReader
from secure_vfl.tables.features import schema
from secure_vfl.tables.formats.frames import is_frame, series_of, sheet_of
from secure_vfl.tables.options import Reading
from secure_vfl.tables.partition import even_split, party_name
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.table import Table

Needs: TypeAlias = Mapping[str, tuple[Kind, Style | None]]
Group: TypeAlias = Iterable[int | str] | slice
Parties: TypeAlias = int | Mapping[str, Group] | Iterable[Group]
"""How many parties share the columns evenly, or each party's columns by position or name."""


AS_IT_COMES = Reading(id="row")


def positions(group: Group, names: list[str]) -> list[int]:
    """As in scikit-learn, a whole number is a position, even if the frame's labels are numbers."""
    if isinstance(group, slice):
        if not any(isinstance(end, str) for end in (group.start, group.stop)):
            return list(range(len(names))[group])
        ends = group.start or names[0], group.stop or names[-1]
        first, last = positions(ends, names)
        return list(range(first, last + 1))  # By name, a slice includes its end.
    require(
        isinstance(group, Iterable) and not isinstance(group, str),
        "a party's columns are not a list",
        "write parties={'bank': ['age', 'income'], 'shop': ['visits']}",
    )
    columns, found = list(group), []
    if len(columns) == len(names) and all(isinstance(x, bool | np.bool_) for x in columns):
        return [k for k, flag in enumerate(columns) if flag]
    remedy = "give positions from 0, or a data frame's names if they are all texts"
    for column in columns:
        if isinstance(column, Integral):
            require(-len(names) <= int(column) < len(names), f"X has no column {column}", remedy)
            found.append(int(column) % len(names))
        else:
            require(column in names, f"X has no column {column!r}", remedy)
            found.append(names.index(str(column)))
    return found


class Groups:
    def __init__(self, parties: Parties, label_party: str | None, names: list[str]) -> None:
        if isinstance(parties, int | np.integer):
            parties = even_split(list(range(len(names))), int(parties))
        require(
            isinstance(parties, Iterable),
            "⟨party⟩ lists no columns",
            "give a number, or each party's columns",
        )
        if not isinstance(parties, Mapping):
            parties = {party_name(place): group for place, group in enumerate(parties)}
        self.names = names
        self.columns = {party: positions(group, names) for party, group in parties.items()}
        owners = np.bincount([k for own in self.columns.values() for k in own], None, len(names))
        for name, count in zip(names, owners, strict=True):
            require(count == 1, f"column {name!r} has {count} owners", "give it to one party")
        self.label_party = label_party or next(iter(parties), "")
        Roster(parties=tuple(parties), label_party=self.label_party)  # It checks the names.

    def under_schema(self, reading: Reading, settings: Settings) -> Reading:
        """One for all parties, since no two have a column of the same name."""
        listed = reading
        for party in self.columns:
            listed = schema.under_schema(listed, settings, party)
        added = {*map(fold, listed.categorical[len(reading.categorical) :])}
        codes = [name for name in self.names if fold(name) in added]
        return structs.replace(listed, categorical=(*reading.categorical, *codes))

    def tables(
        self,
        x: Floats | Sheet,
        reading: Reading = AS_IT_COMES,
        needs: Needs | None = None,
    ) -> dict[str, Table]:
        """Each party reads its columns as it would its file or as a model `needs` them."""
        if not isinstance(x, Sheet):
            x = Sheet(
                "X",
                self.names,
                [Cells.of_floats(own.copy()) for own in x.T],
                np.arange(len(x)),
                "position",
            )
        ids, tables = np.arange(len(x.lines)).astype(TEXT), {}
        for party, own in self.columns.items():
            names = [self.names[k] for k in own]
            wanted = [name for name in names if needs is None or name in needs]
            wanted = [name for name in wanted if name not in reading.drop]
            columns, notes = _read(x, wanted, reading, needs)
            tables[party] = Table(party, ids, columns, warnings=(*notes,))
        return tables


def _read(
    sheet: Sheet, names: list[str], reading: Reading, needs: Needs | None
) -> tuple[dict[str, Column], list[str]]:
    """Only these columns have a say in how their numbers and dates are written.

    With notes on codes that nobody named, since an estimator has no summary to show them in.
    """
    places = {name: sheet.names.index(name) for name in names}
    codes = {
        *reading.categorical,
        *(x for x, (kind, _) in (needs or {}).items() if kind == "category"),
    }
    skipped = frozenset(k for k, x in enumerate(sheet.names) if x in codes or x not in places)
    reader = ColumnReader(sheet, reading, skipped)
    if needs:
        return {name: reader.read(k, *needs[name]) for name, k in places.items()}, []
    kinds: dict[str, Kind] = dict.fromkeys(reading.columns("date"), "date")
    kinds |= dict.fromkeys(codes, "category")
    columns = {x: reader.read(k, kinds.get(x), most_levels=MAX_LEVELS) for x, k in places.items()}
    return columns, [] if reading.missing else reader.notes


def column_names(names: Iterable[object] | None, count: int) -> list[str]:
    texts = [] if names is None else [name for name in names if isinstance(name, str)]
    return texts if len(set(texts)) == count else [f"x{k}" for k in range(count)]


def labels_of(y: NDArray[Any], family: Family, name: str = "y") -> tuple[Labels, NDArray[Any]]:
    """The labels and, for a binary family, the classes in `y`'s own type."""
    if not family.binary:
        values = family.read(y.astype(float))
        if not np.isfinite(values).all():
            raise DataError(f"y holds a number that {family.name} cannot fit", "correct it")
        return Labels(name, values, counts=family.counts), y[:0]
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise DataError("y has 1 class", "a classifier needs two")
    if len(classes) > MOST_CLASSES:
        cause = f"y has {len(classes):,} different values, and looks like an ID or a measurement"
        raise DataError(cause, f"use a regressor, or give up to {MOST_CLASSES} classes")
    return Labels(name, codes.astype(float), tuple(map(str, classes))), classes


def has_text(data: Any) -> bool:
    """Whether it is a frame with a column that scikit-learn would not take as plain numbers."""
    kinds = (column.dtype for column in (series_of(data) if is_frame(data) else ()))
    return not all(kind.is_integer() or kind.is_float() or kind == nw.Boolean for kind in kinds)


def _has_long_codes(frame: Any) -> bool:
    whole = (column.drop_nulls() for column in series_of(frame) if column.dtype.is_integer())
    return any(len(x) and max(int(x.max()), -int(x.min())) >= EXACT_WHOLE for x in whole)


def cells_of(data: Any, names: list[str], codes: Collection[str]) -> Sheet | None:
    """None for an array or a frame of plain numbers, which scikit-learn checks and converts."""
    needed = has_text(data) or (is_frame(data) and (codes or _has_long_codes(data)))
    return sheet_of(data, "X", names, flags_as_numbers=True) if needed else None
