"""`secure-vfl audit`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.summaries import show_sections, show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.lab.report import statement
from secure_vfl.lab.run_audit import FIGURES, PAGE, run_audit


@click.command("audit")
@options.party_files()
@options.training_files()
@options.settings()
@options.operators
@click.option("--out", type=flags.PATH, metavar="DIR", help=f"Save {PAGE} and {FIGURES} here.")
@options.as_json
@flags.help_all
def command(
    files: dict[str, Path], operators: dict[str, str], out: Path | None, as_json: bool, **rest: Any
) -> None:
    """Train, and measure what each role can infer from its view."""
    reading, settings = options.reading_and_settings(rest, files, operators)
    with progress() as report:
        result = run_audit(files, reading, settings, operators, out, report)
    show_summary(result, as_json)
    if not as_json:
        show_sections(statement.findings(result))
