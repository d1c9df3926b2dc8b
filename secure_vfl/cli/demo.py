"""`secure-vfl demo`: the paper's design and `sealed`, on the same data."""

from typing import Any, NamedTuple

import click
import numpy as np
from sklearn.linear_model import LogisticRegression

from secure_vfl.arrays import Floats
from secure_vfl.cli.summaries import show_cost
from secure_vfl.cli.terminal import heading, progress, say, show_table, show_wrapped
from secure_vfl.crypto.bigint.backend import describe_backend
from secure_vfl.jobs import one_process, summary
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.datasets import BUNDLED
from secure_vfl.lab.planning.forecast import costs_of
from secure_vfl.lab.report.quality import figure
from secure_vfl.protocols.sizes import FitWorkload
from secure_vfl.runtime.context import Observers
from secure_vfl.units import in_bytes, in_percent, significant

DATA, PENALTY, STRENGTH = "shuttle", "l2", 1.0


class Design(NamedTuple):
    name: str
    options: dict[str, Any]
    steps: str
    trusts: str


DESIGNS = (
    Design(
        "the paper's design",
        {"protocol": "shuffled", "sampler": "paper", "round_form": "encrypted"},
        "The parties score their rows in the clear, and send sums and scores under Paillier. A "
        "server adds up the weights, and trains on the coreset by encrypted gradients. It sees "
        "which rows were drawn and their weights, which can give away their labels.",
        "a server and a key holder",
    ),
    Design(
        "sealed, the default",
        {},
        "Each party draws rows that the other never learns of, and the two train on shares of "
        "them. A few passes over all rows then reach the pooled model. The label party sees "
        "losses, and gradients in a secret basis.",
        "no third party",
    ),
)


def _pooled(problem: Problem) -> Floats:
    model = LogisticRegression(C=1 / (2 * STRENGTH), solver="newton-cholesky", tol=1e-8)
    pooled = problem.twin().pooled
    model.fit(pooled.x[:, :-1], pooled.y)
    return np.append(model.coef_, model.intercept_)


def _quality(problem: Problem, q: Floats) -> list[str]:
    found = problem.twin().quality(q, problem.twin().reference(PENALTY, STRENGTH), None)
    return [figure(found["auc"]), in_percent(round(abs(found["excess_objective"] or 0), 6))]


def _run(design: Design, problem: Problem, model: str) -> list[str]:
    """Gives its row of the table."""
    tables = problem.dealt(parties=2)
    common = {"model": model, "penalty": PENALTY, "lambda": STRENGTH, "test_fraction": 0}
    job = job_for(settings_from(common | design.options), tables, next(iter(tables)))
    heading(design.name.capitalize())
    show_wrapped(design.steps)
    with progress() as report:
        run = one_process.train(job, tables, "", Observers(report))
    result, workload = summary.of_trained(job, run.result, run.meter), run.result.workload
    say(f"It took {result['rounds']} rounds on {result['coreset_rows']:,} rows.")
    show_cost(result)
    everything = workload._replace(final=FitWorkload(workload.offered, result["rounds"]), every=())
    sent, whole = result["bytes"]["total"], costs_of(job.changed(coreset="none"), everything).bytes
    q = problem.twin().coefficients(party.part for party in run.parties.values())
    traffic = in_bytes(sent), in_bytes(whole), f"{significant(whole / sent)}×"
    return [design.name, design.trusts, *traffic, *_quality(problem, q)]


@click.command("demo")
def command() -> None:
    """Train on bundled data, by the paper's design and by sealed."""
    source = Source.from_catalogue(DATA, None)
    problem = Problem(source, rows=0)
    say(BUNDLED[DATA], "bold")
    show_wrapped(
        f"Two parties fit one {source.model} model to {len(problem.train):,} rows. One holds the "
        "label and half of the columns, and the other the rest. Every role runs in this process. "
        f"Arithmetic: {describe_backend()}."
    )
    rows = [_run(design, problem, source.model) for design in DESIGNS]
    rows.append(["scikit-learn", "whoever pools the data", "", "", ""])
    rows[-1] += _quality(problem, _pooled(problem))
    heading("Side by side")
    show_wrapped(
        "Traffic is measured. That on all rows is computed, for as many of the same rounds. Excess "
        "is that of the objective over its optimum, and varies with the draw. For your own files "
        "and each job's ledger, see secure-vfl train --help."
    )
    header = ["", "must trust", "traffic", "all rows", "saving", "test AUC", "excess"]
    show_table(header, rows, left=2)
