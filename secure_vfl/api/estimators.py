"""scikit-learn estimators that run the whole protocol, with every role in this process."""

from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from secure_vfl.agreed.settings import OF_THE_LABEL, Settings
from secure_vfl.api import pickles
from secure_vfl.api.groups import Parties, cells_of
from secure_vfl.api.matrix import AS_FLOATS, offsets_of, prepared
from secure_vfl.api.records import warn_of
from secure_vfl.arrays import Floats
from secure_vfl.coresets.draw import Coreset
from secure_vfl.errors import IN_PYTHON
from secure_vfl.jobs import one_process, summary
from secure_vfl.jobs.validation import BY_COEFFICIENT
from secure_vfl.migrations import Data
from secure_vfl.models.families.logistic import LOGISTIC, sigmoid
from secure_vfl.tables.features.drift import check_levels
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.formats.frames import collected, is_frame
from secure_vfl.tables.options import COLUMNS, CONVENTIONS, WRITING, Reading


def _defaults() -> dict[str, Any]:
    """Of every keyword parameter. `X` is one table, with no IDs to align and no rows held out."""
    fixed = "model", "test_fraction", "align", "repeated_ids", *Settings.declared(OF_THE_LABEL)
    declared = Settings.declared() | Reading.declared(COLUMNS, WRITING)
    declared |= {name: Reading.declared()[name] for name in ("threshold", "monotonic")}
    options = {IN_PYTHON.get(name, name): x.default for name, x in declared.items()}
    return {"label_party": None} | {name: x for name, x in options.items() if name not in fixed}


_DEFAULTS = _defaults()
_SIGNATURE = Signature(
    [
        Parameter("self", Parameter.POSITIONAL_OR_KEYWORD),
        Parameter("parties", Parameter.POSITIONAL_OR_KEYWORD, default=2),
        *(Parameter(name, Parameter.KEYWORD_ONLY, default=x) for name, x in _DEFAULTS.items()),
    ]
)


class _Vertical(BaseEstimator):  # type: ignore[misc]
    _model: ClassVar[str]

    def __init__(self, parties: Parties = 2, **options: Any) -> None:
        _SIGNATURE.bind(self, parties, **options)  # It refuses a name that it lacks.
        self.__dict__.update(_DEFAULTS | options, parties=parties)

    __init__.__signature__ = _SIGNATURE  # type: ignore[attr-defined]  # scikit-learn reads it.

    def __getstate__(self) -> Data:
        return pickles.as_data(self.__dict__)

    def __setstate__(self, state: Data) -> None:
        self.__dict__.update(_DEFAULTS | pickles.from_data(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike | None,
        exposure: ArrayLike | None = None,
    ) -> tuple[Floats, Floats, NDArray[Any]]:
        """The coefficients and the intercept have a row for each fit."""
        X = collected(X)
        options = self.get_params(deep=False) | {"model": self._model, "test_fraction": 0}
        with prepared(X, y, options, self, weights, exposure) as own:
            validate_data(self, X, y, skip_check_array=True)
            run, settings = one_process.train(own.job, own.tables, "row"), own.job.settings
            result = summary.of_trained(own.job, run.result, run.meter, predicts=True)
            result = summary.with_parties(result, run.parties, run.result.counts)
        self._groups, self._parts = own.groups, {name: x.part for name, x in run.parties.items()}
        # With a list of λ, a draw's positions are among rows that only the parties know.
        drawn = None if settings.lambdas else run.result.coreset
        drawn = drawn and Coreset(own.kept[drawn.rows], drawn.weights)
        self._reading, self.coreset_ = own.reading, own.given or drawn
        self.n_iter_, self.converged_ = result["rounds"], result["converged"]
        self.alpha_, self.gap_ = result.get("lambda", self.alpha), result.get("gap")
        self.cost_, self.ledger_ = run.meter.cost(), result["ledger"]
        self.disclosures_, self.left_out_ = result["disclosures"], result["left_out"]
        warn_of(result, depth=4)
        fits, names = [*result.get("by_class", {"": result}).values()], self._names()
        self.coef_names_ = np.array([name for _, name in names], object)

        def like_coef(key: str, absent: float | None) -> Floats:
            each = [
                [x[key].get(party, {}).get(name, absent) for party, name in names] for x in fits
            ]
            return np.array(each, float)

        for key in BY_COEFFICIENT:
            found = like_coef(key, None) if key in fits[0] else None
            setattr(
                self,
                f"{key}_",
                found[0] if found is not None and not settings.family.binary else found,
            )
        for key in ("category_tests", "variance_inflation"):
            each = [
                {x: y for own in fit.get(key, {}).values() for x, y in own.items()} for fit in fits
            ]
            setattr(self, f"{key}_", each if settings.classes else each[0])
        return (
            like_coef("coefficients", 0.0),
            np.array([fit["intercept"] for fit in fits]),
            own.classes,
        )

    def _names(self) -> list[tuple[str, str]]:
        """With its party, by column of X. A category has one for each level, and any column one."""
        found: dict[str, dict[tuple[str, str], None]] = {}
        for party, part in self._parts.items():
            for own in (encoder for fit in part.fits for encoder in fit.encoding.encoders):
                names = [*(x.name for x in own.features), *Encoding(encoders=[own]).merged]
                found.setdefault(own.column, {}).update(dict.fromkeys((party, x) for x in names))
        return [pair for name in self._groups.names for pair in found.get(name, [("", name)])]

    def _scores(self, X: Any, exposure: ArrayLike | None = None) -> Floats:
        check_is_fitted(self, "coef_")
        X = collected(X)
        needs = {x: how for own in self._parts.values() for x, how in own.needs().items()}
        codes, groups = [x for x, (kind, _) in needs.items() if kind == "category"], self._groups
        if is_frame(X) and len(X) and not self._parts[groups.label_party].layout.ticks:
            validate_data(self, X, reset=False, skip_check_array=True)
            x = cells_of(X, groups.names, codes) or check_array(X, estimator=self, **AS_FLOATS)
        else:
            x = validate_data(self, X, reset=False, **AS_FLOATS)
        given = {x: own for x in CONVENTIONS if (own := getattr(self, x))}  # Perhaps since `fit`.
        tables = groups.tables(x, structs.replace(self._reading, strict=False, **given), needs)
        holder = tables[name := groups.label_party]
        tables[name] = replace(holder, offsets=offsets_of(exposure, len(holder)))
        for party, part in self._parts.items():
            check_levels(part.widest, tables[party])
        run = one_process.predict(self._parts, tables)
        warn_of({"warnings": [x for own in run.parties.values() for x in own.concerns]}, depth=4)
        scores = one_process.scores(run)
        self._parts[name].check_scores(scores, holder)
        return scores


class VerticalLogisticRegression(ClassifierMixin, _Vertical):  # type: ignore[misc]
    """Logistic regression on columns that several parties hold, one class against the rest.

    `parties` maps each party to its columns; the first holds the label unless `label_party`
    says otherwise. `alpha` is λ, beside a sum of losses, or a list to choose it from. The other
    parameters are those of `secure-vfl train`, but `sampler` may also be a function from a party's
    matrix to a score for each row, and `coreset` a pair of rows and weights. A data frame's text
    and dates are read as a file's are, and `coef_names_` then names `coef_`. After `fit`, see also
    `alpha_`, `gap_`, `cost_`, `coreset_` and `left_out_`, and `ledger_` and `disclosures_`, which
    cover `predict` too.
    """

    _model = "logistic"

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self.coef_, self.intercept_, self.classes_ = self._fit(X, y, sample_weight)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        return self._scores(X)

    def predict_proba(self, X: ArrayLike) -> Floats:
        scores = self._scores(X)
        return (
            LOGISTIC.predictions(scores) if scores.ndim == 2 else sigmoid(np.outer(scores, [-1, 1]))
        )

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        scores, part = self._scores(X), self._parts[self._groups.label_party]
        predicted: NDArray[Any] = self.classes_[part.predicted_classes(scores)]
        return predicted


class VerticalRidge(RegressorMixin, _Vertical):  # type: ignore[misc]
    """Ridge regression on columns that several parties hold.

    Its parameters and attributes are those of `VerticalLogisticRegression`.
    """

    _model = "ridge"

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        coefficients, intercept, _ = self._fit(X, y, sample_weight)
        self.coef_, self.intercept_ = coefficients[0], float(intercept[0])
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return self._scores(X)


class VerticalPoissonRegressor(RegressorMixin, _Vertical):  # type: ignore[misc]
    """Poisson regression on columns that several parties hold, under the sealed protocol.

    Its parameters and attributes are those of `VerticalLogisticRegression`. `alpha` is λ, which is
    that of scikit-learn's `PoissonRegressor` times n/2. A count is out of its row's `exposure`.
    """

    _model = "poisson"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Self:
        coefficients, intercept, _ = self._fit(X, y, sample_weight, exposure)
        self.coef_, self.intercept_ = coefficients[0], float(intercept[0])
        return self

    def predict(self, X: ArrayLike, exposure: ArrayLike | None = None) -> Floats:
        """The expected count: without `exposure`, for one unit of it."""
        return np.exp(self._scores(X, exposure))
