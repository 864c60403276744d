"""The range of the centre and the scale that one scaler gives one column."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.model.columns import NORMAL_SPREAD
from breakdown.model.steps import Scaler
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.steps import spreads
from breakdown.proof.steps.column import Bounds, Column, Threat

_NO_ROWS = Threat(0, 0, 0.0, math.inf, -math.inf)
COUNTS_AS_ZERO = 10 * np.finfo(float).eps
"""The spread, in the unscaled column's units, below which scikit-learn takes 1 instead."""
_NO_OUTPUT = 1e-6
"""A scaler's output with less spread than this had none to divide by."""


def is_weighted(scaler: Scaler) -> bool:
    return scaler.by == "median_deviation" or (scaler.by == "standard" and scaler.weighted)


def clean_spread(scaler: Scaler, measured: Floats | float, units: Floats | float) -> Floats:
    """In inputs, what the scaler divided the clean rows by."""
    otherwise = 1.0 if scaler.by == "standard" else units
    return np.where(measured > _NO_OUTPUT * np.minimum(units, 1), measured, otherwise)


@dataclass(frozen=True)
class ScaledColumn:
    """Every spread is in inputs, until `ranges` divides it by the clean one."""

    scaler: Scaler
    unit: float
    column: Column
    threat: Threat
    moving: Bools
    """The value whose rows may move with an imputer's fill, if that moves."""
    moves: Bounds
    lightest: float
    """The least share of any row."""
    origin: float
    """The input at which the table holds 0."""
    absorbs_constants: bool
    """Whether a constant column's coefficient is 0 wherever that constant lies."""
    is_level: bool
    """Whether an encoder leaves the column out once no row has its level."""

    def ranges(self) -> tuple[Bounds, Bounds]:
        """The scale over the clean one, and the centre."""
        by = self.scaler.by
        if by == "standard":
            scales, centres = self._standard()
        elif by == "median_deviation":
            scales, centres = self._median_deviation()
        elif by == "max_abs":
            scales, centres = self._max_abs(), (0.0, 0.0)
        elif by == "robust":
            low, high = self.scaler.quantiles
            scales, centres = self._between((low / 100, high / 100)), self._quantile(0.5)
        else:
            scales, centres = self._between((0, 1)), self._quantile(0)
        if not self.scaler.scales:
            scales = 1.0, 1.0
        if by == "min_max" and (floor := float(self.column.values[0])):
            # The least value is taken to where the clean one is, and not to 0.
            shifts = sorted(floor * each for each in (*scales, 1))
            centres = centres[0] - shifts[-1], centres[1] - shifts[0]
        return scales, centres if self.scaler.centres else (0.0, 0.0)

    @cached_property
    def _extremes(self) -> tuple[Column, Column]:
        """With the cells that may move as low as they can be, and as high."""
        column = self.column
        if not self.moving.any():
            return column, column
        low, high = (column.values + np.where(self.moving, move, 0) for move in self.moves)
        return column.with_values(low), column.with_values(high)

    @property
    def _farthest_move(self) -> float:
        return max(-self.moves[0], self.moves[1]) if self.moving.any() else 0.0

    @property
    def _only_drops(self) -> bool:
        """Then every value is a clean one, so a spread is 0 or else not small."""
        return not (self.threat.added or self.moving.any())

    def _quantile(self, level: float) -> Bounds:
        low, high = self._extremes
        return low.lowest_quantile(level, self.threat), high.highest_quantile(level, self.threat)

    def _clean(self, spread: float) -> float:
        return float(clean_spread(self.scaler, spread, self.unit))

    def _unless_constant(self, least: float, most: float, floor: float, clean: float) -> Bounds:
        """For a spread that only a constant column lacks. Any other has at least `floor`.

        A constant's coefficient is 0 whatever its scale, unless it can stand in for an intercept.
        """
        vanishes = least <= 2 * COUNTS_AS_ZERO * self.unit
        if self._only_drops:
            least = max(least, floor)
        if vanishes and not self._constant_is_idle():
            least, most = min(least, self.unit), math.inf if self.is_level else max(most, self.unit)
        return (least / clean, most / clean) if least < math.inf else (1, 1)

    def _constant_is_idle(self) -> bool:
        scaler, column = self.scaler, self.column
        if self.absorbs_constants or scaler.by == "max_abs":
            return True
        if scaler.centres:
            return scaler.by != "min_max" or column.values[0] == 0
        zeros = column.counts[(column.values == 0) & ~self.moving].sum()
        return bool(zeros > self.threat.removed)

    def _least_gap(self) -> tuple[float, float]:
        """Under drops, unless one value is left: two are so far apart, and one has this mass."""
        column, threat = self.column, self.threat
        if len(column.values) == 1:
            return math.inf, self.lightest
        gaps, commonest = np.diff(column.values), int(np.argmax(column.counts))
        if column.counts[commonest] <= threat.removed:
            return float(gaps.min()), self.lightest
        left = max(column.masses[commonest] - threat.removed_mass, self.lightest)
        return float(gaps[max(commonest - 1, 0) : commonest + 1].min()), float(left)

    def _standard(self) -> tuple[Bounds, Bounds]:
        column, threat, moving = self.column, self.threat, self.moving
        least = spreads.least_deviation(column, column.mass, threat)
        most, (low, high) = spreads.most_deviation(column, threat), column.mean_range(threat)
        if moving.any():
            left = column.mass - (0 if threat.added else threat.removed_mass)
            moved = float(column.masses[moving].sum())
            part = moved / max(left, moved)
            low, high = low + part * self.moves[0], high + part * self.moves[1]
            # The deviation of a sum is within that of one term from that of the other.
            change = self._farthest_move * math.sqrt(min(part, 0.5) * (1 - min(part, 0.5)))
            least, most = max(least - change, 0), most + change
            if not moving.all():
                still = Column.of(
                    column.values, column.counts * ~moving, column.masses, column.heaviest
                )
                least = max(least, spreads.least_deviation(still, column.mass, threat))
        gap, mass = self._least_gap()
        floor = gap * math.sqrt(mass * self.lightest / (mass + self.lightest) / column.mass)
        clean = self._clean(spreads.most_deviation(column, _NO_ROWS))
        return self._unless_constant(least, most, floor, clean), (low, high)

    def _max_abs(self) -> Bounds:
        """A fill lies among the observed values, so it is never the largest."""
        threat, sizes = self.threat, np.abs(self.column.values - self.origin)
        still = self.column.with_values(sizes * ~self.moving)
        least = still.lowest_quantile(1, threat._replace(bottom=0))
        most = max(sizes.max(), threat.top - self.origin, self.origin - threat.bottom)
        floor = sizes[sizes > 0].min(initial=math.inf)
        return self._unless_constant(least, most, floor, self._clean(sizes.max()))

    def _between(self, levels: Bounds) -> Bounds:
        column, threat = self.column, self.threat
        lower, upper = map(self._quantile, levels)
        least, most = spreads.quantile_gap(column, levels, threat)
        if math.isfinite(move := self._farthest_move):
            least, most = least - move, most + move
        else:
            least, most = 0, math.inf
        least = max(least, upper[0] - lower[1] if upper[0] > lower[1] else 0)
        most = min(most, upper[1] - lower[0])
        ends = [column.highest_quantile(level, _NO_ROWS) for level in levels]
        clean = self._clean(ends[1] - ends[0])
        if levels == (0, 1):
            return self._unless_constant(least, most, self._least_gap()[0], clean)
        if most <= COUNTS_AS_ZERO * self.unit / 2:
            least = most = self.unit
        elif least <= 2 * COUNTS_AS_ZERO * self.unit:
            if self._only_drops:
                places = np.searchsorted(column.values, [lower[0], upper[1]])
                between = column.values[max(places[0] - 1, 0) : places[1] + 1]
                least = np.diff(between).min(initial=math.inf)
                least *= spreads.least_interpolation(column.size, levels, threat)
            least, most = min(least, self.unit), max(most, self.unit)
        return least / clean, most / clean

    def _median_deviation(self) -> tuple[Bounds, Bounds]:
        """As `Scaling.robust`, which leaves a column of two values as it is."""
        column, threat, values = self.column, self.threat, self.column.values
        if len(values) <= 2 and self._only_drops:
            can_be_constant = column.counts.min() <= threat.removed or len(values) == 1
            return (1, 1), (values[0], values[-1]) if can_be_constant else (0, 0)
        slack, (lowest, highest) = ROUNDING * column.mass, self._extremes
        low = lowest.lowest_median(threat, slack)
        high = -highest.mirrored().lowest_median(threat.mirrored(), slack)
        swing = threat.swing + 2 * float(column.masses[self.moving].sum())
        noise = ROUNDING + 1e-14 * abs(self.origin)
        least, most = spreads.median_deviation(column, (low, high), swing, noise)
        ends = min(lowest.values[0], threat.bottom), max(highest.values[-1], threat.top)
        most = min(most, max(ends[1] - low, high - ends[0]))
        if self._only_drops:
            least = max(
                least, self._least_gap()[0] if low == high else 0, np.diff(values).min() / 2
            )
        least, most = NORMAL_SPREAD * least, NORMAL_SPREAD * most
        still = np.sort(column.counts * ~self.moving)
        if still[:-2].sum() <= threat.removed:
            least, most = min(least, self.unit), max(most, self.unit)
            # Such a column is not centred, and only one that is so already says where its 0 is.
            low, high = (low, high) if len(values) == 2 else (-math.inf, math.inf)
        return (least, most), (low, high)
