"""`secure-vfl init`."""

import shlex
from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.terminal import say
from secure_vfl.files import check_writable
from secure_vfl.jobs.party_files import read_for_training
from secure_vfl.jobs.party_options import readings_for
from secure_vfl.net.addresses import parse_address
from secure_vfl.stores import folders
from secure_vfl.stores.folders import Federation, RoleFile
from secure_vfl.stores.names import FEDERATION


@click.command("init")
@click.argument("folder", metavar="DIR", type=flags.PATH)
@options.address
@options.party_files()
@options.training_files()
@options.settings(without=["align"])
@options.operators
@flags.help_all
def command(
    folder: Path, address: str, files: dict[str, Path], operators: dict[str, str], **rest: Any
) -> None:
    """Set up a trial federation, with a folder for each role.

    All the private keys are made here. For real use, see `identity` and `federate`.
    """
    reading, settings = options.reading_and_settings(rest | {"align": "private"}, files, operators)
    parse_address(address)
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
    if roster.program.paired and len(roster.partners) > 1:
        say(f"{job.first_partner} holds shares with {roster.label_party}: see --first-partner.")
    say("Start these in any order, each in its own terminal:")
    for name in roster.roles:
        say(f"  {shlex.join(['secure-vfl', 'run', str(folder / name)])}")
