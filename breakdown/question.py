"""What is asked: how many rows of which kind take this problem's minimiser into Δ⁻?"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from breakdown.arrays import Floats
from breakdown.kernels import squared_lengths
from breakdown.problem import Problem
from breakdown.space import Space
from breakdown.spec import ClassWeights

Contamination = Literal["arbitrary", "bounded", "label_flip"]
AngleMetric = Literal["euclidean", "covariance"]

_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Question:
    space: Space
    problem: Problem
    class_weights: ClassWeights
    reference: Floats
    """The fit's coefficients, or the user's direction."""
    metric: AngleMetric = "euclidean"
    contamination: Contamination = "arbitrary"
    given_radius: float | None = None

    @cached_property
    def direction(self) -> Floats:
        """The unit vector w. Δ⁻ is β·w ≤ 0."""
        direction = self._metric_times(self.reference)
        length = np.linalg.norm(direction)
        return direction / length if length else direction

    def _metric_times(self, beta: Floats) -> Floats:
        if self.metric == "euclidean":
            return beta
        scores = self.problem.features @ beta
        return (scores - scores.mean()) @ self.problem.features / len(scores)

    def cosine(self, beta: Floats) -> float:
        """Of the angle to the reference; 0 for β = 0."""
        image = self._metric_times(self.reference)
        squares = (self.reference @ image) * (beta @ self._metric_times(beta))
        return float(beta @ image / math.sqrt(squares)) if squares > 0 else 0.0

    @cached_property
    def mean_input(self) -> Floats:
        scaling = self.space.scaling
        return scaling.apply(self.space.rows.mean(axis=0))

    @cached_property
    def distances(self) -> Floats:
        """From each clean row to the mean row, among the standardised inputs."""
        rows, scaling = self.space.rows, self.space.scaling
        blocks = (rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE))
        squares = [squared_lengths(scaling.apply(block) - self.mean_input) for block in blocks]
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
