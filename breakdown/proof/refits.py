"""A proof by exhaustion: an enclosed refit for every set of up to m flipped or dropped rows."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import Solution, TrainingProblem
from breakdown.model.wald import covariance
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.base import Trained
from breakdown.proof.enclosure import proved_doubt
from breakdown.proof.limits import Doubt, Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of

Refitter = Callable[[TrainingProblem], Solution]
"""Not trusted: a poor refit only has a larger doubt."""

MOST_SETS = 300_000
_VALUES_AT_ONCE = 2_000_000


def count_sets(question: Question, m: int) -> float:
    """Infinite if bad rows can be new points, or if there are too many to try."""
    effect, problem, count = question.contamination.effect, question.problem, 0
    if effect is None or effect.adds_point or question.contamination.edit is None:
        return math.inf
    for size in range(m + 1):
        # A row with copies may be chosen again.
        choices = problem.n_distinct + (0 if problem.copies is None else size - 1)
        if (count := count + math.comb(choices, size)) > MOST_SETS:
            return math.inf
    return count


@dataclass(frozen=True)
class Refits(Limits):
    question: Question
    corruptions: list[Corruption]
    thetas: Floats
    doubts: Floats
    """sets × (intercept, β)"""

    def _lows(self, probes: Probes) -> Iterator[Floats]:
        """Some sets × probes."""
        reaches = np.array([Doubt(1, 0).of(probes), Doubt(0, 1).of(probes)])
        for block in row_blocks(len(self.thetas), _VALUES_AT_ONCE // (len(probes) + 1) + 1):
            values = self.thetas[block] @ probes.vectors.T
            yield values - ROUNDING * np.abs(values) - self.doubts[block] @ reaches

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return np.min([lows.min(axis=0) for lows in self._lows(probes)], axis=0)

    def most_lost(self, probes: Probes, stakes: Floats, wanted: float = 0.0) -> float:
        return max(float((~(lows > 0) @ stakes).max()) for lows in self._lows(probes))

    def widest_turn(self, wanted: float = 0.0) -> float:
        question = self.question
        turns = (
            Angle.turns(question, Trained(question.problem, theta, Doubt(*doubt)))[1]
            for theta, doubt in zip(self.thetas, self.doubts, strict=True)
        )
        return min(max(turns) + 1e-5, 180.0)

    def culprit(self) -> Corruption | None:
        """The first set of bad rows whose refit is broken."""
        question, refits = self.question, zip(self.corruptions, self.thetas, strict=True)
        broken = (rows for rows, theta in refits if question.broken(rows.applied(question), theta))
        return next(broken, None)

    def parts(self) -> Iterator[Limits]:
        for at, corruption in enumerate(self.corruptions):
            yield Refits(self.question, [corruption], self.thetas[at : at + 1], self.doubts[[at]])

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        """A steady curvature changes by at most a factor of e^δ when a margin moves by δ."""
        question, clean = self.question, self.question.problem
        if not clean.loss.steady_curvature or clean.regularization:
            return super().standard_errors(probe)
        errors = np.sqrt(
            [
                probe @ covariance(corruption.applied(question), theta, clean.n_rows) @ probe
                for corruption, theta in zip(self.corruptions, self.thetas, strict=True)
            ]
        )
        moves = self.doubts @ [1, math.sqrt(squared_lengths(clean.features).max())] + 1e-6
        return float((errors * np.exp(-moves)).min()), float((errors * np.exp(moves)).max())


def _every_set(problem: TrainingProblem, m: int) -> Iterator[tuple[int, ...]]:
    """A row comes as often as it has copies in the set."""
    rows, copies = range(problem.n_distinct), problem.copies
    for size in range(m + 1):
        if copies is None:
            yield from itertools.combinations(rows, size)
            continue
        for chosen in itertools.combinations_with_replacement(rows, size):
            if all(chosen.count(row) <= copies[row] for row in {*chosen}):
                yield chosen


def checked_refits(question: Question, m: int, refit: Refitter) -> Refits:
    effect_of(question)
    edit = question.contamination.edit
    if edit is None or count_sets(question, m) == math.inf:
        raise InvalidProof("There are too many sets of bad rows to refit them all.")
    corruptions, thetas, doubts = [], [], []
    for chosen in _every_set(question.problem, m):
        corruptions.append(Corruption.on(question).adding(np.array(chosen, int), edit))
        problem = corruptions[-1].applied(question)
        found = refit(problem)
        doubt = proved_doubt(problem, found, corruptions[-1].residual(question))
        if doubt is None:
            raise InvalidProof("A refit may be far from the minimiser, if there is one.")
        thetas.append(found.theta)
        doubts.append((doubt.intercept, doubt.beta))
    return Refits(question, corruptions, np.array(thetas), np.array(doubts))
