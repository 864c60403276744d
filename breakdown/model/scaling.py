"""The centre and the scale of each column."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Floats, row_blocks
from breakdown.model.kernels import squared_lengths

ROUNDING_NOISE = 1e-14
"""Values this close, relatively, differ by the rounding of the arithmetic that made them."""

_SAFE_TO_SQUARE = 1e140
_HARMLESS = 1e-12
_NO_SPREAD = 1e-9
_NORMAL_SPREAD = 1.482602218505602
"""A normal distribution's standard deviation over its median absolute deviation."""


@dataclass(frozen=True)
class Scaling:
    center: Floats
    scale: Floats

    @classmethod
    def of(cls, rows: Floats, standardize: bool) -> "Scaling":
        """The mean and the population standard deviation; a constant column is not magnified."""
        if not standardize:
            return cls(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            center, scale = _moments(rows)
        for column in np.flatnonzero(~((scale > 1 / _SAFE_TO_SQUARE) & (scale < _SAFE_TO_SQUARE))):
            values = rows[:, [column]]
            peak = np.abs(values).max() or 1.0
            center[column], scale[column] = np.ravel(_moments(values / peak)) * peak
        # A long sum's rounding passes for spread, so the narrow columns get a closer look.
        for column in np.flatnonzero(scale <= 1e-8 * np.abs(center)):
            values = rows[:, [column]]
            if constant_columns(values)[0]:
                center[column] = values.min()
                scale[column] = 1.0 if np.ptp(values) < _HARMLESS else abs(center[column])
        return cls(center, scale)

    @classmethod
    def weighted(cls, rows: Floats, weights: Floats | None) -> "Scaling":
        plain = cls.of(rows, True)
        if weights is None:
            return plain
        inputs = plain.apply(rows)
        mean = np.average(inputs, 0, weights)
        spread = np.sqrt(np.average((inputs - mean) ** 2, 0, weights))
        varies = spread > _NO_SPREAD
        return cls(plain.undo(mean * varies), plain.scale * np.where(varies, spread, 1))

    @classmethod
    def robust(cls, rows: Floats, weights: Floats | None) -> "Scaling":
        """The median and the median absolute deviation, which a few far rows cannot move far.

        Rows at the median are left out of the deviation, or a column that is mostly 0 would have
        none. A column with two values is left as it is, and a constant one is only centred.
        """
        weights = np.ones(len(rows)) if weights is None else weights
        center, scale = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
        constant = constant_columns(rows)
        for column, values in enumerate(rows.T):
            if constant[column]:
                own = cls.of(values[:, None], True)
                center[column], scale[column] = own.center[0], own.scale[0]
            elif ((values > values.min()) & (values < values.max())).any():
                center[column] = middle = _median(values, weights)
                apart = np.abs(values - middle)
                off = apart > ROUNDING_NOISE * abs(middle) / 2
                scale[column] = _NORMAL_SPREAD * _lower_median(apart[off], weights[off])
        return cls(center, scale)

    def apply(self, rows: Floats) -> Floats:
        inputs = rows - self.center
        inputs /= self.scale
        return inputs

    def undo(self, inputs: Floats) -> Floats:
        return self.center + inputs * self.scale

    def unit_direction(self, coefficients: Floats) -> Floats:
        """Where coefficients in the table's units point, once the columns are standardised."""
        direction = coefficients / np.abs(coefficients).max() * self.scale
        direction /= np.abs(direction).max()
        return direction / np.linalg.norm(direction)


def _lower_median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _median(values: Floats, weights: Floats) -> float:
    return _lower_median(values, weights) / 2 - _lower_median(-values, weights) / 2


def _moments(rows: Floats) -> tuple[Floats, Floats]:
    center, squares = rows.mean(axis=0), np.zeros(rows.shape[1])
    for block in row_blocks(len(rows)):
        squares += squared_lengths((rows[block] - center).T)
    return center, np.sqrt(squares / len(rows))


def without_noise(rows: Floats) -> Floats:
    """With the columns that are constant up to rounding made constant."""
    constant = constant_columns(rows)
    return np.where(constant, rows[0], rows) if constant.any() else rows


def constant_columns(rows: Floats) -> Bools:
    """Up to rounding, as is a total of shares that reads 1 or 0.9999999999999999."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    return high / 2 - low / 2 <= ROUNDING_NOISE * np.abs(high)
