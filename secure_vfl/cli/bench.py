"""`secure-vfl bench`."""

import re
import tempfile
import time
from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.terminal import complain, heading, progress, say, show_table
from secure_vfl.errors import DataError, SecureVflError, require
from secure_vfl.files import check_writable, json_bytes, read_record, write_files
from secure_vfl.lab.bench import results
from secure_vfl.lab.bench.cells import Row
from secure_vfl.lab.bench.runner import run_suite
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.bench.suite import BUILT_IN, Suite, read_suite, source_from
from secure_vfl.lab.report import page
from secure_vfl.models.families import FAMILIES

ABOUT = "run.json"


def _own_data(files: dict[str, Path], fields: dict[str, Any]) -> Source | None:
    fields = {name: value for name, value in fields.items() if value}
    if not (files or fields):
        return None
    require(
        bool(files) and {"id", "label", "model"} <= fields.keys(),
        "your own files need --party, --id, --label and --model",
        "give them all, as for `train`",
    )
    parties = {name: str(path) for name, path in files.items()}
    return source_from({"name": " + ".join(files), "parties": parties, **fields}, Path())


def _check_folder(out: Path, suite: Suite) -> None:
    check_writable(out)
    if (out / ABOUT).exists():
        earlier = read_record(out / ABOUT, dict, results.VERSION, "choose another --out")
        if (earlier.get("title"), earlier.get("data")) != (suite.title, sorted(suite.sources)):
            raise DataError(f"{out}: it holds the results of another suite", "choose another --out")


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


@click.command("bench", epilog=f"Built-in suites: {', '.join(BUILT_IN)}.")
@click.argument("name", metavar="SUITE")
@click.option(
    "--out", type=options.PATH, metavar="DIR", help="For the results. Run again to resume."
)
@click.option("--data", type=options.PATH, metavar="DIR", help="Holds downloaded data sets.")
@options.party_files(required=False)
@click.option("--id", metavar="COLUMN", help="With --party.")
@click.option("--label", metavar="COLUMN", help="With --party.")
@click.option("--model", type=click.Choice(FAMILIES), help="With --party.")
@click.option("--schema", metavar="FILE", help="Public ranges, for sweeps over epsilon.")
@options.positive
@options.column_options
@options.dask
def command(
    name: str, out: Path | None, data: Path | None, files: dict[str, Path], **rest: Any
) -> None:
    """Run a suite: a TOML file or a built-in name. With --party it runs on your own files."""
    start, suite = time.perf_counter(), read_suite(name, data, _own_data(files, rest))
    require(
        bool(out or not suite.sources), "this suite needs a folder for its report", "add --out DIR"
    )
    if out:
        _check_folder(out, suite)
    with progress() as report, tempfile.TemporaryDirectory() as scratch:
        rows = results.compared(run_suite(suite, out or Path(scratch), report))
        if out:
            report("reporting: drawing the plots")
            _save(out, suite, rows, time.perf_counter() - start)
    for line in (*suite.notes, *page.failures(rows)):
        complain("warning", line)
    for section in page.sections([row for row in rows if row["kind"] == "primitives"]):
        heading(section.title)
        show_table(section.header, section.rows)
        say(section.caption)
    for line in page.answers(rows):
        say(line)
    if all(row["status"] != "ok" for row in rows):
        raise SecureVflError("every run failed", "see the warnings above")
    if out:
        say(f"{len(rows):,} runs are in {out / 'results.csv'}. Open {out / 'report.html'}.")
