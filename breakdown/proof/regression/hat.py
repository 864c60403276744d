"""A regression's hat matrix, and the most that m bad units add to a row through it.

A *unit* is a row, or a group's suspect rows. The matrix is formed a tile at a time, and only for
the units that matter most. Cauchy's inequality bounds the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats, Ints, row_blocks
from breakdown.compiling import compiled
from breakdown.model.projection import Projection
from breakdown.proof.changes import Edit
from breakdown.proof.regression.enclosure import regression_doubt
from breakdown.proof.regression.layouts import Factors, in_one_unit, layouts
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.worst_rows import largest_sum

_ENTRIES_OF_A_TILE, _ENTRIES_KEPT = 500_000, 20_000_000
_COLUMNS_AS_DEAR_AS_A_PASS = 40


def units_of(question: RegressionQuestion) -> Ints:
    """Each row's, from 0. A trusted row has −1."""
    suspects = question.suspects
    own = np.arange(len(suspects.counts)) if suspects.groups is None else suspects.groups
    units, exposed = np.full(len(own), -1), suspects.counts > 0
    units[exposed] = np.unique(own[exposed], return_inverse=True)[1]
    return units


def layouts_of(question: RegressionQuestion) -> list[Factors]:
    """Only drops can empty a level."""
    if question.contamination.edit is not Edit.DROP:
        return [question.problem.factors]
    return layouts(question.problem, units_of(question), question.suspects.groups is not None)


@dataclass(frozen=True, eq=False)
class Hat:
    """What does not depend on the number of bad units."""

    question: RegressionQuestion
    projection: Projection
    units: Ints
    products: float
    """How many entries of the matrix one pass may form."""
    expired: Callable[[], bool] = bool
    """A search's time limit. The checker has none."""
    longest_sums: dict[int, Floats] = field(default_factory=dict)
    """What `Shifts` has worked out, by the groups' size."""

    @classmethod
    def of(cls, question: RegressionQuestion, products: float, layout: int = 0) -> "Hat":
        """`layout` is a place among `layouts_of` the question."""
        problem, projection, units = question.problem, question.fit.projection, units_of(question)
        factors = layouts_of(question)[layout]
        if [*map(id, factors)] != [*map(id, problem.factors)]:
            projection = problem.projection(question.fit.scores, factors)
        # Dummies that rounding takes for aliased would leave out a part of the model.
        if projection.rank != question.fit.projection.rank:
            projection = question.fit.projection
        return cls(question, projection, units, products)

    @property
    def most_columns(self) -> float:
        """Of the matrix, that one pass forms."""
        projection, stored = self.projection, self.stored_basis is not None
        width = projection.width if stored else projection.axes.shape[1]
        columns = self.products / len(self.units) / max(1, width / _COLUMNS_AS_DEAR_AS_A_PASS)
        held = projection.width + (0 if stored else projection.groups.max()) + 1
        return min(columns, _ENTRIES_KEPT / held)

    @cached_property
    def residuals(self) -> Floats:
        return self.question.problem.residuals(self.question.fit.scores)

    @cached_property
    def inexactness(self) -> float:
        """At least the whitened distance from the fit's scores to those of the minimiser."""
        if (doubt := regression_doubt(self.question.problem, self.question.fit)) is None:
            raise InvalidProof("The fit may be far from the minimiser, if there is one.")
        return doubt.radius * max(1, self.projection.rounding / doubt.projection.rounding)

    @cached_property
    def in_one_unit(self) -> Bools:
        """The rows whose group of the first factor goes whole or not at all."""
        return in_one_unit(self.projection.groups, self.units)

    @cached_property
    def stored_basis(self) -> Floats | None:
        fits = len(self.units) * self.projection.width <= _ENTRIES_KEPT
        return self.projection.basis(slice(None)) if fits else None

    def basis(self, rows: Ints | slice) -> Floats:
        stored = self.stored_basis
        return self.projection.basis(rows) if stored is None else stored[rows]

    def products_with(self, columns: Ints) -> Callable[[slice], Floats]:
        """Tiles of the matrix, but for the first factor's part."""
        against, stored = self.basis(columns).T, self.stored_basis
        if stored is None:
            return self.projection.basis_times(against)
        return lambda rows: stored[rows] @ against

    def by_unit(self, values: Floats) -> Floats:
        return np.bincount(self.units + 1, values)[1:].astype(float)


@dataclass(frozen=True)
class Sums:
    """For each row i, the most that Σⱼ Gᵢⱼ·vⱼ goes one way, over rows j other than itself."""

    dropped: Floats
    """Over its own unit and up to m − 1 others."""
    kept: Floats
    """Over up to m others."""


@dataclass(frozen=True, eq=False)
class Couplings:
    """G: the hat matrix, without the part of any group that is accounted for otherwise."""

    hat: Hat
    m: int
    group_parts: Floats

    @cached_property
    def leverages(self) -> Floats:
        return self.hat.projection.basis_leverages + self.group_parts**2

    @cached_property
    def lengths(self) -> Floats:
        return np.sqrt(self.leverages)

    def products_with(self, columns: Ints) -> Callable[[slice], Floats]:
        """Tiles of G, but for the `group_parts`."""
        return self.hat.products_with(columns)

    def heavy(self, sizes: Floats) -> Bools:
        """The units whose columns are formed, where the rows' v are of about these sizes."""
        hat = self.hat
        rows = hat.by_unit(np.ones(len(sizes)))
        order = np.argsort(-hat.by_unit(self.lengths * sizes), kind="stable")
        heavy = np.zeros(len(order), bool)
        heavy[order] = np.cumsum(rows[order]) <= hat.most_columns
        return heavy

    def sums(self, heavy: Bools, low: Floats, high: Floats) -> tuple[Sums, Sums]:
        """Of the falls, and of the rises, with every vⱼ between its ends."""
        hat, m, units = self.hat, self.m, self.hat.units
        middles, radii = (high + low) / 2, (high - low) / 2
        reaches = self.lengths * np.maximum(high, -low)
        of_units = hat.by_unit(reaches)
        # A last entry stands for the trusted rows.
        places = np.append(np.where(heavy, np.cumsum(heavy) - 1, -1), -1)[units]
        columns = np.flatnonzero(places >= 0)
        columns = columns[np.argsort(places[columns], kind="stable")]
        ends = np.cumsum(np.bincount(places[columns], minlength=heavy.sum()))
        light = np.sort(np.append(of_units[~heavy], np.zeros(m)))[-m:]
        # The heavy units can displace only the lightest of these.
        light, beyond = light[: len(ends) + 1], self.lengths * light[len(ends) + 1 :].sum()
        tile_at, out = self.products_with(columns), np.empty((2, 3, len(units)))
        at_once = _ENTRIES_OF_A_TILE // (len(columns) + 1) + 1
        for block in row_blocks(len(units), at_once):
            if hat.expired():
                raise InvalidProof("The time limit came first.")
            tile = tile_at(block)
            _add_groups(tile, block.start, columns, hat.projection.groups, self.group_parts)
            for found, side in zip(out, (-1, 1), strict=True):
                of_columns = ends, side * middles[columns], radii[columns], light
                found[:, block] = _worst_units(
                    tile, *of_columns, self.lengths[block], places[block]
                )
        out[:, 1:] += beyond
        own_light = (np.append(of_units, 0)[units] - reaches) * (places < 0) * (units >= 0)
        rounding = hat.projection.rounding * largest_sum(of_units, m)
        falls, rises = (
            Sums(
                own + fewer + self.lengths * (own_light + rounding), most + self.lengths * rounding
            )
            for own, fewer, most in out
        )
        return falls, rises


@compiled()
def _add_groups(tile: Floats, first: int, columns: Ints, groups: Ints, parts: Floats) -> None:
    """Also takes out each row's entry for itself."""
    theirs, their_parts = groups[columns], parts[columns]
    for i in range(len(tile)):
        row, group, part = first + i, groups[first + i], parts[first + i]
        for j in range(len(columns)):
            entry = tile[i, j] + part * their_parts[j] * (theirs[j] == group)
            tile[i, j] = entry * (columns[j] != row)


@compiled()
def _worst_units(
    tile: Floats,
    ends: Ints,
    middles: Floats,
    radii: Floats,
    light: Floats,
    lengths: Floats,
    own_units: Ints,
) -> Floats:
    """For each row: its own unit's sum, and that of the best m − 1 others, and of the best m."""
    out, terms = np.zeros((3, len(tile))), np.empty(tile.shape[1])
    for i in range(len(tile)):
        # The m heaviest of the light units come in rising order, which is a heap.
        best = lengths[i] * light
        for j in range(len(terms)):
            terms[j] = tile[i, j] * middles[j] + abs(tile[i, j]) * radii[j]
        if len(ends) < len(terms):
            for unit in range(len(ends)):
                terms[unit] = terms[ends[unit - 1] if unit else 0 : ends[unit]].sum()
        if own_units[i] >= 0:
            out[0, i], terms[own_units[i]] = terms[own_units[i]], -np.inf
        least = best[0]
        for unit in range(len(ends)):
            if terms[unit] > least:
                _sink(best, terms[unit])
                least = best[0]
        out[1, i] = best[1:].sum()
        out[2, i] = out[1, i] + best[0]
    return out


@compiled()
def _sink(heap: Floats, value: float) -> None:
    """In place of the least."""
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= value:
            break
        heap[at], at = heap[child], child
    heap[at] = value
