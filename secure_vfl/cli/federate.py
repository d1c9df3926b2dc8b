"""`secure-vfl federate`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.agreed.settings import OF_THE_LABEL, Settings
from secure_vfl.cli import flags, options
from secure_vfl.cli.summaries import show_page
from secure_vfl.cli.terminal import say
from secure_vfl.errors import DataError, require
from secure_vfl.files import read_text, write_files
from secure_vfl.jobs import preview
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.report import statement
from secure_vfl.programs import HELPERS, PROGRAMS
from secure_vfl.protocols.methods import method_for
from secure_vfl.stores import folders
from secure_vfl.stores.folders import Federation
from secure_vfl.stores.names import FEDERATION, check_output_file
from secure_vfl.stores.record import digest_of
from secure_vfl.tables.cuts import split_bins

_FIRST_PARTNER = Settings.declared()["first_partner"]


@click.command("federate")
@click.argument("files", metavar="CERTIFICATE...", nargs=-1, required=True, type=flags.PATH)
@click.option("--label-party", required=True, metavar="NAME", help="The party with the label.")
@options.address
@options.settings(without=["align", "first_partner"])
@flags.flag(_FIRST_PARTNER, cls=click.Option, help=_FIRST_PARTNER.option.help)
@flags.flags(Settings.declared(OF_THE_LABEL))
@click.option(
    "--out",
    type=flags.PATH,
    default=FEDERATION,
    metavar="FILE",
    help=f"[{FEDERATION}]",
)
@flags.help_all
def command(
    files: tuple[Path, ...], label_party: str, address: str, out: Path, **rest: Any
) -> None:
    """Make the shared federation file from every role's certificate."""
    check_output_file(out, inputs=files, own_name=FEDERATION)
    members = {}
    for path in files:
        certificate = folders.certificate_from(read_text(path, "check the path"), path)
        if certificate.role in members:
            raise DataError(
                f"{path}: it is a second certificate for {certificate.role}", "give one"
            )
        members[certificate.role] = certificate
    rest["bins"], edges = split_bins(rest["bins"])
    require(not edges, "a column's edges are its owner's business", "give them to `identity`")
    settings = settings_from(flags.take(rest, Settings) | {"align": "private"}, members)
    helpers = PROGRAMS[method_for(settings).program].helpers
    for role in sorted(helpers - members.keys()):
        cause = f"this job runs under {settings.protocol}, and no certificate is for the {role}"
        remedy = f"make one with `identity {role}`, or use --protocol sealed, which needs none"
        raise DataError(cause, remedy)
    for role in sorted((members.keys() & HELPERS) - set(helpers)):
        raise DataError(f"{settings.protocol} has no {role}", "leave out its certificate")
    parties = [role for role in members if role not in helpers]
    operators = {role: own.operator for role, own in members.items()}
    roster = job_for(settings, parties, label_party, operators=operators).roster
    require(
        not roster.program.paired or len(roster.partners) == 1 or bool(settings.first_partner),
        f"one partner will hold shares with {label_party}, and the others must trust those two "
        "not to collude",
        f"agree on one of {', '.join(sorted(roster.partners))}, and name it with ⟨first_partner⟩",
    )
    certificates = {role: own.pem for role, own in members.items()}
    federation = Federation(
        address=address, settings=settings, roster=roster, certificates=certificates
    )
    write_files({out: folders.toml_bytes(federation)})
    digest = digest_of(federation.job, federation.certified)
    show_page(statement.to_sign(preview.of_federation(federation, digest)))
    say()
    say(f"Put a copy of {out} in every role's folder, as {FEDERATION}.")
