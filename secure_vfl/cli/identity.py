"""`secure-vfl identity`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags
from secure_vfl.cli.terminal import say
from secure_vfl.errors import require
from secure_vfl.jobs.party_options import readings_for
from secure_vfl.programs import HELPERS
from secure_vfl.stores import folders
from secure_vfl.tables.options import Reading


@click.command("identity")
@click.argument("folder", metavar="DIR", type=flags.PATH)
@click.option("--name", help="A party's name, server or key-holder. [DIR's name]")
@click.option("--operator", required=True, metavar="ORGANISATION", help="Who runs this role.")
@click.option("--data", type=flags.PATH, metavar="FILE", help="A party's own file.")
@flags.flags(Reading.declared())
@click.option(
    "--bins", multiple=True, metavar="COLUMN=EDGES", help="Cut it there, as age=25,35,50."
)
def command(folder: Path, name: str | None, operator: str, data: Path | None, **rest: Any) -> None:
    """Make one role's folder, with a private key that stays there."""
    name = name or folder.resolve().name
    role = folders.RoleFile(name=name)
    if name in HELPERS:
        require(not (data or any(rest.values())), f"the {name} holds no data", "leave out --data")
    else:
        require(bool(data and rest["id"]), "a party needs --data and --id", "give both")
        path, reading = Path(data or "").resolve(), flags.take_reading(rest)
        require(not rest["bins"], "all must agree on a number of bins", "give it to `federate`")
        readings_for({name: path}, reading)
        role = folders.RoleFile(name=name, data=str(path), reading=reading)
    contents, pem = folders.new_identity(folder, role, operator.strip())
    folders.write_folders(contents)
    say(f"Send {folder / name}.crt to whoever makes the federation file. Its fingerprint:")
    say(f"  {folders.certificate_from(pem, name).fingerprint}")
