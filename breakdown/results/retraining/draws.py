"""What bad rows do when they fall at random. A draw depends on the seed and its number alone."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel
from scipy.special import betaincinv

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import watched_class
from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.kinds.pab import PabResult
from breakdown.api_schemas.metrics import GIVEN_BY_DEFAULT, METRICS, metrics_asked
from breakdown.api_schemas.refits import (
    FailedTraining,
    RandomDraws,
    RandomMetric,
    Range,
    SeedSpread,
)
from breakdown.api_schemas.witnesses import BadRows
from breakdown.budget import Budget
from breakdown.results.retraining.bad_sets import BadSets
from breakdown.results.retraining.goals import Goal
from breakdown.results.retraining.procedure import Procedure
from breakdown.results.retraining.readings import Readings, Replay, Worst
from breakdown.wording import counted, listed, plural

_NO_FIGURE = "No figure comes from such a set."
Result = TypeVar("Result", BreakdownResult, GuaranteeResult, PabResult)

CONFIDENCE = 0.95
_MOST_FAILURES_LISTED = 20
_NO_MODEL = "No model comes of these rows, as when a class has none left or no fit exists."
_AT_ONCE = 20
"""Sets that are handed to the procedure together. Each may hold many new rows."""
_STREAM = 1
"""It keeps the draws apart from whatever else is seeded by the request's seed and a number."""


class Drawn(BaseModel):
    """One draw's outcome, as it passes between shards."""

    number: int
    metrics: dict[str, float] = {}
    failure: FailedTraining | None = None


def merged(shards: Iterable[Mapping[str, Any]]) -> list[Drawn]:
    """Their draws up to the first that is missing, so that a count says which were made."""
    drawn = (Drawn.model_validate(each) for shard in shards for each in shard.get("drawn", ()))
    in_order = sorted(drawn, key=lambda each: each.number)
    return [each for place, each in enumerate(in_order) if each.number == place]


class Draws:
    """Of so many bad rows, for a `guarantee` or a `breakdown` request."""

    def __init__(self, readings: Readings, rows: int | None = None) -> None:
        """By default, as many as a guarantee asks about."""
        self.readings: Readings = readings
        request = readings.request
        self.rows: int = request.bad_rows(readings.table.dataset) if rows is None else rows
        asker = request if isinstance(request, GuaranteeRequest) else request.criterion
        named = getattr(asker, "class_value", None)
        self.whose = watched_class(named, readings.table.dataset, "class_value")

    @cached_property
    def sets(self) -> BadSets:
        readings = self.readings
        threat, clean = readings.request.contamination, readings.clean
        return BadSets(readings.table, threat, clean.scale, clean.transform)

    @cached_property
    def names(self) -> list[str]:
        """The metrics that are asked about and defined."""
        request = self.readings.request
        asked = [*dict.fromkeys([*GIVEN_BY_DEFAULT, *metrics_asked(request)])]
        asked = request.metric_names() if isinstance(request, GuaranteeRequest) else asked
        return [name for name in asked if self.readings.defined_metric(name, self.whose)]

    def numbers(self, part: tuple[int, int] = (0, 1)) -> range:
        """Of one shard among so many. There are none if no row could go bad."""
        count = self.readings.request.draws if self.rows else 0
        count = count if count and self.sets.copyable.any() else 0
        return range(-(-count * part[0] // part[1]), -(-count * (part[0] + 1) // part[1]))

    def made(self, budget: Budget, part: tuple[int, int] = (0, 1)) -> list[Drawn]:
        """Those of one shard. Past the deadline, not even the clean model is trained."""
        if not (self.rows and self.readings.request.draws) or budget.expired():
            return []
        with budget.dispensable():
            return self.refitted(self.numbers(part), budget)
        return []

    def bad_rows(self, number: int) -> BadRows:
        rng = np.random.default_rng([self.readings.request.seed, number, _STREAM])
        return self.sets.at_random(self.rows, rng)

    def refitted(
        self, numbers: Sequence[int], budget: Budget, see: Callable[[Replay], None] | None = None
    ) -> list[Drawn]:
        """As many as the time allows. `see` is shown each model."""
        found: list[Drawn] = []
        with budget.dispensable():
            for start in range(0, len(numbers), _AT_ONCE):
                batch = numbers[start : start + _AT_ONCE]
                sets = [*map(self.bad_rows, batch)]
                replays = self.readings.replayed_each(sets, self.sets.radius)
                for number, bad_rows in zip(batch, sets, strict=True):
                    if budget.expired():
                        return found
                    known = len(self.readings.procedure.failures)
                    if replay := next(replays):
                        metrics = self.readings.metrics(replay.model, self.names, self.whose)
                        found.append(Drawn(number=number, metrics=metrics))
                        if see is not None:
                            see(replay)
                    else:
                        found.append(Drawn(number=number, failure=self._failure(bad_rows, known)))
                    budget.progress(len(found) / len(numbers), "refitting on random bad rows")
        return found

    def _failure(self, bad_rows: BadRows, known: int) -> FailedTraining:
        """As the procedure noted it, after the `known` ones."""
        unexplained = FailedTraining(cause=_NO_MODEL, bad_rows=bad_rows)
        return [unexplained, *self.readings.procedure.failures[known:]][-1]

    def failures(self, drawn: Sequence[Drawn]) -> list[FailedTraining]:
        """Those of the draws, and then all that the procedure has noted."""
        procedure: Procedure = self.readings.procedure
        return [*(each.failure for each in drawn if each.failure), *procedure.failures]

    def worst_sets(self, drawn: Sequence[Drawn], shown: Mapping[str, float]) -> list[BadRows]:
        """A draw is a witness too. These are the worst of each metric, if past the `shown`."""
        trained, worst = [each for each in drawn if each.metrics], set()
        for name in shown if trained else ():
            sign = METRICS[name].sign
            merit, number = min((sign * each.metrics[name], each.number) for each in trained)
            if merit < sign * shown[name]:
                worst.add(number)
        return [*map(self.bad_rows, sorted(worst))]

    def add_worst(self, drawn: Sequence[Drawn], worst: Worst) -> None:
        """Shards keep no models, so those draws are trained again."""
        if sets := self.worst_sets(drawn, worst.metrics):
            for replay in filter(None, self.readings.replayed_each(sets, self.sets.radius)):
                worst.add(replay)

    def summary(self, drawn: Sequence[Drawn]) -> RandomDraws | None:
        if not drawn:
            return None
        trained = [each.metrics for each in drawn if each.metrics]
        columns = {name: [each[name] for each in trained] for name in self.names if trained}
        return RandomDraws(
            draws=len(drawn),
            rows=min(self.rows, self.sets.most) if self.sets.removes else self.rows,
            metrics={
                name: RandomMetric(
                    median=round(float(np.median(values)), 11), worst=METRICS[name].worst(values)
                )
                for name, values in columns.items()
            },
            share=share_as_good(len(drawn), len(drawn) - len(trained)),
            confidence=CONFIDENCE,
            failed=len(drawn) - len(trained),
        )


def other_seeds(readings: Readings, budget: Budget) -> int:
    return budget.pick(9, 19, 39) * readings.procedure.draws_at_random


def seed_spread(
    draws: Draws, goals: Sequence[Goal], count: int, budget: Budget
) -> tuple[SeedSpread | None, Sequence[Goal]]:
    """Over so many other seeds, and the goals set beyond it."""
    readings, found = draws.readings, list[dict[str, float]]()
    for model in readings.procedure.reseeded(count) if count else ():
        found.append(readings.metrics(model, draws.names, draws.whose))
        goals = [goal.beyond(model) for goal in goals]
        budget.progress(len(found) / count, "refitting with other seeds")
        if len(found) < count and budget.expired():
            break
    if not found:
        return None, goals
    found.append(readings.metrics(readings.clean, draws.names, draws.whose))
    columns = {name: [each[name] for each in found] for name in draws.names}
    ranges = {name: Range(low=min(each), high=max(each)) for name, each in columns.items()}
    return SeedSpread(seeds=len(found), metrics=ranges), goals


def share_as_good(draws: int, failed: int) -> float:
    """Of all tables, that do at least as well as the worst draw that gave a model. Rounded down.

    A failed draw ranks below every other, so that one is the (failed + 1)th worst, and the share
    of tables above it has a beta distribution. That rank is itself a matter of chance, so each
    rank but the first gets only a small part of the risk.
    """
    if failed == draws:
        return 0.0
    risk = (1 - CONFIDENCE) / (draws if failed else 1)
    return math.floor(1000 * betaincinv(draws - failed, failed + 1, risk) + 1e-9) / 1000


def with_draws(result: Result, draws: Draws, drawn: Sequence[Drawn]) -> Result:
    """With `random`, and with every training that has failed, in a draw or elsewhere."""
    result = with_failures(result, draws.failures(drawn))
    return result.model_copy(update={"random": draws.summary(drawn)})


def with_failures(
    result: Result, failures: Sequence[FailedTraining], consequence: str = _NO_FIGURE
) -> Result:
    distinct = [*{each.bad_rows.model_dump_json(): each for each in failures}.values()]
    warnings = [each for each in result.warnings if each.code != "training_failed"]
    warnings += failure_warnings(distinct, consequence)
    listing = distinct[:_MOST_FAILURES_LISTED]
    return result.model_copy(update={"warnings": warnings, "failed_trainings": listing})


def failure_warnings(failures: Sequence[FailedTraining], consequence: str) -> list[Notice]:
    if not failures:
        return []
    first = failures[0].bad_rows
    changed = [at for one in first.replacements for at in one.row_indices]
    rows = sorted(changed + first.dropped_row_indices)
    which = f"changes {plural(len(rows), 'row')} {listed([*map(str, rows)])}"
    which = which if rows else f"adds {counted(first.size, 'row')}"
    message = (
        f"Your model could not be trained, or could not predict, with "
        f"{counted(len(failures), 'set')} of bad rows. {consequence} The first {which}. Its "
        f"cause: {failures[0].cause}"
    )
    return [Notice(code="training_failed", message=message)]
