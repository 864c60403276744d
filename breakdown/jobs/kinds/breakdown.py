"""The `breakdown` job."""

import numpy as np

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.budget import Budget
from breakdown.findings.gap import find_gap
from breakdown.jobs.bracketing import bracketed
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.recommendations import recommend
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.prover.cells.cover import find_cover
from breakdown.solvers.fitting import fit_model
from breakdown.studies.bracket import find_bracket


def run(request: BreakdownRequest, context: Context) -> BreakdownResult:
    table, test, budget = context.table, context.test_table, budget_for(request, context)
    result, certificate, plane = bracketed(request, table, test, budget.part(0.0, 0.95))
    result.recommendations, certificate.tried_gates = recommend(
        request, table, test, result, budget.part(0.95, 1.0)
    )
    result.truncated, certificate.recommendations = budget.truncated, result.recommendations
    context.attach("certificate", certificate.model_dump_json().encode())
    if plane is not None:
        context.attach("plane", plane.model_dump_json().encode())
    return result


def warm() -> None:
    rows, signs = np.linspace(-1, 1, 24).reshape(12, 2) ** [1, 2], np.repeat([-1.0, 1.0], 6)
    budget = Budget("quick")
    fitted = fit_model(rows, signs, ModelSpec(LOSSES["sigmoid"], (0.05,)), budget)
    gap = find_gap(fitted, "euclidean", budget)
    find_bracket(gap.question, gap, budget)
    if cover := find_cover(gap.question, 0, budget, 0.1):
        cover.widest_turn()
