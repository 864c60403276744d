"""A campaign for any criterion: its target is the refit, nudged the way that lowers the slack.

The nudge is H⁻¹ times the slack's gradient. A `Sensitivity` applies H⁻¹, with a smooth curvature
where the loss has none.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from breakdown.arrays import Floats
from breakdown.attack.campaign import ROOM, Campaign, Position, campaigns_for
from breakdown.attack.choices import Choices, is_narrowed
from breakdown.attack.moves import units_of
from breakdown.model.hessian import SparseHessian, smooth_curvatures, weighted_gram
from breakdown.model.problem import BinaryProblem, Solution
from breakdown.model.sparse import SparseProblem
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.metrics import NoWorseThan
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.limits import Doubt, Probes
from breakdown.proof.question import Criterion, Trained
from breakdown.solvers import best_constant
from breakdown.solvers.multistart import descend, or_constant
from breakdown.solvers.smoothed import has_quick_terms, quick_terms

_LEAST_CURVATURE = 1e-9
_NUDGE = 0.02
"""Of the scores' spread."""


@dataclass(frozen=True)
class DenseSensitivity:
    problem: BinaryProblem
    curvature: float
    """Of all the rows, along the intercept."""
    factor: Floats

    def times(self, vectors: Floats) -> Floats:
        return np.nan_to_num(lapack.dpotrs(self.factor, vectors.T, lower=1)[0].T)

    def lengths(self, probes: Probes) -> Floats:
        """How readily each one moves."""
        vectors = probes.linear.vectors
        return np.sqrt(np.abs(np.einsum("ij,ij->i", self.times(vectors), vectors)))

    def soft_axes(self, along: Floats) -> Floats:
        """The directions of β, across this one, that give way most."""
        across = np.diag(1.0 * (np.arange(len(along)) > 0)) - np.outer(along, along)
        return np.linalg.eigh(across @ self.times(across))[1].T[:-4:-1]


@dataclass(frozen=True)
class SparseSensitivity:
    problem: SparseProblem
    curvature: float
    hessian: SparseHessian

    def times(self, vector: Floats) -> Floats:
        return self.hessian.solve(vector[:, None], 0.02, 40)[:, 0]

    def lengths(self, probes: Probes) -> Floats:
        return probes.sizes[1]

    def soft_axes(self, along: Floats) -> Floats:
        """Most directions have only the penalty. Rows can push hardest along their main axis."""
        return np.append(0, main_axis(self.problem.features, along[1:]))[None]


def main_axis(rows: Floats, along: Floats) -> Floats:
    """About the unit vector across `along` in which the rows vary most; 0 if they do not."""
    axis = np.random.default_rng(0).normal(size=len(along))
    for _ in range(20):
        scores = rows @ axis
        spread = (scores - scores.mean()) @ rows
        axis = spread - (spread @ along) * along
        if (length := np.linalg.norm(axis)) <= 1e-12 * np.linalg.norm(spread):
            return 0 * axis
        axis /= length
    return axis


Sensitivity = DenseSensitivity | SparseSensitivity


def sensitivity_at(problem: BinaryProblem, theta: Floats) -> Sensitivity:
    if has_quick_terms(problem.loss):
        curvatures = np.maximum(quick_terms(problem.loss, problem.margins(theta))[1], 0)
    else:
        curvatures = smooth_curvatures(problem, theta)
    curvatures += _LEAST_CURVATURE
    if isinstance(problem, SparseProblem):
        # An attack may try dropping every row.
        total = float(problem.weights @ curvatures) + 1e-100
        return SparseSensitivity(problem, total, SparseHessian(problem, curvatures))
    hessian = weighted_gram(problem.features, problem.weights * curvatures)
    hessian += np.diag(1e-10 * hessian.diagonal() + 1e-100)
    hessian[1:, 1:] += (2 * problem.ridge + problem.lasso) * np.eye(problem.dimension)
    total = float(hessian[0, 0])
    hessian[0, 0] += 2 * problem.intercept_weights[0] if problem.has_intercept else 1e100
    return DenseSensitivity(problem, total, lapack.dpotrf(hessian, lower=1)[0])


def _spread_of(question: BinaryQuestion) -> float:
    problem = question.problem
    return min(problem.spread_of(problem.scores(question.fit.theta)), 2.0) or 1.0


@dataclass(frozen=True)
class Ascent(Campaign):
    softness: float = 0.3
    """For a metric, as a share of the scores' spread."""
    is_last: bool = False
    """No rows are chosen at its refits, which therefore need no target."""

    @cached_property
    def _spread(self) -> float:
        return _spread_of(self.question)

    def aimed(self, criterion: Criterion) -> "Ascent":
        return self._with(question=self.question.watching(criterion))

    def _with(self, **fields: Any) -> "Ascent":
        other = replace(self, **fields)
        vars(other)["_spread"] = self._spread
        return other

    def sharpened(self) -> "Ascent":
        """For the end of an attack, when only the rows at the boundary matter."""
        return self._with(softness=self.softness / 3)

    def opening(self, clean: Sensitivity, gradient: Floats | None = None) -> Position:
        """On the clean rows. A given gradient picks the first bad rows in the criterion's place."""
        position = self._judged(Corruption.on(self.question), self.question.fit, clean.problem)
        return self._targeted(position, clean, gradient)

    def refit(self, corruption: Corruption, best: Solution, target: Solution) -> Position:
        problem = corruption.applied(self.question)
        found = or_constant(descend(problem, best), best_constant(problem))
        position = self._judged(corruption, found, problem)
        if self.is_last:
            return position
        return self._targeted(position, sensitivity_at(problem, found.theta))

    def _judged(self, corruption: Corruption, best: Solution, problem: BinaryProblem) -> Position:
        question = self.question
        model = Trained(problem, best.theta, Doubt.relative(best.beta, question.column_sizes, ROOM))
        slack = question.criterion.soft_slack(question, model, self.softness * self._spread / 3)
        return Position(corruption, best, best, slack, question.criterion.broken(question, model))

    def _targeted(
        self, position: Position, sensitivity: Sensitivity, gradient: Floats | None = None
    ) -> Position:
        question, best = self.question, position.best
        if gradient is None:
            model = Trained(sensitivity.problem, best.theta)
            gradient = question.criterion.gradient(question, model, self.softness * self._spread)
        step = sensitivity.times(gradient)
        length = math.sqrt(max(float(step @ gradient), 1e-300) / sensitivity.curvature)
        nudge = min(_NUDGE * self._spread / length, 1e100)
        target = Solution(best.theta - nudge * step, best.objective)
        return replace(position, target=target, nudge=nudge * question.problem.n_rows)

    def grown(
        self, position: Position, most: int, batches: int, fewest: int = 1
    ) -> Position | None:
        """Only a half-space's slack tells how many rows are missing. Else it grows by a share."""
        size = len(position.corruption)
        more, known = 2 * size / batches, None
        if self.question.boundary is not None and self.question.problem.loss.convex:
            known = self._gains(position)
            suspects, free = self.question.suspects, position.corruption.free(self.question)
            n = suspects.n_units
            ranked = Choices.of(known[0], free, suspects.groups).best(n)
            missing = ranked.most_below(position.nudge * position.distance)
            more = min(missing * min(0.45, 3 / batches), size + n / 50)
        count = min(most, size + max(fewest, math.ceil(more)))
        further = self.rechosen(position, count, known, size) if count > size else position
        return further if len(further.corruption) > size else None

    def spare(self, position: Position) -> int:
        if self.question.boundary is None or not self.question.problem.loss.convex:
            return super().spare(position)
        held = Choices.held(position.corruption, self._gains(position)[1])
        return 1 + held.worst(held.count).most_below(-position.nudge * position.distance)

    def _gains(self, position: Position) -> tuple[Floats, Floats, Change]:
        gains, held, offered = super()._gains(position)
        question, signs = self.question, self.question.problem.signs
        # Of all criteria, only a Wald test depends on the rows as well as on θ.
        if not isinstance(question.criterion, Significance) or question.contamination.inserts:
            return gains, held, offered
        model = Trained(position.corruption.applied(question), position.best.theta)
        worth = question.criterion.row_worth(question, model)
        lost = question.weights_as(signs)
        if offered is Edit.FLIP:
            lost = lost - question.weights_as(-signs)
        direct = position.nudge * lost * worth
        return gains + direct, held + direct[position.corruption.rows], offered

    def pushed(self, position: Position, rows: int, steps: int, rounds: int) -> Iterator[Position]:
        """Grows to so many rows, choosing all of them afresh at each step, and then trades."""
        for step in range(len(position.corruption) * steps // max(rows, 1) + 1, steps + 1):
            count = math.ceil(rows * step / steps)
            if count > len(position.corruption):
                # A group's rows take their points in lots, each from the last one's target.
                is_last = step == steps and not rounds and position.corruption.groups is None
                position = self._with(is_last=is_last).rechosen(position, count)
                yield position
        if rounds and len(position.corruption):
            yield self.repicked(position, rounds, until_broken=False)

    def rechosen(
        self,
        position: Position,
        count: int,
        known: tuple[Floats, Floats, Change] | None = None,
        more_than: int = 0,
    ) -> Position:
        """Points that are placed stay, since their copies lose their slope once they are fitted.

        Of few suspects it takes only those that help, if that leaves it `more_than` so many.
        """
        gains, _, offered = known or self._gains(position)
        kept = position.corruption if isinstance(offered, Point) else Corruption.on(self.question)
        new = Choices.free(self.question, kept, gains).best(count - len(kept))
        if is_narrowed(self.question) and len(kept) + new.helpful.count > more_than:
            new = new.helpful
        return self.taking(position, kept, offered, *new.rows)


def ascents(question: BinaryQuestion, seed: int) -> list[Ascent]:
    """One for each kind of move, the most promising first."""
    campaigns = campaigns_for(question, 0.0, np.random.default_rng(seed), far=False)
    return [Ascent(one.question, one.move, 0.0, one.eligible) for one in campaigns]


def first_gradients(question: BinaryQuestion, clean: Sensitivity) -> list[Floats | None]:
    """Where to push first. None is the criterion's own gradient."""
    if isinstance(question.criterion, NoWorseThan):
        shift = np.append(1, question.problem.features.mean(axis=0))
        along, space = question.direction, question.space
        if (units := units_of(question)) is not None:
            # Each coefficient counts by what it adds to the scores.
            along = space.direction(space.coefficients(question.fit.beta) * units.spreads**2)
        others = question.criterion.other_gradients(
            question, Ascent.softness * _spread_of(question)
        )
        return [None, *others, shift, -shift, np.append(0, along)]
    if not isinstance(question.criterion, Angle):
        return [None]
    # The angle has no gradient at the reference, so these are the softest directions across it.
    along = np.append(0, question.direction)
    softest = clean.soft_axes(along)
    return [sign * axis + 0.3 * along for axis in softest for sign in (1, -1)] + [along]
