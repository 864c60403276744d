"""The `harden` job. Shard 0 screens the user's model, and each other one loss with one ρ."""

from collections.abc import Sequence
from typing import Any

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.classes import class_sizes
from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.harden import Candidate, HardenRequest, HardenResult, Judged
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.hardening.judging import (
    gate_request,
    gated,
    guaranteed,
    question_about,
    tuned_strength,
)
from breakdown.jobs.hardening.search import Search
from breakdown.jobs.hardening.trials import class_totals, cross_validated, ladders
from breakdown.jobs.hardening.wording import choice_warnings, python_line, summary
from breakdown.results.assumptions import assumptions_of
from breakdown.results.freezing import as_proved, frozen
from breakdown.results.gate import Verdict, share_warnings
from breakdown.results.models import fold_warnings, pinned
from breakdown.results.retraining.specs import may_prove


def run_shard(request: HardenRequest, index: int, context: Context) -> dict[str, Any]:
    search, failure = Search(request, context.table, budget_for(request, context)), None
    search.budget.progress(0.0, "screening models")
    if index == 0:
        failure = _screen_own(search)
    else:
        each = ladders(request, context.table, *request.families()[index - 1])
        for done, ladder in enumerate(each):
            search.budget.progress(done / len(each), "screening models")
            if not search.budget.expired():
                search.screen(ladder)
    found = [candidate.model_dump(mode="json") for candidate in search.found]
    return {"candidates": found, "failure": failure, "truncated": search.budget.truncated}


def _screen_own(search: Search) -> str | None:
    """Why it has no answer, if so. Another model may still have one."""
    request, model, table = search.request, search.request.model, search.table
    try:
        strength = tuned_strength(request, table, search.budget.aside("quick"))
        single = pinned(model, strength) if model.regularization_grid else model
        (scored,) = cross_validated([single], table, request.seed)
        rows = max(request.bad_rows(table.dataset.n_rows), 1)
        if may_prove(gate_request(request, model), table, rows):
            model = as_proved(single, request.contamination, table)
        elif (steady := frozen(single, request.contamination, table)) != model:
            # The same model with its steps frozen is another one, and may be the one to train.
            search.attempt(scored.model_copy(update={"model": steady}), "quick")
        search.judge(scored.model_copy(update={"model": model, "own": True}), "quick")
    except MethodError as error:
        if not request.families():
            raise
        return error.detail
    return None


def merge(request: HardenRequest, shards: Sequence[Any], context: Context) -> HardenResult:
    table, budget = context.table, budget_for(request, context)
    search = Search(request, table, budget.part(0.0, 0.9))
    for stored in (each for shard in shards for each in shard["candidates"]):
        candidate = Candidate.model_validate(stored)
        if all(candidate.model != each.model for each in search.found):
            search.found.append(candidate)
    search.finish()
    ranked, choice, n = search.ranked(), search.choice(), table.dataset.n_rows
    _mark_frontier(search)

    warnings, test, assumptions = share_warnings(request.tolerate_fraction, n), None, []
    sizes, pair = class_sizes(table.dataset), choice.weakest_pair if choice else None
    warnings += fold_warnings(min(sizes))
    if failure := shards[0]["failure"]:
        message = f"Your own model is not among the candidates. {failure}"
        warnings.append(Notice(code="own_model_has_no_answer", message=message))
    if choice is not None:
        choice.chosen = True
        budget.progress(0.9, "reporting on the choice")
        test = _on_test_rows(request, choice, context, budget.aside(request.effort))
        warnings += choice_warnings(request, ranked, class_totals(table), test)
        question = question_about(request, choice.model, table, budget.aside("quick"))
        on_rows = request.criterion is None or isinstance(request.criterion, MetricCriterion)
        assumptions = assumptions_of(
            choice.model, question, table.dataset, on_rows or test is not None
        )
    truncated = budget.truncated or any(shard["truncated"] for shard in shards)
    own, own_test = next((each for each in ranked if each.own), None), None
    if own is not None and test is not None and test.verdict is not None:
        tables = table, context.test_table
        own_test = (
            test
            if own is choice
            else gated(request, own.model, tables, budget.aside(request.effort))
        )
    result = HardenResult(
        summary="",
        warnings=warnings,
        truncated=truncated,
        n_rows=n,
        rows_tolerated=request.bad_rows(n),
        model=choice.model if choice else None,
        python=python_line(choice.model) if choice else None,
        candidates=ranked,
        weakest_pair=pair,
        test=test,
        own_test=own_test,
        verdict=_verdict(request, choice, test),
        assumptions=assumptions,
    )
    result.summary = summary(request, result)
    return result


def _verdict(
    request: HardenRequest, choice: Candidate | None, test: Judged | None
) -> Verdict | None:
    if request.criterion is None:
        return None
    return "fail" if choice is None else (test and test.verdict) or choice.verdict


def _mark_frontier(search: Search) -> None:
    useful = [each for each in search.ranked() if each.better_than_majority]
    record = 0.0
    for each in sorted(useful, key=lambda c: (search.quality(c), c.proved()), reverse=True):
        each.on_frontier = each.proved() > record
        record = max(record, each.proved())


def _on_test_rows(
    request: HardenRequest, choice: Candidate, context: Context, budget: Budget
) -> Judged | None:
    """The only use of the test rows. Of the criteria, only a metric depends on them."""
    if request.test_dataset_id is None:
        return None
    tables = context.table, context.test_table
    floors = guaranteed(request, choice.model, tables, budget, attacked=True)
    if not isinstance(request.criterion, MetricCriterion):
        return floors
    gate = gated(request, choice.model, tables, budget)
    return gate.model_copy(update={"guarantee": floors.guarantee})
