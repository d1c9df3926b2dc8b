"""From one row a run to one a setting: medians, spreads, and comparisons with all rows."""

import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from secure_vfl.crypto.bigint.backend import describe_backend
from secure_vfl.lab.bench.cells import Row
from secure_vfl.lab.bench.horizontal_cell import TUNING
from secure_vfl.lab.bench.training_cell import ALL_ROWS, LABELLED, LINK
from secure_vfl.migrations import UNCHANGED
from secure_vfl.stores.predictions import csv_bytes
from secure_vfl.versions import versions
from secure_vfl.workers import worker_count

VERSION = UNCHANGED.version
_COMMON = "kind", "experiment", "data", "method"
SETTINGS = {
    "training": (*_COMMON, "model", *LABELLED, "rows", "parties", "reverse", *LINK, "basis"),
    "horizontal": (
        *(*_COMMON, "pf", "pl", "centres", "hidden", "rounds", "epochs", "clients", "alpha"),
        *(*TUNING, "target", "scheme", "key_bits", "basis"),
    ),
    "primitives": ("kind", "experiment", "scheme", "key_bits", "rows", "columns", "basis"),
}


@dataclass(frozen=True, eq=False)
class Group:
    """The repeats of one setting that did not fail."""

    settings: Row
    runs: list[Row]
    failed: int = 0

    def values(self, name: str) -> list[float]:
        return [run[name] for run in self.runs if run.get(name) is not None]

    def __getitem__(self, name: str) -> Any:
        """A setting, or a measure's median."""
        if name in self.settings:
            return self.settings[name]
        return float(np.median(values)) if (values := self.values(name)) else None

    def quartiles(self, name: str) -> tuple[float, float]:
        low, high = np.percentile(self.values(name), [25, 75])
        return float(low), float(high)


def setting_of(row: Row, without: Sequence[str] = ()) -> tuple[Any, ...]:
    if "coreset" in without and row.get("refine") == "auto":  # That follows from the coreset.
        row = row | {"refine": None}
    return tuple(row[name] for name in SETTINGS[row["kind"]] if name not in without)


def compared(rows: list[Row]) -> list[Row]:
    """Sets each training run beside the one on all rows that has its other settings."""
    runs = [row for row in rows if row["kind"] == "training" and row["status"] == "ok"]
    whole = {
        setting_of(row, ["method", "coreset"]): row for row in runs if row["method"] == ALL_ROWS
    }
    for row in runs:
        if base := whole.get(setting_of(row, ["method", "coreset"])):
            row["traffic_saving"] = base["bytes"] / row["bytes"]
            row["speed_up"] = base["seconds"] / row["seconds"]
            if row.get("auc") is not None:
                row["auc_lost"] = base["auc"] - row["auc"]
            elif base.get("rmse"):
                row["rmse_added"] = row["rmse"] / base["rmse"] - 1
    return rows


def grouped(rows: Iterable[Row]) -> list[Group]:
    """A setting whose runs all failed has no group."""
    by_setting: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        by_setting.setdefault(setting_of(row), []).append(row)
    return [
        Group(
            {name: runs[0][name] for name in SETTINGS[runs[0]["kind"]]}, runs, len(own) - len(runs)
        )
        for own in by_setting.values()
        if (runs := [row for row in own if row["status"] == "ok"])
    ]


def _table(rows: Sequence[Row]) -> bytes:
    names = [*dict.fromkeys(name for row in rows for name in row)]
    return csv_bytes(["version", *names], ([VERSION, *map(row.get, names)] for row in rows))


def tables(rows: list[Row]) -> dict[str, bytes]:
    medians = []
    for own in grouped(rows):
        measures = [x for x in own.runs[0] if x not in (*own.settings, "status", "repeat")]
        rounded = {x: None if own[x] is None else float(f"{own[x]:.6g}") for x in measures}
        medians.append({**own.settings, "runs": len(own.runs), "failed": own.failed, **rounded})
    return {"results.csv": _table(rows), "medians.csv": _table(medians)}


def machine() -> dict[str, Any]:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": next(iter(names), platform.processor() or platform.machine()),
        "cores": os.cpu_count(),
        "workers": worker_count(),
        "arithmetic": describe_backend(),
        "system": f"{platform.system()} {platform.machine()}",
        **versions(),
    }
