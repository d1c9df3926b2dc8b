"""What a role has approved. Once its folder holds this, it runs nothing else."""

from pathlib import Path
from typing import Any

from secure_vfl.files import json_bytes, read_record, write_private
from secure_vfl.migrations import UNCHANGED
from secure_vfl.stores.names import APPROVAL
from secure_vfl.typed import Record


class Approval(Record, frozen=True, kw_only=True):
    """The digests decide. What follows each is kept so that a difference can be named."""

    version: int = UNCHANGED.version
    date: str
    job_digest: str
    settings: dict[str, Any]
    roster: dict[str, Any]
    fingerprints: dict[str, str]
    columns_digest: str
    columns: dict[str, str]
    """How each that a job reads is used."""
    tasks: list[str]
    disclosures: list[str]
    """The names of the ledger's entries on the page."""
    accepts_exposed_records: bool

    def save(self, folder: Path) -> None:
        write_private({folder / APPROVAL: json_bytes(self)})


def load_approval(folder: Path) -> Approval | None:
    if not (path := folder / APPROVAL).exists():
        return None
    return read_record(path, Approval, UNCHANGED, "approve the job again with ⟨approve⟩")
