"""A role's place in a job: its channels, whether they are queues or sockets, and its meter."""

from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from secure_vfl.agreed.job import AnyJob
from secure_vfl.crypto.scheme import BaseScheme
from secure_vfl.crypto.signatures import Credentials
from secure_vfl.net.channel import Channel, Delivery
from secure_vfl.net.links import Link
from secure_vfl.net.meter import Meter
from secure_vfl.runtime.ledger import disclosures
from secure_vfl.runtime.transcript import Transcript
from secure_vfl.runtime.views import Declaration, Who, receivable, schemes_for
from secure_vfl.stores.checkpoint import Checkpoint


@dataclass(frozen=True)
class Context:
    """All that a role has before there are keys."""

    job: AnyJob
    name: str
    channels: Mapping[str, Channel]
    schemes: list[BaseScheme]
    credentials: Credentials
    meter: Meter
    leaks: Collection[tuple[str, str]]
    """What the ledger says that each role learns, by name."""
    transcript: Transcript | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)


RoleFunction: TypeAlias = Callable[[Context], Coroutine[Any, Any, Any]]


class Observers(NamedTuple):
    progress: Callable[[str], None] | None = None
    record: Callable[[Delivery], None] | None = None
    transcript: Transcript | None = None


UNOBSERVED = Observers()


def context_for(
    job: AnyJob,
    declarations: Sequence[Declaration],
    name: str,
    links: Mapping[str, Link],
    credentials: Credentials,
    observers: Observers,
) -> Context:
    """Every message passes the listener, so in one process only it tells the observers."""
    progress, record, _ = observers if job.networked or name == job.roster.listener else UNOBSERVED
    meter, declared = Meter(progress), receivable(declarations, Who.of(name, job))

    def watch(delivery: Delivery) -> None:
        meter.count(delivery)
        if record:
            record(delivery)

    channels = {peer: Channel(link, name, peer, declared, watch) for peer, link in links.items()}
    schemes = [*schemes_for(job, declarations).values()]
    leaks = {
        (who, entry["name"]) for entry in disclosures(job, declarations) for who in entry["who"]
    }
    return Context(job, name, channels, schemes, credentials, meter, leaks, observers.transcript)
