"""The one summary of a run, which is printed as text or as JSON."""

from collections.abc import Mapping, Sequence

import msgspec

from secure_vfl.errors import spell
from secure_vfl.jobs.catalogue import taken_on_trust, workflow_for
from secure_vfl.net.meter import Meter
from secure_vfl.protocols.workflow import Counts, PartyResult, Trained
from secure_vfl.runtime.ledger import assumptions, disclosures, ledger
from secure_vfl.runtime.views import Declaration
from secure_vfl.settings import AnyJob, Job
from secure_vfl.stores.model_part import in_own_units
from secure_vfl.stores.record import Summary

VERSION = 1
STOPPED = "training stopped at"


def one_process_note(job: Job) -> str:
    how = {"local": "joined on their IDs locally", "private": "aligned by private set intersection"}
    return f"All roles ran in one process, and the files were {how[job.settings.align]}."


def of_job(job: AnyJob, declarations: Sequence[Declaration]) -> Summary:
    disclosed = disclosures(job, declarations)
    return {
        "version": VERSION,
        "settings": msgspec.to_builtins(job.settings),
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


def before_training(job: Job, sampled: bool, tested: bool) -> Summary:
    summary = of_job(job, workflow_for(job).training_view(job, sampled, tested))
    return summary | {"assumptions": summary["assumptions"] + taken_on_trust(job.settings)}


def of_training(job: Job, counts: Counts, predicts: bool = False) -> Summary:
    """The ledger covers the protocols that ran and, if the model `predicts` later, that too."""
    sampled, tested = counts.coreset_rows < counts.rows, predicts or counts.test_rows > 0
    return before_training(job, sampled, tested)


def of_trained(job: Job, trained: Trained, meter: Meter, predicts: bool = False) -> Summary:
    """What the role that steers a training run knows of it."""
    sizes, fit = trained.sizes, trained.fit
    summary: Summary = {
        **trained.counts._asdict(),
        "features": sizes.columns - 1,
        "rounds": fit.rounds,
        "converged": fit.converged,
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
    if not fit.converged:
        warning = f"{STOPPED} ⟨max_rounds={fit.rounds}⟩ before it converged; raise that"
        coarse = ", or use a finer ⟨margin_step⟩ or a looser ⟨tol⟩" * bool(job.settings.margin_step)
        summary["warnings"].append(spell(warning + coarse))
    return summary


def of_parties(parties: Mapping[str, PartyResult]) -> Summary:
    """What these parties know. Without the label party, coefficients lack the label's unit."""
    label_party = next((result for result in parties.values() if result.part.target), None)
    target = label_party.part.target if label_party else None
    coefficients, intercept = in_own_units({name: own.part for name, own in parties.items()})
    for name, result in parties.items():
        for column in (*result.constant, *result.left_out):
            coefficients[name].setdefault(column, 0.0)
    return {
        "coefficients": coefficients,
        "intercept": intercept,
        "classes": list(target.classes) if target else [],
        "test": label_party.test if label_party else {},
        "left_out": {name: result.left_out for name, result in parties.items()},
        "notes": [f"{name}: {note}" for name, result in parties.items() for note in result.notes],
        "warnings": [warning for result in parties.values() for warning in result.warnings],
    }


def with_parties(summary: Summary, parties: Mapping[str, PartyResult]) -> Summary:
    own = of_parties(parties)
    return summary | own | {key: summary[key] + own[key] for key in ("notes", "warnings")}
