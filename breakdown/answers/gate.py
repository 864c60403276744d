"""A gate's verdict."""

from typing import Literal

from api_schemas.base import Notice
from api_schemas.contamination import rows_in_share, whole_rows_in_share
from api_schemas.kinds.breakdown import BreakdownRequest, CriterionValues
from breakdown.answers.assumptions import FROZEN_SCALER
from breakdown.answers.sentences import already, bad_rows, breaking
from breakdown.proof.question import Question

Verdict = Literal["pass", "fail", "inconclusive"]


def rows_tolerated(fraction: float | None, n_rows: int) -> int | None:
    return None if fraction is None else rows_in_share(fraction, n_rows)


def share_warnings(fraction: float, n_rows: int) -> list[Notice]:
    if rows_in_share(fraction, n_rows) == whole_rows_in_share(fraction, n_rows):
        return []
    message = f"{100 * fraction:g}% of {n_rows:,} rows is less than one row, so one row was tested."
    return [Notice(code="share_under_one_row", message=message)]


def verdict_of(lower: int, upper: int | None, tolerated: int) -> Verdict:
    if lower > tolerated:
        return "pass"
    return "fail" if upper is not None and upper <= tolerated else "inconclusive"


def judge(
    request: BreakdownRequest,
    question: Question,
    values: CriterionValues,
    lower: int,
    upper: int | None,
    tolerated: int,
) -> tuple[Verdict, str]:
    """The reason repeats the share, the count and the criterion, so that it can stand alone."""
    verdict, n = verdict_of(lower, upper, tolerated), question.problem.n_rows
    share = f"{100 * (request.tolerate_fraction or 0):g}% of {n:,}"
    if share_warnings(request.tolerate_fraction or 0, n):
        share += " is under one row, so one is tested"
    asked = f"{bad_rows(tolerated, request.contamination)} ({share})"
    breaks = breaking(request, values, "the model")
    if verdict == "pass":
        rescales = question.reaches_anywhere and request.model.standardize is not False
        return (
            verdict,
            f"It is proved that {asked} cannot {breaks}." + f" {FROZEN_SCALER}" * rescales,
        )
    opening = f"The model must survive {asked}"
    if upper == 0:
        return verdict, f"{opening}, and fails with none. {already(request, values, 'the model')}"
    if verdict == "fail":
        return (
            verdict,
            f"{opening}, and a witness of {upper:,} breaks it. The test: they must not {breaks}.",
        )
    found = "no witness was found" if upper is None else f"the smallest witness found has {upper:,}"
    safe = (
        f"Only {lower - 1:,} {'is' if lower == 2 else 'are'} proved safe"
        if lower > 1
        else "None is proved safe"
    )
    return verdict, f"{opening}: they must not {breaks}. {safe}, and {found}."
