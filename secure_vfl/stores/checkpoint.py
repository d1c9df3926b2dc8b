"""What a role keeps so that a broken run can go on. It knew all of it already."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import UNSET, UnsetType

from secure_vfl.errors import require
from secure_vfl.files import read_record, write_private
from secure_vfl.models.optimisers import Verdict

VERSION, MAIN_FIT = 1, "main"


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
    released: list[list[float]] | UnsetType = UNSET
    """Its own coefficients of each finished fit."""
    verdicts: list[Verdict] | UnsetType = UNSET
    """At the label party, how each of those went."""


class State(FitState, kw_only=True):
    """That of the job, and of its main fit."""

    version: int = VERSION
    inputs: bytes = b""
    """A digest of the job and of the parties' fingerprints."""
    split_key: bytes = b""
    other_fits: dict[str, FitState] | UnsetType = UNSET
    sealed: SealedState | UnsetType = UNSET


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
        saved = read_record(self.path, State, VERSION, "delete it to start afresh")
        if saved.inputs == inputs:
            self.state = saved
            rounds = sum(len(own.reports) for own in (saved, *(saved.other_fits or {}).values()))
            self.note = f"Resumed after round {rounds}; costs count from there."
        else:
            self.note = "Started afresh: the settings or a party's data differ from the checkpoint."

    def named(self, name: str) -> FitState:
        if name == MAIN_FIT:
            return self.state
        self.state.other_fits = self.state.other_fits or {}
        return self.state.other_fits.setdefault(name, FitState())

    def of_fit(self, name: str, columns: int) -> FitState:
        """One on other columns is forgotten, as when an earlier release kept one more."""
        require(name not in self.begun, f"two fits of one job are called {name}", "name each")
        self.begun.add(name)
        state = self.named(name)
        widths = {len(state.start), *(len(gradient) for _, gradient in state.reports)}
        if widths - {0, columns} or len(state.gram) not in (0, 8 * (columns + 1) ** 2):
            state.start, state.gram, state.reports = [], b"", []
            self.note = "Kept the checkpoint's sample, but fitted afresh: other columns are in use."
        return state

    def save(self) -> None:
        if self.path:
            write_private({self.path: msgspec.json.encode(self.state)})

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
