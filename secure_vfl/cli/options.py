"""The flags that several commands share."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import click

from secure_vfl import workers
from secure_vfl.agreed.settings import OF_THE_LABEL, Settings
from secure_vfl.cli.flags import REQUIRED, F, Rare, flag, flags, take, take_reading
from secure_vfl.errors import require
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.net.addresses import DEFAULT_ADDRESS
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.tables.options import Reading


def _pairs(_: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    values = {}
    for pair in pairs:
        name, _equals, value = pair.partition("=")
        typed = option.opts[0]
        require(bool(name and value), f"{typed} {pair} is not {option.metavar}", "add the =")
        require(name not in values, f"{typed} names {name!r} twice", "give each its own name")
        values[name] = value
    return values


def _party_files(
    ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Path]:
    # A shell leaves a tilde after = alone.
    return {name: Path(file).expanduser() for name, file in _pairs(ctx, option, pairs).items()}


def _use_dask(_: click.Context, __: click.Parameter, address: str | None) -> None:
    if address:
        os.environ[workers.DASK] = address
        workers.worker_count()  # Refuses a scheduler that does not answer.


def party_files(required: bool = True) -> Callable[[F], F]:
    return click.option(
        "--party",
        "files",
        multiple=True,
        required=required,
        metavar="NAME=FILE",
        callback=_party_files,
        help="A party and its CSV, TSV, Excel or Parquet data. Give two or more.",
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
operators = click.option(
    "--operator",
    "operators",
    cls=Rare,
    multiple=True,
    metavar="ROLE=ORGANISATION",
    callback=_pairs,
    help="Who runs a role, as in server=bank. [each its own]",
)
dask = click.option(
    "--dask",
    cls=Rare,
    metavar="ADDRESS",
    expose_value=False,
    callback=_use_dask,
    help="Compute on your own Dask cluster, through its scheduler.",
)
link = flags(
    LinkSpeed.declared(),
    mbps={
        "help": "Slow the messages to a link of so many Mbit/s each way, and measure on it.",
        "cls": Rare,
    },
    latency_ms={"help": "Delay them too, by so many milliseconds for a round trip.", "cls": Rare},
)
score_unmatched = click.option(
    "--score-unmatched",
    is_flag=True,
    help="Score rows that a partner lacks by the label party's own columns, marked as such.",
)
explain = click.option(
    "--explain", is_flag=True, help="Add what pushed each score most: own columns, and partners."
)
address = click.option(
    "--address",
    default=DEFAULT_ADDRESS,
    metavar="HOST:PORT",
    help=f"Of the label party, or of any server. [{DEFAULT_ADDRESS}]",
)


def setting(name: str, **changes: Any) -> Callable[[F], F]:
    return flag(Settings.declared()[name], **changes)


points = setting("points", help="Give scores in points too. [as in training]")


def reading(name: str, **changes: Any) -> Callable[[F], F]:
    return flag(Reading.declared()[name], **changes)


def settings(without: Collection[str] = (), **changes: dict[str, Any]) -> Callable[[F], F]:
    """The common ones first. Those that the label's file sets are for `federate` to add."""
    declared = sorted(Settings.declared().items(), key=lambda pair: not pair[1].option.common)
    hidden = *without, *Settings.declared(OF_THE_LABEL)
    return flags(dict(declared), hidden, **{"model": REQUIRED} | changes)


def training_files(without: Collection[str] = ()) -> Callable[[F], F]:
    return flags(Reading.declared(), without, id=REQUIRED, label=REQUIRED)


def reading_and_settings(
    values: dict[str, Any], files: Mapping[str, Path], operators: Mapping[str, str]
) -> tuple[Reading, Settings]:
    return take_reading(values, files), settings_from(take(values, Settings), {*files, *operators})
