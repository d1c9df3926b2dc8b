"""`secure-vfl horizontal`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import heading, progress, show_table
from secure_vfl.errors import require
from secure_vfl.horizontal import runner
from secure_vfl.horizontal.examples import ROW, examples_in
from secure_vfl.horizontal.settings import Dealing, HorizontalSettings
from secure_vfl.lab.report.quality import figure
from secure_vfl.runtime.context import Observers
from secure_vfl.stores.record import Summary
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.options import COLUMNS, FILE, WRITING, Reading
from secure_vfl.tables.partition import numbered


def _show(result: Summary) -> None:
    settings, skew = result["settings"], result["class_skew"]
    heading(f"Federated averaging by {len(result['parties'])} clients")
    kind = f"{settings['hidden']} hidden units" if settings["hidden"] else "softmax regression"
    lines = [
        ("model", f"{kind}, {result['parameters']:,} parameters"),
        ("rounds", f"{settings['warmup_rounds']} to warm up, then {settings['rounds']}"),
        (
            "pruning",
            f"{settings['prune']}, kept {result['kept_fraction']:.1%} of {result['rows']:,} rows",
        ),
        ("class skew", f"{skew['before']:.3f} before, {skew['after']:.3f} after"),
        ("local work", f"{result['local_gradients']:,} row gradients"),
        ("scheme", settings["scheme"]),
        ("accuracy", f"{figure(result['accuracy'])} on {result['test_rows']:,} held-out rows"),
    ]
    show_table(["", ""], lines, left=2)


@click.command("horizontal")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=flags.PATH)
@options.reading("label", required=True, help="The class to predict.")
@flags.flags(Dealing.declared())
@flags.flags(HorizontalSettings.declared())
@flags.flags(Reading.declared(COLUMNS, WRITING, FILE))
@options.as_json
def command(files: tuple[Path, ...], as_json: bool, **rest: Any) -> None:
    """Train a classifier on data that is split by rows, with FedCS.

    Give one FILE to deal out for a trial, or one for each client.
    """
    dealing = flags.take(rest, Dealing)
    require(
        len(files) == 1 or not dealing,
        "--clients and --alpha deal out a single file",
        "leave them out when each client has its own",
    )
    rest["id"] = (ROW,)
    reading, settings = flags.take_reading(rest), HorizontalSettings.parse(rest)
    sheets = [numbered(read_sheet(path, reading, reading.label), ROW) for path in files]
    tables, classes, notes = examples_in(sheets, reading)
    with progress() as report:
        run = runner.train(
            tables, len(classes), settings, Dealing.parse(dealing), Observers(report)
        )
    result = run.summary | {"classes": classes, "notes": run.summary["notes"] + notes}
    if not as_json:
        _show(result)
    show_summary(result, as_json)
