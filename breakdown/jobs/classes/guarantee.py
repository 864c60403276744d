"""The `guarantee` job with several classes."""

from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.findings.classes import ClassBracket, limits_of
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.retraining import finished_guarantee
from breakdown.proof.classes.grounds import ClassGrounds
from breakdown.results.classes.guarantee import metrics_of, result_of
from breakdown.results.classes.posing import fit_asked, on_levels, pose
from breakdown.results.classes.proofs import certificate_of
from breakdown.results.retraining.specs import may_prove
from breakdown.studies.classes.guarantee import find_limits, find_witnesses


def run(request: GuaranteeRequest, context: Context) -> GuaranteeResult:
    table, test, budget = context.table, context.test_table, budget_for(request, context)
    budget.progress(0.0, "fitting")
    question = on_levels(pose(request, fitted := fit_asked(request, table, budget)), table)
    rows, metrics = (
        request.bad_rows(table.dataset.n_rows),
        metrics_of(request, question, table, test),
    )
    shots = find_witnesses(question, metrics, rows, budget.part(0.05, 0.6))
    budget.progress(0.6, "proving")
    limits, grounds = limits_of(question, rows, []), list[ClassGrounds]()
    if may_prove(request, table, rows):
        limits, grounds = find_limits(question, rows, budget.part(0.6, 0.9))
    proof = ClassBracket(rows + 1 if grounds else 1, None, grounds)
    certificate = certificate_of(request, question, table, proof, shots)
    found = result_of(request, table, test, fitted, limits, shots, budget.truncated)
    return finished_guarantee(request, context, found, certificate, budget.part(0.9, 1.0))
