"""A refitted set of bad rows, as users see it."""

from dataclasses import replace

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement, Witness
from breakdown.arrays import Floats, Ints
from breakdown.data.bad_tables import Copies
from breakdown.data.encoding import own_row
from breakdown.data.table import Table
from breakdown.findings.refits import Refit
from breakdown.model.problem import degrees_of
from breakdown.proof.changes import Edit, Point
from breakdown.proof.corruption import Corruption
from breakdown.proof.question import Question
from breakdown.results.models import describe_fit
from breakdown.wording import named


def bad_rows_of(refit: Refit, table: Table) -> BadRows:
    question, corruption = refit.question, refit.corruption
    replacements, inserted = [], []
    dropped: tuple[Ints, Ints | None] = np.empty(0, int), None
    for rows, counts, change in corruption.counted_groups:
        if isinstance(change, Point):
            signs = np.full(len(rows), change.sign)
            features = features_of(change.inputs, question, table)
        else:
            signs, features = -question.problem.signs[rows], None
        if change is Edit.DROP:
            dropped = rows, counts
        elif isinstance(change, Point) and change.inserted:
            label, weight = table.label_of(change.sign), table.heaviest_copy
            count = int(counts.sum())
            inserted.append(
                Insertion(features=features or [], label=label, count=count, weight=weight)
            )
        else:
            for sign in np.unique(signs):
                alike, label = signs == sign, table.label_of(sign)
                replacements.append(
                    replacement_of(rows[alike], features, label, table, counts[alike])
                )
    return gathered(replacements, dropped[0], inserted, table, dropped[1])


def replacement_of(
    rows: Ints, features: list[float] | None, label: str, table: Table, copies: Ints | None = None
) -> Replacement:
    indices, ids, counts = table.named(rows, copies)
    return Replacement(
        row_indices=indices, row_ids=ids, counts=counts, features=features, label=label
    )


def gathered(
    replacements: list[Replacement],
    dropped_rows: Ints,
    inserted: list[Insertion],
    table: Table,
    dropped_copies: Ints | None = None,
) -> BadRows:
    dropped = table.named(dropped_rows, dropped_copies)
    return BadRows(
        replacements=replacements,
        dropped_row_indices=dropped.indices,
        dropped_row_ids=dropped.ids or None,
        dropped_counts=dropped.counts or None,
        inserted=inserted,
    )


def features_of(inputs: Floats, question: Question, table: Table) -> list[float]:
    point = question.space.scaling.undo(inputs)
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
        inputs = question.space.scaling.apply(np.array(features))
        return Point(
            inputs, np.empty(0), 1.0 if label == table.dataset.positive else -1.0, inserted
        )

    corruption, copies = Corruption.on(question), Copies(table)
    for one in bad_rows.replacements:
        change = Edit.FLIP if one.features is None else point(one.features, one.label, False)
        rows, counts = copies.counted(one.row_indices, one.counts)
        corruption = corruption.adding(rows, change, counts)
    rows, counts = copies.counted(bad_rows.dropped_row_indices, bad_rows.dropped_counts)
    corruption = corruption.adding(rows, Edit.DROP, counts)
    for added in bad_rows.inserted:
        change = point(added.features, added.label, True)
        if table.dataset.folded:
            corruption = corruption.adding(np.zeros(1, int), change, np.array([added.count]))
        else:
            corruption = corruption.adding(len(corruption) + np.arange(added.count), change)
    return corruption


def weights_left(corruption: Corruption, weights: Floats) -> Floats:
    """Of the rows that are there."""
    return np.delete(corruption.weights(weights), corruption.dropped)


def _fit_of(refit: Refit, table: Table) -> Fit:
    space, problem = refit.question.space, refit.corruption.as_trained(refit.question)
    if table.weights is None:
        return describe_fit(space, problem, refit.solution)
    # As a weighted mean again: the same minimiser, with λ and the objective on that scale.
    weights = weights_left(refit.corruption, table.weights)
    growth = float(table.total_weight / table.dataset.n_rows / (weights.sum() / problem.n_rows))
    problem = replace(
        problem, weights=problem.weights * growth, regularization=problem.regularization * growth
    )
    solution = replace(refit.solution, objective=refit.solution.objective * growth)
    return describe_fit(space, problem, solution, weights=weights)


def witness_of(refit: Refit, table: Table) -> Witness:
    question, turned = refit.question, len(refit.corruption) or refit.question.reference.any()
    return Witness(
        **dict(in_own_columns(bad_rows_of(refit, table), table)),
        fit=_fit_of(refit, table),
        angle_degrees=degrees_of(question.cosine(refit.solution.beta)) if turned else 0.0,
        clean_error=question.error(refit.solution.theta),
        proved=refit.proved,
        separated=refit.separated,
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
    strays = table.levels.strays(question.space.scaling.undo(inputs))
    if not (columns := [table.dataset.feature_names[column] for column in strays]):
        return []
    message = (
        "The witness's new rows could not exist: they treat categories or two-valued columns as "
        f"numbers ({named(columns, 5)}). {why}"
    )
    return [Notice(code="witness_not_categorical", message=message, columns=columns)]


def witness_warnings(refit: Refit, table: Table) -> list[Notice]:
    inputs = np.array([point.inputs for point in refit.corruption.points])
    warnings = stray_warnings(inputs, refit.question, table)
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
