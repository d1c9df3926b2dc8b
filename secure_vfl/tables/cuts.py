"""What users say of where to cut: a column's own bins, and the date that ends training."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from secure_vfl.errors import SettingsError, require
from secure_vfl.tables.cells import EPOCH

MOST_EDGES = 99


def day_of(text: str) -> float | None:
    """Since 1970, if it is written as 2024-12-31."""
    try:
        day = date.fromisoformat(text) if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else None
    except ValueError:
        return None
    return None if day is None else float((day - EPOCH.date()).days)


def edge_values(column: str, edges: Iterable[float | str]) -> tuple[tuple[float, ...], bool]:
    """And whether they are dates."""
    texts = [str(edge).strip() for edge in edges]
    remedy = "write rising numbers, as 25,35.5,5000 with no grouping, or dates as 2024-12-31"
    days = [day for day in map(day_of, texts) if day is not None]
    try:
        values = days if len(days) == len(texts) else [*map(float, texts)]
    except ValueError:
        raise SettingsError(
            f"⟨bins⟩ has an edge for {column!r} that is no number", remedy
        ) from None
    grouped = any(re.fullmatch(r"0\d+", text) for text in texts)
    rising = all(map(math.isfinite, values)) and all(x < y for x, y in pairwise(values))
    require(rising and not grouped, f"the edges of ⟨bins⟩ for {column!r} do not rise", remedy)
    cause = f"⟨bins⟩ has {len(values):,} edges for {column!r}"
    require(0 < len(values) <= MOST_EDGES, cause, f"give from 1 to {MOST_EDGES}")
    return tuple(values), bool(days)


def split_bins(given: Any) -> tuple[Any, dict[str, list[float | str]]]:
    """A number of quantiles for all columns, and the edges of some.

    It takes that number; texts such as "5" and "age=25,35"; or a mapping, with the number under "".
    """
    if isinstance(given, Mapping):
        lists = {str(name): np.ravel(x).tolist() for name, x in given.items() if name != ""}
        return given.get(""), {
            x: [y if isinstance(y, int | float) else str(y) for y in own]
            for x, own in lists.items()
        }
    if given is None or isinstance(given, Integral) or not isinstance(given, str | tuple | list):
        return given, {}
    count, edges = None, dict[str, list[float | str]]()
    for text in map(str, [given] if isinstance(given, str) else given):
        column, equals, listed = text.rpartition("=")
        if equals:
            edges[column] = [*listed.split(",")]
        else:
            remedy = "give a number of bins, or a column's edges as age=25,35,50"
            require(text.isdecimal() and count is None, f"⟨bins⟩ cannot take {text!r}", remedy)
            count = int(text)
    return count, edges
