"""A whole bracket with its verdict: what a job, a recommendation and `harden` each ask for."""

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Plane
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.results import brackets
from breakdown.results.certificates import CertificateFile
from breakdown.results.classes import breakdown as of_classes
from breakdown.results.gate import concluded
from breakdown.results.plane import redrawn
from breakdown.results.retraining.jobs import may_prove, retrained_bracket


def bracketed(
    request: BreakdownRequest, table: Table, test: Table, budget: Budget
) -> tuple[BreakdownResult, CertificateFile, Plane | None]:
    find = of_classes.find if table.dataset.has_several_classes else brackets.find
    proving = may_prove(request, table, 1)
    result, certificate, plane = find(request, table, test, proving, budget.part(0.0, 0.9))
    result = concluded(request, result, table)
    attacks = [shot.bad_rows for shot in certificate.shots]
    if real := retrained_bracket(request, table, test, result, attacks, budget.part(0.9, 1.0)):
        certificate.stand_in, result, plane = result, real, redrawn(real, table)
    result.truncated = result.truncated or budget.truncated
    return result, certificate, plane if result.witness else None
