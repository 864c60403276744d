"""Tries each idea after a gate, so that only what was run is offered."""

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Recommendation
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.jobs.bracketing import bracketed, find
from breakdown.overtime import OutOfTime
from breakdown.results.certificates import GateEvidence
from breakdown.results.recommendations import (
    as_tried,
    outcome_in,
    quickly,
    untried_ideas,
    without_table_rows,
)

_BEST_FIRST = ("pass", "inconclusive", "fail")


def recommend(
    request: BreakdownRequest, table: Table, test: Table, result: BreakdownResult, budget: Budget
) -> tuple[list[Recommendation], list[GateEvidence]]:
    """With the evidence of each, if they were tried. One that has no answer is left out."""
    untried = untried_ideas(request, table, result)
    if result.verdict is None:
        return untried, []
    tried = []
    for done, idea in enumerate(untried):
        budget.progress(done / len(untried), "trying other models")
        found = None if budget.expired() else _tried(quickly(idea.request), table, test, budget)
        if found and (gate := outcome_in(found.result)):
            tried.append((as_tried(idea, gate), without_table_rows(found, table)))
    tried.sort(key=lambda pair: _BEST_FIRST.index(pair[1].result.verdict))
    return [idea for idea, _ in tried], [found for _, found in tried]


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
        result, certificate, _ = find(request, table, test, True, budget)
    else:
        result, certificate, _ = bracketed(request, table, test, budget)
    return GateEvidence(result=result, certificate=certificate)
