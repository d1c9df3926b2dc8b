"""A command line for a program on shares."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from secure_vfl.crypto.registry import LATTICE
from secure_vfl.errors import SecureVflError, require
from secure_vfl.files import write_files
from secure_vfl.mpc.runners import Outcome, Program, count, run, run_party
from secure_vfl.net.addresses import DEFAULT_ADDRESS
from secure_vfl.net.certificates import KEY_FILE, make_identity
from secure_vfl.units import in_bytes


def _show(outcome: Outcome, hops: int) -> None:
    for name, result in outcome.results.items():
        if result is not None:
            click.echo(f"{name} gets: {result}")
    click.echo(f"traffic: {in_bytes(outcome.bytes)}, in {-(-hops // 2)} round trips")
    for name, leaks in outcome.ledger.items():
        click.echo(f"{name} learns: {'; '.join(leaks) or 'nothing'}")


def _new_identity(folder: Path, name: str) -> Path:
    key_file, certificate_file = folder / KEY_FILE, folder / f"{name}.crt"
    require(not key_file.exists(), f"{folder}: it already holds a key", "choose another folder")
    key, certificate = make_identity(name, name)
    write_files({key_file: key, certificate_file: certificate.encode()}, private=[key_file])
    return certificate_file


def main(program: Program, parties: Mapping[str, Callable[[], Any]]) -> None:
    """Runs it and prints the results, the traffic and the ledger.

    Each party has a function that loads its data. The first two hold the shares.
    """

    @click.command(help=program.__doc__)
    @click.option("--party", type=click.Choice([*parties]), help="Run only this one, over TLS.")
    @click.option("--folder", type=Path, help="Its key, and all certificates. [the party's name]")
    @click.option("--make-key", is_flag=True, help="Only make that key, and its certificate.")
    @click.option("--address", default=DEFAULT_ADDRESS, help="Where the first party listens.")
    @click.option("--scheme", default=LATTICE, help="The cipher for products.")
    def command(
        party: str | None, folder: Path | None, make_key: bool, address: str, scheme: str
    ) -> None:
        if make_key and not party:
            raise click.UsageError("a key belongs to one party; name it with --party")
        try:
            if make_key and party:
                click.echo(f"Send {_new_identity(folder or Path(party), party)} to the others.")
                return
            hops = count(program, [*parties], scheme).hops
            if party:
                data, folder = parties[party](), folder or Path(party)
                _show(run_party(program, [*parties], party, data, folder, address, scheme), hops)
            else:
                _show(run(program, {name: load() for name, load in parties.items()}, scheme), hops)
        except SecureVflError as error:
            raise click.ClickException(str(error)) from None

    command()
