"""Small seeded federations for the tests."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from secure_vfl.api.groups import Groups, column_names, labels_of
from secure_vfl.errors import as_flag
from secure_vfl.jobs import one_process
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.jobs.party_files import as_labelled
from secure_vfl.lab.planning.forecast import costs_of
from secure_vfl.protocols.mediated import alignment, workflow
from secure_vfl.protocols.mediated.keys import after_keys
from secure_vfl.runtime.context import Observers
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.tables.cells import TEXT

PLAIN = {"scheme": "insecure-plain"}
SHORT_KEY = {"scheme": "paillier", "key_bits": 512, "insecure_short_key": True}
EXACT = {"score_step": 0, "margin_step": 0}
PAPERS_JOB = {"protocol": "mediated", "sampler": "paper", **EXACT}
PAPERS_FLAGS = [x for name, value in PAPERS_JOB.items() for x in (as_flag(name, ""), str(value))]
JOBS = [
    ("ridge", "gram"),
    ("ridge", "gradient"),
    ("logistic", "gram"),
    ("logistic", "gradient"),
    ("logistic", "shuffled"),
]
ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "parties"
EXAMPLE_FILES = {name: EXAMPLE / name / "data.csv" for name in ("clinic", "insurer", "survey")}
TWO_FILES = {"a": "a.csv", "b": "b.csv"}


def flags(files):
    return [word for name, path in files.items() for word in ("--party", f"{name}={path}")]


def synthetic(model, rows=300, columns=6, seed=0):
    """Correlated, heavy-tailed columns on different scales."""
    rng = np.random.default_rng(seed)
    x = rng.standard_t(4, (rows, columns)) + rng.normal(size=(rows, 1))
    signal = x @ rng.normal(size=columns) / np.sqrt(columns) + rng.logistic(size=rows)
    y = signal * 7 + 100 if model == "ridge" else (signal > 0.5).astype(int)
    return x * rng.uniform(0.1, 50, columns) + rng.uniform(-100, 100, columns), y


def federation(x, y, parties=3, weights=None, exposure=None, **options):
    """Unless it is sealed or private, the job is the paper's, with nothing rounded."""
    papers = options["model"] != "poisson" and options.get("protocol") != "sealed"
    usual = {**PLAIN, "seed": 1, "test_fraction": 0} | (PAPERS_JOB if papers else {})
    if papers and "epsilon" in options:
        del usual["sampler"]
    settings = settings_from(usual | options)
    groups = Groups(parties, None, column_names(None, x.shape[1]))
    tables, first = groups.tables(x), next(iter(groups.columns))
    labels = replace(labels_of(y, settings.family)[0], weights=weights)
    offsets = None if exposure is None else np.log(exposure)
    tables[first] = replace(tables[first], labels=labels, offsets=offsets)
    return job_for(as_labelled(settings, labels), tables, first), tables


def train(x, y, parties=3, record=None, **options):
    job, tables = federation(x, y, parties, **options)
    return one_process.train(job, tables, "id", Observers(record=record))


def check_cost(run):
    costs, cost = costs_of(run.job, run.result.workload), run.meter.cost()
    for unit in ("bytes", "ciphertexts"):
        computed = {phase: getattr(own, unit) for phase, own in costs.phases.items()}
        assert computed == pytest.approx(cost[unit]["by_phase"], rel=0.01, abs=3)


async def idle(me):
    pass


def align(*lists, record=None):
    job, _ = federation(*synthetic("ridge", columns=10), len(lists), model="ridge", align="private")
    ids = {name: np.array(own, TEXT) for name, own in zip(job.roster.parties, lists, strict=True)}
    roles = {name: partial(alignment.party, ids=own) for name, own in ids.items()}
    declared, observers = workflow.training_view(job), Observers(record=record)
    return ids, run_roles(job, declared, after_keys(alignment.server, idle, roles), observers)


def categories(rows=2500, levels=(3, 4, 3, 5, 4, 3), seed=0):
    """Each as one 0/1 column for every level but the first, and a label that they predict."""
    rng = np.random.default_rng(seed)
    x = 1.0 * np.hstack([rng.integers(k, size=(rows, 1)) == np.arange(1, k) for k in levels])
    signal = x @ rng.normal(size=x.shape[1])
    return x, (signal - signal.mean() + rng.logistic(size=rows) > 0).astype(int)


def as_files(x, y, **beside):
    """Writes two parties' files, and gives the flags that name them. The first has the label."""
    table = pd.DataFrame(x).add_prefix("x").rename_axis("id")
    table.iloc[:, : x.shape[1] // 2].assign(y=y, **beside).to_csv("a.csv")
    table.iloc[:, x.shape[1] // 2 :].to_csv("b.csv")
    return [*flags(TWO_FILES), "--id", "id", "--label", "y", "--scheme", "insecure-plain"]


def counts(rows=300, level=0.0, seed=0):
    """Columns, counts and exposures."""
    rng = np.random.default_rng(seed)
    x, exposure = rng.normal(size=(rows, 6)), rng.uniform(0.1, 3, rows)
    return x, rng.poisson(exposure * np.exp(level + x @ np.linspace(-0.4, 0.5, 6))), exposure


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)
