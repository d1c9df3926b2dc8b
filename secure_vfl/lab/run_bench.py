"""A benchmark as the command line and Python offer it: from a suite to rows and a report."""

import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from secure_vfl.errors import DataError, require
from secure_vfl.files import check_writable, json_bytes, read_record, write_files
from secure_vfl.lab.bench import results
from secure_vfl.lab.bench.cells import Row
from secure_vfl.lab.bench.runner import run_suite
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.bench.suite import Suite, read_suite, source_from
from secure_vfl.lab.report import page
from secure_vfl.migrations import UNCHANGED

ABOUT = "run.json"


def _own_data(files: dict[str, Path], fields: dict[str, Any]) -> Source | None:
    fields = {name: value for name, value in fields.items() if value}
    if not (files or fields):
        return None
    require(
        bool(files) and {"id", "label", "model"} <= fields.keys(),
        "your own files need ⟨party⟩, ⟨id⟩, ⟨label⟩ and ⟨model⟩",
        "give them all, as for `train`",
    )
    parties = {name: str(path) for name, path in files.items()}
    return source_from({"name": " + ".join(files), "parties": parties, **fields}, Path())


def _check_folder(out: Path, suite: Suite) -> None:
    check_writable(out)
    if (out / ABOUT).exists():
        earlier = read_record(out / ABOUT, dict, UNCHANGED, "choose another ⟨out⟩")
        if (earlier.get("title"), earlier.get("data")) != (suite.title, sorted(suite.sources)):
            raise DataError(f"{out}: it holds the results of another suite", "choose another ⟨out⟩")


def _save(out: Path, suite: Suite, rows: list[Row], seconds: float) -> None:
    about = {"version": results.VERSION, "title": suite.title, "data": sorted(suite.sources)}
    about |= {"suite": suite.file, "notes": suite.notes, "machine": results.machine()}
    sections = page.sections(rows)
    contents = results.tables(rows) | {"report.html": page.render(rows, sections, about)}
    contents[ABOUT] = json_bytes(about | {"seconds": round(seconds, 1)})
    for place, section in enumerate(sections, 1):
        stem = "-".join(re.findall(r"[a-z0-9]+", section.title.lower()))[:60]
        contents |= {f"plots/{place}-{stem}-{k}.svg": x for k, x in enumerate(section.plots, 1)}
    write_files({out / name: data for name, data in contents.items()})


def run_bench(
    name: str,
    out: Path | None,
    data: Path | None,
    files: dict[str, Path],
    reading: dict[str, Any],
    report: Callable[[str], None],
    folder_needed: bool = False,
) -> tuple[list[Row], list[str]]:
    """One row for each run, and the warnings."""
    start, suite = time.perf_counter(), read_suite(name, data, _own_data(files, reading))
    lost = folder_needed and suite.sources and not out
    require(not lost, "this suite needs a folder for its report", "add ⟨out=DIR⟩")
    if out:
        _check_folder(out, suite)
    with tempfile.TemporaryDirectory() as scratch:
        rows = results.compared(run_suite(suite, out or Path(scratch), report))
    if out:
        report("reporting: drawing the plots")
        _save(out, suite, rows, time.perf_counter() - start)
    return rows, [*suite.notes, *page.failures(rows)]
