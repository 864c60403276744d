"""The space in which a model is fitted: every kernel becomes a linear problem there.

    table's units → any transform → standardised inputs → the kernel's coordinates
        → less an origin → rotated

The origin and the rotation change no fit and no angle. They keep the numbers well conditioned.
Only a free intercept can make up for an origin; any other keeps it at 0.
Without a penalty, the rotation also leaves out the directions in which no clean row varies.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr, solve_triangular

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.compiling import compiled, linked
from breakdown.errors import MethodError
from breakdown.model.columns import Collinearity, Scaling
from breakdown.model.kernels import (
    Kernel,
    KernelFactor,
    Monomials,
    choose_landmarks,
    squared_lengths,
)
from breakdown.model.predictor import Predictor
from breakdown.model.transforms import Transform, transformed

_FEW_MONOMIALS = 600
_LONGEST_ROW = 1e60


@dataclass(frozen=True)
class Space:
    rows: Floats
    """In the table's units, but after any `transform`."""
    scaling: Scaling
    kernel: Kernel
    lift: Monomials | KernelFactor | None
    origin: Floats
    rotation: Floats | None
    """Orthonormal columns that span the rows."""
    features: Floats
    landmark_rows: Ints | None = None
    collinearity: Collinearity | None = None
    """Given if the space is held to the clean rows' span. New points are then projected on it."""
    transform: Transform | None = None

    def inputs_of(self, rows: Floats) -> Floats:
        """For rows in the table's units."""
        return self.scaling.apply(transformed(rows, self.transform))

    def row_at(self, inputs: Floats) -> Floats:
        """One in the table's units that has these inputs."""
        row = self.scaling.undo(inputs)
        return self.transform.undo(row) if self.transform else row

    @property
    def inputs(self) -> Floats:
        return self.scaling.apply(self.rows)

    def input_blocks(self) -> Iterator[Floats]:
        return (self.scaling.apply(self.rows[block]) for block in row_blocks(len(self.rows)))

    def distances_from(self, row: int, others: Ints) -> Floats:
        """Among the standardised inputs."""
        blocks = (self.rows[others[block]] - self.rows[row] for block in row_blocks(len(others)))
        return np.sqrt(
            np.concatenate([squared_lengths(one / self.scaling.scale) for one in blocks])
        )

    def embed(self, inputs: Floats) -> Floats:
        lifted = inputs if self.lift is None else self.lift(inputs)
        return self.direction(lifted - self.origin)

    def direction(self, coefficients: Floats) -> Floats:
        return coefficients if self.rotation is None else coefficients @ self.rotation

    def coefficients(self, beta: Floats) -> Floats:
        return beta if self.rotation is None else beta @ self.rotation.T

    def point_at(self, centre: Floats, offset: Floats) -> Floats:
        """centre + offset, or a point about there that is as far off and cheaper to hold."""
        return centre + offset

    def predictor(self, theta: Floats, logistic: bool = False) -> Predictor:
        coefficients, landmarks = self.coefficients(theta[1:]), np.empty((0, self.rows.shape[1]))
        intercept = float(theta[0] - coefficients @ self.origin)
        if isinstance(self.lift, KernelFactor):
            coefficients = self.lift.landmark_coefficients(coefficients)
            landmarks = self.lift.landmarks
        center, scale = self.scaling.center, self.scaling.scale
        plain = Predictor(center, scale, self.kernel, intercept, coefficients, landmarks, logistic)
        return replace(plain, transform=self.transform) if self.transform else plain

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
        if self.collinearity is not None:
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
    collinearity: Collinearity | None = None,
    free_intercept: bool = True,
) -> Space:
    """`rotatable` is false under an ℓ1 penalty. The space also spans a given `direction`."""
    lifted, lift = rows, None
    if kernel.type != "linear":
        lifted = scaling.apply(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            require_moderate(np.max(kernel.diagonal(lifted)))
        if kernel.dimension(rows.shape[1]) > max(_FEW_MONOMIALS, min(len(rows), 2000)):
            if landmark_rows is None:
                landmark_rows = choose_landmarks(kernel, lifted)
            factor = KernelFactor.over(kernel, lifted[landmark_rows])
            origin, features = np.zeros(len(landmark_rows)), factor(lifted)
            return Space(rows, scaling, kernel, factor, origin, None, features, landmark_rows)
        lift = Monomials(kernel, rows.shape[1])
        lifted = lift(lifted)
    # A linear kernel's rows are scaled as they are shifted, to spare a pass over a long table.
    shift = scaling if lift is None else Scaling.of(lifted, standardize=False)

    # A middle value of each column, which an outlier cannot drag as it would the mean.
    sample = shift.apply(lifted[:: len(rows) // 500 + 1])
    origin, rotation = np.sort(sample, axis=0)[len(sample) // 2], None
    if collinearity is not None:
        rotation, direction = collinearity.basis(scaling.scale), None
        # Among the rows, so that every point of the space obeys their relations.
        anchor = sample[np.argmin(squared_lengths(sample - origin))]
        origin = anchor + rotation @ ((origin - anchor) @ rotation)
    if not free_intercept:
        origin = np.zeros_like(origin)
    features, lengths = np.empty(lifted.shape), np.empty(len(rows))
    longest = _fill_shifted(
        _read_only(lifted), shift.center, shift.scale, origin, features, lengths
    )
    require_moderate(longest)
    if rotation is not None:
        features = features @ rotation
    if rotatable and (features.shape[1] > len(rows) + 1 or _has_far_row(lengths)):
        spanned = features if direction is None else np.vstack([features, direction])
        # Pivoting gives the farthest row an axis of its own, so that it swamps no other.
        axes = qr(spanned.T, mode="economic", pivoting=True)[0]
        features, rotation = features @ axes, axes if rotation is None else rotation @ axes
    return Space(rows, scaling, kernel, lift, origin, rotation, features, None, collinearity)


def require_moderate(squared_length: float) -> None:
    if not squared_length < _LONGEST_ROW**2:
        raise MethodError(
            "features_too_large",
            "The features are too large for this kernel in double precision. Set "
            "`standardize` to true, rescale the columns, or lower the `degree`.",
        )


def _read_only(rows: Floats) -> Floats:
    """Of the one type for which the kernel is compiled: a stored table cannot be written."""
    view = np.ascontiguousarray(rows, float).view()
    view.flags.writeable = False
    return view


@linked(fastmath={"reassoc"})
def _squared_length(row: Floats) -> float:
    total = 0.0
    for j in range(len(row)):
        total += row[j] * row[j]
    return total


@compiled(error_model="numpy")
def _fill_shifted(
    rows: Floats, center: Floats, scale: Floats, origin: Floats, out: Floats, lengths: Floats
) -> float:
    """Also each new row's squared length. Returns the largest of those and the origin's."""
    longest = _squared_length(origin)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            out[i, j] = (rows[i, j] - center[j]) / scale[j] - origin[j]
        lengths[i] = _squared_length(out[i])
        longest = max(longest, lengths[i]) if np.isfinite(lengths[i]) else np.inf
    return longest


def _has_far_row(lengths: Floats) -> bool:
    middle = len(lengths) // 2
    return bool(lengths.max() > 1e8 * np.partition(lengths, middle)[middle] > 0)
