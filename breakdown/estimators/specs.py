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

from breakdown.arrays import Floats
from breakdown.estimators.classifier import RobustClassifier
from breakdown.estimators.errors import unsupported

TUNE_THEMSELVES = (LogisticRegressionCV, RidgeClassifierCV)
_KNOWN = (LogisticRegression, SVC, LinearSVC, RidgeClassifier, RobustClassifier, *TUNE_THEMSELVES)


def require_known(estimator: Any) -> None:
    if not isinstance(estimator, _KNOWN):
        reason = (
            "the proofs need the exact minimum of a known objective. Use one of "
            f"{', '.join(kind.__name__ for kind in _KNOWN)}, a statsmodels logistic regression, or "
            'a model spec such as {"loss": "logistic", "C": 1}.'
        )
        name = f"The class {estimator.__name__} itself" if isinstance(estimator, type) else None
        raise unsupported(name or type(estimator).__name__, reason)


def spec_for(estimator: Any, features: Floats) -> dict[str, Any]:
    """`features` are those that it sees. One that tunes itself must be fitted."""
    if isinstance(estimator, RobustClassifier):
        return estimator.spec()
    if isinstance(estimator, LogisticRegression | LogisticRegressionCV):
        spec = _logistic(estimator)
    elif isinstance(estimator, SVC):
        spec = _svc(estimator, features)
    elif isinstance(estimator, LinearSVC):
        spec = _linear_svc(estimator)
    else:
        spec = _ridge(estimator)
    if not getattr(estimator, "fit_intercept", True):
        spec |= {"fit_intercept": False, "intercept_scaling": None}
    weights = estimator.class_weight
    weights = dict(weights) if isinstance(weights, Mapping) else weights
    return spec | {"class_weight": weights, "standardize": False}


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


def _variance(features: Any) -> float:
    """Of all the cells, as scikit-learn takes it."""
    if isinstance(features, np.ndarray):
        return float(features.var())
    return float(features.multiply(features).mean() - features.mean() ** 2)


def _svc(estimator: SVC, features: Floats) -> dict[str, Any]:
    kernel, gamma = estimator.kernel, estimator.gamma
    if kernel == "linear":
        return {"loss": "hinge", "C": estimator.C}
    if isinstance(gamma, str):
        variance = _variance(features) if gamma == "scale" else 1.0
        gamma = 1 / (features.shape[1] * variance) if variance else 1.0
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
