"""`secure-vfl init`."""

import shlex
from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options, reading_flags
from secure_vfl.cli.terminal import say
from secure_vfl.files import check_writable
from secure_vfl.jobs.party_files import read_for_training
from secure_vfl.jobs.party_options import readings_for
from secure_vfl.stores import folders
from secure_vfl.stores.folders import Federation, RoleFile
from secure_vfl.stores.names import FEDERATION

address = click.option(
    "--address",
    default=folders.DEFAULT_ADDRESS,
    metavar="HOST:PORT",
    help=f"Of the server or, if sealed, the label party. [{folders.DEFAULT_ADDRESS}]",
)


@click.command("init")
@click.argument("folder", metavar="DIR", type=options.PATH)
@address
@options.party_files()
@reading_flags.reading_options
@reading_flags.label_options
@options.settings_options
@options.model_options
@options.operators
def command(
    folder: Path, address: str, files: dict[str, Path], operators: dict[str, str], **rest: Any
) -> None:
    """Set up a trial federation, with a folder for each role.

    All the private keys are made here. For real use, see `identity` and `federate`.
    """
    reading, settings = reading_flags.reading_and_settings(rest | {"align": "private"}, files)
    folders.parse_address(address)
    check_writable(folder)
    job, _ = read_for_training(files, reading, settings, operators)
    settings, roster = job.settings, job.roster
    readings = readings_for(files, reading, settings)[0]
    contents, certificates = dict[Path, bytes](), {}
    for name in roster.roles:
        data = str(files[name].resolve()) if name in files else ""
        role = RoleFile(name=name, data=data, reading=readings.get(name))
        own, certificates[name] = folders.new_identity(
            folder / name, role, operators.get(name, name)
        )
        contents |= own
    federation = Federation(
        address=address, settings=settings, roster=roster, certificates=certificates
    )
    shared = folders.toml_bytes(federation)
    folders.write_folders(contents | {folder / x / FEDERATION: shared for x in roster.roles})
    say("Start these in any order, each in its own terminal:")
    for name in roster.roles:
        say(f"  {shlex.join(['secure-vfl', 'run', str(folder / name)])}")
