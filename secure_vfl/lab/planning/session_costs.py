"""Times what a session on shares does, on this machine, from small samples."""

import math
import time
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

import numpy as np

from secure_vfl import mpc
from secure_vfl.crypto.products.contract import Shape
from secure_vfl.crypto.registry import PLAIN, SCHEMES, products_of
from secure_vfl.lab.planning.timing import LONG_ENOUGH, best_time
from secure_vfl.mpc.products import ProductWork
from secure_vfl.protocols.sealed.tallies import BINS

SAMPLED_IDS, SAMPLED_ROWS, TALLIED_ROWS = 20_000, 4096, 2048


class TimedProducts:
    """A throw-away key, which gives sizes at once and times when they are asked for."""

    def __init__(self, name: str, key_bits: int) -> None:
        start = time.perf_counter()
        self._secret = products_of(SCHEMES[name](key_bits)).generate()
        self.key, self.setup_seconds = self._secret.public, time.perf_counter() - start
        self._times: dict[Shape, tuple[float, float]] = {}

    def _timed(self, shape: Shape) -> tuple[float, float]:
        """To encrypt and load, and to multiply and decrypt."""
        if shape not in self._times:
            rng, secret, key = np.random.default_rng(0), self._secret, self.key
            words = rng.integers(1 << 64, size=shape[:2], dtype=np.uint64)
            multipliers = rng.integers(1 << shape.bits - 1, size=shape[1:3], dtype=np.uint64)
            held: list[Any] = []
            once = best_time(lambda: held.append(key.load(secret.encrypt(words, shape), shape)))
            product = partial(key.multiply, held[0], multipliers.view(np.int64), shape)
            self._times[shape] = once, best_time(lambda: secret.decrypt(product()[0], shape))
        return self._times[shape]

    def seconds(self, work: ProductWork) -> float:
        """The sample's longest side doubles until it takes long enough to scale from."""
        whole, shapes = work.shape, [work.shape]
        while math.prod(sides := list(shapes[-1][:3])) > 16:
            sides[int(np.argmax(sides))] = -(-max(sides) // 2)
            shapes.append(Shape(sides[0], sides[1], sides[2], whole.bits, whole.uses))
        sample = next((x for x in shapes[::-2] if sum(self._timed(x)) > 2 * LONG_ENOUGH), whole)
        once, each = self._timed(sample)
        if work.is_use:
            return each * math.prod(whole[:3]) / math.prod(sample[:3])
        return once * self.key.traffic(whole)[0].length / self.key.traffic(sample)[0].length


timed_products = cache(TimedProducts)


@cache
def _transfers() -> tuple[float, float]:
    """For one pair's base transfers, and for each byte that a sigmoid's transfers send."""

    async def timed(session: mpc.Session, step: Awaitable[object]) -> tuple[float, int]:
        start, before = time.perf_counter(), session.post.meter.totals("bytes")["total"]
        await step
        return time.perf_counter() - start, session.post.meter.totals("bytes")["total"] - before

    async def program(session: mpc.Session, _: None) -> list[tuple[float, int]]:
        z = await session.input(mpc.Input("a", (SAMPLED_ROWS,), 1000, 20), np.zeros(SAMPLED_ROWS))
        connecting = await timed(session, session.between("a", "c").connect())
        return [connecting, *[await timed(session, session.curve(z, mpc.SIGMOID)) for _ in "123"]]

    (connecting, _), *curves = mpc.run(program, dict.fromkeys("abc")).results["a"]
    return connecting, min(seconds / sent for seconds, sent in curves)


@cache
def _tallied_leaf() -> float:
    """Beside the transfers, which are counted apart."""

    async def program(session: mpc.Session, _: None) -> float:
        ones = await session.input(mpc.Input("a", (TALLIED_ROWS, 2), 1), np.ones((TALLIED_ROWS, 2)))
        start, before = time.perf_counter(), session.post.meter.totals("bytes")["total"]
        await session.tally(ones[:, 0], BINS, ones, np.zeros(TALLIED_ROWS, np.int64), 1)
        sent = session.post.meter.totals("bytes")["total"] - before
        return float(time.perf_counter() - start - sent * transferred)

    transferred = _transfers()[1]
    return max(0, float(mpc.run(program, dict.fromkeys("ab")).results["a"])) / (TALLIED_ROWS * BINS)


@cache
def _intersection(parties: int, count: int) -> float:
    names, ids = [*map(str, range(parties))], [*map(str, range(count))]

    async def program(session: mpc.Session, _: None) -> None:
        await session.intersect(ids, dict.fromkeys(names, count), "the common IDs")

    return best_time(partial(mpc.run, program, dict.fromkeys(names), PLAIN))


def _for_each_id(parties: int) -> float:
    return max(0, _intersection(parties, SAMPLED_IDS) - _intersection(parties, 1)) / SAMPLED_IDS


UNITS: dict[str, Callable[[], float]] = {
    "connected pair": lambda: _transfers()[0],
    "transferred": lambda: _transfers()[1],
    "tallied leaf": _tallied_leaf,
    "intersected ID": lambda: _for_each_id(2) / 2,
    "stored ID": lambda: max(0, _for_each_id(3) - _for_each_id(2)),
}
"""The seconds for one of each kind of work that a count notes."""
