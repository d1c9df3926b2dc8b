"""Whether a run's verdict on its own model is true, and the further models beside scikit-learn's.

Usage: python benchmarks/judging.py [warnings] [signs] [models] --data DIR

It needs no cipher.
"""

import tempfile
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from parts import run_parts
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, roc_auc_score

import secure_vfl

PLAIN = {"scheme": "insecure-plain"}
PROTOCOLS = {"shuffled": {"sampler": "paper", "score_step": 0, "margin_step": 0}, "sealed": {}}
ALL_ROWS = {"coreset": None, "penalty": "l2", "min_support": 0, **PLAIN}
RANDHIE = Path(secure_vfl.__file__).parent / "datasets" / "randhie.csv.gz"


def train(table, label, **options):
    """Two parties, of which the first has the label and the first half of the columns."""
    table = table.assign(id=np.arange(len(table)))
    first, second = np.array_split(table.columns.drop([label, "id"]), 2)
    parties = {"a": table[["id", *first, label]], "b": table[["id", *second]]}
    return secure_vfl.train(parties, id="id", label=label, model="logistic", **options, **PLAIN)


def credit_default(data):
    table = pd.read_csv(data / "credit_default.csv.gz").drop(columns="ID")
    return table, table.columns[-1]


def pooled_probabilities(table, test_rows):
    """By scikit-learn, with the default λ of sealed."""
    x, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    kept = np.delete(np.arange(len(x)), test_rows)
    x = ((x - x.iloc[kept].mean()) / x.iloc[kept].std(ddof=0)).to_numpy()
    model = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-8).fit(x[kept], y[kept])
    return model.predict_proba(x[test_rows])[:, 1]


def worse_than_alone(data):
    """Judged by scikit-learn, from the test rows' scores."""
    table = duckdb.read_parquet(str(data / "credit_card_fraud.parquet")).df()
    for protocol in PROTOCOLS:
        runs = []
        for seed in range(10):
            with tempfile.TemporaryDirectory() as out:
                job = {
                    "protocol": protocol,
                    "random_state": seed,
                    "out": out,
                    **PROTOCOLS[protocol],
                }
                said = train(table, table.columns[-1], **job).summary["warnings"]
                rows = pd.read_csv(Path(out, "test-scores.csv"))
            pooled = pooled_probabilities(table, rows.id)
            joint, best, alone = (
                np.array([log_loss(rows.label, p), -roc_auc_score(rows.label, p)])
                for p in (rows.probability, pooled, rows.baseline_probability)
            )
            warned = any("is worse" in own for own in said)
            runs.append(((joint > alone).any(), warned, (best > alone).any()))
        worse, warned, unlucky = np.transpose(runs)
        print(
            f"{protocol} worse: {worse.sum()}, of which warned: {(worse & warned).sum()}, and",
            f"worse when pooled too: {(worse & unlucky).sum()}",
            flush=True,
        )


def changing_signs(data):
    """Coefficients that are positive under one seed and negative under another."""
    for protocol, options in product(PROTOCOLS, [{"refine": 0}, {"refine": 10}, {"coreset": None}]):
        job = {"protocol": protocol, **PROTOCOLS[protocol], **options}
        models = [train(*credit_default(data), random_state=seed, **job) for seed in range(8)]
        values = np.array([[own["value"] for own in model] for model in models])
        changed = (values > 0).any(axis=0) & (values < 0).any(axis=0)
        print(job, f"{changed.sum()} of {len(changed)}", flush=True)


def excess(ours, theirs, x, loss, weights=1):
    """Of the objective at λ = 1. Both models are fitted to standardised columns."""
    values = [np.sum(weights * loss(x @ q + b)) + q @ q for q, b in (ours, theirs)]
    return values[0] / values[1] - 1


def standardised(table):
    return ((table - table.mean()) / table.std(ddof=0)).to_numpy()


def classifier_excess(model, place, x, y, weights):
    other = LogisticRegression(C=0.5, tol=1e-10, max_iter=999).fit(x, y, weights)
    pair = (model.coef_[place], model.intercept_[place]), (other.coef_[0], other.intercept_[0])
    return excess(*pair, x, lambda z: np.logaddexp(0, z) - y * z, weights)


def beside_scikit_learn(data):
    credit, label = credit_default(data)
    digits, visits = pd.read_csv(data / "pendigits.csv.gz", header=None), pd.read_csv(RANDHIE)
    for protocol in PROTOCOLS:
        job = {"protocol": protocol, **PROTOCOLS[protocol], **ALL_ROWS}
        model = secure_vfl.VerticalLogisticRegression(**job)
        x, y, weights = (
            standardised(credit.drop(columns=label)),
            credit[label],
            credit.LIMIT_BAL / 1e5,
        )
        found = classifier_excess(model.fit(x, y, weights), 0, x, y, weights)
        print(protocol, f"credit-default, weighted by the credit limit: {found:.5%}")
        x, y = standardised(digits.iloc[:, :-1]), digits.iloc[:, -1]
        model.fit(x, y)
        found = max(
            classifier_excess(model, k, x, 1 * (y == k), np.ones(len(y))) for k in range(10)
        )
        print(protocol, f"pendigits, the worst of ten classes: {found:.5%}", flush=True)
    x, y = standardised(visits.drop(columns="mdvis")), visits.mdvis.to_numpy()
    models = (
        secure_vfl.VerticalPoissonRegressor(**ALL_ROWS),
        PoissonRegressor(alpha=2 / len(y), tol=1e-10),
    )
    pair = [(own.fit(x, y).coef_, own.intercept_) for own in models]
    found = excess(*pair, x, lambda z: np.exp(z) - y - y * (z - np.log(y.clip(1))))
    print(f"sealed randhie, visits to a doctor: {found:.5%}")


if __name__ == "__main__":
    run_parts(__doc__, warnings=worse_than_alone, signs=changing_signs, models=beside_scikit_learn)
