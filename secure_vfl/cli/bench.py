"""`secure-vfl bench`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.agreed.settings import Settings
from secure_vfl.cli import flags, options
from secure_vfl.cli.terminal import complain, heading, progress, say, show_table, show_wrapped
from secure_vfl.errors import SecureVflError
from secure_vfl.lab.bench.suite import BUILT_IN
from secure_vfl.lab.bench.training_cell import FIXED_BY_THE_RUNNER
from secure_vfl.lab.report import page
from secure_vfl.lab.run_bench import run_bench
from secure_vfl.tables.options import Reading


@click.command("bench", epilog=f"Built-in suites: {', '.join(BUILT_IN)}.")
@click.argument("name", metavar="SUITE")
@click.option("--out", type=flags.PATH, metavar="DIR", help="For the results. Run again to resume.")
@click.option("--data", type=flags.PATH, metavar="DIR", help="Holds downloaded data sets.")
@options.party_files(required=False)
@options.setting("model")
@click.option(
    "--schema", cls=flags.Rare, metavar="FILE", help="Public ranges, for sweeps over epsilon."
)
@options.link
@flags.flags(Reading.declared())
@options.settings(
    without=FIXED_BY_THE_RUNNER, **{x: {"cls": flags.Rare} for x in Settings.declared()}
)
@options.dask
@flags.help_all
def command(
    name: str, out: Path | None, data: Path | None, files: dict[str, Path], **rest: Any
) -> None:
    """Run a suite: a TOML file or a built-in name.

    With --party, --id, --label and --model it runs on your own files. Any other option of
    `train` then holds for every run.
    """
    reading = flags.reading_fields(rest, files)
    rest = reading | flags.take(rest, Settings) | rest
    with progress() as report:
        rows, answers, warnings = run_bench(
            name, out, data, files, rest, report, folder_needed=True
        )
    for line in warnings:
        complain("warning", line)
    for section in page.sections([row for row in rows if row["kind"] == "primitives"]):
        heading(section.title)
        show_table(section.header, section.rows)
        say(section.caption)
    for first, *further in map(str.splitlines, answers):
        say(f"\n{first}")
        for line in further:
            show_wrapped(line, "  - ")
    if all(row["status"] != "ok" for row in rows):
        raise SecureVflError("every run failed", "see the warnings above")
    if out:
        say(f"{len(rows):,} runs are in {out / 'results.csv'}. Open {out / 'report.html'}.")
