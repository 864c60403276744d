"""A linear model of sparse rows. They are scaled but never shifted, since that would fill them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats, Ints
from breakdown.model import kernels
from breakdown.model.columns import Scaling
from breakdown.model.predictor import Predictor
from breakdown.model.problem import BinaryProblem, reducible_share
from breakdown.model.space import Space, require_moderate
from breakdown.model.spec import ClassWeights, ModelSpec

_CONSTANT = 1e-13
_MOST_ENTRIES = 1000


def squared_lengths(rows: Any) -> Floats:
    """Of dense rows or sparse ones."""
    if not sparse.issparse(rows):
        return kernels.squared_lengths(rows)
    return squared(rows) @ np.ones(rows.shape[1])


def squared(rows: Any) -> Any:
    return with_entries(rows, rows.data**2) if sparse.issparse(rows) else rows**2


def with_entries(rows: Any, entries: Floats) -> Any:
    """It shares the rows' indices."""
    return sparse.csr_array((entries, rows.indices, rows.indptr), rows.shape)


def spliced(rows: Any, origins: Ints, points: Floats) -> Any:
    """Takes these places among the rows, dense or sparse, followed by the points."""
    if sparse.issparse(rows):
        return sparse.vstack([rows, sparse.csr_array(points)], "csr")[origins]
    # Stacking them first would copy a long table twice.
    taken, new = rows.take(origins, axis=0, mode="clip"), np.flatnonzero(origins >= len(rows))
    taken[new] = points[origins[new] - len(rows)]
    return taken


@dataclass(frozen=True)
class SparseScaling(Scaling):
    """`center` is 0. A free intercept makes up for that, and no other may be standardised."""

    mean: Floats
    """What standardising would have taken off."""

    @classmethod
    def of(cls, rows: Any, standardize: bool, weights: Floats | None = None) -> "SparseScaling":
        n, width = rows.shape
        if not standardize:
            return cls(np.zeros(width), np.ones(width), np.zeros(width))
        peak = abs(rows).max(axis=0).toarray()
        peak[peak == 0] = 1
        columns, entries = rows.indices, rows.data / peak[rows.indices]
        weights = np.ones(n) if weights is None else weights
        each, total = np.repeat(weights, np.diff(rows.indptr)), weights.sum()
        mean = np.bincount(columns, each * entries, width) / total
        squares = np.bincount(columns, each * (entries - mean[columns]) ** 2, width)
        is_full = np.bincount(columns, minlength=width) == n
        of_zeros = np.maximum(total - np.bincount(columns, each, width), 0) * ~is_full
        spread = np.sqrt((squares + of_zeros * mean**2) / total)
        varies = spread > _CONSTANT * np.sqrt(n)
        return cls(np.zeros(width), np.where(varies, spread, 1.0) * peak, mean * peak)

    def apply(self, rows: Any) -> Any:
        if not sparse.issparse(rows):
            return super().apply(rows)
        if np.all(self.scale == 1):
            return rows
        return with_entries(rows, rows.data / self.scale[rows.indices])


@dataclass(frozen=True)
class SparseSpace(Space):
    """The scaled rows are their own coordinates."""

    scaling: SparseScaling

    def distances_from(self, row: int, others: Ints) -> Floats:
        rows = centred_where_full(self.features)[0]
        rows, own = rows[others], rows[[row]].toarray()[0]
        return np.sqrt(np.maximum(squared_lengths(rows) - 2 * (rows @ own) + own @ own, 0))

    def point_at(self, centre: Floats, offset: Floats) -> Floats:
        """With few entries, since a witness may hold many copies of it."""
        if len(offset) <= _MOST_ENTRIES:
            return centre + offset
        kept = np.argpartition(-np.abs(offset), _MOST_ENTRIES)[:_MOST_ENTRIES]
        room = offset @ offset - (centre @ centre - centre[kept] @ centre[kept])
        if not room > 0:
            return centre + offset
        point = np.zeros(len(offset))
        point[kept] = centre[kept] + offset[kept] * np.sqrt(room) / np.linalg.norm(offset[kept])
        return point

    def predictor(self, theta: Floats, logistic: bool = False) -> Predictor:
        own, mean = super().predictor(theta, logistic), self.scaling.mean
        intercept = own.intercept + float(own.coefficients @ (mean / own.scale))
        return replace(own, center=mean, intercept=intercept)


@dataclass(frozen=True)
class SparseProblem(BinaryProblem):
    features: Any
    absorbs_points = True

    def lifted(self) -> "SparseProblem":
        if not self.has_intercept:
            return self
        constant = sparse.csr_array(np.full((self.n_rows, 1), self.intercept_scaling))
        features = sparse.hstack([self.features, constant], "csr")
        return replace(self, features=features, intercept_scaling=0.0)

    @cached_property
    def lengths(self) -> Floats:
        return np.sqrt(squared_lengths(self.features))

    @property
    def reducible(self) -> float:
        return reducible_share(
            self.lengths[:, None].copy(), self.signs, self.weights, float(self.ridge)
        )

    @cached_property
    def stiffness(self) -> Floats:
        """The penalty's second derivative along each entry of θ."""
        return 2 * np.append(self.intercept_weights[0], np.full(self.dimension, self.ridge))

    def weighted_sum(self, factors: Floats) -> Floats:
        """Σ factorᵢ·(1, xᵢ), for one vector of factors or for each column."""
        return np.concatenate([factors.sum(axis=0)[None], self.features.T @ factors])

    def restricted(self, rows: Ints) -> "SparseProblem":
        weights = self.weights[rows] * (self.n_rows / len(rows))
        return replace(self, features=self.features[rows], signs=self.signs[rows], weights=weights)


def sparse_problem(
    rows: Any, signs: Floats, spec: ModelSpec, class_weights: ClassWeights
) -> tuple[Space, BinaryProblem]:
    """For a convex loss with a ridge penalty and the linear kernel."""
    if isinstance(given := spec.standardize, Scaling):
        scaling = SparseScaling(np.zeros(rows.shape[1]), given.scale, given.center)
    else:
        scaling = SparseScaling.of(rows, bool(given), spec.weights)
    space = SparseSpace(rows, scaling, spec.kernel, None, scaling.center, None, scaling.apply(rows))
    problem = SparseProblem(**vars(spec.binary_problem(space, signs, class_weights)))
    require_moderate(float(problem.lengths.max()) ** 2)
    return space, problem


def centred_where_full(rows: Any) -> tuple[Any, Floats]:
    """The rows less a centre, and that centre. It is 0 in each column that holds a zero.

    Only a full column, such as a time, can be so far from 0 that rounding hides its spread.
    """
    centre = np.zeros(rows.shape[1])
    full = np.flatnonzero(np.bincount(rows.indices) == rows.shape[0])
    if not len(full):
        return rows, centre
    centre[full] = np.median(rows[:, full].toarray(), axis=0)
    return with_entries(rows, rows.data - centre[rows.indices]), centre
