"""The `harden` job: a quick screen of each ladder of penalties, then harder proofs for the best.

Shard 0 screens the user's model, each later one a loss with one ρ and one transform, and the last
the votes.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from threadpoolctl import threadpool_limits

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.classes import class_sizes
from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.harden import (
    Candidate,
    Family,
    HardenRequest,
    HardenResult,
    Judged,
)
from breakdown.api_schemas.models import Model, pinned
from breakdown.api_schemas.witnesses import Assumption
from breakdown.budget import Budget
from breakdown.data.suspects import suspect_counts
from breakdown.errors import MethodError
from breakdown.jobs.candidates import (
    class_totals,
    is_frozen,
    ladders,
    question_about,
    tuned_strength,
)
from breakdown.jobs.choosing import Search
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.voters import Voters
from breakdown.results.brackets import rows_tolerated, share_warnings
from breakdown.results.caveats import assumptions_of, fold_warnings, suspect_assumptions
from breakdown.results.certificates import Judging, Refitted, without_a_fit
from breakdown.results.choice_sentences import choice_warnings, harden_summary, python_line
from breakdown.results.choices import own_models, verdict_on
from breakdown.results.models import frozen
from breakdown.results.recommendations import without_table_rows


def run_shard(request: HardenRequest, index: int, context: Context) -> dict[str, Any]:
    voters = Voters(request, context.table, context.table)
    # In the library, scikit-learn's OpenMP may have been loaded after the job's own limit was set.
    with threadpool_limits(1):
        return screened(voters, index, budget_for(request, context))


def merge(request: HardenRequest, shards: Sequence[Any], context: Context) -> HardenResult:
    voters = Voters(request, context.table, context.test_table)
    with threadpool_limits(1):
        return chosen(voters, shards, context, budget_for(request, context))


def screened(voters: Voters, index: int, budget: Budget) -> dict[str, Any]:
    request, failure = voters.request, None
    search, families = Search(voters, budget, request.max_cost), request.families()
    budget.progress(0.0, "screening models")
    if index == 0:
        failure = _screen_own(search)
    elif index <= len(families):
        if not request.passes_over(families[index - 1]):
            _screen_family(search, families[index - 1])
    else:
        strength = None
        with suppress(MethodError):
            strength = None if request.refitted else tuned_strength(request, voters.table, budget)
        for model in voters.models(strength):
            search.screen_votes(model, request.vote_parts or ())
    found = [candidate.model_dump(mode="json") for candidate in search.found]
    wanted = [each.model for each in search.found if each.own or each.verdict != "fail"]
    judgings = [each.model_dump(mode="json") for each in search.judgings if each.model in wanted]
    baseline = search.baseline and search.baseline.model_dump(mode="json")
    ending = {"baseline": baseline, "failure": failure, "truncated": budget.truncated}
    return {"candidates": found, "judgings": judgings, **ending}


def _screen_family(search: Search, family: Family) -> None:
    if search.limit is not None:
        with suppress(MethodError):
            search.baseline = _own_spec(search)
    each = ladders(search.request, search.table, *family)
    for done, ladder in enumerate(each):
        search.budget.progress(done / len(each), "screening models")
        if not search.budget.expired():
            search.screen(ladder)


def _own_spec(search: Search) -> Candidate:
    """Cross-validated at one λ."""
    request, model = search.request, search.request.model
    if model.regularization_grid:
        model = pinned(model, tuned_strength(request, search.table, search.budget.aside("quick")))
    return search.folds.of_specs([model])[0]


def _screen_own(search: Search) -> str | None:
    """Why it has no answer, if so. Another model may still have one."""
    request, model, table = search.request, search.request.model, search.table
    if request.refitted:
        search.baseline = search.voters.cross_validated(model, search.folds)
        search.judge(search.baseline.model_copy(update={"own": True}), search.budget.effort)
        return None
    try:
        scored = search.baseline = _own_spec(search)
        proved, retrained = own_models(request, scored.regularization, table)
        if is_frozen(request, model, table):
            model = proved
        else:
            model = retrained
            if (steady := frozen(scored.model, request.contamination, table)) != model:
                # The same model with its steps frozen is another one, and may be the one to train.
                search.attempt(scored.model_copy(update={"model": steady}), "quick")
        search.judge(scored.model_copy(update={"model": model, "own": True}), "quick")
    except MethodError as error:
        if not request.families():
            raise
        return error.detail
    return None


def chosen(voters: Voters, shards: Sequence[Any], context: Context, budget: Budget) -> HardenResult:
    request, table = voters.request, voters.table
    search = _merged(Search(voters, budget.part(0.0, 0.9), request.max_cost), shards)
    search.finish()
    beyond = within = None
    if search.choice() is None:
        beyond, within = search.beyond_cost(), search.within_cost()
    ranked, choice = search.ranked(), search.choice()
    _mark_frontier(search)

    warnings = share_warnings(request.tolerate_fraction, request.contamination, table.dataset)
    warnings += fold_warnings(min(class_sizes(table.dataset)))
    if failure := shards[0]["failure"]:
        message = f"Your own model is not among the candidates. {failure}"
        warnings.append(Notice(code="own_model_has_no_answer", message=message))
    test, own_test, assumptions = None, None, []
    if choice is not None:
        choice.chosen, beyond, within = True, None, None
        budget.progress(0.9, "reporting on the choice")
        test = _on_test_rows(search, choice, budget)
        warnings += choice_warnings(request, ranked, class_totals(table), test)
        assumptions = _assumptions(search, choice.model, test is not None)
    own = next((each for each in ranked if each.own), None)
    if own is not None and test is not None and test.verdict is not None:
        own_test = test if own is choice else _tested(search, request, own.model, budget, False)
    # A shard that an earlier release stored has no evidence.
    if all("judgings" in shard for shard in shards):
        context.attach("certificate", _certificate(search))
    result = HardenResult(
        summary="",
        warnings=warnings,
        truncated=budget.truncated or any(shard["truncated"] for shard in shards),
        n_rows=table.dataset.n_rows,
        **suspect_counts(request.contamination, table),
        rows_tolerated=rows_tolerated(request, table) or 0,
        model=choice and choice.model,
        python=choice and python_line(choice.model, table),
        candidates=ranked,
        beyond_cost=beyond,
        within_cost=within,
        weakest_pair=choice and choice.weakest_pair,
        test=test,
        own_test=own_test,
        verdict=verdict_on(request, choice, test),
        assumptions=assumptions,
    )
    result.summary = harden_summary(request, result)
    return result


def _merged(search: Search, shards: Sequence[Any]) -> Search:
    baseline = shards[0].get("baseline")
    search.baseline = baseline and Candidate.model_validate(baseline)
    for shard in shards:
        known = [each.model for each in search.found]
        candidates = map(Candidate.model_validate, shard["candidates"])
        search.found += [search.priced(each) for each in candidates if each.model not in known]
        judgings = map(Judging.model_validate, shard.get("judgings", ()))
        search.judgings += [each for each in judgings if each.model not in known]
    return search


def _assumptions(search: Search, model: Model, is_tested: bool) -> list[Assumption]:
    request, table = search.request, search.table
    of_suspects = suspect_assumptions(request.contamination)
    if not isinstance(model, Model):
        return search.voters.assumptions(model) + of_suspects
    question = question_about(request, model, (table, table), search.budget.aside("quick"))
    on_rows = request.criterion is None or isinstance(request.criterion, MetricCriterion)
    return assumptions_of(model, question, table.dataset, on_rows or is_tested) + of_suspects


def _certificate(search: Search) -> bytes:
    models = [each.model for each in search.found if each.chosen or each.own]
    judgings = [each for each in search.judgings if each.model in models]
    for each in judgings:
        each.gate = each.gate and without_table_rows(each.gate, search.table)
    file = without_a_fit(search.request, judgings=judgings)
    file.refitted = Refitted(draws=[], searched=[]) if search.request.refitted else None
    return file.model_dump_json().encode()


def _mark_frontier(search: Search) -> None:
    useful = [each for each in search.ranked() if each.better_than_majority]
    record = 0.0
    for each in sorted(useful, key=lambda c: (search.quality(c), c.proved()), reverse=True):
        each.on_frontier = each.proved() > record
        record = max(record, each.proved())


def _tested(
    search: Search, request: HardenRequest, model: Model, budget: Budget, fully: bool
) -> Judged:
    """Keeps the evidence of a search on the test rows."""
    found, evidence = search.judged(request, model, budget.aside(request.effort), fully, True)
    search.judgings.append(evidence.model_copy(update={"on_test_rows": True}))
    return found


def _on_test_rows(search: Search, choice: Candidate, budget: Budget) -> Judged | None:
    """The only use of the test rows. Of the criteria, only a metric depends on them."""
    request, model = search.request, choice.model
    if request.test_dataset_id is None:
        return None
    floors = _tested(search, request.model_copy(update={"criterion": None}), model, budget, True)
    if not isinstance(request.criterion, MetricCriterion):
        return floors
    gate = _tested(search, request, model, budget, not isinstance(model, Model))
    return gate.model_copy(update={"guarantee": floors.guarantee})
