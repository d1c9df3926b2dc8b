"""How each column of one file will be read. It shows conventions and counts, and no row."""

import re
from typing import TypedDict

import numpy as np

from secure_vfl.errors import DataError, spell
from secure_vfl.models.families import FAMILIES
from secure_vfl.tables import from_sheets, uses
from secure_vfl.tables.columns.column import MAX_LEVELS, Column
from secure_vfl.tables.features.encoders import Category
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import Sheet, places_of
from secure_vfl.tables.spelling.dates import year_of
from secure_vfl.tables.spelling.ids import WHAT_COUNTS, first_repeat, loosest
from secure_vfl.tables.table import Table


class Finding(TypedDict):
    position: int
    name: str
    use: str
    """One of id, label, weight, exposure, feature, left out and error."""
    kind: str
    empty: int | None
    features: int
    detail: str


def _how_written(sheet: Sheet, index: int, column: Column) -> list[str]:
    cells, style = sheet.columns[index], column.style
    if column.kind == "category" or not style:
        return [f"{len(column.levels):,} level(s)"]
    if index in sheet.on_disk or (cells.untyped is None and cells.mark is None):
        return ["stored as such"]
    if np.isnan(column.values).all():
        return []
    if column.kind == "date":
        years = year_of(np.nanmin(column.values)), year_of(np.nanmax(column.values))
        return [*filter(None, [style.date_order]), "years {} to {}".format(*years)]
    marks = {".": "decimal point", ",": "decimal comma"}
    found = ["whole" if style.whole else marks.get(style.decimal_mark, "")]
    found += [f"none over {10.0 ** style.decades[1]:,.10g}"] if style.decades else []
    return [
        *filter(
            None, [*found, "thousands marked" * style.grouped, style.unit and f"in {style.unit}"]
        )
    ]


def likely_id(sheet: Sheet, reading: Reading) -> str:
    """The position of a column called id or else of the first, if no two of its cells agree."""
    taken = uses.listed(sheet, [*reading.columns("label"), *reading.factors.values()])
    named = [k for k in range(len(sheet.names)) if sheet.names[k] and k not in taken]
    for index in [*places_of("id", sheet.names), *named][:1]:
        texts = sheet.loaded(index).texts
        fractions = any(re.fullmatch(r"-?[0-9]*[.,][0-9]+", x) for x in texts[:100].tolist())
        return f"@{index + 1}" * (not fractions and not first_repeat(texts))
    return ""


class Inspection:
    def __init__(
        self, sheet: Sheet, reading: Reading, min_support: int, repeated_ids: bool
    ) -> None:
        self.errors, self.warnings, self._least = list[str](), list[str](), min_support
        key, self._findings = list[int](), dict[int, Finding]()
        if reading.id:
            sheet, key = uses.identified(sheet, reading.key)
        label = uses.place_of(sheet, reading.label, "label") if reading.label else None
        self.sheet = sheet
        self._check_ids(key, label is not None, repeated_ids)
        if label is not None:
            self.sheet = sheet = uses.without_empty_labels(sheet, label)
        factors = {uses.place_of(sheet, x, option): option for option, x in reading.factors.items()}
        for option in ("categorical", "date", "drop", "missing"):
            for name in reading.columns(option):
                uses.place_of(sheet, name, option)
        places, reasons = uses.features_of(sheet, reading, {*key, label, *factors})
        self._reader, self._kinds = uses.training_reader(sheet, reading, {*key, *reasons})
        for index, reason in reasons.items():
            self._add(
                index, "left out", detail=reason.removeprefix("which ") or "dropped, or blank"
            )
        names = {index: name for name, index in places.items()}
        wanted = (
            dict.fromkeys(names, "feature") | factors | ({} if label is None else {label: "label"})
        )
        for index, use in sorted(wanted.items()):
            try:
                self._read(index, names.get(index, sheet.names[index]), use)
            except DataError as error:
                self.errors.append(str(error))
                self._add(index, "error", detail="see below")

    @property
    def columns(self) -> list[Finding]:
        return [own for _, own in sorted(self._findings.items())]

    def _add(
        self,
        index: int,
        use: str,
        column: Column | None = None,
        features: int = 0,
        detail: str = "",
    ) -> None:
        self._findings[index] = Finding(
            position=index + 1,
            name=self.sheet.names[index],
            use=use,
            kind=column.kind if column else "",
            empty=int(np.isnan(column.values).sum()) if column else None,
            features=features,
            detail=detail,
        )

    def _check_ids(self, key: list[int], labelled: bool, repeated_ids: bool) -> None:
        if not key:
            return
        strictness = loosest(uses.ids_of(self.sheet, key))[0]
        for index in key:
            self._add(index, "id", detail=WHAT_COUNTS.get(strictness, ""))
        try:
            if not repeated_ids:
                uses.check_unique(self.sheet, key, labelled)
        except DataError as error:
            self.errors.append(str(error))

    def _read(self, index: int, name: str, use: str) -> None:
        sheet, reader = self.sheet, self._reader
        by_rule = use in ("feature", "label")
        column = reader.read(index, self._kinds.get(index), None, MAX_LEVELS, by_rule)
        detail, known = (
            _how_written(sheet, index, column),
            column.take(np.flatnonzero(~np.isnan(column.values))),
        )
        if use == "label" and (column.levels or len(np.unique(known.values)) <= 2):
            binary = next(family for family in FAMILIES.own() if family.binary)
            classes = from_sheets.read_label(reader, index, known, binary).classes
            detail = [
                f"{len(classes)} classes",
                *[f"{classes[1]!r} is positive"] * (len(classes) == 2),
            ]
        if codes := reader.codes_in(index):
            detail.append(f"codes for missing: {codes}")
        if use != "feature":
            self._add(index, use, column, detail=", ".join(detail))
            return
        table = Table(sheet.source, sheet.lines, {name: column})
        whole = Encoding.fit(table)
        kept = whole.supported(table, self._least)
        self.warnings += from_sheets.second_reading(sheet, index, name, column) + whole.warnings(
            table
        )
        rare = spell(f"under ⟨min_support={self._least}⟩")
        if not kept.encoders:
            empty = np.isnan(column.values).all()
            why = f"too rare, {rare}" if whole.encoders else "empty" if empty else "constant"
            self._add(index, "left out", column, detail=why)
            return
        if isinstance(encoder := kept.encoders[0], Category) and encoder.merged:
            detail.append(f"{len(encoder.merged):,} merged {rare}")
        if np.isnan(column.values).any():
            levels = "the commonest level" if encoder.filled(column) else "a level of their own"
            number = "the median" if encoder.profile and encoder.profile.edges else "0"
            detail.append(f"empty cells are {levels if column.levels else number}")
        self._add(index, use, column, len(kept.features), ", ".join(detail))
