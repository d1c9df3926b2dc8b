"""Times one scheme's operations in CPU time on one thread, and checks each result."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from secure_vfl.agreed.settings import CommonSettings
from secure_vfl.crypto.keyset import KeySet
from secure_vfl.crypto.scheme import Layout
from secure_vfl.errors import ProtocolError
from secure_vfl.lab.bench.cells import Cell, Row
from secure_vfl.workers import alone

T = TypeVar("T")

BITS, MULTIPLIER_BITS = 80, 32
KEYS, FEW, LONG_ENOUGH = 5, 16, 1.0


def cpu_time(action: Callable[[], T]) -> tuple[float, T]:
    """The best of up to three tries, so that tables are built."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 3 * LONG_ENOUGH:
        start = time.process_time()
        result = alone(action)
        times.append(time.process_time() - start)
    return max(min(times), 1e-9), result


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
        scheme = settings.schemes(linear=False)[self.scheme]
        rng = np.random.default_rng(self.repeat)
        start = time.process_time()
        for _ in range(KEYS):
            scheme.generate()
        row = {"keygen_ms": 1e3 * (time.process_time() - start) / KEYS}
        trial = KeySet(scheme, parties=2)
        few, key = np.zeros((FEW, 1), np.int64), trial.server
        # A slow scheme encrypts and decrypts fewer values. Its product is of the full size.
        rows = min(
            self.rows, max(FEW, int(4 * FEW / cpu_time(lambda: trial.sent([few] * 2, BITS))[0]))
        )
        layout, values = Layout(rows, 1, BITS), rng.integers(-(2**31), 2**31, (rows, 1))
        seconds, sent = cpu_time(lambda: trial.sent([values, 0 * values], BITS))
        row["encrypt_us"] = 1e6 * seconds / (2 * rows)
        first, second = (key.load(data, layout) for data in sent)
        seconds, total = cpu_time(lambda: key.add(first, second))
        row["add_us"] = 1e6 * seconds / rows
        delivered = trial.delivered(total, layout)
        seconds, opened = cpu_time(lambda: trial.secret.decrypt(delivered))
        row["decrypt_us"], right = 1e6 * seconds / rows, np.array_equal(opened, values)
        if scheme.tier == "linear":
            if rows < self.rows:
                copies = np.eye(rows, dtype=np.int64)[:, np.arange(self.rows) % rows]
                values, total = copies.T @ values, trial.linear.tdot(copies, total)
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
