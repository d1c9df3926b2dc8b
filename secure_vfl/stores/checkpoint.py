"""What a role keeps so that a broken run can go on. It knew all of it already."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from secure_vfl.errors import require
from secure_vfl.files import read_record, write_private
from secure_vfl.migrations import CHECKPOINT
from secure_vfl.models.optimisers import Verdict

MAIN_FIT = "main"


def fit_name(number: int) -> str:
    return f"fit {number + 1}" if number else MAIN_FIT


class FitState(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    rows: list[int] = []
    weights: list[float] = []
    """Of the sample, in the first fit that uses it."""
    start: list[float] = []
    """The first point to try, if a pilot gave one."""
    gram: bytes = b""
    reports: list[tuple[float, list[float]]] = []
    """The loss and the gradient of each finished round."""


class SealedState(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A party's own secrets, beside its `rows`."""

    fit: str
    """The run that began this fit."""
    draw_key: bytes
    rotation_key: bytes = b""
    """For the fit that is under way."""
    kept: list[dict[str, bytes]] = []
    """Its shares of each finished fit."""
    verdicts: list[Verdict] = []
    """At the label party, how each of those went."""


class State(FitState, kw_only=True):
    """That of the job, and of its main fit."""

    version: int = CHECKPOINT.version
    inputs: bytes = b""
    """A digest of the job and of the parties' fingerprints."""
    split_key: bytes = b""
    other_fits: dict[str, FitState] = {}
    sealed: SealedState | None = None
    void: str | None = None
    """Why no run can go on from it."""


@dataclass
class Checkpoint:
    path: Path | None = None
    state: State = field(default_factory=State)
    note: str = ""
    begun: set[str] = field(default_factory=set)

    def open(self, inputs: bytes) -> None:
        """Takes up the saved state if it came from the same inputs."""
        self.state = State(inputs=inputs)
        if not (self.path and self.path.exists()):
            return
        saved = read_record(self.path, State, CHECKPOINT, "delete it to start afresh")
        if saved.inputs == inputs:
            self.state = saved
            rounds = sum(len(own.reports) for own in (saved, *saved.other_fits.values()))
            self.note = f"Resumed after round {rounds}; costs count from there."
        else:
            why = saved.void or "the settings or a party's data differ from the checkpoint"
            self.note = f"Started afresh: {why}."

    def named(self, name: str) -> FitState:
        if name == MAIN_FIT:
            return self.state
        return self.state.other_fits.setdefault(name, FitState())

    def of_fit(self, name: str) -> FitState:
        require(name not in self.begun, f"two fits of one job are called {name}", "name each")
        self.begun.add(name)
        return self.named(name)

    def save(self) -> None:
        if self.path:
            write_private({self.path: msgspec.json.encode(self.state)})

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
