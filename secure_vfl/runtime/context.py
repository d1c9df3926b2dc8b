"""A role's place in a job: its channels, whether they are queues or sockets, and its meter."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from secure_vfl.agreed.job import AnyJob
from secure_vfl.crypto.scheme import Scheme
from secure_vfl.crypto.signatures import Credentials
from secure_vfl.net.channel import Channel, Delivery
from secure_vfl.net.links import Link
from secure_vfl.net.meter import Meter
from secure_vfl.runtime.transcript import Transcript
from secure_vfl.runtime.views import Declaration, Who, receivable, schemes_for
from secure_vfl.stores.checkpoint import Checkpoint


@dataclass(frozen=True)
class Context:
    """All that a role has before there are keys."""

    job: AnyJob
    name: str
    channels: Mapping[str, Channel]
    schemes: list[Scheme]
    credentials: Credentials
    meter: Meter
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
    """Every message passes the listener, so only it meters them for the observers."""
    progress, record, _ = observers if name == job.roster.listener else UNOBSERVED
    meter, declared = Meter(progress), receivable(declarations, Who.of(name, job))

    def watch(delivery: Delivery) -> None:
        meter.count(delivery)
        if record:
            record(delivery)

    channels = {peer: Channel(link, name, peer, declared, watch) for peer, link in links.items()}
    schemes = [*schemes_for(job, declarations).values()]
    return Context(job, name, channels, schemes, credentials, meter, observers.transcript)
