"""What `harden` asks of one model: its cross-validation, its gate and its floors."""

import math
from collections.abc import Sequence

import numpy as np

from api_schemas.kinds.breakdown import BreakdownRequest
from api_schemas.kinds.guarantee import GuaranteeRequest
from api_schemas.kinds.harden import Candidate, CandidateBracket, Floor, Floors, Judged
from api_schemas.models import Model
from breakdown.answers.classes.breakdown import weakest_pair
from breakdown.answers.classes.fits import mean_of_classes
from breakdown.answers.classes.posing import (
    class_spec_on,
    criterion_of,
    fit_asked,
    metric_of,
    pose,
    require_directions,
)
from breakdown.answers.gate import verdict_of
from breakdown.answers.table import Table
from breakdown.attack.classes.confirm import ClassRefit
from breakdown.budget import Budget
from breakdown.solvers.classes import held_out_mistakes
from breakdown.studies.classes.bracket import find_bracket
from breakdown.studies.classes.guarantee import find_limits, harm_to, worst_of


def gated(
    asked: BreakdownRequest, rows: int, tables: tuple[Table, Table], budget: Budget, whole: bool
) -> Judged:
    question = pose(asked, fit_asked(asked, tables[0], budget))
    criterion = criterion_of(asked.criterion, question, *tables)
    require_directions(criterion, tables[0])
    found = find_bracket(question, criterion, budget, None if whole else rows)
    return Judged(
        effort=budget.effort,
        bracket=CandidateBracket(rows_lower=found.rows_lower, rows_upper=found.rows_upper),
        verdict=verdict_of(found.rows_lower, found.rows_upper, rows),
        weakest_pair=weakest_pair(criterion, question, found.witness, tables[0]),
    )


def guaranteed(
    asked: GuaranteeRequest, rows: int, tables: tuple[Table, Table], budget: Budget, attacked: bool
) -> Judged:
    question = pose(asked, fit_asked(asked, tables[0], budget))
    metrics = {
        name: metric
        for name in ("accuracy", "balanced_accuracy")
        if (metric := metric_of(name, question, tables[1])) is not None
    }
    limits, pair = find_limits(question, rows, budget)[0], None
    floors = {
        name: Floor(clean=metric.value(question.fit.theta), proved=metric.floor(limits))
        for name, metric in metrics.items()
    }
    if attacked:
        shots = harm_to(question, [*metrics.values()], rows, budget)
        for name, floor in floors.items():
            floor.shown, refit = worst_of(metrics[name], [ClassRefit.unchanged(question), *shots])
            if floor.proved > floor.shown + 1e-9:
                raise AssertionError("A witness does worse than the proved limit.")
            pair = pair or weakest_pair(metrics[name], question, refit, tables[0])
    return Judged(effort=budget.effort, guarantee=Floors.model_validate(floors), weakest_pair=pair)


def cross_validated(
    models: Sequence[Model], table: Table, seed: int, standard_errors: float
) -> list[Candidate]:
    spec, n = class_spec_on(models[0], table), table.dataset.n_rows
    problem = spec.problem(spec.space(table.features), table.class_index.astype(int))
    grid = [class_spec_on(model, table).shared.grid(n)[0] for model in models]
    labels, weights, chance = problem.labels, problem.row_weights, 1 / problem.n_classes
    # The spread of the balanced accuracy of predictions that ignore the label.
    shares = problem.row_shares
    variances = np.bincount(labels, shares**2) / np.bincount(labels, shares) ** 2
    luck = chance * math.sqrt(chance * (1 - chance) * variances.sum())
    candidates = []
    for model, strength, wrong in zip(
        models, grid, held_out_mistakes(problem, grid, seed), strict=True
    ):
        balanced = mean_of_classes(~wrong, problem)
        beats_constant = weights @ ~wrong > np.bincount(labels, weights).max() * (1 + 1e-12)
        candidates.append(
            Candidate(
                model=model,
                regularization=strength,
                cv_accuracy=round(1 - float(np.average(wrong, weights=shares)), 11),
                cv_balanced_accuracy=round(balanced, 11),
                better_than_majority=bool(
                    beats_constant and balanced - chance > standard_errors * luck
                ),
                effort="quick",
            )
        )
    return candidates
