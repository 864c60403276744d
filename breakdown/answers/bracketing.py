"""A whole bracket with its verdict: what a job, a recommendation and `harden` each ask for."""

from breakdown.answers import brackets
from breakdown.answers.certificates import CertificateFile
from breakdown.answers.classes import breakdown as of_classes
from breakdown.answers.gate import concluded
from breakdown.answers.plane import redrawn
from breakdown.answers.retraining.jobs import may_prove, retrained_bracket
from breakdown.answers.table import Table
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Plane
from breakdown.budget import Budget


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
