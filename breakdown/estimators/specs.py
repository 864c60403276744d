"""The model spec that has the same objective as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
)
from sklearn.svm import SVC, LinearSVC

from breakdown.api_schemas.models import Model
from breakdown.arrays import Floats
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.errors import unsupported
from breakdown.estimators.labels import label_text, parsed_model

TUNE_THEMSELVES = (LogisticRegressionCV, RidgeClassifierCV)
KNOWN = (LogisticRegression, SVC, LinearSVC, RidgeClassifier, RobustClassifier, *TUNE_THEMSELVES)


def require_known(estimator: Any) -> None:
    if not isinstance(estimator, KNOWN):
        reason = (
            "the proofs need the exact minimum of a known objective. Use one of "
            f"{', '.join(kind.__name__ for kind in KNOWN)}, a statsmodels logistic regression, or "
            'a model spec such as {"loss": "logistic", "C": 1}.'
        )
        name = f"The class {estimator.__name__} itself" if isinstance(estimator, type) else None
        raise unsupported(name or type(estimator).__name__, reason)


def model_for(estimator: Any, y: Any, sample_weight: Floats | None) -> Model:
    """For one that was fitted on these labels. What it worked out from its rows is a constant."""
    if isinstance(estimator, RobustClassifier):
        return parsed_model(estimator.spec())
    if len(estimator.classes_) > 2:
        _require_several_supported(estimator)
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
    return parsed_model(spec | {"class_weight": weights, "standardize": False})


def _class_weights(estimator: Any, y: Any, sample_weight: Floats | None) -> dict[str, float] | None:
    """Keyed as y spells its classes, which scikit-learn may have turned into numbers."""
    if estimator.class_weight is None:
        return None
    labels = np.ravel(y)
    classes = np.array([labels[labels == value][0] for value in estimator.classes_], labels.dtype)
    if isinstance(estimator.class_weight, Mapping):
        given = estimator.class_weight
        return {label_text(value): given[value] for value in classes if value in given}
    # SVC and the ridge balance the classes by their numbers of rows, and the others by weight.
    by_rows = isinstance(estimator, SVC | RidgeClassifier | RidgeClassifierCV)
    codes = np.array([labels == value for value in classes], float)
    totals = codes.sum(axis=1) if by_rows or sample_weight is None else codes @ sample_weight
    weights = np.clip(totals.mean() / totals, 1e-6, 1e6)
    return dict(zip(map(label_text, classes), weights.tolist(), strict=True))


def _require_several_supported(estimator: Any) -> None:
    """Refuses what is neither multinomial nor one against the rest with our class weights."""
    name = f"A multi-class {type(estimator).__name__}"
    if isinstance(estimator, SVC):
        reason = "it fits each pair of classes apart. Use LinearSVC or LogisticRegression."
        raise unsupported(name, reason)
    if isinstance(estimator, RidgeClassifier | RidgeClassifierCV) and estimator.class_weight:
        raise unsupported(f"{name} with `class_weight`", "use LinearSVC or LogisticRegression.")


def _logistic(estimator: Any) -> dict[str, Any]:
    if isinstance(estimator, LogisticRegressionCV):
        if not estimator.refit:
            reason = "it averages the folds' fits. Set `refit=True`."
            raise unsupported("LogisticRegressionCV(refit=False)", reason)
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
        raise unsupported(name, "use the linear or rbf kernel, or poly with coef0 ≥ 0.")
    # (γ·s·t + c)ᵈ = γᵈ·(s·t + c/γ)ᵈ
    polynomial = {"degree": estimator.degree, "coef0": estimator.coef0 / gamma}
    strength = estimator.C * gamma**estimator.degree
    return {"loss": "hinge", "C": strength, "kernel": {"type": "polynomial", **polynomial}}


def _linear_svc(estimator: LinearSVC) -> dict[str, Any]:
    if estimator.multi_class != "ovr":
        raise unsupported("LinearSVC(multi_class='crammer_singer')", "use `multi_class='ovr'`.")
    return {
        "loss": estimator.loss,
        "C": estimator.C,
        "l1_ratio": float(estimator.penalty == "l1"),
        "intercept_scaling": estimator.intercept_scaling,
    }


def _ridge(estimator: Any) -> dict[str, Any]:
    if getattr(estimator, "positive", False):
        raise unsupported("RidgeClassifier(positive=True)", "coefficients cannot be constrained.")
    tuned = isinstance(estimator, RidgeClassifierCV)
    alpha = float(np.ravel(estimator.alpha_ if tuned else estimator.alpha)[0])
    return (
        {"loss": "square", "C": 1 / (2 * alpha)}
        if alpha
        else {"loss": "square", "regularization": 0}
    )
