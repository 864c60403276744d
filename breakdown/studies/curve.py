"""A guarantee at fewer bad rows than are asked about: which counts, their proofs and witnesses.

The whole curve may cost about what its last count does. So it asks only about the metrics, most of
its searches are quick ones, and the hints for one count are checked again at fewer.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from breakdown.attack.harm import Attempt, attacks_on
from breakdown.budget import Budget
from breakdown.findings.coefficients import Coefficient, Ranges, ranges_within
from breakdown.findings.guarantee import Watched, proved_limit
from breakdown.findings.refits import Refit
from breakdown.proof.criteria.metrics import Metric
from breakdown.proof.grounds import ARGUMENTS, Grounds, candidates
from breakdown.proof.limits import Limits
from breakdown.proof.question import Criterion, Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.drift import changed_parts
from breakdown.prover.drivers import SEARCHES, Proposed
from breakdown.prover.searches import exhaustion_seconds
from breakdown.studies.guarantee import grounds_for

_WITHIN = 0.04
"""How near the search comes to the most rows that have a proof."""
_FULL_SEARCH_GAINS = 1.3
"""About how many more rows a search at the job's effort proves than a quick one."""
_SEARCHING = 0.2
"""About the share of a quick job that its search for a proof takes."""
_CHECK, _SLOW_CHECK = 0.3, 1.5
"""Their work, beside a quick search's."""
_NEAR = 1.2
"""Hints for up to this many times the rows prove nearly as much as a count's own."""
_STORED_COEFFICIENTS = 300_000
_TIE = 1e-7


@dataclass
class Proof:
    """Grounds for one count, with the limits that the checker found from them."""

    grounds: list[Grounds] = field(default_factory=list)
    limits: Limits = field(default_factory=Limits)
    floors: dict[str, float | None] = field(default_factory=dict)
    """Of every metric, once the count is on the curve."""
    rough: dict[str, float | None] = field(default_factory=dict)
    """Floors that the checker worked on only until it knew whether they beat guessing."""

    @property
    def bounds_a_metric(self) -> bool:
        return any(each is not None for each in (self.rough | self.floors).values())

    @property
    def is_slow_to_check(self) -> bool:
        return any(SEARCHES[each.method].slow_to_check for each in self.grounds)

    @property
    def rests_on_a_count(self) -> bool:
        """The other arguments have failed, so it says little of what they do at fewer rows."""
        return any(ARGUMENTS[each.method].counts_only for each in self.grounds)

    @property
    def is_exact(self) -> bool:
        return any(ARGUMENTS[each.method].exhaustive for each in self.grounds)


class CurveProofs:
    """The proofs at each count that has been tried.

    `last` is that for the asked `rows`, and none is sought for more than `most` of them.
    """

    def __init__(
        self,
        question: Question,
        watched: Watched,
        rows: int,
        most: int,
        last: Proof,
        budget: Budget,
    ) -> None:
        self.question, self.metrics, self.budget = question, watched.metrics, budget
        self.rows, self.proofs = rows, {rows: last}
        self._too_many = min(most + 1, question.most_provable)
        self._cases = sum(1 for _ in candidates(question))
        # A search is one for each penalty that training may choose, and steps make each slower.
        slowness = self._cases * (2 if changed_parts(question) else 1)
        self._search_work = slowness / (1 + _SEARCHING * (slowness - 1))
        self._work = budget.pick(0.9, 2, 4) / _SEARCHING
        """What is left for quick searches and checks, where a plain search is 1."""
        self._sought: dict[str, Metric] = {}
        self._reach = 0
        """The most rows with a useful proof."""
        self._in_full = {rows}
        """The counts that were searched at the job's effort, for all the `_sought` metrics."""

    def most_proved(self, name: str, guess: float) -> int:
        """The most rows at which the metric is proved better than `guess`, as the clean fit is."""
        clean, self._sought[name] = self.metrics[name].clean, self.metrics[name]

        def rooms(counts: Iterable[int]) -> dict[int, float | None]:
            """The share of the way from `guess` to the clean figure that each floor keeps."""
            floors = {rows: self._rough(self.proofs[rows], name, guess) for rows in counts}
            shares = {
                rows: None if floor is None else (floor - guess) / (clean - guess) - _TIE
                for rows, floor in floors.items()
            }
            return {0: 1.0} | {
                rows: None if (room or 0) < 0 and self.proofs[rows].rests_on_a_count else room
                for rows, room in shares.items()
            }

        def most() -> int:
            return max(rows for rows, room in rooms(self.proofs).items() if (room or 0) > 0)

        self._work = max(self._work, 2 * self._search_work)
        while self._has_work and not self.budget.expired():
            if (rows := self._next_count(most(), rooms(self.proofs))) is None:
                break
            above = self._above(rows)
            # Where one row is more than the search must come within, it would be missed.
            is_near = _WITHIN * rows >= 1 and (above or math.inf) <= _NEAR * rows
            if above is not None and is_near and not self.proofs[above].rests_on_a_count:
                self.proofs[rows] = self._checked_again(above, rows)
            else:
                self._search_quickly(rows)
            # A slow checker gives up early on a floor that cannot beat guessing.
            self._work -= _SLOW_CHECK * (self.proofs[rows].is_slow_to_check and most() == rows)
        # A search that finds no grounds has tried the dearest ways too, so it counts twice.
        work = self.budget.pick(0, 5, 8) - 2 * (not self.proofs[self.rows].grounds)
        self._in_full = {self.rows, *(m for m, proof in self.proofs.items() if proof.is_exact)}
        while not self.budget.expired():
            low, known = most(), rooms(self._in_full)
            if (rows := self._next_count(low, known, _FULL_SEARCH_GAINS)) is None:
                break
            if self._affords_refits(low + 1):
                rows = low + 1
            elif work <= 0:
                break
            self._search_in_full(rows)
            work -= 1 if self.proofs[rows].grounds else 2
        self._reach = max(self._reach, most())
        return most()

    @property
    def _has_work(self) -> bool:
        return self._work > _SLOW_CHECK * any(one.is_slow_to_check for one in self.proofs.values())

    def _next_count(
        self, low: int, rooms: Mapping[int, float | None], leap: float = math.inf
    ) -> int | None:
        """Above `low`, where the floors so far point, or else halfway. None once it is near."""
        high = min((rows for rows in rooms if rows > low), default=low)
        high, step = min(high, self._too_many), max(1, int(_WITHIN * low))
        if high - low <= step:
            return None
        if not low and high < self.rows and rooms.get(high) is None:
            # Many models have no proof for any count, which one row then shows.
            return 1
        aim = min(math.sqrt(max(low, 1) * high), leap * low)
        known = [(rows, room) for rows, room in rooms.items() if room is not None]
        if len(nearest := sorted(known, key=lambda each: abs(each[1]))[:2]) == 2:
            (first, room), (second, other) = nearest
            crossing = first + room * (second - first) / ((room - other) or math.inf)
            if room != other and crossing > low - step:
                aim = self._aim(crossing, low, high, rooms)
        return max(min(int(aim), high - step), low + step)

    def _aim(
        self, crossing: float, low: int, high: int, rooms: Mapping[int, float | None]
    ) -> float:
        """Short of a count that has no floor at all, the floors fall ever faster."""
        if high in rooms and rooms[high] is None:
            return min(crossing, math.sqrt(max(low, 1) * high) + 0.5)
        return crossing if crossing < high + 1 or high not in rooms else (low + high) / 2

    @property
    def proved_counts(self) -> list[int]:
        """A curve can have these at little further cost."""
        return sorted(rows for rows, proof in self.proofs.items() if proof.bounds_a_metric)

    def at(self, counts: Sequence[int]) -> dict[int, Proof]:
        """With every metric's floor."""
        # The work may not last, and the fewest rows gain most from a proof of their own.
        for rows in counts[:-1]:
            own = self.proofs.setdefault(rows, Proof())
            if own.is_slow_to_check and rows > self._reach and not self._has_work:
                self.proofs[rows] = Proof()
            with self.budget.dispensable():
                self._complete(rows)
            self._floors(self.proofs[rows])
        return {rows: self.proofs[rows] for rows in counts}

    def _above(self, rows: int) -> int | None:
        """The next count whose hints are worth checking. A box can close and yet bound nothing."""
        larger = (m for m, proof in self.proofs.items() if m > rows and proof.bounds_a_metric)
        return min(larger, default=None)

    def _complete(self, rows: int) -> None:
        """From the hints for a larger count, unless this one's own do better."""
        own, nearest = self.proofs[rows], self._above(rows)
        if nearest is None or rows in self._in_full or self.budget.expired():
            return
        above = self.proofs[nearest]
        # The points that prove something useful may overdraw the work by a few checks.
        is_due = rows < self._reach and not above.is_slow_to_check and self._work > -1.5
        if not (self._has_work or is_due or above.is_exact):
            return
        is_far = 2 * rows <= nearest and not (above.is_exact or above.is_slow_to_check)
        is_loose = is_far and self._work > 3 * self._search_work
        if not own.grounds and (is_loose or (above.rests_on_a_count and self._has_work)):
            # Hints for many more rows leave the limits loose.
            self._search_quickly(rows)
            own = self.proofs[rows]
        is_stronger = above.is_exact or (self.budget.effort != "quick" and 4 * rows > nearest)
        if own.grounds and (above.is_slow_to_check or not is_stronger):
            return
        again = self._checked_again(nearest, rows)
        self._work -= _SLOW_CHECK * again.is_slow_to_check
        before, after = self._floors(own), self._floors(again)
        if again.grounds and all(self._no_worse(n, after[n], before[n]) for n in self._sought):
            self.proofs[rows] = again

    def _no_worse(self, name: str, floor: float | None, other: float | None) -> bool:
        """Floors are never better than the clean figure, so the nearer to it is the better."""
        clean = self.metrics[name].clean
        return other is None or (floor is not None and abs(floor - clean) <= abs(other - clean))

    def _rough(self, proof: Proof, name: str, guess: float) -> float | None:
        if name not in (known := proof.rough | proof.floors):
            metric = self.metrics[name]
            wanted = guess + _TIE * (metric.clean - guess)
            known[name] = proof.rough[name] = proved_limit(
                metric, self.question, proof.limits, wanted
            )
        return known[name]

    def _floors(self, proof: Proof) -> dict[str, float | None]:
        proof.floors = proof.floors or {
            name: proved_limit(metric, self.question, proof.limits)
            for name, metric in self.metrics.items()
        }
        return proof.floors

    def _checked_again(self, more: int, rows: int) -> Proof:
        self._work -= _CHECK * self._search_work
        return self._checked(Proposed(self.proofs[more].grounds), rows)

    def _checked(self, proposed: Proposed, rows: int) -> Proof:
        with suppress(InvalidProof):
            return Proof(proposed.grounds, proposed.checked(self.question, rows))
        return Proof()

    def _refits_within(self, rows: int, seconds: float) -> bool:
        most, probes = self.question.suspects.most_rows(rows), self.question.problem.n_rows
        return self._cases * exhaustion_seconds(self.question, most, probes) <= seconds

    def _affords_refits(self, rows: int) -> bool:
        return self._refits_within(rows, self.budget.pick(0.3, 2, 30))

    def _search_quickly(self, rows: int) -> None:
        refits = self._refits_within(rows, self.budget.pick(0.03, 0.1, 1))
        quick = self.budget.aside("quick")
        found = grounds_for(
            self.question, Watched({}), rows, None, quick, (0, 1), refits, self._sought.values()
        )
        self.proofs[rows] = self._checked(found, rows)
        self._work -= self._search_work

    def _search_in_full(self, rows: int) -> None:
        own, budget = Watched(self._sought), self.budget.aside(self.budget.effort)
        refits = self._affords_refits(rows)
        found = grounds_for(self.question, own, rows, None, budget, exhaustive=refits)
        self._in_full.add(rows)
        if (proof := self._checked(found, rows)).grounds or rows not in self.proofs:
            self.proofs[rows] = proof


class CoefficientProof(NamedTuple):
    grounds: list[Grounds]
    ranges: Ranges


def proof_of(
    question: Question, watched: Sequence[Coefficient], rows: int, proposed: Proposed
) -> CoefficientProof:
    """It keeps no grounds that bound none of the coefficients."""
    with suppress(InvalidProof):
        ranges = ranges_within(question, watched, proposed.checked(question, rows))
        if any(each.is_bounded for each in ranges.values()):
            return CoefficientProof(proposed.grounds, ranges)
    return CoefficientProof([], {})


def proofs_along(
    question: Question,
    watched: Sequence[Coefficient],
    counts: Sequence[int],
    known: Mapping[int, CoefficientProof],
    budget: Budget,
) -> dict[int, CoefficientProof]:
    """At each count. By a quick search until one fails, or else by the hints for more rows.

    Those come first if they are exhaustive, since nothing is tighter.
    """
    proofs, searching = dict(known), True
    for rows in (each for each in counts if each not in known):
        above = min((m for m, each in known.items() if m > rows and each.grounds), default=None)
        proofs[rows] = CoefficientProof([], {})
        if budget.expired():
            continue
        with budget.dispensable():
            grounds = [] if above is None else known[above].grounds
            if any(ARGUMENTS[each.method].exhaustive for each in grounds):
                proofs[rows] = proof_of(question, watched, rows, Proposed(grounds))
            if searching and not proofs[rows].grounds and rows < question.most_provable:
                quick = budget.aside("quick")
                found = grounds_for(question, Watched({}), rows, None, quick, exhaustive=False)
                proofs[rows] = proof_of(question, watched, rows, found)
                searching = bool(proofs[rows].grounds)
            if grounds and not proofs[rows].grounds:
                proofs[rows] = proof_of(question, watched, rows, Proposed(grounds))
    return dict(sorted(proofs.items()))


def witnesses_along(
    question: Question, aims: Sequence[Criterion], counts: Sequence[int], budget: Budget
) -> list[Refit]:
    """At each count, the worst refit that is found for as many of the `aims` as work allows."""
    if not (aims and counts) or budget.expired():
        return []
    attacks = attacks_on(question, counts[-1], budget)
    refits, settled = list[Refit](), list[Attempt]()
    # The last count's attacks on the metrics seldom use more than this.
    attacks.refits = min(attacks.refits, budget.pick(120, 400, 3000)) / len(counts)
    most = min(attacks.refits, _STORED_COEFFICIENTS / (question.fit.theta.size * len(counts)))
    if not question.problem.loss.convex:
        # Each of these refits is a search from many starts.
        most = min(most, budget.pick(1, 2, 8))
    criteria = aims[: max(1, int(most))]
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
