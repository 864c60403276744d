"""The two minima, and what the paper's theorems make of their difference."""

import math
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.fitting import Fitted
from breakdown.multistart import descend, minimum
from breakdown.problem import Solution
from breakdown.question import AngleMetric, Contamination, Question, direction_of

_MOST_RESTARTS = 10


@dataclass(frozen=True)
class Gap:
    question: Question
    fit: Solution
    minus: Solution
    plus: Solution
    """The fit, unless a direction of the user's puts that in Δ⁻."""

    @property
    def value(self) -> float:
        return self.minus.objective - self.plus.objective

    @property
    def already_broken(self) -> bool:
        return self.plus is not self.fit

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
        if question.contamination == "label_flip":
            return max(float(space.kernel.diagonal(block).max()) for block in space.input_blocks())
        farthest = np.linalg.norm(question.mean_input) + question.radius
        with np.errstate(over="ignore"):
            return float(space.kernel.diagonal(np.array([[farthest]]))[0])

    def paper_upper_bound(self) -> int | None:
        """Theorems 1 and 3, which need an unbounded loss and rows that may be anything."""
        question, kernel = self.question, self.question.space.kernel
        unbounded = question.problem.loss.convex and question.contamination == "arbitrary"
        if not unbounded or kernel.type == "gaussian":
            return None
        return 1 if kernel.type == "linear" else int(kernel.dimension(question.space.rows.shape[1]))

    def rows_estimate(self) -> int | None:
        loss = self.question.problem.loss
        return None if loss.convex else math.ceil(self._rows_worth(2 * loss.cap) - 1e-9)

    def _rows_worth(self, per_row: float) -> float:
        heaviest = max(self.question.class_weights)
        return self.question.problem.n_rows * max(self.value, 0.0) / (per_row * heaviest)

    def under(self, contamination: Contamination, radius: float | None = None) -> "Gap":
        question = replace(self.question, contamination=contamination, given_radius=radius)
        return replace(self, question=question)

    def improved_by(self, theta: Floats) -> "Gap":
        """Searches Δ⁻ again from a point that another search came upon."""
        question = self.question
        start = Solution(theta[: question.problem.dimension + 1], math.nan)
        found = descend(question.problem, start, question.direction)
        better = self.fit.objective < found.objective < self.minus.objective * (1 - 1e-9)
        return replace(self, minus=found) if better else self


def find_gap(
    fitted: Fitted, metric: AngleMetric, budget: Budget, reference: Floats | None = None
) -> Gap:
    """`reference` is a direction in the fitted space; by default the fit's own."""
    problem, fit = fitted.problem, fitted.solution
    for _ in range(_MOST_RESTARTS):
        replace(fitted, solution=fit).require_direction()
        own = fit.beta if reference is None else reference
        direction = direction_of(problem, own, metric)
        if not own @ direction > 0:
            raise MethodError(
                "invalid_reference_direction",
                "The reference direction gives every row the same score, so the covariance angle "
                "is undefined. Use another direction, or the euclidean `angle_metric`.",
            )
        question = Question(fitted.space, problem, fitted.class_weights, own, direction, metric)
        if fit.beta @ direction <= 0:
            return Gap(question, fit, fit, minimum(problem, budget, -direction, [fit]))
        minus = minimum(problem, budget, direction, [fit])
        if problem.loss.convex or minus.objective >= fit.objective:
            break
        # The fit was not the global minimum after all.
        fit = minimum(problem, budget, starts=[minus])
    return Gap(question, fit, minus, fit)
