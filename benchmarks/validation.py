"""Standard errors beside statsmodels' on the pooled table, and what they cost beside a pass.

Usage: python benchmarks/validation.py [exactness] [cost] --data DIR
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
import statsmodels.api as sm
from parts import run_parts
from speed import federation

import secure_vfl
from secure_vfl.jobs import one_process

RANDHIE = Path(secure_vfl.__file__).parent / "datasets" / "randhie.csv.gz"
FAMILIES = {"logistic": sm.Logit, "ridge": sm.OLS, "poisson": sm.Poisson}


def tables(data):
    """Each with a label for classes, one for numbers and one for counts."""
    credit = pd.read_csv(data / "credit_default.csv.gz").drop(columns="ID")
    credit["late"] = credit.pop("PAY_2").clip(lower=0)
    yield "credit-default", credit, (credit.columns[-2], "LIMIT_BAL", "late")
    yield "bank", pd.read_csv(data / "bank_marketing.csv.gz", sep=";"), ("y", "age", "campaign")
    rand = pd.read_csv(RANDHIE)
    yield "RAND", rand, ("idp", "lpi", "mdvis")


def pooled(table, label, model, names):
    """With every level's indicator, it takes the shortest standardised coefficients, as we do."""
    x = pd.get_dummies(table.drop(columns=label), prefix_sep="=", dtype=float)[names]
    y = table[label] == "yes" if table[label].dtype.kind not in "if" else table[label]
    z = ((x - x.mean()) / x.std(ddof=0)).to_numpy()
    basis = scipy.linalg.orth(z.T @ z, rcond=1e-10)
    fit = FAMILIES[model](y.to_numpy(float), sm.add_constant(z @ basis))
    fit = fit.fit() if model == "ridge" else fit.fit(maxiter=100, disp=False)
    errors = np.sqrt(np.diag(basis @ fit.cov_params()[1:, 1:] @ basis.T))
    found = pd.DataFrame({"value": basis @ fit.params[1:], "error": errors}, names)
    return found.div(x.std(ddof=0), axis=0)


def exactness(data):
    """With default settings, but for the cipher, the test rows and the rule on small groups."""
    for (name, table, labels), (parties, alpha) in product(tables(data), [(2, 1), (3, 1), (3, 0)]):
        for model, label in zip(FAMILIES, labels, strict=True):
            hands = np.array_split(table.columns.drop(label), parties)
            files = {
                f"p{k}": table[[*x, *[label] * (not k)]].assign(id=table.index)
                for k, x in enumerate(hands)
            }
            job = {"test_fraction": 0, "min_support": 0, "scheme": "insecure-plain", "alpha": alpha}
            found = secure_vfl.train(
                files, id="id", label=label, model=model, standard_errors=True, **job
            )
            ours = pd.DataFrame(found).set_index("column")
            theirs = pooled(table, label, model, ours.index)
            errors = (ours.standard_error / theirs.error - 1).abs()
            away = ((ours.value - theirs.value) / theirs.error).abs().max()
            print(
                f"{name}, {model}, {parties} parties, λ = {alpha}:",
                f"at most {errors.max():.2%} off ({errors.idxmax()}),",
                f"with coefficients within {away:.2f} standard errors",
                flush=True,
            )


def cost(data):
    """Really encrypted, on 100,000 synthetic rows of 30 columns."""
    for model, parties in product(("logistic", "ridge"), (2, 3)):
        options = {"protocol": "sealed", "coreset": 500, "refine": 2, "tol": 1e-30, "max_rounds": 3}
        job = federation(100_000, 30, parties, model=model, standard_errors=True, **options)
        run = one_process.train(*job, "")
        for unit in ("bytes", "seconds"):
            spent = run.meter.totals(unit)["by_phase"]
            passes = spent["errors"] / (spent["refine"] / run.result.fit.passes)
            print(
                f"{model}, {parties} parties: {spent['errors']:.3g} {unit}, or {passes:.1f} passes",
                flush=True,
            )


if __name__ == "__main__":
    run_parts(__doc__, exactness=exactness, cost=cost)
