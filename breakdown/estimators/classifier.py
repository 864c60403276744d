"""Any of our models as a scikit-learn estimator."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import expit, ndtr, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from breakdown.api_schemas.kinds.base import JobRequestBase
from breakdown.api_schemas.models import DEFAULT_REGULARIZATION, Model
from breakdown.arrays import Floats
from breakdown.estimators.inputs import (
    InputError,
    as_input_errors,
    checked_weights,
    dense,
    label_text,
    parsed_model,
    require_two_classes,
)

_OF_KERNEL = {"polynomial": ("degree", "coef0"), "gaussian": ("gamma",)}


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """Minimises mean(weight · loss(y · score)) + λ · penalty, exactly as a `fit` job does.

    With three or more classes, the uncapped logistic loss is multinomial, and any other is fitted
    one against the rest. Only the former has `predict_proba`; wrap any other in scikit-learn's
    `CalibratedClassifierCV`.

    Parameters
    ----------
    loss : "sigmoid", "truncated_hinge" or "psi", which are bounded; or "logistic", "probit",
        "hinge", "squared_hinge", "modified_huber", "exponential" or "square".
    rho : caps a decreasing unbounded loss at loss(0)/(1 − ρ).
    regularization, C, regularization_grid : λ, scikit-learn's C, or values of λ to choose among by
        five-fold error. Give at most one; the default is λ = 0.01.
    l1_ratio : r in the penalty (1 − r)‖β‖² + r‖β‖₁.
    class_weight : "balanced", or a weight for each class.
    kernel : "linear", "polynomial" (with `degree` and `coef0`), "gaussian" (with `gamma`, by
        default 1/features), or a model spec's kernel object.
    standardize : whether to centre and scale the columns first: by their mean and standard
        deviation, or for a bounded loss by their median and a robust spread. Or the constants to
        use whatever the rows, as {"center": […], "scale": […]}.
    transform : before that, "rank" replaces each value by its rank among the training rows, from
        0 to 1, and "clip" holds it between their 5th and 95th percentiles. Or the constants to use
        whatever the rows, as {"knots": […], "ranks": […]}.
    fit_intercept, intercept_scaling : a number penalises the intercept as liblinear does.
    threshold : of two classes, `predict` gives `classes_[1]` above this probability or, for a loss
        that gives none, this score.
    effort, seed : of the search for a bounded loss's minimum.

    Attributes
    ----------
    coef_, intercept_ : in the units of X after any `transform`, one row for each fit. `coef_`
        needs the linear kernel.
    regularization_ : the λ of each fit.
    """

    threshold: float | None = None
    """A model that an earlier release pickled has none of its own."""

    def __init__(
        self,
        loss: str = "sigmoid",
        *,
        rho: float | None = None,
        regularization: float | None = None,
        C: float | None = None,
        regularization_grid: Any = None,
        l1_ratio: float = 0.0,
        class_weight: Any = None,
        kernel: Any = "linear",
        degree: int = 2,
        coef0: float = 1.0,
        gamma: float | None = None,
        standardize: Any = True,
        transform: Any = None,
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        threshold: float | None = None,
        effort: str = "standard",
        seed: int = 0,
    ) -> None:
        self.loss, self.rho, self.l1_ratio = loss, rho, l1_ratio
        self.regularization, self.C = regularization, C
        self.regularization_grid, self.class_weight = regularization_grid, class_weight
        self.kernel, self.degree, self.coef0, self.gamma = kernel, degree, coef0, gamma
        self.standardize, self.fit_intercept = standardize, fit_intercept
        self.intercept_scaling, self.effort, self.seed = intercept_scaling, effort, seed
        self.threshold, self.transform = threshold, transform

    @property
    def transform(self) -> Any:
        """scikit-learn takes whatever has this attribute for a transformer, so it stays hidden."""
        raise AttributeError('A classifier does not transform. See `get_params()["transform"]`.')

    @transform.setter
    def transform(self, value: Any) -> None:
        self.__dict__["transform"] = value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = vars(self)
        return {name: own.get(name) for name in self._get_param_names()}

    def spec(self) -> dict[str, Any]:
        """As the `model` of a request."""
        names = (name for name in Model.model_fields if name not in ("name", "fixed_effects"))
        params = self.get_params()
        spec = {name: params[name] for name in names}
        if isinstance(self.kernel, str):
            own = {name: getattr(self, name) for name in _OF_KERNEL.get(self.kernel, ())}
            spec["kernel"] = {"type": self.kernel, **own}
        if isinstance(spec["transform"], Mapping):
            spec["transform"] = {
                name: None if columns is None else [np.ravel(each).tolist() for each in columns]
                for name, columns in spec["transform"].items()
            }
        if isinstance(self.standardize, Mapping):
            given = self.standardize.items()
            spec["standardize"] = {name: np.ravel(values).tolist() for name, values in given}
        elif self.standardize == "fixed":
            detail = (
                'A fit cannot know the clean rows, so `standardize` cannot be "fixed". Give the '
                'constants, as {"center": […], "scale": […]}.'
            )
            raise InputError("invalid_scaling", detail)
        if self.regularization_grid is not None:
            spec["regularization_grid"] = list(self.regularization_grid)
        elif self.C is None and self.regularization is None:
            spec["regularization"] = DEFAULT_REGULARIZATION
        return parsed_model(spec).model_dump(exclude_defaults=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        # Late, so that a deployed model predicts without loading numba.
        from breakdown.results.training import train

        rows, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        weights = checked_weights(sample_weight, "sample_weight", len(y))
        if weights is not None:
            rows, y, weights = (each[weights > 0] for each in (rows, y, weights))
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("one_class", "A classifier needs two classes, and y has one class.")
        if self.threshold is not None:
            require_two_classes(len(self.classes_))
        search = {"effort": self.effort, "seed": self.seed}
        with as_input_errors(search):
            job = JobRequestBase.model_validate(search)
        classes = [label_text(value) for value in self.classes_]
        with as_input_errors():
            fits = train(parsed_model(self.spec()), rows, codes, classes, job, weights)
        if not all(fit.converged for fit in fits):
            message = (
                "The solver stopped early. Standardise the features or raise `regularization`."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.predictors_ = [fit.predictor for fit in fits]
        self.regularization_ = np.array([fit.regularization for fit in fits])
        self.intercept_ = np.array([fit.intercept for fit in fits])
        return self

    @property
    def coef_(self) -> Floats:
        if self.predictors_[0].kernel.type != "linear":
            raise AttributeError("`coef_` needs the linear kernel.")
        return np.array([each.coefficients / each.scale for each in self.predictors_])

    def decision_function(self, X: Any) -> Floats:
        """`threshold` does not shift it. With several classes, there is a column for each."""
        check_is_fitted(self)
        rows = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        first = self.predictors_[0]
        rows = rows if first.kernel.type == "linear" and not first.transform else dense(rows)
        scores = [predictor.scores(rows) for predictor in self.predictors_]
        return scores[0] if len(scores) == 1 else np.column_stack(scores)

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        if scores.ndim > 1:
            return self.classes_[scores.argmax(axis=1)]
        return self.classes_[(scores > self._cut()).astype(int)]

    def _cut(self) -> float:
        if self.threshold is None:
            return 0.0
        return parsed_model({"loss": self.loss, "rho": self.rho, "threshold": self.threshold}).cut()

    def _has_probabilities(self) -> bool:
        is_probit = self.loss == "probit" and len(getattr(self, "classes_", ())) <= 2
        if not (self.loss == "logistic" or is_probit) or self.rho not in (None, 1):
            raise AttributeError(
                "Only the uncapped logistic loss gives probabilities or, of two classes, the "
                "probit. Wrap any other in sklearn.calibration.CalibratedClassifierCV."
            )
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return (ndtr if self.loss == "probit" else expit)(np.column_stack([-scores, scores]))
        return softmax(scores, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
