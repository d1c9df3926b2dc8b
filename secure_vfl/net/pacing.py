"""The speed of the listener's link, through which everything passes, and a link of that speed."""

import asyncio
from typing import Annotated, Any, Self

from secure_vfl.options import Option, Options, Range


class LinkSpeed(Options, frozen=True, kw_only=True):
    mbps: Annotated[
        float,
        Option(
            "The link of the role that listens, in Mbit/s each way.",
            "X",
            within=Range(0.001, 10**6),
            common=True,
        ),
    ] = 1000
    latency_ms: Annotated[
        float,
        Option("A round trip on it, in milliseconds.", "X", within=Range(0, 100_000), common=True),
    ] = 0.5

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self | None:
        """None if they name no link."""
        given = cls.given({name: options.pop(name, None) for name in cls.declared()})
        return cls.parse(given) if given else None

    def __str__(self) -> str:
        return f"{self.mbps:g} Mbit/s and {self.latency_ms:g} ms"

    def sending(self, size: float) -> float:
        """The seconds that so many bytes take to leave."""
        return 8e-6 * size / self.mbps

    @property
    def one_way(self) -> float:
        """The seconds that each then takes to arrive."""
        return self.latency_ms / 2000


LAN, WAN = LinkSpeed(), LinkSpeed(mbps=100, latency_ms=50)


class Lane:
    """One direction of that link. The messages of all peers queue for it."""

    def __init__(self, speed: LinkSpeed) -> None:
        self.speed, self._free_at = speed, 0.0

    def arrival(self, size: int) -> float:
        """By the event loop's clock, of a message that is sent now."""
        start = max(self._free_at, asyncio.get_running_loop().time())
        self._free_at = start + self.speed.sending(size)
        return self._free_at + self.speed.one_way
