"""A model's specification, and the problem that it poses on a table."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.errors import MethodError
from breakdown.model.classes import ClassProblem
from breakdown.model.columns import Collinearity, Scaling, find_collinearity
from breakdown.model.kernels import Kernel
from breakdown.model.losses import LOSSES, Loss
from breakdown.model.problem import BinaryProblem, TrainingProblem, mirrored
from breakdown.model.space import Space, build_space
from breakdown.model.transforms import Transform, transformed

_NARROWEST_COLUMN = 1e-100
_FAR = 1e30

ClassWeights = Any
"""Of two classes, the negative's and the positive's. Of more, as in `ClassProblem`."""


@dataclass(frozen=True)
class ModelSpec:
    loss: Loss
    regularizations: tuple[float, ...] = ()
    """One λ, or several to tune over; none if `inverse_strength` is given."""
    inverse_strength: float | None = None
    """scikit-learn's C."""
    l1_ratio: float = 0.0
    class_weight: Literal["balanced"] | tuple[float, ...] = (1.0, 1.0)
    """One for each class. Of two, the negative comes first."""
    kernel: Kernel = field(default_factory=Kernel)
    standardize: bool | Literal["fixed"] | Scaling = field(default="fixed", compare=False)
    """With "fixed", it takes the mean and standard deviation whatever the loss."""
    intercept_scaling: float = math.inf
    """As in `TrainingProblem`."""
    weights: Floats | None = field(default=None, compare=False, repr=False)
    """Of the rows, all above 0. The objective is then their weighted mean."""
    copies: Ints | None = field(default=None, compare=False, repr=False)
    """As in `TrainingProblem`. A row's copies share its weight."""
    n_classes: int = 2
    """Rows' *targets* are ±1 if there are two, and else each one's class, from 0."""
    cut: float = 0.0
    """As in `TrainingProblem`."""
    transform: Literal["rank", "clip"] | Transform | None = field(default=None, compare=False)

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

    def class_weights(self, targets: Floats) -> ClassWeights:
        """Those of the heaviest row, so that any other has a share of at most 1 of them."""
        if self.n_classes == 2:
            given = self.class_weight
            negative, positive = self.balanced(targets) if isinstance(given, str) else given
            return negative * self.heaviest, positive * self.heaviest
        if not isinstance(self.class_weight, str):
            # As in liblinear, the rest weighs 1.
            return self.heaviest * np.column_stack([np.ones(self.n_classes), self.class_weight])
        counts = np.bincount(targets.astype(np.int64), self.weights, self.n_classes)
        rests = (1 - np.eye(self.n_classes)) @ counts
        parts = self.n_classes if self.loss == LOSSES["logistic"] else 2
        return self.heaviest * counts.sum() / parts / np.column_stack([rests, counts])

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

    def transform_of(self, rows: Floats) -> Transform | None:
        if not isinstance(self.transform, str):
            return self.transform
        return Transform.of(self.transform, rows, self.weights, self.standardize == "fixed")

    def transformed(self, rows: Floats) -> Floats:
        """What `scaling` and `collinearity` take."""
        return transformed(rows, self.transform_of(rows))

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
        self,
        rows: Floats,
        direction: Floats | None = None,
        landmark_rows: Ints | None = None,
        whole: bool = False,
    ) -> Space:
        """It also spans `direction`, given as coefficients in the table's units.

        Unless it is `whole`, it may leave out the directions that no row has.
        """
        transform = self.transform_of(rows)
        rows = transformed(rows, transform)
        scaling = self.scaling(rows)
        rows = self.within_reach(rows, scaling)
        spanned = None if direction is None else scaling.unit_direction(direction)
        rotatable, collinearity = self.l1_ratio == 0 and not whole, self.collinearity(rows)
        space = build_space(
            rows,
            scaling,
            self.kernel,
            rotatable,
            spanned,
            landmark_rows,
            collinearity,
            self.free_intercept,
        )
        return replace(space, transform=transform)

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

    def problem(
        self, space: Space, targets: Floats, class_weights: ClassWeights
    ) -> TrainingProblem:
        """At the largest λ of the grid."""
        if self.n_classes == 2:
            return self.binary_problem(space, targets, class_weights)
        each = self.weights
        each = each if each is None or self.copies is None else each / self.copies
        return ClassProblem(
            space.features,
            targets.astype(np.int64),
            class_weights,
            self.loss,
            self.grid(len(targets))[0],
            self.l1_ratio,
            self.intercept_scaling,
            None if each is None else each / each.max(),
            self.copies,
        )

    def binary_problem(
        self, space: Space, signs: Floats, class_weights: ClassWeights
    ) -> BinaryProblem:
        copies = np.ones(len(signs)) if self.copies is None else self.copies
        weights = row_weights(signs, class_weights) / copies.sum()
        if self.weights is not None:
            weights *= self.weights / (self.weights / copies).max()
        largest = self.grid(len(signs))[0]
        return BinaryProblem(
            space.features,
            signs,
            weights,
            self.loss,
            largest,
            self.l1_ratio,
            self.intercept_scaling,
            copies=self.copies,
            cut=self.cut,
        )


def row_weights(signs: Floats, class_weights: ClassWeights) -> Floats:
    return np.where(signs > 0, float(class_weights[1]), float(class_weights[0]))
