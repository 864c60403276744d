"""Runs the checker on the certificate's proof."""

from collections.abc import Generator
from typing import Any

from breakdown.findings.bracket import Proof
from breakdown.proof.grounds import checked_limits
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.tree.check import Certificate, check
from breakdown.prover.limits import refitter
from breakdown.verification.evidence import Evidence, Rejected, require
from breakdown.wording import counted


def check_grounds(evidence: Evidence, question: Question, rows: int) -> Limits:
    try:
        return checked_limits(question, rows, evidence.certificate.grounds, refitter(question))
    except InvalidProof as error:
        raise Rejected(
            f"The proof does not hold for {counted(rows, 'bad row')}: {error}"
        ) from error


def check_tree(question: Question, proof: dict[str, Any] | None) -> tuple[int, float | None]:
    try:
        return (1, None) if proof is None else check(question, Certificate.from_json(proof))
    except (
        InvalidProof,
        ArithmeticError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise Rejected(f"The proof is malformed: {error}") from error


def check_bound(evidence: Evidence, question: Question) -> Generator[str, None, Proof]:
    file, claimed = evidence.certificate, evidence.result.rows_lower
    if question.already_broken:
        require(claimed == file.rows_lower == 0, "The clean fit is broken, so rows_lower is 0.")
        yield "The clean fit is broken already."
        return Proof(0)
    proved, floor = check_tree(question, file.proof)
    if file.grounds and claimed > proved:
        limits = check_grounds(evidence, question, claimed - 1)
        proved = claimed if question.criterion.holds_within(question, limits) else proved
    require(proved >= claimed, f"The proof supports rows_lower = {proved}, not {claimed}.")
    require(claimed == file.rows_lower >= 1, "The certificate gives another rows_lower.")
    if claimed == 1:
        yield "rows_lower = 1 needs no proof."
    else:
        yield f"The proof holds: fewer than {claimed:,} rows cannot break the model."
    return Proof(rows_lower=claimed, floor=floor)
