"""From the names in a job's settings to the code that runs it, and whether they go together."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import UNSET, structs

from secure_vfl.errors import SettingsError, require, require_range
from secure_vfl.models.families import FAMILIES
from secure_vfl.programs import MEDIATED, SEALED
from secure_vfl.protocols.mediated import workflow as mediated
from secure_vfl.protocols.methods import METHODS, SAMPLERS
from secure_vfl.protocols.sealed import workflow as sealed
from secure_vfl.protocols.workflow import Workflow
from secure_vfl.registry import Registry
from secure_vfl.settings import Job, Roster, Settings

WORKFLOWS: dict[str, Workflow] = {MEDIATED: mediated.WORKFLOW, SEALED: sealed.WORKFLOW}
_PRIVATE_DEFAULTS = "uniform", "gram"


def workflow_for(job: Job) -> Workflow:
    return WORKFLOWS[job.roster.program_name or MEDIATED]


def with_defaults(settings: Settings) -> Settings:
    """It needs no plug-in for settings that are complete, as those of a stored model are."""
    complete = settings.sampler and settings.penalty and settings.tol
    if complete and (name := settings.protocol) and name not in METHODS.built_in():
        return settings
    defaults: dict[str, Any] = {}
    if not (complete and settings.protocol):
        family = settings.family
        usual = _PRIVATE_DEFAULTS if settings.private else (family.sampler, family.protocol)
        defaults = {"sampler": usual[0], "protocol": usual[1], "penalty": family.penalties[0]}
    method = METHODS[settings.protocol or defaults["protocol"]]
    defaults |= {"tol": method.tolerance, **method.defaults(settings)}
    fields = {name: getattr(settings, name) for name in defaults}
    # An empty name and a zero tolerance ask for the default, but a step of zero means exact.
    wanted = [x for x, own in fields.items() if own in ("", UNSET) or (x == "tol" and not own)]
    return structs.replace(settings, **{name: defaults[name] for name in wanted})


def _require_noise(protocol: str) -> None:
    require(
        bool(METHODS[protocol].private),
        f"the protocol {protocol} opens values without noise",
        "use ⟨protocol=gram⟩ with ⟨epsilon⟩",
    )


def check(settings: Settings, benchmark: bool = False) -> None:
    family, name = settings.family, settings.protocol
    sampler, method = SAMPLERS[settings.sampler], METHODS[name]
    require(
        settings.penalty in family.penalties,
        f"{family.name} has an {family.penalties[0]} penalty",
        "leave out ⟨penalty⟩",
    )
    if not method.supports(family):
        others = " or ".join(own.name for own in METHODS.own() if own.supports(family))
        remedy = f"use {others or 'the protocol of its package'} for {family.name}"
        raise SettingsError(f"the {name} protocol fits only {method.fits}", remedy)
    if settings.private:
        _require_noise(name)
    method.check(settings)
    require(
        bool(method.draws_by(sampler)),
        f"the protocol {name} cannot draw by the sampler {sampler.name}",
        "that sampler follows the labels, so it needs ⟨protocol=sealed⟩, which hides the sample"
        if sampler.shows_labels
        else "use another ⟨protocol⟩, or let it draw: its default sampler, and ⟨coreset⟩ as a size",
    )
    rows, least = settings.coreset, sampler.fewest_draws
    require_range("coreset", isinstance(rows, str) or rows >= least, f"of {least} or more, or none")
    require(
        not settings.margin_step or "margin_step" in method.options,
        f"the protocol {name} opens no margins to round",
        "leave out ⟨margin_step⟩",
    )
    require(
        not settings.round_form or "round_form" in method.options,
        f"the protocol {name} has only one form",
        "leave out ⟨round_form⟩",
    )
    refining = " or ".join(f"⟨protocol={x.name}⟩" for x in METHODS.own() if "refine" in x.options)
    require(
        not settings.refine or "refine" in method.options,
        f"the protocol {name} makes no passes over all rows",
        f"leave out ⟨refine⟩, or use {refining}",
    )
    for option in ("class_weight", "classes"):
        unfit = getattr(settings, option) and not family.binary
        require(not unfit, f"{family.name} has no classes", f"leave out ⟨{option}⟩")
    require(
        sampler.oblivious or not settings.private,
        f"the sampler {sampler.name} picks rows by their data, so the sample itself would "
        "break differential privacy",
        "use ⟨sampler=uniform⟩",
    )
    require(
        benchmark or not sampler.needs_classes,
        f"the sampler {sampler.name} needs the labels at every party, so it is benchmark-only",
        "use sqrt-leverage",
    )


def require_one_plain_fit(settings: Settings, tool: str) -> None:
    """For the tools that hold a run against one unweighted fit of the pooled data."""
    unfit = [
        (settings.lambdas, "a list for ⟨lambda⟩", "give one value"),
        (settings.classes, "several classes", "fit one against the rest with ⟨positive⟩"),
        (settings.weighs, "weights", "leave them out"),
        (settings.bins, "⟨bins⟩", "leave it out"),
        (settings.repeated_ids, "several rows for one ID", "keep one"),
        (settings.family.counts, "a model of counts", "use another ⟨model⟩"),
    ]
    for asked, what, remedy in unfit:
        require(not asked, f"{tool} does not cover {what}", remedy)


def settings_from(options: Mapping[str, Any], benchmark: bool = False) -> Settings:
    if options.get("epsilon") and (protocol := options.get("protocol")):
        _require_noise(str(protocol))  # Before the user is asked for a delta and a schema.
    check(settings := with_defaults(Settings.parse(options)), benchmark)
    return settings


def job_for(settings: Settings, parties: Iterable[str], label_party: str, **rest: Any) -> Job:
    program = UNSET if (name := METHODS[settings.protocol].program) == MEDIATED else name
    roster = Roster(parties=tuple(parties), label_party=label_party, program_name=program, **rest)
    return Job(settings=settings, roster=roster)


def taken_on_trust(settings: Settings) -> list[str]:
    """For the ledger's assumptions."""
    chosen: list[tuple[Registry[Any], str]]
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
