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
from secure_vfl.lab.planning.session_costs import UNITS
from secure_vfl.lab.planning.timing import LONG_ENOUGH, best_time, timed
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.runtime.costs import Operation, Work
from secure_vfl.workers import side_by_side, worker_count

VALUE_BITS, MOST_COLUMNS, BUSY_ROWS = 64, 16, 256
SHARE_BYTES = 12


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
        for operation in operations if self._trial.scheme.tier == "linear" else operations[:1]:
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
                actions = [self._action(*case)] * (2 if rows >= BUSY_ROWS else 1)
                self._times[key] = best_time(partial(side_by_side, *actions)) / len(actions)
            if 1.4 * size >= work.exported_bytes or self._times[key] > enough:
                return self._times[key] * work.exported_bytes / size * work.columns / columns
            rows *= 2


timed_cipher = cache(TimedCipher)


def _on_shares(what: str, rows: int, columns: int) -> Callable[[], object]:
    """What one role does to so many rows or cells in a lean round, or before the first."""
    draw = partial(Modular.random, stream := Stream(fresh_key()), SHARE_BYTES, rows)
    if what == "shared row":
        return lambda: [(draw() * draw() + draw()).cells.tobytes() for _ in range(3)]
    if what == "shared cell":
        return partial(tdot, random_cells(stream, rows, columns, SHARE_BYTES), draw())
    return lambda: (draw(columns) - draw(columns)).cells.tobytes()


def clear_seconds(what: Score | str) -> float:
    """For one of what `PhaseCosts.work` counts, but for products."""
    return _clear_seconds(what, worker_count())


@cache
def _clear_seconds(what: Score | str, workers: int) -> float:
    if what in UNITS:
        return UNITS[str(what)]()
    if what in ("shared row", "shared cell", "masked cell"):
        columns = 1 if what == "shared row" else 32
        return best_time(_on_shares(str(what), 4000, columns)) / (4000 * columns)
    if isinstance(what, str):
        return best_time(partial(blind, fresh_key(), [*map(str, range(12_000))])) / 12_000
    x = np.random.default_rng(0).standard_t(3, (30_000, 10))
    own = OwnColumns(whole(x), np.ones(10), np.sign(x[:, 0]))
    return best_time(partial(score_rows, what, own)) / x.size
