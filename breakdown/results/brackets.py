"""A `breakdown` result: a bracket's figures, the harm that a gate lets through, and its verdict.

A gate at 90° says little of the predictions, so its metrics are attacked with the rows that it
tolerates. What those attacks do is the `harm`.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.coefficients import CoefficientEstimate
from breakdown.api_schemas.contamination import rows_in_share
from breakdown.api_schemas.criteria import (
    AngleCriterion,
    Criterion,
    MetricCriterion,
    is_right_angle,
)
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Gap, MetricHarm
from breakdown.api_schemas.kinds.guarantee import CurvePoint
from breakdown.api_schemas.kinds.harden import HardenRequest, holds_of_votes
from breakdown.api_schemas.routing import is_regression
from breakdown.api_schemas.witnesses import BadRows
from breakdown.data.suspects import most_bad, suspect_counts
from breakdown.data.table import Table
from breakdown.findings.bracket import Bracket
from breakdown.findings.guarantee import worst_of
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.metrics import Metric
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.results.caveats import (
    NO_BETTER_THAN_MAJORITY,
    assumptions_of,
    fit_warnings,
    majority_warnings,
    no_proof_reason,
    not_converged,
    rare_class_warnings,
    share_warnings,
    suspect_assumptions,
)
from breakdown.results.coefficient_sentences import around_bracket
from breakdown.results.coefficients import (
    RangesAlong,
    Shot,
    bracket_curve,
    estimate_after,
    watched_coefficient,
)
from breakdown.results.models import as_proved, describe_fit
from breakdown.results.phrases import bad_rows, units
from breakdown.results.posing import metric_on, rows_scored_by, values_of, weakest_pair
from breakdown.results.regressions import (
    as_answered,
    perfect_level_warnings,
    regression_assumptions,
    scarce_column_warnings,
    why_unproved,
)
from breakdown.results.sentences import STOPPED_EARLY, Wording, giving_way, stopped_early
from breakdown.results.steps import names_steps
from breakdown.results.witnesses import (
    bad_rows_of,
    clean_fit,
    in_own_columns,
    regression_warnings,
    witness_of,
    witness_warnings,
)
from breakdown.solvers.fitting import Fitted
from breakdown.wording import joined, quoted


def attacks_metrics(request: BreakdownRequest, bracket: Bracket, table: Table) -> bool:
    tolerated = rows_tolerated(request, table)
    real = bracket.witness is not None and could_exist(bad_rows_of(bracket.witness, table), table)
    return harm_is_asked(request, bracket.rows_upper if real else None, tolerated)


def result_of(
    request: BreakdownRequest,
    table: Table,
    test: Table,
    fitted: Fitted,
    bracket: Bracket,
    refits: Sequence[Refit],
    ranges: RangesAlong,
    truncated: bool,
) -> BreakdownResult:
    """Its figures. `concluded` fills in the sentences, the verdict and the shares of the rows.

    The `refits` are those behind its `harm` or its `curve`. It searches for nothing, since
    verification calls it too.
    """
    space, problem, n = fitted.space, fitted.problem, table.dataset.n_rows
    question, gap, witness = bracket.question, bracket.gap, bracket.witness
    lower, upper, values = bracket.rows_lower, bracket.rows_upper, values_of(question, witness)
    threat, tolerated = request.contamination, rows_tolerated(request, table)
    assert threat is not None
    warnings = fit_warnings(fitted) + rare_class_warnings(table.dataset)
    attacked = attacks_metrics(request, bracket, table)
    unproved = lacks_proof(lower, upper, tolerated)
    if isinstance(question, RegressionQuestion):
        warnings += perfect_level_warnings(question.problem)
        warnings += regression_warnings(request.model, witness, table)
        watched = (getattr(request.criterion, field, None) for field in ("feature", "minus"))
        most = lower if upper is None else upper - 1
        warnings += scarce_column_warnings(request, table, filter(None, watched), most)
        model, assumed = (
            as_answered(request, table),
            regression_assumptions(request, question, table),
        )
        is_capped = question.provable_units < lower != upper
        no_proof = why_unproved(request, table, lower) if unproved or is_capped else None
    else:
        warnings += _warnings(bracket, table) + majority_warnings(question)
        model, assumed = as_proved(request.model, threat, table), []
        no_proof = no_proof_reason(question, 1, request.prove) if unproved else None
        if no_proof and problem.regularization == 0 and request.prove:
            warnings.append(Notice(code="no_certificate", message=no_proof))
    coefficient, curve = _of_coefficient(request, table, bracket, refits, ranges)
    on_test_rows = isinstance(request.criterion, MetricCriterion)
    return BreakdownResult(
        summary="",
        method="proof" if request.prove else "refits",
        warnings=warnings,
        truncated=truncated,
        n_rows=n,
        **suspect_counts(threat, table),
        rows_lower=lower,
        rows_estimate=gap.rows_estimate() if gap else None,
        rows_upper=upper,
        fraction_lower=0.0,
        fraction_upper=None,
        paper_lower_bound=gap.paper_lower_bound() if gap and threat.by is None else None,
        paper_upper_bound=gap.paper_upper_bound() if gap else None,
        gap=_gap(bracket),
        fit=clean_fit(fitted, question, table),
        model=model,
        minus_fit=describe_fit(space, problem, gap.minus, True, table.weights) if gap else None,
        witness=witness_of(witness, table) if witness else None,
        relaxed_witness=witness_of(bracket.relaxed, table) if bracket.relaxed else None,
        weakest_pair=weakest_pair(question.criterion, witness, table),
        radius=question.asked_radius if question.asked_radius < math.inf else None,
        rows_tolerated=tolerated,
        criterion_values=values,
        coefficient=coefficient,
        curve=curve,
        harm=harm_of(request, question, table, test, refits) if attacked else [],
        no_proof_reason=no_proof,
        assumptions=assumptions_of(
            request.model, question, table.dataset, on_test_rows, names_steps(request, table)
        )
        + assumed
        + suspect_assumptions(request.contamination),
    )


def _of_coefficient(
    request: BreakdownRequest,
    table: Table,
    bracket: Bracket,
    refits: Sequence[Refit],
    ranges: RangesAlong,
) -> tuple[CoefficientEstimate | None, list[CurvePoint]]:
    if (watched := watched_coefficient(request, table.dataset)) is None:
        return None, []
    every = [Refit.clean(bracket.question)]
    every += [each for each in (bracket.witness, *refits) if ranges and each is not None]
    found = [(len(each.corruption), estimate_after(each, watched, table)) for each in every]
    if (clean := found[0][1]) is None:
        return None, []
    shots = [Shot(rows, estimate) for rows, estimate in found if estimate]
    return clean, bracket_curve(request, watched.name, shots, ranges)


def _gap(bracket: Bracket) -> Gap | None:
    if (gap := bracket.gap) is None:
        return None
    plus, minus = gap.plus.objective, gap.minus.objective
    return Gap(plus=plus, minus=minus, value=gap.value, certified=bracket.certified_gap)


def _warnings(bracket: Bracket, table: Table) -> list[Notice]:
    gap, witness = bracket.gap, bracket.witness
    stalled = gap is not None and not gap.minus.converged
    warnings = [not_converged("a broken model")] if stalled else []
    return warnings + (witness_warnings(witness, table) if witness else [])


NOTICEABLE_FALL = 0.05
_MOST_CLASSES = 4

Harmed = tuple[Literal["accuracy", "recall"], str | None]
"""A metric, and whose recall it is."""


def harm_is_asked(request: BreakdownRequest, upper: int | None, tolerated: int | None) -> bool:
    """It is of a gate at 90° that tolerates some rows, if no witness has failed it."""
    if not tolerated or not is_right_angle(request.criterion):
        return False
    return upper is None or upper > tolerated


def harmed_metrics(request: BreakdownRequest, dataset: Dataset, test: Dataset) -> list[Harmed]:
    """Accuracy and each class's recall. If they decide nothing, only the largest classes'."""
    ranked = sorted(dataset.classes, key=lambda c: (c.value != dataset.positive, -c.count))
    ranked = ranked if request.criterion is None else ranked[:_MOST_CLASSES]
    present = {entry.value for entry in test.classes if entry.count}
    recalls: list[Harmed] = [("recall", entry.value) for entry in ranked if entry.value in present]
    return [("accuracy", None), *recalls]


def gate_metrics(
    request: BreakdownRequest, question: Question, table: Table, test: Table
) -> dict[Harmed, Metric]:
    harmed = harmed_metrics(request, table.dataset, test.dataset)
    rows = rows_scored_by(question, test)
    metrics = {(name, whose): metric_on(name, rows, test, whose) for name, whose in harmed}
    return {key: metric for key, metric in metrics.items() if metric is not None}


def harm_of(
    request: BreakdownRequest,
    question: Question,
    table: Table,
    test: Table,
    refits: Sequence[Refit],
) -> list[MetricHarm]:
    harm = []
    for (name, whose), metric in gate_metrics(request, question, table, test).items():
        shown, refit = worst_of(metric, question, refits)
        harm.append(
            MetricHarm(
                metric=name,
                class_value=whose,
                clean=metric.clean,
                shown=shown,
                bad_rows=in_own_columns(bad_rows_of(refit, table), table),
                converged=refit.solution.converged,
            )
        )
    return harm


def noticeable(harm: Sequence[MetricHarm]) -> list[MetricHarm]:
    return [one for one in harm if one.clean - one.shown >= NOTICEABLE_FALL - 1e-9]


def falls(harm: Sequence[MetricHarm], on_rows: str) -> str:
    each = [
        f"{one.metric if one.class_value is None else f'the recall of {quoted(one.class_value)}'} "
        f"from {one.clean:.1%} to {one.shown:.1%}"
        for one in harm
    ]
    return f"{joined(each)} {on_rows}"


Verdict = Literal["pass", "fail", "inconclusive"]

_OWN_WARNINGS = ("share_under_one_row", "pass_allows_harm")


def rows_tolerated(request: BreakdownRequest | HardenRequest, table: Table) -> int | None:
    """The share is of all rows or groups, and the count of no more than can go bad."""
    fraction, threat = request.tolerate_fraction, request.contamination
    if fraction is None or threat is None:
        return None
    return min(rows_in_share(fraction, threat.units_in(table.dataset)), most_bad(threat, table))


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
    assert request.contamination is not None
    tolerated, n = result.rows_tolerated, request.contamination.units_in(table.dataset)
    result = result.model_copy() if tolerated is None else _with_possible_rows(result, table)
    lower, upper, estimate = result.rows_lower, result.rows_upper, result.rows_estimate
    result.fraction_lower, result.fraction_upper = lower / n, None if upper is None else upper / n
    if estimate is not None:
        result.rows_estimate = min(max(estimate, lower), upper or estimate)
    result.warnings = [each for each in result.warnings if each.code not in _OWN_WARNINGS]
    words, caveat = Wording.on(request, result, table), f" {caveat}".rstrip() * (lower > 1)
    if tolerated is not None:
        result.verdict, reason = _judged(words, tolerated)
        result.verdict_reason = reason + caveat * (result.verdict == "pass")
        result.warnings += share_warnings(
            request.tolerate_fraction or 0, words.threat, table.dataset
        )
        result.warnings += _harm_warnings(words, tolerated)
        hardens = table.dataset.stored_entries is None and not is_regression(request, table.dataset)
        result.harden_request = harden_request(request, result) if hardens else None
    why_not = f" {result.no_proof_reason}" * bool(result.no_proof_reason and lower == 1)
    result.summary = "".join(
        [
            around_bracket(request, result, words.summary()) + why_not + caveat,
            giving_way(result.weakest_pair),
            words.if_relaxed(),
            f" {STOPPED_EARLY}"
            * (stopped_early(result.verdict, lower, upper) and not words.survives_all),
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
    asked = words.tolerated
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
        if witness is not None and witness.unidentified:
            test = "It leaves the coefficient undetermined."
        return "fail", f"{opening}, and a witness of {words.count(upper or 0)} breaks it. {test}"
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
        return "inconclusive", f"{opening}: they must not {breaks}. {neither(words, tolerated)}"
    unharmed = (
        f" No attack took five points off accuracy or a class's recall {words.rows}, and the model "
        "beats the majority class."
    )
    return "pass", f"It is proved that {asked} cannot {breaks}." + unharmed * (
        not request.criterion
    )


def neither(words: Wording, tolerated: int) -> str:
    result = words.result
    lower, upper, relaxed = result.rows_lower, result.rows_upper, result.relaxed_witness
    safe = f"Only {words.count(lower - 1)} {'is' if lower == 2 else 'are'} proved safe"
    found = "no witness was found"
    if upper is not None:
        found = f"the smallest witness found has {words.count(upper)}"
    text = f"{safe if lower > 1 else 'None is proved safe'}, and {found}."
    if relaxed is not None and relaxed.n_units <= tolerated:
        text += f" {units(relaxed.n_units, words.threat)} would do, but no such rows could exist."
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


def harden_request(request: BreakdownRequest, result: BreakdownResult) -> HardenRequest | None:
    """No other model has a Wald test, so a gate on one gets no search."""
    if result.verdict == "pass" or getattr(request.criterion, "type", None) == "significance":
        return None
    criterion = request.criterion or _what_failed(noticeable(result.harm))
    if request.refitted and criterion.type == "angle":
        criterion = MetricCriterion(type="metric", metric="accuracy", max_drop=NOTICEABLE_FALL)
    if request.refitted and not holds_of_votes(criterion):
        return None
    fields = request.model_dump(exclude={"draws", "prove", "tol", "steps"})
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
