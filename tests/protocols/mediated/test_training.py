import numpy as np
import pytest
from federations import JOBS, PLAIN, SHORT_KEY, standardised, synthetic, train
from scipy.stats import ks_2samp
from sklearn import metrics as reference
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from secure_vfl.errors import DataError
from secure_vfl.models import metrics
from secure_vfl.models.objective import Penalty
from secure_vfl.models.quadratic import minimise_quadratic

EVERYTHING = {"coreset": "none", "min_support": 0}


def fitted(run):
    """The standardised coefficients in the order of the columns, and the intercept."""
    parts = [share.part for share in run.parties.values()]
    return np.concatenate([part.coefficients for part in parts]), parts[0].intercept


@pytest.mark.parametrize("parties", [2, 3])
@pytest.mark.parametrize("protocol", ["gram", "gradient"])
def test_ridge_matches_scikit_learn_on_collinear_columns(protocol, parties, rng):
    x, y = synthetic("ridge")
    x = np.column_stack([x, x[:, 0], x[:, 1] + rng.normal(size=len(x)) * 1e-2])
    run = train(x, y, parties, model="ridge", protocol=protocol, **{"lambda": 0.01}, **EVERYTHING)
    expected = Ridge(0.01).fit(standardised(x), standardised(y)).coef_
    assert run.result.fit.converged
    assert np.allclose(fitted(run)[0], expected, rtol=1e-3)


@pytest.mark.parametrize("coreset", ["none", 150])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_shuffled_reaches_the_weighted_logistic_optimum(penalty, coreset):
    x, y = synthetic("logistic")
    run = train(x, y, model="logistic", penalty=penalty, coreset=coreset, **{"lambda": 4})
    rows, weights = run.result.coreset
    x, y, l1 = standardised(x)[rows], y[rows], penalty == "l1"
    best = LogisticRegression(
        C=1 / 4 if l1 else 1 / 8, l1_ratio=float(l1), solver="saga", tol=1e-9, max_iter=10**5
    ).fit(x, y, weights)

    def objective(q, intercept):
        losses = np.logaddexp(0, (1 - 2 * y) * (x @ q + intercept))
        return weights @ losses + 4 * (np.abs(q).sum() if l1 else q @ q)

    assert objective(*fitted(run)) < 1.001 * objective(best.coef_[0], best.intercept_[0])
    assert run.result.fit.rounds <= 8


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_gram_and_gradient_fit_the_same_surrogate(penalty):
    x, y = synthetic("logistic")
    options = {"model": "logistic", "penalty": penalty, "lambda": 10, "coreset": 200}
    one, other = (fitted(train(x, y, protocol=p, **options))[0] for p in ("gram", "gradient"))
    assert np.allclose(one, other, atol=1e-5)


@pytest.mark.parametrize(("model", "protocol"), JOBS)
def test_paillier_and_plain_give_identical_results(model, protocol):
    x, y = synthetic(model, rows=120, columns=9)
    options = {"model": model, "protocol": protocol, "coreset": 60, "test_fraction": 0.2}
    plain, secure = (train(x, y, **options, **scheme) for scheme in (PLAIN, SHORT_KEY))
    assert np.array_equal(plain.result.coreset.weights, secure.result.coreset.weights)
    assert np.array_equal(plain.result.fit.coefficients, secure.result.fit.coefficients)
    assert plain.parties["party1"].test == secure.parties["party1"].test != {}


@pytest.mark.parametrize(("model", "protocol"), JOBS)
def test_streaming_in_blocks_changes_nothing(model, protocol, monkeypatch):
    x, y = synthetic(model)
    options = {"model": model, "protocol": protocol, "coreset": 200, "test_fraction": 0.2}
    whole = train(x, y, **options)
    monkeypatch.setattr("secure_vfl.protocols.sizes.BLOCK_ROWS", 17)
    monkeypatch.setattr("secure_vfl.protocols.mediated.secure_sum.BLOCK_VALUES", 23)
    cut = train(x, y, **options)
    assert np.array_equal(whole.result.fit.coefficients, cut.result.fit.coefficients)
    assert whole.parties["party1"].test == cut.parties["party1"].test


@pytest.mark.parametrize(("model", "protocol"), JOBS)
@pytest.mark.parametrize("scheme", [PLAIN, SHORT_KEY])
def test_awkward_columns_just_work(model, protocol, scheme, rng):
    x, y = synthetic(model, rows=60, columns=2)
    x = np.column_stack([np.ones(60), x, x[:, 0], 1e6 + rng.random(60), rng.integers(2, size=60)])
    groups = {"label-only": [], "constant": [0], "rest": [1, 2, 3, 4, 5]}
    run = train(x, y, groups, model=model, protocol=protocol, coreset=np.int64(40), **scheme)
    assert run.result.fit.converged
    assert run.result.sizes.widths == (0, 5, 1)


def test_a_column_of_rounding_errors_cannot_overflow_a_slot():
    x, y = synthetic("ridge", rows=3000)
    x[:, 1], x[:, 4] = 1.1, 1.1
    x[:5, 1], x[:5, 4] = np.nextafter(1.1, 2), 1.1 + 2e-14
    run = train(x, y, model="ridge", coreset="none")
    assert (run.parties["party1"].constant, run.parties["party3"].constant) == (["x1"], [])


def test_separable_classes_without_a_penalty_still_give_a_model():
    x, _ = synthetic("logistic")
    y = (x[:, 0] > np.median(x[:, 0])).astype(int)
    q, intercept = fitted(train(x, y, model="logistic", **{"lambda": 0}))
    assert np.array_equal(standardised(x) @ q + intercept > 0, y)


def test_a_coreset_of_all_rows_or_more_is_all_rows():
    x, y = synthetic("ridge")
    runs = [train(x, y, model="ridge", coreset=size) for size in ("none", 300, 10**9)]
    assert all(np.array_equal(run.result.coreset.weights, np.ones(300)) for run in runs)


def test_a_coreset_of_one_class_is_refused():
    x, _ = synthetic("logistic")
    with pytest.raises(DataError, match=r"coreset drew only one class.*raise `coreset`"):
        train(x, np.arange(300) == 0, model="logistic", coreset=3, sampler="uniform")


def test_the_seed_fixes_the_draw_and_without_one_it_is_fresh():
    x, y = synthetic("ridge")
    rows = [
        train(x, y, model="ridge", coreset=50, seed=s).result.coreset.rows
        for s in (1, 1, 2, None, None)
    ]
    assert np.array_equal(rows[0], rows[1])
    assert len({tuple(each) for each in rows}) == 4


def test_the_quadratic_solver_matches_the_lasso():
    x, y = map(standardised, synthetic("ridge", columns=20))
    q = minimise_quadratic(
        x.T @ x, -x.T @ y, np.zeros(20), Penalty(np.full(20, 15.0), np.zeros(20))
    )
    assert 0 < np.count_nonzero(q) < 20
    assert np.allclose(q, Lasso(15 / len(x), tol=1e-12).fit(x, y).coef_, atol=1e-8)


def test_metrics_match_scikit_learn(rng):
    labels, margins = rng.integers(2, size=200).astype(float), rng.normal(size=200).round(1)
    assert metrics.classification(labels, margins) == pytest.approx(
        {
            "auc": reference.roc_auc_score(labels, margins),
            "f1": reference.f1_score(labels, margins > 0),
            "balanced_accuracy": reference.balanced_accuracy_score(labels, margins > 0),
            "log_loss": reference.log_loss(labels, 1 / (1 + np.exp(-margins))),
            "ks": ks_2samp(margins[labels == 1], margins[labels == 0]).statistic,
            "brier": reference.brier_score_loss(labels, 1 / (1 + np.exp(-margins))),
            "average_precision": reference.average_precision_score(labels, margins),
            "precision": reference.precision_score(labels, margins > 0),
            "recall": reference.recall_score(labels, margins > 0),
        }
    )
    assert metrics.regression(labels, margins) == pytest.approx(
        {
            "rmse": reference.root_mean_squared_error(labels, margins),
            "r2": reference.r2_score(labels, margins),
        }
    )
    assert metrics.classification(0 * labels, margins)["auc"] is None
