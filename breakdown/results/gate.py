"""A bracket's conclusion: its sentences, and a gate's verdict."""

from typing import Literal

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import rows_in_share, whole_rows_in_share
from breakdown.api_schemas.criteria import AngleCriterion, Criterion, MetricCriterion
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, MetricHarm
from breakdown.api_schemas.kinds.harden import HardenRequest
from breakdown.api_schemas.witnesses import BadRows
from breakdown.data.table import Table
from breakdown.results.harm import NO_BETTER_THAN_MAJORITY, NOTICEABLE_FALL, falls, noticeable
from breakdown.results.sentences import (
    STOPPED_EARLY,
    Wording,
    bad_rows,
    giving_way,
    if_relaxed,
    stopped_early,
)
from breakdown.wording import counted

Verdict = Literal["pass", "fail", "inconclusive"]

_OWN_WARNINGS = ("share_under_one_row", "pass_allows_harm")


def rows_tolerated(fraction: float | None, n_rows: int) -> int | None:
    return None if fraction is None else rows_in_share(fraction, n_rows)


def share_warnings(fraction: float, n_rows: int) -> list[Notice]:
    if rows_in_share(fraction, n_rows) == whole_rows_in_share(fraction, n_rows):
        return []
    message = f"{100 * fraction:g}% of {n_rows:,} rows is less than one row, so one row was tested."
    return [Notice(code="share_under_one_row", message=message)]


def verdict_of(lower: int, upper: int | None, tolerated: int) -> Verdict:
    """By the bracket alone."""
    if lower > tolerated:
        return "pass"
    return "fail" if upper is not None and upper <= tolerated else "inconclusive"


def lacks_proof(lower: int, upper: int | None, tolerated: int | None) -> bool:
    """Whether a reason is owed. A gate that a witness fails at once asks for no proof."""
    failed = tolerated is not None and verdict_of(lower, upper, tolerated) == "fail"
    return lower == 1 and upper != 1 and not failed and tolerated != 0


def concluded(
    request: BreakdownRequest, result: BreakdownResult, table: Table, caveat: str = ""
) -> BreakdownResult:
    """Fills in what follows from the result's figures. A `caveat` goes with what is proved."""
    tolerated, n = result.rows_tolerated, result.n_rows
    result = result.model_copy() if tolerated is None else _with_possible_rows(result, table)
    lower, upper, estimate = result.rows_lower, result.rows_upper, result.rows_estimate
    result.fraction_lower, result.fraction_upper = lower / n, None if upper is None else upper / n
    if estimate is not None:
        result.rows_estimate = min(max(estimate, lower), upper or estimate)
    result.warnings = [each for each in result.warnings if each.code not in _OWN_WARNINGS]
    words, caveat = Wording(request, result, table.dataset), f" {caveat}".rstrip() * (lower > 1)
    if tolerated is not None:
        result.verdict, reason = _judged(words, tolerated)
        result.verdict_reason = reason + caveat * (result.verdict == "pass")
        result.warnings += share_warnings(request.tolerate_fraction or 0, n)
        result.warnings += _harm_warnings(words, tolerated)
        is_dense = table.dataset.stored_entries is None
        result.harden_request = _harden_request(request, result) if is_dense else None
    why_not = f" {result.no_proof_reason}" * bool(result.no_proof_reason and lower == 1)
    result.summary = "".join(
        [
            words.summary() + why_not + caveat,
            giving_way(result.weakest_pair),
            if_relaxed(result),
            f" {STOPPED_EARLY}" * stopped_early(result.verdict, lower, upper),
        ]
    )
    return result


def could_exist(bad: BadRows, table: Table) -> bool:
    """Whether its new rows keep categories and two-valued columns to their levels."""
    points = [one.features for one in bad.replacements if one.features is not None]
    points += [one.features for one in bad.inserted]
    return not points or table.levels is None or not len(table.levels.strays(np.array(points)))


def _with_possible_rows(result: BreakdownResult, table: Table) -> BreakdownResult:
    """Only rows that could exist may fail a gate, so others are set apart."""
    harm = [each for each in result.harm if could_exist(each.bad_rows, table)]
    result = result.model_copy(update={"harm": harm})
    if result.witness is None or could_exist(result.witness, table):
        return result
    result.witness, result.relaxed_witness, result.rows_upper = None, result.witness, None
    result.criterion_values = result.criterion_values and result.criterion_values.model_copy(
        update={"shown": None}
    )
    result.warnings = [w for w in result.warnings if w.code != "witness_not_categorical"]
    return result


def _judged(words: Wording, tolerated: int) -> tuple[Verdict, str]:
    """The reason repeats the share, the count and the criterion, so that it can stand alone."""
    request, result = words.request, words.result
    share = f"{100 * (request.tolerate_fraction or 0):g}% of {result.n_rows:,}"
    if share_warnings(request.tolerate_fraction or 0, result.n_rows):
        share += " is under one row, so one is tested"
    asked = f"{bad_rows(tolerated, request.contamination)} ({share})"
    opening, breaks = f"The model must survive {asked}", words.breaking("the model")
    lower, upper, witness = result.rows_lower, result.rows_upper, result.witness
    if not result.fit.converged:
        return "inconclusive", (
            f"{opening}, but its fit on the clean rows did not converge, so nothing is settled. "
            "Scale the columns, or allow the solver more steps."
        )
    if upper == 0:
        return "fail", f"{opening}, and fails with none. {words.already('the model')}"
    by_bracket = verdict_of(lower, upper, tolerated)
    settled = witness is None or witness.fit.converged or witness.proved
    if by_bracket == "fail" and settled:
        test = f"The test: they must not {breaks}."
        return "fail", f"{opening}, and a witness of {upper:,} breaks it. {test}"
    harm = noticeable(result.harm) if request.criterion is None else []
    if request.criterion is None and NO_BETTER_THAN_MAJORITY in result.warnings:
        return "fail", (
            f"{opening}, but on the clean training rows it does no better than the majority class."
        )
    if shown := [each for each in harm if each.converged]:
        return "fail", (
            f"{opening}, and they can take {falls(shown, words.rows)}. A gate with no `criterion` "
            "allows no fall of five points."
        )
    if by_bracket == "fail" or harm:
        return "inconclusive", (
            f"{opening}. Some were found that do it harm, but the refit on them did not converge, "
            "so nothing is settled. Scale the columns, or allow the solver more steps."
        )
    if by_bracket == "inconclusive":
        return "inconclusive", f"{opening}: they must not {breaks}. {_neither(result, tolerated)}"
    unharmed = (
        f" No attack took five points off accuracy or a class's recall {words.rows}, and the model "
        "beats the majority class."
    )
    return "pass", f"It is proved that {asked} cannot {breaks}." + unharmed * (
        not request.criterion
    )


def _neither(result: BreakdownResult, tolerated: int) -> str:
    lower, upper, relaxed = result.rows_lower, result.rows_upper, result.relaxed_witness
    safe = f"Only {lower - 1:,} {'is' if lower == 2 else 'are'} proved safe"
    found = "no witness was found" if upper is None else f"the smallest witness found has {upper:,}"
    text = f"{safe if lower > 1 else 'None is proved safe'}, and {found}."
    if relaxed is not None and relaxed.size <= tolerated:
        text += f" {counted(relaxed.size, 'row')} would do, but no such rows could exist."
    return f"{text} {result.no_proof_reason}" if result.no_proof_reason else text


def _harm_warnings(words: Wording, tolerated: int) -> list[Notice]:
    if words.result.verdict != "pass" or not (harm := noticeable(words.result.harm)):
        return []
    message = (
        f"The gate only rules out a turn by 90°, and "
        f"{bad_rows(tolerated, words.request.contamination)} can still take "
        f"{falls(harm, words.rows)}. Gate on a `metric` criterion, or submit a `guarantee` job."
    )
    return [Notice(code="pass_allows_harm", message=message)]


def _harden_request(request: BreakdownRequest, result: BreakdownResult) -> HardenRequest | None:
    """No other model has a Wald test, so a gate on one gets no search."""
    if result.verdict == "pass" or getattr(request.criterion, "type", None) == "significance":
        return None
    criterion = request.criterion or _what_failed(noticeable(result.harm))
    fields = request.model_dump(exclude={"prove", "tol"})
    fields |= {} if criterion.type == "angle" else {"reference_direction": None}
    return HardenRequest.model_validate(fields | {"kind": "harden", "criterion": criterion})


def _what_failed(harm: list[MetricHarm]) -> Criterion:
    """Of a gate with no criterion."""
    if not harm:
        return AngleCriterion(type="angle")
    worst = max(harm, key=lambda each: each.clean - each.shown)
    return MetricCriterion(
        type="metric", metric=worst.metric, class_value=worst.class_value, max_drop=NOTICEABLE_FALL
    )
