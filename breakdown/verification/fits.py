"""Binds the space, λ and the fit to the request and the table."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from breakdown.api_schemas.models import Fit, Model
from breakdown.arrays import Floats, Ints
from breakdown.model.kernel_factor import KernelFactor
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import Solution, TrainingProblem
from breakdown.model.space import Space
from breakdown.results.models import pinned, spec_on
from breakdown.solvers import best_constant
from breakdown.solvers.fitting import Fitted
from breakdown.solvers.multistart import best_of, descend, is_minimiser
from breakdown.verification.evidence import Evidence, require
from breakdown.verification.second_solver import second_opinion

_SPANNED = 1e-7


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
    require(
        file.edition > 1 or own.space.collinearity is None,
        "The columns are collinear and there is no penalty, so the first release's answer depended "
        "on their order. Run the job again.",
    )
    own = _in_stated_space(evidence, own)
    fit = solution_at(own.problem, file.fit, (stated or own.solution).converged)
    require(fit is not None, "The certificate's fit is not in this table's space.")
    assert fit is not None
    least = best_of([own.solution, descend(own.problem, fit)])
    require(
        as_good(own.problem, fit, least),
        f"The fit is not the minimiser: its objective is {fit.objective:.9g}, and a refit's is "
        f"{least.objective:.9g}.",
    )
    best = "the minimiser" if own.problem.loss.convex else "as good as a new search finds"
    tuned = ", which tuning picks" if own.tuning else ""
    yield f"The fit is {best} at λ = {strength:g}{tuned}. Its objective is {fit.objective:.6g}."
    yield from second_opinion("the fit", model.loss, own.problem, fit)
    # The dual bound behind `gap.certified` starts from the slopes, as in the job.
    return replace(own, solution=replace(fit, slopes=own.solution.slopes))


def solution_at(
    problem: TrainingProblem, theta: list[float] | None, converged: bool
) -> Solution | None:
    if theta is None or len(theta) != problem.dimension + 1 or not np.isfinite(theta).all():
        return None
    if theta[0] and not problem.has_intercept:
        return None
    return replace(problem.at(np.array(theta)), converged=converged)


def reported(space: Space, problem: TrainingProblem, fit: Fit) -> Solution | None:
    """A linear model from its coefficients; a kernel's are not in the result."""
    if len(fit.standardized_coefficients or ()) != space.rows.shape[1] or space.lift is not None:
        return None
    coefficients = np.array(fit.standardized_coefficients)
    intercept = (fit.standardized_intercept or 0.0) + float(coefficients @ space.origin)
    return solution_at(problem, [intercept, *space.direction(coefficients)], fit.converged)


def as_good(problem: TrainingProblem, stated: Solution, least: Solution) -> bool:
    """A bounded loss can have a minimum far away that is as good, or better."""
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
    problem = replace(own.problem, features=space.features)
    start = problem.at(space.projected(own.solution.theta, own.space))
    return replace(own, space=space, problem=problem, solution=descend(problem, start))


def _spans(space: Space, rows: Ints | None) -> bool:
    assert isinstance(space.lift, KernelFactor)
    whole: Floats = space.kernel.diagonal(space.inputs[rows])
    return bool(np.all(whole - squared_lengths(space.features[rows]) <= _SPANNED * whole))
