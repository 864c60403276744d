"""The space in which a model is fitted: every kernel becomes a linear problem there.

    table's units → standardised inputs → the kernel's coordinates → less an origin → rotated

The origin and the rotation change no fit and no angle. They keep the numbers well conditioned.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr, solve_triangular

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.errors import MethodError
from breakdown.kernel_factor import KernelFactor, choose_landmarks
from breakdown.kernels import Kernel, Monomials, squared_lengths
from breakdown.predictor import Predictor

_FEW_MONOMIALS = 600
_LONGEST_ROW = 1e60


@dataclass(frozen=True)
class Scaling:
    center: Floats
    scale: Floats

    @classmethod
    def of(cls, rows: Floats, standardize: bool) -> "Scaling":
        """The mean and the population standard deviation; a constant column keeps its scale."""
        if not standardize:
            return cls(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
        center = rows.mean(axis=0)
        squares = np.zeros(rows.shape[1])
        for block in row_blocks(len(rows)):
            squares += squared_lengths((rows[block] - center).T)
        scale = np.sqrt(squares / len(rows))
        return cls(center, np.where(scale > 1e-14 * np.abs(center), scale, 1.0))

    def apply(self, rows: Floats) -> Floats:
        inputs = rows - self.center
        inputs /= self.scale
        return inputs

    def undo(self, inputs: Floats) -> Floats:
        return self.center + inputs * self.scale

    def unit_direction(self, coefficients: Floats) -> Floats:
        """Where coefficients in the table's units point, once the columns are standardised."""
        direction = coefficients / np.abs(coefficients).max() * self.scale
        return direction / np.linalg.norm(direction)


@dataclass(frozen=True)
class Space:
    rows: Floats
    """In the table's units."""
    scaling: Scaling
    kernel: Kernel
    lift: Monomials | KernelFactor | None
    origin: Floats
    rotation: Floats | None
    """Orthonormal columns that span the rows."""
    features: Floats
    landmark_rows: Ints | None = None

    @property
    def inputs(self) -> Floats:
        return self.scaling.apply(self.rows)

    def input_blocks(self) -> Iterator[Floats]:
        return (self.scaling.apply(self.rows[block]) for block in row_blocks(len(self.rows)))

    def embed(self, inputs: Floats) -> Floats:
        lifted = inputs if self.lift is None else self.lift(inputs)
        return self.direction(lifted - self.origin)

    def direction(self, coefficients: Floats) -> Floats:
        return coefficients if self.rotation is None else coefficients @ self.rotation

    def coefficients(self, beta: Floats) -> Floats:
        return beta if self.rotation is None else beta @ self.rotation.T

    def predictor(self, theta: Floats, logistic: bool = False) -> Predictor:
        coefficients, landmarks = self.coefficients(theta[1:]), np.empty((0, self.rows.shape[1]))
        intercept = float(theta[0] - coefficients @ self.origin)
        if isinstance(self.lift, KernelFactor):
            coefficients = self.lift.landmark_coefficients(coefficients)
            landmarks = self.lift.landmarks
        center, scale = self.scaling.center, self.scaling.scale
        return Predictor(center, scale, self.kernel, intercept, coefficients, landmarks, logistic)

    def projected(self, theta: Floats, source: "Space") -> Floats:
        """A model from another extension of the same space, in this one's coordinates."""
        if isinstance(self.lift, KernelFactor):
            values = source.embed(self.lift.landmarks) @ theta[1:]
            return np.append(theta[0], solve_triangular(self.lift.lower, values, lower=True))
        return np.append(theta[0], self.direction(source.coefficients(theta[1:])))

    def residual(self, weights: Floats) -> float:
        """How much of the rows the coordinates miss; see `KernelFactor.residual`."""
        if not isinstance(self.lift, KernelFactor):
            return 0.0
        return self.lift.residual(self.inputs, self.features, weights)

    def spanning(self, inputs: Floats) -> "Space":
        """A space that holds these new points too. Its first coordinates are this one's."""
        if isinstance(self.lift, KernelFactor):
            lift = self.lift.extended(inputs)
            if lift is self.lift:
                return self
            origin = np.zeros(len(lift.landmarks))
            return replace(self, lift=lift, origin=origin, features=lift(self.inputs))
        if self.rotation is None or self.rotation.shape[0] == self.rotation.shape[1]:
            return self
        lifted = (inputs if self.lift is None else self.lift(inputs)) - self.origin
        outside = lifted - lifted @ self.rotation @ self.rotation.T
        lifted = lifted[squared_lengths(outside) > 1e-24 * squared_lengths(lifted)]
        if not len(lifted):
            return self
        both = qr(np.column_stack([self.rotation, lifted.T]), mode="economic")[0]
        rotation = np.column_stack([self.rotation, both[:, self.rotation.shape[1] :]])
        padding = rotation.shape[1] - self.rotation.shape[1]
        features = np.pad(self.features, ((0, 0), (0, padding)))
        return replace(self, rotation=rotation, features=features)


def build_space(
    rows: Floats,
    scaling: Scaling,
    kernel: Kernel,
    rotatable: bool = True,
    direction: Floats | None = None,
    landmark_rows: Ints | None = None,
) -> Space:
    """`rotatable` is false under an ℓ1 penalty. The space also spans a given `direction`."""
    features, lift = scaling.apply(rows), None
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.max(kernel.diagonal(features)) < _LONGEST_ROW**2:
            raise MethodError(
                "features_too_large",
                "The features are too large for this kernel in double precision. Set "
                "`standardize` to true, rescale the columns, or lower the `degree`.",
            )
    if kernel.type != "linear":
        if kernel.dimension(rows.shape[1]) > max(_FEW_MONOMIALS, min(len(rows), 2000)):
            if landmark_rows is None:
                landmark_rows = choose_landmarks(kernel, features)
            factor = KernelFactor.over(kernel, features[landmark_rows])
            origin, features = np.zeros(len(landmark_rows)), factor(features)
            return Space(rows, scaling, kernel, factor, origin, None, features, landmark_rows)
        lift = Monomials(kernel, rows.shape[1])
        features = lift(features)

    # A middle value of each column, which an outlier cannot drag as it would the mean.
    sample = features[:: len(rows) // 500 + 1]
    origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    features -= origin
    rotation = None
    if rotatable and (features.shape[1] > len(rows) + 1 or _has_far_row(features)):
        spanned = features if direction is None else np.vstack([features, direction])
        # Pivoting gives the farthest row an axis of its own, so that it swamps no other.
        rotation = qr(spanned.T, mode="economic", pivoting=True)[0]
        features = features @ rotation
    return Space(rows, scaling, kernel, lift, origin, rotation, np.ascontiguousarray(features))


def _has_far_row(features: Floats) -> bool:
    lengths = squared_lengths(features)
    middle = len(lengths) // 2
    return bool(lengths.max() > 1e8 * np.partition(lengths, middle)[middle] > 0)
