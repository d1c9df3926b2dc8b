"""A job's pooled twin: the same objective with all columns in one place, and its optimum.

A model q has a coefficient for each pooled column, then the intercept. Several classes have a row
each.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.arrays import Floats
from secure_vfl.coresets.draw import Coreset
from secure_vfl.lab.pooled import Pooled
from secure_vfl.models.families import Family
from secure_vfl.models.metrics import Metrics
from secure_vfl.models.objective import Penalty
from secure_vfl.protocols.mediated.prediction import margin_sum
from secure_vfl.stores.parts import ModelPart, in_own_units
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table

PROBE_SCALES, PROBES_A_SCALE = (0.1, 0.3, 1.0, 3.0), 25


class Reference(NamedTuple):
    penalty: Penalty
    optimum: Floats
    probes: Floats
    """The first fit's optimum, then random models around it, a column each."""
    objectives: Floats
    statistical_dimension: float


def _one_or_several(models: list[Floats]) -> Floats:
    return models[0] if len(models) == 1 else np.array(models)


class Twin:
    def __init__(self, data: LocalData, test: Table, family: Family) -> None:
        self.family, self.encoding, self.target = family, data.encoding, cast(Target, data.target)
        self.train, self.test, self.fits = data.table, test, []
        x, self.test_x = (
            np.column_stack([self.encoding.apply(own), np.ones(len(own))])
            for own in (data.table, test)
        )
        classes = len(self.target.classes)
        for own in map(data.of_target, range(classes if classes > 2 else 1)):
            y = self.target.for_the_loss(cast(Labels, own.table.labels))
            self.fits.append(Pooled(x, y, family, own.weights(), own.table.offsets))
        self._references: dict[tuple[str, float], Reference] = {}
        self._alone: dict[tuple[bytes, int], Floats] = {}

    @property
    def pooled(self) -> Pooled:
        """The only fit, or that of the first class."""
        return self.fits[0]

    def reference(self, kind: str, strength: float) -> Reference:
        if (kind, strength) not in self._references:
            x, rng = self.pooled.x, np.random.default_rng(0)
            penalty = Penalty.of(kind, strength, x.shape[1], x.shape[1] - 1)
            optima = [fit.optimum(penalty) for fit in self.fits]
            noise = rng.normal(size=(x.shape[1], PROBES_A_SCALE * len(PROBE_SCALES)))
            noise *= np.repeat(PROBE_SCALES, PROBES_A_SCALE) * np.sqrt(np.mean(optima[0] ** 2))
            probes = np.column_stack([optima[0], optima[0][:, None] + noise])
            squares = np.linalg.eigvalsh((x.T @ x)[:-1, :-1])
            squares = squares[squares > 1e-11 * squares.max(initial=0)]
            self._references[kind, strength] = Reference(
                penalty,
                _one_or_several(optima),
                probes,
                self.pooled.objectives(probes, penalty),
                float((squares / (squares + strength)).sum()),
            )
        return self._references[kind, strength]

    def coefficients(self, parts: Iterable[ModelPart]) -> Floats:
        """A federation's model, on the pooled columns."""
        features, (offset, factor) = self.encoding.features, self.target.margin_units
        named, models = {part.party: part for part in parts}, []
        for place in range(len(self.fits)):
            by_party, intercept = in_own_units(named, place)
            values = {name: value for own in by_party.values() for name, value in own.items()}
            slopes = np.array([values.get(own.name, 0.0) for own in features])
            intercept += slopes @ [own.mean for own in features] - offset
            models.append(np.append(slopes * [own.scale for own in features], intercept) / factor)
        return _one_or_several(models)

    def _objective(self, q: Floats, penalty: Penalty) -> float:
        pairs = zip(self.fits, np.atleast_2d(q), strict=True)
        return sum(fit.objective(own, penalty) for fit, own in pairs)

    def _measure(self, table: Table, margins: Floats) -> Metrics:
        labels = cast(Labels, table.labels)
        scores = self.target.scores(margins if table.offsets is None else margins + table.offsets)
        return self.family.measure(labels.values, scores, labels.weights, labels.threshold)

    def yardsticks(self, own: Table, reference: Reference) -> dict[str, float | None]:
        """The quality of pooled training, and of a fit on just these columns."""
        encoders, penalty = self.encoding.encoders, reference.penalty
        kept = np.array([*(x.column in own.columns for x in encoders for _ in x.features), True])
        if (key := (kept.tobytes(), id(reference))) not in self._alone:
            q, narrow = np.zeros_like(reference.optimum), self.pooled.x[:, kept]
            q[..., kept] = _one_or_several(
                [
                    replace(fit, x=narrow).optimum(Penalty(penalty.l1[kept], penalty.l2[kept]))
                    for fit in self.fits
                ]
            )
            self._alone[key] = q
        return {"test_rows": len(self.test)} | {
            f"{which}_{name}": value
            for which, q in [("pooled", reference.optimum), ("alone", self._alone[key])]
            for name, value in self.quality(q, reference, None).items()
            if name in ("auc", "deviance", "rmse", "train_loss")
        }

    def rounded_test(self, q: Floats, tables: dict[str, Table], job: Job) -> Metrics:
        """Test quality once the parties have rounded their parts. The first has the label."""
        owner = {column: party for party, table in tables.items() for column in table.columns}
        owners = [owner[own.column] for own in self.encoding.encoders for _ in own.features]
        owners.append(next(iter(tables)))
        parts = np.array([self.test_x @ (q * np.equal(owners, party)).T for party in tables])
        first = int(job.roster.program.paired)
        parts[first:] = margin_sum(job.settings, len(self.test)).rounded(parts[first:])
        return self._measure(self.test, parts.sum(axis=0))

    def quality(
        self, q: Floats, reference: Reference, sample: Coreset | None
    ) -> dict[str, float | None]:
        best = reference.optimum
        value, least = (self._objective(own, reference.penalty) for own in (q, best))
        row = {
            "train_loss": value / len(self.train),
            "excess_objective": float(value / (least or 1) - 1),
            "closeness": float(np.linalg.norm(q - best) / (np.linalg.norm(best) or 1)),
            "statistical_dimension": reference.statistical_dimension,
            "train_f1": self._measure(self.train, self.pooled.x @ q.T).get("f1"),
            **self._measure(self.test, self.test_x @ q.T),
        }
        if sample:
            estimates = sample.weights @ self.pooled.losses(reference.probes, sample.rows)
            estimates += [reference.penalty(probe) for probe in reference.probes.T]
            row["observed_epsilon"] = float(np.abs(estimates / reference.objectives - 1).max())
        return row
