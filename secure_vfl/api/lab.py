"""`secure-vfl plan`, `audit` and `bench` in Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from secure_vfl.api.inputs import Folder, Key, party_data, path_of, take_reading
from secure_vfl.api.options import settings_of
from secure_vfl.api.records import Records, warn_of
from secure_vfl.errors import SecureVflError, require, require_choice
from secure_vfl.lab.run_audit import run_audit
from secure_vfl.lab.run_bench import OF_EVERY_SWEEP, run_bench
from secure_vfl.lab.run_plan import USUAL, Question, run_plan
from secure_vfl.tables.cuts import split_bins
from secure_vfl.tables.options import Reading


def _quietly(doing: str) -> None:
    """A library prints no progress."""


def plan(rows: int, columns: int, parties: int | None = None, **options: Any) -> Records:
    """Forecasts a job of that size: one record with a coreset, and one for all rows.

    `options` are those of `secure-vfl plan`, such as `model`, `coreset`, `rounds` and `mbps`.
    """
    options |= {"rows": rows, "columns": columns, "parties": parties}
    asked = Question.parse({name: options.pop(name, None) for name in Question.declared()})
    with settings_of(USUAL | options, asked.names) as settings:
        result = run_plan(asked, settings, _quietly)

    def flat(name: str) -> dict[str, Any]:
        own = result[name]
        phases = {f"bytes_{phase}": count for phase, count in own["bytes"]["by_phase"].items()}
        seconds = {f"seconds_{part}": own["seconds"][part] for part in ("compute", "network")}
        totals = {unit: own[unit]["total"] for unit in ("bytes", "seconds")}
        return {"trained_on": name, **own, **totals, **seconds, **phases}

    return Records(map(flat, ["coreset", "all_rows"]), result)


def audit(
    parties: Mapping[str, Any],
    *,
    id: Key,
    label: str | Mapping[str, str],
    model: str,
    out: Folder = None,
    operators: Mapping[str, str] | None = None,
    **options: Any,
) -> Records:
    """Trains as `train` does, and gives a record for each attack on a role's view.

    A record has the `role`, its `target`, the `metric` with its `value` and `baseline`, and the
    `scenario`. `out` gets the page and the figures.
    """
    reading = take_reading(options, id=id, label=label)
    files = party_data(parties, lambda name: reading.of(name).key)
    with settings_of(options | {"model": model}, {*files, *(operators or ())}) as settings:
        result = run_audit(files, reading, settings, operators or {}, path_of(out), _quietly)
    warn_of(result)
    return Records(result["findings"], result)


def bench(
    suite: str | os.PathLike[str],
    out: Folder = None,
    *,
    data: Folder = None,
    parties: Mapping[str, str | os.PathLike[str]] | None = None,
    **options: Any,
) -> Records:
    """Runs a built-in suite or a TOML file, and gives a record for each run, as in results.csv.

    `out` gets the report, and lets a broken run go on. With `parties`, each a path, and their
    `id`, `label` and `model`, the suite runs on those files. Other `options` of `train`, and a
    link's `mbps` and `latency_ms`, hold for every run.
    """
    if "alpha" in options:
        options["lambda"] = options.pop("alpha")
    for name in options:
        known = "model", "schema", *Reading.declared(), *OF_EVERY_SWEEP
        require_choice("argument of bench", name, known)
    paths = all(isinstance(own, str | os.PathLike) for own in (parties or {}).values())
    require(paths, "a benchmark reads each party's data from a file", "give ⟨party⟩ their paths")
    files = {name: Path(path).expanduser() for name, path in (parties or {}).items()}
    options = {
        x: os.fspath(own) if isinstance(own, os.PathLike) else own for x, own in options.items()
    }
    if "bins" in options:
        options["bins"], options["edges"] = split_bins(options["bins"])
    rows, answers, notes = run_bench(
        os.fspath(suite), path_of(out), path_of(data), files, options, _quietly
    )
    result = {"answers": answers, "warnings": notes}
    warn_of(result)
    if all(row["status"] != "ok" for row in rows):
        raise SecureVflError("every run failed", notes[-1])
    return Records(rows, result)
