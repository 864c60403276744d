"""A refitted set of bad rows among several classes, as users see it."""

from dataclasses import replace

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement, Witness
from breakdown.arrays import Ints
from breakdown.data.bad_tables import Copies
from breakdown.data.table import Table
from breakdown.findings.classes import ClassRefit
from breakdown.proof.classes.corruption import NONE, ClassCorruption
from breakdown.proof.classes.criteria import Turn
from breakdown.proof.classes.question import ClassQuestion
from breakdown.results.certificates import Shot
from breakdown.results.classes.fits import describe_fit, mistakes
from breakdown.results.models import not_converged
from breakdown.results.witnesses import (
    features_of,
    gathered,
    in_own_columns,
    replacement_of,
    stray_warnings,
)


def bad_rows_of(corruption: ClassCorruption, question: ClassQuestion, table: Table) -> BadRows:
    replacements, inserted, classes = [], [], table.dataset.class_values
    groups = {*zip(corruption.choices.tolist(), corruption.labels.tolist(), strict=True)}
    for choice, label in sorted(group for group in groups if group[1] != NONE):
        alike = (corruption.choices == choice) & (corruption.labels == label)
        rows, counts = corruption.rows[alike], corruption.row_counts[alike]
        features = None
        if choice != NONE:
            features = features_of(corruption.points[choice], question.geometry, table)
        if features is not None and rows[0] == NONE:
            point = Insertion(features=features, label=classes[label], count=int(counts.sum()))
            inserted.append(point.model_copy(update={"weight": table.heaviest_copy}))
            continue
        replacements.append(replacement_of(rows, features, classes[label], table, counts))
    dropped = corruption[corruption.labels == NONE]
    return gathered(replacements, dropped.rows, inserted, table, dropped.counts)


def corruption_of(bad_rows: BadRows, question: ClassQuestion, table: Table) -> ClassCorruption:
    """The inverse of `bad_rows_of`. Raises a ValueError if the table lacks what they name."""
    copies, classes = Copies(table), table.dataset.class_values
    groups: list[tuple[Ints, Ints, Replacement | Insertion]] = [
        (*copies.counted(one.row_indices, one.counts), one) for one in bad_rows.replacements
    ]
    groups += [(np.array([NONE]), np.array([one.count]), one) for one in bad_rows.inserted]
    rows, counts = copies.counted(bad_rows.dropped_row_indices, bad_rows.dropped_counts)
    corruption = ClassCorruption.on(question).adding(rows, np.full(len(rows), NONE), None, counts)
    for rows, counts, one in groups:
        if one.label not in classes:
            raise ValueError("a class that the table does not have")
        point = (
            None if one.features is None else question.space.scaling.apply(np.array(one.features))
        )
        corruption = corruption.adding(
            rows, np.full(len(rows), classes.index(one.label)), point, counts
        )
    return corruption


def shot_of(refit: ClassRefit, question: ClassQuestion, table: Table) -> Shot:
    return Shot(
        bad_rows=bad_rows_of(refit.corruption, question, table),
        fit=refit.fit.theta.ravel().tolist(),
        converged=refit.fit.converged,
        doubt=refit.doubt,
    )


def witness_of(refit: ClassRefit, question: ClassQuestion, table: Table) -> Witness:
    theta, shares, problem = refit.fit.theta, question.problem.row_shares, refit.problem
    # As a weighted mean again: the same minimiser, with λ and the objective on that scale.
    growth = float(shares.sum() / problem.row_shares.sum()) * (
        problem.n_rows / question.problem.n_rows
    )
    problem = replace(
        problem,
        class_weights=problem.class_weights * growth,
        regularization=problem.regularization * growth,
    )
    return Witness(
        **dict(in_own_columns(bad_rows_of(refit.corruption, question, table), table)),
        fit=describe_fit(question.space, problem, refit.fit, table.dataset),
        angle_degrees=Turn(question.fit.theta).reading(theta) if len(refit.corruption) else 0.0,
        clean_error=float(np.average(mistakes(question.problem, theta), weights=shares)),
        proved=refit.proved,
    )


def witness_warnings(refit: ClassRefit, question: ClassQuestion, table: Table) -> list[Notice]:
    stray = stray_warnings(refit.corruption.used_inputs(question), question.geometry, table)
    return [not_converged("a broken model")] * (not refit.fit.converged) + stray
