"""`secure-vfl bench`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options, reading_flags
from secure_vfl.cli.options import NameIn
from secure_vfl.cli.terminal import complain, heading, progress, say, show_table
from secure_vfl.errors import SecureVflError
from secure_vfl.lab.bench.suite import BUILT_IN
from secure_vfl.lab.report import page
from secure_vfl.lab.run_bench import run_bench
from secure_vfl.models.families import FAMILIES


@click.command("bench", epilog=f"Built-in suites: {', '.join(BUILT_IN)}.")
@click.argument("name", metavar="SUITE")
@click.option(
    "--out", type=options.PATH, metavar="DIR", help="For the results. Run again to resume."
)
@click.option("--data", type=options.PATH, metavar="DIR", help="Holds downloaded data sets.")
@options.party_files(required=False)
@reading_flags.id_columns("With --party.")
@click.option("--label", metavar="COLUMN", help="With --party.")
@click.option("--model", type=NameIn(FAMILIES), help="With --party.")
@click.option("--schema", metavar="FILE", help="Public ranges, for sweeps over epsilon.")
@reading_flags.positive
@reading_flags.column_options
@options.dask
def command(
    name: str, out: Path | None, data: Path | None, files: dict[str, Path], **rest: Any
) -> None:
    """Run a suite: a TOML file or a built-in name. With --party it runs on your own files."""
    rest = reading_flags.reading_fields(rest, files) | rest
    with progress() as report:
        rows, warnings = run_bench(name, out, data, files, rest, report, folder_needed=True)
    for line in warnings:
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
