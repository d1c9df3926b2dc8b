"""Seats a role at its links, whether they are queues or sockets."""

from collections.abc import Callable, Mapping, Sequence

from secure_vfl.crypto.signatures import Credentials
from secure_vfl.net.channel import Channel, Delivery
from secure_vfl.net.links import Link
from secure_vfl.net.meter import Meter
from secure_vfl.protocols.roles import Seat
from secure_vfl.protocols.views import Declaration, Who, receivable, schemes_for
from secure_vfl.settings import AnyJob


def seat_for(
    job: AnyJob,
    declarations: Sequence[Declaration],
    name: str,
    links: Mapping[str, Link],
    credentials: Credentials,
    progress: Callable[[str], None] | None = None,
    record: Callable[[Delivery], None] | None = None,
) -> Seat:
    meter, declared = Meter(progress), receivable(declarations, Who.of(name, job.roster))

    def watch(delivery: Delivery) -> None:
        meter.count(delivery)
        if record:
            record(delivery)

    channels = {peer: Channel(link, name, peer, declared, watch) for peer, link in links.items()}
    return Seat(job, name, channels, [*schemes_for(job, declarations).values()], credentials, meter)
