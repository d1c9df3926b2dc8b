"""From the names in a job's settings to the code that runs it, and whether they go together."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import UNSET, structs

from secure_vfl.errors import SettingsError, require, require_range
from secure_vfl.models.families import FAMILIES
from secure_vfl.programs import MEDIATED
from secure_vfl.protocols.mediated import workflow as mediated
from secure_vfl.protocols.mediated.samplers import SAMPLERS
from secure_vfl.protocols.mediated.trainers import TRAINERS
from secure_vfl.protocols.workflow import Workflow
from secure_vfl.registry import Registry
from secure_vfl.settings import Job, Roster, Settings

WORKFLOWS: dict[str, Workflow] = {MEDIATED: mediated.WORKFLOW}
_PRIVATE_DEFAULTS = "uniform", "gram"


def workflow_for(job: Job) -> Workflow:
    return WORKFLOWS[job.roster.program_name or MEDIATED]


def with_defaults(settings: Settings) -> Settings:
    """It looks nothing up for settings that are complete, as those of a stored model are."""
    if settings.sampler and settings.protocol and settings.penalty and settings.tol:
        return settings
    family = settings.family
    sampler, protocol = _PRIVATE_DEFAULTS if settings.private else (family.sampler, family.protocol)
    protocol, penalty = settings.protocol or protocol, settings.penalty or family.penalties[0]
    names = {"sampler": settings.sampler or sampler, "protocol": protocol, "penalty": penalty}
    return structs.replace(settings, **names, tol=settings.tol or TRAINERS[protocol].tolerance)


def check(settings: Settings, benchmark: bool = False) -> None:
    family, name = settings.family, settings.protocol
    sampler, trainer = SAMPLERS[settings.sampler], TRAINERS[name]
    require(
        settings.penalty in family.penalties,
        f"{family.name} has an {family.penalties[0]} penalty",
        "leave out ⟨penalty⟩",
    )
    if not trainer.supports(family):
        others = " or ".join(own.name for own in TRAINERS.own() if own.supports(family))
        remedy = f"use {others or 'the protocol of its package'} for {family.name}"
        raise SettingsError(f"the {name} protocol fits only {trainer.fits}", remedy)
    rows, least = settings.coreset, sampler.fewest_draws
    require_range("coreset", isinstance(rows, str) or rows >= least, f"of {least} or more, or none")
    require(
        not settings.margin_step or "margin_step" in trainer.options,
        f"the protocol {name} shows the key holder no margins to round",
        "leave out ⟨margin_step⟩",
    )
    require(
        sampler.oblivious or not settings.private,
        f"the sampler {sampler.name} picks rows by their data, so the sample itself would "
        "break differential privacy",
        "use ⟨sampler=uniform⟩",
    )
    require(
        bool(trainer.private or not settings.private),
        f"the protocol {name} opens values without noise",
        "use ⟨protocol=gram⟩ with ⟨epsilon⟩",
    )
    require(
        benchmark or not sampler.needs_classes,
        f"the sampler {sampler.name} needs the labels at every party, so it is benchmark-only",
        "use sqrt-leverage",
    )


def settings_from(options: Mapping[str, Any], benchmark: bool = False) -> Settings:
    check(settings := with_defaults(Settings.parse(options)), benchmark)
    return settings


def job_for(settings: Settings, parties: Iterable[str], label_party: str, **rest: Any) -> Job:
    program = UNSET if (name := TRAINERS[settings.protocol].program) == MEDIATED else name
    roster = Roster(parties=tuple(parties), label_party=label_party, program_name=program, **rest)
    return Job(settings=settings, roster=roster)


def taken_on_trust(settings: Settings) -> list[str]:
    """For the ledger's assumptions."""
    chosen: list[tuple[Registry[Any], str]]
    chosen = [
        (FAMILIES, settings.model),
        (SAMPLERS, settings.sampler),
        (TRAINERS, settings.protocol),
    ]
    return [
        f"The {own.what} {name} comes from another package, and does no more than it declares."
        for own, name in chosen
        if name in own.plug_ins
    ]
