"""Notices that a file has changed between two reads of it."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from secure_vfl.errors import DataError

END_BYTES = 1 << 16


def _state(path: Path) -> tuple[int, int, bytes]:
    """A copy can keep its size and its time, so both ends of the content count too."""
    with path.open("rb") as file:
        status, start = os.fstat(file.fileno()), file.read(END_BYTES)
        file.seek(max(0, status.st_size - END_BYTES))
        return status.st_size, status.st_mtime_ns, hashlib.sha256(start + file.read()).digest()


class Stamped(NamedTuple):
    path: Path
    """It is absolute, since a worker has another working folder."""
    state: tuple[int, int, bytes]

    @classmethod
    def of(cls, path: Path) -> "Stamped":
        return cls(path.resolve(), _state(path))

    def check(self) -> None:
        try:
            same = _state(self.path) == self.state
        except OSError as error:
            remedy = "leave it in place, where every worker can read it, and start over"
            raise DataError(f"{self.path}: {error.strerror}, while in use", remedy) from None
        if not same:
            raise DataError(f"{self.path}: it changed while in use", "start over")
