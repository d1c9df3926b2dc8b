"""What a model keeps of its label, and how the label becomes the target of a fit."""

import math
import re
from typing import Any

from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError
from secure_vfl.models.families import CLASS_TARGET
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.options import check_threshold
from secure_vfl.tables.remembered import Style
from secure_vfl.typed import Record


class Target(Record, frozen=True, kw_only=True):
    """label = mean + scale · target. Only the label party knows these."""

    name: str
    classes: tuple[str, ...]
    mean: float
    scale: float
    clipped: bool = False
    exposure: str | None = None
    threshold: float | None = None
    exposure_style: Style | None = None

    @classmethod
    def fit(cls, labels: Labels) -> "Target":
        if labels.classes:
            mean, scale = 0.5, 0.5 / CLASS_TARGET
        elif labels.counts:
            mean, scale = 0.0, 1.0
        else:
            mean, scale = float(labels.values.mean()), float(labels.values.std()) or 1.0
        return cls(
            name=labels.name,
            classes=labels.classes,
            mean=mean,
            scale=scale,
            exposure=labels.exposure,
            threshold=labels.threshold,
            exposure_style=labels.exposure_style,
        )

    def __post_init__(self) -> None:
        if len(self.classes) == 1 or not 0 < self.scale < math.inf:
            raise DataError("the label's description is not valid")
        check_threshold(self.threshold, len(self.classes))

    def encode(self, labels: Labels) -> Floats:
        target = (labels.values - self.mean) / self.scale
        return target.clip(-1, 1) if self.clipped else target

    def for_the_loss(self, labels: Labels) -> Floats:
        """As a family's functions take them."""
        return labels.values if self.classes else self.encode(labels)

    @property
    def margin_units(self) -> tuple[float, float]:
        """The offset and factor that turn a margin into a score. For classes they are one thing."""
        return (0.0, 1.0) if self.classes else (self.mean, self.scale)

    @property
    def typed_classes(self) -> dict[str, Any]:
        """They are held as text. Flags and whole numbers get their type back."""
        if set(self.classes) == {"False", "True"}:
            return {text: text == "True" for text in self.classes}
        whole = all(re.fullmatch("0|-?[1-9][0-9]*", text) for text in self.classes)
        return {text: int(text) if whole else text for text in self.classes}

    def margins(self, scores: Floats) -> Floats:
        return (scores - self.margin_units[0]) / self.margin_units[1]

    def scores(self, margins: Floats) -> Floats:
        return self.margin_units[0] + self.margin_units[1] * margins
