"""Times one scheme's operations in CPU time on one thread, and checks each result."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from secure_vfl.bench.cells import Cell, Row
from secure_vfl.crypto.rehearsal import Rehearsal
from secure_vfl.crypto.scheme import Layout
from secure_vfl.errors import ProtocolError
from secure_vfl.settings import CommonSettings
from secure_vfl.workers import alone

T = TypeVar("T")

BITS, MULTIPLIER_BITS = 80, 32
KEYS, LONG_ENOUGH = 5, 1.0


def cpu_time(action: Callable[[], T]) -> tuple[float, T]:
    """The best of up to three tries, so that tables are built."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 3 * LONG_ENOUGH:
        start = time.process_time()
        result = alone(action)
        times.append(time.process_time() - start)
    return min(times), result


class PrimitivesCell(Cell, frozen=True, kw_only=True):
    scheme: str = "paillier"
    key_bits: int = 2048
    rows: int = 2000
    columns: int = 10

    @property
    def timed(self) -> bool:
        return True

    def labels(self) -> Row:
        CommonSettings(scheme=self.scheme, key_bits=self.key_bits)
        shape = {"rows": self.rows, "columns": self.columns, "basis": "measured"}
        return {"kind": "primitives", "scheme": self.scheme, "key_bits": self.key_bits, **shape}

    def run(self) -> Row:
        settings = CommonSettings(scheme=self.scheme, key_bits=self.key_bits)
        scheme, rng = (
            settings.schemes(linear=False)[self.scheme],
            np.random.default_rng(self.repeat),
        )
        start = time.process_time()
        for _ in range(KEYS):
            scheme.generate()
        row = {"keygen_ms": 1e3 * (time.process_time() - start) / KEYS}
        trial, layout = Rehearsal(scheme, parties=2), Layout(self.rows, 1, BITS)
        values, key = rng.integers(-(2**31), 2**31, (self.rows, 1)), trial.server
        seconds, sent = cpu_time(lambda: trial.sent([values, 0 * values], BITS))
        row["encrypt_us"] = 1e6 * seconds / (2 * self.rows)
        left, right = (key.load(data, layout) for data in sent)
        seconds, total = cpu_time(lambda: key.add(left, right))
        row["add_us"] = 1e6 * seconds / self.rows
        delivered = trial.delivered(total, layout)
        seconds, opened = cpu_time(lambda: trial.secret.decrypt(delivered))
        row["decrypt_us"], right = 1e6 * seconds / self.rows, np.array_equal(opened, values)
        if scheme.tier == "linear":
            top = 1 << MULTIPLIER_BITS - 1
            matrix = rng.integers(-top, top, (self.rows, self.columns))
            seconds, product = cpu_time(lambda: trial.linear.tdot(matrix, total))
            opened = trial.revealed(product, layout._replace(rows=self.columns))
            right &= np.array_equal(opened, matrix.T.astype(object) @ values.astype(object))
            row["product_ms"] = 1e3 * seconds
        if not right:
            raise ProtocolError(
                f"{self.scheme} gave a wrong result", "run `secure-vfl schemes check`"
            )
        return row
