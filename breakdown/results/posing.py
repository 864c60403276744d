"""From a request about one model to the fit, and the question that it poses."""

from dataclasses import dataclass, replace

import numpy as np

from breakdown.api_schemas.criteria import AngleCriterion, is_right_angle
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.findings.gap import Gap, find_gap, question_of
from breakdown.model.classes import pair_at, pair_normals
from breakdown.proof.contamination import Bounded
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.question import AnyQuestion
from breakdown.proof.stopping import takes_a_tolerance
from breakdown.results.contaminations import contamination_of
from breakdown.results.criteria import criterion_of
from breakdown.results.models import spec_on
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.wording import quoted

Request = BreakdownRequest | GuaranteeRequest


@dataclass(frozen=True)
class Posed:
    fitted: Fitted
    """With the best fit that any search found."""
    question: AnyQuestion
    turn: Gap | None
    """The gap at 90°, where it is asked for or useful."""


def fit_asked(request: Request, table: Table, budget: Budget) -> Fitted:
    assert request.contamination is not None
    spec, given = spec_on(request.model, table), getattr(request, "reference_direction", None)
    direction = None if given is None else np.array(given)
    # Only a question about two classes widens its space when new points come.
    whole = table.n_classes > 2 and contamination_of(request.contamination).places
    return fit_model(table.features, table.targets(), spec, budget, direction, whole=whole)


def pose(request: Request, fitted: Fitted, table: Table, test: Table, budget: Budget) -> Posed:
    assert request.contamination is not None
    space, reference = fitted.space, None
    if (given := getattr(request, "reference_direction", None)) is not None:
        reference = space.direction(space.scaling.unit_direction(np.array(given)))
    contamination = contamination_of(request.contamination)
    criterion, is_bracket = getattr(request, "criterion", None), request.kind == "breakdown"
    if is_bracket and (criterion is None or isinstance(criterion, AngleCriterion)):
        require_directions(fitted, table)
    question = question_of(fitted, request.angle_metric, reference)
    question, turn = replace(question, contamination=contamination), None
    # With a bounded loss, the search of the far half-space also tests that the fit is the best.
    useful = not fitted.problem.loss.convex or (is_bracket and question.reaches_anywhere)
    wanted = (is_bracket and is_right_angle(criterion)) or (useful and not fitted.solution.constant)
    if wanted and not question.several_classes:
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


def require_directions(fitted: Fitted, table: Table) -> None:
    if table.n_classes == 2:
        fitted.require_direction()
        return
    for place in np.flatnonzero(~pair_normals(fitted.solution.beta).any(axis=1))[:1]:
        first, second = (quoted(table.class_name(at)) for at in pair_at(place, table.n_classes))
        raise MethodError(
            "degenerate_fit",
            f"The best fit gives {first} and {second} the same coefficients, so their boundary "
            "has no direction to turn from. Lower `regularization`, or set `class_weight` to "
            '"balanced".',
        )


def on_levels(question: AnyQuestion, table: Table, is_gate: bool = False) -> AnyQuestion:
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
