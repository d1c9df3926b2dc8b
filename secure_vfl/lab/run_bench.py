"""A benchmark as the command line and Python offer it: from a suite to rows and a report."""

import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from secure_vfl.agreed.settings import Settings
from secure_vfl.errors import DataError, require
from secure_vfl.files import check_writable, json_bytes, read_record, write_files
from secure_vfl.lab.bench import results
from secure_vfl.lab.bench.cells import Row
from secure_vfl.lab.bench.runner import run_suite
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.bench.suite import Suite, read_suite, source_from
from secure_vfl.lab.bench.training_cell import FIXED_BY_THE_RUNNER, LINK
from secure_vfl.lab.report import page
from secure_vfl.migrations import UNCHANGED

ABOUT = "run.json"
OF_EVERY_SWEEP = [x for x in Settings.declared() if x not in FIXED_BY_THE_RUNNER] + LINK


class Benchmark(NamedTuple):
    rows: list[Row]
    """One for each run."""
    answers: list[str]
    warnings: list[str]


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
    machine = results.machine()
    about = {"version": results.VERSION, "title": suite.title, "data": sorted(suite.sources)}
    about |= {"suite": suite.file, "notes": suite.notes, "machine": machine}
    sections = page.sections(rows, suite.file.published)
    contents = results.tables(rows) | {"report.html": page.render(rows, sections, suite, machine)}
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
    options: dict[str, Any],
    report: Callable[[str], None],
    folder_needed: bool = False,
) -> Benchmark:
    """`options` say how the `files` are read, and which of the suite's options to replace."""
    given = {x: options.pop(x) for x in OF_EVERY_SWEEP if options.get(x) is not None}
    report("reading: the suite and its data")
    start, suite = time.perf_counter(), read_suite(name, data, _own_data(files, options), given)
    lost = folder_needed and suite.sources and not out
    require(not lost, "this suite needs a folder for its report", "add ⟨out=DIR⟩")
    if out:
        _check_folder(out, suite)
    with tempfile.TemporaryDirectory() as scratch:
        rows = results.compared(run_suite(suite, out or Path(scratch), report))
    if out:
        report("reporting: drawing the plots")
        _save(out, suite, rows, time.perf_counter() - start)
    answers = page.answers(rows, suite.file.headline)
    return Benchmark(rows, answers, [*suite.notes, *page.failures(rows)])
