"""Runs every role in this process. They share nothing but serialised messages."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from secure_vfl.crypto.signatures import trial_credentials
from secure_vfl.net.links import Link, linked_pair
from secure_vfl.net.meter import Meter
from secure_vfl.runtime.context import UNOBSERVED, Observers, RoleFunction, context_for
from secure_vfl.runtime.views import Declaration
from secure_vfl.settings import AnyJob

S = TypeVar("S")
P = TypeVar("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[S, P]):
    job: AnyJob
    result: S
    """The listener's."""
    parties: dict[str, P]
    meter: Meter


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def run_blocking(main: Coroutine[Any, Any, T]) -> T:
    """Raises the first role's failure, which cancelled the others."""
    try:
        if not _in_a_loop():
            return asyncio.run(main)
        with ThreadPoolExecutor(1) as thread:  # As in a notebook.
            return thread.submit(asyncio.run, main).result()
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
    raise first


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
        async with asyncio.TaskGroup() as group:
            tasks = {name: group.create_task(roles[name](own)) for name, own in contexts.items()}
        parties = {name: tasks[name].result() for name in roles if name in roster.parties}
        return Outcome(
            job, tasks[roster.listener].result(), parties, contexts[roster.listener].meter
        )

    return run_blocking(main())
