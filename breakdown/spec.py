"""A model's specification, and the problem that it poses on a table."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.kernels import Kernel
from breakdown.losses import Loss
from breakdown.problem import Problem
from breakdown.space import Scaling, Space, build_space

ClassWeights = tuple[float, float]
"""Of the negative class, then the positive."""


@dataclass(frozen=True)
class ModelSpec:
    loss: Loss
    regularizations: tuple[float, ...] = ()
    """One λ, or several to tune over; none if `inverse_strength` is given."""
    inverse_strength: float | None = None
    """scikit-learn's C."""
    l1_ratio: float = 0.0
    class_weight: Literal["balanced"] | ClassWeights = (1.0, 1.0)
    kernel: Kernel = field(default_factory=Kernel)
    standardize: bool = True

    def grid(self, n_rows: int) -> list[float]:
        """From the largest λ down."""
        if self.inverse_strength is not None:
            return [1 / (n_rows * self.inverse_strength * (2 - self.l1_ratio))]
        return sorted(set(self.regularizations), reverse=True)

    def class_weights(self, signs: Floats) -> ClassWeights:
        if not isinstance(self.class_weight, str):
            return self.class_weight
        positives = int(np.count_nonzero(signs > 0))
        return len(signs) / (2 * (len(signs) - positives)), len(signs) / (2 * positives)

    def space(
        self, rows: Floats, direction: Floats | None = None, landmark_rows: Ints | None = None
    ) -> Space:
        """It also spans `direction`, given as coefficients in the table's units."""
        scaling = Scaling.of(rows, self.standardize)
        spanned = None if direction is None else scaling.unit_direction(direction)
        return build_space(rows, scaling, self.kernel, self.l1_ratio == 0, spanned, landmark_rows)

    def problem(self, space: Space, signs: Floats, class_weights: ClassWeights) -> Problem:
        """At the largest λ of the grid."""
        weights = row_weights(signs, class_weights) / len(signs)
        largest = self.grid(len(signs))[0]
        return Problem(space.features, signs, weights, self.loss, largest, self.l1_ratio)


def row_weights(signs: Floats, class_weights: ClassWeights) -> Floats:
    return np.where(signs > 0, float(class_weights[1]), float(class_weights[0]))
