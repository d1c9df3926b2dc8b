"""Whether a partner can tell who is scored: from a file, and in a service."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.crypto import oprf
from secure_vfl.crypto.blinding import points_of
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.lab.audit.findings import CHANCE, Finding, auc
from secure_vfl.lab.audit.recording import Recording, View
from secure_vfl.net.channel import Delivery
from secure_vfl.protocols import skeleton
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.sealed import lookup, serving, workflow
from secure_vfl.protocols.sealed.roles import Party, after_keys
from secure_vfl.protocols.workflow import Predictions
from secure_vfl.runtime.context import Observers
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import TEXT, Flags
from secure_vfl.tables.table import Table

MOST_PEOPLE = 400
FILE, SERVICE = "if a file were then scored between programs", "if the model then served"
ALIGNED = "if the scored rows were aligned first, as a mediated protocol does"


@dataclass
class _Seen:
    """By the first partner."""

    view: View = field(default_factory=View)
    messages: list[tuple[str, int]] = field(default_factory=list)
    named: Sequence[int] = ()
    """The rows that its role ended with, if any."""
    run: str = ""


async def _aligned(me: Party, given: tuple[ModelPart, Table]) -> Any:
    """Its own steps, but for the alignment that training has."""
    return await skeleton.predict(workflow.Steps(me), *given)


async def _served(me: Party, given: tuple[ModelPart, Table]) -> Any:
    part, table = given
    if not me.has_label:
        await serving.partner(me, part, table, DataFlags.of([]))
        await me.onward[0].receive(serving.Query)
        return Predictions(me.run, 0)
    asking = serving.Asking.about(await serving.label_party(me, part), table.ids)
    for channel in me.onward:
        await channel.send(asking.query(channel.peer))
    return None


def _recorded(job: Job, role: Any, inputs: Mapping[str, tuple[ModelPart, Table]]) -> _Seen:
    seen, views = _Seen(), defaultdict[str, View](View)

    def deliver(delivery: Delivery) -> None:
        if delivery.receiver == job.first_partner:
            seen.messages.append((type(delivery.message).__name__, delivery.size))
            views[delivery.receiver].deliveries.append(delivery)

    program = workflow_for(job)
    declared = [*program.prediction_view(job), serving.DECLARATION]
    declared += program.training_view(job, False, False) if role is _aligned else []
    observers = Observers(None, deliver, lambda event: views[event.role].keep(event))
    run = run_roles(job, declared, after_keys(role, lambda _: True, inputs), observers)
    ended = run.parties[job.first_partner]
    named = [] if ended.rows is None else ended.rows.tolist()
    return replace(seen, view=views[job.first_partner], named=named, run=ended.run)


def _guessed(seen: _Seen, table: Table) -> Flags:
    """Those that its role was told, or whose code or blinded ID it can find in what it was sent."""
    guess = np.isin(np.arange(len(table)), seen.named)
    for sent, own, owners in seen.view.held.get("codes", ()):
        guess[owners[(sent == own).all(1)]] = True
    sent = {x for query in seen.view.received(serving.Query) for x in points_of(query.points)}
    if sent:
        own = points_of(oprf.Question(lookup.digests_of(seen.run, table.ids)).points)
        guess |= np.array([point in sent for point in own])
    return guess


def _findings(seen: Recording, role: Any, scenario: str) -> Iterator[Finding]:
    """The label party asks about half of the partners' people, and then about as many strangers."""
    job, count = seen.job.unencrypted(align="private"), min(MOST_PEOPLE, len(seen.labels))
    people = np.array([f"person {k}" for k in range(2 * count)], TEXT)
    asked, holder = np.arange(count) % 2 == 0, job.roster.label_party
    inputs = {
        name: (
            structs.replace(own.part, job=job),
            replace(seen.tables[name].take(np.arange(count)), ids=people[:count], people=None),
        )
        for name, own in seen.run.parties.items()
    }
    part, table = inputs[holder][0], inputs[holder][1].take(np.flatnonzero(asked))
    first, second = (
        _recorded(job, role, inputs | {holder: (part, replace(table, ids=ids))})
        for ids in (table.ids, people[count:][asked])
    )
    found = partial(Finding, job.first_partner, metric="asked_found", baseline=CHANCE)
    guess = _guessed(first, inputs[job.first_partner][1])
    yield found(
        "which of its people are scored",
        value=auc(asked.astype(float), guess.astype(float)),
        scenario=scenario,
    )
    differ = first.messages != second.messages or first.named != second.named
    yield found("whether it knows them at all", value=1.0 if differ else CHANCE, scenario=scenario)


def asked_found(seen: Recording) -> Iterator[Finding]:
    if seen.job.first_partner in seen.partners:
        yield from _findings(seen, workflow.party_predicts, FILE)
        yield from _findings(seen, _served, SERVICE)
        yield from _findings(seen, _aligned, ALIGNED)
