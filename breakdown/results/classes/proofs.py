"""A result's certificate, and why there is no proof where there is none."""

from collections.abc import Sequence

from breakdown.data.table import Table
from breakdown.findings.classes import ClassBracket, ClassRefit, obstacle
from breakdown.proof.classes.question import ClassQuestion
from breakdown.results.assumptions import NOT_ASKED, search_failure
from breakdown.results.certificates import EDITION, CertificateFile
from breakdown.results.classes.witnesses import shot_of
from breakdown.results.models import pinned
from breakdown.results.posing import Request
from breakdown.wording import counted


def certificate_of(
    request: Request,
    question: ClassQuestion,
    table: Table,
    bracket: ClassBracket,
    shots: Sequence[ClassRefit],
) -> CertificateFile:
    assert request.contamination is not None
    witness = bracket.witness
    return CertificateFile(
        edition=EDITION,
        dataset_id=request.dataset_id,
        model=pinned(request.model, question.problem.regularization),
        contamination=request.contamination,
        criterion=getattr(request, "criterion", None),
        angle_metric=request.angle_metric,
        rows_lower=bracket.rows_lower,
        landmark_rows=None,
        fit=question.fit.theta.ravel().tolist(),
        witness_fit=None if witness is None else witness.fit.theta.ravel().tolist(),
        relaxed_fit=bracket.relaxed and bracket.relaxed.fit.theta.ravel().tolist(),
        class_grounds=bracket.grounds,
        shots=[shot_of(shot, question, table) for shot in shots],
    )


def no_proof_reason(question: ClassQuestion, rows: int, asked: bool = True) -> str:
    if not asked:
        return NOT_ASKED
    if rows >= question.most_provable:
        return (
            f"The smallest class has only {counted(question.most_provable, 'row')}, and a proof "
            "needs every class to remain."
        )
    return obstacle(question) or search_failure(question.problem.regularization)
