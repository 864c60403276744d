"""From sets of bad rows to their enclosed refits, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.classes import ClassProblem
from breakdown.model.kernels import KernelFactor
from breakdown.model.steps import Part
from breakdown.proof.batches.batch import Batch, Shared
from breakdown.proof.batches.descents import interior_point, quasi_newton
from breakdown.proof.batches.enclosure import corner_doubts, smooth_doubts
from breakdown.proof.batches.sets import Sets
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Edit
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.steps.drift import changed_parts
from breakdown.proof.steps.retraining import Retraining

_MOST_PARAMETERS, _MOST_AT_CORNERS, _MOST_CELLS = 700, 40, 5_000_000
_VALUES_AT_ONCE, _MOST_KNOWN = 800_000, 50_000
_ROUGH, _FINE = (0.08, 0.5), (1e-11, 1e-3)
"""How far a descent may leave a score from its end, and how far the enclosure lets one move."""


def _has_corners(question: Question) -> bool:
    return question.problem.loss.has_corner or question.problem.lasso > 0


def _outputs(question: Question) -> int:
    problem = question.problem
    return problem.n_classes if isinstance(problem, ClassProblem) and problem.multinomial else 1


def takes_batches(question: Question) -> bool:
    """Otherwise each set is refitted alone."""
    problem, parts = question.problem, changed_parts(question)
    if isinstance(question, RegressionQuestion) or isinstance(question.space.lift, KernelFactor):
        return False
    # A batch shares its rows, so a step may change only the weights and the penalty.
    has_levels = question.steps is not None and question.steps.categories
    if parts - {Part.WEIGHTS, Part.SCALES} or (
        Part.SCALES in parts and has_levels and not problem.free_intercept
    ):
        return False
    size = _outputs(question) * (problem.dimension + 1)
    if not _has_corners(question):
        return size <= _MOST_PARAMETERS and problem.n_distinct * size <= _MOST_CELLS
    splits_rows = problem.copies is not None and question.contamination.edit is Edit.FLIP
    encloses = _outputs(question) == 1 and (problem.ridge > 0 or not problem.loss.has_corner)
    fits = size <= _MOST_AT_CORNERS and problem.n_distinct * size**2 <= _MOST_CELLS
    return fits and encloses and not splits_rows


def batched_seconds(question: Question) -> float:
    """About, for each problem."""
    problem, outputs = question.problem, _outputs(question)
    n, size = problem.n_distinct, outputs * (problem.dimension + 1)
    sides: float = problem.n_classes if question.several_classes and outputs == 1 else 1
    if not _has_corners(question):
        slowness = 1 if problem.loss.bell_curvature else 2
        return sides * (3e-6 + n * (2e-8 * slowness * outputs + 5e-10 * size) + 1e-9 * size**2)
    if question.contamination.edit is Edit.FLIP:
        # Each class sees only whether a row joins it or leaves it.
        sides = min(sides, 1)
    return sides * (1e-5 + n * (5e-7 + 5e-10 * size**2) + 3e-7 * size**2)


@dataclass(frozen=True)
class Batches:
    sets: Sets
    retraining: Retraining | None
    _known: dict[int, dict[bytes, tuple[Floats, Floats]]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """How many problems are worth a batch. They share the work of factoring a matrix."""
        question = self.sets.question
        outputs, width = _outputs(question), question.problem.dimension + 1
        each = outputs * (question.problem.n_distinct + 4 * width)
        return max(_VALUES_AT_ONCE // each, outputs * width, 8)

    @property
    def is_rough_at_first(self) -> bool:
        return not _has_corners(self.sets.question)

    @cached_property
    def _shared(self) -> list[Shared]:
        """One, or of one against the rest one for each class."""
        question, outputs = self.sets.question, _outputs(self.sets.question)
        problem, masses = question.problem, question.shares * question.problem.row_copies
        labels = [problem.labels]
        if question.several_classes and outputs == 1:
            labels = [1 * (problem.labels == place) for place in range(problem.n_classes)]
        return [Shared.of(problem, each, masses, outputs) for each in labels]

    def refitted(
        self, places: Ints, retrained: Bools, starts: Floats, finely: bool
    ) -> tuple[Floats, Floats]:
        """θ and its doubt for each of those sets, with its steps `retrained` or else frozen."""
        starts = starts.reshape(len(places), len(self._shared), -1, starts.shape[-1])
        thetas, doubts = np.empty_like(starts), np.zeros((len(places), 2))
        # A descent that fails may overflow, and its doubt is then infinite.
        with np.errstate(all="ignore"):
            for side, batch in enumerate(self._batches(places, retrained)):
                if len(self._shared) > 1 and not self.is_rough_at_first:
                    found, own = self._recalled(side, batch, starts[:, side])
                else:
                    found, own = self._solved(batch, starts[:, side], finely)
                thetas[:, side], doubts = found, np.maximum(doubts, own)
        return thetas.reshape(len(places), *self.sets.question.problem.shape), doubts

    def _recalled(self, side: int, batch: Batch, starts: Floats) -> tuple[Floats, Floats]:
        """One class's problem is the same under many sets, so each is solved once."""
        keys, known = batch.keys(), self._known.setdefault(side, {})
        if len(known) > _MOST_KNOWN:
            known.clear()
        if new := {key: place for place, key in enumerate(keys) if key not in known}:
            places = np.array([*new.values()])
            known.update(
                zip(
                    new,
                    zip(*self._solved(batch[places], starts[places], True), strict=True),
                    strict=True,
                )
            )
        thetas, doubts = map(np.array, zip(*(known[key] for key in keys), strict=True))
        return thetas, doubts

    def _solved(self, batch: Batch, starts: Floats, finely: bool) -> tuple[Floats, Floats]:
        tolerance, move = _ROUGH if self.is_rough_at_first and not finely else _FINE
        if self.is_rough_at_first:
            thetas = quasi_newton(batch, starts, tolerance)
        else:
            thetas, duals = interior_point(batch, starts)
        # One stray fit would spoil the bounds that the whole batch shares.
        strays = ~(np.abs(thetas).max(axis=(1, 2)) <= 1e3 * (1 + np.abs(starts).max()))
        thetas[strays] = starts[strays]
        if batch.shared.loss.has_corner:
            return thetas, corner_doubts(batch, thetas, duals)
        return thetas, smooth_doubts(batch, thetas, move)

    def _batches(self, places: Ints, retrained: Bools) -> Iterator[Batch]:
        question, (rows, counts, steps) = self.sets.question, self.sets.changes(places)
        problem, flips = question.problem, question.contamination.edit is Edit.FLIP
        old, moved = problem.labels[rows], question.shares[rows] * counts
        new = (old + steps) % problem.n_classes
        factors, scales = np.ones((1, problem.n_classes, 2)), np.ones((1, problem.dimension + 1))
        if self.retraining is not None:
            factors, scales = (each.repeat(len(places), axis=0) for each in (factors, scales))
            changes = rows[retrained], counts[retrained]
            factors[retrained] = self.retraining.weight_factors(*changes, new[retrained])
            scales[retrained, 1:] = self.retraining.scales(*changes)
        if isinstance(question, BinaryQuestion):
            weights = factors[:, :, 1] * question.class_weights
        else:
            assert isinstance(problem, ClassProblem)
            weights = factors * problem.class_weights
            weights = weights[:, :, 1] if problem.multinomial else weights
        if len(self._shared) == 1:
            yield Batch(self._shared[0], rows, moved, new, moved * flips, weights, scales)
            return
        for side, shared in enumerate(self._shared):
            felt = (moved > 0) & ((old == side) | (new == side) | (not flips))
            own, labels = moved * felt, felt * (new == side)
            yield Batch(shared, rows * felt, own, 1 * labels, own * flips, weights[:, side], scales)
