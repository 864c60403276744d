"""What is proved of a vote, in the terms of a request. `proof.votes` does the counting."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from breakdown.api_schemas.criteria import MetricCriterion, PredictionCriterion
from breakdown.api_schemas.metrics import METRICS
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Bools, Floats, Ints
from breakdown.data.suspects import most_bad
from breakdown.proof.criteria.metrics import Metric, ShareRight, falls_short
from breakdown.proof.hints import packed, unpacked
from breakdown.proof.metrics.selection import OfSelected
from breakdown.proof.votes import Ballots, Contest, Reach, VoteLimits
from breakdown.proof.worst_rows import Suspects
from breakdown.results.brackets import NOTICEABLE_FALL, harmed_metrics
from breakdown.results.curves import Floors, beats, counts_of
from breakdown.results.obstacles import reasons, suspects_in
from breakdown.results.retraining.procedure import Rows
from breakdown.results.retraining.readings import Readings
from breakdown.results.retraining.voting import Voting
from breakdown.wording import counted

MultiplierSearch = Callable[[Contest, Floats], Floats | None]

OF_A_VOTE = Assumption(
    code="vote_of_parts",
    message="Each copy is trained on the rows that hash to its part, and gives the same votes "
    "whenever those rows are the same. The proof lets any other copy vote in any way.",
)


class VoteProof:
    """Counts are of bad rows, or of groups if those go bad whole."""

    def __init__(
        self,
        readings: Readings,
        multipliers: Mapping[str, str] | None = None,
        search: MultiplierSearch | None = None,
    ) -> None:
        """A job has a `search`, and verification the `multipliers` that the job was left with."""
        assert isinstance(readings.procedure, Voting)
        self.readings, self.voting, self.request = readings, readings.procedure, readings.request
        self.multipliers, self._search = dict(multipliers or {}), search
        self._bounds: dict[str, float | None] = {}

    @classmethod
    def of(
        cls,
        readings: Readings,
        multipliers: Mapping[str, str] | None = None,
        search: MultiplierSearch | None = None,
    ) -> "VoteProof | None":
        """None unless the model is a vote, and a proof is asked for."""
        is_due = isinstance(readings.procedure, Voting) and readings.request.prove
        return cls(readings, multipliers, search) if is_due else None

    @cached_property
    def _suspects(self) -> Suspects:
        return suspects_in(self.readings.table, self.request.contamination)

    @cached_property
    def _scored(self) -> Rows:
        return "criterion" if isinstance(self.readings.criterion, PredictionCriterion) else "test"

    def _reach(self, count: int) -> Reach:
        traits, voting = self.request.contamination.traits, self.voting
        parts = voting.for_each_position(self._parts)
        takes, adds = not traits.adds_rows, traits.moves_features
        return Reach.of(parts, voting.n_parts, self._suspects, count, takes=takes, adds=adds)

    @cached_property
    def _parts(self) -> Ints:
        return self.voting.parts_of("training")

    @cached_property
    def _ballots(self) -> Ballots:
        return self.voting.clean.ballots(self._scored)

    @cached_property
    def _failing(self) -> int:
        return self.voting.clean.most_failing(self.voting.rows[self._scored][0])

    def obstacle(self, count: int) -> str:
        """Why nothing is proved for so many, if the way that it is trained is the cause."""
        if count > (getattr(self.request, "prove_up_to", None) or count):
            return "No proof was tried for more than `prove_up_to` bad rows."
        found = [each for each in self.voting.obstacles if each.harmless_rows < count]
        return reasons(sorted(found, key=lambda each: each.harmless_rows)[:1])

    def why_not(self, count: int) -> str:
        """For a count at which nothing of use is proved."""
        metric = METRICS[getattr(self.readings.criterion, "metric", "accuracy")]
        if metric.ranks:
            return f"A vote's proof is about its classes, which do not decide the {metric.title}."
        spoiled, parts = self._reach(count).most_parts, counted(self.voting.n_parts, "part")
        return self.obstacle(count) or (
            f"{spoiled:,} of the vote's {parts} can be spoiled, and its leads are too narrow for "
            "that. More `parts` widen them, but leave each copy fewer rows."
        )

    def limits(self, count: int) -> VoteLimits | None:
        """On the test rows, or on the row of a `prediction` criterion."""
        reach = self._reach(count)
        # A vote raises where most of its copies do.
        if self.obstacle(count) or 2 * (self._failing + reach.most_parts) > self.voting.n_parts:
            return None
        return VoteLimits(self._ballots, self.voting.precedence, reach)

    def bound(self, name: str, whose: str | None, count: int) -> float | None:
        """No bad rows make the metric worse. None if there is no proof."""
        key = f"{count} {name}" + f" {whose}" * METRICS[name].of_one_class
        if key not in self._bounds:
            metric, limits = self.readings.defined_metric(name, whose), self.limits(count)
            found = None if metric is None or limits is None else self._bound(metric, limits, key)
            self._bounds[key] = None if found is None else round(found, 11) + 0.0
        return self._bounds[key]

    def _bound(self, metric: Metric, limits: VoteLimits, key: str) -> float | None:
        if isinstance(metric, OfSelected):
            surely, possibly = limits.contest(metric.chosen).safe, limits.possibly(metric.chosen)
            return float(metric.at_worst(surely[None], possibly[None])[0])
        if not isinstance(metric, ShareRight):
            return None
        own = VoteLimits(limits.ballots[:, metric.counted], limits.precedence, limits.reach)
        contest = own.contest(metric.classes)
        if self._search and (found := self._search(contest, metric.weights)) is not None:
            self.multipliers[key] = packed(found)
        hints = unpacked(self.multipliers[key]) if key in self.multipliers else None
        return 1 - contest.most_lost(metric.weights, hints)

    def floor(self, name: str, whose: str | None, count: int) -> float | None:
        """As a result gives it: None too if the bound is true of any model at all."""
        bound = self.bound(name, whose, count)
        return bound if beats(name, bound, METRICS[name].lower_is_better) else None

    def floors(self, guesses: Mapping[str, float], whose: str | None) -> Floors:
        """At each count of a guarantee's curve. `guesses` has each metric's figure to beat."""
        table = self.readings.table

        def most_of_use(name: str) -> int:
            return _most(
                self.request.bad_rows(table.dataset) * self.request.curve,
                lambda count: beats(name, self.floor(name, whose, count), guesses[name]),
            )

        counts = counts_of(self.request, table, [*filter(None, map(most_of_use, guesses))])
        return {at: {name: self.floor(name, whose, at) for name in guesses} for at in counts}

    def predictions(self, count: int) -> tuple[Bools, Floats, Floats] | None:
        """Whether each test row keeps its class, and the least and the most that its score is."""
        predicted, n_classes = self.readings.clean_predictions, len(self.voting.precedence)
        if (limits := self.limits(count)) is None:
            return None
        own = predicted if n_classes > 2 else np.ones_like(predicted)
        ends = [
            np.where(
                own == rival, np.inf, [limits.leads(own, rival)[1], -limits.leads(rival, own)[1]]
            )
            for rival in range(n_classes)
        ]
        low, high = np.min(ends, axis=0) / self.voting.n_parts
        return limits.contest(predicted).safe, low, high

    def holds(self, count: int) -> bool:
        """Whether so many cannot break the request's criterion, or with none do `harm`."""
        readings, criterion = self.readings, self.request.criterion
        if isinstance(criterion, PredictionCriterion):
            limits, own = self.limits(count), readings.clean.predicted("criterion")
            return limits is not None and bool(limits.contest(own).safe.all())
        dataset = readings.table.dataset
        if isinstance(criterion, MetricCriterion):
            bound = self.bound(criterion.metric, criterion.watched_class(dataset), count)
            return bound is not None and not falls_short(
                bound, readings.limit, criterion.traits.sign
            )
        harmed: Sequence[tuple[str, str | None]]
        harmed = harmed_metrics(self.request, dataset, readings.test.dataset)
        return all(
            (bound := self.bound(name, whose, count)) is not None
            and bound > readings.metric(name, readings.clean, whose) - NOTICEABLE_FALL + 2e-9
            for name, whose in harmed
        )

    @cached_property
    def safe_rows(self) -> int:
        """The most for which it `holds`."""
        return _most(most_bad(self.request.contamination, self.readings.table), self.holds)


def _most(limit: int, holds: Callable[[int], bool]) -> int:
    """The greatest count up to the limit that was found to hold, or 0. It holds for fewer too."""
    if limit and holds(limit):
        return limit
    return bisect_left(range(1, limit), True, key=lambda count: not holds(count))
