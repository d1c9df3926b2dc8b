"""Reads every party's file on one machine, and joins them on their IDs."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.parties.ids import join
from secure_vfl.parties.model_part import ModelPart, load_part
from secure_vfl.parties.schema import with_categories
from secure_vfl.parties.sheets import Sheet, read_sheet, suggestion
from secure_vfl.parties.table import Reading, Table, prediction_table, training_table
from secure_vfl.settings import Job, Roster, Settings


def _holders(sheets: Mapping[str, Sheet], column: str, option: str) -> list[str]:
    holders = [name for name, sheet in sheets.items() if sheet.has(column)]
    if not holders:
        hint = suggestion(column, [name for sheet in sheets.values() for name in sheet.names])
        files = ", ".join(sheet.source for sheet in sheets.values())
        raise DataError(f"{files}: no header has a column {column!r}{hint}", f"check {option}")
    return holders


def read_for_training(
    files: Mapping[str, Path],
    reading: Reading,
    settings: Settings,
    operators: Mapping[str, str] = {},
) -> tuple[Job, dict[str, Table]]:
    """Joins the tables here, unless the job is to align them privately."""
    Roster(parties=tuple(files), operators={**operators})  # Refuses before anything is read.
    readings = {name: with_categories(reading, settings, name) for name in files}
    sheets = {
        name: read_sheet(files[name], own.id, own.in_memory) for name, own in readings.items()
    }
    for option, columns in [("--drop", reading.drop), ("--categorical", reading.categorical)]:
        for column in columns:
            _holders(sheets, column, option)
    label_party, *others = _holders(sheets, reading.label, "--label")
    if others:
        raise DataError(
            f"{files[label_party]}, {files[others[0]]}: both have the label {reading.label!r}",
            "keep it in one file, and remove or rename it in the other",
        )
    tables = {n: training_table(sheets.pop(n), own, settings.model) for n, own in readings.items()}
    roster = Roster(parties=tuple(files), label_party=label_party, operators={**operators})
    job = Job(settings=settings, roster=roster)
    return job, tables if settings.align == "private" else joined(tables, common_rows(tables))


def read_for_prediction(
    folder: Path, files: Mapping[str, Path], reading: Mapping[str, str]
) -> tuple[dict[str, ModelPart], dict[str, Table]]:
    """`reading` overrides fields of each party's `Reading`."""
    parts = {name: load_part(folder, name) for name in files}
    needed = next(iter(parts.values())).job.roster.parties
    if missing := [name for name in needed if name not in files]:
        raise DataError(f"{folder}: the model needs {missing[0]}", f"add --party {missing[0]}=FILE")
    if len({part.run for part in parts.values()}) > 1:
        raise DataError(f"{folder}: its parts come from different runs", "use the parts of one run")
    tables = {}
    for name, part in parts.items():
        own = structs.replace(Reading(id=part.id_column), **reading)
        tables[name] = prediction_table(read_sheet(files[name], own.id), own, part.encoding.kinds)
    return parts, tables


def common_rows(tables: Mapping[str, Table]) -> dict[str, Rows]:
    sources = [table.source for table in tables.values()]
    return join({name: table.ids for name, table in tables.items()}, sources)


def joined(tables: Mapping[str, Table], rows: Mapping[str, Rows]) -> dict[str, Table]:
    return {name: table.matched(rows[name]) for name, table in tables.items()}
