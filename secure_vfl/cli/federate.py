"""`secure-vfl federate`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.init import address
from secure_vfl.cli.summaries import show_page
from secure_vfl.cli.terminal import say
from secure_vfl.errors import DataError
from secure_vfl.federation import folders, preview
from secure_vfl.federation.folders import Federation
from secure_vfl.parties.storage import check_output_file, read_text, write_files
from secure_vfl.report import statement
from secure_vfl.settings import KEY_HOLDER, SERVER, Roster


@click.command("federate")
@click.argument("files", metavar="CERTIFICATE...", nargs=-1, required=True, type=options.PATH)
@click.option("--label-party", required=True, metavar="NAME", help="The party with the label.")
@address
@options.settings_options
@click.option(
    "--out",
    type=options.PATH,
    default=folders.FEDERATION,
    metavar="FILE",
    help=f"[{folders.FEDERATION}]",
)
def command(
    files: tuple[Path, ...], label_party: str, address: str, out: Path, **rest: Any
) -> None:
    """Make the shared federation file from every role's certificate."""
    settings = options.settings_from(rest | {"align": "private"})
    check_output_file(out, inputs=files)
    members = {}
    for path in files:
        certificate = folders.certificate_from(read_text(path, "check the path"), path)
        if certificate.role in members:
            raise DataError(
                f"{path}: it is a second certificate for {certificate.role}", "give one"
            )
        members[certificate.role] = certificate
    for role in sorted({SERVER, KEY_HOLDER} - members.keys()):
        raise DataError(f"no certificate is for the {role}", f"make one with `identity {role}`")
    roster = Roster(
        parties=tuple(role for role in members if role not in (SERVER, KEY_HOLDER)),
        label_party=label_party,
        operators={role: own.operator for role, own in members.items()},
    )
    certificates = {role: own.pem for role, own in members.items()}
    federation = Federation(
        address=address, settings=settings, roster=roster, certificates=certificates
    )
    write_files({out: folders.toml_bytes(federation)})
    show_page(statement.to_sign(preview.of_federation(federation)))
    say()
    say(f"Put a copy of {out} in every role's folder, as {folders.FEDERATION}.")
