"""The search for the bracket of a stand-in with several classes."""

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.results.certificates import CertificateFile
from breakdown.results.classes.breakdown import gate_metrics, result_of
from breakdown.results.classes.posing import (
    criterion_of,
    fit_asked,
    on_levels,
    pose,
    require_directions,
)
from breakdown.results.classes.proofs import certificate_of
from breakdown.results.gate import rows_tolerated
from breakdown.studies.classes.bracket import find_bracket, with_possible_rows
from breakdown.studies.classes.guarantee import harm_to


def find(
    request: BreakdownRequest, table: Table, test: Table, proving: bool, budget: Budget
) -> tuple[BreakdownResult, CertificateFile, None]:
    budget.progress(0.0, "fitting")
    question = pose(request, fitted := fit_asked(request, table, budget))
    criterion = criterion_of(request.criterion, question, table, test)
    require_directions(criterion, table)
    tolerated = rows_tolerated(request.tolerate_fraction, question.problem.n_rows)
    bracket, shots = (
        find_bracket(question, criterion, budget.part(0.1, 0.8), tolerated, proving),
        [],
    )
    question = on_levels(question, table, is_gate=tolerated is not None)
    bracket = with_possible_rows(bracket, question, criterion, budget.part(0.8, 0.9))
    if tolerated and (metrics := gate_metrics(request, question, table, test, bracket)):
        budget.progress(0.9, "attacking the metrics")
        shots = harm_to(question, [*metrics.values()], tolerated, budget.part(0.9, 1.0))
    result = result_of(request, table, test, fitted, bracket, shots, budget.truncated)
    return result, certificate_of(request, question, table, bracket, shots), None
