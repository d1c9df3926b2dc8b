"""The one summary of a run, which is printed as text or as JSON."""

from collections.abc import Mapping, Sequence

import msgspec

from secure_vfl.agreed.job import AnyJob, Job
from secure_vfl.agreed.settings import CommonSettings, Settings
from secure_vfl.jobs import advice
from secure_vfl.jobs.catalogue import taken_on_trust, workflow_for
from secure_vfl.models.optimisers import Verdict
from secure_vfl.net.meter import Meter
from secure_vfl.protocols.assessment import Assessment
from secure_vfl.protocols.workflow import Counts, PartyResult, Trained
from secure_vfl.runtime.ledger import assumptions, disclosures, ledger
from secure_vfl.runtime.views import Declaration
from secure_vfl.stores.parts import in_own_units
from secure_vfl.stores.record import Summary

VERSION = 1
_EVEN_IF_UNSET = "insecure_short_key", "seed", "sampler", "epsilon", "delta", "schema"


def one_process_note(job: Job) -> str:
    how = {"local": "joined on their IDs locally", "private": "aligned by private set intersection"}
    return f"All roles ran in one process, and the files were {how[job.settings.align]}."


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


def before_training(job: Job, sampled: bool, tested: bool, predicts: bool = False) -> Summary:
    view = (workflow := workflow_for(job)).training_view(job, sampled, tested)
    later = workflow.prediction_view(job) if predicts else []
    summary = of_job(job, [*view, *(own for own in later if own not in view)])
    return summary | {"assumptions": summary["assumptions"] + taken_on_trust(job.settings)}


def of_training(job: Job, counts: Counts, predicts: bool = False) -> Summary:
    """The ledger covers the protocols that ran and, if the model `predicts` later, that too."""
    sampled, tested = counts.coreset_rows < counts.rows, predicts or counts.test_rows > 0
    return before_training(job, sampled, tested, predicts)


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


def _fitted(parties: Mapping[str, PartyResult], place: int) -> Summary:
    coefficients, intercept = in_own_units({x: own.part for x, own in parties.items()}, place)
    for name, result in parties.items():
        for column in (*result.constant, *result.left_out):
            coefficients[name].setdefault(column, 0.0)
    return {"coefficients": coefficients, "intercept": intercept}


def _assessed(found: Assessment) -> Summary:
    deciles = [{"joint": joint, "baseline": alone} for joint, alone in found.calibration]
    by_class = dict(zip(found.labels.classes, deciles, strict=False))
    return {
        "baseline": found.metrics[1],
        "difference": found.differences,
        "calibration": by_class if len(deciles) > 1 else deciles[0],
    }


def of_parties(parties: Mapping[str, PartyResult]) -> Summary:
    """What these parties know. Without the label party, coefficients lack the label's unit."""
    label_party = next((result for result in parties.values() if result.part.target), None)
    target = label_party.part.target if label_party else None
    settings = next(iter(parties.values())).part.job.settings
    classes = list(target.classes) if target else []
    # Only the label party knows what the classes are called.
    names = classes or [f"class {place + 1}" for place in range(settings.targets)]
    fits = [_fitted(parties, place) for place in range(settings.targets)]
    summary: Summary = {
        **({"by_class": dict(zip(names, fits, strict=True))} if settings.classes else fits[0]),
        "classes": classes,
        "test": label_party.test if label_party else {},
        "left_out": {name: result.left_out for name, result in parties.items()},
        "notes": [f"{name}: {note}" for name, result in parties.items() for note in result.notes],
        "warnings": [warning for result in parties.values() for warning in result.warnings],
    }
    if target and target.threshold:
        summary["threshold"] = target.threshold
    if label_party and label_party.assessment:
        summary |= _assessed(label_party.assessment)
    if label_party and label_party.validation:
        compared = zip(settings.strengths, label_party.validation, strict=True)
        summary["validation"] = [{"lambda": strength, **own} for strength, own in compared]
    if settings.lambdas:
        summary["lambda"] = settings.strength
    return summary


def with_parties(summary: Summary, parties: Mapping[str, PartyResult], counts: Counts) -> Summary:
    own, sampled = of_parties(parties), counts.coreset_rows < counts.rows
    settings = next(iter(parties.values())).part.job.settings
    own["notes"] += advice.on_coefficients(settings, sampled)
    for name, result in parties.items():
        if result.assessment:
            own["warnings"] += advice.on_baseline(settings, sampled, name, result.assessment)
    if settings.lambdas:
        own["settings"] = summary["settings"] | {"lambda": settings.strength}
    return summary | own | {key: summary[key] + own[key] for key in ("notes", "warnings")}
