"""What the server keeps so that a broken run can go on. It is all in the server's ledger."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from secure_vfl.parties.storage import read_record, write_private

VERSION = 1


class State(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    version: int = VERSION
    inputs: bytes = b""
    """A digest of the job and of the parties' fingerprints."""
    split_key: bytes = b""
    rows: list[int] = []
    weights: list[float] = []
    start: list[float] = []
    """The first point to try, if a pilot gave one."""
    gram: bytes = b""
    reports: list[tuple[float, list[float]]] = []
    """The loss and the gradient of each finished round."""


@dataclass
class Checkpoint:
    path: Path | None = None
    state: State = field(default_factory=State)
    note: str = ""

    def open(self, inputs: bytes) -> None:
        """Takes up the saved state if it came from the same inputs."""
        self.state = State(inputs=inputs)
        if not (self.path and self.path.exists()):
            return
        saved = read_record(self.path, State, VERSION, "delete it to start afresh")
        if saved.inputs == inputs:
            self.state = saved
            self.note = f"Resumed after round {len(saved.reports)}; costs count from there."
        else:
            self.note = "Started afresh: the settings or a party's data differ from the checkpoint."

    def fit_to(self, columns: int) -> None:
        """Forgets a fit on other columns, as when an earlier release kept one more."""
        state = self.state
        widths = {len(state.start), *(len(gradient) for _, gradient in state.reports)}
        if widths - {0, columns} or len(state.gram) not in (0, 8 * (columns + 1) ** 2):
            state.start, state.gram, state.reports = [], b"", []
            self.note = "Kept the checkpoint's sample, but fitted afresh: other columns are in use."

    def save(self) -> None:
        if self.path:
            write_private({self.path: msgspec.json.encode(self.state)})

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
