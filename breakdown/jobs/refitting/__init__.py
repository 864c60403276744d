"""Answers `guarantee` and `breakdown` for a model that can only be refitted, from its `Procedure`.

It shows what bad rows do at random, and the worst that a search finds. A vote also gets a proof,
and a search of its own. `run`, `run_shard` and `merge` are those of a recipe, with the procedure
added.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.witnesses import BadRows
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS
from breakdown.jobs.context import Context, budget_for, shards_of
from breakdown.jobs.refitting.parts import PartSearch
from breakdown.jobs.refitting.search import Search, refits_for
from breakdown.prover.votes import joint_multipliers
from breakdown.results.brackets import rows_tolerated
from breakdown.results.certificates import Refitted, without_a_fit
from breakdown.results.retraining.bad_sets import BadSets
from breakdown.results.retraining.curve_draws import DrawnAlong, drawn_along, numbers_along
from breakdown.results.retraining.draws import Drawn, Draws, merged, other_seeds, seed_spread
from breakdown.results.retraining.goals import criterion_goals, metric_goal
from breakdown.results.retraining.procedure import Procedure
from breakdown.results.retraining.readings import Readings, Replay, Worst
from breakdown.results.retraining.unproved import Fewest, drawn_bracket, floors_along, guarantee_of
from breakdown.results.retraining.vote_proofs import VoteProof
from breakdown.results.retraining.voting import Voting

_ROWS_IN_A_SMALL_PART = 25


def run(
    request: BreakdownRequest | GuaranteeRequest,
    context: Context,
    procedure: Procedure,
    budget: Budget | None = None,
) -> BreakdownResult | GuaranteeResult:
    budget = budget or budget_for(request, context)
    readings = Readings(request, context.table, context.test_table, procedure)
    if isinstance(request, GuaranteeRequest):
        return _guarantee(readings, None, context, budget)
    return _bracket(readings, context, budget)


def run_shard(
    request: GuaranteeRequest, index: int, context: Context, procedure: Procedure
) -> dict[str, Any]:
    """Its share of the draws. The search is one course, which `merge` runs."""
    readings = Readings(request, context.table, context.test_table, procedure)
    draws, budget = Draws(readings), budget_for(request, context)
    drawn = draws.made(budget, (index, shards_of(request, context)))
    return {"drawn": [each.model_dump(mode="json") for each in drawn]}


def merge(
    request: GuaranteeRequest, shards: Sequence[Any], context: Context, procedure: Procedure
) -> GuaranteeResult:
    readings = Readings(request, context.table, context.test_table, procedure)
    return _guarantee(readings, merged(shards), context, budget_for(request, context))


def worst_found(readings: Readings, threat: Contamination, rows: int, budget: Budget) -> Replay:
    """Of at most so many bad rows, those that come nearest to breaking the request's criterion."""
    goals, found = criterion_goals(readings), Replay(NO_BAD_ROWS, readings.clean)

    def fall(replay: Replay) -> float:
        return max(goal.slack(readings.clean) - goal.slack(replay.model) for goal in goals)

    def see(replay: Replay) -> None:
        nonlocal found
        found = max(found, replay, key=fall)

    if rows:
        sets = BadSets(readings.table, threat, readings.clean.scale)
        by_parts, by_likeness = _searches(readings, sets, rows)
        if by_parts:
            PartSearch(readings, sets, goals, budget, see).worsen([rows])
        if by_likeness:
            Search(readings, sets, goals, budget, see).worsen(rows)
    return found


def _searches(readings: Readings, sets: BadSets, rows: int) -> tuple[bool, bool]:
    """Whether to try one bad row in each part of a vote, and whether to search as for any model.

    One row does little in a large part, and many rows must share the parts.
    """
    vote = readings.procedure
    if not isinstance(vote, Voting) or sets.groups is not None:
        return False, True
    is_large = readings.table.dataset.n_rows > _ROWS_IN_A_SMALL_PART * vote.n_parts
    return True, is_large or 2 * rows > vote.n_parts


def _stages(budget: Budget, *refits: int) -> list[Budget]:
    """Each refit takes the same stretch of the progress bar."""
    ends = [done / max(sum(refits), 1) for done in accumulate(refits, initial=0)]
    return [budget.part(*stretch) for stretch in pairwise(ends)]


def _attach_certificate(
    draws: Draws,
    drawn: Sequence[Drawn],
    searched: list[BadRows],
    context: Context,
    along: DrawnAlong,
    proof: VoteProof | None,
) -> None:
    of_draws = [each.failure for each in chain(drawn, *along.values()) if each.failure]
    failed = [one.bad_rows for one in draws.readings.procedure.failures if one not in of_draws]
    record = Refitted(draws=[each.number for each in drawn], searched=searched + failed)
    record.multipliers = proof.multipliers if proof else {}
    certificate = without_a_fit(draws.readings.request, refitted=record)
    context.attach("certificate", certificate.model_dump_json().encode())


def _noting(searched: list[BadRows], see: Callable[[Replay], None]) -> Callable[[Replay], None]:
    def noted(replay: Replay) -> None:
        searched.append(replay.bad_rows)
        see(replay)

    return noted


def _guarantee(
    readings: Readings, drawn: list[Drawn] | None, context: Context, budget: Budget
) -> GuaranteeResult:
    """`drawn` is None unless shards have made the draws."""
    draws = Draws(readings)
    numbers, searching = draws.numbers(), refits_for(budget) if draws.rows else 0
    seeds, searched = other_seeds(readings, budget), list[BadRows]()
    worst = Worst(readings, draws.names, draws.whose)
    proof = VoteProof.of(readings, search=joint_multipliers)
    counts = [*floors_along(worst, proof)]
    fewer = (len(counts) - 1) * len(numbers_along(draws))
    of_seeds, of_draws, of_search, of_curve, of_fewer = _stages(
        budget, seeds, len(numbers) * (drawn is None), searching, searching // 2, fewer
    )
    spread, _ = seed_spread(draws, (), seeds, of_seeds)
    drawn = draws.refitted(numbers, of_draws) if drawn is None else drawn
    draws.add_worst(drawn, worst)
    if searching:
        goals = [metric_goal(readings, name, draws.whose) for name in draws.names]
        see = _noting(searched, worst.add)
        by_parts, by_likeness = _searches(readings, draws.sets, draws.rows)
        with budget.dispensable():
            if by_parts:
                PartSearch(readings, draws.sets, goals, of_search, see).worsen(counts)
            if by_likeness:
                search = Search(readings, draws.sets, goals, of_search, see)
                search.worsen(draws.rows)
                search.shrink(counts[:-1], searching // 2, of_curve)
    along = drawn_along(draws, counts, of_fewer)
    result, scores = guarantee_of(worst, draws, drawn, along, spread, proof)
    result.truncated = budget.truncated or len(drawn) < len(numbers)
    _attach_certificate(draws, drawn, searched, context, along, proof)
    context.attach("scores", scores.model_dump_json().encode())
    return result


def _bracket(readings: Readings, context: Context, budget: Budget) -> BreakdownResult:
    request, goals = readings.request, criterion_goals(readings)
    tolerated = rows_tolerated(request, readings.table)
    draws = Draws(readings, tolerated or 0)
    seeds, searched = other_seeds(readings, budget), list[BadRows]()
    of_seeds, of_search, of_draws = _stages(budget, seeds, refits_for(budget), request.draws)
    spread, goals = seed_spread(draws, goals, seeds, of_seeds)
    fewest = Fewest(readings, goals, VoteProof.of(readings, search=joint_multipliers))
    if fewest.witness is None:
        with budget.dispensable():
            _search_fewest(fewest, draws.sets, tolerated or 0, of_search, searched)
    result, drawn = drawn_bracket(fewest, draws, spread, of_draws)
    result.truncated = budget.truncated
    _attach_certificate(draws, drawn, searched, context, {}, fewest.proof)
    return result


def _search_fewest(
    fewest: Fewest, sets: BadSets, tolerated: int, budget: Budget, searched: list[BadRows]
) -> None:
    readings, goals, see = fewest.readings, fewest.goals, _noting(searched, fewest.add)
    if fewest.rows_lower > sets.most:
        return
    if _searches(readings, sets, tolerated)[0]:
        PartSearch(readings, sets, goals, budget, see).fewest(fewest.rows_lower, tolerated)
    found = sets.most if fewest.witness is None else fewest.witness.size
    is_closed = fewest.witness is not None and found == fewest.rows_lower
    if _searches(readings, sets, found)[1] and not is_closed:
        search = Search(readings, sets, goals, budget, see)
        if tolerated >= fewest.rows_lower:
            search.worsen(tolerated, until=2 * search.refits // 3)
        search.fewest(max(tolerated + 1, fewest.rows_lower))
