"""The registry of arguments, and the one way from a certificate's grounds to limits."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.arguments import (
    Argument,
    ByBalls,
    ByBoxes,
    ByCover,
    ByPairGaps,
    ByPlane,
    ByRefits,
    ByRegion,
    BySides,
    BySoftmaxRegion,
    Hints,
)
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.refits import Refitter
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.stopping import where_solvers_stop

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


def obstacle(question: Question, of_guarantee: bool = False) -> str | None:
    """Why nothing short of refitting every set of bad rows can prove anything, with the cure."""
    reasons = [
        argument.obstacle(question)
        for argument in ARGUMENTS.values()
        if argument.takes(question)
        and not (argument.exhaustive or (of_guarantee and argument.criterion_only))
    ]
    return reasons[0] if all(reasons) else None


def checked_limits(
    question: Question, rows: int, grounds: Sequence[Grounds], refit: Refitter
) -> Limits:
    """They hold after any number of bad rows up to `rows`. Raises `InvalidProof`."""
    found = []
    for each in grounds:
        if each.method not in ARGUMENTS:
            raise InvalidProof(f"There is no argument called {each.method!r}.")
        found.append(ARGUMENTS[each.method].check(question, rows, each.hints, refit))
    return where_solvers_stop(question, rows, found[0] if len(found) == 1 else Tightest(found))


def pooled(grounds: Iterable[Grounds]) -> list[Grounds]:
    """Regions over the same box become one, with all their multipliers."""
    kept: dict[str, Grounds] = {}
    for each in grounds:
        box = {name: hint for name, hint in each.hints.items() if name not in _POOLED}
        key = json.dumps([each.method, box])
        if earlier := kept.get(key):
            more = {n: earlier.hints[n] + each.hints[n] for n in _POOLED if n in each.hints}
            each = Grounds(each.method, box | more)
        kept[key] = each
    return [*kept.values()]


class Tightest(Limits):
    """Each question gets the best answer of several proofs."""

    def __init__(self, proofs: Sequence[Limits]) -> None:
        self._proofs = [*proofs] or [Limits()]

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return np.max([proof.least(probes, wanted) for proof in self._proofs], axis=0)

    def stays_positive(self, probe: Probes) -> bool:
        return any(proof.stays_positive(probe) for proof in self._proofs)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        joint = (proof.most_lost(probes, weights, wanted) for proof in self._proofs)
        return min(super().most_lost(probes, weights), *joint)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return float(reduce(np.minimum, (proof.pair_turns(wanted) for proof in self._proofs)).max())

    @property
    def broken_floor(self) -> float | None:
        floors = (proof.broken_floor for proof in self._proofs)
        return max((floor for floor in floors if floor is not None), default=None)
