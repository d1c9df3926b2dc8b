"""What the audit finds on real data, with and without each remedy. It needs no cipher.

Usage: python benchmarks/leakage.py [NAME ...] --data DIR
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.audit.gram import records_from_gram, records_from_retraining
from secure_vfl.lab.audit.hosts import as_host
from secure_vfl.lab.audit.labels import labels_from_weights
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.audit.scores import records_from_margins, records_from_scores, rows_linked
from secure_vfl.lab.bench.sources import Source, load

SEEDS, TRIES, STEPS = range(5), 10, (0, 0.0625, 0.25)
TEXTS = [
    "job",
    "marital",
    "education",
    "default",
    "housing",
    "loan",
    "contact",
    "month",
    "poutcome",
]
FOLDER = Path()


@cache
def whole(name):
    source = Source.from_catalogue(name, FOLDER)
    return source.model, load(source).table


def recorded(name, own, partners=None, rows=None, **options):
    """The first party has the label and the columns `own`. By default the other has the rest."""
    model, table = whole(name)
    table = table.take(np.arange(rows or len(table)))
    partners = partners or [column for column in table.columns if column not in own]
    tables = {
        "a": replace(table, columns={column: table.columns[column] for column in own}),
        "b": replace(
            table, columns={column: table.columns[column] for column in partners}, labels=None
        ),
    }
    papers = {"protocol": "mediated", "sampler": "paper", "score_step": 0, "margin_step": 0}
    settings = settings_from({"model": model, "scheme": "insecure-plain", **papers, **options})
    return record(job_for(settings, tables, "a"), tables)


def first_half(name):
    columns = list(whole(name)[1].columns)
    return columns[: len(columns) // 2]


def figures(seen, *chosen):
    found = [finding for attack in chosen for finding in attack(seen)]
    values = {f"{x.role}: {x.metric}": x.value for x in found}
    return values | {"baseline": found[0].baseline, **seen.run.parties["a"].test}


def medians(runs):
    runs = list(runs)
    return {name: round(float(np.median([run[name] for run in runs])), 4) for name in runs[0]}


def scores():
    """Bank marketing: the partner has all nine columns of text."""
    own = [column for column in whole("bank")[1].columns if column not in TEXTS]
    for step in STEPS:
        runs = (recorded("bank", own, score_step=step, seed=seed) for seed in SEEDS)
        yield step, medians(figures(seen, records_from_scores) for seen in runs)


def margins():
    """Bank marketing with only its columns of text."""
    for step in STEPS:
        runs = [
            recorded("bank", TEXTS[:4], TEXTS[4:], margin_step=step, seed=seed) for seed in SEEDS
        ]
        yield (
            step,
            medians(figures(x, records_from_margins, rows_linked) for x in runs),
        )


def retraining():
    """Credit default, growing by one row at a time."""
    own, rows = first_half("credit-default"), len(whole("credit-default")[1])
    for setting, options in {
        "all rows": {"coreset": "none", "test_fraction": 0, "max_rounds": 1},
        "all rows, gradient": {"coreset": "none", "test_fraction": 0, "protocol": "gradient"},
        "a fresh coreset": {"test_fraction": 0, "max_rounds": 1},
    }.items():
        runs = [
            recorded("credit-default", own, rows=rows - k, **options) for k in range(TRIES, -1, -1)
        ]
        yield setting, next(records_from_retraining(runs)).value


def ridge():
    """CASP, with a label party that has no other column, or half of them."""
    for own, sampler in [([], "paper"), (first_half("casp"), "paper"), ([], "uniform")]:
        runs = (recorded("casp", own, sampler=sampler, seed=seed) for seed in SEEDS)
        chosen = labels_from_weights, as_host
        yield (
            f"{len(own)} columns, {sampler}",
            medians(figures(x, *chosen) for x in runs),
        )


def records():
    """NSL-KDD at m = 500: each draw's records decoded from one column, and by differencing."""
    for protocol in ("gram", "gradient"):
        for least in (0, 5):
            options = {"protocol": protocol, "min_support": least, "coreset": 500, "penalty": "l2"}
            runs = (recorded("nsl-kdd", first_half("nsl-kdd"), seed=x, **options) for x in SEEDS)
            found = [[x.value for x in records_from_gram(seen)][:2] for seen in runs]
            yield f"{protocol}, --min-support {least}", found


if __name__ == "__main__":
    measures = {own.__name__: own for own in (scores, margins, retraining, ridge, records)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(measures))
    parser.add_argument("--data", type=Path, default=FOLDER, help="holds the data sets")
    arguments = parser.parse_args()
    FOLDER = arguments.data
    for name in arguments.names or measures:
        for setting, result in (measures.get(name) or parser.error(f"no measure {name}"))():
            print(name, setting, result, flush=True)
