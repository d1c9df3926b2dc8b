"""From a sheet to a table, for training or for a model to score."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError, require, spell
from secure_vfl.models.families import FAMILIES, Family
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.columns.column import MAX_LEVELS, Column, Kind
from secure_vfl.tables.columns.labels import Labels, read_classes
from secure_vfl.tables.columns.on_disk import DiskColumns
from secure_vfl.tables.columns.reader import ColumnReader
from secure_vfl.tables.cuts import edge_values
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.options import Reading, check_threshold
from secure_vfl.tables.remembered import Layout, Style
from secure_vfl.tables.sheets import Sheet, name_key, places_of, suggestion
from secure_vfl.tables.spelling.dates import are_compact_dates
from secure_vfl.tables.table import Table
from secure_vfl.tables.uses import (
    check_unique,
    features_of,
    identified,
    ids_of,
    key_names,
    own_names,
    place_of,
    training_reader,
    without_empty_labels,
    without_labels,
)


def read_label(reader: ColumnReader, index: int, column: Column, family: Family) -> Labels:
    sheet = reader.sheet
    name = own_names(sheet).get(index, f"column{index + 1}")
    if family.binary:
        return read_classes(sheet, name, column, reader.reading.positive)
    if column.kind != "number":
        raise sheet.error(f"the label {name!r} is not numeric", "use ⟨model=logistic⟩ for classes")
    if (unfit := ~np.isfinite(values := family.read(column.values))).any():
        cause = (
            f"{sheet.place(int(unfit.argmax()))}: the label is no number that {family.name} fits"
        )
        raise sheet.error(cause, "correct or empty it")
    return Labels(name, values, counts=family.counts)


def _factors(reader: ColumnReader, index: int, option: str, style: Style | None = None) -> Column:
    """A weight may be zero, which is as if the row were not there."""
    sheet, weights = reader.sheet, option == "weight"
    column = reader.read(index, "number", style, by_rule=False)
    if (unfit := ~(column.values >= 0 if weights else column.values > 0)).any():
        cause = f"this {option} is empty or {'negative' if weights else 'not above 0'}"
        raise sheet.cell_error(index, unfit, cause, "correct it, or remove the row")
    if not column.values.any():
        raise sheet.error(
            f"every {option} in {sheet.names[index]!r} is zero", "name another column"
        )
    return column


def _later(reader: ColumnReader, index: int) -> Flags:
    days = reader.read(index, "date").values
    if (empty := np.isnan(days)).any():
        cause = "it has no date, so ⟨test_after⟩ cannot place it"
        raise reader.sheet.cell_error(index, empty, cause, "fill it in, or remove the row")
    return np.asarray(np.floor(days) > cast(float, reader.reading.last_day))


def with_bins(table: Table, reading: Reading, to_merge: Sequence[str]) -> Table:
    """With the edges that were chosen for its columns, and those that are to be monotonic."""
    names = {name_key(name): name for name in table.columns}

    def numeric(option: str, given: str, dates: bool | None = None) -> str:
        kind = table.columns[name].kind if (name := names.get(name_key(given), "")) else None
        if kind is None or kind == "category":
            cause = f"⟨{option}⟩ names {given!r}, which is no column of numbers or dates here"
            raise DataError(f"{table.source}: {cause}", "name one that the model uses")
        if dates not in (None, kind == "date"):
            cause = f"{table.source}: column {name!r} holds {kind}s, and its edges do not"
            raise DataError(cause, "write numbers as 25,35.5 and dates as 2024-12-31")
        return name

    chosen = ((name, *edge_values(name, edges)) for name, edges in reading.edges.items())
    edges = {numeric("bins", name, dates): values for name, values, dates in chosen}
    monotonic = tuple(numeric("monotonic", name) for name in to_merge)
    several = table.labels and len(table.labels.classes) > 2
    require(not (several and monotonic), "⟨monotonic⟩ is not for several classes", "leave it out")
    return replace(table, edges=edges, monotonic=monotonic)


def _with_factors(table: Table, reader: ColumnReader, places: Mapping[str, int]) -> Table:
    """Adds what the label party gives beside its labels."""
    if not (labels := table.labels):
        return table
    check_threshold(threshold := reader.reading.threshold, len(labels.classes))
    if "test_after" in places:
        labels = replace(labels, later=_later(reader, places["test_after"]))
    factors = {x: _factors(reader, index, x) for x, index in places.items() if x != "test_after"}
    weights = factors["weight"].values if "weight" in factors else None
    labels, offsets = replace(labels, weights=weights, threshold=threshold), None
    if exposure := factors.get("exposure"):
        name, offsets = own_names(reader.sheet)[places["exposure"]], np.log(exposure.values)
        labels = replace(labels, exposure=name, exposure_style=exposure.style)
    table = replace(table, labels=labels, offsets=offsets)
    return table if weights is None else table.only(np.flatnonzero(weights), "of weight 0")


def second_reading(sheet: Sheet, index: int, name: str, column: Column) -> list[str]:
    """A warning for numbers that may be dates or codes."""
    whole, texts = column.style and column.style.whole, sheet.columns[index].untyped
    if column.kind != "number":
        return []
    if are_compact_dates(column.values):
        look = f"dates, as 20240131 or 1.2024 do; if they are, pass ⟨date={name!r}⟩"
    elif (
        whole
        and texts is not None
        and (
            np.strings.startswith(texts, "0")
            & np.strings.isdecimal(texts)
            & (np.strings.str_len(texts) > 2)
        ).any()
    ):
        look = f"codes, since some begin with 0; if they are, pass ⟨categorical={name!r}⟩"
    else:
        return []
    return [spell(f"{sheet.source}: column {name!r} is read as numbers, which look like {look}")]


def _layout(sheet: Sheet, reading: Reading, label_index: int | None) -> Layout:
    counts = Counter(map(name_key, filter(None, sheet.names)))
    return Layout(
        sheet=sheet.title,
        sheet_named=bool(reading.sheet),
        repeated=tuple(name for name, count in counts.items() if count > 1),
        missing=tuple(
            f"{x}={code}" for x, code in reading.missing_by_column if not x or sheet.has(x)
        ),
        encoding=reading.encoding or "",
        width=0 if sheet.headed else len(sheet.names),
        label=0 if sheet.headed or label_index is None else label_index + 1,
    )


def training_table(sheet: Sheet, reading: Reading, model: str, repeated_ids: bool = False) -> Table:
    """Only the party with the label may have `repeated_ids`."""
    sheet, key = identified(sheet, reading.key)
    label_index = sheet.find(reading.label) if reading.label else None
    require(label_index not in key, "⟨id⟩ and ⟨label⟩ name one column", "name two")
    if label_index is None or not repeated_ids:
        check_unique(sheet, key, label_index is not None)
    if label_index is not None:
        sheet = without_empty_labels(sheet, label_index)
    factors = {option: place_of(sheet, name, option) for option, name in reading.factors.items()}
    places, reasons = features_of(sheet, reading, {*key, label_index, *factors.values()})
    reader, kinds = training_reader(sheet, reading, {*key, *reasons})
    labels = None
    if label_index is not None:
        if (coded := np.isnan((label := reader.read(label_index)).values)).any():
            sheet = without_labels(sheet, label_index, coded, "whose label is a code for missing")
            return training_table(sheet, reading, model, repeated_ids)
        labels = read_label(reader, label_index, label, FAMILIES[model])
    held, styles, warnings = {}, {}, []
    for name, index in places.items():
        column = reader.read(index, kinds.get(index), most_levels=MAX_LEVELS)
        warnings += second_reading(sheet, index, name, column)
        if index in sheet.on_disk:
            styles[name] = column.style or Style()
        else:
            held[name] = column
    columns: Mapping[str, Column] = held
    if styles:
        columns = DiskColumns(
            sheet.on_disk[places[min(styles)]], places, sheet.lines - 1, held, styles
        )
    notes = [f"left out column {k + 1}, {reason}" for k, reason in reasons.items() if reason]
    table = Table(
        sheet.source,
        ids_of(sheet, key),
        columns,
        labels,
        (*sheet.notes, *notes, *reader.notes),
        warnings=tuple(warnings),
        key=key_names(sheet, reading, key),
        layout=_layout(sheet, reading, label_index),
    )
    table = with_bins(table, reading, reading.columns("monotonic"))
    return _with_factors(table, reader, factors)


def as_in_training(sheet: Sheet, layout: Layout) -> Sheet:
    """Without a header, only their places tell columns apart. New rows may lack the label."""
    if sheet.headed or not layout.width or len(sheet.names) == layout.width:
        return sheet
    if len(sheet.names) != layout.width - bool(layout.label):
        cause = f"it has {len(sheet.names)} columns and no header, and training had {layout.width}"
        raise sheet.error(cause, "give the same columns in the same order")
    return replace(
        sheet, names=[f"column{k}" for k in range(1, layout.width + 1) if k != layout.label]
    )


def _place_for_a_model(sheet: Sheet, name: str, places: Mapping[str, int], layout: Layout) -> int:
    """Of columns with one name, the one that is spelled as in training, or else is in its place."""
    if name_key(name) not in places:
        cause = f"the model needs a column {name!r}{suggestion(name, places)}"
        raise sheet.error(cause, "give each party the columns that it trained on")
    spelling = name if sheet.has(name) else re.sub(r" \(\d+\)$", "", name)
    alike = places_of(spelling, sheet.names)
    if len(exact := [k for k in alike if sheet.names[k] == spelling]) == 1:
        return exact[0]
    if len(alike) > 1 and name_key(spelling) not in map(name_key, layout.repeated):
        cause = f"columns {alike[0] + 1} and {alike[1] + 1} are both called {name!r}"
        raise sheet.error(cause, "remove or rename the one that the model was not trained on")
    return places[name_key(name)]


def prediction_table(
    sheet: Sheet,
    reading: Reading,
    needs: Mapping[str, tuple[Kind, Style | None]],
    target: Target | None = None,
    repeated_ids: bool = False,
    layout: Layout | None = None,
) -> Table:
    """Reads just the columns that a model needs, in the way that it read them in training."""
    sheet, key = identified(sheet, reading.key)
    if not (target and repeated_ids):
        check_unique(sheet, key, bool(target))
    named = {name_key(name): k for k, name in own_names(sheet).items() if k not in key}
    exposure = (target.exposure if target else "") or ""
    places = {
        x: _place_for_a_model(sheet, x, named, layout or Layout()) for x in (*needs, exposure) if x
    }
    numeric = [exposure, *(name for name, (kind, _) in needs.items() if kind != "category")]
    skipped = frozenset(range(len(sheet.names))) - {places.get(x) for x in numeric}
    reader = ColumnReader(sheet, reading, skipped)
    columns = {name: reader.read(places[name], *own) for name, own in needs.items()}
    offsets: Floats | None = None
    if target and exposure:
        style = target.exposure_style
        offsets = np.log(_factors(reader, places[exposure], "exposure", style).values)
    names = key_names(sheet, reading, key)
    ids, notes, lines = ids_of(sheet, key), (*sheet.notes, *reader.notes), (sheet.unit, sheet.lines)
    return Table(sheet.source, ids, columns, None, notes, offsets, key=names, lines=lines)
