"""One party's part of a trained model, and its file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import field, structs, to_builtins
from numpy.typing import NDArray

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError, require
from secure_vfl.files import json_bytes, read_record
from secure_vfl.migrations import PART
from secure_vfl.models.metrics import EVEN_ODDS
from secure_vfl.models.scorecard import points_scale
from secure_vfl.stores.linear import Hidden, Linear, margins_of
from secure_vfl.stores.names import EARLIER, SUFFIX
from secure_vfl.stores.uncertainty import Errors, Spread
from secure_vfl.tables.columns.column import Kind
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.options import check_threshold
from secure_vfl.tables.remembered import Layout, Profile, Style
from secure_vfl.tables.spelling.ids import LOOSE
from secure_vfl.tables.table import Table
from secure_vfl.typed import Record

LARGEST_COUNT = 2.0**53


class ModelPart(Record, frozen=True, kw_only=True):
    version: int = PART.version
    run: str
    """Shared by the parts of one model."""
    party: str
    job: Job
    id_column: str | tuple[str, ...]
    encoding: Encoding
    coefficients: list[float] | None
    intercept: float = 0.0
    hidden: Hidden | None = None
    shares: dict[str, bytes] = field(default_factory=dict)
    spread: Spread | None = None
    errors: Errors | None = None
    """These seven are a `Linear`: the only fit, or that of the first of several classes."""
    target: Target | None = None
    further_classes: tuple[Linear, ...] = ()
    layout: Layout = Layout()
    alone: tuple[Linear, ...] = ()
    """At the label party, each fit of a model of its own columns."""
    caveat: str | None = None
    """A warning for whoever scores with it."""
    exposed: bool | None = False
    """At a partner, whether scores could give away most of the records that it trained on. None if
    it was agreed on a page that warned of that for every partner."""
    population: Encoding | None = None
    """At a partner that is not told who is scored, its columns over its whole file in training."""
    score_profiles: tuple[Profile, ...] = ()
    """At the label party, how the test rows' scores were spread, for each fit."""
    id_strictness: int = LOOSE
    id_stand_ins: tuple[str, ...] = ()
    """There too, how its IDs were spelled in training."""
    rows: int = 0
    """That it was trained on, if that is known."""

    def __post_init__(self) -> None:
        if (self.target is None) == (self.party == self.job.roster.label_party):
            raise DataError("only the label party's part describes the label, and it must")
        named = len(self.target.classes) if self.target else self.job.settings.targets
        if {len(self.fits), named if named > 2 else 1} != {self.job.settings.targets}:
            raise DataError("the coefficients do not match the classes")
        if self.alone and len(self.alone) != len(self.fits):
            raise DataError("the label party's own model does not match the classes")
        for fit in self.fits:
            width = len(fit.hidden.start) if fit.hidden else 0
            if len(fit.shares.get(self.party, b"")) != 8 * width:
                raise DataError("the shares do not match the columns")

    @property
    def key(self) -> tuple[str, ...]:
        return (self.id_column,) if isinstance(self.id_column, str) else self.id_column

    def own_model(self) -> Sequence[Linear]:
        if not self.alone:
            why = (
                "differential privacy would not cover it"
                if self.job.settings.private
                else "it was stored without one"
            )
            cause = f"the part of {self.party} has no model of its own columns, as {why}"
            raise DataError(cause, "leave out ⟨score_unmatched⟩, or train again")
        return self.alone

    def needs(self, own_model: bool = False) -> dict[str, tuple[Kind, Style | None]]:
        """How to read each column that any fit uses."""
        fits = [*self.fits, *(self.own_model() if own_model else ())]
        return {x.column: (x.kind, x.written) for fit in fits for x in fit.encoding.encoders}

    @property
    def fits(self) -> list[Linear]:
        first = {name: getattr(self, name) for name in Linear.__struct_fields__}
        return [Linear(**first), *self.further_classes]

    def with_fits(self, fits: Sequence[Linear]) -> "ModelPart":
        return structs.replace(self, **structs.asdict(fits[0]), further_classes=tuple(fits[1:]))

    @property
    def widest(self) -> Encoding:
        """Each column that any fit uses, which stands for all in notes and warnings."""
        encoders = {x.column: x for fit in self.fits[::-1] for x in fit.encoding.encoders}
        return Encoding(encoders=[*encoders.values()])

    @property
    def usual(self) -> Encoding:
        """That against which its whole file is judged."""
        return self.population or self.widest

    def margins(self, table: Table) -> Floats:
        return margins_of(self.fits, table)

    def with_threshold(self, threshold: float | None) -> "ModelPart":
        if not (self.target and (checked := check_threshold(threshold, len(self.target.classes)))):
            return self
        return structs.replace(self, target=structs.replace(self.target, threshold=checked))

    def with_points(self, points: Sequence[float] | None) -> "ModelPart":
        if points is None:
            return self
        settings = Settings.parse(to_builtins(self.job.settings) | {"points": points})
        two = settings.family.binary and not settings.classes
        require(two, "⟨points⟩ is for two classes", "leave it out")
        return structs.replace(self, job=structs.replace(self.job, settings=settings))

    def predicted_classes(self, scores: Floats) -> Rows:
        """Their places among the label's."""
        threshold = (self.target and self.target.threshold) or EVEN_ODDS
        if scores.ndim == 2:
            return np.asarray(scores.argmax(axis=1))
        family = self.job.settings.family
        over = scores > 0 if threshold == EVEN_ODDS else family.predict(scores) > threshold
        return over.astype(np.int64)

    def check_scores(self, scores: Floats, table: Table) -> None:
        """A margin is linear in each cell, so one wild cell makes a count overflow."""
        family = self.job.settings.family
        with np.errstate(over="ignore"):
            predicted = family.predictions(scores).reshape(len(table), len(self.fits)).max(axis=1)
        if (wild := ~(predicted < (LARGEST_COUNT if family.counts else np.inf))).any():
            raise DataError(
                f"{table.source}: {table.place(int(wild.argmax()))}: its prediction is absurdly "
                f"large, as are those of {wild.sum() - 1:,} other row(s)",
                "look for a cell far outside its range in training, in this row or a partner's",
            )

    def predictions(self, scores: Floats) -> dict[str, NDArray[Any]]:
        """At the label party, the columns that it reports."""
        predicted = self.job.settings.family.predictions(scores)
        if not (classes := self.target and self.target.classes):
            return {"prediction": predicted}
        names = [f"probability_{name}" for name in classes] if scores.ndim == 2 else ["probability"]
        columns = dict(zip(names, np.atleast_2d(predicted.T), strict=True))
        columns["prediction"] = np.take(classes, self.predicted_classes(scores))
        if scale := self.job.settings.points:
            start, each = points_scale(*scale)
            columns["points"] = start + each * scores
        return columns


def part_files(folder: Path, parts: Iterable[ModelPart]) -> dict[Path, bytes]:
    """They hold medians and category levels, so they are to be written as private files."""
    return {folder / f"{part.party}{SUFFIX}": json_bytes(part) for part in parts}


def load_part(folder: Path, party: str, remedy: str) -> ModelPart:
    path = folder / f"{party}{SUFFIX}"
    part = read_record(path, ModelPart, PART, remedy)
    if part.party != party:
        raise DataError(f"{path}: it is the part of {part.party}", remedy)
    return part


def joined(everyones: Mapping[str, Sequence[Linear]]) -> dict[str, list[Linear]]:
    """Whoever has every party's part of some fits has their coefficients."""
    return {
        party: [
            fit.joined(party, [x[place] for x in everyones.values()])
            for place, fit in enumerate(fits)
        ]
        for party, fits in everyones.items()
    }


def load_parts(folder: Path, party: str = "") -> dict[str, ModelPart]:
    """All the parts of the model that this party, or else the folder's newest part, belongs to."""
    remedy = "use the folder and the party names that it was saved with"
    found = sorted(folder.glob(f"*{SUFFIX}"), key=lambda path: path.stat().st_mtime_ns)
    if not (party or found):
        raise DataError(f"{folder}: it holds no model", remedy)
    first = load_part(folder, party or found[-1].name.removesuffix(SUFFIX), remedy)
    parts = {name: load_part(folder, name, remedy) for name in first.job.roster.parties}
    if len({part.run for part in parts.values()}) > 1:
        remedy = f"use the parts of one run, such as those of a folder in {folder / EARLIER}"
        raise DataError(f"{folder}: its parts come from different runs", remedy)
    whole = joined({name: part.fits for name, part in parts.items()})
    return {name: part.with_fits(whole[name]) for name, part in parts.items()}


def in_own_units(
    parts: Mapping[str, ModelPart], place: int = 0
) -> tuple[dict[str, dict[str, float]], float]:
    """Each party's coefficients and the intercept, of the only fit or of that class's.

    Only the label party has the label's unit.
    """
    target = next((part.target for part in parts.values() if part.target), None)
    intercept, factor = target.margin_units if target else (0.0, 1.0)
    values = {}
    for name, part in parts.items():
        own, shift = part.fits[place].in_own_units()
        values[name] = {column: factor * value for column, value in own.items()}
        intercept += factor * shift
    return values, intercept
