"""From a request about one model to the fit, and the question that it poses."""

from dataclasses import dataclass, replace

import numpy as np

from breakdown.api_schemas.criteria import AngleCriterion, is_right_angle
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.findings.gap import Gap, find_gap, question_of
from breakdown.proof.contamination import Bounded
from breakdown.proof.criteria.coefficients import Significance
from breakdown.proof.question import Question
from breakdown.proof.stopping import takes_a_tolerance
from breakdown.results.contaminations import contamination_of
from breakdown.results.criteria import criterion_of
from breakdown.results.models import spec_on
from breakdown.solvers.fitting import Fitted, fit_model

Request = BreakdownRequest | GuaranteeRequest


@dataclass(frozen=True)
class Posed:
    fitted: Fitted
    """With the best fit that any search found."""
    question: Question
    turn: Gap | None
    """The gap at 90°, where it is asked for or useful."""


def fit_asked(request: Request, table: Table, budget: Budget) -> Fitted:
    spec = spec_on(request.model, table)
    given = getattr(request, "reference_direction", None)
    direction = None if given is None else np.array(given)
    return fit_model(table.features, table.signs(), spec, budget, direction)


def pose(request: Request, fitted: Fitted, table: Table, test: Table, budget: Budget) -> Posed:
    assert request.contamination is not None
    space, reference = fitted.space, None
    if (given := getattr(request, "reference_direction", None)) is not None:
        reference = space.direction(space.scaling.unit_direction(np.array(given)))
    contamination = contamination_of(request.contamination)
    criterion, is_bracket = getattr(request, "criterion", None), request.kind == "breakdown"
    if is_bracket and (criterion is None or isinstance(criterion, AngleCriterion)):
        fitted.require_direction()
    question = question_of(fitted, request.angle_metric, reference)
    question, turn = replace(question, contamination=contamination), None
    # With a bounded loss, the search of the far half-space also tests that the fit is the best.
    useful = not fitted.problem.loss.convex or (is_bracket and question.reaches_anywhere)
    if (is_bracket and is_right_angle(criterion)) or (useful and not fitted.solution.constant):
        turn = find_gap(fitted, request.angle_metric, budget, reference).under(contamination)
        question = turn.question
    fitted = replace(fitted, solution=question.fit)
    if not is_right_angle(criterion):
        question = question.about(criterion_of(criterion, question, table, test))
    # A half-space is proved by a tree, and a Wald test by its standard error. Neither takes one.
    by_limits = question.half_space is None and not isinstance(question.criterion, Significance)
    if request.tol and (by_limits or not is_bracket) and takes_a_tolerance(question):
        question = replace(question, tolerance=request.tol)
    return Posed(fitted, question if is_bracket else on_levels(question, table), turn)


def on_levels(question: Question, table: Table, is_gate: bool = False) -> Question:
    """For new points within a radius, if it holds some row: then a point that could exist does.

    Only rows that could exist may fail a gate, so there a very wide radius stands for `arbitrary`.
    """
    if not question.contamination.places or table.levels is None:
        return question
    if question.reaches_anywhere and not is_gate:
        return question
    if question.reaches_anywhere:
        radius = table.dataset.n_rows * float(question.distances.max())
        question = replace(question, contamination=Bounded(radius))
    if question.distances.min() > question.radius:
        return question
    scaling = question.space.scaling
    return replace(question, levels=table.levels.scaled(scaling.center, scaling.scale))
