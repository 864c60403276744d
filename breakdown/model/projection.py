"""Weighted least squares on a regression's columns, without a dense dummy for any fixed effect.

The first factor is removed by its groups' means, the others through their Gram matrix, and the
features by an SVD of what is left of them. A vector is *whitened* once each entry is multiplied by
the root of its row's curvature, which makes the three parts orthogonal.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, qr

from breakdown.arrays import Bools, Floats, Ints, quotients, row_blocks
from breakdown.errors import MethodError
from breakdown.model.kernels import squared_lengths

MOST_OTHER_LEVELS = 6000
"""Of all factors but the first. Their Gram matrix is dense."""
_ALIASED, _ALIASED_LEVEL = 1e-11, 1e-10
_IDENTIFIED = 1e-7
_ENTRIES_AT_ONCE = 2_000_000


def by_levels(factors: Sequence[Ints]) -> tuple[Ints, ...]:
    """The factor with the most levels first, which is the cheapest order."""
    return tuple(sorted(factors, key=lambda codes: -codes.max()))


def _indicators(codes: Ints) -> sparse.csr_array:
    places = np.arange(len(codes) + 1)
    return sparse.csr_array((np.ones(len(codes)), codes, places), (len(codes), codes.max() + 1))


class Projection:
    def __init__(
        self,
        features: Floats,
        factors: Sequence[Ints],
        has_intercept: bool,
        curvatures: Floats,
        stiffness: Floats,
    ) -> None:
        n = len(curvatures)
        self.features, self.curvatures, self.stiffness = features, curvatures, stiffness
        self.roots = np.sqrt(curvatures)
        self.has_intercept = has_intercept and not factors
        """Whether θ's first entry means anything."""
        self.groups = factors[0] if factors else np.zeros(n, np.int64)
        """Each row's level of the first factor. An intercept is a factor with one level."""
        self._first = _indicators(self.groups)
        totals = self._first.T @ curvatures * bool(factors or has_intercept)
        self._per_total = quotients(1, totals)
        self._others = (
            sparse.hstack([*map(_indicators, factors[1:])], "csr") if factors[1:] else None
        )
        self._level_axes = self._whitened_levels()
        self._decompose()

    @cached_property
    def _level_means(self) -> sparse.csr_array:
        """groups × the other factors' levels"""
        shares = self.curvatures * self._per_total[self.groups]
        return sparse.csr_array(self._first.T @ sparse.diags_array(shares) @ self._others)

    def _whitened_levels(self) -> Floats:
        """levels × rank: combinations of the other factors' dummies that are orthonormal."""
        if self._others is None:
            return np.empty((0, 0))
        if self._others.shape[1] > MOST_OTHER_LEVELS:
            raise MethodError(
                "too_many_fixed_effects",
                f"Besides the largest, the fixed effects have {self._others.shape[1]:,} levels, "
                f"and the limit is {MOST_OTHER_LEVELS:,}.",
            )
        weighted = sparse.diags_array(self.curvatures) @ self._others
        gram = (
            self._others.T @ weighted - (self._first.T @ weighted).T @ self._level_means
        ).toarray()
        sizes = np.sqrt(weighted.sum(axis=0))
        sizes[sizes == 0] = 1
        gram /= sizes
        gram /= sizes[:, None]
        factor, order, rank, _ = lapack.dpstrf(gram.T, _ALIASED_LEVEL, overwrite_a=1)
        # LAPACK takes its first pivot, however small that is.
        rank *= bool(factor[0, 0] ** 2 > _ALIASED_LEVEL)
        # An identity in place of the aliased part lets the factor be inverted where it lies.
        factor[rank:, rank:] = np.eye(len(sizes) - rank)
        inverse = lapack.dtrtri(factor, overwrite_c=1)[0]
        axes = np.zeros((len(sizes), rank))
        for row, level in enumerate(order[:rank] - 1):
            axes[level, row:] = inverse[row, row:rank] / sizes[level]
        return axes

    def _by_factors(self, forces: Floats) -> Floats:
        """The fixed effects' fit to each column, which is given times the curvatures."""
        effects = (self._first.T @ forces * self._per_total[:, None])[self.groups]
        if self._others is None:
            return effects
        sums = self._others.T @ (forces - self.curvatures[:, None] * effects)
        levels = self._level_axes @ (self._level_axes.T @ sums)
        return effects + self._others @ levels - (self._level_means @ levels)[self.groups]

    def without_factors(self, columns: Floats) -> Floats:
        """Each column's residuals from the fixed effects, or from the intercept."""
        # The second pass takes out the rounding of the first.
        for _ in range(2):
            columns = columns - self._by_factors(self.curvatures[:, None] * columns)
        return columns

    def _decompose(self) -> None:
        self.residual_features = self.without_factors(self.features)
        squares = np.einsum("i,ij,ij->j", self.curvatures, self.features, self.features)
        squares += self.stiffness
        self.sizes = sizes = np.where(squares > 0, np.sqrt(squares), 1.0)
        """Of each feature, whitened."""
        whitened = self.roots[:, None] * self.residual_features
        stacked = np.vstack([whitened, np.diag(np.sqrt(self.stiffness))]) / sizes
        upper = qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1]
        _, values, directions = np.linalg.svd(upper)
        kept = values > _ALIASED
        self.axes: Floats = directions[kept].T / values[kept] / sizes[:, None]
        """features × rank: the change in β for each whitened coordinate."""
        self._open = directions[~kept].T
        self.feature_basis: Floats = whitened @ self.axes
        self.condition: float = max([1.0, *(1 / values[kept]), self._level_condition])
        self.rounding: float = 1e-9 + 1e-14 * self.condition
        """Relative, in anything that is worked out from it."""
        self._noise = 1e-13 + 10 * values[~kept].max(initial=0)

    @property
    def _level_condition(self) -> float:
        if self._others is None or not self._level_axes.size:
            return 1.0
        return float((self._others.T @ self.curvatures) @ squared_lengths(self._level_axes))

    @property
    def width(self) -> int:
        """Of `basis`."""
        return self.axes.shape[1] + self._level_axes.shape[1]

    @property
    def rank(self) -> int:
        return self.width + int(np.count_nonzero(self._per_total))

    def basis(self, rows: Ints | slice) -> Floats:
        """Whitened rows whose products are the hat matrix, but for the first factor's part."""
        if self._others is None:
            return self.feature_basis[rows]
        groups, places = np.unique(self.groups[rows], return_inverse=True)
        levels = self._others[rows] @ self._level_axes
        levels -= (self._level_means[groups] @ self._level_axes)[places]
        return np.hstack([self.feature_basis[rows], self.roots[rows, None] * levels])

    def basis_times(self, vectors: Floats) -> Callable[[slice], Floats]:
        """`basis(rows) @ vectors`, in a time that does not grow with the number of levels."""
        of_features, of_levels = np.split(vectors, [self.axes.shape[1]])
        if (others := self._others) is None:
            return lambda rows: self.feature_basis[rows] @ of_features
        effects = self._level_axes @ of_levels
        means = self._level_means @ effects

        def products(rows: slice) -> Floats:
            levels = self.roots[rows, None] * (others[rows] @ effects - means[self.groups[rows]])
            return self.feature_basis[rows] @ of_features + levels

        return products

    @cached_property
    def group_parts(self) -> Floats:
        """The first factor adds the product of these to the hat matrix, for rows of one group."""
        return self.roots * np.sqrt(self._per_total)[self.groups]

    @cached_property
    def basis_leverages(self) -> Floats:
        if self._others is None:
            return squared_lengths(self.feature_basis)
        # In the groups' order, each group's mean is worked out about once.
        order, leverages = np.argsort(self.groups, kind="stable"), np.empty(len(self.roots))
        for block in row_blocks(len(order), _ENTRIES_AT_ONCE // (self.width + 1) + 1):
            leverages[order[block]] = squared_lengths(self.basis(order[block]))
        return leverages

    @property
    def leverages(self) -> Floats:
        return self.basis_leverages + self.group_parts**2

    @cached_property
    def _feature_means(self) -> Floats:
        return self.curvatures @ self.features * self._per_total[0] * self.has_intercept

    def _on_features(self, vectors: Floats) -> Floats:
        """Each a·θ as a function of β, since the intercept follows from the means."""
        return vectors[:, 1:] - np.outer(vectors[:, 0], self._feature_means)

    def identifies(self, vectors: Floats) -> Bools:
        """Whether each a·θ is the same at every minimiser."""
        own = self._on_features(vectors)
        terms = np.abs(vectors[:, 1:]) + np.abs(np.outer(vectors[:, 0], self._feature_means))
        lengths = np.linalg.norm(terms / self.sizes, axis=1)
        # A small column has only a small part in its collinearity with large ones, as a duration
        # has beside two dates. So the allowance follows the probe's own condition, not the worst.
        rounding = self._noise * (lengths + np.linalg.norm(own @ self.axes, axis=1))
        parts = np.linalg.norm(own / self.sizes @ self._open, axis=1)
        within = parts <= np.minimum(rounding, _IDENTIFIED * lengths)
        return within & ((vectors[:, 0] == 0) | self.has_intercept)

    def influences(self, vectors: Floats) -> Floats:
        """probes × rows: the whitened k, so that a·θ moves by k·τ when the scores move by τ."""
        by_mean = self.roots * self._per_total[0] * self.has_intercept
        of_features = self._on_features(vectors) @ self.axes @ self.feature_basis.T
        return of_features + np.outer(vectors[:, 0], by_mean)

    def lengths(self, vectors: Floats) -> Floats:
        """The root of aᵀH⁻¹a for each a that is identified, and infinite for any other."""
        squares = squared_lengths(self._on_features(vectors) @ self.axes)
        squares += vectors[:, 0] ** 2 * self._per_total[0]
        return np.where(self.identifies(vectors), np.sqrt(squares), np.inf)

    def projected(self, whitened: Floats) -> Floats:
        """The hat matrix times a vector."""
        targets = quotients(whitened, self.roots)
        return self.roots * self.fitted(targets, np.zeros(len(self.stiffness)))[1]

    def fitted(self, targets: Floats, beta: Floats) -> tuple[Floats, Floats, float]:
        """The changes in β and in the scores that best meet these changes in the scores.

        The penalty counts `beta` and its change together. The last figure is the step's length.
        """
        # A row of little curvature may have a huge target, so no move is taken as a difference.
        forces, curvatures = (self.curvatures * targets)[:, None], self.curvatures[:, None]
        by_factors = self._by_factors(forces)
        by_factors = (by_factors + self._by_factors(forces - curvatures * by_factors))[:, 0]
        left = self.roots * (targets - by_factors)
        coordinates = left @ self.feature_basis - (self.stiffness * beta) @ self.axes
        step = self.axes @ coordinates
        length = np.hypot(np.linalg.norm(self.roots * by_factors), np.linalg.norm(coordinates))
        return step, by_factors + self.residual_features @ step, float(length)
