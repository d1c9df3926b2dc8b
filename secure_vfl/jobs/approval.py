"""Holds each run to what its role has approved: the job, its disclosures and the role's columns."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from secure_vfl.errors import DataError
from secure_vfl.protocols.exposure import REMEDY, is_exposed, is_searchable
from secure_vfl.protocols.scores import decoding_warnings
from secure_vfl.stores.approvals import Approval, load_approval
from secure_vfl.stores.folders import Folder
from secure_vfl.stores.parts import ModelPart
from secure_vfl.stores.record import Summary
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.options import Reading
from secure_vfl.tables.table import Table
from secure_vfl.typed import stated

_USES = {
    "number": "a feature: numbers",
    "date": "a feature: dates",
    "category": "a feature: categories",
}
_FACTORS = {
    "weight": "each row's weight",
    "exposure": "each row's exposure",
    "test_after": "the date that sets the test rows apart",
}
_CONSTANT, _DROPPED = "not used: constant", "not used: dropped"
MOST_NAMED = 8


class OwnData(NamedTuple):
    """What a party brings to a job. It works this out alone, and sends it nowhere."""

    uses: list[tuple[str, str]]
    """Of each column."""
    exposed: bool
    searchable: bool
    warnings: list[str]

    @classmethod
    def of(
        cls, folder: Folder, reading: Reading, table: Table, part: ModelPart | None
    ) -> "OwnData":
        """For training or, given a part, for scoring."""
        job, name = folder.federation.job, folder.role.name
        encoding = part.widest if part else LocalData(table, name, job.settings).encoding
        kinds = encoding.kinds
        uses = [
            (x, "the ID, which is sent only in a form that others cannot read") for x in table.key
        ]
        uses += [(table.labels.name, "the label")] if table.labels else []
        uses += [(column, _FACTORS[option]) for option, column in reading.factors.items()]
        uses += [(x, _USES[kinds[x]] if x in kinds else _CONSTANT) for x in table.columns]
        uses += [(column, _DROPPED) for column in reading.drop]
        exposed = bool(part and part.exposed) or is_exposed(job, name, encoding, table)
        return cls(
            uses,
            exposed,
            is_searchable(job, name, encoding, table),
            decoding_warnings(job, name, encoding, table),
        )


def _used(uses: Iterable[tuple[str, str]]) -> dict[str, str]:
    used: dict[str, str] = {}
    for name, use in (pair for pair in uses if pair[1] not in (_CONSTANT, _DROPPED)):
        used[name] = f"{used[name]}, and {use}" if name in used else use
    return used


def _digest(columns: Mapping[str, str]) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(columns, order="sorted")).hexdigest()


def _terms(folder: Folder) -> dict[str, Any]:
    """As a file would give them back."""
    federation = folder.federation
    fingerprints = {role: own.fingerprint for role, own in federation.members.items()}
    terms = {"settings": stated(federation.settings), "roster": stated(federation.roster)}
    return dict(msgspec.json.decode(msgspec.json.encode(terms | {"fingerprints": fingerprints})))


def approve(folder: Folder, page: Summary) -> Approval:
    """Stores what this page to sign says."""
    columns = _used((column["name"], column["use"]) for column in page["columns"])
    approval = Approval(
        date=page["date"],
        job_digest=folder.digest,
        **_terms(folder),
        columns_digest=_digest(columns),
        columns=columns,
        tasks=[*page["during"]],
        disclosures=[entry["name"] for entry in page["disclosures"]],
        accepts_exposed_records=page["accepts_exposed_records"],
    )
    approval.save(folder.path)
    return approval


def _changed(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [name for name in {**then, **now} if then.get(name) != now.get(name)]


def _job_changes(approval: Approval, folder: Folder) -> Iterator[str]:
    terms = _terms(folder)
    for role in _changed(approval.fingerprints, terms["fingerprints"]):
        if role in approval.fingerprints and role in terms["fingerprints"]:
            yield f"{role} has another certificate"
        else:
            yield f"{role} {'newly' if role in terms['fingerprints'] else 'no longer'} takes part"
    for then, now in [(approval.settings, terms["settings"]), (approval.roster, terms["roster"])]:
        for name in _changed(then, now):
            yield f"{name} was {then.get(name, 'not set')}, and is {now.get(name, 'not set')}"


def _column_changes(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    for name in _changed(then, now):
        if name in then and name in now:
            yield f"the column {name!r} was “{then[name]}”, and is “{now[name]}”"
        else:
            yield f"the column {name!r} is {'newly' if name in now else 'no longer'} used"


def _refusal(folder: Folder, approval: Approval, changes: Sequence[str]) -> DataError:
    named = [*changes[:MOST_NAMED]]
    if len(changes) > MOST_NAMED:
        named.append(f"and {len(changes) - MOST_NAMED:,} more")
    return DataError(
        f"{folder.path}: this run differs from what was approved on {approval.date[:10]} "
        f"({'; '.join(named) or 'its digest'})",
        "undo that, or add ⟨check⟩ to this command for the new page, and ⟨approve⟩ to accept it",
    )


def check_job(folder: Folder, task: str, disclosed: Iterable[str]) -> Approval | None:
    """Given the names of the entries in this run's ledger. It gives any approval."""
    if not (approval := load_approval(folder.path)):
        return None
    if approval.job_digest != folder.digest:
        raise _refusal(folder, approval, [*_job_changes(approval, folder)])
    if task not in approval.tasks:
        cause = f"{folder.path}: the approval of {approval.date[:10]} covers only scoring"
        raise DataError(cause, "to train, use ⟨approve⟩ without ⟨predict⟩")
    if more := [name for name in disclosed if name not in approval.disclosures]:
        raise _refusal(folder, approval, [f"the ledger now has {name}" for name in more])
    return approval


def check_columns(folder: Folder, approval: Approval, own: OwnData, training: bool) -> None:
    """A model need not use every column that was approved."""
    now = _used(own.uses) if training else approval.columns | _used(own.uses)
    if _digest(now) != approval.columns_digest:
        raise _refusal(folder, approval, [*_column_changes(approval.columns, now)])


def accepts_exposure(approval: Approval | None, part: ModelPart | None = None) -> bool:
    """`part` is the model that is to score."""
    return approval.accepts_exposed_records if approval else bool(part and part.exposed is None)


def exposure(folder: Folder) -> str:
    return (
        f"{folder.role.name} has so few different records that scores can give most of them away "
        f"to {folder.federation.roster.label_party}, so it gives none until it accepts that; "
        f"{REMEDY}"
    )
