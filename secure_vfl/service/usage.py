"""A service's record, which counts the people who are asked about each day."""

import asyncio
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from secure_vfl.errors import DataError
from secure_vfl.files import check_writable, read_record, write_private
from secure_vfl.jobs import summary
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.member import Member
from secure_vfl.migrations import UNCHANGED
from secure_vfl.stores.names import OF_SERVICE
from secure_vfl.stores.record import Summary

SAVE_EVERY = 1.0  # seconds


class _Counts(msgspec.Struct):
    queries: dict[str, int] = {}
    refused: dict[str, int] = {}


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class Usage:
    def __init__(self, member: Member, cap: int | None, log: Callable[[str], None]) -> None:
        self._member, self._cap, self._log = member, cap, log
        self._path, stored = member.folder.path / OF_SERVICE, _Counts()
        if cap is not None:  # Or a restart would begin the day again.
            check_writable(member.folder.path)
        if self._path.exists():
            stored = read_record(self._path, _Counts, UNCHANGED, "restore it, or move it away")
        self.queries, self.refused = Counter(stored.queries), Counter(stored.refused)
        self._known = summary.of_job(
            member.job, workflow_for(member.job).prediction_view(member.job)
        )
        self._table, self._changed, self._failing = "", False, False

    def admits(self, people: int) -> bool:
        """It counts them either way."""
        day, self._changed = today(), True
        if self._cap is None or self.queries[day] + people <= self._cap:
            self.queries[day] += people
            return True
        if not self.refused[day]:
            self._log(f"warning: refusing queries beyond today's cap of {self._cap:,} people")
        self.refused[day] += people
        return False

    def note(self, table: str, known: Summary) -> None:
        self._table, self._changed = table, True
        self._known |= known

    def _write(self, known: Summary) -> None:
        try:
            write_private(self._member.record(self._path, self._table, known, {}))
        except DataError as error:
            if not self._failing:
                self._log(f"warning: the record is not being kept: {error}")
            self._failing = self._changed = True
        else:
            self._failing = False

    def _news(self) -> Summary | None:
        changed, self._changed = self._changed, False
        counts = {"queries": dict(self.queries), "refused": dict(self.refused)}
        return self._known | counts if changed else None

    async def keep(self) -> None:
        writing = None
        try:
            while True:
                await asyncio.sleep(SAVE_EVERY)
                if news := self._news():
                    writing = asyncio.get_running_loop().run_in_executor(None, self._write, news)
                    await asyncio.shield(writing)
        finally:
            if writing:  # It must not land after the last one.
                await writing
            if news := self._news():
                self._write(news)
