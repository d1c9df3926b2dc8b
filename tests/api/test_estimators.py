import asyncio
import pickle

import numpy as np
import pandas as pd
import pytest
from federations import PAPERS_JOB, PLAIN, SHORT_KEY, synthetic
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from secure_vfl import (
    SettingsError,
    VerticalLogisticRegression,
    VerticalPoissonRegressor,
    VerticalRidge,
    build_coreset,
)


def departures(estimator):
    weights = {"check_sample_weight_equivalence_on_dense_data": "partners do not know the weights"}
    refits = ["check_supervised_y_2d", "check_fit_idempotent", "check_regressor_data_not_an_array"]
    refits += ["check_regressors_int", "check_estimators_data_not_an_array"]
    sealed = not estimator.protocol
    return weights | dict.fromkeys(refits * sealed, "no seed fixes sealed's rotation")


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        VerticalLogisticRegression(min_support=0, **PLAIN),
        VerticalRidge(min_support=0, **PLAIN),
        VerticalPoissonRegressor(min_support=0, **PLAIN),
        VerticalLogisticRegression(min_support=0, protocol="shuffled", **PLAIN),
        VerticalRidge(min_support=0, protocol="gram", **PLAIN),
    ],
    expected_failed_checks=departures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


class ArrayLike:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_counts_may_come_as_anything_that_converts_to_an_array():
    x, y = synthetic("logistic")  # Its labels are counts too.
    model = VerticalPoissonRegressor(score_step=0, tol=1e-7, **PLAIN)
    expected = clone(model).fit(x, y).predict(x)
    found = model.fit(ArrayLike(x), ArrayLike(y)).predict(ArrayLike(x))
    assert np.allclose(found, expected, rtol=0.01)


def test_coefficients_are_in_the_columns_own_units_and_order():
    x, y = synthetic("ridge")
    frame = pd.DataFrame(x, columns=list("abcdef"))
    parties = {"bank": ["f", "a"], "shop": ["c", np.int32(1)], "telco": slice(3, 5)}
    model = VerticalRidge(
        parties, label_party="shop", alpha=np.int64(3), **PAPERS_JOB, **SHORT_KEY
    ).fit(frame, y)
    pooled = make_pipeline(StandardScaler(), Ridge(3)).fit(frame, y)
    assert np.allclose(model.coef_, pooled[1].coef_ / pooled[0].scale_)
    assert np.allclose(model.predict(frame), pooled.predict(frame))
    assert np.allclose(model.predict(frame), x @ model.coef_ + model.intercept_)
    assert model.cost_["ciphertexts"]["by_phase"]["train"] > 0
    assert set(model.ledger_) == {"server", "key-holder", *parties}
    assert np.array_equal(pickle.loads(pickle.dumps(model)).coef_, model.coef_)  # noqa: S301


def test_in_a_pipeline_under_cross_validation():
    x, y = synthetic("logistic")
    model = VerticalLogisticRegression([[0, 1], [2, 3, 4, 5]], coreset=150, random_state=0, **PLAIN)
    pipeline = clone(make_pipeline(StandardScaler(), model))
    assert cross_val_score(pipeline, x, np.array(["no", "yes"])[y], scoring="roc_auc").mean() > 0.7


def test_inside_a_running_event_loop():
    async def notebook_cell():
        return VerticalRidge(**PLAIN).fit(*synthetic("ridge"))

    assert asyncio.run(notebook_cell()).converged_


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning):
        model = VerticalLogisticRegression(max_rounds=1, **PLAIN).fit(*synthetic("logistic"))
    assert (model.n_iter_, model.converged_) == (1, False)


def test_the_coreset_alone_is_the_one_that_training_uses():
    x, y = synthetic("logistic")
    rows, weights = build_coreset(x, y, 3, 100, random_state=4, **SHORT_KEY)
    model = VerticalLogisticRegression(3, coreset=100, random_state=4, **PAPERS_JOB, **PLAIN).fit(
        x, y
    )
    assert np.array_equal(rows, model.coreset_.rows)
    assert np.array_equal(weights, model.coreset_.weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parties": [[0, 1], [1, 2, 3, 4, 5]]}, "'x1' has 2 owners"),
        ({"parties": [[0, 1], [2]]}, "'x3' has 0 owners"),
        ({"parties": [[0, 1], ["age"]]}, "no column 'age'"),
        ({"parties": [0, 1]}, "not a list"),
        ({"parties": 1}, "use 2 to"),
        ({"label_party": "bank"}, "no party 'bank'"),
        ({"key_bits": 1024}, "`insecure_short_key`"),
        ({"protocol": "shuffled"}, "only the logistic loss"),
        ({"alpha": float("nan")}, "^`alpha` is out of range"),
        ({"penalty": "l1"}, "ridge has an l2 penalty"),
        ({"alpha": "1"}, "at `alpha`"),
        ({"random_state": -1}, "^`random_state` is out of range"),
        ({"max_rounds": 0}, "^`max_rounds` is out of range"),
        ({"epsilon": 1.0}, "both `epsilon` and `delta`"),
        ({"margin_step": 1}, "leave out `margin_step`"),
        ({"date_order": "ymd"}, "no date order"),
        ({"decimal_mark": ";"}, "no decimal mark"),
        ({"drop": ["age"]}, "no column 'age'"),
        ({"coreset": 2.5}, "coreset"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(SettingsError, match=message):
        VerticalRidge(**options).fit(*synthetic("ridge"))
