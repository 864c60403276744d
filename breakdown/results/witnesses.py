"""A refitted set of bad rows, as users see it."""

from dataclasses import replace

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import SuspectRows
from breakdown.api_schemas.models import Fit, Model
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement, Witness
from breakdown.arrays import Floats, Ints
from breakdown.data.bad_tables import Copies
from breakdown.data.encoding import own_row
from breakdown.data.suspects import with_groups_listed
from breakdown.data.table import Table
from breakdown.findings.refits import Refit
from breakdown.model.regression import RegressionFit
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.corruption import Corruption
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.results.caveats import not_converged
from breakdown.results.models import describe_fit, described
from breakdown.results.regressions import describe_regression, given_outcomes, level_warnings
from breakdown.solvers.fitting import Fitted
from breakdown.wording import named

_ENDS = (Edit.LOWER, Edit.RAISE)


def _classes(question: Question, table: Table) -> Ints:
    """A regression's problem has only outcomes."""
    return table.labels() if isinstance(question, RegressionQuestion) else question.problem.labels


def _ends(question: Question, table: Table) -> dict[Change, Floats]:
    """The wrong outcomes that each row can be given."""
    if not isinstance(question, RegressionQuestion) or question.contamination.edit:
        return {}
    return dict(zip(_ENDS, given_outcomes(question, table), strict=True))


def _wrong_outcomes(rows: Ints, outcomes: Floats, table: Table) -> list[Replacement]:
    each = ((table.named(rows[outcomes == one]), one) for one in np.unique(outcomes).tolist())
    return [
        Replacement(
            row_indices=indices,
            row_ids=ids,
            counts=counts,
            features=None,
            label=repr(outcome),
            outcome=outcome,
        )
        for (indices, ids, counts), outcome in each
    ]


def bad_rows_of(refit: Refit, table: Table) -> BadRows:
    """Flips come first, by their new label, and then each point."""
    question, corruption = refit.question, refit.corruption
    flipped = corruption.flipped
    rows, counts = corruption.rows[flipped], corruption.row_counts[flipped]
    labels = np.empty(0, int)
    if len(rows):
        labels = (_classes(question, table)[rows] - corruption.choices[flipped]) % table.n_classes
    replacements = [
        _replacement(rows[labels == label], counts[labels == label], None, label, table)
        for label in np.unique(labels).tolist()
    ]
    dropped, inserted = table.named(np.empty(0, int)), []
    for rows, counts, change, _ in corruption.parts:
        if change is Edit.DROP:
            dropped = table.named(rows, counts)
        elif change in _ENDS:
            replacements += _wrong_outcomes(rows, _ends(question, table)[change][rows], table)
        elif isinstance(change, Point):
            features = features_of(change.inputs, question, table)
            if not change.inserted:
                replacements.append(_replacement(rows, counts, features, change.label, table))
                continue
            label, count = table.class_name(change.label), int(counts.sum())
            inserted.append(
                Insertion(features=features, label=label, count=count, weight=table.heaviest_copy)
            )
    bad_rows = BadRows(
        replacements=replacements,
        dropped_row_indices=dropped.indices,
        dropped_row_ids=dropped.ids or None,
        dropped_counts=dropped.counts or None,
        inserted=inserted,
    )
    return with_groups_listed(SuspectRows(by=question.contamination.group_column), table, bad_rows)


def _replacement(
    rows: Ints, copies: Ints, features: list[float] | None, label: int, table: Table
) -> Replacement:
    (indices, ids, counts), name = table.named(rows, copies), table.class_name(label)
    return Replacement(
        row_indices=indices, row_ids=ids, counts=counts, features=features, label=name
    )


def features_of(inputs: Floats, question: Question, table: Table) -> list[float]:
    point = question.space.row_at(inputs)
    if question.contamination.keeps_ranges and question.ranges and question.ranges.holds(inputs):
        # Undoing the scaling may round a column's end to just past it.
        point = table.ranges.nearest(point)
    return [*map(float, point if table.levels is None else table.levels.exact(point))]


def in_own_columns(bad_rows: BadRows, table: Table) -> BadRows:
    """With each new point's `row`, if that says more than its `features` do."""
    changes: list[Replacement | Insertion] = [*bad_rows.replacements, *bad_rows.inserted]
    for change in changes if table.dataset.indicator_features else ():
        change.row = own_row(table.encoding, change.features) if change.features else None
    return bad_rows


def corruption_of(bad_rows: BadRows, table: Table, question: Question) -> Corruption:
    """The inverse of `bad_rows_of`. Its points have no coordinates until they are placed.

    Raises a ValueError, which says what they name, if the table lacks such rows.
    """

    def point(features: list[float], label: str, inserted: bool) -> Point:
        inputs = question.space.inputs_of(np.array(features))
        return Point(inputs, np.empty(0), table.label_named(label), inserted)

    corruption, copies, ends = Corruption.on(question), Copies(table), _ends(question, table)
    for one in bad_rows.replacements:
        rows, counts = copies.counted(one.row_indices, one.counts)
        if one.features is not None and isinstance(question, RegressionQuestion):
            raise ValueError("new features, which no threat to a regression allows")
        if one.outcome is not None:
            for edit, outcomes in ends.items():
                there = outcomes[rows] == one.outcome
                corruption, rows = corruption.adding(rows[there], edit), rows[~there]
            if len(rows):
                raise ValueError("an outcome that is at neither end of its range")
            continue
        if one.features is not None:
            corruption = corruption.with_point(point(one.features, one.label, False), rows, counts)
            continue
        steps = (table.label_named(one.label) - _classes(question, table)[rows]) % table.n_classes
        if not steps.all():
            raise ValueError("a flip that leaves a row's class as it is")
        corruption = corruption.adding(rows, Edit.FLIP, counts, steps)
    rows, counts = copies.counted(bad_rows.dropped_row_indices, bad_rows.dropped_counts)
    corruption = corruption.adding(rows, Edit.DROP, counts)
    for added in bad_rows.inserted:
        corruption = corruption.inserting(point(added.features, added.label, True), added.count)
    return corruption


def weights_left(corruption: Corruption, weights: Floats) -> Floats:
    """Of the rows that are there."""
    return np.delete(corruption.weights(weights), corruption.dropped)


def clean_fit(fitted: Fitted, question: Question, table: Table) -> Fit:
    if isinstance(question, RegressionQuestion):
        return describe_regression(question.problem, question.fit, question.test, question.absorbed)
    return described(fitted, table.dataset)


def fit_of(refit: Refit, table: Table) -> Fit:
    if isinstance(question := refit.question, RegressionQuestion):
        assert isinstance(refit.solution, RegressionFit)
        return describe_regression(
            refit.corruption.as_trained(question), refit.solution, question.test, question.absorbed
        )
    space, problem = question.space, refit.corruption.as_trained(question)
    solution, weights = refit.solution, None
    if table.weights is not None:
        # As a weighted mean again: the same minimiser, with λ and the objective on that scale.
        weights = weights_left(refit.corruption, table.weights)
        growth = float(table.total_weight / table.dataset.n_rows / (weights.sum() / problem.n_rows))
        problem, solution = (
            problem.times(growth),
            replace(solution, objective=solution.objective * growth),
        )
    return describe_fit(space, problem, solution, False, weights, table.dataset.class_values)


def witness_of(refit: Refit, table: Table) -> Witness:
    question = refit.question
    angle = error = None
    if not isinstance(question, RegressionQuestion):
        # A boundary with no direction counts as turned by 90°, but not from itself.
        turned = len(refit.corruption) or question.directions.vectors.any(axis=1).all()
        angle = question.angle_to(refit.solution.theta) if turned else 0.0
        error = question.error(refit.solution.theta)
    return Witness(
        **dict(in_own_columns(bad_rows_of(refit, table), table)),
        fit=fit_of(refit, table),
        angle_degrees=angle,
        clean_error=error,
        proved=refit.proved,
        separated=refit.separated,
        unidentified=refit.unidentified,
    )


def stray_warnings(inputs: Floats, question: Question, table: Table) -> list[Notice]:
    """For a witness's standardised points."""
    if not len(inputs) or table.levels is None:
        return []
    why = (
        "Ask about `bounded` rows for a witness that could."
        if question.reaches_anywhere
        else "No witness that keeps to their levels was found, or none that gives this verdict."
    )
    strays = table.levels.strays(question.space.row_at(inputs))
    if not (columns := [table.dataset.feature_names[column] for column in strays]):
        return []
    message = (
        "The witness's new rows could not exist: they treat categories or two-valued columns as "
        f"numbers ({named(columns, 5)}). {why}"
    )
    return [Notice(code="witness_not_categorical", message=message, columns=columns)]


def regression_warnings(model: Model, refit: Refit | None, table: Table) -> list[Notice]:
    """About a regression's witness."""
    if refit is None:
        return []
    messages = {
        "separating_witness": refit.separated
        and "The witness leaves no fit at all: some columns then predict some outcomes perfectly. "
        "Another solver shows that as coefficients that keep growing.",
        "unidentified_witness": refit.unidentified
        and "The witness does not move the coefficient past its limit: it leaves rows that do not "
        "determine it. Another solver then drops a column, or gives one of many equally good fits.",
    }
    warnings = [Notice(code=code, message=text) for code, text in messages.items() if text]
    return warnings + level_warnings(model, table, refit.corruption.dropped)


def witness_warnings(refit: Refit, table: Table) -> list[Notice]:
    inputs = np.array([point.inputs for point in refit.corruption.points])
    stalled = len(refit.corruption) and not (refit.solution.converged or refit.separated)
    warnings = [not_converged("a broken model")] if stalled else []
    warnings += stray_warnings(inputs, refit.question, table)
    if refit.separated:
        message = (
            "The witness breaks the model by separating the classes, which leaves no unpenalised "
            "fit at all. Another solver shows that as coefficients that keep growing."
        )
        warnings.append(Notice(code="separating_witness", message=message))
    elif refit.solution.constant and len(refit.corruption):
        message = (
            "The witness breaks the model by making the constant classifier the best fit. Another "
            "solver shows that as coefficients near zero, or an intercept that keeps growing."
        )
        warnings.append(Notice(code="constant_witness", message=message))
    return warnings
