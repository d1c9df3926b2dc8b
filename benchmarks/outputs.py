"""What sealed gives out: attacks on it, how near its test figures are, and its L1 models.

Usage: python benchmarks/outputs.py [attacks] [figures] [l1] --data DIR

It needs no cipher: every scheme opens the same values.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from parts import run_parts
from sklearn.linear_model import LogisticRegression

import secure_vfl
from secure_vfl.jobs import one_process
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.audit.scenarios import RETRAINED
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.planning import forecast

PLAIN = {"scheme": "insecure-plain"}
CLASSES = "fraud", "nsl-kdd", "shuttle", "bank", "credit-default"
RELEASE, OPEN, SEEDS = {"release_coefficients": True}, {"open_test_scores": True}, range(3)


def bank(data, rng):
    return pd.read_csv(data / "bank_marketing.csv.gz", sep=";").sample(10_000, random_state=rng)


def singled_out(data, rng):
    """A partner has the job and the month twice. One person of each level but one has changed."""
    table = bank(data, rng)
    copies = table[["job", "month"]].copy()
    for name in copies:
        copies.loc[copies.drop_duplicates(name, keep="last").index, name] = table[name].mode()[0]
    return table[["age", "balance", "y"]], table[[*copies]].join(copies.add_suffix("_at_signup"))


def digits(data, rng, rows):
    table = pd.read_csv(data / "mnist_5k.csv.gz", header=None).sample(rows, random_state=rng)
    pixels = table.iloc[:, :-1].add_prefix("pixel")
    return pixels[pixels.std().nlargest(330).index], 1 * (table.iloc[:, -1] > 6)


def wide(data, rng):
    pixels, y = digits(data, rng, 750)
    return pixels.iloc[:, :4].assign(y=y), pixels.iloc[:, 4:260]


def rare_flag(data, rng):
    """It is made up: 19 of the 500 people have it, and all of them the label."""
    pixels, y = digits(data, rng, 500)
    flag = y.index.isin(y[y == 1].index[:19])
    return pixels.iloc[:, :70].assign(y=y), pd.DataFrame({"flag": 1 * flag}, y.index)


def narrow(data, rng):
    table, theirs = bank(data, rng), ["marital", "education", "housing", "loan"]
    return table.drop(columns=theirs), table[theirs]


def one_column(data, rng):
    table = bank(data, rng)
    return table[["duration", "campaign", "y"]], table[["housing"]]


ATTACKS = [
    (singled_out, "whom its columns single out", "as run", RELEASE),
    (wide, "all labels", "as run", RELEASE),
    (rare_flag, "rarest flag", "as run", RELEASE),
    (narrow, "records_guessed", "as run", OPEN),
    (narrow, "parts_from_figures", "as run", None),
    (one_column, "parts_from_figures", "as run", None),
    (one_column, "value_from_retraining", RETRAINED, {"random_state": 1}),
]


def found(tables, words, options):
    """By scenario, the value and the baseline."""
    parties = {
        name: own.copy().reset_index(names="id") for name, own in zip("ab", tables, strict=True)
    }
    findings = secure_vfl.audit(parties, id="id", label="y", model="logistic", **options, **PLAIN)
    chosen = (x for x in findings if words in (x["target"] + x["metric"]))
    return {x["scenario"]: (x["value"], x["baseline"]) for x in chosen}


def attacks(data):
    for case, words, scenario, switch in ATTACKS:
        tables = [case(data, np.random.default_rng(seed)) for seed in SEEDS]
        usual = [found(own, words, {}) for own in tables]
        runs = {"default": [x[scenario] for x in usual]}
        if switch:
            runs[str(switch)] = [found(own, words, switch)[scenario] for own in tables]
        for control in (name for name in usual[0] if "withheld" in name):
            runs["none withheld"] = [x[control] for x in usual]
        means = {name: np.mean(pairs, 0).round(3).tolist() for name, pairs in runs.items()}
        print(case.__name__, words, means, flush=True)


def trained(problem, **options):
    tables = problem.dealt(2)
    settings = settings_from({"model": problem.family.name, **options, **PLAIN})
    return one_process.train(job_for(settings, tables, next(iter(tables))), tables, "")


def figures(data):
    """The largest error of each figure, and the ratio of the first one's intervals."""
    for name in (*CLASSES, "blog", "casp"):
        problem, errors, widths = Problem(Source.from_catalogue(name, data), 0), [], []
        for seed in SEEDS:
            run = trained(problem, coreset=2500, seed=seed)
            result = run.parties[run.job.roster.label_party]
            shared, exact = result.on_shares.metrics[0], result.test
            errors.append(
                {
                    x: abs(shared[x] - exact[x]) / (exact[x] if x in ("log_loss", "rmse") else 1)
                    for x in exact
                }
            )
            first = [
                x.differences[next(iter(exact))] for x in (result.on_shares, result.assessment)
            ]
            widths.append(np.divide(*(x["high"] - x["low"] for x in first)))
        real = run.job.changed(scheme="lattice", sum_scheme="lattice")
        sent = forecast.costs_of(real, run.result.workload).phases["predict"].bytes
        worst = pd.DataFrame(errors).max().round(5).to_dict()
        rows = run.result.workload.test_rows
        print(name, rows, worst, np.round(widths, 2), f"{sent / 1e6:.0f} MB", flush=True)


def l1(data):
    """On all of 20,000 rows, against scikit-learn's liblinear."""
    for name, strength in product(CLASSES, (1, 10, 100)):
        problem = Problem(Source.from_catalogue(name, data), 25_000)
        job = {"coreset": "none", "test_fraction": 0, "min_support": 0, "lambda": strength}
        run, smooth = (trained(problem, penalty=kind, **job) for kind in ("l1", "l2"))
        twin = problem.twin()
        q, pooled = twin.coefficients(x.part for x in run.parties.values()), twin.pooled
        other = LogisticRegression(
            C=1 / strength,
            l1_ratio=1,
            solver="liblinear",
            tol=1e-6,
            intercept_scaling=1000,
            max_iter=999,
        ).fit(pooled.x[:, :-1], pooled.y)
        best = np.append(other.coef_, other.intercept_)
        objective = partial(pooled.objective, penalty=twin.reference("l1", strength).penalty)
        print(
            name,
            strength,
            f"excess {objective(q) / objective(best) - 1:.4%}",
            f"the same zeros in {np.mean((q == 0) == (best == 0)):.0%}",
            f"{run.result.fit.rounds} rounds, against {smooth.result.fit.rounds} for L2",
            "" if run.result.fit.converged else "NOT converged",
            flush=True,
        )


if __name__ == "__main__":
    run_parts(__doc__, attacks=attacks, figures=figures, l1=l1)
