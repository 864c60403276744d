"""From a request about one model to its fit and its question: a threat, a criterion and metrics."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from breakdown.api_schemas import criteria as asked
from breakdown.api_schemas.contamination import Threat
from breakdown.api_schemas.criteria import AngleCriterion, is_right_angle
from breakdown.api_schemas.kinds.breakdown import CriterionValues
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.routing import is_regression
from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.data.suspects import group_of_each, trusted_rows
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.findings.gap import Gap, find_gap, question_of
from breakdown.findings.refits import Refit
from breakdown.model.classes import pair_at, pair_normals
from breakdown.proof.contamination import CONTAMINATIONS, Arbitrary, Bounded, Contamination
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.linear import Prediction, Sign
from breakdown.proof.criteria.metrics import (
    Accuracy,
    Agreement,
    BalancedAccuracy,
    Metric,
    NoWorseThan,
    Recall,
    ScoredRows,
)
from breakdown.proof.criteria.outputs import Graded, output_of, raw_scores
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.metrics.auc import RocAuc
from breakdown.proof.metrics.probabilities import Brier, LogLoss
from breakdown.proof.metrics.selection import F1, Precision, SelectionGap
from breakdown.proof.question import Criterion, Question, Trained
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.stopping import takes_a_tolerance
from breakdown.results.models import spec_on
from breakdown.results.regressions import fit_regression, regression_question
from breakdown.results.steps import Request, needs_whole_columns, standardised, steps_to_prove
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.wording import quoted

_SHARES_RIGHT = Accuracy, BalancedAccuracy, Recall, Agreement
METRIC_CLASSES: dict[str, Callable[[ScoredRows], Metric]] = {
    each.name: each
    for each in (*_SHARES_RIGHT, Precision, F1, RocAuc, LogLoss, Brier, SelectionGap)
}

_FREE_PART = 4e-5
"""A coefficient is determined if no more of it lies outside the rows' span."""


@dataclass(frozen=True)
class Posed:
    fitted: Fitted
    """With the best fit that any search found."""
    question: Question
    turn: Gap | None
    """The gap at 90°, where it is asked for or useful."""


def fit_asked(
    request: Request, table: Table, budget: Budget, tuned: Model | None = None, frozen: bool = False
) -> Fitted:
    """`tuned` is the request's model at a λ that is chosen already. `frozen` is as in `pose`."""
    assert request.contamination is not None
    if is_regression(request, table.dataset):
        return fit_regression(request, table)
    spec, given = (
        spec_on(tuned or request.model, table),
        getattr(request, "reference_direction", None),
    )
    direction = None if given is None else np.array(given)
    # Only a question about two classes widens its space when new points come.
    whole = table.n_classes > 2 and CONTAMINATIONS[request.contamination.type].places
    whole = whole or (not frozen and needs_whole_columns(request, table))
    return fit_model(table.features, table.targets(), spec, budget, direction, whole=whole)


def pose(
    request: Request,
    fitted: Fitted,
    table: Table,
    test: Table,
    budget: Budget,
    frozen: bool = False,
) -> Posed:
    """A `frozen` question leaves out every step, as those of earlier releases did."""
    assert request.contamination is not None
    if is_regression(request, table.dataset):
        return Posed(fitted, _of_regression(request, fitted, table), None)
    space, reference = fitted.space, None
    if (given := getattr(request, "reference_direction", None)) is not None:
        reference = space.direction(space.scaling.unit_direction(np.array(given)))
    contamination = contamination_of(request.contamination, table)
    criterion, is_bracket = getattr(request, "criterion", None), request.kind == "breakdown"
    if is_bracket and (criterion is None or isinstance(criterion, AngleCriterion)):
        require_directions(fitted, table)
    question = question_of(fitted, request.angle_metric, reference)
    steps = None if frozen else steps_to_prove(request, table, test)
    steps = steps and standardised(steps, space.scaling)
    question, turn = replace(question, contamination=contamination, steps=steps), None
    # With a bounded loss, the search of the far half-space also tests that the fit is the best.
    useful = not fitted.problem.loss.convex or (is_bracket and question.reaches_anywhere)
    wanted = (is_bracket and is_right_angle(criterion)) or (useful and not fitted.solution.constant)
    if wanted and not question.several_classes:
        turn = find_gap(fitted, request.angle_metric, budget, reference).under(contamination)
        turn = replace(turn, question=replace(turn.question, steps=steps))
        question = turn.question
    fitted = replace(fitted, solution=question.fit)
    question = question.with_mean_weight(table.total_weight / table.dataset.n_rows)
    if not is_right_angle(criterion):
        question = question.about(criterion_of(criterion, question, table, test))
    # A half-space is proved by a tree, and a Wald test by its standard error. Neither takes one.
    by_limits = question.boundary is None and not isinstance(question.criterion, Significance)
    if request.tol and (by_limits or not is_bracket) and takes_a_tolerance(question):
        question = replace(question, tolerance=request.tol)
    return Posed(fitted, question if is_bracket else on_levels(question, table), turn)


def _of_regression(request: Request, fitted: Fitted, table: Table) -> Question:
    assert request.contamination is not None
    threat = contamination_of(request.contamination, table)
    question = regression_question(request, fitted, table, threat)
    names = np.delete(np.array(table.dataset.feature_names, object), question.absorbed).tolist()
    if request.kind == "breakdown":
        own = replace(table, dataset=table.dataset.model_copy(update={"feature_names": names}))
        return question.watching(criterion_of(request.criterion, question, own, own))
    is_known = question.fit.projection.identifies(
        question.coefficients_at(range(len(names))).vectors
    )
    for name in request.features or names[: not is_known.any()]:
        if not is_known[names.index(name)]:
            raise _undetermined(quoted(name))
    return question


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


def on_levels(question: Question, table: Table, is_gate: bool = False) -> Question:
    """For new points within a radius, if it holds some row: then a point that could exist does.

    Only rows that could exist may fail a gate, so there a very wide radius stands for `arbitrary`.
    """
    if not question.contamination.places or table.levels is None:
        return question
    if question.reaches_anywhere:
        # For any other threat, `bounded` might let a witness do what the threat does not.
        if not (is_gate and type(question.contamination) is Arbitrary):
            return question
        radius = table.dataset.n_rows * float(question.distances.max())
        asked = question.contamination
        bounded = Bounded(radius, **vars(asked))
        question = replace(question, contamination=bounded)
    if question.distances.min() > question.radius:
        return question
    scaling, transform = question.space.scaling, question.space.transform
    levels = transform.of_levels(table.levels) if transform else table.levels
    return replace(question, levels=levels.scaled(scaling.center, scaling.scale))


def on_any_row(threat: Threat) -> Contamination:
    """Each field but those of the suspects is passed on, so that none is ignored in silence."""
    fields = threat.model_dump(exclude_none=True, exclude={"only", "from_class", "by"})
    kind = CONTAMINATIONS[fields.pop("type")]
    return kind(**{f"given_{name}": value for name, value in fields.items()})


def contamination_of(threat: Threat, table: Table) -> Contamination:
    trusted, groups = trusted_rows(threat, table), group_of_each(threat, table)
    return replace(on_any_row(threat), trusted=trusted, groups=groups, group_column=threat.by)


def criterion_of(
    criterion: asked.Criterion | None, question: Question, table: Table, test: Table
) -> Criterion:
    """Signs, predictions and drops are taken from the question's clean fit."""
    if criterion is None or isinstance(criterion, asked.AngleCriterion):
        return Angle() if criterion is None else Angle(criterion.degrees)
    if isinstance(criterion, asked.PredictionCriterion):
        inputs = question.space.inputs_of(table.encode_row(criterion.row))
        return Prediction(inputs, int(question.clean_predictions(inputs[None])[0]))
    if isinstance(criterion, asked.MetricCriterion):
        rows, whose = (
            rows_scored_by(question, test, criterion.by),
            criterion.watched_class(table.dataset),
        )
        metric = metric_on(criterion.metric, rows, test, whose)
        assert metric is not None, "A test table that lacks the class is refused on admission."
        return NoWorseThan(metric, criterion.limit(metric.clean))
    names = table.dataset.feature_names
    column = names.index(criterion.feature)
    if isinstance(criterion, asked.SignCriterion):
        minus = None if criterion.minus is None else names.index(criterion.minus)
        sign = Sign(column, 1.0, criterion.place_of_class(table.dataset), minus, criterion.value)
        _require_determined(question, sign, names)
        return sign.on_clean_side(question)
    _require_determined(question, Sign(column, 1.0), names)
    wald = Significance(column, criterion.level, True)
    if not wald.reading(question.watching(wald), question.clean)[0] >= 0:
        raise MethodError(
            "no_wald_test",
            f"Too few rows or clusters are left over for {quoted(criterion.feature)} to have a "
            "standard error. Use the `sign` criterion.",
        )
    return replace(wald, significant=not question.watching(wald).already_broken)


def _require_determined(question: Question, sign: Sign, names: list[str]) -> None:
    if isinstance(question, RegressionQuestion):
        is_known = question.fit.projection.identifies(sign.probes(question).linear.vectors)[0]
    else:
        is_known = _is_in_the_rows_span(question, sign)
    if not is_known:
        raise _undetermined(*(quoted(names[column]) for column in sign.columns))


def _is_in_the_rows_span(question: Question, sign: Sign) -> bool:
    """A difference is, if the free parts of its two coefficients cancel."""
    if question.space.collinearity is None or (rotation := question.space.rotation) is None:
        return True
    free = np.equal.outer(sign.columns, range(len(rotation))) - rotation[sign.columns] @ rotation.T
    lengths = np.linalg.norm(free, axis=1)
    weights = sign.weights(question) * (lengths > _FREE_PART)
    return bool(np.linalg.norm(weights @ free) <= _FREE_PART * (np.abs(weights) @ lengths))


def _undetermined(*names: str) -> MethodError:
    what = "their difference" if names[1:] else "its coefficient"
    return MethodError(
        "undetermined_coefficient",
        f"{' or '.join(names)} is constant or collinear with other features or with fixed effects, "
        f"so without a penalty {what} can be anything. Exclude the redundant columns, or set "
        "`regularization` above 0.",
    )


def scored_rows(
    test: Table, clean_predictions: Ints, clean_output: Callable[[Graded], Floats], by: str | None
) -> ScoredRows:
    """One for each of the table's `first_copies`."""
    groups = None
    if by is not None:
        groups = np.unique(test.groups_of(by).codes[test.first_copies()], return_inverse=True)[1]
    rows = ScoredRows(test.row_labels(), test.row_weights(), test.n_classes, clean_predictions)
    return replace(rows, groups=groups, clean_output=clean_output)


def rows_scored_by(question: Question, test: Table, by: str | None = None) -> ScoredRows:
    inputs = question.space.inputs_of(test.features[test.first_copies()])

    def clean_output(kind: Graded) -> Floats:
        return output_of(kind, raw_scores(question.scores_at(inputs), question.fit.theta))

    rows = scored_rows(test, question.clean_predictions(inputs), clean_output, by)
    return replace(rows, inputs=inputs)


def metric_on(name: str, rows: ScoredRows, test: Table, whose: str | None = None) -> Metric | None:
    """None if the rows lack a class that it needs, or it is of one class and none is named."""
    if whose is not None:
        dataset, code = test.dataset, test.dataset.class_values.index(whose)
        rows = replace(
            rows,
            named=test.class_index[test.first_copies()] == code,
            named_as=code if dataset.has_several_classes else int(whose == dataset.positive),
        )
    metric = METRIC_CLASSES[name](rows)
    return metric if metric.is_defined else None


def metrics_of(
    names: Iterable[str],
    question: Question,
    test: Table,
    whose: str | None = None,
    by: str | None = None,
) -> dict[str, Metric]:
    """Those that are defined."""
    rows = rows_scored_by(question, test, by)
    return {name: one for name in names if (one := metric_on(name, rows, test, whose))}


def values_of(question: Question, witness: Refit | None) -> CriterionValues:
    criterion = question.criterion
    clean, limit = criterion.reading(question, question.clean)
    if witness is None or witness.undefined:
        return CriterionValues(clean=clean, limit=limit, shown=None)
    problem, fit = witness.corruption.as_trained(witness.question), witness.solution
    exact = Trained(problem, fit.theta, fit=fit)
    shown = criterion.reading(witness.question, exact)[0]
    return CriterionValues(clean=clean, limit=limit, shown=shown)


def weakest_pair(criterion: Criterion, refit: Refit | None, table: Table) -> list[str] | None:
    if refit is None or not (refit.question.several_classes and len(refit.corruption)):
        return None
    pair = criterion.weakest_pair(refit.question.watching(criterion), refit.solution.theta)
    return None if pair is None else [*map(table.class_name, pair)]
