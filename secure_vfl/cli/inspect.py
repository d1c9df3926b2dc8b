"""`secure-vfl inspect`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.terminal import complain, say, show_json, show_table
from secure_vfl.jobs.inspection import inspect
from secure_vfl.stores.record import Summary
from secure_vfl.tables.options import Reading


def _show(result: Summary) -> None:
    say(f"{result['file']}: {result['rows']:,} rows, {result['features']:,} features", "bold")
    rows = [
        (
            *(f"@{own['position']}", own["name"], own["use"], own["kind"], own["detail"]),
            "" if own["empty"] is None else f"{own['empty']:,}",
        )
        for own in result["columns"]
    ]
    show_table(["", "column", "use", "read as", "how", "empty"], rows, left=5)
    for note in result["notes"]:
        say(note)


@click.command("inspect")
@click.argument("file", type=flags.PATH)
@flags.flags(Reading.declared())
@options.setting("repeated_ids")
@options.setting("min_support")
@options.as_json
def command(
    file: Path, min_support: int | None, repeated_ids: bool, as_json: bool, **rest: Any
) -> int:
    """Show how each column of a party's file will be read. No partner is involved."""
    result = inspect(file, flags.take_reading(rest), min_support, repeated_ids)
    (show_json if as_json else _show)(result)
    for level in ("warning", "error"):
        for text in result[f"{level}s"]:
            complain(level, text)
    return int(bool(result["errors"]))
