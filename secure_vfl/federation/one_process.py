"""Runs every role in this process. They share nothing but serialised messages."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from secure_vfl.arrays import Floats
from secure_vfl.net.channel import Channel, Delivery
from secure_vfl.net.links import linked_pair
from secure_vfl.net.meter import Meter
from secure_vfl.parties.model_part import ModelPart
from secure_vfl.parties.table import Table
from secure_vfl.protocols import keys, scoring, training
from secure_vfl.protocols.roles import KeyHolder, Party, Seat, Server
from secure_vfl.protocols.training import Share, Trained
from secure_vfl.protocols.views import Declaration, Who, receivable
from secure_vfl.settings import KEY_HOLDER, SERVER, Job

S, P, T = TypeVar("S"), TypeVar("P"), TypeVar("T")


class Observers(NamedTuple):
    progress: Callable[[str], None] | None = None
    record: Callable[[Delivery], None] | None = None


UNOBSERVED = Observers()


@dataclass(frozen=True)
class Outcome(Generic[S, P]):
    job: Job
    server: S
    parties: dict[str, P]
    meter: Meter


def run_blocking(main: Coroutine[Any, Any, T]) -> T:
    """Raises the first role's failure, which cancelled the others."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        run = asyncio.run
    else:  # As in a notebook.

        def run(main: Coroutine[Any, Any, T]) -> T:  # type: ignore[misc]
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(asyncio.run, main).result()

    try:
        return run(main)
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
    raise first


def _seats(job: Job, declarations: Sequence[Declaration], observers: Observers) -> dict[str, Seat]:
    meter = Meter(observers.progress)

    def watch(delivery: Delivery) -> None:
        meter.count(delivery)
        if observers.record:
            observers.record(delivery)

    seats, hub = {}, {}
    for name in (KEY_HOLDER, *job.roster.parties):
        near, far = linked_pair()
        hub[name] = Channel(near, SERVER, name, receivable(declarations, Who.SERVER), watch)
        channel = Channel(far, name, SERVER, receivable(declarations, Who.of(name, job.roster)))
        seats[name] = Seat(job, name, {SERVER: channel}, Meter())
    return {**seats, SERVER: Seat(job, SERVER, hub, meter)}


def run_roles(
    job: Job,
    declarations: Sequence[Declaration],
    server: Callable[[Server], Awaitable[S]],
    key_holder: Callable[[KeyHolder], Awaitable[None]],
    parties: Mapping[str, Callable[[Party], Awaitable[P]]],
    observers: Observers = UNOBSERVED,
) -> Outcome[S, P]:
    async def play(setup: Awaitable[Any], role: Callable[[Any], Awaitable[T]]) -> T:
        return await role(await setup)

    async def main() -> Outcome[S, P]:
        seats = _seats(job, declarations, observers)
        async with asyncio.TaskGroup() as group:
            served = group.create_task(play(keys.server(seats[SERVER]), server))
            group.create_task(play(keys.key_holder(seats[KEY_HOLDER]), key_holder))
            tasks = {
                name: group.create_task(play(keys.party(seats[name]), party))
                for name, party in parties.items()
            }
        results = {name: task.result() for name, task in tasks.items()}
        return Outcome(job, served.result(), results, seats[SERVER].meter)

    return run_blocking(main())


def train(
    job: Job, tables: Mapping[str, Table], id_column: str, observers: Observers = UNOBSERVED
) -> Outcome[Trained, Share]:
    """The tables hold the same people in the same order."""
    parties = {
        name: partial(training.party, table=table, id_column=id_column)
        for name, table in tables.items()
    }
    declarations = training.declarations(job.settings)
    return run_roles(job, declarations, training.server, training.key_holder, parties, observers)


def predict(
    parts: Mapping[str, ModelPart], tables: Mapping[str, Table], observers: Observers = UNOBSERVED
) -> Outcome[int, Floats | None]:
    job = next(iter(parts.values())).job
    parties = {name: partial(scoring.party, part=parts[name], table=tables[name]) for name in parts}
    return run_roles(
        job, scoring.DECLARATIONS, scoring.server, scoring.key_holder, parties, observers
    )


def scores(run: Outcome[int, Floats | None]) -> Floats:
    """What the label party learned from `predict`."""
    return next(own for own in run.parties.values() if own is not None)
