"""Runs a job's event loop from ordinary code, and stops it at once when that is interrupted."""

import asyncio
import contextlib
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any, TypeVar

from secure_vfl.workers import STOP

T = TypeVar("T")
LOOK_EVERY = 0.1  # seconds. A wait with no limit does not see an interrupt on every system.


def _run(loop: asyncio.AbstractEventLoop, main: asyncio.Task[T]) -> T:
    """Not `asyncio.run`, which after a failure would wait for a thread's arithmetic to end."""
    try:
        return loop.run_until_complete(main)
    finally:
        for pending in (tasks := asyncio.all_tasks(loop)):
            pending.cancel()
        loop.run_until_complete(asyncio.wait({main, *tasks}))
        loop.close()


def run_blocking(main: Coroutine[Any, Any, T]) -> T:
    """Raises the first role's failure, which cancelled the others.

    The loop has a thread of its own, since in a notebook the caller's thread has one already.
    """
    loop, context, stop = asyncio.new_event_loop(), copy_context(), threading.Event()
    context.run(STOP.set, stop)
    task, thread = loop.create_task(main, context=context), ThreadPoolExecutor(1)
    running = thread.submit(_run, loop, task)
    try:
        while not wait([running], LOOK_EVERY).done:
            pass
        return running.result()
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
    finally:
        stop.set()
        with contextlib.suppress(RuntimeError):  # It has closed, unless this is an interrupt.
            loop.call_soon_threadsafe(task.cancel)
        wait([running], 10 * LOOK_EVERY)
        thread.shutdown(wait=False)
    raise first
