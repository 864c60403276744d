"""The evidence for limits on every minimiser, whichever argument gave it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.balls.limits import checked_balls
from breakdown.proof.cells.cover import checked_cover
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.refits import Refitter, checked_refits
from breakdown.proof.region.certificate import RegionCertificate
from breakdown.proof.region.region import checked_region
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.sparse.question import SparseQuestion
from breakdown.proof.stopping import where_solvers_stop

_POOLED = ("aimed", "turns", "tallies")


@dataclass(frozen=True)
class Grounds:
    method: Literal["region", "cover", "refits", "balls"]
    hints: dict[str, Any] = field(default_factory=dict)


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


def checked_limits(
    question: Question, rows: int, grounds: Sequence[Grounds], refit: Refitter
) -> Limits:
    """They hold after any number of bad rows up to `rows`. Raises `InvalidProof`."""
    try:
        found = [_checked(question, rows, each, refit) for each in grounds]
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidProof(f"The hints are malformed: {error}") from error
    return where_solvers_stop(question, rows, found[0] if len(found) == 1 else Tightest(found))


def _checked(question: Question, rows: int, grounds: Grounds, refit: Refitter) -> Limits:
    if grounds.method == "refits":
        return checked_refits(question, rows, refit)
    if grounds.method == "balls":
        if question.problem.copies is not None:
            raise InvalidProof("That argument needs each copy as a row.")
        return checked_balls(question, rows, **grounds.hints)
    if isinstance(question, SparseQuestion):
        raise InvalidProof("That argument needs dense rows.")
    if grounds.method == "cover":
        return checked_cover(question, rows, grounds.hints)
    return checked_region(question, rows, RegionCertificate.from_json(grounds.hints))


class Tightest(Limits):
    """Each question gets the best answer of several proofs."""

    def __init__(self, proofs: Sequence[Limits]) -> None:
        self._proofs = [*proofs] or [Limits()]

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return np.max([proof.least(probes, wanted) for proof in self._proofs], axis=0)

    def most_lost(self, probes: Probes, stakes: Floats, wanted: float = 0.0) -> float:
        joint = (proof.most_lost(probes, stakes, wanted) for proof in self._proofs)
        return min(super().most_lost(probes, stakes), *joint)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return min(proof.widest_turn(wanted) for proof in self._proofs)
