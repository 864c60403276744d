"""A guarantee at fewer bad rows than are asked about: which counts, their proofs and witnesses.

The whole curve may cost about what its last count does. So it asks only about the metrics, most of
its searches are quick ones, and the hints for one count are checked again at fewer.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from breakdown.attack.harm import Attempt, attacks_on
from breakdown.budget import Budget
from breakdown.findings.guarantee import Watched, proved_limit
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.metrics import Metric, NoWorseThan
from breakdown.proof.grounds import ARGUMENTS, Grounds, candidates
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.proof.refits import count_sets
from breakdown.proof.rigour import InvalidProof
from breakdown.prover.drivers import Proposed
from breakdown.solvers.minima import refit_seconds
from breakdown.studies.guarantee import grounds_for

_WITHIN = 0.04
"""How near the search comes to the most rows that have a proof."""
_FULL_SEARCH_GAINS = 1.3
"""About how many more rows a search at the job's effort proves than a quick one."""
_STORED_COEFFICIENTS = 300_000
_TIE = 1e-7


@dataclass
class Proof:
    """Grounds for one count, with the limits that the checker found from them."""

    grounds: list[Grounds] = field(default_factory=list)
    limits: Limits = field(default_factory=Limits)
    floors: dict[str, float | None] = field(default_factory=dict)
    """Of the metrics that have been asked about so far."""

    @property
    def is_exact(self) -> bool:
        return any(ARGUMENTS[each.method].exhaustive for each in self.grounds)


class CurveProofs:
    """The proofs at each count that has been tried. `last` is that for the asked `rows`."""

    def __init__(
        self, question: Question, watched: Watched, rows: int, last: Proof, budget: Budget
    ) -> None:
        self.question, self.metrics, self.budget = question, watched.metrics, budget
        self.rows, self.proofs = rows, {rows: last}
        self._cases = sum(1 for _ in candidates(question))
        # Where training tunes its penalty, a search is one for each that it may choose.
        self._quick_searches = budget.pick(2, 3, 6) + budget.pick(4, 8, 12) // self._cases
        self._in_full = {rows}

    def floor(self, rows: int, name: str) -> float | None:
        proof = self.proofs[rows]
        if name not in proof.floors:
            proof.floors[name] = proved_limit(self.metrics[name], self.question, proof.limits)
        return proof.floors[name]

    def _checked(self, proposed: Proposed, rows: int) -> Proof:
        with suppress(InvalidProof):
            return Proof(proposed.grounds, proposed.checked(self.question, rows))
        return Proof()

    def _refits_within(self, rows: int, seconds: float) -> bool:
        each = self._cases * refit_seconds(self.question.problem)
        return count_sets(self.question, rows) * each <= seconds

    def _search_quickly(self, rows: int) -> None:
        self._quick_searches -= 1
        refits = self._refits_within(rows, self.budget.pick(0.03, 0.1, 1))
        quick = self.budget.aside("quick")
        found = grounds_for(self.question, Watched({}), rows, None, quick, exhaustive=refits)
        self.proofs[rows] = self._checked(found, rows)

    def _affords_refits(self, rows: int) -> bool:
        return self._refits_within(rows, self.budget.pick(0.3, 2, 30))

    def _search_in_full(self, rows: int, name: str) -> None:
        own, budget = Watched({name: self.metrics[name]}), self.budget.aside(self.budget.effort)
        refits = self._affords_refits(rows)
        found = grounds_for(self.question, own, rows, None, budget, exhaustive=refits)
        self._in_full.add(rows)
        if (proof := self._checked(found, rows)).grounds or rows not in self.proofs:
            self.proofs[rows] = proof

    def most_proved(self, name: str, guess: float) -> int:
        """The most rows at which the metric is proved better than `guess`, as the clean fit is."""
        clean = self.metrics[name].clean

        def rooms(counts: Sequence[int]) -> dict[int, float | None]:
            """The share of the way from `guess` to the clean figure that each floor keeps."""
            floors = {rows: self.floor(rows, name) for rows in counts}
            return {0: 1.0} | {
                rows: None if floor is None else (floor - guess) / (clean - guess) - _TIE
                for rows, floor in floors.items()
            }

        def most() -> int:
            return max(rows for rows, room in rooms([*self.proofs]).items() if (room or 0) > 0)

        self._quick_searches = max(self._quick_searches, 2)
        while self._quick_searches > 0 and not self.budget.expired():
            if (rows := self._next_count(most(), rooms([*self.proofs]))) is None:
                break
            self._search_quickly(rows)
        # A search that finds no grounds has tried the dearest ways too.
        work = self.budget.pick(2, 5, 8) - 2 * (not self.proofs[self.rows].grounds)
        self._in_full = {self.rows}
        while not self.budget.expired():
            low, known = most(), rooms([*self._in_full])
            if (rows := self._next_count(low, known, _FULL_SEARCH_GAINS)) is None:
                break
            if self._affords_refits(low + 1):
                rows = low + 1
            elif work <= 0 or self.budget.effort == "quick":
                break
            self._search_in_full(rows, name)
            work -= 1 if self.proofs[rows].grounds else 2
        return most()

    def _next_count(
        self, low: int, rooms: Mapping[int, float | None], leap: float = math.inf
    ) -> int | None:
        """Above `low`, where the floors so far point, or else halfway. None once it is near."""
        high = min((rows for rows in rooms if rows > low), default=low)
        high, step = min(high, self.question.most_provable), max(1, int(_WITHIN * low))
        if high - low <= step:
            return None
        aim = min(math.sqrt(max(low, 1) * high), leap * low)
        known = [(rows, room) for rows, room in rooms.items() if room is not None]
        if len(nearest := sorted(known, key=lambda each: abs(each[1]))[:2]) == 2:
            (first, room), (second, other) = nearest
            crossing = first + room * (second - first) / ((room - other) or math.inf)
            is_bracketed = rooms.get(high) is not None
            if room != other and low - step < crossing < high + step:
                aim = crossing if is_bracketed else min(crossing, max(aim, (low + high) / 2))
        return max(min(int(aim), high - step), low + step)

    def at(self, counts: Sequence[int]) -> dict[int, Proof]:
        """With every metric's floor. A count has a proof if a larger one has."""
        for rows in reversed(counts[:-1]):
            self.proofs.setdefault(rows, Proof())
            with self.budget.dispensable():
                self._complete(rows)
            floors = {name: self.floor(rows, name) for name in self.metrics}
            self.proofs[rows].floors = floors
        return {rows: self.proofs[rows] for rows in counts}

    def _complete(self, rows: int) -> None:
        larger = [count for count, proof in self.proofs.items() if count > rows and proof.grounds]
        if self.proofs[rows].grounds or not larger or self.budget.expired():
            return
        above = self.proofs[nearest := min(larger)]
        # Hints for many more rows leave the limits loose.
        if 2 * rows <= nearest and self._quick_searches > 2 and not above.is_exact:
            self._search_quickly(rows)
        if not self.proofs[rows].grounds:
            self.proofs[rows] = self._checked(Proposed(above.grounds), rows)


def witnesses_along(
    question: Question, metrics: Sequence[Metric], counts: Sequence[int], budget: Budget
) -> list[Refit]:
    """At each count, the worst refit that is found for as many of the `metrics` as work allows."""
    if not counts or budget.expired():
        return []
    attacks = attacks_on(question, counts[-1], budget)
    refits, settled = list[Refit](), list[Attempt]()
    attacks.refits /= len(counts)
    most = min(attacks.refits, _STORED_COEFFICIENTS / (question.fit.theta.size * len(counts)))
    if not question.problem.loss.convex:
        # Each of these refits is a search from many starts.
        most = min(most, budget.pick(1, 2, 8))
    criteria = [*map(NoWorseThan, metrics[: max(1, int(most))])]
    for attacks.rows in counts:
        if budget.expired():
            break
        attacks.attack(criteria)
        attacks.polish(criteria)
        worst = [*map(attacks.worst_for, criteria)]
        refits += attacks.settled([one for one in worst if all(one is not old for old in settled)])
        # The next count's attacks also grow from these.
        attacks.attempts, settled = [attacks.attempts[0], *worst], worst
    return refits
