"""Opens each party's data, and gives it the reading options that are its own."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from msgspec import structs

from secure_vfl.agreed.settings import Settings
from secure_vfl.errors import DataError, require, require_choice
from secure_vfl.names import fold
from secure_vfl.tables.features.schema import under_schema
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.options import LISTS, Reading
from secure_vfl.tables.sheets import Sheet, position, suggestion
from secure_vfl.workers import side_by_side

T = TypeVar("T")
PartyData: TypeAlias = Path | Sheet
"""A file, or the cells of a data frame."""


def sheet_for(data: PartyData, reading: Reading, **how: Any) -> Sheet:
    require(all(map(fold, reading.key)), "the ID column has no name", "name it with ⟨id⟩")
    return data if isinstance(data, Sheet) else read_sheet(data, reading, **how)


def for_all(work: Callable[[str], T], parties: Collection[str]) -> dict[str, T]:
    """Two parties at a time, so that one's Python runs while the other's file is decoded."""
    names = [*parties]
    pairs = (
        side_by_side(*(partial(work, x) for x in names[k : k + 2])) for k in range(0, len(names), 2)
    )
    return dict(zip(names, chain(*pairs), strict=True))


def _holders(sheets: Mapping[str, Sheet], column: str, option: str) -> list[str]:
    holders = [name for name, sheet in sheets.items() if sheet.has(column)]
    if not holders:
        hint = suggestion(column, [name for sheet in sheets.values() for name in sheet.names])
        files = ", ".join(sheet.source for sheet in sheets.values())
        raise DataError(f"{files}: no header has a column {column!r}{hint}", f"check ⟨{option}⟩")
    return holders


def for_each(reading: Reading, parties: Collection[str]) -> dict[str, Reading]:
    for name in reading.by_party:
        require_choice("party", name, parties)
    each = {name: reading.of(name) if len(parties) > 1 else reading for name in parties}
    return {name: its.missing_at(name, parties) for name, its in each.items()}


def check_keys(keys: Mapping[str, tuple[str, ...]]) -> None:
    counts = ", ".join(f"{len(key)} at {name}" for name, key in keys.items())
    alike = len({*map(len, keys.values())}) == 1
    require(alike, f"the keys differ in their columns: {counts}", "give each party as many by ⟨id⟩")


def readings_for(
    files: Mapping[str, PartyData], reading: Reading, settings: Settings | None = None
) -> tuple[dict[str, Reading], dict[str, Sheet]]:
    """Gives each party the options that name its own columns. Each must name somebody's."""
    asked = for_each(reading, files)
    check_keys({name: own.key for name, own in asked.items()})
    wanted = {x: under_schema(own, settings, x) if settings else own for x, own in asked.items()}
    sheets = for_all(lambda name: sheet_for(files[name], wanted[name], lazily=True), files)

    def holders(option: str, column: str) -> list[str]:
        named = {x: sheets[x] for x, own in asked.items() if column in own.columns(option)}
        return _holders(named, column, option)

    for option in (*LISTS, "missing", "bins"):
        for column in dict.fromkeys(x for own in asked.values() for x in own.columns(option)):
            holders(option, column)
    labels = dict.fromkeys(own.label for own in asked.values() if own.label)
    if len(labelled := [name for label in labels for name in holders("label", label)]) > 1:
        both = ", ".join(sheets[name].source for name in labelled[:2])
        raise DataError(
            f"{both}: both have the label {next(iter(labels))!r}",
            "keep it in one file, and remove or rename it in the other, or name its party too",
        )
    for name, sheet in sheets.items():
        if not labelled or name in labelled:
            continue
        wanted[name] = wanted[name].without_the_label()
        if sheet.headed and any(position(x) is None and sheet.has(x) for x in labels):
            require(
                any(map(asked[name].columns("drop").__contains__, labels)),
                f"{sheet.source} has a column of the label's name too",
                "rename it, or leave it out with ⟨drop⟩",
            )
    readings = {
        name: structs.replace(
            own,
            edges={x: edges for x, edges in own.edges.items() if sheets[name].has(x)},
            **{x: (*filter(sheets[name].has, own.columns(x)),) for x in LISTS},
        )
        for name, own in wanted.items()
    }
    return readings, sheets
