"""`secure-vfl demo`."""

import time

import click
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from secure_vfl.arrays import Floats
from secure_vfl.cli.summaries import show_cost, show_ledger
from secure_vfl.cli.terminal import heading, progress, say, show_table
from secure_vfl.crypto.bigint.backend import describe_backend
from secure_vfl.jobs import one_process, summary
from secure_vfl.jobs.catalogue import job_for, settings_from
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.datasets import BUNDLED
from secure_vfl.lab.planning.forecast import costs_of
from secure_vfl.lab.report.quality import figure
from secure_vfl.protocols.sizes import FitWorkload
from secure_vfl.runtime.context import Observers
from secure_vfl.stores.record import Summary
from secure_vfl.units import in_bytes, in_time, significant

CORESET, STRENGTH = 1000, 10.0
METRICS = "auc", "f1", "log_loss", "rmse", "r2"


def _pooled(problem: Problem) -> Floats:
    model = Ridge(STRENGTH)
    if problem.family.binary:
        model = LogisticRegression(C=1 / (2 * STRENGTH), solver="newton-cholesky", tol=1e-8)
    model.fit(problem.pooled.x[:, :-1], problem.pooled.y)
    return np.append(model.coef_, model.intercept_)


def _demonstrate(name: str) -> Summary:
    source = Source.from_catalogue(name, None)
    problem = Problem(source, rows=0)
    tables = problem.dealt(parties=2)
    chosen = {"lambda": STRENGTH, "protocol": "sealed", "coreset": CORESET, "test_fraction": 0}
    settings = settings_from({"model": source.model, **chosen})
    job = job_for(settings, tables, next(iter(tables)))
    heading(BUNDLED[name])
    say(f"{source.model.capitalize()} regression on {len(problem.labels):,} rows at two parties.")
    with progress() as report:
        run = one_process.train(job, tables, "", Observers(report))
    uniform = one_process.train(job.unencrypted(sampler="uniform"), tables, "")
    ours, sampled = (
        problem.coefficients(x.part for x in own.parties.values()) for own in (run, uniform)
    )
    models = {
        f"hidden coreset of {CORESET:,}, encrypted": ours,
        f"uniform sample of {CORESET:,}": sampled,
        "all rows, pooled in scikit-learn": _pooled(problem),
    }
    reference = problem.reference(settings.penalty, STRENGTH)
    qualities = {title: problem.quality(q, reference, None) for title, q in models.items()}
    names = [name for name in METRICS if name in next(iter(qualities.values()))]
    rows = [
        (title, *(figure(own[x]) for x in names), f"{abs(own['excess_objective'] or 0):.1%}")
        for title, own in qualities.items()
    ]
    say()
    show_table(["on held-out rows", *names, "objective over optimum"], rows)
    say("Draws vary. A guided one gains most where a few rows matter, as with a rare class.")

    result, workload = summary.of_trained(run.job, run.result, run.meter), run.result.workload
    show_cost(result)
    everything = workload._replace(final=FitWorkload(workload.offered, workload.final.rounds))
    whole = costs_of(job.changed(coreset="none"), everything).bytes
    saving = significant(whole / result["bytes"]["total"])
    say(f"All rows would take {in_bytes(whole)} (computed, same rounds): {saving} times more.")
    return result


@click.command("demo")
def command() -> None:
    """Train two parties on a hidden coreset, under 2048-bit Paillier, on two bundled data sets."""
    start = time.perf_counter()
    say(
        "Under --protocol sealed, party1 holds the label and half of the columns, and party2 the "
        f"rest.\nBoth run in this process. Arithmetic: {describe_backend()}."
    )
    for name in BUNDLED:
        result = _demonstrate(name)
    show_ledger(result, "`train --json`")  # It is the same for both.
    say()
    say(f"Done in {in_time(time.perf_counter() - start)}. Next: secure-vfl train --help")
