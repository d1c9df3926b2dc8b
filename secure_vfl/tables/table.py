"""One party's table: IDs, typed columns and perhaps the label."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from msgspec import UNSET, UnsetType

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import require, require_choice
from secure_vfl.models.families import FAMILIES, Family
from secure_vfl.names import fold
from secure_vfl.settings import Record
from secure_vfl.tables.columns import MAX_LEVELS, Column, ColumnReader, Kind
from secure_vfl.tables.dates import ORDERS
from secure_vfl.tables.ids import first_repeat
from secure_vfl.tables.labels import Labels, check_threshold, read_classes
from secure_vfl.tables.numbers import MISSING
from secure_vfl.tables.on_disk import DiskColumns, take
from secure_vfl.tables.sheets import TEXT, Sheet, Text, as_text, suggestion

_TOTALS = ("total", "totals", "total:", "grand total", "subtotal", "sum")


class Reading(Record, frozen=True, kw_only=True):
    """How a party reads its file. No other role needs to agree."""

    id: str
    label: str = ""
    positive: str = ""
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    decimal_mark: str = ""
    date_order: str = ""
    strict: bool = False
    """Whether `decimal_mark` holds even for a column whose cells suggest the other."""
    weight: str | UnsetType = UNSET
    exposure: str | UnsetType = UNSET
    threshold: float | UnsetType = UNSET

    @property
    def factors(self) -> dict[str, str]:
        """By option, the columns beside the label that are no features."""
        given = {"weight": self.weight, "exposure": self.exposure}
        return {option: name for option, name in given.items() if name}

    @property
    def in_memory(self) -> tuple[str, ...]:
        return self.label, *self.factors.values(), *self.categorical

    def __post_init__(self) -> None:
        require(bool(fold(self.id)), "the ID column has no name", "name it with ⟨id⟩")
        require(fold(self.id) != fold(self.label), "⟨id⟩ and ⟨label⟩ name one column", "name two")
        for option, name in self.factors.items():
            apart = fold(name) not in (fold(self.id), fold(self.label))
            require(apart, f"⟨{option}⟩ names the ID or the label", "name another column")
            require(bool(self.label), f"only the label party gives ⟨{option}⟩", "leave it out")
        check_threshold(self.threshold, 2 * bool(self.label))
        require_choice("decimal mark", self.decimal_mark or ".", (".", ","))
        require_choice("date order", self.date_order or ORDERS[0], ORDERS)


@dataclass(frozen=True)
class Table:
    source: str
    ids: Text = field(repr=False)
    """Once rows are aligned IDs have no more use, and `anonymous` frees their memory."""
    columns: Mapping[str, Column]
    labels: Labels | None = None
    notes: tuple[str, ...] = ()
    offsets: Floats | None = field(default=None, repr=False)
    """The logarithm of each row's exposure."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Rows) -> "Table":
        if len(rows) == len(self) and (rows == np.arange(len(rows))).all():
            return self
        labels = self.labels.take(rows) if self.labels else None
        offsets = None if self.offsets is None else self.offsets[rows]
        columns = take(self.columns, rows)
        return replace(self, ids=self.ids[rows], columns=columns, labels=labels, offsets=offsets)

    def anonymous(self) -> "Table":
        return replace(self, ids=np.empty(len(self), "V0"))

    def digest(self) -> bytes:
        """Changes whenever a value that training reads does."""
        digest = hashlib.sha256(self.labels.values.tobytes() if self.labels else b"")
        for factors in (self.labels.weights if self.labels else None, self.offsets):
            digest.update(b"" if factors is None else factors.tobytes())
        for name, column in self.columns.items():
            digest.update(repr((name, column.levels)).encode() + column.values.tobytes())
        return digest.digest()

    def matched(self, rows: Rows, others: str = "whose ID another party lacks") -> "Table":
        """Just these rows, with a note on the others."""
        lost = len(self) - len(rows)
        note = f"left out {lost:,} of {len(self):,} rows {others}"
        return replace(self.take(rows), notes=(*self.notes, note) if lost else self.notes)


def _among(cells: Text, words: frozenset[str] | tuple[str, ...]) -> np.ndarray:
    short = np.flatnonzero(~np.strings.isdecimal(cells) & (np.strings.str_len(cells) < 12))
    found = np.zeros(len(cells), bool)
    found[short] = [text.lower() in words for text in cells[short].tolist()]
    return found


def without_totals(sheet: Sheet, index: int) -> Sheet:
    return sheet.without(_among(as_text(sheet.columns[index]), _TOTALS), "of totals")


def _identified(sheet: Sheet, name: str) -> tuple[Sheet, int]:
    """Keeps the rows that have an ID, and gives the ID column's place."""
    index = sheet.find(name) or 0  # The header was found by this name.
    sheet = without_totals(sheet, index)
    sheet = sheet.without(_among(sheet.columns[index], ("", "nan", "null")), "without an ID")
    if not len(sheet.lines):
        raise sheet.error(f"the ID column {name!r} is empty", "name another with ⟨id⟩")
    if repeat := first_repeat(sheet.columns[index]):
        raise sheet.error(
            f"duplicate ID in column {name!r}, at {sheet.place(repeat[0])} and "
            f"{sheet.place(repeat[1])}",
            "keep one row for each ID",
        )
    return sheet, index


def _features(sheet: Sheet, taken: set[int | None]) -> tuple[dict[str, int], list[str]]:
    """Each other column's place, under a name of its own."""
    places: dict[str, int] = {}
    used, notes = set(), []
    for index, name in enumerate(sheet.names):
        if index in taken:
            continue
        if not name or fold(name) == "unnamed: 0":  # As pandas saves its row numbers.
            if (as_text(sheet.columns[index]) != "").any():
                notes.append(f"left out column {index + 1}, which has no name")
            continue
        own, copy = name, 1
        while fold(own) in used:
            copy += 1
            own = f"{name} ({copy})"
        used.add(fold(own))
        places[own] = index
    return places, notes


def _labels(reader: ColumnReader, index: int, family: Family, positive: str) -> Labels:
    sheet, name, column = reader.sheet, reader.sheet.names[index], reader.read(index)
    if family.binary:
        return read_classes(sheet, name, column, positive)
    if column.kind != "number":
        raise sheet.error(f"the label {name!r} is not numeric", "use ⟨model=logistic⟩ for classes")
    if (unfit := ~np.isfinite(values := family.read(column.values))).any():
        cause = (
            f"{sheet.place(int(unfit.argmax()))}: the label is no number that {family.name} fits"
        )
        raise sheet.error(cause, "correct or empty it")
    return Labels(name, values, counts=family.counts)


def _factor_place(sheet: Sheet, option: str, name: str) -> int:
    if (index := sheet.find(name)) is None:
        cause = f"it has the label, but no {option} column {name!r}{suggestion(name, sheet.names)}"
        raise sheet.error(cause, f"add it there, or check ⟨{option}⟩")
    return index


def _factors(reader: ColumnReader, index: int, option: str) -> Floats:
    """A weight may be zero, which is as if the row were not there."""
    sheet, values, weights = reader.sheet, reader.read(index, "number").values, option == "weight"
    if (unfit := ~(values >= 0 if weights else values > 0)).any():
        raise sheet.error(
            f"{sheet.place(int(unfit.argmax()))}, column {sheet.names[index]!r}: this {option} is "
            f"empty or {'negative' if weights else 'not above 0'}",
            "correct it, or remove the row",
        )
    if not values.any():
        raise sheet.error(
            f"every {option} in {sheet.names[index]!r} is zero", "name another column"
        )
    return values


def with_factors(table: Table, reading: Reading, factors: Mapping[str, Floats]) -> Table:
    """Adds what the label party gives beside its labels."""
    if not table.labels:
        return table
    weights, exposures = factors.get("weight"), factors.get("exposure")
    check_threshold(threshold := reading.threshold or None, len(table.labels.classes))
    exposure = reading.exposure or ""
    labels = replace(table.labels, weights=weights, exposure=exposure, threshold=threshold)
    table = replace(table, labels=labels, offsets=None if exposures is None else np.log(exposures))
    return table if weights is None else table.matched(np.flatnonzero(weights), "of weight 0")


def without_empty_labels(sheet: Sheet, index: int) -> Sheet:
    cells = sheet.columns[index]
    empty = _among(cells, MISSING - {"none", "-"}) if cells.dtype == TEXT else np.isnan(cells)
    if empty.all():
        raise sheet.error(f"the label {sheet.names[index]!r} is empty", "name another with ⟨label⟩")
    return sheet.without(empty, "without a label")


def read_feature(reader: ColumnReader, index: int, name: str, categorical: bool) -> Column:
    column = reader.read(index, "category" if categorical else None)
    if len(column.levels) > MAX_LEVELS:
        raise reader.sheet.error(
            f"column {name!r} has {len(column.levels):,} different texts, "
            f"and a category may have {MAX_LEVELS}",
            f"leave it out with ⟨drop={name!r}⟩, or group its values",
        )
    return column


def training_table(sheet: Sheet, reading: Reading, model: str) -> Table:
    sheet, id_index = _identified(sheet, reading.id)
    label_index = sheet.find(reading.label) if reading.label else None
    if label_index is not None:
        sheet = without_empty_labels(sheet, label_index)
    factors = {x: _factor_place(sheet, x, name) for x, name in reading.factors.items()}
    places, notes = _features(sheet, {id_index, label_index, *factors.values()})
    dropped, categorical = ({*map(fold, names)} for names in (reading.drop, reading.categorical))
    skipped = {id_index, *(k for name, k in places.items() if fold(name) in dropped | categorical)}
    conventions = reading.decimal_mark, reading.date_order
    reader = ColumnReader(sheet, *conventions, frozenset(skipped), reading.strict)
    places = {name: index for name, index in places.items() if fold(name) not in dropped}
    columns = {}
    for name, index in places.items():
        if index not in sheet.on_disk:
            columns[name] = read_feature(reader, index, name, fold(name) in categorical)
    labels = (
        None
        if label_index is None
        else _labels(reader, label_index, FAMILIES[model], reading.positive)
    )
    table = Table(sheet.source, sheet.columns[id_index], columns, labels, (*sheet.notes, *notes))
    if len(columns) < len(places):
        on_disk = DiskColumns(Path(sheet.source), places, sheet.lines, columns)
        table = replace(table, columns=on_disk)
    return with_factors(table, reading, {x: _factors(reader, k, x) for x, k in factors.items()})


def prediction_table(
    sheet: Sheet, reading: Reading, kinds: Mapping[str, Kind], exposure: str = ""
) -> Table:
    """Reads just the columns that a model needs, as the kinds that it was trained on."""
    sheet, id_index = _identified(sheet, reading.id)
    places = {fold(name): index for name, index in _features(sheet, {id_index})[0].items()}
    for name in filter(None, [*kinds, exposure]):
        if fold(name) not in places:
            raise sheet.error(
                f"the model needs a column {name!r}{suggestion(name, places)}",
                "give each party the columns that it trained on",
            )
    numeric = {places[fold(name)] for name, kind in kinds.items() if kind != "category"}
    skipped = frozenset(range(len(sheet.names))) - numeric - {places.get(fold(exposure))}
    reader = ColumnReader(sheet, reading.decimal_mark, reading.date_order, skipped)
    columns = {name: reader.read(places[fold(name)], kind) for name, kind in kinds.items()}
    offsets = np.log(_factors(reader, places[fold(exposure)], "exposure")) if exposure else None
    return Table(sheet.source, sheet.columns[id_index], columns, notes=sheet.notes, offsets=offsets)
