"""The one summary of a run, which is printed as text or as JSON."""

from collections.abc import Mapping, Sequence

import msgspec

from secure_vfl.agreed.job import AnyJob, Job
from secure_vfl.agreed.settings import CommonSettings, Settings
from secure_vfl.errors import spell
from secure_vfl.jobs import advice, validation
from secure_vfl.jobs.catalogue import taken_on_trust, workflow_for
from secure_vfl.models.optimisers import Verdict
from secure_vfl.net.meter import Meter
from secure_vfl.protocols import review
from secure_vfl.protocols.assessment import Assessment
from secure_vfl.protocols.workflow import Counts, PartyResult, Predictions, Trained
from secure_vfl.runtime.ledger import assumptions, disclosures, ledger
from secure_vfl.runtime.views import Declaration
from secure_vfl.stores.parts import ModelPart
from secure_vfl.stores.record import Summary

VERSION = 1
_EVEN_IF_UNSET = "insecure_short_key", "seed", "sampler", "epsilon", "delta", "schema"


def one_process_note(job: Job) -> str:
    how = {"local": "joined on their IDs locally", "private": "aligned by private set intersection"}
    return f"All roles ran in one process, and the files were {how[job.settings.align]}."


def whole_model_notes(job: Job) -> list[str]:
    held = "Since you hold every file, you see the whole model and exact test figures."
    return [f"{held} No role does: see the ledger."] if job.roster.program.paired else []


def of_settings(settings: CommonSettings) -> Summary:
    """Most options appear only where they apply."""
    return {
        name: value
        for name, value in msgspec.to_builtins(settings).items()
        if name in _EVEN_IF_UNSET or (value is not None and value is not False)
    }


def of_job(job: AnyJob, declarations: Sequence[Declaration]) -> Summary:
    disclosed = disclosures(job, declarations)
    return {
        "version": VERSION,
        "settings": of_settings(job.settings),
        "parties": list(job.roster.parties),
        "label_party": job.roster.label_party,
        "ledger": ledger(job, disclosed),
        "disclosures": disclosed,
        "assumptions": assumptions(job, declarations),
        "notes": [],
        "warnings": job.settings.warnings,
    }


def of_run(job: AnyJob, declarations: Sequence[Declaration], meter: Meter) -> Summary:
    return of_job(job, declarations) | meter.cost()


def training_view(job: Job, sampled: bool, tested: bool) -> list[Declaration]:
    """The program's, and the review that follows it between programs."""
    reviewing = [review.DECLARATION] if job.networked else []
    return [*workflow_for(job).training_view(job, sampled, tested), *reviewing]


def views_ahead(job: Job) -> dict[str, list[Declaration]]:
    """By task, before any size is known."""
    workflow, settings = workflow_for(job), job.settings
    training = training_view(job, settings.coreset != "none", settings.tests)
    return {"training": training, "scoring": workflow.prediction_view(job)}


def of_tasks(job: Job, views: Mapping[str, Sequence[Declaration]]) -> Summary:
    """One ledger for them all. `during` has, for each task, who learns each of its entries."""
    summary = of_job(job, [*dict.fromkeys(x for view in views.values() for x in view)])
    summary["assumptions"] += taken_on_trust(job.settings) if "training" in views else []
    summary["during"] = {
        task: {entry["name"]: entry["who"] for entry in disclosures(job, view)}
        for task, view in views.items()
    }
    return summary


def of_training(job: Job, counts: Counts, predicts: bool = False) -> Summary:
    """The ledger covers the protocols that ran and, if the model `predicts` later, that too."""
    workflow, sampled = workflow_for(job), counts.coreset_rows < counts.rows
    views = {"training": training_view(job, sampled, counts.test_rows > 0)}
    return of_tasks(job, views | ({"scoring": workflow.prediction_view(job)} if predicts else {}))


def with_verdict(summary: Summary, settings: Settings, verdict: Verdict) -> Summary:
    known: Summary = {"rounds": verdict.rounds, "converged": verdict.converged}
    if settings.refine:
        known |= {"passes": verdict.passes, "gap": verdict.gap}
    warnings = summary["warnings"] + advice.on_convergence(settings, verdict)
    return summary | known | {"warnings": warnings}


def of_trained(job: Job, trained: Trained, meter: Meter, predicts: bool = False) -> Summary:
    """What the role that steers a training run knows of it."""
    sizes, fit, verdict = trained.sizes, trained.fit, trained.verdict(job.settings)
    summary: Summary = {
        **trained.counts._asdict(),
        "features": sizes.columns - 1,
        "rounds": verdict.rounds,
        "converged": verdict.converged,
        **of_training(job, trained.counts, predicts),
        **meter.cost(),
    }
    if computed := trained.computed_bytes:
        summary["saving"] = {"all_rows_bytes": computed[1], "factor": computed[1] / computed[0]}
    if pilot := trained.workload.pilot:
        summary["pilot"] = {"rows": pilot.sizes.sampled, "rounds": pilot.rounds}
    if job.settings.private:
        epsilon, delta, sigma = job.settings.epsilon, job.settings.delta, fit.noise
        summary["privacy"] = {"epsilon": epsilon, "delta": delta, "sigma": sigma}
    for unit in meter.cost():
        spent = summary[unit]["by_phase"]
        early = [phase for phase in ("setup", "align") if phase in spent]
        summary[unit]["by_phase"] = dict.fromkeys([*early, "coreset"], 0) | spent
    if job.settings.lambdas:
        summary["validation_rows"] = trained.workload.validation_rows
        summary["settings"]["lambda"] = job.settings.strengths[trained.choice]
    return with_verdict(summary, job.settings, verdict)


def coefficients_of(
    parts: Mapping[str, ModelPart], unused: Mapping[str, list[str]] = {}
) -> Summary:
    """Nothing, if they are in shares. Without the label party they lack the label's unit."""
    if any(part.hidden for part in parts.values()):
        return {}
    target = next((part.target for part in parts.values() if part.target), None)
    count = next(iter(parts.values())).job.settings.targets
    fits = [validation.of_a_fit(parts, place, unused) for place in range(count)]
    # Only the label party knows what the classes are called.
    names = target.classes if target else [f"class {place + 1}" for place in range(count)]
    return {"by_class": dict(zip(names, fits, strict=True))} if count > 1 else fits[0]


def on_own_coefficients(part: ModelPart) -> list[str]:
    """Notes, for a party that has only its own part."""
    family = part.job.settings.family
    if part.hidden:
        later = " `run --predict` prints them, and stores none." if part.target else ""
        return [f"The model is in shares, so this party has no coefficients.{later}"]
    notes = ["This is only this party's part of the intercept."]
    if not (family.binary or family.counts or part.target):
        notes.append("Its figures are in standard deviations of the label.")
    return notes


def stability_of(parties: Mapping[str, Predictions]) -> Summary:
    """The score's is for the label party to fill in."""
    columns = {name: dict(own.stability) for name, own in parties.items()}
    return {"stability": {"score": None, "columns": columns}} if parties else {}


def _assessed(found: Assessment) -> Summary:
    deciles = [{"joint": joint, "baseline": alone} for joint, alone in found.calibration]
    by_class = dict(zip(found.classes, deciles, strict=False))
    return {
        "baseline": found.metrics[1],
        "difference": found.differences,
        "calibration": by_class if len(deciles) > 1 else deciles[0],
    } | ({"gains": found.gains} if found.gains else {})


def of_parties(parties: Mapping[str, PartyResult]) -> Summary:
    """What these parties know."""
    label_party = next((result for result in parties.values() if result.part.target), None)
    target = label_party.part.target if label_party else None
    settings = next(iter(parties.values())).part.job.settings
    unused = {name: [*result.constant, *result.left_out] for name, result in parties.items()}
    summary: Summary = {
        **coefficients_of({name: result.part for name, result in parties.items()}, unused),
        "classes": list(target.classes) if target else [],
        "test": label_party.test if label_party else {},
        "left_out": {name: result.left_out for name, result in parties.items()},
        "notes": [f"{name}: {note}" for name, result in parties.items() for note in result.notes],
        "warnings": [warning for result in parties.values() for warning in result.warnings],
    }
    if target and target.threshold:
        summary["threshold"] = target.threshold
    if label_party and label_party.assessment:
        summary |= _assessed(label_party.assessment)
    if (
        label_party
        and target
        and len(target.classes) == 2
        and label_party.part.encoding.with_levels
    ):
        summary["bins"] = validation.of_bins(
            label_party.part.encoding, label_party.local.data.table
        )
    if label_party and label_party.on_shares:
        summary["test_on_shares"] = label_party.on_shares.metrics[0]
    if label_party and label_party.validation:
        compared = zip(settings.strengths, label_party.validation, strict=True)
        summary["validation"] = [{"lambda": strength, **own} for strength, own in compared]
    if settings.lambdas:
        summary["lambda"] = settings.strength
    return summary


def with_parties(summary: Summary, parties: Mapping[str, PartyResult], counts: Counts) -> Summary:
    own, settings = of_parties(parties), next(iter(parties.values())).part.job.settings
    coarse = counts.coreset_rows < counts.rows and settings.passes(counts.rows) < 2
    if own.keys() & {"coefficients", "by_class"}:
        own["notes"] += advice.on_coefficients(settings, coarse) + validation.notes(settings)
        own["warnings"] += validation.warnings(own)
        if coarse and settings.standard_errors:
            own["warnings"].append(spell(validation.OF_A_CORESET))
    for name, result in parties.items():
        if result.assessment:
            own["warnings"] += advice.on_baseline(settings, coarse, name, result.assessment)
    if settings.lambdas:
        own["settings"] = summary["settings"] | {"lambda": settings.strength}
    return summary | own | {key: summary[key] + own[key] for key in ("notes", "warnings")}
