"""`secure-vfl federate`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.init import address
from secure_vfl.cli.summaries import show_page
from secure_vfl.cli.terminal import say
from secure_vfl.errors import DataError
from secure_vfl.files import read_text, write_files
from secure_vfl.jobs import preview
from secure_vfl.jobs.catalogue import job_for, settings_from
from secure_vfl.lab.report import statement
from secure_vfl.programs import HELPERS, PROGRAMS
from secure_vfl.protocols.methods import method_for
from secure_vfl.stores import folders
from secure_vfl.stores.folders import Federation
from secure_vfl.stores.names import FEDERATION, check_output_file


@click.command("federate")
@click.argument("files", metavar="CERTIFICATE...", nargs=-1, required=True, type=options.PATH)
@click.option("--label-party", required=True, metavar="NAME", help="The party with the label.")
@address
@options.settings_options
@options.model_options
@click.option("--weighted", is_flag=True, help="The label party has a column of weights.")
@click.option("--classes", type=int, metavar="K", help="How many the label has. [2]")
@click.option(
    "--out",
    type=options.PATH,
    default=FEDERATION,
    metavar="FILE",
    help=f"[{FEDERATION}]",
)
def command(
    files: tuple[Path, ...], label_party: str, address: str, out: Path, **rest: Any
) -> None:
    """Make the shared federation file from every role's certificate."""
    settings = settings_from(rest | {"align": "private"})
    check_output_file(out, inputs=files, own_name=FEDERATION)
    members = {}
    for path in files:
        certificate = folders.certificate_from(read_text(path, "check the path"), path)
        if certificate.role in members:
            raise DataError(
                f"{path}: it is a second certificate for {certificate.role}", "give one"
            )
        members[certificate.role] = certificate
    helpers = PROGRAMS[method_for(settings).program].helpers
    for role in sorted(helpers - members.keys()):
        remedy = f"make one with `identity {role}`, or use --protocol sealed, which needs none"
        raise DataError(f"no certificate is for the {role}", remedy)
    for role in sorted((members.keys() & HELPERS) - set(helpers)):
        raise DataError(f"{settings.protocol} has no {role}", "leave out its certificate")
    parties = [role for role in members if role not in helpers]
    operators = {role: own.operator for role, own in members.items()}
    roster = job_for(settings, parties, label_party, operators=operators).roster
    certificates = {role: own.pem for role, own in members.items()}
    federation = Federation(
        address=address, settings=settings, roster=roster, certificates=certificates
    )
    write_files({out: folders.toml_bytes(federation)})
    show_page(statement.to_sign(preview.of_federation(federation)))
    say()
    say(f"Put a copy of {out} in every role's folder, as {FEDERATION}.")
