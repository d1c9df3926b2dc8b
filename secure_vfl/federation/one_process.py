"""Runs every role in this process. They share nothing but serialised messages."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import to_builtins

from secure_vfl.arrays import Floats
from secure_vfl.crypto.signatures import trial_credentials
from secure_vfl.federation.seating import play, seat_for
from secure_vfl.net.channel import Delivery
from secure_vfl.net.links import linked_pair
from secure_vfl.net.meter import Meter
from secure_vfl.parties.model_part import ModelPart
from secure_vfl.parties.table import Table
from secure_vfl.protocols import scoring, training
from secure_vfl.protocols.roles import KeyHolder, Party, Seat, Server
from secure_vfl.protocols.scoring import Scored
from secure_vfl.protocols.training import Share, Trained
from secure_vfl.protocols.views import Declaration
from secure_vfl.protocols.witness import Witness
from secure_vfl.settings import KEY_HOLDER, SERVER, AnyJob, Job, Settings

S = TypeVar("S")
P = TypeVar("P")
T = TypeVar("T")


class Observers(NamedTuple):
    progress: Callable[[str], None] | None = None
    record: Callable[[Delivery], None] | None = None
    witness: Witness | None = None


UNOBSERVED = Observers()


@dataclass(frozen=True)
class Outcome(Generic[S, P]):
    job: AnyJob
    server: S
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


def _seats(
    job: AnyJob, declarations: Sequence[Declaration], observers: Observers
) -> dict[str, Seat]:
    pairs = {name: linked_pair() for name in job.roster.roles if name != SERVER}
    links = {name: {SERVER: far} for name, (_, far) in pairs.items()}
    links[SERVER] = {name: near for name, (near, _) in pairs.items()}
    seats = {}
    for name, own in trial_credentials(job.roster.roles).items():
        watchers = observers[:2] if name == SERVER else ()
        seat = seat_for(job, declarations, name, links[name], own, *watchers)
        seats[name] = replace(seat, witness=observers.witness)
    return seats


def run_roles(
    job: AnyJob,
    declarations: Sequence[Declaration],
    server: Callable[[Server], Awaitable[S]],
    key_holder: Callable[[KeyHolder], Awaitable[object]],
    parties: Mapping[str, Callable[[Party], Awaitable[P]]],
    observers: Observers = UNOBSERVED,
) -> Outcome[S, P]:
    async def main() -> Outcome[S, P]:
        seats = _seats(job, declarations, observers)
        async with asyncio.TaskGroup() as group:
            served = group.create_task(play(seats[SERVER], server))
            group.create_task(play(seats[KEY_HOLDER], key_holder))
            tasks = {
                name: group.create_task(play(seats[name], party)) for name, party in parties.items()
            }
        results = {name: task.result() for name, task in tasks.items()}
        return Outcome(job, served.result(), results, seats[SERVER].meter)

    return run_blocking(main())


def train(
    job: Job,
    tables: Mapping[str, Table],
    id_column: str,
    observers: Observers = UNOBSERVED,
    **options: Any,
) -> Outcome[Trained, Share]:
    """Unless the job aligns them, the tables hold the same people in the same order."""
    parties = {
        name: partial(training.party, table=table, id_column=id_column, **options)
        for name, table in tables.items()
    }
    declarations = training.declarations(job)
    return run_roles(job, declarations, training.server, training.key_holder, parties, observers)


def predict(
    parts: Mapping[str, ModelPart],
    tables: Mapping[str, Table],
    observers: Observers = UNOBSERVED,
    score_step: float | None = None,
) -> Outcome[int, Scored]:
    """The tables hold the same people in the same order. The step is the model's, unless given."""
    trained = next(iter(parts.values())).job
    changes = {"align": "local"} | ({} if score_step is None else {"score_step": score_step})
    job = Job(
        settings=Settings.parse(to_builtins(trained.settings) | changes), roster=trained.roster
    )
    parties = {name: partial(scoring.party, part=parts[name], table=tables[name]) for name in parts}
    declarations = scoring.declarations(job)
    return run_roles(job, declarations, scoring.server, scoring.key_holder, parties, observers)


def scores(run: Outcome[int, Scored]) -> Floats:
    """What the label party learned from `predict`."""
    return next(own.scores for own in run.parties.values() if own.scores is not None)
