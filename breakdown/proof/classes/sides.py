"""Limits for one against the rest, as sums of each class's own."""

from collections.abc import Sequence

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.classes.limits import ClassLimits
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.rigour import ROUNDING


def probes_of(vectors: Floats) -> Probes:
    """The question's space holds every minimiser, so no part of a probe outside it counts."""
    return Probes(vectors, np.zeros(len(vectors)))


class SideLimits(ClassLimits):
    def __init__(self, question: ClassQuestion, sides: Sequence[Limits]) -> None:
        super().__init__(question)
        self.sides = sides

    def least(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        lows = np.empty(len(vectors))
        for place in np.unique(plus).tolist():
            lows[plus == place] = self.sides[place].least(probes_of(vectors[plus == place]))
        return lows if minus is None else lows + self.least(-vectors, minus)

    def leads(self, vectors: Floats, classes: Ints) -> Floats:
        rivals = np.full(len(vectors), np.inf)
        for place, side in enumerate(self.sides):
            if len(rows := np.flatnonzero(classes != place)):
                rivals[rows] = np.minimum(rivals[rows], side.least(probes_of(-vectors[rows])))
        return self.least(vectors, classes) + rivals

    def reaches(self) -> Floats:
        each = np.array([*map(_reach, self.sides, self.theta)])
        j, k = np.triu_indices(len(each), 1)
        return (each[j] + each[k]) * (1 + ROUNDING)


def _reach(limits: Limits, theta: Floats) -> float:
    """How far one class's β can move: within its coefficients' box, and within its cone."""
    length = float(np.linalg.norm(theta[1:]))
    axes = np.vstack([np.append(0, theta[1:] / (length or 1)), np.eye(len(theta))[1:]])
    lows, highs = limits.least(probes_of(axes)), -limits.least(probes_of(-axes))
    moves = np.maximum(axes @ theta - lows, highs - axes @ theta)
    in_box, turn = float(np.linalg.norm(moves[1:])), limits.widest_turn()
    if not (length and turn < 90):
        return in_box
    return min(in_box, float(np.hypot(moves[0], highs[0] * np.tan(np.radians(turn)))))
