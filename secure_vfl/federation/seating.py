"""Seats a role at its links, whether they are queues or sockets."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from secure_vfl.crypto.signatures import Credentials
from secure_vfl.net.channel import Channel, Delivery
from secure_vfl.net.links import Link
from secure_vfl.net.meter import Meter
from secure_vfl.protocols import keys
from secure_vfl.protocols.roles import Role, Seat
from secure_vfl.protocols.views import Declaration, Who, receivable, schemes_for
from secure_vfl.settings import KEY_HOLDER, SERVER, AnyJob

T = TypeVar("T")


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


async def play(seat: Seat, role: Callable[[Any], Awaitable[T]]) -> T:
    """Every job starts with its keys."""
    setups: dict[str, Callable[[Seat], Awaitable[Role]]]
    setups = {SERVER: keys.server, KEY_HOLDER: keys.key_holder}
    return await role(await setups.get(seat.name, keys.party)(seat))
