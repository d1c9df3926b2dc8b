"""A party's service, running in a thread of its own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Self, TypeVar

from secure_vfl.errors import SettingsError, require, require_range
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member import Member
from secure_vfl.jobs.member_scoring import check_asked
from secure_vfl.service.label_party import LabelParty
from secure_vfl.service.partner import Partner
from secure_vfl.service.sides import Side
from secure_vfl.workers.loops import LOOK_EVERY, run_blocking

T = TypeVar("T")
TIMEOUT = 5.0  # seconds


def side_for(member: Member, asked: Asked, cap: int | None, log: Callable[[str], None]) -> Side:
    check_asked(member, asked)
    require_range("max_queries", cap is None or cap >= 0, "of 0 or more")
    if not member.has_label:
        return Partner(member, cap, log)
    require(cap is None, "only a partner caps the queries", "leave out ⟨max_queries⟩")
    require(not member.data, "the label party's rows come in requests", "leave out ⟨data⟩")
    return LabelParty(member, asked, log)


class Running:
    def __init__(self, *tasks: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._ended: Future[None] = Future()
        self._started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
        run = copy_context().run
        threading.Thread(target=run, args=(self._run, tasks), daemon=True).start()
        self._loop, self._stop = self._started.result()

    async def _main(self, tasks: tuple[Callable[[], Coroutine[Any, Any, None]], ...]) -> None:
        self._started.set_result((asyncio.get_running_loop(), stop := asyncio.Event()))
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(task()) for task in tasks]
            await stop.wait()
            for task in running[::-1]:  # The last may need the first until it has ended.
                task.cancel()
                await asyncio.wait([task])

    def _run(self, tasks: tuple[Callable[[], Coroutine[Any, Any, None]], ...]) -> None:
        try:
            self._ended.set_result(run_blocking(self._main(tasks)))
        except BaseException as error:
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            self._ended.set_exception(error)

    def wait(self, seconds: float | None = None) -> None:
        """Until it has stopped, or for so long. It raises whatever has stopped it."""
        while not wait([self._ended], seconds or LOOK_EVERY).done:
            if seconds:
                return
        self._ended.result()

    def call(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """From any other thread."""
        if not self._ended.done():
            future = asyncio.run_coroutine_threadsafe(work(), self._loop)
            either: list[Future[Any]] = [future, self._ended]
            wait(either, return_when="FIRST_COMPLETED")
            if future.done() and not future.cancelled():
                return future.result()
        self.wait()
        raise SettingsError("the service has been closed", "call `serve` again")

    def close(self) -> None:
        with suppress(RuntimeError):  # It has ended already.
            self._loop.call_soon_threadsafe(self._stop.set)
        wait([self._ended])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
