"""`secure-vfl demo`."""

import time
from typing import Any

import click
import numpy as np
from msgspec import structs
from sklearn.linear_model import LogisticRegression, Ridge

from secure_vfl.arrays import Floats
from secure_vfl.bench.problem import Problem
from secure_vfl.bench.sources import Source
from secure_vfl.cli.summaries import figure, show_cost, show_ledger
from secure_vfl.cli.terminal import heading, progress, say, show_table
from secure_vfl.coresets.samplers import UNIFORM
from secure_vfl.crypto.bigint.backend import describe_backend
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.datasets import BUNDLED
from secure_vfl.federation import one_process, summary
from secure_vfl.planning.forecast import bill_for
from secure_vfl.protocols.trainers import Course
from secure_vfl.settings import Job, Settings
from secure_vfl.units import in_bytes, in_time, significant

CORESET, STRENGTH, SEED = 1000, 10.0, 0
METRICS = {"logistic": ("auc", "f1", "log_loss"), "ridge": ("rmse", "r2")}


def _pooled(problem: Problem) -> Floats:
    model = Ridge(STRENGTH)
    if problem.logistic:
        model = LogisticRegression(C=1 / (2 * STRENGTH), solver="newton-cholesky", tol=1e-8)
    model.fit(problem.pooled.x[:, :-1], problem.pooled.y)
    return np.append(model.coef_, model.intercept_)


def _demonstrate(name: str) -> summary.Summary:
    source = Source.from_catalogue(name, None)
    problem = Problem(source, rows=0)
    roster, tables = problem.dealt(parties=3)
    chosen = {"lambda": STRENGTH, "penalty": "l2", "coreset": CORESET, "test_fraction": 0}
    settings = Settings.parse({"model": source.model, "seed": SEED, **chosen})

    def job(**changes: Any) -> Job:
        return Job(settings=structs.replace(settings, **changes), roster=roster)

    heading(BUNDLED[name].title)
    say(f"{source.model.capitalize()} regression on {len(problem.labels):,} rows at three parties.")
    with progress() as report:
        run = one_process.train(job(), tables, "", one_process.Observers(report))
    uniform = one_process.train(job(sampler=UNIFORM, scheme=PLAIN, sum_scheme=PLAIN), tables, "")
    ours, sampled = (
        problem.coefficients(x.part for x in own.parties.values()) for own in (run, uniform)
    )
    models = {
        f"coreset of {CORESET:,}, encrypted": ours,
        f"uniform sample of {CORESET:,}": sampled,
        "all rows, pooled in scikit-learn": _pooled(problem),
    }
    reference, names = problem.reference(settings.penalty, STRENGTH), METRICS[source.model]
    qualities = {title: problem.quality(q, reference, None) for title, q in models.items()}
    rows = [
        (title, *(figure(own[x]) for x in names), f"{abs(own['excess_objective'] or 0):.1%}")
        for title, own in qualities.items()
    ]
    say()
    show_table(["on held-out rows", *names, "objective over optimum"], rows)

    result, extent = summary.of_server(run.job, run.server, run.meter), run.server.extent
    show_cost(result)
    rounds = extent.final.rounds
    whole = bill_for(
        job(coreset="none"), extent._replace(final=Course(extent.offered, rounds))
    ).bytes
    saving = significant(whole / result["bytes"]["total"])
    say(f"All rows would take {in_bytes(whole)} (computed, same rounds): {saving} times more.")
    return result


@click.command("demo")
def command() -> None:
    """Train under 2048-bit Paillier on two bundled data sets."""
    start = time.perf_counter()
    say(f"All roles run in this process. Arithmetic: {describe_backend()}.")
    for name in BUNDLED:
        show_ledger(_demonstrate(name))
    say()
    say(f"Done in {in_time(time.perf_counter() - start)}. Next: secure-vfl train --help")
