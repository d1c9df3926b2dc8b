"""Runs one role of a federation as a program."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from secure_vfl.net.connecting import Site, Timeouts, connected
from secure_vfl.net.handshake import Hello, hello_of
from secure_vfl.net.wire import Wire
from secure_vfl.runtime.context import Context, Observers, RoleFunction, context_for
from secure_vfl.runtime.views import Declaration
from secure_vfl.stores.folders import Federation, Folder
from secure_vfl.stores.names import CHECKPOINT
from secure_vfl.workers.loops import run_blocking


def hello_for(federation: Federation, task: str) -> Hello:
    agreed = msgspec.to_builtins(federation.settings) | msgspec.to_builtins(federation.roster)
    agreed["certificates"] = federation.certified
    agreed["the task (training, --predict or serve)"] = task
    return hello_of(agreed)


def site_of(folder: Folder, task: str) -> Site:
    federation, roster, name = folder.federation, folder.federation.roster, folder.role.name
    peers = {federation.certified[peer]: peer for peer in roster.peers(name)}
    hello, title = hello_for(federation, task), roster.title(roster.listener)
    return Site(name, roster.listener, title, peers, folder.tls, hello, name in roster.parties)


def run_role(
    folder: Folder,
    task: str,
    declarations: Sequence[Declaration],
    role: RoleFunction,
    address: str,
    timeouts: Timeouts,
    report: Callable[[str], None],
    commit: Callable[[], None] = lambda: None,
) -> tuple[Any, Context]:
    """`commit` runs the moment that every role is known to have finished."""

    async def play(wires: dict[str, Wire]) -> tuple[Any, Context]:
        job, name = folder.federation.job, folder.role.name
        context = context_for(job, declarations, name, wires, folder.credentials, Observers(report))
        context.checkpoint.path = folder.path / CHECKPOINT
        return await role(context), context

    return run_blocking(connected(site_of(folder, task), play, address, timeouts, report, commit))
