"""Times a scheme's operations on this machine, on samples that grow until they say enough."""

import math
import time
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from secure_vfl.coresets.scores import OwnColumns, Score, score_rows, whole
from secure_vfl.crypto.blinding import blind
from secure_vfl.crypto.keyset import KeySet
from secure_vfl.crypto.modular import Modular, random_cells, tdot
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.crypto.scheme import Layout
from secure_vfl.crypto.transfer.base import GROUP_SIZE, GROUPS, SEED_BYTES
from secure_vfl.crypto.transfer.extension import Chooser, Sender
from secure_vfl.crypto.transfer.lookups import Choice, Offer
from secure_vfl.crypto.transfer.pads import Pads
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.runtime.costs import Operation, Work
from secure_vfl.workers import side_by_side, worker_count

VALUE_BITS, MOST_COLUMNS, BUSY_ROWS, WIDE_ROWS = 64, 16, 256, 32
SHARE_BYTES = 12
LONG_ENOUGH = 0.06  # seconds


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _best_time(action: Callable[[], object]) -> float:
    return min(timed(action) for _ in range(2))


class TimedCipher(Cipher):
    """A throw-away key, which gives sizes at once and times when they are asked for."""

    def __init__(self, name: str, key_bits: int) -> None:
        start = time.perf_counter()
        self._trial = KeySet(SCHEMES[name](key_bits), parties=1)
        self._generation = time.perf_counter() - start
        self._times: dict[tuple[object, ...], float] = {}
        self._samples: dict[int, bytes] = {}
        super().__init__(self._trial.server)

    def _sample(self, rows: int) -> bytes:
        if rows not in self._samples:
            self._samples[rows] = self._trial.sent([np.ones((rows, 1), np.int64)], VALUE_BITS)[0]
        return self._samples[rows]

    def _action(
        self, operation: Operation, rows: int, bits: int, columns: int
    ) -> Callable[[], Any]:
        trial, key, layout = self._trial, self._trial.linear, Layout(rows, 1, VALUE_BITS)
        ones, rng = np.ones((rows, 1), np.int64), np.random.default_rng(0)
        if operation == "encrypt":
            return partial(trial.sent, [ones], VALUE_BITS)
        if operation == "encrypt-as-owner":
            return partial(trial.secret.encrypt, ones, VALUE_BITS)
        if operation == "wide":
            depth, widest = min(rows, WIDE_ROWS), key.capacity_bits
            held = trial.secret.encrypt(ones.reshape(depth, -1), widest)
            matrix = rng.integers(1 << bits - 1, size=(depth, columns))
            return partial(key.wide_tdot, matrix, held, bits)
        data = self._sample(rows)
        encrypted = key.load(data, layout)
        if operation == "scale":
            weights = rng.integers(1, 1 << bits, rows) if bits else rng.choice([-1, 1], rows)
            return partial(key.scale_rows, weights, encrypted)
        if operation == "tdot":
            matrix = rng.normal(0, 2.0 ** (bits - 1), (rows, columns)).astype(np.int64)
            return partial(key.tdot, matrix, encrypted)
        if operation == "conceal":
            return partial(key.export, key.tdot(np.eye(rows, dtype=np.int64), encrypted))
        if operation == "flood":
            return partial(key.conceal, encrypted, ones, VALUE_BITS)
        if operation == "decrypt":
            return partial(trial.secret.open, trial.secret.public.load(data, layout))
        if operation == "load":
            return partial(key.load, data, layout)
        return partial(key.add, encrypted, encrypted)

    @cached_property
    def setup_seconds(self) -> float:
        """Making the key, and whatever tables its first use builds."""
        seconds = self._generation
        operations: list[Operation] = ["encrypt", "encrypt-as-owner"]
        for operation in operations[: 1 + (self._trial.scheme.tier == "linear")]:
            for rows in (16, 1024):
                first, again = (timed(self._action(operation, rows, 0, 0)) for _ in range(2))
                seconds += max(first - again, 0)
                if again > LONG_ENOUGH:
                    break
        return seconds

    def seconds(self, work: Work) -> float:
        _ = self.setup_seconds
        columns = min(1 << round(math.log2(work.columns)), MOST_COLUMNS)
        # A product gets cheaper by the row as it grows, so its sample must be larger.
        enough, rows = LONG_ENOUGH * (3 if work.operation == "tdot" else 1), 1
        while True:
            size = self.key.size(Layout(rows, 1, VALUE_BITS)).exported_bytes
            if size < work.exported_bytes / 64 and rows < 16:
                rows *= 2
                continue
            case = work.operation, rows, work.bits, columns
            if (key := (*case, worker_count())) not in self._times:
                # Roles work at the same time, and so keep the cores busier than one batch does.
                actions = [self._action(*case)] * (1 + (rows >= BUSY_ROWS))
                self._times[key] = _best_time(partial(side_by_side, *actions)) / len(actions)
            if 1.4 * size >= work.exported_bytes or self._times[key] > enough:
                return self._times[key] * work.exported_bytes / size * work.columns / columns
            rows *= 2


timed_cipher = cache(TimedCipher)


def _transfers(count: int, values: int) -> Callable[[], object]:
    """Both ends of so many products of a bit and a vector."""
    seeds, bits = [bytes(SEED_BYTES)] * GROUPS * GROUP_SIZE, np.ones(count, np.uint64)
    chooser, sender, pads = Chooser(seeds), Sender(seeds, [0] * GROUPS), Pads(b"")

    def run() -> object:
        message, keys = chooser.choose(bits)
        offer = Offer(pads, sender.keys(message, bits.shape), sender.delta)
        steps, _ = offer.times(np.ones((count, values), np.uint64), 4)
        return Choice(pads, keys, bits).times(steps, values, np.uint64, 4)

    return run


def _on_shares(what: str, rows: int, columns: int) -> Callable[[], object]:
    """What one role does to so many rows or cells in a lean round, or before the first."""
    draw = partial(Modular.random, stream := Stream(fresh_key()), SHARE_BYTES, rows)
    if what == "shared row":
        return lambda: [(draw() * draw() + draw()).cells.tobytes() for _ in range(3)]
    if what == "shared cell":
        return partial(tdot, random_cells(stream, rows, columns, SHARE_BYTES), draw())
    return lambda: (draw(columns) - draw(columns)).cells.tobytes()


def clear_seconds(what: Score | str) -> float:
    """For one of what `PhaseCosts.in_the_clear` counts."""
    return _clear_seconds(what, worker_count())


@cache
def _clear_seconds(what: Score | str, workers: int) -> float:
    if what == "transfer":
        return _best_time(_transfers(50_000, 1)) / 50_000
    if what == "transferred":
        return _best_time(_transfers(10_000, 25)) / 1e6
    if what in ("shared row", "shared cell", "masked cell"):
        columns = 1 if what == "shared row" else 32
        return _best_time(_on_shares(str(what), 4000, columns)) / (4000 * columns)
    if isinstance(what, str):
        return _best_time(partial(blind, fresh_key(), [*map(str, range(12_000))])) / 12_000
    x = np.random.default_rng(0).standard_t(3, (30_000, 10))
    own = OwnColumns(whole(x), np.ones(10), np.sign(x[:, 0]))
    return _best_time(partial(score_rows, what, own)) / x.size
