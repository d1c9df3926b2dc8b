"""Reads the parties' files and, if they are all on one machine, joins them on their IDs."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError, require, require_choice
from secure_vfl.jobs.catalogue import roster_for
from secure_vfl.jobs.compatibility import check
from secure_vfl.jobs.party_options import (
    PartyData,
    check_keys,
    for_all,
    for_each,
    readings_for,
    sheet_for,
)
from secure_vfl.names import fold
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.drift import check_levels
from secure_vfl.tables.from_sheets import as_in_training, prediction_table, training_table
from secure_vfl.tables.matching import Matched, join
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import Sheet, name_key, position
from secure_vfl.tables.spelling.ids import no_common_ids, people_of
from secure_vfl.tables.table import Table


def _check_reading(reading: Reading, settings: Settings) -> None:
    family = settings.family
    for option in ("positive", "threshold"):
        unwanted = getattr(reading, option) and not family.binary
        require(not unwanted, f"{family.name} has no positive class", f"leave out ⟨{option}⟩")
    for option in ("bins", "monotonic") if settings.private else ():
        cause = f"differential privacy here does not cover ⟨{option}⟩"
        require(not reading.columns(option), cause, "leave it out")
    require(
        family.counts or not reading.exposure,
        f"⟨exposure⟩ is for counts, which {family.name} does not model",
        "use ⟨model=poisson⟩, or leave it out",
    )


def as_labelled(settings: Settings, labels: Labels) -> Settings:
    """With the settings that follow from the label party's file."""
    found = structs.replace(
        settings,
        weighted=labels.weights is not None,
        out_of_time=labels.later is not None,
        classes=len(labels.classes) or 2,
    )
    if found != settings:
        check(found, benchmark=True)
    return found


def _check_agreed(settings: Settings, labels: Labels, path: Path) -> None:
    again = "or federate again"
    for given, setting, option, what in [
        (labels.weights is not None, "weighted", "weight", "weights"),
        (labels.later is not None, "out_of_time", "test_after", "test out of time"),
    ]:
        if given != getattr(settings, setting):
            agreed = f"the federation agreed on {'no ' * given}{what}, and role.toml disagrees"
            change = (
                f"remove `{option}` there, {again} with"
                if given
                else f"set `{option}`, {again} without"
            )
            raise DataError(agreed, f"{change} ⟨{setting}⟩")
    if (count := len(labels.classes) or 2) != (agreed_count := settings.classes or 2):
        raise DataError(
            f"{path}: the label has {count} classes, and the federation agreed on {agreed_count}",
            f"check the label and `positive` in role.toml, {again} with ⟨classes={count}⟩",
        )


def _training_table(sheet: Sheet, reading: Reading, settings: Settings) -> Table:
    return training_table(sheet, reading, settings.model, settings.repeated_ids)


def read_for_training(
    files: Mapping[str, PartyData],
    reading: Reading,
    settings: Settings,
    operators: Mapping[str, str] = {},
) -> tuple[Job, dict[str, Table]]:
    """Joins the tables here, unless the job is to align them privately."""
    roster = roster_for(settings, files, "", operators={**operators})
    labelled = any(fold(own.label or "") for own in for_each(reading, files).values())
    require(labelled, "the label has no name", "name it with ⟨label⟩")
    _check_reading(reading, settings)
    readings, sheets = readings_for(files, reading, settings)
    tables = for_all(
        lambda name: _training_table(sheets.pop(name), readings[name], settings), files
    )
    label_party = next(name for name, own in readings.items() if own.label)
    settings = as_labelled(settings, cast(Labels, tables[label_party].labels))
    job = Job(settings=settings, roster=structs.replace(roster, label_party=label_party))
    if settings.align == "private":
        return job, tables
    return job, joined(tables, settings.repeated_ids)


def read_own(path: Path, reading: Reading, job: Job, party: str) -> Table:
    """One party's file, on its own machine."""
    require(
        bool(reading.label) == (party == job.roster.label_party),
        f"the federation's label party is {job.roster.label_party}, and role.toml disagrees",
        "set `label` there at that party, and nowhere else",
    )
    readings, sheets = readings_for({party: path}, reading, job.settings)
    _check_reading(structs.replace(reading, positive=None), job.settings)
    table = _training_table(sheets[party], readings[party], job.settings)
    if table.labels:
        _check_agreed(job.settings, table.labels, path)
    return table


def read_for_scoring(
    data: PartyData,
    reading: Reading,
    part: ModelPart,
    repeated_ids: bool = False,
    score_unmatched: bool = False,
) -> Table:
    """Whatever the `reading` leaves open is as it was in training."""
    layout, needs = part.layout, part.needs(score_unmatched and part.target is not None)
    codes = tuple(name for name, (kind, _) in needs.items() if kind == "category")
    reading = structs.replace(
        reading,
        id=reading.id or part.id_column,
        categorical=codes,
        strict=False,
        encoding=reading.encoding or layout.encoding,
        missing=(*layout.missing, *reading.missing),
        shared=reading.shared if reading.encoding else (*reading.shared, "encoding"),
        no_header=bool(reading.no_header or layout.width),
    )
    check_keys({"training": part.key, part.party: reading.key})
    anchor = "@1" if layout.width and reading.key == part.key else ""
    sheet = as_in_training(sheet_for(data, reading, anchor=anchor, trained=layout), layout)
    table = prediction_table(sheet, reading, needs, part.target, repeated_ids, layout)
    check_levels(part.widest, table)
    return table


def read_for_prediction(
    parts: Mapping[str, ModelPart], files: Mapping[str, PartyData], reading: Reading, **how: bool
) -> dict[str, Table]:
    for name in files:
        require_choice("party", name, parts)
    if missing := [name for name in parts if name not in files]:
        raise DataError(f"the model needs {missing[0]}", "add it with ⟨party⟩")
    readings = for_each(reading, files)
    used = {name_key(column) for part in parts.values() for column in part.needs()}
    for column in (x for its in readings.values() for x in its.columns("missing")):
        known = name_key(column) in used or position(column) is not None
        require(known, f"the model has no column {column!r}", "check ⟨missing⟩")
    return {x: read_for_scoring(files[x], own, parts[x], **how) for x, own in readings.items()}


def joined(tables: Mapping[str, Table], repeated: bool = False) -> dict[str, Table]:
    """For training, with a partner's row as often as the label party has its ID."""
    ids = {name: table.ids for name, table in tables.items()}
    holder = next(name for name, table in tables.items() if table.labels)
    first, people = people_of(ids[holder]) if repeated else (slice(None), None)
    found = join(ids | {holder: ids[holder][first]})
    if not len(found.rows[holder]):
        raise no_common_ids([table.source for table in tables.values()], found.cause)
    matched = {name: Matched(rows) for name, rows in found.rows.items()}
    own = matched[holder]._replace(warning=found.warning)
    if people is not None:
        own = own.every_row(people)
        matched = {name: x.repeated(cast(Rows, own.counts)) for name, x in matched.items()}
    return {
        name: own.of(table) if name == holder else matched[name].of(table.anonymous())
        for name, table in tables.items()
    }
