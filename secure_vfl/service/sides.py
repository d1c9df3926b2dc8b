"""What every party's side of a service does: it follows its files, and stays connected."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from secure_vfl.errors import MismatchError, ProtocolError, SecureVflError, SettingsError, require
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.member import Member
from secure_vfl.net.connecting import Timeouts, connected
from secure_vfl.net.wire import RESTART, Wire
from secure_vfl.protocols.sealed import serving
from secure_vfl.runtime.context import UNOBSERVED, Context, context_for
from secure_vfl.runtime.networked import site_of
from secure_vfl.service.sources import Sources
from secure_vfl.service.usage import Usage

# In seconds. A link outlasts a request's timeout, since a party may stall while it reads a file.
SILENCE, PAUSE, LONG_PAUSE = 30.0, 0.1, 2.0


class Side(ABC):
    def __init__(
        self, member: Member, asked: Asked, cap: int | None, log: Callable[[str], None]
    ) -> None:
        require(
            member.job.roster.program.paired,
            "only a federation under sealed can serve",
            "score files with run ⟨predict⟩, or federate again without a server",
        )
        self.member, self.asked, self.log = member, asked, log
        self.sources, self.usage = Sources(member, asked, log), Usage(member, cap, log)
        self._last_failure, self._has_run, self._stopping = "", False, False

    @abstractmethod
    async def play(self, tables: Context, queries: Context, wires: Mapping[str, Wire]) -> None:
        """Both conversations, for as long as all are connected. The `wires` carry the queries."""

    @abstractmethod
    def awaiting(self, parties: list[str]) -> None:
        """The label party hears which are not connected."""

    def _context(self, wires: Mapping[str, Wire]) -> Context:
        member, job = self.member, self.member.job
        view = [*workflow_for(job).prediction_view(job), serving.DECLARATION]
        return context_for(job, view, member.name, wires, member.folder.credentials, UNOBSERVED)

    async def _play(self, tables: Mapping[str, Wire], queries: Mapping[str, Wire]) -> None:
        self._last_failure, self._has_run = "", True
        self.log(f"connected to {', '.join(tables)}")
        await self.play(self._context(tables), self._context(queries), queries)

    async def _stay_connected(self) -> None:
        member, timeouts = (
            self.member,
            Timeouts(max(SILENCE, self.member.timeouts.silence), math.inf),
        )
        site = site_of(member.folder, "serve")._replace(lanes=2)
        while not self._stopping:
            try:
                await connected(
                    site,
                    self._play,
                    member.address,
                    timeouts,
                    member.report,
                    awaiting=self.awaiting,
                )
            except SecureVflError as error:
                if isinstance(error, SettingsError) and not self._has_run:
                    raise
                failure = str(error).removesuffix(f"; {RESTART}")
                failure = failure.replace(
                    "says: it had to stop, and its own log says why", "has stopped"
                )
                if failure != self._last_failure:
                    self.log(f"warning: {failure}; connecting again")
                self._last_failure = failure
                lasting = isinstance(error, MismatchError) or not isinstance(error, ProtocolError)
                await asyncio.sleep(LONG_PAUSE if lasting and not member.has_label else PAUSE)

    async def run(self) -> None:
        """Until it is cancelled."""
        async with asyncio.TaskGroup() as group:
            for task in (self.sources.follow(), self.usage.keep(), self._stay_connected()):
                group.create_task(task)
            try:
                await asyncio.Future()
            finally:  # A cancellation that meets a link's failure is lost in it.
                self._stopping = True
