"""Binds the question, the space, λ and the fit to the request and the table.

Each fit is found again by our solvers. A convex one is then compared with another library's.
"""

import warnings
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import log_ndtr, log_softmax

from breakdown.api_schemas.models import Fit, Model, pinned
from breakdown.arrays import Floats, Ints
from breakdown.model.classes import ClassProblem
from breakdown.model.kernels import KernelFactor, squared_lengths
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.model.space import Space
from breakdown.results.models import spec_on
from breakdown.results.posing import Posed, fit_asked, pose
from breakdown.solvers import best_constant
from breakdown.solvers.fitting import Fitted
from breakdown.solvers.multistart import best_of, descend, is_minimiser
from breakdown.verification.evidence import NOTE, Evidence, require
from breakdown.verification.regression_fits import check_stationary, is_same_fit

_ASKED = ("contamination", "criterion", "angle_metric", "reference_direction")
_SPANNED, _NEAR = 1e-7, 1e-7
_OF_AN_INTERCEPT = 1e-14
"""Rounding in the probabilities moves it so far, however small a heavy ridge makes the rest."""
MOST_ROWS, MOST_CELLS = 10_000, 250_000
"""The largest problem that cvxpy is given."""


def check_question(evidence: Evidence) -> Generator[str, None, Posed]:
    """Poses the request's question again, about the certificate's fit."""
    request, table = evidence.request, evidence.table
    check_asked(evidence)
    frozen = evidence.is_earlier
    own = fit_asked(request, table, evidence.budget(), as_tuned(evidence).model, frozen)
    stated = getattr(evidence.result, "fit", None)
    fitted = yield from check_fit(evidence, request.model, own, stated)
    posed = pose(request, fitted, table, evidence.test_table, evidence.budget(), frozen)
    best = posed.fitted.solution is fitted.solution
    require(best, "The fit is not the minimiser: a broken model is better.")
    return posed


def check_asked(evidence: Evidence) -> None:
    file, request = evidence.certificate, evidence.request
    same = all(getattr(file, name) == getattr(request, name, None) for name in _ASKED)
    require(same, "The certificate answers another question than the job's.")


def as_tuned(evidence: Evidence) -> Any:
    """The request. If a time limit may have cut tuning short, any λ of its grid will do."""
    request, strength = evidence.request, evidence.certificate.model.regularization
    if evidence.result.truncated and strength in (request.model.regularization_grid or ()):
        return request.model_copy(update={"model": pinned(request.model, strength or 0.0)})
    return request


def check_model(evidence: Evidence, model: Model, strength: float) -> None:
    stated = evidence.certificate.model
    failure = f"The certificate is for λ = {stated.regularization}, and not {strength:g}."
    require(stated.regularization == strength, failure)
    require(stated == pinned(model, strength), "The certificate is for another model.")


def check_fit(
    evidence: Evidence, model: Model, own: Fitted, stated: Fit | None = None
) -> Generator[str, None, Fitted]:
    """Returns the certificate's fit in place of `own`, which was found as the job finds it."""
    file, strength = evidence.certificate, own.problem.regularization
    check_model(evidence, model, strength)
    if isinstance(own.problem, RegressionProblem):
        same = is_same_fit(own.problem, file.fit, own.solution) and file.landmark_rows is None
        require(same, "The certificate's fit is not the minimiser.")
        yield from second_opinion("the fit", model.loss, own.problem, own.solution)
        return own
    own = _in_stated_space(evidence, own)
    fit = solution_at(own.problem, file.fit, (stated or own.solution).converged)
    require(fit is not None, "The certificate's fit is not in this table's space.")
    assert fit is not None
    least = own.solution
    if isinstance(own.problem, BinaryProblem):
        least = best_of([least, descend(own.problem, fit)])
    require(
        as_good(own.problem, fit, least),
        f"The fit is not the minimiser: its objective is {fit.objective:.9g}, and a refit's is "
        f"{least.objective:.9g}.",
    )
    best = "the minimiser" if own.problem.loss.convex else "as good as a new search finds"
    tuned = ", which tuning picks" if own.tuning else ""
    yield f"The fit is {best} at λ = {strength:g}{tuned}. Its objective is {fit.objective:.6g}."
    yield from second_opinion("the fit", model.loss, own.problem, fit)
    # Dual bounds and refits start from the slopes, as in the job.
    sides = zip(fit.sides, own.solution.sides, strict=True)
    settled = tuple(replace(side, slopes=found.slopes) for side, found in sides)
    return replace(own, solution=replace(fit, slopes=own.solution.slopes, sides=settled))


def solution_at(
    problem: TrainingProblem, flat: list[float] | None, converged: bool
) -> Solution | None:
    if flat is None or len(flat) != np.prod(problem.shape) or not np.isfinite(flat).all():
        return None
    theta = np.reshape(flat, problem.shape)
    if theta[..., 0].any() and not problem.has_intercept:
        return None
    sides = tuple(fit for _, fit in _sides(problem, theta))
    return replace(problem.at(theta), converged=converged, sides=sides)


def _sides(problem: TrainingProblem, theta: Floats) -> list[tuple[BinaryProblem, Solution]]:
    """Of one against the rest, each class's problem and its part of θ. Of other models, none."""
    if not isinstance(problem, ClassProblem) or problem.multinomial:
        return []
    return [(side, side.at(row)) for side, row in zip(problem.sides(), theta, strict=True)]


def reported(space: Space, problem: TrainingProblem, fit: Fit) -> Solution | None:
    """A linear model from its coefficients; a kernel's are not in the result."""
    if len(fit.standardized_coefficients or ()) != space.rows.shape[1] or space.lift is not None:
        return None
    coefficients = np.array(fit.standardized_coefficients)
    intercept = (fit.standardized_intercept or 0.0) + float(coefficients @ space.origin)
    return solution_at(problem, [intercept, *space.direction(coefficients)], fit.converged)


def as_good(problem: TrainingProblem, stated: Solution, least: Solution) -> bool:
    """A bounded loss can have a minimum far away that is as good, or better."""
    if sides := _sides(problem, stated.theta):
        return all(as_good(*side, best) for side, best in zip(sides, least.sides, strict=True))
    if not isinstance(problem, BinaryProblem):
        # A multinomial fit is unique, and found to many digits.
        apart = np.abs(stated.theta - least.theta).max(axis=0)
        sizes = np.array([np.abs(least.theta).max(), np.abs(least.beta).max()])
        return bool(np.all([apart[0] - _OF_AN_INTERCEPT, apart[1:].max()] <= _NEAR * sizes))
    if problem.loss.convex:
        return is_minimiser(problem, stated, least)
    gain = abs(best_constant(problem).objective - least.objective)
    allowed = 1e-6 * min(gain, least.objective) + 1e-12 * (gain + least.objective)
    return stated.objective - least.objective <= allowed


def _in_stated_space(evidence: Evidence, own: Fitted) -> Fitted:
    """Rounding can pick other landmarks on another machine, but not another span."""
    stated, chosen = evidence.certificate.landmark_rows, own.space.landmark_rows
    if stated == (None if chosen is None else chosen.tolist()):
        return own
    failure = "The certificate's landmarks do not span this table's space."
    require(stated and chosen is not None, failure)
    rows = np.array(stated)
    require(rows.min() >= 0 and rows.max() < own.problem.n_distinct, failure)
    require(_spans(own.space, rows), failure)
    table = evidence.table
    spec = spec_on(evidence.certificate.model, table)
    try:
        space = spec.space(table.features, landmark_rows=rows)
    except np.linalg.LinAlgError:
        space = None
    require(space is not None and _spans(space, chosen), failure)
    assert space is not None
    problem = replace(own.binary, features=space.features)
    start = problem.at(space.projected(own.solution.theta, own.space))
    return replace(own, space=space, problem=problem, solution=descend(problem, start))


def _spans(space: Space, rows: Ints | None) -> bool:
    assert isinstance(space.lift, KernelFactor)
    whole: Floats = space.kernel.diagonal(space.inputs[rows])
    return bool(np.all(whole - squared_lengths(space.features[rows]) <= _SPANNED * whole))


def second_opinion(what: str, loss: str, problem: TrainingProblem, fit: Solution) -> Iterator[str]:
    if isinstance(problem, RegressionProblem):
        assert isinstance(fit, RegressionFit)
        yield from check_stationary(what, loss, problem, fit)
    elif isinstance(problem, BinaryProblem):
        yield from _cvxpy_opinion(what, loss, problem, fit)
    elif sides := _sides(problem, fit.theta):
        yield from dict.fromkeys(line for one in sides for line in _cvxpy_opinion(what, loss, *one))
    else:
        assert isinstance(problem, ClassProblem)
        yield from _softmax_opinion(what, problem, fit.theta)


def _cvxpy_opinion(what: str, loss: str, problem: BinaryProblem, fit: Solution) -> Iterator[str]:
    """Refits a convex problem with cvxpy, which shares neither our solvers nor our losses."""
    if not problem.loss.convex or (np.ptp(problem.signs) == 0 and problem.free_intercept):
        return
    if loss == "probit":
        yield _probit_opinion(what, problem, fit.theta)
        return
    # Its factor of sparse rows fills in, up to the square of their shorter side.
    cells = max(problem.features.size, min(problem.features.shape) ** 2)
    if problem.n_distinct > MOST_ROWS or cells > MOST_CELLS:
        yield (
            f"{NOTE} {what} was not compared with cvxpy, which is asked up to {MOST_ROWS:,} rows "
            f"and {MOST_CELLS:,} cells."
        )
        return
    stated, least = _objectives(loss, problem, fit)
    # Whatever point cvxpy stops at, no minimiser is above it.
    allowed = 1e-6 * stated + 1e-10 * float(problem.weights.sum())
    require(
        not least < stated - allowed,
        f"cvxpy improves on {what}: its objective is {least:.9g}, and not {stated:.9g}.",
    )
    if least <= stated + 100 * allowed:
        yield f"cvxpy reaches the same minimum as {what}."
    else:
        yield f"{NOTE} {what} was not compared with cvxpy, which did not converge."


def _probit_opinion(what: str, problem: BinaryProblem, theta: Floats) -> str:
    """cvxpy has no exact form for it, so SciPy's Φ checks that no coefficient's slope is left."""
    rows, weights = problem.features, problem.weights
    margins = problem.signs * (theta[0] + rows @ theta[1:])
    logs = log_ndtr(margins)
    slopes = -weights * problem.signs * np.exp(-(margins**2) / 2 - logs) / np.sqrt(2 * np.pi)
    units = np.append(1 / (problem.intercept_scaling or np.inf), np.ones(problem.dimension))
    ridges, lassos = 2 * problem.ridge * units**2, problem.lasso * units
    gradient = np.append(slopes.sum() * problem.has_intercept, slopes @ rows) + ridges * theta
    left = np.maximum(np.abs(gradient + lassos * np.sign(theta)) - lassos * (theta == 0), 0)
    # The loss's curvature is below 1, so a step along one axis gains at least left²/(2·curvature).
    curvatures = np.append(weights.sum(), weights @ (rows * rows)) + ridges
    require(
        np.all(left**2 <= 1e-10 * curvatures * (1e-4 * weights.sum() - weights @ logs)),
        f"By SciPy's probit likelihood, {what} is not stationary.",
    )
    return f"By SciPy's probit likelihood, {what} is stationary."


def _objectives(loss: str, problem: BinaryProblem, fit: Solution) -> tuple[float, float]:
    """At the fit, and at cvxpy's own solution; NaN if it has none."""
    import cvxpy as cp  # A second to import, which bounded losses and large tables are spared.

    # Columns of one size, for the sake of the solver's absolute tolerances.
    peaks = abs(problem.features).max(axis=0)
    sizes = (peaks.toarray() if issparse(peaks) else peaks) + np.sqrt(problem.regularization)
    sizes[sizes == 0] = 1
    intercept, scaled = cp.Variable(), cp.Variable(problem.dimension)
    offset = intercept * float(problem.has_intercept)
    margins = cp.multiply(problem.signs, offset + (problem.features / sizes) @ scaled)
    objective = problem.weights @ _loss(cp, loss, margins)
    if problem.ridge:
        objective += cp.sum_squares(cp.multiply(np.sqrt(problem.ridge) / sizes, scaled))
    if problem.lasso:
        objective += cp.norm1(cp.multiply(problem.lasso / sizes, scaled))
    if problem.has_intercept and not problem.free_intercept:
        weight = intercept / problem.intercept_scaling
        objective += problem.ridge * cp.square(weight) + problem.lasso * cp.abs(weight)
    intercept.value, scaled.value = fit.theta[0], fit.beta * sizes
    stated = float(objective.value)
    intercept.value = scaled.value = None
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
        except cp.SolverError:
            return stated, np.nan
        return stated, np.nan if scaled.value is None else float(objective.value)


def _loss(cp: Any, name: str, margins: Any) -> Any:
    return {
        "hinge": lambda: cp.pos(1 - margins),
        "squared_hinge": lambda: cp.square(cp.pos(1 - margins)),
        "logistic": lambda: cp.logistic(-margins),
        "exponential": lambda: cp.exp(-margins),
        "modified_huber": lambda: cp.huber(cp.pos(1 - margins), 2),
        "square": lambda: cp.square(1 - margins),
    }[name]()


def _softmax_opinion(what: str, problem: ClassProblem, theta: Floats) -> Iterator[str]:
    """Refits a multinomial problem with scikit-learn, which shares none of our code."""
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
