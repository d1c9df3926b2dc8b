"""What a federation will disclose, worked out before any role connects."""

from secure_vfl.errors import DataError
from secure_vfl.jobs import summary
from secure_vfl.jobs.approval import OwnData, accepts_exposure
from secure_vfl.jobs.member import Member
from secure_vfl.stores import record
from secure_vfl.stores.approvals import load_approval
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


def of_member(member: Member, predict: bool, model: str, accepting: bool | None) -> Summary:
    """With the reader's own columns, which it reads here and sends nowhere.

    `accepting` is given if the page is being approved: whether its exposed records are, too.
    """
    folder, name = member.folder, member.name
    result = {"role": name, **of_federation(folder.federation, folder.digest, predict)}
    result |= {"columns": [], "exposed": False, "searchable": False}
    result["accepts_exposed_records"] = bool(accepting)
    if name not in folder.federation.roster.parties:
        return result
    try:
        part = member.own_part(member.model_folder(model)) if predict else None
        own = OwnData.of(folder, member.own_file()[1], member.own_table(part), part)
        if accepting is None:
            result["accepts_exposed_records"] = accepts_exposure(load_approval(folder.path), part)
    except DataError as error:
        if accepting is not None:
            raise
        # Whoever signs may have no access to the data.
        result["warnings"].append(f"the columns of {name} are not listed: {error}")
        return result | {"exposed": None, "searchable": None}
    if part and not part.hidden:
        result["warnings"].append(f"when this model was trained, {name} got its coefficients")
    result["warnings"] += own.warnings
    columns = [{"name": column, "use": use} for column, use in own.uses]
    return result | {"columns": columns, "exposed": own.exposed, "searchable": own.searchable}
