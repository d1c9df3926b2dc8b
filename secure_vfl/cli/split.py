"""`secure-vfl split`."""

import shlex
from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options, reading_flags
from secure_vfl.cli.terminal import say
from secure_vfl.errors import as_flag
from secure_vfl.files import write_files
from secure_vfl.stores.names import check_output_file
from secure_vfl.stores.predictions import csv_bytes
from secure_vfl.tables.numbers import is_number
from secure_vfl.tables.partition import conventions_of, deal, written_out
from secure_vfl.tables.readers import read_sheet


@click.command("split")
@click.argument("file", type=options.PATH)
@click.option("--parties", type=int, default=3, help="[3]")
@click.option(
    "--label", required=True, metavar="COLUMN", help="It goes to the first party. @3 is the third."
)
@reading_flags.id_columns("Added if absent. [id]")
@click.option("--out", required=True, type=options.PATH, metavar="DIR")
@reading_flags.conventions
@reading_flags.file_options
def command(file: Path, parties: int, out: Path, **rest: Any) -> None:
    """Deal one table's columns out to party files, for trials."""
    reading = reading_flags.take_reading(rest | {"id": rest["id"] or "id"})
    sheet = read_sheet(file, reading, reading.label)
    dealt = deal(sheet, parties, reading.label, reading.key)
    groups, contents = {out / f"{name}.csv": own for name, own in dealt.items()}, {}
    conventions, notes = conventions_of(sheet, reading)
    for path, own in groups.items():
        check_output_file(path, inputs=[file])
        columns = written_out(own, len(reading.key), conventions.get("decimal_mark", ""))
        contents[path] = csv_bytes(own.names, zip(*columns, strict=True))
    write_files(contents)
    for note in (*(f"{file}: {note}" for note in sheet.notes), *notes):
        say(note)
    for path, own in groups.items():
        say(f"{path}: {len(own.lines):,} rows, {len(own.names)} columns")
    names = (first := next(iter(groups.values()))).names
    flags = [("party", f"{path.stem}={path}") for path in groups]
    flags += [*(("id", name) for name in names[: len(reading.key)]), ("label", names[-1])]
    values = {*first.columns[-1].texts.tolist()} - {""}
    classes = len(values) <= 2 or 2 * sum(map(is_number, values)) < len(values)
    flags.append(("model", "logistic" if classes else "ridge"))
    words = [
        x for name, value in (*flags, *conventions.items()) for x in (as_flag(name, ""), value)
    ]
    say(f"Next: {shlex.join(['secure-vfl', 'train', *words])}")
