"""`secure-vfl serve`."""

import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.terminal import complain
from secure_vfl.errors import SettingsError, require
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member import Member, open_role
from secure_vfl.net.connecting import Timeouts
from secure_vfl.service.label_party import LabelParty
from secure_vfl.service.running import TIMEOUT, Running, side_for
from secure_vfl.tables.options import FILE, WRITING, Reading

HTTP = "127.0.0.1:8450"


def _log(text: str) -> None:
    complain(datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), text)


def _http(side: LabelParty, *endpoint: Any) -> Callable[[], Coroutine[Any, Any, None]]:
    try:
        from secure_vfl.service.http import Endpoint, Http
    except ModuleNotFoundError as error:
        cause = f"HTTP needs {error.name}, which is not installed"
        raise SettingsError(cause, "install secure-vfl with the extra [serve]") from None
    http = Http(side, Endpoint(*endpoint))
    _log(f"listening on {http.url}: POST /score, and see /docs")
    return http.run


@click.command("serve")
@click.argument("path", metavar="DIR", type=flags.PATH)
@click.option("--data", type=flags.PATH, metavar="FILE", help="A partner's rows. [as in role.toml]")
@click.option(
    "--max-queries", type=int, metavar="N", help="At a partner: the people asked about in a day."
)
@click.option("--http", metavar="HOST:PORT", help=f"At the label party, for requests. [{HTTP}]")
@click.option("--token-file", type=flags.PATH, metavar="FILE", help="Holds the bearer token.")
@click.option("--tls-cert", type=flags.PATH, metavar="FILE", help="For HTTPS, in PEM.")
@click.option("--tls-key", type=flags.PATH, metavar="FILE", help="That certificate's key.")
@click.option(
    "--timeout",
    type=click.FloatRange(0.01, 1e6),
    default=TIMEOUT,
    metavar="SECONDS",
    help=f"For the partners to answer a request. [{TIMEOUT:g}]",
)
@click.option(
    "--address",
    "--listen",
    metavar="HOST:PORT",
    help="Where the label party listens for its partners, and they dial. [the federation's]",
)
@options.reading("threshold")
@options.points
@options.score_unmatched
@flags.flags(Reading.declared(WRITING, FILE))
@options.dask
def command(
    path: Path,
    data: Path | None,
    max_queries: int | None,
    http: str | None,
    token_file: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    timeout: float,
    address: str | None,
    threshold: float | None,
    points: list[float] | None,
    score_unmatched: bool,
    **rest: Any,
) -> None:
    """Score people on request, and tell no partner who. Every party runs it on its own DIR."""
    folder, conventions = open_role(path, training=False), flags.take_reading(rest).conventions
    address, timeouts = address or folder.federation.address, Timeouts(timeout, 0)
    member = Member(folder, address, timeouts, lambda _: None, data, conventions)
    require(
        member.has_label or not (http or token_file or tls_cert or tls_key),
        "only the label party takes requests",
        "leave out --http, and its token and TLS",
    )
    side = side_for(member, Asked(threshold, score_unmatched, points=points), max_queries, _log)
    tasks = [side.run]
    if isinstance(side, LabelParty):
        tasks.append(_http(side, http or HTTP, token_file, tls_cert, tls_key))
    others = ", ".join(folder.federation.roster.peers(member.name))
    _log(f"waiting for {others}, at {address}")
    with Running(*tasks) as running, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        running.wait()
    _log("stopped")
