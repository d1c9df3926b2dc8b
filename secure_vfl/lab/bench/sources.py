"""Where a suite's data comes from: the catalogue, one table, or the user's party files."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from secure_vfl.errors import DataError, require
from secure_vfl.horizontal.examples import ROW
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.jobs.party_files import joined, read_for_training
from secure_vfl.lab.datasets import CATALOGUE, locate, read_known
from secure_vfl.names import fold
from secure_vfl.tables.cells import TEXT, Text
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.schema import read_schema
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.from_sheets import training_table
from secure_vfl.tables.options import NO_RULE, Reading
from secure_vfl.tables.partition import numbered
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.table import Table
from secure_vfl.typed import Record

SMOTE_NEIGHBOURS = 5


class Source(Record, frozen=True, kw_only=True):
    """A `[[data]]` table. Beside these, it has the fields of `Reading`."""

    name: str
    model: str = ""
    file: str = ""
    parties: dict[str, str] = msgspec.field(default_factory=dict)
    schema: str = ""
    reading: Reading
    known: bool = False
    stamped: str | None = None

    @classmethod
    def from_catalogue(cls, name: str, folder: Path | None) -> "Source":
        own = CATALOGUE[name]
        reading = Reading(id=ROW, label=own.label, drop=own.drop)
        path = str(locate(name, folder).resolve())
        return cls(name=name, model=own.model, file=path, reading=reading, known=True)

    @property
    def family(self) -> str:
        """The catalogue names no model for its sets of several classes."""
        return self.model or ("logistic" if self.known else "")

    def stamps(self) -> list[tuple[int, int]]:
        """They change with the files, and so make earlier results stale."""
        require(
            bool(self.file) != bool(self.parties),
            f"the data set {self.name} needs either `file` or `parties`",
            "give one of them",
        )
        paths = [Path(path) for path in (self.file, self.schema, *self.parties.values()) if path]
        if missing := [path for path in paths if not path.exists()]:
            raise DataError(f"{missing[0]}: there is no such file", "check the path")
        paths = [
            x for path in paths for x in (sorted(path.rglob("*")) if path.is_dir() else [path])
        ]
        return [(path.stat().st_size, path.stat().st_mtime_ns) for path in paths]

    def for_a_worker(self) -> "Source":
        """It has another working folder, and may remember the files as they were before."""
        paths = {
            x: str(Path(own).absolute()) for x in ("file", "schema") if (own := getattr(self, x))
        }
        parties = {name: str(Path(path).absolute()) for name, path in self.parties.items()}
        return msgspec.structs.replace(self, parties=parties, stamped=str(self.stamps()), **paths)

    def sheet(self) -> Sheet:
        if self.known:
            return read_known(self.name, Path(self.file), ROW)
        sheet = read_sheet(Path(self.file), self.reading, self.reading.label)
        return sheet if sheet.has(name := self.reading.key[0]) else numbered(sheet, name)


class Loaded(NamedTuple):
    table: Table
    """Every party's columns, under names of their own."""
    owners: dict[str, list[str]]
    """For party files, each one's columns, the label party's first."""
    ids: dict[str, Text]
    """For party files, each one's distinct IDs before they were joined."""
    ranges: dict[str, list[float | str]]


def _with_smote(table: Table) -> Table:
    """Chawla et al.'s SMOTE: new rare rows, each between one and a near neighbour of it."""
    if not table.labels:
        return table
    x, y = np.column_stack([own.values for own in table.columns.values()]), table.labels.values
    rare, rng = x[y == 1], np.random.default_rng(0)
    distances = [np.linalg.norm(rare - row, axis=1) for row in rare]
    neighbours = np.argsort(distances, axis=1)[:, 1 : SMOTE_NEIGHBOURS + 1]
    count = len(x) - 2 * len(rare)
    picks = rng.integers(len(rare), size=count)
    others = rare[neighbours[picks, rng.integers(SMOTE_NEIGHBOURS, size=count)]]
    new = rare[picks] + rng.random((count, 1)) * (others - rare[picks])
    columns = {
        name: Column("number", np.append(own.values, new[:, k]))
        for k, (name, own) in enumerate(table.columns.items())
    }
    labels = replace(table.labels, values=np.append(y, np.ones(count)))
    return Table(table.source, np.arange(len(x) + count).astype(TEXT), columns, labels)


def of_the_label(source: Source, repeated_ids: bool) -> dict[str, Any]:
    """The settings that follow from the label party's file. It reads the user's files for them."""
    if source.known and source.model:
        return {}
    labels = cast(Labels, load(source, repeated_ids).table.labels)
    found = {"weighted": True} if labels.weights is not None else {}
    return found | ({"classes": len(labels.classes)} if len(labels.classes) > 2 else {})


def load(source: Source, repeated_ids: bool = False) -> Loaded:
    schema = read_schema(Path(source.schema)) if source.schema else {}
    listed = {(p, fold(name)): spec for p, own in schema.items() for name, spec in own.items()}
    settings = settings_from(
        {"model": source.family, "align": "private", "repeated_ids": repeated_ids}, source.parties
    )
    if source.file:
        reading = source.reading
        if source.known:  # They have no codes for "missing", and a pixel may well be 99.
            reading = msgspec.structs.replace(reading, missing=(NO_RULE,))
        table = training_table(source.sheet(), reading, source.family, repeated_ids)
        table = joined({"": table}, repeated_ids)[""] if repeated_ids else table
        table = _with_smote(table) if source.known and CATALOGUE[source.name].smote else table
        return Loaded(table, {}, {}, {name: spec for (_, name), spec in listed.items()})
    files = {name: Path(path) for name, path in source.parties.items()}
    job, raw = read_for_training(files, source.reading, settings)
    tables, parties = joined(raw, repeated_ids), job.roster.order[::-1]
    columns = {f"{p}: {name}": own for p in parties for name, own in tables[p].columns.items()}
    owners = {p: [f"{p}: {name}" for name in tables[p].columns] for p in parties}
    ranges = {fold(f"{p}: {name}"): spec for (p, name), spec in listed.items()}
    ranges |= {name: spec for (p, name), spec in listed.items() if p == parties[0]}
    edges = {f"{p}: {name}": own for p in parties for name, own in tables[p].edges.items()}
    monotonic = tuple(f"{parties[0]}: {name}" for name in tables[parties[0]].monotonic)
    merged = replace(tables[parties[0]], columns=columns, edges=edges, monotonic=monotonic)
    return Loaded(
        merged,
        owners,
        {name: np.unique(own.ids) if repeated_ids else own.ids for name, own in raw.items()},
        ranges,
    )
