"""From the names in a job's settings to the code that runs it."""

from collections.abc import Iterable
from typing import Any

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.roster import Roster
from secure_vfl.agreed.settings import Settings
from secure_vfl.models.families import FAMILIES
from secure_vfl.programs import MEDIATED, SEALED
from secure_vfl.protocols.mediated import workflow as mediated
from secure_vfl.protocols.methods import METHODS, SAMPLERS
from secure_vfl.protocols.sealed import workflow as sealed
from secure_vfl.protocols.workflow import Workflow
from secure_vfl.registry import Registry

WORKFLOWS: dict[str, Workflow] = {MEDIATED: mediated.WORKFLOW, SEALED: sealed.WORKFLOW}


def workflow_for(job: Job) -> Workflow:
    return WORKFLOWS[job.roster.program_name]


def roster_for(settings: Settings, parties: Iterable[str], label_party: str, **rest: Any) -> Roster:
    program = METHODS[settings.protocol].program
    return Roster(parties=tuple(parties), label_party=label_party, program_name=program, **rest)


def job_for(settings: Settings, parties: Iterable[str], label_party: str, **rest: Any) -> Job:
    return Job(settings=settings, roster=roster_for(settings, parties, label_party, **rest))


def taken_on_trust(settings: Settings) -> list[str]:
    """For the ledger's assumptions."""
    chosen: list[tuple[Registry[Any], str | None]]
    chosen = [
        (FAMILIES, settings.model),
        (SAMPLERS, settings.sampler),
        (METHODS, settings.protocol),
    ]
    return [
        f"The {own.what} {name} comes from another package, and does no more than it declares."
        for own, name in chosen
        if name in own.plug_ins
    ]
