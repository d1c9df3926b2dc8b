"""The record of a run, kept beside its model. It holds no coefficient and no cell's value."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from secure_vfl.agreed.job import AnyJob
from secure_vfl.files import json_bytes
from secure_vfl.typed import stated
from secure_vfl.versions import versions

Summary: TypeAlias = dict[str, Any]
"""What a run reports, as JSON would hold it."""
VERSION = 1
_FROM_THE_SUMMARY = (
    *("role", "settings", "parties", "label_party", "rows", "test_rows", "coreset_rows"),
    *("features", "rounds", "converged", "privacy", "test", "warnings", "disclosures"),
    *("assumptions", "baseline", "difference", "threshold", "passes", "gap", "validation"),
    *("model", "unmatched", "flags", "saving", "approved", "kept_aside", "stability"),
    *("queries", "refused"),
)


class Trained(msgspec.Struct, frozen=True):
    """As much of a training's record as tells models apart."""

    date: str = ""
    test: dict[str, float | None] = {}
    kept_aside: str = ""


def job_digest(settings: Summary, roster: Summary, certificates: Mapping[str, bytes]) -> str:
    """Of all that the roles agree on, so each finds the same."""
    agreed = msgspec.msgpack.encode([settings, roster, certificates], order="sorted")
    return hashlib.sha256(agreed).hexdigest()


def digest_of(job: AnyJob, certificates: Mapping[str, bytes] = {}) -> str:
    return job_digest(stated(job.settings), stated(job.roster), certificates)


def stamp(job: AnyJob, digest: str | None = None) -> Summary:
    """When, with what software, and about which job. A federation's folder has its `digest`."""
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "job_digest": digest or digest_of(job),
        "versions": versions(),
        "operators": {role: job.roster.operators.get(role, role) for role in job.roster.roles},
    }


def digests_of(model: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in model.items()}


def record_file(
    path: Path,
    stamped: Summary,
    run: str,
    result: Summary,
    model: Mapping[str, bytes],
    scores: bytes = b"",
) -> dict[Path, bytes]:
    """`model` is as much of it as this role has, under the names that the record gives it."""
    kept = {key: result[key] for key in _FROM_THE_SUMMARY if key in result}
    kept |= {"predictions_sha256": hashlib.sha256(scores).hexdigest()} if scores else {}
    record = {"version": VERSION, "run": run, **stamped, "model_sha256": digests_of(model), **kept}
    return {path: json_bytes(record)}
