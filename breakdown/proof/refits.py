"""A proof by exhaustion: an enclosed refit for every set of up to m flipped or dropped rows."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.model.classes import ClassProblem
from breakdown.model.hessian import covariance
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Edit
from breakdown.proof.classes.enclosure import class_doubt
from breakdown.proof.corruption import Corruption
from breakdown.proof.enclosure import proved_doubt
from breakdown.proof.limits import Doubt, Limits, Probes
from breakdown.proof.question import Question, Trained
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of, require_every_class
from breakdown.proof.steps.drift import changed_parts
from breakdown.proof.steps.retraining import Retrained, Retraining

Refitter = Callable[[Any], Solution]
"""Not trusted: a poor refit only has a larger doubt."""

MOST_SETS = 300_000
_VALUES_AT_ONCE = 2_000_000


def doubt_of(problem: TrainingProblem, fit: Solution, residual: float) -> Doubt | None:
    """None if nothing bounds it. Otherwise a minimiser exists, and all lie within the doubt."""
    if isinstance(problem, BinaryProblem):
        return proved_doubt(problem, fit, residual)
    assert isinstance(problem, ClassProblem)
    return class_doubt(problem, fit)


def count_sets(question: Question, m: int) -> float:
    """A set counts once for each problem that it gives, frozen or retrained.

    Infinite if bad rows can be new points, or if there are too many to try.
    """
    effect, problem, count = question.contamination.effect, question.problem, 0
    if effect is None or effect.adds_point or question.contamination.edit is None:
        return math.inf
    try:
        each = 1 + Retraining(question, m).count if changed_parts(question) else 1
    except InvalidProof:
        return math.inf
    ways, rows = _ways(question), int(np.count_nonzero(question.suspects.counts))
    for size in range(m + 1):
        sets = math.comb(rows, size) * ways**size
        if problem.copies is not None:
            # A row with copies may be chosen again.
            sets = math.comb(max(rows * ways + size - 1, 0), size)
        if (count := count + sets * (each if size else 1)) > MOST_SETS:
            return math.inf
    return count


@dataclass(frozen=True)
class Refits(Limits):
    question: Question
    corruptions: list[Corruption]
    """Under steps, a set's frozen refit is followed by its retrained ones."""
    thetas: Floats
    doubts: Floats
    """sets × (intercept, β)"""
    problems: list[Callable[[], Retrained]]
    """Each is formed again when it is needed, since there are too many to keep."""

    def _lows(self, probes: Probes) -> Iterator[Floats]:
        """Some sets × probes."""
        reaches = np.array([Doubt(1, 0).of(probes), Doubt(0, 1).of(probes)])
        for block in row_blocks(len(self.thetas), _VALUES_AT_ONCE // (len(probes) + 1) + 1):
            values = probes.linear.at_each(self.thetas[block])
            lows = values - ROUNDING * np.abs(values) - self.doubts[block] @ reaches
            yield lows + probes.sure_offsets

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return np.min([lows.min(axis=0) for lows in self._lows(probes)], axis=0)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        return max(float((~(lows > 0) @ weights).max()) for lows in self._lows(probes))

    def pair_turns(self, wanted: float = 0.0) -> Floats:
        question, refits = self.question, zip(self.thetas, self.doubts, strict=True)
        models = (Trained(question.problem, theta, Doubt(*doubt)) for theta, doubt in refits)
        widest = np.max([question.turns(model)[1] for model in models], axis=0)
        return np.minimum(widest + (1e-9 if question.several_classes else 1e-5), 180.0)

    def widest_turn(self, wanted: float = 0.0) -> float:
        return float(self.pair_turns().max())

    def culprit(self) -> Corruption | None:
        """The first set of bad rows whose every refit is broken, or else whose frozen one is."""
        refits, frozen = zip(self.corruptions, self.thetas, self.problems, strict=True), None
        for _, group in itertools.groupby(refits, lambda refit: id(refit[0])):
            broken = [
                (rows, self.question.broken(of().problem, theta)) for rows, theta, of in group
            ]
            if all(is_broken for _, is_broken in broken):
                return broken[0][0]
            if frozen is None and broken[0][1]:
                frozen = broken[0][0]
        return frozen

    def parts(self) -> Iterator[Limits]:
        each = self.corruptions, self.thetas, self.doubts, self.problems
        for at in range(len(self.thetas)):
            yield Refits(self.question, *(one[at : at + 1] for one in each))  # type: ignore[arg-type]

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        """A steady curvature changes by at most a factor of e^δ when a margin moves by δ."""
        question, clean = self.question, self.question.problem
        if (
            not isinstance(question, BinaryQuestion)
            or not clean.loss.steady_curvature
            or clean.regularization
        ):
            return super().standard_errors(probe)
        least, most = math.inf, 0.0
        for of, theta, doubt in zip(self.problems, self.thetas, self.doubts, strict=True):
            # Without a penalty no column is rescaled, so θ is that problem's own.
            problem = of().problem
            assert isinstance(problem, BinaryProblem)
            error = np.sqrt(probe @ covariance(problem, theta, clean.n_rows) @ probe)
            move = doubt @ [1, math.sqrt(squared_lengths(problem.features).max())] + 1e-6
            least = np.minimum(least, error * np.exp(-move))
            most = np.maximum(most, error * np.exp(move))
        return float(least), float(most)


def _ways(question: Question) -> int:
    """In which one row can go bad."""
    return question.problem.n_classes - 1 if question.contamination.edit is Edit.FLIP else 1


def _every_set(question: Question, m: int) -> Iterator[Corruption]:
    edit, problem, clean = question.contamination.edit, question.problem, Corruption.on(question)
    assert edit is not None
    exposed = np.flatnonzero(question.suspects.counts).tolist()
    changes = [*itertools.product(exposed, range(1, _ways(question) + 1))]
    # A row comes as often as it has copies in the set.
    again = problem.copies is not None
    choose = itertools.combinations_with_replacement if again else itertools.combinations
    for size in range(m + 1):
        for chosen in choose(changes, size):
            rows, steps = np.array(chosen, int).reshape(-1, 2).T
            if (corruption := clean.adding(rows, edit, steps=steps)).free(question).min() >= 0:
                yield corruption


def checked_refits(question: Question, m: int, refit: Refitter) -> Refits:
    effect_of(question)
    if count_sets(question, m) == math.inf:
        raise InvalidProof("There are too many sets of bad rows to refit them all.")
    require_every_class(question, m)
    retraining = Retraining(question, m) if changed_parts(question) else None

    def problems(corruption: Corruption) -> Iterator[Retrained]:
        yield Retrained(corruption.applied(question))
        yield from retraining.problems(corruption) if retraining else ()

    def problem(corruption: Corruption, place: int) -> Retrained:
        return next(itertools.islice(problems(corruption), place, None))

    corruptions, thetas, doubts, again = [], [], [], list[Callable[[], Retrained]]()
    for corruption in _every_set(question, m):
        for place, each in enumerate(problems(corruption)):
            found = refit(each.problem)
            doubt = doubt_of(each.problem, found, corruption.residual(question) * each.heaviest)
            if doubt is None:
                raise InvalidProof("A refit may be far from the minimiser, if there is one.")
            theta, doubt = each.restated(found.theta, doubt)
            # A lead is a difference of two scores, so its own size does not bound its rounding.
            rounding = (
                ROUNDING * float(np.abs(theta).max()) * (question.several_classes or place > 0)
            )
            corruptions.append(corruption)
            thetas.append(theta)
            doubts.append((doubt.intercept + rounding, doubt.beta + rounding))
            again.append(partial(problem, corruption, place))
    return Refits(question, corruptions, np.array(thetas), np.array(doubts), again)
