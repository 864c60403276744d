"""The two minima, and what the paper's theorems make of their difference."""

import math
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.model.classes import ClassProblem
from breakdown.model.problem import Solution
from breakdown.model.sparse import SparseProblem
from breakdown.proof.binary import BinaryQuestion, SparseQuestion, direction_of
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.contamination import Contamination
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.question import AngleMetric, Question
from breakdown.solvers import best_constant, solve
from breakdown.solvers.fitting import Fitted
from breakdown.solvers.multistart import best_of, descend, minimum

_MOST_RESTARTS = 10


@dataclass(frozen=True)
class Gap:
    question: BinaryQuestion
    minus: Solution
    """The best model found in Δ⁻."""
    plus: Solution
    """The fit, unless a direction of the user's puts that in Δ⁻."""

    @property
    def fit(self) -> Solution:
        return self.question.fit

    @property
    def value(self) -> float:
        return self.minus.objective - self.plus.objective

    def paper_lower_bound(self) -> float:
        """n·δ/(4·min(G₁, C)); 0 where neither is finite."""
        problem, loss = self.question.problem, self.question.problem.loss
        reach = math.inf
        if problem.regularization > 0:
            largest_norm = math.sqrt(loss.at(0) * problem.weights.sum() / problem.regularization)
            intercept = self.question.space.predictor(self.fit.theta).intercept
            reach = abs(intercept) + largest_norm * math.sqrt(self._kernel_bound())
        return (
            self._rows_worth(4 * loss.at(-reach))
            if reach < math.inf
            else self._rows_worth(4 * loss.cap)
        )

    def _kernel_bound(self) -> float:
        """C_K: the largest K(x, x) at a permitted point."""
        question, space = self.question, self.question.space
        if not question.contamination.places:
            if isinstance(question, SparseQuestion):
                return question.longest_input**2
            return max(float(space.kernel.diagonal(block).max()) for block in space.input_blocks())
        farthest = np.linalg.norm(question.mean_input) + question.radius
        with np.errstate(over="ignore"):
            return float(space.kernel.diagonal(np.array([[farthest]]))[0])

    def paper_upper_bound(self) -> int | None:
        """Theorems 1 and 3, which need an unbounded loss and rows that may be anything."""
        question, kernel = self.question, self.question.space.kernel
        unbounded = question.problem.loss.convex and question.reaches_anywhere
        if not unbounded or kernel.type == "gaussian":
            return None
        if kernel.type == "linear":
            return 1
        rows = int(kernel.dimension(question.space.rows.shape[1]))
        # The theorem needs that many rows, which so many groups hold if they have suspect ones.
        too_few = question.suspects.n_units < min(rows, question.problem.n_rows)
        return None if too_few else rows

    def rows_estimate(self) -> int | None:
        """It supposes that the attacker picks single rows, and from all of them."""
        loss, suspects = self.question.problem.loss, self.question.suspects
        if loss.convex or suspects.n_units < self.question.problem.n_rows:
            return None
        return math.ceil(self._rows_worth(2 * loss.cap) - 1e-9)

    def _rows_worth(self, per_row: float) -> float:
        heaviest = max(self.question.class_weights)
        return self.question.problem.n_rows * max(self.value, 0.0) / (per_row * heaviest)

    def under(self, contamination: Contamination) -> "Gap":
        return replace(self, question=replace(self.question, contamination=contamination))

    def improved_by(self, theta: Floats) -> "Gap":
        """Searches Δ⁻ again from a point that another search came upon."""
        question = self.question
        start = Solution(theta[: question.problem.dimension + 1], math.nan)
        found = descend(question.problem, start, question.normal)
        to_beat = self.minus.objective * (1 - 1e-9 * question.problem.reducible)
        better = self.fit.objective < found.objective < to_beat
        return replace(self, minus=found) if better else self


def question_of(
    fitted: Fitted, metric: AngleMetric = "euclidean", reference: Floats | None = None
) -> Question:
    """At 90°, under arbitrary rows."""
    if isinstance(fitted.problem, ClassProblem):
        return ClassQuestion(fitted.space, fitted.problem, fitted.solution, criterion=Angle())
    return binary_question_of(fitted, metric, reference)


def binary_question_of(
    fitted: Fitted, metric: AngleMetric = "euclidean", reference: Floats | None = None
) -> BinaryQuestion:
    """A constant fit has the direction 0."""
    problem, fit = fitted.binary, fitted.solution
    own = fit.beta if reference is None else reference
    direction = direction_of(problem, own, metric)
    if not own @ direction > 0 and (own.any() or reference is not None):
        raise MethodError(
            "invalid_reference_direction",
            "The reference direction gives every row the same score, so the covariance angle "
            "is undefined. Use another direction, or the euclidean `angle_metric`.",
        )
    kind: type[BinaryQuestion] = (
        SparseQuestion if isinstance(problem, SparseProblem) else BinaryQuestion
    )
    return kind(
        fitted.space, problem, fit, fitted.class_weights, own, direction, metric, criterion=Angle()
    )


def find_gap(
    fitted: Fitted, metric: AngleMetric, budget: Budget, reference: Floats | None = None
) -> Gap:
    """`reference` is a direction in the fitted space; by default the fit's own."""
    problem, fit = fitted.binary, fitted.solution
    for _ in range(_MOST_RESTARTS):
        replace(fitted, solution=fit).require_direction()
        gap = gap_of(binary_question_of(replace(fitted, solution=fit), metric, reference), budget)
        if problem.loss.convex or gap.minus.objective >= fit.objective:
            break
        # The fit was not the global minimum after all.
        fit = minimum(problem, budget, starts=[gap.minus])
    return gap


def gap_of(question: BinaryQuestion, budget: Budget) -> Gap:
    """For any criterion that is a half-space."""
    problem, fit = question.problem, question.fit
    if question.edge.level:
        # Only proofs start from this one, so a descent or two is enough.
        starts = [fit] if problem.loss.convex else [fit, best_constant(problem)]
        return Gap(question, best_of(solve(problem, one, *question.edge) for one in starts), fit)
    if question.already_broken:
        return Gap(question, fit, minimum(problem, budget, -question.normal, [fit]))
    return Gap(question, minimum(problem, budget, question.normal, [fit]), fit)
