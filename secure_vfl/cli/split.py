"""`secure-vfl split`."""

import shlex
from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.terminal import say
from secure_vfl.errors import as_flag
from secure_vfl.files import write_files
from secure_vfl.stores.names import check_output_file
from secure_vfl.stores.predictions import csv_bytes
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.options import FILE, WRITING, Reading
from secure_vfl.tables.partition import conventions_of, deal, written_out
from secure_vfl.tables.spelling.numbers import is_number


@click.command("split")
@click.argument("file", type=flags.PATH)
@click.option("--parties", type=int, default=3, help="[3]")
@options.reading("label", required=True, help="It goes to the first party. @3 is the third.")
@options.reading("id", default=["id"], help="Added if absent. Repeat it for a longer key. [id]")
@click.option("--out", required=True, type=flags.PATH, metavar="DIR")
@flags.flags(Reading.declared(WRITING, FILE))
def command(file: Path, parties: int, out: Path, **rest: Any) -> None:
    """Deal one table's columns out to party files, for trials."""
    reading = flags.take_reading(rest)
    sheet = read_sheet(file, reading, reading.label)
    dealt = deal(sheet, parties, reading.label or "", reading.key)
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
    given = [("party", f"{path.stem}={path}") for path in groups]
    given += [*(("id", name) for name in names[: len(reading.key)]), ("label", names[-1])]
    values = {*first.columns[-1].texts.tolist()} - {""}
    classes = len(values) <= 2 or 2 * sum(map(is_number, values)) < len(values)
    given.append(("model", "logistic" if classes else "ridge"))
    words = [
        x for name, value in (*given, *conventions.items()) for x in (as_flag(name, ""), value)
    ]
    say(f"Next: {shlex.join(['secure-vfl', 'train', *words])}")
