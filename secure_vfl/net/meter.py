"""Counts cost at the listener, through which every message passes."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from secure_vfl.net.channel import Delivery
from secure_vfl.net.messages import Encrypted


@dataclass
class Tally:
    bytes: int = 0
    ciphertexts: int = 0
    seconds: float = 0.0


class Route(NamedTuple):
    phase: str
    link: str


class Meter:
    """A message is charged the wall time since the one before it, so the parts add up."""

    def __init__(self, progress: Callable[[str], None] | None = None) -> None:
        self._progress = progress
        self.phase, self._clock = "setup", time.perf_counter()
        self._tallies: defaultdict[Route, Tally] = defaultdict(Tally)

    def enter(self, phase: str, doing: str) -> None:
        self.phase = phase
        self.report(doing)

    def report(self, doing: str) -> None:
        self.note(f"{self.phase}: {doing}")

    def note(self, text: str) -> None:
        if self._progress:
            self._progress(text)

    def count(self, delivery: Delivery) -> None:
        tally = self._tallies[Route(self.phase, f"{delivery.sender} -> {delivery.receiver}")]
        before, self._clock = self._clock, time.perf_counter()
        tally.seconds += self._clock - before
        tally.bytes += delivery.size
        if isinstance(delivery.message, Encrypted):
            tally.ciphertexts += delivery.message.ciphertexts

    def totals(self, unit: str) -> dict[str, Any]:
        """One of `Tally`'s fields: its `total`, `by_phase` and `by_link`."""
        by_phase: dict[str, float] = defaultdict(int)
        by_link: dict[str, float] = defaultdict(int)
        for route, tally in self._tallies.items():
            by_phase[route.phase] += getattr(tally, unit)
            by_link[route.link] += getattr(tally, unit)
        return {"total": sum(by_link.values()), "by_phase": {**by_phase}, "by_link": {**by_link}}

    def cost(self) -> dict[str, dict[str, Any]]:
        return {unit: self.totals(unit) for unit in ("bytes", "ciphertexts", "seconds")}
