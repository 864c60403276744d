"""The `breakdown` job. After a gate it tries each idea, so that only what was run is offered."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from breakdown.api_schemas.kinds.breakdown import (
    BreakdownRequest,
    BreakdownResult,
    Recommendation,
    TriedGate,
)
from breakdown.api_schemas.kinds.harden import Candidate
from breakdown.api_schemas.models import Model, pinned
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.findings.gap import find_gap
from breakdown.jobs.bracketing import bracketed, find
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.held_out import Folds
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.overtime import OutOfTime
from breakdown.prover.cells.cover import find_cover
from breakdown.results.certificates import GateEvidence
from breakdown.results.recommendations import (
    as_tried,
    improves,
    only_freezes,
    outcome_in,
    quickly,
    untried_ideas,
    without_table_rows,
)
from breakdown.solvers.fitting import fit_model
from breakdown.studies.bracket import find_bracket


def run(request: BreakdownRequest, context: Context) -> BreakdownResult:
    table, test, budget = context.table, context.test_table, budget_for(request, context)
    result, certificate, plane = bracketed(request, table, test, budget.part(0.0, 0.95), True)
    result.recommendations, certificate.tried_gates = recommend(
        request, table, test, result, budget.part(0.95, 1.0)
    )
    result.truncated, certificate.recommendations = budget.truncated, result.recommendations
    context.attach("certificate", certificate.model_dump_json().encode())
    if plane is not None:
        context.attach("plane", plane.model_dump_json().encode())
    return result


_BEST_FIRST = ("pass", "inconclusive", "fail")


def recommend(
    request: BreakdownRequest, table: Table, test: Table, result: BreakdownResult, budget: Budget
) -> tuple[list[Recommendation], list[GateEvidence]]:
    """With the evidence of each, if they were tried. One with no answer or too dear is left out."""
    untried = untried_ideas(request, table, result)
    if result.verdict is None or not untried:
        return [forms[0] for forms in untried], []
    tried, costs = [], _Costs(request, table, result, budget)
    for done, forms in enumerate(untried):
        budget.progress(done / len(untried), "trying other models")
        best = None
        # Freezing alone must improve on the gate itself.
        so_far: TriedGate | BreakdownResult | None = result if only_freezes(forms[0]) else None
        for idea in forms:
            cost = None if budget.expired() else costs.of(idea.request.model)
            if cost is not None and request.max_cost is not None and cost > request.max_cost:
                break
            found = None if budget.expired() else _tried(quickly(idea.request), table, test, budget)
            gate = found and outcome_in(found.result)
            if found and gate and (so_far is None or improves(gate, so_far)):
                best, so_far = (as_tried(idea, gate, cost), without_table_rows(found, table)), gate
            if found and found.result.verdict != "inconclusive":
                break
        tried += [best] if best else []
    tried.sort(key=lambda pair: _BEST_FIRST.index(pair[1].result.verdict))
    return [idea for idea, _ in tried], [found for _, found in tried]


class _Costs:
    """What an idea gives up against the gate's own model, as `harden` measures it."""

    def __init__(
        self, request: BreakdownRequest, table: Table, result: BreakdownResult, budget: Budget
    ) -> None:
        self._own, self._strength, self._budget = request.model, result.fit.regularization, budget
        self._folds = Folds(table, request.seed, request.criterion)

    @cached_property
    def _baseline(self) -> Candidate:
        return self._scored(self._own)

    def _scored(self, model: Model) -> Candidate:
        single = pinned(model, self._strength or 0.0) if model.regularization_grid else model
        return self._folds.of_specs([single])[0]

    def of(self, model: Model) -> float | None:
        """None if time runs out, or if the model has no fit to try."""
        if model == self._own:
            return 0.0
        with suppress(MethodError), self._budget.dispensable():
            return self._folds.cost(self._scored(model), self._baseline)
        return None


def _tried(
    request: BreakdownRequest, table: Table, test: Table, whole: Budget
) -> GateEvidence | None:
    try:
        result, certificate, _ = bracketed(request, table, test, whole.aside(request.effort))
    except MethodError:
        return None
    except OutOfTime:
        whole.expired()
        return None
    return GateEvidence(result=result, certificate=certificate)


def run_gate(request: BreakdownRequest, table: Table, test: Table, *, frozen: bool) -> GateEvidence:
    """The `Search` that `breakdown verify` lends to verification. It has no time limit."""
    budget = Budget(request.effort, request.seed)
    if frozen:
        result, certificate, _ = find(request, table, test, True, budget, frozen)
    else:
        result, certificate, _ = bracketed(request, table, test, budget)
    return GateEvidence(result=result, certificate=certificate)


def warm() -> None:
    rows, signs = np.linspace(-1, 1, 24).reshape(12, 2) ** [1, 2], np.repeat([-1.0, 1.0], 6)
    budget = Budget("quick")
    fitted = fit_model(rows, signs, ModelSpec(LOSSES["sigmoid"], (0.05,)), budget)
    gap = find_gap(fitted, "euclidean", budget)
    find_bracket(gap.question, gap, budget)
    if cover := find_cover(gap.question, 0, budget, 0.1):
        cover.widest_turn()
