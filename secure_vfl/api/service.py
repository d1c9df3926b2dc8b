"""`secure-vfl serve`, in Python."""

import logging
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from secure_vfl.api.inputs import Folder, path_of
from secure_vfl.api.records import Records
from secure_vfl.errors import PartnerError, SettingsError, require, require_choice, require_range
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member import Member, open_role
from secure_vfl.net.connecting import Timeouts
from secure_vfl.service.label_party import LabelParty
from secure_vfl.service.requests import FrameRequest
from secure_vfl.service.running import TIMEOUT, Running, side_for
from secure_vfl.service.sides import Side
from secure_vfl.tables.formats.frames import collected, is_frame
from secure_vfl.tables.options import FILE, WRITING, Reading

LOOK_EVERY = 0.02  # seconds


def _log(text: str) -> None:
    warning = text.removeprefix("warning: ")
    level = logging.INFO if warning == text else logging.WARNING
    logging.getLogger("secure_vfl").log(level, "%s", warning)


class Service(Running):
    """One party's. It runs in the background until it is closed, as by the end of a `with`."""

    def __init__(self, side: Side) -> None:
        super().__init__(side.run)
        self._side = side

    @property
    def _label_party(self) -> LabelParty:
        if not isinstance(self._side, LabelParty):
            raise SettingsError("only the label party gets scores", "ask its service")
        return self._side

    def score(self, frame: Any) -> Records:
        """A record for each row, as `POST /score` gives. `summary` has the `model`, and `notes`.

        Any thread may call it. A partner that cannot be asked raises `PartnerError`.
        """
        require(is_frame(frame := collected(frame)), "the rows are no data frame", "give one")
        reply = self.call(partial(self._label_party.score, FrameRequest(frame)))
        return Records(reply.scores, {"model": reply.model, "notes": reply.notes})

    def health(self) -> dict[str, Any]:
        """As `GET /health` gives."""
        return self.call(self._label_party.health)

    def wait_until_ready(self, seconds: float) -> None:
        """Until the partners can be asked. If that takes longer, it raises why not."""
        deadline = time.monotonic() + seconds
        while (health := self.health())["status"] not in ("ok", "cap"):
            if time.monotonic() > deadline:
                raise PartnerError(health["error"], "", health["status"], health["party"])
            self.wait(LOOK_EVERY)


def serve(
    folder: str | os.PathLike[str],
    *,
    data: Folder = None,
    max_queries: int | None = None,
    score_unmatched: bool = False,
    threshold: float | None = None,
    points: Sequence[float] | None = None,
    timeout: float = TIMEOUT,
    address: str | None = None,
    wait: float = 900,
    **options: Any,
) -> Service:
    """Starts the service of the party whose `folder` this is. The arguments are the command's.

    At the label party it returns once people can be scored, or fails after `wait` seconds. With
    `wait=0` it returns at once.
    """
    for name in options:
        require_choice("argument of serve", name, Reading.declared(WRITING, FILE))
    require_range("timeout", timeout > 0, "above 0")
    role, conventions = (
        open_role(Path(folder).expanduser(), False),
        Reading.parse(options).conventions,
    )
    place = address or role.federation.address, Timeouts(timeout, wait)
    member = Member(role, *place, lambda _: None, path_of(data), conventions)
    asked = Asked(threshold, score_unmatched, points=points)
    service = Service(side_for(member, asked, max_queries, _log))
    try:
        if member.has_label and wait:
            service.wait_until_ready(wait)
    except BaseException:
        service.close()
        raise
    return service
