"""The one summary of a run, which is printed as text or as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import msgspec

from secure_vfl.net.meter import Meter
from secure_vfl.protocols.ledger import assumptions, disclosures, ledger
from secure_vfl.protocols.noisy_gram import deviation
from secure_vfl.protocols.training import Share, Trained
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import AnyJob, Job

Summary: TypeAlias = dict[str, Any]

VERSION = 1
STOPPED = "training stopped at --max-rounds"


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


def of_server(job: Job, trained: Trained, meter: Meter, predicts: bool = False) -> Summary:
    """What the server knows of a training run. If the model `predicts`, the ledger covers that."""
    sizes, fit, ran = trained.sizes, trained.fit, trained.counts.declarations(job, predicts)
    summary: Summary = {
        **trained.counts._asdict(),
        "features": sizes.columns - 1,
        "rounds": fit.rounds,
        "converged": fit.converged,
        **of_run(job, ran, meter),
    }
    if pilot := trained.extent.pilot:
        summary["pilot"] = {"rows": pilot.sizes.sampled, "rounds": pilot.rounds}
    if job.settings.private:
        epsilon, delta, sigma = job.settings.epsilon, job.settings.delta, deviation(job.settings)
        summary["privacy"] = {"epsilon": epsilon, "delta": delta, "sigma": sigma}
    for unit in meter.cost():
        spent = summary[unit]["by_phase"]
        early = [phase for phase in ("setup", "align") if phase in spent]
        summary[unit]["by_phase"] = dict.fromkeys([*early, "coreset"], 0) | spent
    if not fit.converged:
        warning = f"{STOPPED} {fit.rounds} before it converged; raise that"
        coarse = ", or use a finer --margin-step or a looser --tol" * bool(job.settings.margin_step)
        summary["warnings"].append(warning + coarse)
    return summary


def of_shares(shares: Mapping[str, Share]) -> Summary:
    """What these parties know. Without the label party, coefficients lack the label's unit."""
    label_share = next((share for share in shares.values() if share.part.target), None)
    target = label_share.part.target if label_share else None
    intercept, factor = target.margin_units if target else (0.0, 1.0)
    coefficients = {}
    for name, share in shares.items():
        own, shift = share.part.in_own_units()
        zeros = [*share.constant, *share.left_out]
        scaled = {column: factor * value for column, value in own.items()}
        coefficients[name] = scaled | {column: 0.0 for column in zeros if column not in own}
        intercept += factor * shift
    return {
        "coefficients": coefficients,
        "intercept": intercept,
        "classes": list(target.classes) if target else [],
        "test": label_share.test if label_share else {},
        "left_out": {name: share.left_out for name, share in shares.items()},
        "notes": [f"{name}: {note}" for name, share in shares.items() for note in share.notes],
        "warnings": [warning for share in shares.values() for warning in share.warnings],
    }


def with_shares(summary: Summary, shares: Mapping[str, Share]) -> Summary:
    own = of_shares(shares)
    return summary | own | {key: summary[key] + own[key] for key in ("notes", "warnings")}
