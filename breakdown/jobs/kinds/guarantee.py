"""The `guarantee` job. A shard attacks and bounds every k-th quantity; the merge checks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from breakdown.api_schemas.kinds.guarantee import (
    GuaranteeRequest,
    GuaranteeResult,
)
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.findings.gap import binary_question_of
from breakdown.findings.guarantee import Watched, changed_by, proved_by, shown_by
from breakdown.findings.refits import Refit
from breakdown.jobs.context import Context, budget_for, shards_of
from breakdown.jobs.retraining import finished_guarantee
from breakdown.jobs.shard_tuning import as_first_tuned
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.contamination import LabelFlip
from breakdown.proof.grounds import Grounds, checked_limits, pooled
from breakdown.prover.searches import Region, Task
from breakdown.results.certificates import Shot, certificate_of
from breakdown.results.guarantee_results import result_of, scores_of, watched_by
from breakdown.results.models import pinned
from breakdown.results.posing import Posed, fit_asked, pose
from breakdown.results.retraining.specs import may_prove
from breakdown.solvers.fitting import fit_model
from breakdown.solvers.minima import refitter
from breakdown.studies.guarantee import find_witnesses, grounds_for


def _prepared(request: GuaranteeRequest, context: Context, budget: Budget) -> tuple[Posed, Watched]:
    table, test = context.table, context.test_table
    budget.progress(0.0, "fitting")
    posed = pose(request, fit_asked(request, table, budget), table, test, budget)
    return posed, watched_by(request, posed.question, table, test)


def _searched(
    request: GuaranteeRequest,
    table: Table,
    posed: Posed,
    watched: Watched,
    part: tuple[int, int],
    budget: Budget,
) -> tuple[list[Refit], list[Grounds]]:
    question, shots, grounds = posed.question, [], []
    rows = request.bad_rows(table.dataset.n_rows)
    with budget.dispensable():
        shots = find_witnesses(question, watched, rows, part, budget.part(0.05, 0.4))
        if may_prove(request, table, rows):
            changed = changed_by(question, watched, shots)
            grounds = grounds_for(question, watched, rows, changed, budget.part(0.4, 0.9), part)
    return shots, grounds


def run(request: GuaranteeRequest, context: Context) -> GuaranteeResult:
    budget = budget_for(request, context)
    posed, watched = _prepared(request, context, budget)
    shots, grounds = _searched(request, context.table, posed, watched, (0, 1), budget)
    return _concluded(request, context, posed, watched, shots, grounds, budget)


def run_shard(request: GuaranteeRequest, index: int, context: Context) -> dict[str, Any]:
    budget = budget_for(request, context)
    part = (index, shards_of(request, context))
    posed, watched = _prepared(request, context, budget)
    shots, grounds = _searched(request, context.table, posed, watched, part, budget)
    return {
        "regularization": posed.fitted.problem.regularization,
        "fit": posed.fitted.solution.theta.ravel().tolist(),
        "shots": [Shot.of(shot, context.table).model_dump(mode="json") for shot in shots],
        "grounds": [vars(each) for each in grounds],
        "truncated": budget.truncated,
    }


def merge(request: GuaranteeRequest, shards: Sequence[Any], context: Context) -> GuaranteeResult:
    budget, truncated = budget_for(request, context), any(shard["truncated"] for shard in shards)
    tuned, shards = as_first_tuned(request, shards)
    posed, watched = _prepared(tuned, context, budget)
    stored = (Shot.model_validate(shot) for shard in shards for shot in shard["shots"])
    shots = [shot.refit(posed.question, context.table) for shot in stored]
    if truncated or budget.truncated:
        # A search that was cut short may have found another fit, and its proofs are about that.
        shards = [s for s in shards if np.allclose(s["fit"], posed.fitted.solution.theta.ravel())]
    grounds = pooled(Grounds(**each) for shard in shards for each in shard["grounds"])
    result = _concluded(request, context, posed, watched, shots, grounds, budget)
    result.truncated = result.truncated or truncated
    return result


def _concluded(
    request: GuaranteeRequest,
    context: Context,
    posed: Posed,
    watched: Watched,
    shots: Sequence[Refit],
    grounds: list[Grounds],
    budget: Budget,
) -> GuaranteeResult:
    question, table, fitted = posed.question, context.table, posed.fitted
    rows, shown = request.bad_rows(question.problem.n_rows), shown_by(question, watched, shots)
    budget.progress(0.9, "checking the proof")
    proved = proved_by(
        question, watched, checked_limits(question, rows, grounds, refitter(question))
    )
    certificate = certificate_of(
        fitted.space,
        fitted.solution,
        dataset_id=request.dataset_id,
        model=pinned(request.model, fitted.problem.regularization),
        contamination=request.contamination,
        angle_metric=request.angle_metric,
        rows_lower=rows + 1 if grounds else 1,
        grounds=grounds,
        shots=[Shot.of(shot, table) for shot in shots],
    )
    scores = scores_of(question, watched, context.test_table, shown, proved)
    result = result_of(request, table, posed, watched, shown, proved, shots, budget.truncated)
    return finished_guarantee(request, context, (result, scores), certificate, budget.part(0.9, 1))


def warm() -> None:
    rows, signs = np.linspace(-1, 1, 24).reshape(12, 2) ** [1, 2], np.tile([-1.0, 1.0], 6)
    budget = Budget("standard")
    fitted = fit_model(rows, signs, ModelSpec(LOSSES["logistic"], (1.0,)), budget)
    question = replace(binary_question_of(fitted, "euclidean"), contamination=LabelFlip())
    for attempt in Region().attempts(Task(question, 1.0), budget):
        if found := attempt(1):
            found.limits.least(question.probes, np.array([math.inf]))
