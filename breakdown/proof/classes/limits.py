"""What a proof knows about every minimiser of several classes after m bad rows."""

from collections.abc import Sequence

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.classes import pair_normals
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.rigour import ROUNDING


class ClassLimits:
    """This class knows nothing; each kind of proof overrides what it can bound."""

    def __init__(self, question: ClassQuestion) -> None:
        self.question, self.theta = question, question.fit.theta

    def least(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        """For each z, a lower bound on z·(θ[plus] − θ[minus]), or on z·θ[plus]."""
        return np.full(len(vectors), -np.inf)

    def reaches(self) -> Floats:
        """For each pair j < k, the farthest that βⱼ − βₖ is from the fit's."""
        return np.full(len(pair_normals(self.theta)), np.inf)

    def leads(self, vectors: Floats, classes: Ints) -> Floats:
        """For each row, a lower bound on its class's score less the best of the others."""
        leads = np.full(len(vectors), np.inf)
        for rival in range(len(self.theta)):
            rows = np.flatnonzero(classes != rival)
            found = self.least(vectors[rows], classes[rows], np.full(len(rows), rival))
            leads[rows] = np.minimum(leads[rows], found)
        return leads

    def most_lost(self, vectors: Floats, classes: Ints, stakes: Floats) -> float:
        """An upper bound on the total stake of the rows that one model may give another class."""
        return float(stakes[~(self.leads(vectors, classes) > 0)].sum())

    def alongs(self) -> Floats:
        """For each pair, a lower bound on the part of βⱼ − βₖ along the fit's."""
        normals = pair_normals(self.theta[:, 1:])
        units = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
        return self.least(np.pad(units, ((0, 0), (1, 0))), *np.triu_indices(len(self.theta), 1))

    def turns(self) -> Floats:
        """For each pair, an upper bound on its turn in degrees."""
        lengths = np.linalg.norm(pair_normals(self.theta[:, 1:]), axis=1)
        along, reach = self.alongs(), self.reaches()
        with np.errstate(divide="ignore", invalid="ignore"):
            in_ball = np.where(reach < lengths, np.arcsin(reach / lengths), np.pi)
        past_floor = np.where(along > 0, np.arctan2(reach, along), np.pi)
        return np.minimum(np.degrees(np.minimum(in_ball, past_floor)) * (1 + ROUNDING), 180)


class Tightest(ClassLimits):
    """Each question gets the best answer of several proofs."""

    def __init__(self, question: ClassQuestion, proofs: Sequence[ClassLimits]) -> None:
        super().__init__(question)
        self._proofs = [*proofs] or [ClassLimits(question)]

    def least(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        return np.max([proof.least(vectors, plus, minus) for proof in self._proofs], axis=0)

    def leads(self, vectors: Floats, classes: Ints) -> Floats:
        return np.max([proof.leads(vectors, classes) for proof in self._proofs], axis=0)

    def most_lost(self, vectors: Floats, classes: Ints, stakes: Floats) -> float:
        return min(proof.most_lost(vectors, classes, stakes) for proof in self._proofs)

    def alongs(self) -> Floats:
        return np.max([proof.alongs() for proof in self._proofs], axis=0)

    def turns(self) -> Floats:
        return np.min([proof.turns() for proof in self._proofs], axis=0)
