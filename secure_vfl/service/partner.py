"""A partner's side: it lists its rows whenever they change, and answers queries up to its cap."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from secure_vfl.crypto import oprf
from secure_vfl.crypto.blinding import POINT_BYTES
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member import Member
from secure_vfl.net.channel import Channel
from secure_vfl.net.wire import Wire
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.sealed import serving
from secure_vfl.protocols.sealed.roles import with_keys
from secure_vfl.protocols.sealed.serving import Answer, Holding, InService, Query, Renewal
from secure_vfl.runtime.context import Context
from secure_vfl.service.sides import SILENCE, Side
from secure_vfl.service.sources import Source


@dataclass
class _Kept:
    key: oprf.Key
    named_at: float
    """When the label party last said that it uses this table."""


class Partner(Side):
    def __init__(self, member: Member, cap: int | None, log: Callable[[str], None]) -> None:
        super().__init__(member, Asked(), cap, log)
        self._tables: dict[str, _Kept] = {}
        self._newest: tuple[str, Source] | None = None

    def awaiting(self, parties: list[str]) -> None:
        """It only dials."""

    def _holding(self, table: str, source: Source) -> Holding:
        """Queries may still be under way for a table that has been replaced. Then its key goes."""
        now, newest = time.monotonic(), self._newest
        if table in self._tables:
            self._tables[table].named_at = now
        self._tables = {name: x for name, x in self._tables.items() if now - x.named_at < SILENCE}
        fresh = newest and newest[0] == table and newest[1] is source
        return Holding(source.part.run, table in self._tables, not fresh, self.sources.refused)

    async def _renew(self, context: Context, source: Source, in_service: str) -> None:
        part, table, watched, approved = source
        self.log(f"making a table of {len(table):,} rows, for the model {part.run[:8]}")
        me = await with_keys(context, multiplies=True)
        key = await serving.partner(me, part, table, DataFlags.of(watched.concerns))
        if in_service in self._tables:  # It has gone unnamed only because this took so long.
            self._tables[in_service].named_at = time.monotonic()
        self._tables[me.run], self._newest = _Kept(key, time.monotonic()), (me.run, source)
        stability = {"score": None, "columns": {part.party: watched.stability}}
        warnings = [*table.warnings, *(concern.text for concern in watched.concerns)]
        known = {"model": part.run, "rows": len(table), "approved": approved}
        self.usage.note(me.run, known | {"stability": stability, "warnings": warnings})
        self.log(f"serving the table {me.run[:8]}")

    async def _keep_up(self, context: Context) -> None:
        (channel,) = context.channels.values()
        while True:
            table, source = (await channel.receive(InService)).table, self.sources.current
            await channel.send(self._holding(table, source))
            if (await channel.receive(Renewal)).now:
                await self._renew(context, source, table)

    def _answer(self, query: Query) -> Answer:
        if not (kept := self._tables.get(query.table)):
            return Answer(b"", "table")
        if not self.usage.admits(-(-len(query.points) // POINT_BYTES)):
            return Answer(b"", "cap")
        return Answer(kept.key.answer(query.points))

    async def _answer_all(self, channel: Channel) -> None:
        while True:
            await channel.send(self._answer(await channel.receive(Query)))

    async def play(self, tables: Context, queries: Context, wires: Mapping[str, Wire]) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_up(tables))
            group.create_task(self._answer_all(*queries.channels.values()))
