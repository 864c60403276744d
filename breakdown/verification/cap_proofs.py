"""Rechecks what a `loss_design` result proves at the values of ρ other than ρ*."""

from collections.abc import Generator
from dataclasses import replace

from breakdown.findings.gap import question_of
from breakdown.findings.loss_design import gap_at
from breakdown.solvers.fitting import Fitted
from breakdown.solvers.multistart import best_of, descend
from breakdown.verification.bounds import check_rows_lower
from breakdown.verification.evidence import Evidence, Rejected, require
from breakdown.verification.fits import as_good, solution_at
from breakdown.wording import counted


def check_cap_proofs(
    evidence: Evidence, base: Fitted, rhos: list[float]
) -> Generator[str, None, dict[float, int] | None]:
    """The rows that each proves. None for the first release, which proved only ρ*."""
    proofs, metric = evidence.certificate.cap_proofs, evidence.request.angle_metric
    if proofs is None:
        return None
    for cap in proofs:
        require(cap.rho in rhos, f"The certificate has a proof at ρ = {cap.rho:g}, never scanned.")
        own = gap_at(base, cap.rho, metric, evidence.budget())
        problem = own.question.problem
        fit = solution_at(problem, cap.fit, own.fit.converged)
        best = fit is not None and as_good(problem, fit, best_of([own.fit, descend(problem, fit)]))
        require(best, f"The fit at ρ = {cap.rho:g} is not the minimiser.")
        assert fit is not None
        question = question_of(replace(base, problem=problem, solution=fit), metric)
        try:
            check_rows_lower(question, cap.rows_lower, cap.grounds)
        except Rejected as error:
            raise Rejected(f"The proof at ρ = {cap.rho:g} fails. {error}") from error
    if proofs:
        yield f"The proofs hold at {counted(len(proofs), 'other value')} of ρ."
    return {cap.rho: cap.rows_lower for cap in proofs}
