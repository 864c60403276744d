"""Runs the checker on the certificate's proof."""

from collections.abc import Generator

from breakdown.findings.bracket import LowerBound
from breakdown.proof.grounds import Grounds, checked_limits
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.solvers.fitting import refitter
from breakdown.verification.evidence import Evidence, Rejected, require
from breakdown.wording import counted


def check_grounds(question: Question, rows: int, grounds: list[Grounds]) -> Limits:
    try:
        return checked_limits(question, rows, grounds, refitter(question))
    except InvalidProof as error:
        raise Rejected(
            f"The proof does not hold for {counted(rows, 'bad row')}: {error}"
        ) from error


def check_rows_lower(question: Question, claimed: int, grounds: list[Grounds]) -> LowerBound:
    require(claimed >= 1, "The clean fit is not broken, so rows_lower is at least 1.")
    limits = check_grounds(question, claimed - 1, grounds)
    holds = claimed == 1 or question.criterion.holds_within(question, limits)
    require(holds, f"The proof supports less than rows_lower = {claimed}.")
    return LowerBound(claimed, grounds, limits.broken_floor)


def check_bound(evidence: Evidence, question: Question) -> Generator[str, None, LowerBound]:
    file, claimed = evidence.certificate, evidence.result.rows_lower
    if question.already_broken:
        require(claimed == file.rows_lower == 0, "The clean fit is broken, so rows_lower is 0.")
        yield "The clean fit is broken already."
        return LowerBound(0)
    bound = check_rows_lower(question, claimed, file.grounds)
    require(claimed == file.rows_lower, "The certificate gives another rows_lower.")
    if claimed == 1:
        yield "rows_lower = 1 needs no proof."
    else:
        yield f"The proof holds: fewer than {claimed:,} rows cannot break the model."
    return bound
