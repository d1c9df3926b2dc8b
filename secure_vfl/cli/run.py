"""`secure-vfl run`."""

from pathlib import Path

import click

from secure_vfl.cli import options
from secure_vfl.cli.federate import show_federation
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.federation.connections import Patience
from secure_vfl.federation.folders import open_folder
from secure_vfl.federation.networked import PREDICTIONS, Member
from secure_vfl.settings import KEY_HOLDER, SERVER, require

SILENCE, ARRIVAL = 60.0, 900.0
SECONDS = click.FloatRange(1, 1e6)


@click.command("run")
@click.argument("path", metavar="DIR", type=options.PATH)
@click.option(
    "--predict", is_flag=True, help="Score rows with the trained model. All roles pass it."
)
@click.option("--data", type=options.PATH, metavar="FILE", help="A party's file. [as in role.toml]")
@click.option(
    "--out",
    type=options.PATH,
    metavar="FILE",
    help=f"The label party's scores. [DIR/{PREDICTIONS}]",
)
@click.option(
    "--timeout",
    type=SECONDS,
    metavar="SECONDS",
    help=f"The silence accepted from a peer. [{SILENCE:g}]",
)
@click.option(
    "--wait",
    type=SECONDS,
    metavar="SECONDS",
    help=f"For the others to start. [--timeout, or {ARRIVAL:g}]",
)
@click.option("--listen", metavar="HOST:PORT", help="The server's own address. [the federation's]")
@click.option("--check", is_flag=True, help="Only show the roles, the settings and the ledger.")
@options.dask
@options.as_json
def command(
    path: Path,
    predict: bool,
    data: Path | None,
    out: Path | None,
    timeout: float | None,
    wait: float | None,
    listen: str | None,
    check: bool,
    as_json: bool,
) -> None:
    """Run the role whose folder is DIR. After a break, run it again to resume."""
    folder = open_folder(path)
    name = folder.role.name
    require(name == SERVER or not listen, "only the server listens", "leave out --listen")
    require(
        not (data and name in (SERVER, KEY_HOLDER)), f"the {name} holds no data", "leave out --data"
    )
    require(predict or not out, "--out is for predictions", "add --predict, or leave it out")
    if check:
        show_federation(folder.federation)
        return
    patience = Patience(timeout or SILENCE, wait or timeout or ARRIVAL)
    with progress() as report:
        member = Member(folder, listen or folder.federation.address, patience, report, data)
        result = member.predict(out) if predict else member.train()
    show_summary(result, as_json)
