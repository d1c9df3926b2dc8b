"""One party's part of a trained model, and its file."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError
from secure_vfl.files import json_bytes, read_record
from secure_vfl.settings import Job, Record
from secure_vfl.tables.encoding import Encoding
from secure_vfl.tables.labels import Target
from secure_vfl.tables.table import Table

VERSION, SUFFIX = 1, ".model.json"


class ModelPart(Record, frozen=True, kw_only=True):
    version: int = VERSION
    run: str
    """Shared by the parts of one model."""
    party: str
    job: Job
    id_column: str
    encoding: Encoding
    coefficients: list[float]
    """One for each standardised feature."""
    intercept: float = 0.0
    target: Target | None = None

    def __post_init__(self) -> None:
        if len(self.coefficients) != len(self.encoding.features):
            raise DataError("the coefficients do not match the columns")
        if (self.target is None) == (self.party == self.job.roster.label_party):
            raise DataError("only the label party's part describes the label, and it must")

    def margins(self, table: Table) -> Floats:
        """This party's share of each row's margin."""
        return self.encoding.margins(table, self.coefficients) + self.intercept

    def predictions(self, scores: Floats) -> dict[str, NDArray[Any]]:
        """At the label party, the columns that it reports."""
        predicted = self.job.settings.family.predict(scores)
        if not (self.target and self.target.classes):
            return {"prediction": predicted}
        return {"probability": predicted, "prediction": np.take(self.target.classes, scores > 0)}

    def in_own_units(self) -> tuple[dict[str, float], float]:
        """Coefficients for the columns as the file has them, and this part of the intercept."""
        pairs = list(zip(self.encoding.features, self.coefficients, strict=True))
        shift = sum(q * feature.mean / feature.scale for feature, q in pairs)
        values = {feature.name: q / feature.scale for feature, q in pairs}
        merged = {level: values.get(common, 0.0) for level, common in self.encoding.merged.items()}
        return values | merged, self.intercept - shift


def part_files(folder: Path, parts: Iterable[ModelPart]) -> dict[Path, bytes]:
    """They hold medians and category levels, so they are to be written as private files."""
    return {folder / f"{part.party}{SUFFIX}": json_bytes(part) for part in parts}


def load_part(folder: Path, party: str, remedy: str) -> ModelPart:
    path = folder / f"{party}{SUFFIX}"
    part = read_record(path, ModelPart, VERSION, remedy)
    if part.party != party:
        raise DataError(f"{path}: it is the part of {part.party}", remedy)
    return part


def load_parts(folder: Path, party: str = "") -> dict[str, ModelPart]:
    """All the parts of the model that this party, or else the folder's newest part, belongs to."""
    remedy = "use the folder and the party names that it was saved with"
    found = sorted(folder.glob(f"*{SUFFIX}"), key=lambda path: path.stat().st_mtime_ns)
    if not (party or found):
        raise DataError(f"{folder}: it holds no model", remedy)
    first = load_part(folder, party or found[-1].name.removesuffix(SUFFIX), remedy)
    parts = {name: load_part(folder, name, remedy) for name in first.job.roster.parties}
    if len({part.run for part in parts.values()}) > 1:
        raise DataError(f"{folder}: its parts come from different runs", "use the parts of one run")
    return parts


def in_own_units(parts: Mapping[str, ModelPart]) -> tuple[dict[str, dict[str, float]], float]:
    """Each party's coefficients, and the intercept. Only the label party has the label's unit."""
    target = next((part.target for part in parts.values() if part.target), None)
    intercept, factor = target.margin_units if target else (0.0, 1.0)
    values = {}
    for name, part in parts.items():
        own, shift = part.in_own_units()
        values[name] = {column: factor * value for column, value in own.items()}
        intercept += factor * shift
    return values, intercept
