"""A proof by exhaustion: an enclosed refit for every set of up to m flipped or dropped rows.

Where whole groups go bad, the sets are of those.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import comb

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.classes import ClassProblem
from breakdown.model.hessian import covariance
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Edit
from breakdown.proof.classes.enclosure import class_doubt
from breakdown.proof.corruption import Corruption
from breakdown.proof.enclosure import proved_doubt
from breakdown.proof.limits import Doubt, Limits, Probes, Rising
from breakdown.proof.question import Question, Trained
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.regression_refits import RegressionRefits
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of, require_every_class
from breakdown.proof.steps.drift import changed_parts
from breakdown.proof.steps.retraining import Retrained, Retraining
from breakdown.proof.worst_rows import Suspects

Refitter = Callable[[Any], Solution]
"""Not trusted: a poor refit only has a larger doubt."""

_Changes = tuple[Ints, Ints, Ints]
"""Rows, how many copies of each, and how many classes on a flip moves them."""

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
    effect, count = question.contamination.effect, 0.0
    if effect is None or effect.adds_point or question.contamination.edit is None:
        return math.inf
    try:
        each = 1 + Retraining(question, m).count if changed_parts(question) else 1
    except InvalidProof:
        return math.inf
    for size, sets in enumerate(_counts_by_size(question, question.suspects.units_within(m))):
        if (count := count + sets * (each if size else 1)) > MOST_SETS:
            return math.inf
    return count


def _counts_by_size(question: Question, most: int) -> Iterator[float]:
    """Of the sets of no units, of one, and so on."""
    suspects, ways = question.suspects, _ways(question)
    if suspects.groups is None:
        rows = int(np.count_nonzero(suspects.counts))
        for size in range(most + 1):
            # A row with copies may be chosen again.
            again = math.comb(max(rows * ways + size - 1, 0), size)
            yield again if suspects.folded else math.comb(rows, size) * ways**size
        return
    logs = np.log(comb(suspects.counts + ways - 1, ways - 1)) / suspects.row_copies
    of_groups = np.exp(np.minimum(suspects.by_group(logs)[suspects.sizes > 0], 30)).round()
    # For each group, the sets of this size that end with it.
    ending = of_groups
    yield 1
    for _ in range(most):
        yield float(ending.sum())
        ending = of_groups * (np.cumsum(ending) - ending)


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

    def _lows(self, probes: Probes, at_once: int = _VALUES_AT_ONCE) -> Iterator[Floats]:
        """Some sets × probes."""
        reaches = np.array([Doubt(1, 0).of(probes), Doubt(0, 1).of(probes)])
        for block in row_blocks(len(self.thetas), at_once // (len(probes) + 1) + 1):
            values = probes.linear.at_each(self.thetas[block])
            lows = values - ROUNDING * np.abs(values) - self.doubts[block] @ reaches
            yield lows + probes.sure_offsets

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        return np.min([lows.min(axis=0) for lows in self._lows(probes)], axis=0)

    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        return max(float((~(lows > 0) @ weights).max()) for lows in self._lows(probes))

    def least_of(self, sets: Sequence[Probes], figure: Rising) -> float:
        each = (self._lows(probes, _VALUES_AT_ONCE // (4 * len(sets))) for probes in sets)
        return min(float(figure(np.stack(lows, axis=1)).min()) for lows in zip(*each, strict=True))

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
            error /= math.sqrt(question.mean_weight)
            move = doubt @ [1, math.sqrt(squared_lengths(problem.features).max())] + 1e-6
            least = np.minimum(least, error * np.exp(-move))
            most = np.maximum(most, error * np.exp(move))
        return float(least), float(most)


def _ways(question: Question) -> int:
    """In which one row can go bad. A regression's outcome has one way to flip."""
    flips = question.contamination.edit is Edit.FLIP
    return question.problem.n_classes - 1 if flips and question.several_classes else 1


def _every_set(question: Question, m: int) -> Iterator[Corruption]:
    edit, suspects, clean = question.contamination.edit, question.suspects, Corruption.on(question)
    assert edit is not None
    sets = _sets_of_rows if suspects.groups is None else _sets_of_groups
    for size in range(suspects.units_within(m) + 1):
        for rows, counts, steps in sets(suspects, size, _ways(question)):
            if (corruption := clean.adding(rows, edit, counts, steps)).free(question).min() >= 0:
                yield corruption


def _sets_of_rows(suspects: Suspects, size: int, ways: int) -> Iterator[_Changes]:
    changes = [*itertools.product(np.flatnonzero(suspects.counts).tolist(), range(1, ways + 1))]
    # A row comes as often as it has copies in the set.
    choose = itertools.combinations_with_replacement if suspects.folded else itertools.combinations
    for chosen in choose(changes, size):
        rows, steps = np.array(chosen, int).reshape(-1, 2).T
        yield rows, np.ones(size, np.int64), steps


def _sets_of_groups(suspects: Suspects, size: int, ways: int) -> Iterator[_Changes]:
    """With several classes, each copy of each row takes a new label of its own."""
    for chosen in itertools.combinations(np.flatnonzero(suspects.sizes), size):
        rows = suspects.rows_of(np.array(chosen, int))
        counts = suspects.counts[rows]
        if ways == 1:
            yield rows, counts, np.ones(len(rows), np.int64)
            continue
        each = (itertools.combinations_with_replacement(range(1, ways + 1), c) for c in counts)
        for steps in itertools.product(*each):
            ones = np.ones(counts.sum(), np.int64)
            yield np.repeat(rows, counts), ones, np.fromiter(itertools.chain(*steps), np.int64)


def checked_refits(question: Question, m: int, refit: Refitter) -> Refits | RegressionRefits:
    effect_of(question)
    if count_sets(question, m) == math.inf:
        raise InvalidProof("There are too many sets of bad rows to refit them all.")
    require_every_class(question, m)
    if isinstance(question, RegressionQuestion):
        return RegressionRefits.of(question, m, refit)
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
