"""The one summary of a run, which is printed as text or as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import msgspec

from secure_vfl.net.meter import Meter
from secure_vfl.protocols import training
from secure_vfl.protocols.ledger import assumptions, ledger
from secure_vfl.protocols.training import Share, Trained
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import Job

Summary: TypeAlias = dict[str, Any]

VERSION = 1
ONE_PROCESS = "All roles ran in one process, and the files were joined on their IDs locally."


def of_run(job: Job, declarations: Sequence[Declaration], meter: Meter) -> Summary:
    return {
        "version": VERSION,
        "settings": msgspec.to_builtins(job.settings),
        "parties": list(job.roster.parties),
        "label_party": job.roster.label_party,
        **meter.cost(),
        "ledger": ledger(job, declarations),
        "assumptions": assumptions(job),
        "notes": [],
        "warnings": [],
    }


def of_server(job: Job, trained: Trained, meter: Meter) -> Summary:
    """What the server knows of a training run."""
    sizes, fit = trained.sizes, trained.fit
    ran = training.declarations(job.settings, sizes.sampled < sizes.rows, trained.test_rows > 0)
    summary = {
        "rows": sizes.rows,
        "test_rows": trained.test_rows,
        "coreset_rows": sizes.sampled,
        "features": sizes.columns - 1,
        "rounds": fit.rounds,
        "converged": fit.converged,
        **of_run(job, ran, meter),
    }
    for unit in meter.cost():
        summary[unit]["by_phase"] = {"setup": 0, "coreset": 0} | summary[unit]["by_phase"]
    if not fit.converged:
        warning = f"training stopped at --max-rounds {fit.rounds} before it converged; raise that"
        summary["warnings"].append(warning)
    return summary


def with_shares(summary: Summary, shares: Mapping[str, Share]) -> Summary:
    """Adds what the parties know. Only a run in one process has all of it in one place."""
    label_share = shares[summary["label_party"]]
    target = label_share.part.target
    intercept, factor = target.margin_units if target else (0.0, 1.0)
    coefficients = {}
    for name, share in shares.items():
        own, shift = share.part.in_own_units()
        zeros = [*share.constant, *share.left_out]
        scaled = {column: factor * value for column, value in own.items()}
        coefficients[name] = scaled | {column: 0.0 for column in zeros if column not in own}
        intercept += factor * shift
    return summary | {
        "coefficients": coefficients,
        "intercept": intercept,
        "classes": list(target.classes) if target else [],
        "test": label_share.test,
        "left_out": {name: share.left_out for name, share in shares.items()},
        "notes": [*summary["notes"], *(f"{n}: {x}" for n, s in shares.items() for x in s.notes)],
        "warnings": [*summary["warnings"], *label_share.warnings],
    }
