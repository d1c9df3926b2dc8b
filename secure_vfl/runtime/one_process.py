"""Runs every role in this process. They share nothing but serialised messages."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from secure_vfl.agreed.job import AnyJob
from secure_vfl.crypto.signatures import trial_credentials
from secure_vfl.errors import ProtocolError
from secure_vfl.net.links import Link, linked_pair
from secure_vfl.net.meter import Meter
from secure_vfl.runtime.context import UNOBSERVED, Observers, RoleFunction, context_for
from secure_vfl.runtime.loops import run_blocking
from secure_vfl.runtime.views import Declaration

S = TypeVar("S")
P = TypeVar("P")
LOOK_EVERY, IDLE_LOOKS = 0.5, 6  # seconds, and looks in a row


@dataclass(frozen=True)
class Outcome(Generic[S, P]):
    job: AnyJob
    result: S
    """The listener's."""
    parties: dict[str, P]
    meter: Meter


class _Threads(ThreadPoolExecutor):
    """Those in which the roles compute."""

    def __init__(self) -> None:
        super().__init__()
        self.running: set[Future[Any]] = set()

    def submit(self, function: Any, /, *arguments: Any, **named: Any) -> Future[Any]:
        self.running.add(future := super().submit(function, *arguments, **named))
        future.add_done_callback(self.running.discard)
        return future


async def _finish(roles: Collection[asyncio.Task[Any]], threads: _Threads, meter: Meter) -> None:
    """Steps that do not match, as in a new trainer, would leave the roles waiting for ever."""
    idle, sent = 0, 0
    while (await asyncio.wait(roles, timeout=LOOK_EVERY))[1]:
        before, sent = sent, meter.totals("bytes")["total"]
        if (idle := 0 if threads.running or sent > before else idle + 1) > IDLE_LOOKS:
            waiting = ", ".join(role.get_name() for role in roles if not role.done())
            remedy = "make the roles' steps match, and do slow work in asyncio.to_thread"
            raise ProtocolError(f"{waiting} would wait for ever", remedy)


def run_roles(
    job: AnyJob,
    declarations: Sequence[Declaration],
    roles: Mapping[str, RoleFunction],
    observers: Observers = UNOBSERVED,
) -> Outcome[Any, Any]:
    roster = job.roster

    async def main() -> Outcome[Any, Any]:
        links: dict[str, dict[str, Link]] = {name: {} for name in roster.roles}
        for name in roster.peers(roster.listener):
            links[roster.listener][name], links[name][roster.listener] = linked_pair()
        contexts = {
            name: context_for(job, declarations, name, links[name], own, observers)
            for name, own in trial_credentials(roster.roles).items()
        }
        asyncio.get_running_loop().set_default_executor(threads := _Threads())
        meter = contexts[roster.listener].meter
        async with asyncio.TaskGroup() as group:
            tasks = {x: group.create_task(roles[x](own), name=x) for x, own in contexts.items()}
            await _finish(tasks.values(), threads, meter)
        parties = {name: tasks[name].result() for name in roles if name in roster.parties}
        return Outcome(job, tasks[roster.listener].result(), parties, meter)

    return run_blocking(main())
