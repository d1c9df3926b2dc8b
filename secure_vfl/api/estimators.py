"""scikit-learn estimators that run the whole protocol, with every role in this process."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from secure_vfl.api.groups import Groups, Parties, column_names, labels_of
from secure_vfl.arrays import Floats
from secure_vfl.jobs import one_process, summary
from secure_vfl.jobs.catalogue import job_for, settings_from
from secure_vfl.models.families.logistic import sigmoid
from secure_vfl.settings import Settings

_MATRIX = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class _Vertical(BaseEstimator):  # type: ignore[misc]
    _model: ClassVar[str]
    # An estimator that was pickled before these parameters existed finds its values here.
    score_step: float | None = None
    margin_step: float | None = None

    def __init__(
        self,
        parties: Parties = 2,
        *,
        label_party: str | None = None,
        alpha: float = 1.0,
        penalty: str | None = None,
        coreset: int | str | None = "auto",
        sampler: str | None = None,
        protocol: str | None = None,
        scheme: str = "paillier",
        sum_scheme: str | None = None,
        key_bits: int = 2048,
        insecure_short_key: bool = False,
        min_support: int = 5,
        tol: float | None = None,
        max_rounds: int = 200,
        random_state: int | None = None,
        score_step: float | None = None,
        margin_step: float | None = None,
    ) -> None:
        self.parties, self.label_party = parties, label_party
        self.alpha, self.penalty = alpha, penalty
        self.coreset, self.sampler, self.protocol = coreset, sampler, protocol
        self.scheme, self.key_bits, self.insecure_short_key = scheme, key_bits, insecure_short_key
        self.min_support, self.tol, self.max_rounds = min_support, tol, max_rounds
        self.sum_scheme, self.random_state = sum_scheme, random_state
        self.score_step, self.margin_step = score_step, margin_step

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> Settings:
        options = self.get_params(deep=False)
        del options["parties"], options["label_party"]
        options["lambda"], options["seed"] = options.pop("alpha"), options.pop("random_state")
        options["coreset"] = "none" if self.coreset is None else self.coreset
        return settings_from({**options, "model": self._model, "test_fraction": 0})

    def _fit(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, float, NDArray[Any]]:
        settings = self._settings()
        x, labels = validate_data(
            self, X, y, y_numeric=not settings.family.binary, ensure_min_samples=2, **_MATRIX
        )
        names = column_names(getattr(self, "feature_names_in_", None), x.shape[1])
        groups = Groups(self.parties, self.label_party, names)
        labels, classes = labels_of(labels, settings.family)
        job = job_for(settings, groups.columns, groups.roster.label_party)
        run = one_process.train(job, groups.tables(x, labels), "row")
        result = summary.of_trained(job, run.result, run.meter, predicts=True)
        result = summary.with_parties(result, run.parties)

        self._groups, self._parts = groups, {name: own.part for name, own in run.parties.items()}
        self.coreset_, (_, self.n_iter_, self.converged_, *_) = run.result.coreset, run.result.fit
        self.cost_, self.ledger_ = run.meter.cost(), result["ledger"]
        self.disclosures_, self.left_out_ = result["disclosures"], result["left_out"]
        for warning in result["warnings"]:
            stopped = warning.startswith(summary.STOPPED)
            warnings.warn(warning, ConvergenceWarning if stopped else UserWarning, 3)
        values = {name: q for own in result["coefficients"].values() for name, q in own.items()}
        return np.array([values[name] for name in names]), result["intercept"], classes

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "coef_")
        tables = self._groups.tables(validate_data(self, X, reset=False, **_MATRIX))
        return one_process.scores(one_process.predict(self._parts, tables))


class VerticalLogisticRegression(ClassifierMixin, _Vertical):  # type: ignore[misc]
    """Binary logistic regression on columns that several parties hold.

    `parties` maps each party to its columns; the first holds the label unless `label_party`
    says otherwise. `alpha` is λ, beside a sum of losses. The other parameters are those of
    `secure-vfl train`. After `fit`, see `cost_`, `coreset_` and `left_out_`, and `ledger_` and
    `disclosures_`, which cover `predict` too.
    """

    _model = "logistic"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        coefficients, intercept, self.classes_ = self._fit(X, y)
        self.coef_, self.intercept_ = coefficients[None], np.array([intercept])
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        return self._scores(X)

    def predict_proba(self, X: ArrayLike) -> Floats:
        return sigmoid(np.outer(self._scores(X), [-1, 1]))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        positive = self._scores(X) > 0
        predicted: NDArray[Any] = self.classes_[positive.astype(int)]
        return predicted


class VerticalRidge(RegressorMixin, _Vertical):  # type: ignore[misc]
    """Ridge regression on columns that several parties hold.

    Its parameters and attributes are those of `VerticalLogisticRegression`.
    """

    _model = "ridge"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.coef_, self.intercept_, _ = self._fit(X, y)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return self._scores(X)
