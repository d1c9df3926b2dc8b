"""The label party's side: it keeps a table of its partners' rows, and scores people with it."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from secure_vfl.errors import PartnerError
from secure_vfl.jobs.batch import Asked, scored
from secure_vfl.jobs.member import Member
from secure_vfl.jobs.party_files import read_for_scoring
from secure_vfl.net.wire import Wire
from secure_vfl.protocols.flags import warnings_of
from secure_vfl.protocols.sealed import serving
from secure_vfl.protocols.sealed.lookup import Found
from secure_vfl.protocols.sealed.roles import with_keys
from secure_vfl.protocols.sealed.serving import Asking, Holding, InService, Renewal, Served
from secure_vfl.runtime.context import Context
from secure_vfl.service.lines import Line, fault
from secure_vfl.service.monitor import Monitor
from secure_vfl.service.reading import MOST_NOTES, doubts, row_by_row
from secure_vfl.service.requests import Request, columns_of
from secure_vfl.service.sides import Side
from secure_vfl.service.usage import today
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features import drift
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.matching import FEW
from secure_vfl.tables.table import Table
from secure_vfl.units import in_bytes, in_time

ASK_EVERY, WATCH_EVERY = 0.5, 5.0  # seconds
FEW_ROWS = 4  # So many are read in less time than it takes to hand them to a thread.
SHRUNK = 0.8


class Reply(NamedTuple):
    model: str
    scores: list[dict[str, Any]]
    """One for each row, in order."""
    notes: list[str]
    doubts: Counter[tuple[str, str]]
    """How many cells of each column were empty, unseen or far."""
    fault: PartnerError | None
    """What kept the partners out of these scores, if anything did."""


class LabelParty(Side):
    def __init__(self, member: Member, asked: Asked, log: Callable[[str], None]) -> None:
        super().__init__(member, asked._replace(explain=True), None, log)
        self.served: Served | None = None
        self.served_since, self.monitor = 0.0, Monitor(self.sources.current.part)
        self._partners = member.job.roster.order[:-1]
        self._lines: dict[str, Line] = {}
        self._counts: Mapping[str, int] = {}
        self._missing, self._disagreeing = [*self._partners], list[str]()
        self._keyless, self._refusing, self._shrunk = [*self._partners], list[str](), list[str]()
        self._capped = "", ""
        """The partner that refused the latest query, and the day."""

    @property
    def part(self) -> ModelPart:
        """That of its table or, while it has none, the one that is in its folder."""
        return self.served.part if self.served else self.sources.current.part

    def fault(self) -> PartnerError | None:
        """Why the partners cannot be asked just now."""
        frozen = [name for name, line in self._lines.items() if line.is_frozen]
        for kind, parties in [
            ("down", self._missing),
            ("frozen", frozen),
            ("model", [] if self.served else self._disagreeing),
            ("table", [] if self.served else self._keyless or self._partners),
        ]:
            if parties:
                return fault(kind, ", ".join(parties))
        return None

    def warnings(self) -> list[str]:
        """About a service that works, but may be giving wrong scores."""
        found = warnings_of(dict(self.served.flags)) if self.served else []
        moved = {f"the column {name!r}": x for name, x in self.monitor.of_columns().items()}
        for what, stability in (moved | {"the score": self.monitor.of_the_score()}).items():
            if stability and stability.moved:
                found.append(f"{what} {drift.moved(stability)}")
        if differing := [name for name in self._disagreeing if name not in self._refusing]:
            found.append(str(fault("model", ", ".join(differing))))
        for name in [*self._refusing, *([self.member.name] if self.sources.refused else [])]:
            found.append(f"{name} could not use its latest file or model; its own log says why")
        if (share := self.monitor.unknown_share()) > FEW:
            cause = f"of the latest people, {share:.0%} have an ID that another party lacks"
            found.append(f"{cause}; check that all write their IDs the same way")
        return found + self._shrunk + [str(x) for x in [self._over_a_cap()] if x]

    def _over_a_cap(self) -> PartnerError | None:
        """Requests are still tried, since a smaller one may fit."""
        party, day = self._capped
        return fault("cap", party) if day == today() else None

    def trouble(self) -> PartnerError | None:
        return self.fault() or self._over_a_cap()

    async def _look_up(self, served: Served, ids: Text) -> Found:
        asking, lines = Asking.about(served, ids), self._lines
        self.usage.admits(len(ids))
        asked = {name: line.ask(asking.query(name)) for name, line in lines.items()}
        await asyncio.wait(asked.values(), timeout=self.member.timeouts.silence)
        keys = {}
        for name, future in asked.items():
            if not future.done():
                raise fault("frozen", name)
            if (answer := future.result()) is None:
                raise fault("down", ", ".join(self._missing) or name)
            if answer.refusal:
                self._capped = (name, today()) if answer.refusal == "cap" else self._capped
                raise fault(answer.refusal, name)
            keys[name] = asking.keys(name, answer)
        found, self._capped = asking.found(keys), ("", "")
        self.monitor.asked(len(ids), len(found.rows))
        return found

    async def _read(self, request: Request, part: ModelPart) -> Table:
        unmatched, reading = self.asked.score_unmatched, self.member.reading_for(part)
        sheet = request.sheet(part, unmatched)
        read = partial(
            read_for_scoring,
            reading=reading,
            part=part,
            repeated_ids=True,
            score_unmatched=unmatched,
        )
        whole = partial(row_by_row, sheet, columns_of(part, unmatched), read)
        table = whole() if len(sheet.lines) <= FEW_ROWS else await asyncio.to_thread(whole)
        request.check_all_read(part, table)
        return table

    async def score(self, request: Request) -> Reply:
        """All from one table and its model, whatever replaces them meanwhile."""
        served, part, trouble = self.served, self.part, self.fault()
        table = await self._read(request, part)
        trouble = trouble or self.fault()
        rows, scores = np.arange(0), np.empty((0, len(part.fits)) if part.further_classes else 0)
        try:
            if trouble or not served:
                raise cast(PartnerError, trouble)
            rows, theirs = await self._look_up(served, table.ids)
            scores = cast(Target, part.target).scores(part.margins(table)[rows] + theirs)
        except PartnerError as error:
            if not self.asked.score_unmatched:
                raise
            trouble = error
        ended = scored(part, table, rows, scores, self.asked)
        if self.monitor.run == part.run:
            self.monitor.add(table, scores)
        odd = [*doubts(part, table)]
        notes = [*table.notes, *(note for _, _, note in odd[:MOST_NOTES])]
        notes += [f"and {len(odd) - MOST_NOTES:,} more such cells"] if odd[MOST_NOTES:] else []
        notes += warnings_of(dict(served.flags)) if served and len(rows) else []
        if trouble:
            notes.append(f"scored by the columns of {part.party} alone: {trouble}")
        elif lacking := len(table) - len(rows):
            notes.append(f"{lacking:,} row(s) have an ID that another party lacks")
        return Reply(part.run, request.filled(ended), notes, Counter(x[:2] for x in odd), trouble)

    async def _renew(self, context: Context) -> None:
        (part, _, _, approved), start = self.sources.current, time.monotonic()
        self.log(f"making a table for the model {part.run[:8]}")
        before = context.meter.totals("bytes")["total"]
        served = await serving.label_party(await with_keys(context, multiplies=True), part)
        counts, self._shrunk = served.listing.counts, []
        for name, count in self._counts.items():
            if counts[name] < SHRUNK * count:
                self._shrunk.append(
                    f"the table of {name} fell from {count:,} rows to {counts[name]:,}"
                )
        self.served, self.served_since, self._counts = served, time.time(), counts
        if self.monitor.run != part.run:
            self.monitor = Monitor(part)
        self.usage.note(
            served.name, {"model": part.run, "approved": approved, "flags": served.flags}
        )
        sent = in_bytes(context.meter.totals("bytes")["total"] - before)
        took = f"which took {in_time(time.monotonic() - start)} and {sent}"
        self.log(f"serving the model {part.run[:8]} from the table {served.name[:8]}, {took}")

    async def _keep_up(self, context: Context) -> None:
        channels = context.channels
        while True:
            for channel in channels.values():
                await channel.send(InService(self.served.name if self.served else ""))
            held = {name: await channel.receive(Holding) for name, channel in channels.items()}
            part = self.sources.current.part
            self._disagreeing = [name for name, x in held.items() if x.run != part.run]
            self._refusing = [name for name, x in held.items() if x.refused]
            if keyless := [name for name, x in held.items() if not x.has_key]:
                self._keyless, self.served = keyless if self.served else self._keyless, None
            due = self.part.run != part.run or any(x.outdated for x in held.values())
            renewing = due and not self._disagreeing
            for channel in channels.values():
                await channel.send(Renewal(renewing))
            await (self._renew(context) if renewing else asyncio.sleep(ASK_EVERY))

    def awaiting(self, parties: list[str]) -> None:
        """The others take a moment to connect again, and are not at fault."""
        self._missing = [name for name in self._missing if name in parties] or parties

    async def play(self, tables: Context, queries: Context, wires: Mapping[str, Wire]) -> None:
        timeout = self.member.timeouts.silence
        self._lines = {x: Line(queries.channels[x], wires[x], timeout) for x in self._partners}
        self._missing = []
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_up(tables))
                for line in self._lines.values():
                    group.create_task(line.send_all())
                    group.create_task(line.receive_all())
        finally:
            self._missing = [x for x, wire in wires.items() if wire.failed] or self._partners
            for line in self._lines.values():
                line.close()
            self._lines = {}

    async def _watch(self) -> None:
        """Logs each warning when it arises, and keeps the indices in the record."""
        told, noted = set[str](), dict[str, Any]()
        while True:
            await asyncio.sleep(WATCH_EVERY)
            warnings = {re.sub(r"[0-9.]+", "", text): text for text in self.warnings()}
            for subject in warnings.keys() - told:
                self.log(f"warning: {warnings[subject]}")
            told, known = (
                {*warnings},
                {"stability": self.stability(), "warnings": [*warnings.values()]},
            )
            if self.served and known != noted:
                self.usage.note(self.served.name, noted := known)

    def stability(self) -> dict[str, Any]:
        score, columns = self.monitor.of_the_score(), self.monitor.of_columns()
        indices = {name: stability.value for name, stability in columns.items()}
        return {"score": score.value if score else None, "columns": {self.member.name: indices}}

    async def health(self) -> dict[str, Any]:
        found = {"status": "ok", "model": self.part.run}
        if trouble := self.trouble():
            found |= {"status": trouble.kind, "error": str(trouble), "party": trouble.party}
        return found | {"warnings": self.warnings(), "stability": self.stability()}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(super().run())
            group.create_task(self._watch())
