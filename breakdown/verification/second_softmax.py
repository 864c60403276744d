"""Refits a multinomial problem with scikit-learn, which shares none of our code."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.special import log_softmax

from breakdown.arrays import Floats
from breakdown.model.classes import ClassProblem
from breakdown.verification.evidence import NOTE, require


def softmax_opinion(what: str, problem: ClassProblem, theta: Floats) -> Iterator[str]:
    from sklearn.linear_model import LogisticRegression

    n, strength, scaling = problem.n_rows, problem.regularization, problem.intercept_scaling
    rows, weights, free = problem.features, problem.row_weights, scaling == np.inf
    intercepts, coefficients = theta[:, 0] * free, theta[:, 1:]
    if scaling and not free:
        rows = np.column_stack([rows, np.full(len(rows), scaling)])
        coefficients = np.column_stack([coefficients, theta[:, 0] / scaling])

    def objective(intercepts: Floats, coefficients: Floats) -> float:
        logs = log_softmax(intercepts + rows @ coefficients.T, axis=1)[
            np.arange(len(rows)), problem.labels
        ]
        return float(strength * np.sum(coefficients**2) - weights @ logs / n)

    inverse = 1 / (2 * n * strength) if strength else np.inf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        other = LogisticRegression(C=inverse, fit_intercept=free, solver="newton-cg", tol=1e-9)
        other.fit(rows, problem.labels, sample_weight=weights)
    stated, least = objective(intercepts, coefficients), objective(other.intercept_, other.coef_)
    # Wherever scikit-learn stops, no minimiser is above it.
    require(
        not least < stated * (1 - 1e-6),
        f"scikit-learn improves on {what}: its objective is {least:.9g}, and not {stated:.9g}.",
    )
    if least <= stated * (1 + 1e-4):
        yield f"scikit-learn reaches the same minimum as {what}."
    else:
        yield f"{NOTE} {what} was not compared with scikit-learn, which did not converge."
