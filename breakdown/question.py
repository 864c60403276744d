"""What is asked: how many rows of which kind take this problem's minimiser into Δ⁻?"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from breakdown.arrays import Floats
from breakdown.kernels import squared_lengths
from breakdown.problem import Problem, Solution
from breakdown.space import Space
from breakdown.spec import ClassWeights

Contamination = Literal["arbitrary", "bounded", "label_flip"]
AngleMetric = Literal["euclidean", "covariance"]


def direction_of(problem: Problem, reference: Floats, metric: AngleMetric) -> Floats:
    """The unit vector w, which makes Δ⁻ the half-space β·w ≤ 0. Zero if there is none."""
    image = _metric_times(problem, reference, metric)
    length = np.linalg.norm(image)
    return image / length if length else image


def _metric_times(problem: Problem, beta: Floats, metric: AngleMetric) -> Floats:
    if metric == "euclidean":
        return beta
    scores = problem.features @ beta
    return (scores - scores.mean()) @ problem.features / len(scores)


@dataclass(frozen=True)
class Question:
    space: Space
    problem: Problem
    class_weights: ClassWeights
    reference: Floats
    """The fit's coefficients, or the user's direction."""
    direction: Floats
    metric: AngleMetric = "euclidean"
    contamination: Contamination = "arbitrary"
    given_radius: float | None = None

    def cosine(self, beta: Floats) -> float:
        """Of the angle to the reference; 0 for β = 0."""
        own, other = (
            max(0.0, float(vector @ _metric_times(self.problem, vector, self.metric)))
            for vector in (self.reference, beta)
        )
        share = float(beta @ self.direction / (self.reference @ self.direction))
        return share * math.sqrt(own / other) if other else 0.0

    def spanning(self, inputs: Floats) -> "Question":
        """The same question, in a space that holds these new points too."""
        space = self.space.spanning(inputs)
        padding = (0, space.features.shape[1] - self.problem.dimension)
        if not padding[1]:
            return self
        return replace(
            self,
            space=space,
            problem=replace(self.problem, features=space.features),
            reference=np.pad(self.reference, padding),
            direction=np.pad(self.direction, padding),
        )

    def padded(self, solution: Solution) -> Solution:
        """A solution from the space that this one extends."""
        missing = self.problem.dimension - len(solution.beta)
        return replace(solution, theta=np.pad(solution.theta, (0, missing)))

    @cached_property
    def mean_input(self) -> Floats:
        scaling = self.space.scaling
        return scaling.apply(self.space.rows.mean(axis=0))

    @cached_property
    def distances(self) -> Floats:
        """From each clean row to the mean row, among the standardised inputs."""
        squares = [squared_lengths(block - self.mean_input) for block in self.space.input_blocks()]
        return np.sqrt(np.concatenate(squares))

    @property
    def radius(self) -> float:
        if self.contamination != "bounded":
            return math.inf
        return self.given_radius or float(self.distances.max())

    @cached_property
    def residual(self) -> float:
        return self.space.residual(self.problem.weights)

    @property
    def minority(self) -> int:
        positives = int(np.count_nonzero(self.problem.signs > 0))
        return min(positives, self.problem.n_rows - positives)

    def score_range(self, theta: Floats) -> tuple[float, float]:
        """Holds θ's score at every point that a replaced row may take."""
        kernel, norm = self.space.kernel, float(np.linalg.norm(theta[1:]))
        middle = self.space.predictor(theta).intercept
        if norm == 0:
            reach = 0.0
        elif kernel.type == "gaussian":
            reach = norm
        elif kernel.type == "linear":
            middle = theta[0] + float(self.space.embed(self.mean_input) @ theta[1:])
            reach = norm * self.radius
        else:
            farthest = np.float64(np.linalg.norm(self.mean_input) + self.radius)
            with np.errstate(over="ignore"):
                reach = norm * float((farthest**2 + kernel.coef0) ** (kernel.degree / 2))
        return middle - reach, middle + reach
