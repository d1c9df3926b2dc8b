"""Runs roles side by side in one event loop, and notices if they wait for each other for ever."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from secure_vfl.errors import ProtocolError
from secure_vfl.net.links import QueueLink, linked_pair
from secure_vfl.net.meter import Meter
from secure_vfl.net.pacing import Lane, LinkSpeed

LOOK_EVERY, IDLE_LOOKS = 0.5, 6  # seconds, and looks in a row


def star(
    listener: str, others: Iterable[str], speed: LinkSpeed | None = None
) -> dict[str, dict[str, QueueLink]]:
    """Each role's links, by peer."""
    links: dict[str, dict[str, QueueLink]] = {listener: {}}
    lanes = (Lane(speed), Lane(speed)) if speed else ()
    for name in others:
        links[listener][name], back = linked_pair(*lanes)
        links[name] = {listener: back}
    return links


class _Threads(ThreadPoolExecutor):
    """Those in which the roles compute."""

    def __init__(self) -> None:
        super().__init__()
        self.running: set[Future[Any]] = set()

    def submit(self, function: Any, /, *arguments: Any, **named: Any) -> Future[Any]:
        self.running.add(future := super().submit(function, *arguments, **named))
        future.add_done_callback(self.running.discard)
        return future


async def _finish(
    roles: Collection[asyncio.Task[Any]], is_busy: Callable[[], bool], meter: Meter
) -> None:
    """Steps that do not match, as in a new trainer, would leave the roles waiting for ever."""
    idle, sent = 0, 0
    while (await asyncio.wait(roles, timeout=LOOK_EVERY))[1]:
        before, sent = sent, meter.totals("bytes")["total"]
        if (idle := 0 if is_busy() or sent > before else idle + 1) > IDLE_LOOKS:
            waiting = ", ".join(role.get_name() for role in roles if not role.done())
            remedy = "make the roles' steps match, and do slow work in asyncio.to_thread"
            raise ProtocolError(f"{waiting} would wait for ever", remedy)


async def play_all(
    roles: Mapping[str, Coroutine[Any, Any, Any]], meter: Meter, links: Collection[QueueLink] = ()
) -> dict[str, Any]:
    """What each ends with. The meter and the links are the listener's."""
    asyncio.get_running_loop().set_default_executor(threads := _Threads())

    def is_busy() -> bool:
        return bool(threads.running) or any(link.is_busy for link in links)

    async with asyncio.TaskGroup() as group:
        tasks = {name: group.create_task(role, name=name) for name, role in roles.items()}
        await _finish(tasks.values(), is_busy, meter)
    return {name: task.result() for name, task in tasks.items()}
