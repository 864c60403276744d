"""Least-squares refits without some units, many at once, from the clean fit alone.

With an orthonormal basis B of the whitened columns, and M = I − BᵀB over the dropped rows, the
whitened residuals ρ gain B·M⁻¹·Bᵀρ over those rows, and a probe's influences B·c become B·M⁻¹·c.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from breakdown.arrays import Bools, Floats, Ints, row_blocks
from breakdown.proof.changes import Edit
from breakdown.proof.regression.hat import Hat, layouts_of
from breakdown.proof.regression.question import RegressionQuestion

_MOST_ENTRIES, _ENTRIES_AT_ONCE = 10_000_000, 500_000
_MOST_GROWTH = 1e3
"""Of ‖M⁻¹‖. Past it a set may lose rank, which only a refit can tell."""
_SHIFT = 1e-10
"""Makes every M invertible. It is far less than the rounding that is allowed for."""


@dataclass(frozen=True)
class Figures:
    """sets × probes. A doubt is infinite where a set has no fit, or leaves that probe open."""

    values: Floats
    doubts: Floats
    errors: Floats
    """NaN where there is none."""
    error_doubts: Floats
    df: Floats
    """Of each set's tests."""

    @classmethod
    def unknown(cls, sets: int, probes: int) -> "Figures":
        filled = (np.full((sets, probes), each) for each in (0.0, math.inf, math.nan, 0.0))
        return cls(*filled, df=np.full(sets, math.nan))  # type: ignore[misc]

    def __getitem__(self, sets: Ints | slice) -> "Figures":
        """For a slice, writing to it writes to these."""
        return Figures(*(each[sets] for each in vars(self).values()))


def _by_code(codes: Ints) -> sparse.csr_array:
    """codes × rows"""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


@dataclass(frozen=True, eq=False)
class Downdates:
    """A set is a row of `Hat.units`, padded with −1."""

    hat: Hat

    @classmethod
    def of(cls, question: RegressionQuestion) -> "Downdates | None":
        """None unless the refits are least squares under one penalty, and the basis fits."""
        problem = question.problem
        moving = problem.penalty_on_mean or problem.scale_weights is not None
        if not problem.loss.quadratic or question.contamination.edit is not Edit.DROP:
            return None
        if problem.regularization and moving:
            return None
        found = cls(Hat.of(question, 0))
        if question.suspects.groups is not None and len(layouts_of(question)) > 1:
            # Each unit that has a dummy of its own would lose rank.
            other = cls(Hat.of(question, 0, layout=1))
            found = other if other._apart.all() and not found._apart.all() else found
        rows = max(problem.n_distinct, (found.hat.units.max() + 2) * found._depth)
        return found if 0 < rows * found._width <= _MOST_ENTRIES else None

    @cached_property
    def _apart(self) -> Bools:
        """The rows whose level stays whole or goes whole, and so needs no column in B."""
        projection = self.hat.projection
        return self.hat.in_one_unit & (not projection.has_intercept) & (projection.group_parts > 0)

    @cached_property
    def _levels(self) -> Ints:
        """Of the first factor, that have a column in B."""
        projection = self.hat.projection
        return np.unique(projection.groups[~self._apart & (projection.group_parts > 0)])

    @property
    def _width(self) -> int:
        return self.hat.projection.width + len(self._levels)

    @cached_property
    def _depth(self) -> int:
        return int(min(self.hat.by_unit(np.ones(len(self._apart))).max(initial=1), self._width))

    def seconds(self, size: int, probes: int, tested: bool) -> float:
        """About, for each set of so many units."""
        side, n = min(size * self._depth, self._width), len(self._apart)
        solving = 1e-6 + 3e-8 * side**2 + 2e-9 * size * self._depth * self._width * (1 + side / 8)
        return solving + probes * 2e-7 + tested * (probes + 1) * n * (4e-9 + 1e-10 * self._width)

    @cached_property
    def _basis(self) -> Floats:
        projection = self.hat.projection
        levels = np.equal.outer(projection.groups, self._levels) * projection.group_parts[:, None]
        return np.hstack([projection.basis(slice(None)), levels])

    @cached_property
    def _of_units(self) -> tuple[Floats, Floats]:
        """For each unit, and then for none: a few rows with its own BᵀB, and its Bᵀρ."""
        hat, count = self.hat, self.hat.units.max() + 1
        roots, pulls = (
            np.zeros((count + 1, self._depth, self._width)),
            np.zeros((count + 1, self._width)),
        )
        members = _by_code(hat.units + 1)[1:]
        for unit, rows in enumerate(np.split(members.indices, members.indptr[1:-1])):
            own = self._basis[rows]
            pulls[unit] = hat.residuals[rows] @ own
            own = np.linalg.qr(own, mode="r") if len(own) > self._depth else own
            roots[unit, : len(own)] = own
        return roots, pulls

    def fill(self, figures: Figures, sets: Ints, vectors: Floats, tested: bool) -> Ints:
        """For probes without the intercept. Returns the places of the sets that need refits."""
        hat, projection, (roots, pulls) = self.hat, self.hat.projection, self._of_units
        lengths = np.where(vectors[:, 0], math.inf, projection.lengths(vectors))
        coordinates, left = np.zeros((len(vectors), self._width)), np.zeros(len(sets), bool)
        coordinates[:, : projection.axes.shape[1]] = vectors[:, 1:] @ projection.axes
        each = (sets.shape[1] * self._depth + len(vectors)) * self._width + tested * len(hat.units)
        for block in row_blocks(len(sets), _ENTRIES_AT_ONCE // (each + 1) + 1):
            chosen, out = sets[block], figures[block]
            columns = np.broadcast_to(coordinates.T, (len(chosen), *coordinates.T.shape))
            columns = np.dstack([pulls[chosen].sum(axis=1), *[columns] * tested])
            solved, growths = _solved(roots[chosen].reshape(len(chosen), -1, self._width), columns)
            left[block] = ~(growths < min(_MOST_GROWTH, 0.01 / projection.rounding))
            sizes = np.linalg.norm(hat.residuals) + np.linalg.norm(solved[..., 0], axis=1)
            radii = 2 * growths * (hat.inexactness + 2 * projection.rounding * sizes)
            out.values[:] = vectors @ hat.question.fit.theta + solved[..., 0] @ coordinates.T
            out.doubts[:] = np.outer(radii + 1e-300, lengths)
            if tested:
                self._fill_errors(out, chosen, solved, radii, 4 * growths * projection.rounding)
        figures.errors[:, ~np.isfinite(lengths)] = math.nan
        return np.flatnonzero(left)

    def _fill_errors(
        self, out: Figures, sets: Ints, solved: Floats, radii: Floats, stretches: Floats
    ) -> None:
        """ρ is within `radii` of the true one, and each M⁻¹·c within `stretches` of its length."""
        hat, test = self.hat, self.hat.question.test
        assert test is not None
        there = np.ones((len(self._of_units[0]), len(sets)), bool)
        there[sets, np.arange(len(sets))[:, None]], there[-1] = False, True
        kept, (factors, out.df[:]) = there[hat.units], self._scales(there)
        residuals = self._basis @ solved[..., 0].T
        residuals += hat.residuals[:, None]
        residuals *= kept
        sizes = _lengths(residuals)
        for place in range(solved.shape[2] - 1):
            k = self._basis @ solved[..., place + 1].T
            if test.cov_type == "nonrobust":
                roots = _lengths(k * kept) * sizes
            else:
                k *= residuals
                roots = _lengths(k if test.clusters is None else self._clusters @ k)
            longest = np.linalg.norm(solved[..., place + 1], axis=1)
            out.errors[:, place] = factors * roots
            out.error_doubts[:, place] = factors * longest * (radii + stretches * (sizes + radii))

    @cached_property
    def _clusters(self) -> sparse.csr_array:
        test = self.hat.question.test
        assert test is not None and test.clusters is not None
        return _by_code(test.clusters)

    @cached_property
    def _counted(self) -> list[sparse.csr_array]:
        """levels × units: of the first factor, and of whatever else a test counts."""
        hat, test = self.hat, self.hat.question.test
        assert test is not None
        shape = len(hat.units), len(self._of_units[0])
        units = sparse.csr_array(
            (np.ones(shape[0]), (np.arange(shape[0]), hat.units % shape[1])), shape
        )
        every = hat.projection.groups, test.clusters, test.records, *test.levels
        return [_by_code(codes) @ units for codes in every if codes is not None]

    def _scales(self, there: Bools) -> tuple[Floats, Floats]:
        """For each column of units × sets: the root of the test's multiplier, and its df."""
        question, shares = self.hat.question, there.astype(float)
        assert question.test is not None
        rows = [each @ shares for each in self._counted]
        left = [np.count_nonzero(each, axis=0) for each in rows]
        emptied = np.count_nonzero(self._counted[0].sum(axis=1)) - left[0]
        alike = np.array([rows[0].sum(axis=0), *left])
        _, firsts, places = np.unique(alike, axis=1, return_index=True, return_inverse=True)
        scales = []
        for at in firsts:
            rank = self.hat.projection.rank - int(emptied[at])
            counts = question.test.counts(there[self.hat.units, at], rank)
            multiplier = question.test.multiplier(counts, question.problem)
            df = question.test.df(counts)
            scales.append((math.sqrt(multiplier) if df > 0 else math.nan, df))
        factors, df = np.array(scales)[places.ravel()].T
        return factors, df


def _lengths(columns: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _solved(roots: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """For each set: (I − rootsᵀ·roots)⁻¹·columns, and at least that inverse's norm."""
    across, is_short = roots.swapaxes(1, 2), roots.shape[1] < roots.shape[2]
    gram = roots @ across if is_short else across @ roots
    identity = np.eye(gram.shape[1])
    inverse = np.linalg.inv((1 + _SHIFT) * identity - gram)
    solved = columns + across @ (inverse @ (roots @ columns)) if is_short else inverse @ columns
    return solved, 1 + np.linalg.norm(inverse - identity, axis=(1, 2))
