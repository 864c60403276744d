"""What a job does about a spec whose steps our own `fit` works out again."""

from collections.abc import Sequence

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult, Scores
from breakdown.api_schemas.witnesses import BadRows
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.jobs.context import Context
from breakdown.results.certificates import CertificateFile
from breakdown.results.posing import Request
from breakdown.results.retraining import brackets, guarantees
from breakdown.results.retraining.readings import Readings
from breakdown.results.retraining.specs import SpecProcedure, obstacles_of


def may_prove(request: Request, table: Table, rows: int) -> bool:
    """Whether a proof about the stand-in, for so many bad rows, would be of any use."""
    assert request.contamination is not None
    obstacles = obstacles_of(request.model, request.contamination, table)
    return request.prove and all(each.harmless_rows >= rows for each in obstacles)


def readings_for(request: Request, table: Table, test: Table, rows: int) -> Readings | None:
    """None if so many bad rows change no step, so that the stand-in is the procedure."""
    assert request.contamination is not None
    obstacles = obstacles_of(request.model, request.contamination, table)
    if not (obstacles := [each for each in obstacles if each.harmless_rows < rows]):
        return None
    return Readings(request, table, test, SpecProcedure(request, table, test, obstacles))


def retrained_bracket(
    request: BreakdownRequest,
    table: Table,
    test: Table,
    result: BreakdownResult,
    attacks: Sequence[BadRows],
    budget: Budget,
) -> BreakdownResult | None:
    """None if the stand-in's `result` is true as it is."""
    rows = max(result.rows_upper or result.rows_lower, result.rows_tolerated or 0)
    readings = readings_for(request, table, test, rows)
    return brackets.restated(request, result, attacks, readings, budget) if readings else None


def retrained_guarantee(
    request: GuaranteeRequest,
    table: Table,
    test: Table,
    found: tuple[GuaranteeResult, Scores],
    attacks: Sequence[BadRows],
    budget: Budget,
) -> tuple[GuaranteeResult, Scores] | None:
    """None if what was `found` of the stand-in is true as it is."""
    readings = readings_for(request, table, test, found[0].rows)
    return guarantees.restated(request, *found, attacks, readings, budget) if readings else None


def finished_guarantee(
    request: GuaranteeRequest,
    context: Context,
    found: tuple[GuaranteeResult, Scores],
    certificate: CertificateFile,
    budget: Budget,
) -> GuaranteeResult:
    """Restates what was `found` of the stand-in if need be, and attaches the job's files."""
    attacks = [shot.bad_rows for shot in certificate.shots]
    real = retrained_guarantee(request, context.table, context.test_table, found, attacks, budget)
    result, scores = real or found
    certificate.stand_in = found[0] if real else None
    context.attach("certificate", certificate.model_dump_json().encode())
    context.attach("scores", scores.model_dump_json().encode())
    return result
