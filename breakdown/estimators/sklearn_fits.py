"""One fitted scikit-learn model: its parts, what it predicts, and the spec with its objective."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
)
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import get_tags

from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.inputs import (
    InputError,
    column_names,
    dense,
    label_text,
    parsed_model,
    unsupported,
)
from breakdown.estimators.own_model import OwnFit
from breakdown.estimators.raw_rows import copied
from breakdown.estimators.sklearn_thresholds import (
    added_threshold,
    in_spec,
    own_threshold,
    tuned_step,
)
from breakdown.model.columns import Scaling
from breakdown.model.kernels import Kernel
from breakdown.model.predictor import Predictor
from breakdown.results.retraining.scikit import Scored, isolated

_FITS_TO_TUNE = 20
TUNE_THEMSELVES = (LogisticRegressionCV, RidgeClassifierCV)
BALANCE_BY_ROWS = (SVC, RidgeClassifier, RidgeClassifierCV)
"""These even out the classes' numbers of rows, and the others their weights."""
KNOWN = (LogisticRegression, SVC, LinearSVC, RidgeClassifier, RobustClassifier, *TUNE_THEMSELVES)


@dataclass
class Parts:
    """A model without the pipelines, searches and fixed thresholds around it.

    A fitted search gives its choice.
    """

    last: Any
    steps: list[Any] = field(default_factory=list)
    searches: list[Any] = field(default_factory=list)
    unknown_pipelines: list[str] = field(default_factory=list)
    fixed: Any = None
    """The outermost FixedThresholdClassifier, since the `predict` of any other is not asked."""

    @classmethod
    def of(cls, model: Any) -> "Parts":
        parts = cls(model)
        while isinstance(model := parts.last, Pipeline | BaseSearchCV) or is_fixed(model):
            if is_fixed(model):
                parts.fixed, parts.last = parts.fixed or model, inside(model)
            elif isinstance(model, Pipeline):
                earlier = (step for _, step in model.steps[:-1])
                parts.steps += [step for step in earlier if step not in (None, "passthrough")]
                parts.unknown_pipelines += [type(model).__name__] * (type(model) is not Pipeline)
                parts.last = model.steps[-1][1]
            else:
                parts.searches.append(model)
                parts.last = getattr(model, "best_estimator_", model.estimator)
        return parts

    @property
    def no_spec(self) -> str | None:
        """Why no spec has its objective, as far as the classes of its parts tell."""
        if samplers := [step for step in self.steps if not _transforms(step)]:
            return (
                f"No proof covers the step {type(samplers[0]).__name__}, which changes the rows. "
                "For a proof, resample first, and give those rows with the later steps."
            )
        if (tuned := tuned_step(self.last, self.searches)) or isinstance(self.last, KNOWN):
            return tuned
        return (
            f"No proof covers {type(self.last).__name__}, since proofs need the exact minimum of a "
            "known objective, such as that of LogisticRegression or an SVM."
        )

    @property
    def decider(self) -> Any:
        """The one whose `predict` turns responses into classes."""
        return self.fixed or self.last

    @property
    def fits_per_training(self) -> int:
        each = [
            len(search.cv_results_["params"]) * search.n_splits_ + 1 for search in self.searches
        ]
        return int(np.prod(each)) * (_FITS_TO_TUNE if isinstance(self.last, TUNE_THEMSELVES) else 1)


def is_fixed(model: Any) -> bool:
    """By the exact type, since a subclass may predict otherwise."""
    return type(model) is FixedThresholdClassifier


def inside(wrapper: Any) -> Any:
    """A FixedThresholdClassifier that is not fitted itself predicts by the model that it got."""
    return getattr(wrapper, "estimator_", wrapper.estimator)


def _transforms(step: Any) -> bool:
    """Else it is a sampler, which only training uses."""
    return hasattr(step, "transform")


class _NoSpec(Exception):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"No proof covers {name}: {reason}")


class ScikitFit(Scored, OwnFit):
    def __init__(
        self,
        whole: Any,
        rows: Any,
        y: Any,
        weights: Floats | None,
        warned: bool,
        seed: int = 0,
        added: float | None = None,
    ) -> None:
        """It was fitted on these rows, and `warned` if its solver said that it stopped early.

        `added` is a threshold that the caller puts on it.
        """
        self.parts, self.trained_on = Parts.of(whole), (rows, y, weights)
        last, self.no_spec = self.parts.last, self.parts.no_spec
        known = isinstance(last, KNOWN) and not self.no_spec
        early = (known and _stopped_early(last)) or (warned and not self.parts.searches)
        is_tuned = isinstance(last, TunedThresholdClassifierCV)
        scorer = Parts.of(last.estimator_).last if is_tuned else last
        threshold = own_threshold(self.parts.decider, scorer)
        if added is not None:
            threshold = added_threshold(added, whole, scorer)
        classes = last.classes_ if known else np.unique(y)
        super().__init__(whole, classes, seed, not early, threshold)
        try:
            if known:
                self.model = _model_for(last, y, weights)
                self._read_function(last)
                self._read_threshold()
        except _NoSpec as error:
            self.no_spec = str(error)

    def _read_threshold(self) -> None:
        if self.threshold is None:
            return
        precision = float if self.coefficients is None else self.coefficients.dtype
        found = in_spec(self.threshold, self.model, precision)
        if isinstance(found, str):
            name = f"a threshold of {self.threshold.value:g} on {type(self.parts.last).__name__}"
            raise _NoSpec(name, found)
        self.model = self.model.model_copy(update={"threshold": found})

    def _read_function(self, last: Any) -> None:
        self.intercepts = np.ravel(last.intercept_).astype(float)
        coefficients = getattr(last, "coef_", None)
        self.coefficients = None if coefficients is None else np.atleast_2d(dense(coefficients))
        if self.coefficients is not None:
            self.intercepts = np.broadcast_to(self.intercepts, len(self.coefficients))
        if isinstance(last, RobustClassifier):
            self.predictor, self.regularization = (
                last.predictors_[0],
                float(last.regularization_[0]),
            )
            self.scaling = Scaling(self.predictor.center, self.predictor.scale)
        elif isinstance(last, SVC) and coefficients is None and self.model.kernel is not None:
            self.predictor = _kernel_function(last, Kernel(**self.model.kernel.model_dump()))

    @cached_property
    def names(self) -> list[str] | None:  # type: ignore[override]
        names = column_names(self.trained_on[0])
        for step in filter(_transforms, self.parts.steps):
            try:
                names = [*map(str, step.get_feature_names_out(names))]
            except (AttributeError, ValueError):
                # It may have reordered the columns, so their old names would be a guess.
                names = None
        fitted = getattr(self.parts.last, "feature_names_in_", None)
        return names if fitted is None else [*map(str, fitted)]

    def seen(self, rows: Any) -> Any:
        rows = copied(rows)
        for step in filter(_transforms, self.parts.steps):
            try:
                with isolated(self.seed):
                    rows = step.transform(rows)
            except ValueError as error:
                if "unknown categor" not in str(error):
                    raise
                detail = f"{type(step).__name__} met a value that no training row has. {error}"
                raise InputError("unseen_category", detail) from None
        return rows

    def _asked(self, method: str, rows: Any) -> Any:
        return super()._asked(method, copied(rows))


def _stopped_early(last: Any) -> bool:
    # The count of one that tunes itself is that of its folds.
    steps = None if isinstance(last, TUNE_THEMSELVES) else getattr(last, "n_iter_", None)
    most = getattr(last, "max_iter", None) or -1
    return steps is not None and 0 < most <= np.max(steps)


def _kernel_function(last: SVC, kernel: Kernel) -> Predictor:
    """Our polynomial kernel has no γ, so the coefficients take it."""
    landmarks = dense(last.support_vectors_)
    unit = last._gamma**last.degree if kernel.type == "polynomial" else 1.0
    coefficients, width = unit * np.ravel(dense(last.dual_coef_)), landmarks.shape[1]
    intercept = float(last.intercept_[0])
    return Predictor(np.zeros(width), np.ones(width), kernel, intercept, coefficients, landmarks)


def predicts(model: Any) -> bool:
    """A stack hides its `predict` until it is fitted, and a FrozenEstimator's class has none."""
    return hasattr(model, "predict") or hasattr(type(model), "predict")


def require_classifier(model: Any) -> None:
    """Refuses what bad rows cannot be asked about. A search may yet choose another last step."""
    parts = Parts.of(model)
    last, name = parts.last, type(parts.last).__name__
    for search in parts.searches:
        if not search.refit:
            reason = "it keeps no best estimator. Set `refit=True`."
            raise unsupported(f"{type(search).__name__}(refit=False)", reason)
    if isinstance(last, type):
        reason = f"give an object, such as {last.__name__}()."
        raise unsupported(f"The class {last.__name__} itself", reason)
    has_chosen = all(hasattr(search, "best_estimator_") for search in parts.searches)
    if not (has_chosen or hasattr(last, "fit")):
        return
    kind = get_tags(last).estimator_type if isinstance(last, BaseEstimator) else None
    if kind not in ("classifier", None) or not (hasattr(last, "fit") and predicts(last)):
        reason = (
            f"it is {'a regressor' if kind == 'regressor' else 'no classifier'}. Give a classifier "
            "with `fit` and `predict`, a regression that is covered, or a model spec such as "
            '{"loss": "logistic", "C": 1}.'
        )
        raise unsupported(name, reason)
    if not parts.searches and all(type(one) is FrozenEstimator for one in (*parts.steps, last)):
        reason = "nothing in it is trained, so no bad row can change it. Give what it wraps."
        raise unsupported("A model that is all in a FrozenEstimator", reason)


def _model_for(estimator: Any, y: Any, sample_weight: Floats | None) -> Model:
    """For one that was fitted on these labels. What it worked out from its rows is a constant."""
    if isinstance(estimator, RobustClassifier):
        return parsed_model(estimator.spec())
    if len(estimator.classes_) > 2:
        _require_spec_of_several(estimator)
    if isinstance(estimator, LogisticRegression | LogisticRegressionCV):
        spec = _logistic(estimator)
    elif isinstance(estimator, SVC):
        spec = _svc(estimator)
    elif isinstance(estimator, LinearSVC):
        spec = _linear_svc(estimator)
    else:
        spec = _ridge(estimator)
    if not getattr(estimator, "fit_intercept", True):
        spec |= {"fit_intercept": False, "intercept_scaling": None}
    weights = _class_weights(estimator, y, sample_weight)
    try:
        return parsed_model(spec | {"class_weight": weights, "standardize": False})
    except InputError as error:
        raise _NoSpec(f"this {type(estimator).__name__}", error.problem.detail) from None


def _class_weights(estimator: Any, y: Any, sample_weight: Floats | None) -> dict[str, float] | None:
    """Keyed as y spells its classes, which scikit-learn may have turned into numbers."""
    if estimator.class_weight is None:
        return None
    labels = np.ravel(y)
    classes = np.array([labels[labels == value][0] for value in estimator.classes_], labels.dtype)
    if isinstance(estimator.class_weight, Mapping):
        given = estimator.class_weight
        return {label_text(value): given[value] for value in classes if value in given}
    by_rows = isinstance(estimator, BALANCE_BY_ROWS)
    codes = np.array([labels == value for value in classes], float)
    totals = codes.sum(axis=1) if by_rows or sample_weight is None else codes @ sample_weight
    weights = np.clip(totals.mean() / totals, 1e-6, 1e6)
    return dict(zip(map(label_text, classes), weights.tolist(), strict=True))


def _require_spec_of_several(estimator: Any) -> None:
    """Refuses what is neither multinomial nor one against the rest with our class weights."""
    name = f"A multi-class {type(estimator).__name__}"
    if isinstance(estimator, SVC):
        reason = "it fits each pair of classes apart. Use LinearSVC or LogisticRegression."
        raise _NoSpec(name, reason)
    if isinstance(estimator, RidgeClassifier | RidgeClassifierCV) and estimator.class_weight:
        raise _NoSpec(f"{name} with `class_weight`", "use LinearSVC or LogisticRegression.")


def _logistic(estimator: Any) -> dict[str, Any]:
    if isinstance(estimator, LogisticRegressionCV):
        if not estimator.refit:
            reason = "it averages the folds' fits. Set `refit=True`."
            raise _NoSpec("LogisticRegressionCV(refit=False)", reason)
        strength, share = np.ravel(estimator.C_)[0], np.ravel(estimator.l1_ratio_)[0]
    else:
        strength, share = estimator.C, estimator.l1_ratio
    # The older `penalty` overrides `l1_ratio`.
    penalty = getattr(estimator, "penalty", "deprecated")
    if penalty is None or strength == np.inf:
        return {"loss": "logistic", "regularization": 0}
    share = {"l1": 1.0, "l2": 0.0}.get(penalty, float(share or 0))
    scaling = estimator.intercept_scaling if estimator.solver == "liblinear" else None
    # scikit-learn halves the squared norm and not the ℓ1 norm.
    ratio = 2 * share / (1 + share)
    return {"loss": "logistic", "C": strength, "l1_ratio": ratio, "intercept_scaling": scaling}


def _svc(estimator: SVC) -> dict[str, Any]:
    # `_gamma` is the number that "scale" or "auto" came to.
    kernel, gamma = estimator.kernel, float(estimator._gamma)
    if kernel == "linear":
        return {"loss": "hinge", "C": estimator.C}
    if kernel == "rbf":
        return {"loss": "hinge", "C": estimator.C, "kernel": {"type": "gaussian", "gamma": gamma}}
    if kernel != "poly" or estimator.coef0 < 0 or not gamma:
        name = f"SVC(kernel={getattr(kernel, '__name__', kernel)!r}, coef0={estimator.coef0:g})"
        raise _NoSpec(name, "use the linear or rbf kernel, or poly with coef0 ≥ 0.")
    # (γ·s·t + c)ᵈ = γᵈ·(s·t + c/γ)ᵈ
    polynomial = {"degree": estimator.degree, "coef0": estimator.coef0 / gamma}
    strength = estimator.C * gamma**estimator.degree
    return {"loss": "hinge", "C": strength, "kernel": {"type": "polynomial", **polynomial}}


def _linear_svc(estimator: LinearSVC) -> dict[str, Any]:
    if estimator.multi_class != "ovr":
        raise _NoSpec("LinearSVC(multi_class='crammer_singer')", "use `multi_class='ovr'`.")
    return {
        "loss": estimator.loss,
        "C": estimator.C,
        "l1_ratio": float(estimator.penalty == "l1"),
        "intercept_scaling": estimator.intercept_scaling,
    }


def _ridge(estimator: Any) -> dict[str, Any]:
    if getattr(estimator, "positive", False):
        raise _NoSpec("RidgeClassifier(positive=True)", "coefficients cannot be constrained.")
    tuned = isinstance(estimator, RidgeClassifierCV)
    alpha = float(np.ravel(estimator.alpha_ if tuned else estimator.alpha)[0])
    return (
        {"loss": "square", "C": 1 / (2 * alpha)}
        if alpha
        else {"loss": "square", "regularization": 0}
    )
