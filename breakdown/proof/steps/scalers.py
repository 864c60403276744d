"""The range of the centre and the scale that one scaler gives each of some columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.model.columns import NORMAL_SPREAD, ROUNDING_NOISE
from breakdown.model.steps import Scaler
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.steps import spreads
from breakdown.proof.steps.columns import Bounds, Columns, Threat, highest, lowest, taken, total

_NO_ROWS = Threat(0, 0, 0.0)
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


def _with(bounds: Bounds, value: Floats, where: Bools) -> Bounds:
    """Widened to hold the value."""
    low, high = bounds
    return np.where(where, np.minimum(low, value), low), np.where(
        where, np.maximum(high, value), high
    )


@dataclass(frozen=True)
class ScaledColumns:
    """Every spread is in inputs, until it is divided by the clean one."""

    scaler: Scaler
    columns: Columns
    threat: Threat
    units: Floats
    filled: Floats
    """The value whose rows may move with an imputer's fill. NaN if none does."""
    moves: Bounds
    origins: Floats
    """The input at which the table holds 0."""
    is_level: Bools
    """Whether an encoder leaves the column out once no row has its level."""
    lightest: float
    """The least share of any row."""
    absorbs_constants: bool
    """Whether a constant column's coefficient is 0 wherever that constant lies."""

    def ranges(self) -> tuple[Bounds, Bounds]:
        """The scale over the clean one, and the centre."""
        by, zeros = self.scaler.by, np.zeros(self.units.shape)
        if by == "standard":
            scales, centres = self._standard()
        elif by == "median_deviation":
            scales, centres = self._median_deviation()
        elif by == "max_abs":
            scales, centres = self._max_abs(), (zeros, zeros)
        elif by == "robust":
            low, high = self.scaler.quantiles
            scales, centres = self._between((low / 100, high / 100)), self._quantile(0.5)
        else:
            scales, centres = self._between((0, 1)), self._quantile(0)
        if not self.scaler.scales:
            scales = zeros + 1, zeros + 1
        if by == "min_max":
            # The least value is taken to where the clean one is, and not to 0.
            floor = self.columns.values[:, :1]
            shifts = np.where(floor == 0, 0, floor * np.hstack([*scales, zeros + 1]))
            centres = centres[0] - highest(shifts), centres[1] - lowest(shifts)
        return scales, centres if self.scaler.centres else (zeros, zeros)

    @cached_property
    def _moving(self) -> Bools:
        return self.columns.values == self.filled

    @cached_property
    def _extremes(self) -> tuple[Columns, Columns]:
        """With the cells that may move as low as they can be, and as high."""
        columns = self.columns
        if not self._moving.any():
            return columns, columns
        low, high = (columns.values + np.where(self._moving, move, 0) for move in self.moves)
        return columns.with_values(low), columns.with_values(high)

    @property
    def _farthest_move(self) -> Floats:
        return np.where(np.isnan(self.filled), 0, np.maximum(-self.moves[0], self.moves[1]))

    @property
    def _only_drops(self) -> Bools:
        """Then every value is a clean one, so a spread is 0 or else not small."""
        return np.isnan(self.filled) & (not self.threat.added)

    def _quantile(self, level: float) -> Bounds:
        low, high = (each.quantile_range(level, self.threat) for each in self._extremes)
        return low[0], high[1]

    def _over_clean(self, spreads: Bounds, measured: Floats) -> Bounds:
        clean = clean_spread(self.scaler, measured, self.units)
        return spreads[0] / clean, spreads[1] / clean

    def _unless_constant(self, spreads: Bounds, floor: Floats, clean: Floats) -> Bounds:
        """For a spread that only a constant column lacks. Any other has at least `floor`.

        A constant's coefficient is 0 whatever its scale, unless it can stand in for an intercept.
        """
        least, most = spreads
        counts = (least <= 2 * COUNTS_AS_ZERO * self.units) & ~self._constant_is_idle()
        least = np.where(self._only_drops, np.maximum(least, floor), least)
        most = np.where(counts & self.is_level, np.inf, most)
        least, most = self._over_clean(_with((least, most), self.units, counts), clean)
        return np.where(least == np.inf, 1, least), np.where(least == np.inf, 1, most)

    def _constant_is_idle(self) -> Bools:
        scaler, columns = self.scaler, self.columns
        if self.absorbs_constants or scaler.by == "max_abs":
            return np.ones(self.units.shape, bool)
        if scaler.centres:
            return (columns.values[:, :1] == 0) | (scaler.by != "min_max")
        return total(columns.counts * (columns.values == 0) * ~self._moving) > self.threat.removed

    def _least_gap(self) -> tuple[Floats, Floats]:
        """Under drops, unless one value is left: two are so far apart, and one has this mass."""
        columns, threat = self.columns, self.threat
        commonest = np.argmax(columns.counts, axis=1, keepdims=True)
        stays = taken(columns.counts, commonest) > threat.removed
        nearest = lowest(taken(columns.gaps, commonest + np.arange(2)))
        left = (taken(columns.masses, commonest) - threat.removed_mass) * stays
        return np.where(stays, nearest, lowest(columns.gaps)), np.maximum(left, self.lightest)

    def _standard(self) -> tuple[Bounds, Bounds]:
        columns, threat, still = self.columns, self.threat, ~self._moving
        least = spreads.least_deviation(columns, columns.mass, threat)
        most, (low, high) = spreads.most_deviation(columns, threat), columns.mean_range(threat)
        if not still.all():
            left = columns.mass - (0 if threat.added else threat.removed_mass)
            moved = total(columns.masses * ~still)
            part = np.where(moved > 0, moved / np.maximum(left, moved), 0)
            low, high = low + part * self.moves[0], high + part * self.moves[1]
            # The deviation of a sum is within that of one term from that of the other.
            part = np.minimum(part, 0.5)
            change = self._farthest_move * np.sqrt(part * (1 - part))
            rest = replace(columns, counts=columns.counts * still, masses=columns.masses * still)
            least = np.maximum(least - change, spreads.least_deviation(rest, columns.mass, threat))
            most = most + change
        gap, mass = self._least_gap()
        floor = gap * np.sqrt(mass * self.lightest / (mass + self.lightest) / columns.mass)
        clean = spreads.most_deviation(columns, _NO_ROWS)
        return self._unless_constant((least, most), floor, clean), (low, high)

    def _max_abs(self) -> Bounds:
        """A fill lies among the observed values, so it is never the largest."""
        threat, sizes = self.threat, np.abs(self.columns.values - self.origins)
        still = self.columns.with_values(sizes * ~self._moving)
        least = still.at_ranks(still.size - 1 - threat.removed, _NO_ROWS)
        most = highest(np.abs(np.hstack(self.columns.span(threat)) - self.origins))
        return self._unless_constant((least, most), lowest(sizes, sizes > 0), highest(sizes))

    def _between(self, levels: spreads.Levels) -> Bounds:
        columns, threat, units = self.columns, self.threat, self.units
        lower, upper = map(self._quantile, levels)
        least, most = spreads.quantile_gap(columns, levels, threat)
        least = np.fmax(np.maximum(least - self._farthest_move, 0), upper[0] - lower[1])
        most = np.fmin(most + self._farthest_move, upper[1] - lower[0])
        first, last = (columns.highest_quantile(level, _NO_ROWS) for level in levels)
        if levels == (0, 1):
            return self._unless_constant((least, most), self._least_gap()[0], last - first)
        vanishes = least <= 2 * COUNTS_AS_ZERO * units
        above, below = columns.values[:, 1:] >= lower[0], columns.values[:, :-1] <= upper[1]
        floor = lowest(columns.gaps[:, 1:-1], above & below)
        floor *= spreads.least_interpolation(int(columns.size.max()), levels, threat)
        least = np.where(vanishes & self._only_drops, floor, least)
        least = np.where(most <= COUNTS_AS_ZERO * units / 2, units, least)
        return self._over_clean(_with((least, most), units, vanishes), last - first)

    def _median_deviation(self) -> tuple[Bounds, Bounds]:
        """As `Scaling.robust`, which leaves a column of two values as it is."""
        columns, threat, (lowered, raised) = self.columns, self.threat, self._extremes
        low = lowered.lowest_median(threat, ROUNDING * columns.mass)
        high = -raised.mirrored().lowest_median(threat.mirrored(), ROUNDING * columns.mass)
        swing = threat.swing + 2 * total(columns.masses * self._moving)
        noise = ROUNDING + ROUNDING_NOISE * np.abs(self.origins)
        least, most = spreads.median_deviation(columns, (low, high), swing, noise)
        farthest = np.maximum(raised.span(threat)[1] - low, high - lowered.span(threat)[0])
        floor = np.where(self._only_drops, lowest(columns.gaps) / 2, 0)
        scales = (
            NORMAL_SPREAD * np.maximum(least, floor),
            NORMAL_SPREAD * np.minimum(most, farthest),
        )

        counts, distinct = np.sort(columns.counts * ~self._moving), total(columns.counts > 0)
        can_have_two = total(counts[:, :-2]) <= threat.removed
        scales = _with(scales, self.units, can_have_two)
        # Such a column is not centred, and only one that is so already says where its 0 is.
        is_lost = can_have_two & (distinct != 2)
        low, high = np.where(is_lost, -np.inf, low), np.where(is_lost, np.inf, high)
        has_few = self._only_drops & (distinct <= 2)
        can_have_one = total(counts[:, :-1]) <= threat.removed
        first, last = (each * can_have_one for each in columns.span(threat))
        scales = np.where(has_few, 1, scales[0]), np.where(has_few, 1, scales[1])
        return scales, (np.where(has_few, first, low), np.where(has_few, last, high))
