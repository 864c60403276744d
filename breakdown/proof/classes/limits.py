"""What a proof knows about every minimiser of several classes after m bad rows."""

from collections.abc import Sequence

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.classes import pair_normals
from breakdown.proof.classes.question import ClassProbes, ClassQuestion, Leads
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.rigour import ROUNDING


class ClassLimits(Limits):
    """It answers `Limits` from bounds on pairs of classes, which each proof overrides."""

    def __init__(self, question: ClassQuestion) -> None:
        self.question, self.theta = question, question.fit.theta

    def between(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        """For each z, a lower bound on z·(θ[plus] − θ[minus]), or on z·θ[plus]."""
        return np.full(len(vectors), -np.inf)

    def reaches(self) -> Floats:
        """For each pair j < k, the farthest that βⱼ − βₖ is from the fit's."""
        return np.full(len(pair_normals(self.theta)), np.inf)

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        assert isinstance(probes, ClassProbes)
        if isinstance(probes, Leads):
            return self.leads(probes.vectors, probes.plus)
        if probes.minus is not None:
            return self.between(probes.vectors, probes.plus, probes.minus)
        # A proof limits its work on each call, and every class's coefficients deserve as much.
        lows = np.empty(len(probes))
        for own in (probes.plus == place for place in np.unique(probes.plus)):
            lows[own] = self.between(probes.vectors[own], probes.plus[own])
        return lows

    def leads(self, vectors: Floats, classes: Ints) -> Floats:
        """For each row, a lower bound on its class's score less the best of the others."""
        leads = np.full(len(vectors), np.inf)
        for rival in range(len(self.theta)):
            rows = np.flatnonzero(classes != rival)
            found = self.between(vectors[rows], classes[rows], np.full(len(rows), rival))
            leads[rows] = np.minimum(leads[rows], found)
        return leads

    def pair_turns(self, wanted: float = 0.0) -> Floats:
        lengths = np.linalg.norm(pair_normals(self.theta[:, 1:]), axis=1)
        along, reach = self.least(self.question.directions), self.reaches()
        with np.errstate(divide="ignore", invalid="ignore"):
            in_ball = np.where(reach < lengths, np.arcsin(reach / lengths), np.pi)
        past_floor = np.where(along > 0, np.arctan2(reach, along), np.pi)
        return np.minimum(np.degrees(np.minimum(in_ball, past_floor)) * (1 + ROUNDING), 180)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return float(self.pair_turns().max())


def _probes_of(vectors: Floats) -> Probes:
    return Probes(vectors, np.zeros(len(vectors)))


class SideLimits(ClassLimits):
    """For one against the rest: sums of each class's own limits."""

    def __init__(self, question: ClassQuestion, sides: Sequence[Limits]) -> None:
        super().__init__(question)
        self.sides = sides

    def between(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        lows = np.empty(len(vectors))
        for place in np.unique(plus).tolist():
            lows[plus == place] = self.sides[place].least(_probes_of(vectors[plus == place]))
        return lows if minus is None else lows + self.between(-vectors, minus)

    def leads(self, vectors: Floats, classes: Ints) -> Floats:
        rivals = np.full(len(vectors), np.inf)
        for place, side in enumerate(self.sides):
            if len(rows := np.flatnonzero(classes != place)):
                rivals[rows] = np.minimum(rivals[rows], side.least(_probes_of(-vectors[rows])))
        return self.between(vectors, classes) + rivals

    def reaches(self) -> Floats:
        each = np.array([*map(_reach, self.sides, self.theta)])
        j, k = np.triu_indices(len(each), 1)
        return (each[j] + each[k]) * (1 + ROUNDING)


def _reach(limits: Limits, theta: Floats) -> float:
    """How far one class's β can move: within its coefficients' box, and within its cone."""
    length = float(np.linalg.norm(theta[1:]))
    axes = np.vstack([np.append(0, theta[1:] / (length or 1)), np.eye(len(theta))[1:]])
    lows, highs = limits.least(_probes_of(axes)), -limits.least(_probes_of(-axes))
    moves = np.maximum(axes @ theta - lows, highs - axes @ theta)
    in_box, turn = float(np.linalg.norm(moves[1:])), limits.widest_turn()
    if not (length and turn < 90):
        return in_box
    return min(in_box, float(np.hypot(moves[0], highs[0] * np.tan(np.radians(turn)))))
