"""A model's specification, and the problem that it poses on a table."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.errors import MethodError
from breakdown.model.collinearity import Collinearity, find_collinearity
from breakdown.model.kernels import Kernel
from breakdown.model.losses import Loss
from breakdown.model.problem import TrainingProblem, mirrored
from breakdown.model.scaling import Scaling
from breakdown.model.space import Space, build_space

_NARROWEST_COLUMN = 1e-100
_FAR = 1e30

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
    standardize: bool | Literal["fixed"] | Scaling = field(default="fixed", compare=False)
    """With "fixed", it takes the mean and standard deviation whatever the loss."""
    intercept_scaling: float = math.inf
    """As in `TrainingProblem`."""
    weights: Floats | None = field(default=None, compare=False, repr=False)
    """Of the rows, all above 0. The objective is then their weighted mean."""
    copies: Ints | None = field(default=None, compare=False, repr=False)
    """As in `TrainingProblem`. A row's copies share its weight."""

    @property
    def free_intercept(self) -> bool:
        unpenalised = self.intercept_scaling > 0 and set(self.regularizations) == {0}
        return self.intercept_scaling == math.inf or unpenalised

    def grid(self, n_rows: int) -> list[float]:
        """From the largest λ down."""
        if self.inverse_strength is not None:
            total = n_rows if self.weights is None else float(self.weights.sum())
            return [1 / (total * self.inverse_strength * (2 - self.l1_ratio))]
        return sorted(set(self.regularizations), reverse=True)

    def class_weights(self, signs: Floats) -> ClassWeights:
        """Those of the heaviest row, so that any other has a share of at most 1 of them."""
        pair = self.balanced(signs) if isinstance(self.class_weight, str) else self.class_weight
        return pair[0] * self.heaviest, pair[1] * self.heaviest

    @property
    def heaviest(self) -> float:
        """The largest of the rows' weights over their mean."""
        if self.weights is None:
            return 1
        copies = np.ones(len(self.weights)) if self.copies is None else self.copies
        return float((self.weights / copies).max() / (self.weights.sum() / copies.sum()))

    def balanced(self, signs: Floats) -> ClassWeights:
        negatives, positives = np.bincount(signs > 0, self.weights, 2).tolist()
        total = negatives + positives
        return total / (2 * negatives), total / (2 * positives)

    def scaling(self, rows: Floats) -> Scaling:
        if isinstance(self.standardize, Scaling):
            return self.standardize
        if not self.standardize:
            return Scaling.of(rows, False)
        estimate = Scaling.robust if self._scales_robustly else Scaling.weighted
        return estimate(rows, self.weights)

    @property
    def _scales_robustly(self) -> bool:
        """One far row would squash a column, and so undo what a bounded loss is for."""
        return self.standardize is True and not self.loss.convex

    def within_reach(self, rows: Floats, scaling: Scaling) -> Floats:
        """A bounded loss is flat far out, so a row that would overflow is moved in on its ray."""
        if self.loss.convex:
            return rows
        reach = _FAR ** (1 / self.kernel.degree if self.kernel.type == "polynomial" else 1)
        extremes = scaling.apply(np.array([rows.min(axis=0), rows.max(axis=0)]))
        if not self.standardize or np.abs(extremes).max() <= reach:
            return rows
        inputs = scaling.apply(rows)
        excess = np.abs(inputs).max(axis=1, keepdims=True) / reach
        return np.where(excess > 1, scaling.undo(inputs / np.maximum(excess, 1)), rows)

    def space(
        self, rows: Floats, direction: Floats | None = None, landmark_rows: Ints | None = None
    ) -> Space:
        """It also spans `direction`, given as coefficients in the table's units."""
        scaling = self.scaling(rows)
        rows = self.within_reach(rows, scaling)
        spanned = None if direction is None else scaling.unit_direction(direction)
        rotatable, collinearity = self.l1_ratio == 0, self.collinearity(rows)
        return build_space(
            rows,
            scaling,
            self.kernel,
            rotatable,
            spanned,
            landmark_rows,
            collinearity,
            self.free_intercept,
        )

    def collinearity(self, rows: Floats) -> Collinearity | None:
        """What leaves the fit undetermined. A penalty settles it, so then there is none."""
        if self.grid(len(rows)) != [0]:
            return None
        spans = np.inf if self.standardize else np.ptp(rows, axis=0)
        if np.any((spans > 0) & (spans < _NARROWEST_COLUMN)):
            raise MethodError(
                "features_too_small",
                "A feature varies too little for an unpenalised fit in double precision. Set "
                "`standardize` to true, or rescale the column.",
            )
        by_mean = self.standardize in (True, "fixed") and not self._scales_robustly
        # Rows that are centred on their mean have no relation with a constant term in any case.
        if self.intercept_scaling or by_mean:
            return find_collinearity(rows)
        return find_collinearity(mirrored(rows - self.scaling(rows).center))

    def problem(self, space: Space, signs: Floats, class_weights: ClassWeights) -> TrainingProblem:
        """At the largest λ of the grid."""
        copies = np.ones(len(signs)) if self.copies is None else self.copies
        weights = row_weights(signs, class_weights) / copies.sum()
        if self.weights is not None:
            weights *= self.weights / (self.weights / copies).max()
        largest = self.grid(len(signs))[0]
        return TrainingProblem(
            space.features,
            signs,
            weights,
            self.loss,
            largest,
            self.l1_ratio,
            self.intercept_scaling,
            copies=self.copies,
        )


def row_weights(signs: Floats, class_weights: ClassWeights) -> Floats:
    return np.where(signs > 0, float(class_weights[1]), float(class_weights[0]))
