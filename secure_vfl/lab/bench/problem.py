"""One data set, split once and dealt to parties, for all the runs of a benchmark."""

from dataclasses import replace
from functools import lru_cache
from typing import cast

import msgspec
import numpy as np

from secure_vfl.agreed.settings import Schema, Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.randomness import key_from_seed
from secure_vfl.errors import DataError, require
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.bench.sources import Source, load
from secure_vfl.lab.bench.twin import Twin
from secure_vfl.models.families import FAMILIES
from secure_vfl.names import fold
from secure_vfl.protocols.split import Partition
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.partition import even_split, party_name
from secure_vfl.tables.table import Table

USUAL_PARTIES = 3


def _shaping(settings: Settings) -> tuple[object, ...]:
    """What the encoding and the weights depend on, beside the rows."""
    return settings.bins, settings.min_support, settings.class_weight


def _split(table: Table, model: str) -> tuple[Table, Table]:
    """As `train --seed 0` would. The runs then hold nothing out for a test."""
    labels, settings = cast(Labels, table.labels), settings_from({"model": model})
    if labels.later is None:
        parts = Partition.of(len(table), settings, key_from_seed(0, "split"), table.people)
    else:
        parts = Partition.out_of_time(labels.later, settings, key_from_seed(0, "split"), None)
    if min(len(parts.train), len(parts.test)) < 2:
        cause = f"{table.source} has too few rows to train on, or to test on"
        raise DataError(cause, "check the IDs, and any ⟨test_after⟩")
    table = replace(table, labels=replace(labels, later=None))
    return table.take(parts.train), table.take(parts.test)


class Problem:
    def __init__(self, source: Source, rows: int, repeated_ids: bool = False) -> None:
        self.loaded, self.family = load(source, repeated_ids), FAMILIES[source.family]
        table = self.loaded.table.anonymous()
        if rows > len(table):
            raise DataError(f"{source.name} has only {len(table):,} rows", "ask for fewer")
        if rows:
            table = table.take(np.sort(np.random.default_rng(0).permutation(len(table))[:rows]))
        self.train, self.test = _split(table, source.family)
        self.labels = cast(Labels, self.train.labels)
        self._twins: dict[tuple[object, ...], Twin] = {}
        self._local: dict[tuple[object, ...], LocalData] = {}

    def twin(self, settings: Settings | None = None, rows: Rows | None = None) -> Twin:
        """On its training rows or, if λ is a list, on those `rows` that did not choose it."""
        settings = None if settings and settings.private else settings
        if rows is not None and len(rows) < len(self.train):
            return Twin(LocalData(self.train.take(rows), "", settings), self.test, self.family)
        if (key := _shaping(settings) if settings else ()) not in self._twins:
            self._twins = {key: Twin(LocalData(self.train, "", settings), self.test, self.family)}
        return self._twins[key]

    def dealt(self, parties: int, reverse: bool = False) -> dict[str, Table]:
        """Party files keep their columns, unless the number differs. The first has the label."""
        owners, names = self.loaded.owners, list(self.train.columns)
        if not owners or parties not in (0, len(owners)):
            groups = even_split(list(range(len(names))), parties or USUAL_PARTIES)
            owners = {party_name(k): [names[j] for j in group] for k, group in enumerate(groups)}
        owners = dict(reversed(owners.items())) if reverse else owners
        holder, *partners = owners
        kept = {*self.train.monotonic} <= {*owners[holder]}
        require(kept, "a ⟨monotonic⟩ column is dealt to a partner", "leave the files as they are")
        tables = {
            party: replace(self.train, columns={name: self.train.columns[name] for name in own})
            for party, own in owners.items()
        }
        return tables | {x: replace(tables[x], labels=None, offsets=None) for x in partners}

    def prepare(self, table: Table, party: str, settings: Settings, fresh: bool) -> LocalData:
        """Keeps a party's scores from one run to the next."""
        key = party, bool(table.labels), *table.columns, *_shaping(settings)
        known = self.family.binary and not (settings.lambdas or settings.classes)
        classes = self.labels.values if known else None
        if fresh or settings.private or settings.lambdas:
            return LocalData(table, party, settings, classes)
        if key not in self._local:
            self._local[key] = LocalData(table, party, settings, classes)
        return self._local[key]

    def schema(self, tables: dict[str, Table]) -> Schema:
        """The source's own. Where it has none, the data's ranges stand in for public ones."""

        def listed(name: str, values: Floats, levels: tuple[str, ...] = ()) -> list[float | str]:
            if self.loaded.ranges:
                return self.loaded.ranges.get(fold(name), [])
            low, high = (float(x) for x in np.nan_to_num([np.nanmin(values), np.nanmax(values)]))
            return [*levels] or [low, high if high > low else low + 1]

        schema = {
            party: {
                name: listed(name, own.values, own.levels) for name, own in table.columns.items()
            }
            for party, table in tables.items()
        }
        name, values, classes = self.labels.name, self.labels.values, self.labels.classes
        schema[next(iter(tables))][name] = listed(name, values, classes)
        return schema


@lru_cache(maxsize=1)
def _problem(source: bytes, rows: int, repeated_ids: bool) -> Problem:
    return Problem(msgspec.msgpack.decode(source, type=Source), rows, repeated_ids)


def problem_for(source: Source, rows: int, repeated_ids: bool) -> Problem:
    """Cells come in order of their data, so a worker loads each set once."""
    return _problem(msgspec.msgpack.encode(source), rows, repeated_ids)
