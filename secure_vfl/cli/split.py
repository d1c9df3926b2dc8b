"""`secure-vfl split`."""

import shlex
from pathlib import Path

import click

from secure_vfl.cli import options
from secure_vfl.cli.terminal import say
from secure_vfl.files import check_output_file, write_files
from secure_vfl.stores.predictions import csv_bytes
from secure_vfl.tables.partition import deal
from secure_vfl.tables.readers import read_sheet
from secure_vfl.tables.sheets import as_text


@click.command("split")
@click.argument("file", type=options.PATH)
@click.option("--parties", type=int, default=3, help="[3]")
@click.option("--label", required=True, metavar="COLUMN", help="It goes to the first party.")
@click.option("--id", "id_column", default="id", metavar="COLUMN", help="Added if absent. [id]")
@click.option("--out", required=True, type=options.PATH, metavar="DIR")
def command(file: Path, parties: int, label: str, id_column: str, out: Path) -> None:
    """Deal one table's columns out to party files, for trials."""
    sheet = read_sheet(file, label)
    groups = {
        out / f"{name}.csv": own for name, own in deal(sheet, parties, label, id_column).items()
    }
    contents = {}
    for path, own in groups.items():
        check_output_file(path, inputs=[file])
        rows = zip(*(as_text(column).tolist() for column in own.columns), strict=True)
        contents[path] = csv_bytes(own.names, rows)
    write_files(contents)
    for note in sheet.notes:
        say(f"{file}: {note}")
    for path, own in groups.items():
        say(f"{path}: {len(own.lines):,} rows, {len(own.names)} columns")
    flags = [word for path in groups for word in ("--party", f"{path.stem}={path}")]
    words = shlex.join(["secure-vfl", "train", *flags, "--id", id_column, "--label", label])
    say(f"Next: {words} --model logistic|ridge")
