"""A proof by exhaustion: an enclosed refit for every way to flip or drop up to m rows."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, combinations_with_replacement

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.classes import ClassFit, ClassProblem
from breakdown.proof.changes import Edit
from breakdown.proof.classes.corruption import NONE, ClassCorruption
from breakdown.proof.classes.criteria import Kept, Turn
from breakdown.proof.classes.enclosure import class_doubt
from breakdown.proof.classes.limits import ClassLimits
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.classes.sides import probes_of
from breakdown.proof.limits import Doubt
from breakdown.proof.refits import MOST_SETS
from breakdown.proof.rigour import ROUNDING, InvalidProof

Refitter = Callable[[ClassProblem], ClassFit]
"""Not trusted: a poor refit only has a larger doubt."""


def count_sets(question: ClassQuestion, m: int) -> float:
    """Infinite if bad rows can be new points or empty a class, or if there are too many."""
    kind, problem, count = question.contamination, question.problem, 0
    if kind.effect is None or kind.effect.adds_point or m >= question.most_provable:
        return math.inf
    labels = problem.n_classes - 1 if kind.edit is Edit.FLIP else 1
    for size in range(m + 1):
        sets = math.comb(problem.n_distinct, size) * labels**size
        if problem.copies is not None:
            # A row with copies may be chosen again.
            sets = math.comb(problem.n_distinct * labels + size - 1, size)
        if (count := count + sets) > MOST_SETS:
            return math.inf
    return count


def _every_set(question: ClassQuestion, m: int) -> Iterator[ClassCorruption]:
    problem, flips = question.problem, question.contamination.edit is Edit.FLIP
    changes = [
        (row, label)
        for row, own in enumerate(problem.labels.tolist())
        for label in (range(problem.n_classes) if flips else [NONE])
        if label != own
    ]
    choose = combinations if problem.copies is None else combinations_with_replacement
    for size in range(m + 1):
        for chosen in choose(changes, size):
            rows, labels = np.array(chosen, int).reshape(-1, 2).T
            corruption = ClassCorruption.on(question).adding(rows, labels)
            if corruption.free(problem.row_copies).min() >= 0:
                yield corruption


class EveryRefit(ClassLimits):
    def __init__(self, question: ClassQuestion, m: int, refit: Refitter) -> None:
        super().__init__(question)
        if count_sets(question, m) == math.inf:
            raise InvalidProof("There are too many sets of bad rows to refit them all.")
        self.refits: list[tuple[ClassCorruption, Floats, Doubt]] = []
        for corruption in _every_set(question, m):
            fit = refit(problem := corruption.applied(question))
            if (doubt := class_doubt(problem, fit)) is None:
                raise InvalidProof("A refit may be far from the minimiser, if there is one.")
            rounding = ROUNDING * float(np.abs(fit.theta).max())
            doubt = Doubt(doubt.intercept + rounding, doubt.beta + rounding)
            self.refits.append((corruption, fit.theta, doubt))

    def least(self, vectors: Floats, plus: Ints, minus: Ints | None = None) -> Floats:
        lows, probes = np.full(len(vectors), np.inf), probes_of(vectors)
        for _, theta, doubt in self.refits:
            weights = theta[plus] - (0 if minus is None else theta[minus])
            blur = doubt.of(probes) * (1 if minus is None else 2)
            lows = np.minimum(lows, np.einsum("ij,ij->i", vectors, weights) - blur)
        return lows

    def _each_lead(self, vectors: Floats, classes: Ints) -> Iterator[Floats]:
        rows, probes = Kept(vectors, classes, np.empty(0)), probes_of(vectors)
        return (rows.leads(theta) - 2 * doubt.of(probes) for _, theta, doubt in self.refits)

    def leads(self, vectors: Floats, classes: Ints) -> Floats:
        lows = np.full(len(vectors), np.inf)
        for leads in self._each_lead(vectors, classes):
            lows = np.minimum(lows, leads)
        return lows

    def most_lost(self, vectors: Floats, classes: Ints, stakes: Floats) -> float:
        return max(float(stakes @ ~(leads > 0)) for leads in self._each_lead(vectors, classes))

    def turns(self) -> Floats:
        turn = Turn(self.theta)
        each = [turn.turns(theta, doubt)[1] for _, theta, doubt in self.refits]
        return np.minimum(np.max(each, axis=0) + 1e-9, 180)
