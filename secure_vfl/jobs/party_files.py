"""Reads the parties' files and, if they are all on one machine, joins them on their IDs."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias, cast

from msgspec import UNSET, structs

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError, require, require_choice
from secure_vfl.jobs.catalogue import check, job_for
from secure_vfl.names import fold
from secure_vfl.settings import Job, Settings
from secure_vfl.stores.model_part import ModelPart
from secure_vfl.tables.ids import join
from secure_vfl.tables.labels import Labels
from secure_vfl.tables.readers import read_sheet
from secure_vfl.tables.schema import under_schema
from secure_vfl.tables.sheets import Sheet, suggestion
from secure_vfl.tables.table import Reading, Table, prediction_table, training_table

PartyData: TypeAlias = Path | Sheet
"""A file, or the cells of a data frame."""
_WITHOUT_THE_LABEL: dict[str, Any] = {"label": ""} | dict.fromkeys(
    ("weight", "exposure", "threshold"), UNSET
)


def _sheet(data: PartyData, anchor: str, needed: Collection[str] | None = None) -> Sheet:
    return data if isinstance(data, Sheet) else read_sheet(data, anchor, needed)


def _holders(sheets: Mapping[str, Sheet], column: str, option: str) -> list[str]:
    holders = [name for name, sheet in sheets.items() if sheet.has(column)]
    if not holders:
        hint = suggestion(column, [name for sheet in sheets.values() for name in sheet.names])
        files = ", ".join(sheet.source for sheet in sheets.values())
        raise DataError(f"{files}: no header has a column {column!r}{hint}", f"check {option}")
    return holders


def readings_for(
    files: Mapping[str, PartyData], reading: Reading, settings: Settings | None = None
) -> tuple[dict[str, Reading], dict[str, Sheet]]:
    """Gives each party the options that name its own columns. Each must name somebody's."""
    wanted = {
        name: under_schema(reading, settings, name) if settings else reading for name in files
    }
    sheets = {name: _sheet(files[name], own.id, own.in_memory) for name, own in wanted.items()}
    for option, columns in [("⟨drop⟩", reading.drop), ("⟨categorical⟩", reading.categorical)]:
        for column in columns:
            _holders(sheets, column, option)
    holders = _holders(sheets, reading.label, "⟨label⟩") if reading.label else []
    if len(holders) > 1:
        both = ", ".join(sheets[name].source for name in holders[:2])
        raise DataError(
            f"{both}: both have the label {reading.label!r}",
            "keep it in one file, and remove or rename it in the other",
        )
    readings = {
        name: structs.replace(
            own,
            **({} if name in holders or not holders else _WITHOUT_THE_LABEL),
            drop=tuple(filter(sheets[name].has, own.drop)),
            categorical=tuple(filter(sheets[name].has, own.categorical)),
        )
        for name, own in wanted.items()
    }
    return readings, sheets


def _check_reading(reading: Reading, settings: Settings) -> None:
    family = settings.family
    for option in ("positive", "threshold"):
        unwanted = getattr(reading, option) and not family.binary
        require(not unwanted, f"{family.name} has no positive class", f"leave out ⟨{option}⟩")
    require(
        family.counts or not reading.exposure,
        f"⟨exposure⟩ is for counts, which {family.name} does not model",
        "use ⟨model=poisson⟩, or leave it out",
    )


def as_labelled(settings: Settings, labels: Labels) -> Settings:
    """With the two settings that follow from the label party's file."""
    found = structs.replace(
        settings, weighted=labels.weights is not None, classes=len(labels.classes) or 2
    )
    if found != settings:
        check(found, benchmark=True)
    return found


def _check_agreed(settings: Settings, labels: Labels, path: Path) -> None:
    weighted, again = labels.weights is not None, "or federate again"
    if weighted != bool(settings.weighted):
        agreed = f"the federation agreed on {'no ' * weighted}weights, and role.toml disagrees"
        remedy = (
            f"remove `weight` there, {again} with" if weighted else f"set `weight`, {again} without"
        )
        raise DataError(agreed, f"{remedy} ⟨weighted⟩")
    if (count := len(labels.classes) or 2) != (agreed_count := settings.classes or 2):
        raise DataError(
            f"{path}: the label has {count} classes, and the federation agreed on {agreed_count}",
            f"check the label and `positive` in role.toml, {again} with ⟨classes={count}⟩",
        )


def read_for_training(
    files: Mapping[str, PartyData],
    reading: Reading,
    settings: Settings,
    operators: Mapping[str, str] = {},
) -> tuple[Job, dict[str, Table]]:
    """Joins the tables here, unless the job is to align them privately."""
    roster = job_for(settings, files, "", operators={**operators}).roster
    require(bool(fold(reading.label)), "the label has no name", "name it with ⟨label⟩")
    _check_reading(reading, settings)
    readings, sheets = readings_for(files, reading, settings)
    tables = {n: training_table(sheets.pop(n), own, settings.model) for n, own in readings.items()}
    label_party = next(name for name, own in readings.items() if own.label)
    settings = as_labelled(settings, cast(Labels, tables[label_party].labels))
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
    _check_reading(structs.replace(reading, positive=""), job.settings)
    table = training_table(sheets[party], readings[party], job.settings.model)
    if table.labels:
        _check_agreed(job.settings, table.labels, path)
    return table


def read_for_scoring(data: PartyData, reading: Reading, part: ModelPart) -> Table:
    exposure = part.target.exposure if part.target else ""
    return prediction_table(_sheet(data, reading.id), reading, part.kinds, exposure or "")


def read_for_prediction(
    parts: Mapping[str, ModelPart], files: Mapping[str, PartyData], reading: Mapping[str, str]
) -> dict[str, Table]:
    """`reading` overrides fields of each party's `Reading`."""
    for name in files:
        require_choice("party", name, parts)
    if missing := [name for name in parts if name not in files]:
        raise DataError(f"the model needs {missing[0]}", "add it with ⟨party⟩")
    readings = {x: structs.replace(Reading(id=parts[x].id_column), **reading) for x in files}
    return {name: read_for_scoring(files[name], own, parts[name]) for name, own in readings.items()}


def common_rows(tables: Mapping[str, Table]) -> dict[str, Rows]:
    sources = [table.source for table in tables.values()]
    return join({name: table.ids for name, table in tables.items()}, sources)


def joined(tables: Mapping[str, Table], rows: Mapping[str, Rows]) -> dict[str, Table]:
    return {name: table.matched(rows[name]) for name, table in tables.items()}
