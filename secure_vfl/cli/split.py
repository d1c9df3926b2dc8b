"""`secure-vfl split`."""

import shlex
from pathlib import Path

import click

from secure_vfl.cli import options
from secure_vfl.cli.terminal import say
from secure_vfl.parties.dealing import deal
from secure_vfl.parties.readers import read_sheet
from secure_vfl.parties.sheets import as_text
from secure_vfl.parties.storage import check_output_file, csv_bytes, write_files


@click.command("split")
@click.argument("file", type=options.PATH)
@click.option("--parties", type=int, default=3, help="[3]")
@click.option("--label", required=True, metavar="COLUMN", help="It goes to the first party.")
@click.option("--id", "id_column", default="id", metavar="COLUMN", help="Added if absent. [id]")
@click.option("--out", required=True, type=options.PATH, metavar="DIR")
def command(file: Path, parties: int, label: str, id_column: str, out: Path) -> None:
    """Deal one table's columns out to party files, for trials."""
    sheet = read_sheet(file, label)
    hands = {
        out / f"{name}.csv": own for name, own in deal(sheet, parties, label, id_column).items()
    }
    contents = {}
    for path, own in hands.items():
        check_output_file(path, inputs=[file])
        rows = zip(*(as_text(column).tolist() for column in own.columns), strict=True)
        contents[path] = csv_bytes(own.names, rows)
    write_files(contents)
    for note in sheet.notes:
        say(f"{file}: {note}")
    for path, own in hands.items():
        say(f"{path}: {len(own.lines):,} rows, {len(own.names)} columns")
    flags = [word for path in hands for word in ("--party", f"{path.stem}={path}")]
    words = shlex.join(["secure-vfl", "train", *flags, "--id", id_column, "--label", label])
    say(f"Next: {words} --model logistic|ridge")
