"""What `harden` asks of one model: its cross-validation and its floors."""

import math
from collections.abc import Sequence

import numpy as np

from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.kinds.harden import Candidate, Floor, Floors, Judged
from breakdown.api_schemas.models import Model
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.findings.classes import ClassRefit, limits_of, worst_of
from breakdown.results.classes.breakdown import weakest_pair
from breakdown.results.classes.fits import mean_of_classes
from breakdown.results.classes.posing import class_spec_on, fit_asked, metric_of, pose
from breakdown.solvers.classes import held_out_mistakes
from breakdown.studies.classes.guarantee import find_limits, harm_to


def guaranteed(
    asked: GuaranteeRequest,
    rows: int,
    tables: tuple[Table, Table],
    budget: Budget,
    covered: bool,
    attacked: bool,
) -> Judged:
    question = pose(asked, fit_asked(asked, tables[0], budget))
    metrics = {
        name: metric
        for name in ("accuracy", "balanced_accuracy")
        if (metric := metric_of(name, question, tables[1])) is not None
    }
    limits = find_limits(question, rows, budget)[0] if covered else limits_of(question, rows, [])
    pair = None
    floors = {
        name: Floor(clean=metric.value(question.fit.theta), proved=metric.floor(limits) or None)
        for name, metric in metrics.items()
    }
    if attacked:
        shots = harm_to(question, [*metrics.values()], rows, budget)
        for name, floor in floors.items():
            floor.shown, refit = worst_of(metrics[name], [ClassRefit.unchanged(question), *shots])
            if (floor.proved or 0) > floor.shown + 1e-9:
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
