"""One data set, split once, with the pooled optimum that every run is measured against."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Schema, Settings
from secure_vfl.arrays import Floats
from secure_vfl.coresets.draw import Coreset
from secure_vfl.crypto.randomness import key_from_seed
from secure_vfl.errors import DataError
from secure_vfl.lab.bench.sources import Source, load
from secure_vfl.lab.pooled import Pooled
from secure_vfl.models.families import FAMILIES
from secure_vfl.models.metrics import Metrics
from secure_vfl.models.objective import Penalty
from secure_vfl.names import fold
from secure_vfl.protocols.mediated.prediction import margin_sum
from secure_vfl.protocols.split import split_rows
from secure_vfl.stores.parts import ModelPart, in_own_units
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.partition import even_split, party_name
from secure_vfl.tables.table import Table

TEST_FRACTION, USUAL_PARTIES = 0.2, 3
PROBE_SCALES, PROBES_A_SCALE = (0.1, 0.3, 1.0, 3.0), 25


class Reference(NamedTuple):
    penalty: Penalty
    optimum: Floats
    probes: Floats
    """The optimum, then random models around it, a column each."""
    objectives: Floats
    statistical_dimension: float


def _with_ones(x: Floats) -> Floats:
    return np.column_stack([x, np.ones(len(x))])


class Problem:
    def __init__(self, source: Source, rows: int) -> None:
        self.loaded, self.family = load(source), FAMILIES[source.model]
        table = self.loaded.table.anonymous()
        if rows > len(table):
            raise DataError(f"{source.name} has only {len(table):,} rows", "ask for fewer")
        if rows:
            table = table.take(np.sort(np.random.default_rng(0).permutation(len(table))[:rows]))
        parts = split_rows(len(table), TEST_FRACTION, key_from_seed(0, "split"))
        self.train, test = map(table.take, parts)
        if not (self.train.labels and test.labels):
            raise DataError(f"{source.name} has no label", "name one with `label`")
        self.encoding, self.target = Encoding.fit(self.train), Target.fit(self.train.labels)
        self.labels, self._test_labels = self.train.labels.values, test.labels.values
        y = self.labels if self.family.binary else self.target.encode(self.train.labels)
        self.pooled = Pooled(_with_ones(self.encoding.apply(self.train)), y, self.family)
        self._test_x = _with_ones(self.encoding.apply(test))
        self._references: dict[tuple[str, float], Reference] = {}
        self._alone: dict[tuple[bytes, int], Floats] = {}
        self._local: dict[tuple[object, ...], LocalData] = {}

    def dealt(self, parties: int, reverse: bool = False) -> dict[str, Table]:
        """Party files keep their columns, unless the number differs. The first has the label."""
        owners, names = self.loaded.owners, list(self.train.columns)
        if not owners or parties not in (0, len(owners)):
            groups = even_split(list(range(len(names))), parties or USUAL_PARTIES)
            owners = {party_name(k): [names[j] for j in group] for k, group in enumerate(groups)}
        owners = dict(reversed(owners.items())) if reverse else owners
        return {
            party: replace(
                self.train,
                columns={name: self.train.columns[name] for name in own},
                labels=self.train.labels if party == next(iter(owners)) else None,
            )
            for party, own in owners.items()
        }

    def prepare(self, table: Table, party: str, settings: Settings, fresh: bool) -> LocalData:
        """Keeps a party's scores from one run to the next."""
        key = party, bool(table.labels), *table.columns
        classes = self.labels if self.family.binary else None
        if fresh or settings.private:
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
        schema[next(iter(tables))][self.target.name] = listed(
            self.target.name, self.labels, self.target.classes
        )
        return schema

    def reference(self, kind: str, strength: float) -> Reference:
        if (kind, strength) not in self._references:
            x, rng = self.pooled.x, np.random.default_rng(0)
            penalty = Penalty.of(kind, strength, x.shape[1], x.shape[1] - 1)
            best = self.pooled.optimum(penalty)
            noise = rng.normal(size=(len(best), PROBES_A_SCALE * len(PROBE_SCALES)))
            noise *= np.repeat(PROBE_SCALES, PROBES_A_SCALE) * np.sqrt(np.mean(best**2))
            probes = np.column_stack([best, best[:, None] + noise])
            squares = np.linalg.eigvalsh((x.T @ x)[:-1, :-1])
            squares = squares[squares > 1e-11 * squares.max(initial=0)]
            self._references[kind, strength] = Reference(
                penalty,
                best,
                probes,
                self.pooled.objectives(probes, penalty),
                float((squares / (squares + strength)).sum()),
            )
        return self._references[kind, strength]

    def coefficients(self, parts: Iterable[ModelPart]) -> Floats:
        """A federation's model, on the pooled columns."""
        by_party, intercept = in_own_units({part.party: part for part in parts})
        values = {name: value for own in by_party.values() for name, value in own.items()}
        features, (offset, factor) = self.encoding.features, self.target.margin_units
        slopes = np.array([values.get(own.name, 0.0) for own in features])
        intercept += slopes @ [own.mean for own in features] - offset
        return np.asarray(np.append(slopes * [own.scale for own in features], intercept) / factor)

    def _measure(self, labels: Floats, margins: Floats) -> Metrics:
        return self.family.measure(labels, self.target.scores(margins))

    def yardsticks(self, own: Table, reference: Reference) -> dict[str, float | None]:
        """The quality of pooled training, and of a fit on just these columns."""
        encoders, penalty = self.encoding.encoders, reference.penalty
        kept = np.array([*(x.column in own.columns for x in encoders for _ in x.features), True])
        if (key := (kept.tobytes(), id(reference))) not in self._alone:
            narrow, q = replace(self.pooled, x=self.pooled.x[:, kept]), np.zeros(len(kept))
            q[kept] = narrow.optimum(Penalty(penalty.l1[kept], penalty.l2[kept]))
            self._alone[key] = q
        return {"test_rows": len(self._test_labels)} | {
            f"{which}_{name}": value
            for which, q in [("pooled", reference.optimum), ("alone", self._alone[key])]
            for name, value in self.quality(q, reference, None).items()
            if name in ("auc", "rmse", "train_loss")
        }

    def rounded_test(self, q: Floats, tables: dict[str, Table], job: Job) -> Metrics:
        """Test quality once the parties have rounded their parts. The first has the label."""
        owner = {column: party for party, table in tables.items() for column in table.columns}
        owners = [owner[own.column] for own in self.encoding.encoders for _ in own.features]
        groups = np.array([*owners, next(iter(tables))])[:, None] == list(tables)
        parts, first = self._test_x @ (q[:, None] * groups), int(job.roster.program.paired)
        parts[:, first:] = margin_sum(job.settings, len(parts)).rounded(parts[:, first:])
        return self._measure(self._test_labels, parts.sum(axis=1))

    def quality(
        self, q: Floats, reference: Reference, sample: Coreset | None
    ) -> dict[str, float | None]:
        value, best = self.pooled.objective(q, reference.penalty), reference.optimum
        on_training_rows = self._measure(self.labels, self.pooled.x @ q)
        row = {
            "train_loss": value / len(self.labels),
            "excess_objective": float(value / (reference.objectives[0] or 1) - 1),
            "closeness": float(np.linalg.norm(q - best) / (np.linalg.norm(best) or 1)),
            "statistical_dimension": reference.statistical_dimension,
            "train_f1": on_training_rows.get("f1"),
            **self._measure(self._test_labels, self._test_x @ q),
        }
        if sample:
            estimates = sample.weights @ self.pooled.losses(reference.probes, sample.rows)
            estimates += [reference.penalty(probe) for probe in reference.probes.T]
            row["observed_epsilon"] = float(np.abs(estimates / reference.objectives - 1).max())
        return row


@lru_cache(maxsize=1)
def _problem(source: bytes, rows: int) -> Problem:
    return Problem(msgspec.msgpack.decode(source, type=Source), rows)


def problem_for(source: Source, rows: int) -> Problem:
    """Cells come in order of their data, so a worker loads each set once."""
    return _problem(msgspec.msgpack.encode(source), rows)
