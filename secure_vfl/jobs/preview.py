"""What a federation will disclose, worked out before any role connects."""

from collections.abc import Mapping

from secure_vfl.errors import DataError
from secure_vfl.jobs import summary
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.member import Member
from secure_vfl.protocols.scores import decoding_warnings
from secure_vfl.stores import record
from secure_vfl.stores.folders import Federation
from secure_vfl.stores.record import Summary
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.options import Reading
from secure_vfl.tables.table import Table

_USES = {
    "number": "a feature: numbers",
    "date": "a feature: dates",
    "category": "a feature: categories",
}


def of_federation(federation: Federation, digest: str, predict: bool = False) -> Summary:
    """A page for training covers prediction too, since the same file allows both."""
    if predict:
        about = summary.of_job(job := federation.job, workflow_for(job).prediction_view(job))
    else:
        about = summary.before_training(
            job := federation.job, job.settings.coreset != "none", True, True
        )
        about["notes"] += workflow_for(job).notes(job)
    return {
        "task": "predict" if predict else "train",
        **record.stamp(job, digest),
        "address": federation.address,
        "listener": job.roster.listener,
        "fingerprints": {role: federation.members[role].fingerprint for role in job.roster.roles},
        **about,
    }


def _columns(reading: Reading, table: Table, kinds: Mapping[str, str]) -> list[dict[str, str]]:
    uses = [(x, "the ID, which is sent only in a form that others cannot read") for x in table.key]
    uses += [(table.labels.name, "the label")] if table.labels else []
    uses += [(name, f"each row's {option}") for option, name in reading.factors.items()]
    uses += [(x, _USES[kinds[x]] if x in kinds else "not used: constant") for x in table.columns]
    uses += [(name, "not used: dropped") for name in reading.drop]
    return [{"name": name, "use": use} for name, use in uses]


def of_member(member: Member, predict: bool) -> Summary:
    """With the reader's own columns, which it reads here and sends nowhere."""
    federation, name = member.folder.federation, member.name
    result = {
        "role": name,
        **of_federation(federation, member.folder.digest, predict),
        "columns": [],
    }
    if name not in federation.roster.parties:
        return result
    try:
        reading, part = member.own_file()[1], member.own_part() if predict else None
        table = member.own_table(part)
        encoding = (part or LocalData(table, name, federation.settings)).encoding
    except DataError as error:  # Whoever signs may have no access to the data.
        result["warnings"].append(f"the columns of {name} are not listed: {error}")
        return result
    result["warnings"] += decoding_warnings(federation.job, name, encoding, table)
    return result | {"columns": _columns(reading, table, encoding.kinds)}
