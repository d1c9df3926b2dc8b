"""Reads the parties' files and, if they are all on one machine, joins them on their IDs."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError, require
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.names import fold
from secure_vfl.settings import Job, Settings
from secure_vfl.stores.model_part import ModelPart, load_part
from secure_vfl.tables.ids import join
from secure_vfl.tables.readers import read_sheet
from secure_vfl.tables.schema import under_schema
from secure_vfl.tables.sheets import Sheet, suggestion
from secure_vfl.tables.table import Reading, Table, prediction_table, training_table


def _holders(sheets: Mapping[str, Sheet], column: str, option: str) -> list[str]:
    holders = [name for name, sheet in sheets.items() if sheet.has(column)]
    if not holders:
        hint = suggestion(column, [name for sheet in sheets.values() for name in sheet.names])
        files = ", ".join(sheet.source for sheet in sheets.values())
        raise DataError(f"{files}: no header has a column {column!r}{hint}", f"check {option}")
    return holders


def readings_for(
    files: Mapping[str, Path], reading: Reading, settings: Settings | None = None
) -> tuple[dict[str, Reading], dict[str, Sheet]]:
    """Gives each party the options that name its own columns. Each must name somebody's."""
    wanted = {
        name: under_schema(reading, settings, name) if settings else reading for name in files
    }
    sheets = {name: read_sheet(files[name], own.id, own.in_memory) for name, own in wanted.items()}
    for option, columns in [("--drop", reading.drop), ("--categorical", reading.categorical)]:
        for column in columns:
            _holders(sheets, column, option)
    holders = _holders(sheets, reading.label, "--label") if reading.label else []
    if len(holders) > 1:
        raise DataError(
            f"{files[holders[0]]}, {files[holders[1]]}: both have the label {reading.label!r}",
            "keep it in one file, and remove or rename it in the other",
        )
    readings = {
        name: structs.replace(
            own,
            label=own.label * (name in holders),
            drop=tuple(filter(sheets[name].has, own.drop)),
            categorical=tuple(filter(sheets[name].has, own.categorical)),
        )
        for name, own in wanted.items()
    }
    return readings, sheets


def read_for_training(
    files: Mapping[str, Path],
    reading: Reading,
    settings: Settings,
    operators: Mapping[str, str] = {},
) -> tuple[Job, dict[str, Table]]:
    """Joins the tables here, unless the job is to align them privately."""
    roster = job_for(settings, files, "", operators={**operators}).roster
    require(bool(fold(reading.label)), "the label has no name", "name it with --label")
    readings, sheets = readings_for(files, reading, settings)
    tables = {n: training_table(sheets.pop(n), own, settings.model) for n, own in readings.items()}
    label_party = next(name for name, own in readings.items() if own.label)
    job = Job(settings=settings, roster=structs.replace(roster, label_party=label_party))
    return job, tables if settings.align == "private" else joined(tables, common_rows(tables))


def read_own(path: Path, reading: Reading, job: Job, party: str) -> Table:
    """One party's file, on its own machine."""
    require(
        bool(reading.label) == (party == job.roster.label_party),
        f"the federation's label party is {job.roster.label_party}, and role.toml disagrees",
        "set `label` there at that party, and nowhere else",
    )
    readings, sheets = readings_for({party: path}, reading, job.settings)
    return training_table(sheets[party], readings[party], job.settings.model)


def read_for_scoring(path: Path, reading: Reading, part: ModelPart) -> Table:
    return prediction_table(read_sheet(path, reading.id), reading, part.encoding.kinds)


def read_for_prediction(
    folder: Path, files: Mapping[str, Path], reading: Mapping[str, str]
) -> tuple[dict[str, ModelPart], dict[str, Table]]:
    """`reading` overrides fields of each party's `Reading`."""
    remedy = "use the folder and party names of `train --out`"
    parts = {name: load_part(folder, name, remedy) for name in files}
    needed = next(iter(parts.values())).job.roster.parties
    if missing := [name for name in needed if name not in files]:
        raise DataError(f"{folder}: the model needs {missing[0]}", f"add --party {missing[0]}=FILE")
    if len({part.run for part in parts.values()}) > 1:
        raise DataError(f"{folder}: its parts come from different runs", "use the parts of one run")
    tables = {}
    for name, part in parts.items():
        own = structs.replace(Reading(id=part.id_column), **reading)
        tables[name] = read_for_scoring(files[name], own, part)
    return parts, tables


def common_rows(tables: Mapping[str, Table]) -> dict[str, Rows]:
    sources = [table.source for table in tables.values()]
    return join({name: table.ids for name, table in tables.items()}, sources)


def joined(tables: Mapping[str, Table], rows: Mapping[str, Rows]) -> dict[str, Table]:
    return {name: table.matched(rows[name]) for name, table in tables.items()}
