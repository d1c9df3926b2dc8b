"""What a party serves from: its model and, at a partner, its file. Both may be replaced."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from secure_vfl.errors import SecureVflError
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.member import Member
from secure_vfl.protocols.scores import decoding_warnings
from secure_vfl.protocols.sealed.prediction import check_rows
from secure_vfl.stores.names import APPROVAL, SUFFIX
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import TEXT
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.features import drift
from secure_vfl.tables.table import Table

LOOK_EVERY = 0.5  # seconds


class Source(NamedTuple):
    part: ModelPart
    table: Table
    """The label party's has no rows."""
    watched: drift.Watched
    approved: str | None


def _no_rows(part: ModelPart, asked: Asked) -> Table:
    needs = part.needs(asked.score_unmatched)
    columns = {name: Column(kind, np.empty(0)) for name, (kind, _) in needs.items()}
    return Table("requests", np.empty(0, TEXT), columns, key=part.key)


def _state(paths: list[Path]) -> list[tuple[Path, int, int, int]]:
    found = []
    for path in (file for top in paths for file in (top, *sorted(top.rglob("*")))):
        with suppress(OSError):
            found.append((path, (status := path.stat()).st_ino, status.st_size, status.st_ctime_ns))
    return found


class Sources:
    def __init__(self, member: Member, asked: Asked, log: Callable[[str], None]) -> None:
        self._member, self._asked, self._log = member, asked, log
        self._paths = [member.folder.path / f"{member.name}{SUFFIX}", member.folder.path / APPROVAL]
        self._paths += [] if member.has_label else [member.own_file()[0]]
        self._seen = _state(self._paths)
        self.current, self.refused = self._read(), False

    def _read(self) -> Source:
        member, job = self._member, self._member.job
        approved, scores = member.approval("scoring", workflow_for(job).prediction_view(job))
        part = self._asked.of(member.own_part())
        table = _no_rows(part, self._asked) if member.has_label else member.own_table(part)
        member.check_own(approved, scores, table, part)
        if not member.has_label:
            check_rows(job.settings, part.fits, table)
        watched = drift.watch(part.usual, table)
        warnings = [*table.warnings, *(concern.text for concern in watched.concerns), part.caveat]
        for warning in filter(
            None, warnings + decoding_warnings(job, part.party, part.widest, table)
        ):
            self._log(f"warning: {warning}")
        return Source(part, table, watched, approved.date if approved else None)

    async def follow(self) -> None:
        """A file is read once it has stopped changing. If it is refused, the last one stays."""
        latest = self._seen
        while True:
            await asyncio.sleep(LOOK_EVERY)
            before, latest = latest, await asyncio.to_thread(_state, self._paths)
            if latest != before or latest == self._seen:
                continue
            self._seen = latest
            try:
                source = await asyncio.to_thread(self._read)
            except SecureVflError as error:
                self.refused = True
                self._log(f"warning: serving on as before, since {error}")
                continue
            if await asyncio.to_thread(_state, self._paths) == latest:  # Else it was read in part.
                self.current, self.refused = source, False
