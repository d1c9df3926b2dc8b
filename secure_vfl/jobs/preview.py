"""What a federation will disclose, worked out before any role connects."""

from secure_vfl.errors import DataError
from secure_vfl.jobs import summary
from secure_vfl.jobs.approval import OwnData
from secure_vfl.jobs.member import Member
from secure_vfl.stores import record
from secure_vfl.stores.folders import Federation
from secure_vfl.stores.record import Summary


def of_federation(federation: Federation, digest: str, predict: bool = False) -> Summary:
    """A page for training covers prediction too, since the same file allows both."""
    job = federation.job
    views = summary.views_ahead(job)
    if predict:
        del views["training"]
    return {
        "task": "predict" if predict else "train",
        **record.stamp(job, digest),
        "address": federation.address,
        "listener": job.roster.listener,
        "fingerprints": {role: federation.members[role].fingerprint for role in job.roster.roles},
        **summary.of_tasks(job, views),
    }


def of_member(member: Member, predict: bool, needs_columns: bool = False) -> Summary:
    """With the reader's own columns, which it reads here and sends nowhere."""
    folder, name = member.folder, member.name
    result = {"role": name, **of_federation(folder.federation, folder.digest, predict)}
    result |= {"columns": [], "exposed": False}
    if name not in folder.federation.roster.parties:
        return result
    try:
        part = member.own_part() if predict else None
        own = OwnData.of(folder, member.own_file()[1], member.own_table(part), part)
    except DataError as error:
        if needs_columns:
            raise
        # Whoever signs may have no access to the data.
        result["warnings"].append(f"the columns of {name} are not listed: {error}")
        return result | {"exposed": None}
    result["warnings"] += own.warnings
    columns = [{"name": column, "use": use} for column, use in own.uses]
    return result | {"columns": columns, "exposed": own.exposed}
