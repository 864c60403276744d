"""A few random draws at each smaller count of a guarantee's curve."""

import math
from collections.abc import Mapping, Sequence
from copy import copy

from breakdown.api_schemas.kinds.guarantee import CurvePoint, GuaranteeResult
from breakdown.api_schemas.metrics import METRICS
from breakdown.budget import Budget
from breakdown.results.curves import Figures
from breakdown.results.guarantee_sentences import promise
from breakdown.results.retraining.draws import Drawn, Draws, with_draws, with_failures
from breakdown.results.retraining.readings import Worst

_DRAWS_FOR_EACH = 15
"""A smaller count gets one draw for so many of the last one's."""

DrawnAlong = Mapping[int, Sequence[Drawn]]
"""By their count of bad rows."""


def draws_at(draws: Draws, rows: int) -> Draws:
    # A copy shares the threat's sets, which take a pass over the table to set up.
    fewer = copy(draws)
    fewer.rows = rows
    return fewer


def numbers_along(draws: Draws) -> range:
    return range(math.ceil(len(draws.numbers()) / _DRAWS_FOR_EACH))


def drawn_along(draws: Draws, counts: Sequence[int], budget: Budget) -> DrawnAlong:
    """At each count but the last, as many as the time allows."""
    found, fewer = {}, counts[:-1]
    for place, rows in enumerate(fewer):
        if draws.readings.request.draws and not budget.expired():
            stage = budget.part(place / len(fewer), (place + 1) / len(fewer))
            found[rows] = draws_at(draws, rows).refitted(numbers_along(draws), stage)
    return found


def figures_along(draws: Draws, along: DrawnAlong, worst: Worst, budget: Budget) -> Figures:
    """Of every replay and draw. A draw that is the worst of all becomes a metric's witness."""
    for rows, drawn in along.items():
        with budget.dispensable():
            draws_at(draws, rows).add_worst(drawn, worst)
    each = ((rows, one.metrics) for rows, drawn in along.items() for one in drawn if one.metrics)
    # A time limit may have kept such a draw from being trained again.
    worsts = worst.metrics
    return [*worst.figures, *((rows, _no_worse(metrics, worsts)) for rows, metrics in each)]


def _no_worse(metrics: Mapping[str, float], worst: Mapping[str, float]) -> dict[str, float]:
    return {
        name: max(metrics[name], value, key=lambda each: METRICS[name].sign * each)
        for name, value in worst.items()
    }


def concluded_guarantee(
    result: GuaranteeResult, draws: Draws, drawn: Sequence[Drawn], along: DrawnAlong
) -> GuaranteeResult:
    """With every count's random draws, and the sentence that cites them."""
    every, readings = {result.rows: drawn, **along}, draws.readings

    def with_random(point: CurvePoint) -> CurvePoint:
        random = draws_at(draws, point.rows).summary(every.get(point.rows, ()))
        changes = {"random": random.metrics, "draws": random.draws} if random else {}
        return point.model_copy(update=changes)

    result = with_draws(result, draws, drawn)
    result = with_failures(result, draws.failures([one for each in every.values() for one in each]))
    result.curve = [*map(with_random, result.curve)]
    result.summary = promise(
        readings.request, result, readings.table.dataset, readings.procedure.caveat
    )
    return result
