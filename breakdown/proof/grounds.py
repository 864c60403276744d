"""The registry of arguments, and the one way from a certificate's grounds to limits."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.arguments import (
    Argument,
    ByBalls,
    ByBoxes,
    ByCover,
    ByHat,
    ByMixes,
    ByPairGaps,
    ByPlane,
    ByRefits,
    ByRegion,
    ByRegret,
    BySides,
    BySoftmaxRegion,
    BySorting,
    Hints,
)
from breakdown.proof.as_trained import as_trained
from breakdown.proof.limits import Limits, Loosest, Probes, Rising
from breakdown.proof.question import Question
from breakdown.proof.refits import Refitter
from breakdown.proof.rigour import InvalidProof

ARGUMENTS: dict[str, Argument[Any]] = {
    argument.name: argument
    for argument in (
        ByCover(),
        ByRegion(),
        ByBoxes(),
        ByPlane(),
        ByBalls(),
        BySoftmaxRegion(),
        ByPairGaps(),
        BySides(),
        ByHat(),
        BySorting(),
        ByRegret(),
        ByMixes(),
        ByRefits(),
    )
}
"""The most general first, since its obstacle is the one that a user is told."""

_POOLED = ("aimed", "turns", "tallies")


@dataclass(frozen=True)
class Grounds:
    """One entry of a certificate: an argument's name, and the hints that lead its checker."""

    method: str
    hints: Hints = field(default_factory=dict)
    candidate: int = 0
    """Where training tunes its penalty: which of `candidates` these are about."""
    rows: int | None = None
    """The bad rows that the hints are for, if those are more than are asked about."""


def candidates(question: Question, refit: Refitter | None = None) -> Iterator[Question]:
    """One for each penalty that training may choose. Every limit must hold for them all.

    The clean choice comes first, then the weakest penalty, which is the likeliest to fail. Without
    `refit` they keep the clean choice's fit, which is enough to find their obstacles.
    """
    steps, problem = question.steps, question.problem
    if steps is None or not steps.penalties:
        yield question
        return
    yield (own := replace(question, steps=replace(steps, penalties=())))
    for strength, ratio in sorted({*steps.penalties}):
        if not np.allclose([strength, ratio], [problem.regularization, problem.l1_ratio], 1e-12, 0):
            other = problem.changed(regularization=strength, l1_ratio=ratio)
            fit = question.fit if refit is None else refit(other)
            yield replace(own, problem=other, fit=fit, chosen=own)


def _space_obstacle(question: Question, candidate: Question) -> str | None:
    """The space was built for the clean choice, and may leave out what another one needs."""
    space, own, other = question.space, question.problem, candidate.problem
    turned = other.lasso and (space.rotation is not None or space.lift is not None)
    narrowed = space.collinearity is not None and other.regularization
    if turned or narrowed or own.free_intercept > other.free_intercept:
        return "The search's penalties are of such different kinds that no proof covers them all."
    return None


def obstacle(question: Question, of_guarantee: bool = False) -> str | None:
    """Why nothing short of refitting every set of bad rows can prove anything, with the cure."""
    for candidate in candidates(question):
        reasons = [
            _space_obstacle(question, candidate) or argument.obstacle(candidate)
            for argument in ARGUMENTS.values()
            if argument.takes(candidate)
            and not (argument.exhaustive or argument.counts_only)
            and not (of_guarantee and argument.criterion_only)
        ]
        if all(reasons):
            return reasons[0]
    return None


def checked_limits(
    question: Question,
    rows: int,
    grounds: Sequence[Grounds],
    refit: Refitter,
    exhausted: Mapping[int, Limits] | None = None,
) -> Limits:
    """They hold after any number of bad rows up to `rows`, or of groups. Raises `InvalidProof`.

    `exhausted` has the limits of any candidates whose every set of bad rows is refitted already.
    """
    if rows > question.provable_units:
        return Limits()
    each: list[Limits] = []
    held = question.suspects.most_rows
    for place, candidate in enumerate(candidates(question, refit)):
        own = [one for one in grounds if one.candidate == place]
        if not own or _space_obstacle(question, candidate):
            return Limits()
        if exhausted and place in exhausted:
            found = [exhausted[place]]
        else:
            found = [_checked(candidate, held(max(rows, one.rows or 0)), one, refit) for one in own]
        counts = [as_trained(candidate, held(rows), one) for one in found if one.counts_only]
        found = [one for one in found if not one.counts_only] or [Limits()]
        limits = as_trained(candidate, held(rows), Tightest(found) if found[1:] else found[0])
        each.append(_WithCounts(limits, counts) if counts else limits)
    return each[0] if len(each) == 1 else Loosest(each)


def _checked(question: Question, rows: int, grounds: Grounds, refit: Refitter) -> Limits:
    if grounds.method not in ARGUMENTS:
        raise InvalidProof(f"There is no argument called {grounds.method!r}.")
    return ARGUMENTS[grounds.method].check(question, rows, grounds.hints, refit)


def pooled(grounds: Iterable[Grounds]) -> list[Grounds]:
    """Regions over the same box become one, with all their multipliers."""
    kept: dict[str, Grounds] = {}
    for each in grounds:
        box = {name: hint for name, hint in each.hints.items() if name not in _POOLED}
        key = json.dumps([each.method, each.candidate, box])
        if earlier := kept.get(key):
            more = {n: earlier.hints[n] + each.hints[n] for n in _POOLED if n in each.hints}
            each = replace(each, hints=box | more)
        kept[key] = each
    return [*kept.values()]


class Tightest(Limits):
    """Each question gets the best answer of several proofs."""

    def __init__(self, proofs: Sequence[Limits]) -> None:
        self._proofs = proofs

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return np.max([proof.least(probes, wanted) for proof in self._proofs], axis=0)

    def stays_positive(self, probe: Probes) -> bool:
        return any(proof.stays_positive(probe) for proof in self._proofs)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        joint = (proof.most_lost(probes, weights, wanted) for proof in self._proofs)
        return min(super().most_lost(probes, weights), *joint)

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        joint = (proof.least_of(sets, figure) for proof in self._proofs)
        return max(super().least_of(sets, figure), *joint)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return float(reduce(np.minimum, (proof.pair_turns(wanted) for proof in self._proofs)).max())

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        lows, highs = zip(*(proof.standard_errors(probe) for proof in self._proofs), strict=True)
        return max(lows), min(highs)

    def degrees_of_freedom(self) -> tuple[float, float]:
        lows, highs = zip(*(proof.degrees_of_freedom() for proof in self._proofs), strict=True)
        return max(lows), min(highs)

    def least_with_error(self, probe: Floats, times: float) -> float:
        return max(proof.least_with_error(probe, times) for proof in self._proofs)

    def parts(self) -> Iterator[Limits]:
        """Those of a proof that has parts, each within the other proofs too."""
        for proof in self._proofs:
            if next(proof.parts()) is not proof:
                others = [each for each in self._proofs if each is not proof]
                return (Tightest([part, *others]) for part in proof.parts())
        return super().parts()

    @property
    def broken_floor(self) -> float | None:
        floors = (proof.broken_floor for proof in self._proofs)
        return max((floor for floor in floors if floor is not None), default=None)


class _WithCounts(Tightest):
    """Some limits, beside proofs that bound nothing but `most_lost`."""

    def __init__(self, limits: Limits, counts: Sequence[Limits]) -> None:
        super().__init__([limits])
        self._limits, self._counts = limits, counts

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        lost = min(proof.most_lost(probes, weights, wanted) for proof in self._counts)
        return lost if lost < wanted else min(lost, self._limits.most_lost(probes, weights, wanted))

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        return self._limits.least_of(sets, figure)

    def unmoved(self, scores: Probes) -> tuple[Limits, Floats]:
        return self._limits.unmoved(scores)
