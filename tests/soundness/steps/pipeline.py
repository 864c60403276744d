"""An imputer, an encoder and a scaler, by formulas that a test holds to scikit-learn's.

A raw row is some numbers, which may be NaN, and then a level if there is a category. The output has
a column for each level from −1 to `levels`, which is 0 if the encoder gave that level none.
"""

from dataclasses import dataclass

import numpy as np


def _lower_median(values, weights):
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return values[order][np.argmax(2 * below >= below[-1])]


def _median_deviation(values, weights):
    distinct = np.unique(values)
    if len(distinct) <= 2:
        return distinct[0] * (len(distinct) == 1), 1.0
    middle = (_lower_median(values, weights) - _lower_median(-values, weights)) / 2
    off = values != middle
    return middle, 1.482602218505602 * _lower_median(np.abs(values - middle)[off], weights[off])


def _fill(by, values):
    values = values[~np.isnan(values)]
    if by == "most_frequent":
        distinct, counts = np.unique(values, return_counts=True)
        return distinct[counts.argmax()]
    return values.mean() if by == "mean" else np.median(values)


@dataclass
class Pipeline:
    numbers: int
    imputer: str | None = None
    levels: int = 0
    """The clean rows have those from 0 to below this."""
    drops_first: bool = False
    scaler: str | None = None
    centres: bool = True
    scales: bool = True
    weighted: bool = False
    quantiles: tuple = (25, 75)
    feature_range: tuple = (0, 1)
    scales_levels: bool = False

    @property
    def clean_columns(self):
        """Of the output."""
        levels = np.arange(int(self.drops_first), self.levels)
        return np.append(np.arange(self.numbers), self.numbers + 1 + levels)

    def fit(self, raw, weights):
        """None if it cannot be trained."""
        numbers = raw[:, : self.numbers]
        if np.isnan(numbers).all(axis=0).any():
            return None
        fills = [_fill(self.imputer, each) if self.imputer else 0 for each in numbers.T]
        seen = np.unique(raw[:, -1])[int(self.drops_first) :]
        kept = np.append([True] * self.numbers, np.isin(self._slots(), seen))
        plain = Fitted(self, np.array(fills), kept, 0 * kept, 1.0 + 0 * kept)
        if not self.scaler:
            return plain
        centre, scale = self._scaling(plain(raw), weights if self.weighted else 1 + 0 * weights)
        scaled = (np.arange(len(kept)) < self.numbers) | self.scales_levels
        return Fitted(self, plain.fills, kept, centre * scaled, np.where(scaled, scale, 1))

    def _slots(self):
        return np.arange(-1, self.levels + 1) if self.levels else np.arange(0)

    def _scaling(self, rows, weights):
        low, high = rows.min(axis=0), rows.max(axis=0)
        if self.scaler == "median_deviation":
            return np.array([_median_deviation(each, weights) for each in rows.T]).T
        if self.scaler == "standard":
            centre = weights @ rows / weights.sum()
            spread = np.sqrt(weights @ (rows - centre) ** 2 / weights.sum())
            spread *= high - low > 1e-14
        elif self.scaler == "robust":
            lower, centre, upper = np.percentile(rows, np.insert(self.quantiles, 1, 50), axis=0)
            spread = upper - lower
        else:
            centre, spread = low, high - low if self.scaler == "min_max" else np.maximum(high, -low)
        spread = np.where(self.scales & (spread > 2.3e-15), spread, 1.0)
        if self.scaler == "min_max":
            spread /= np.ptp(self.feature_range)
            centre = low - self.feature_range[0] * spread
        return centre * self.centres, spread


@dataclass
class Fitted:
    pipeline: Pipeline
    fills: np.ndarray
    kept: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    def __call__(self, raw):
        numbers = raw[:, : self.pipeline.numbers]
        numbers = np.where(np.isnan(numbers), self.fills, numbers)
        encoded = np.column_stack([numbers, raw[:, -1:] == self.pipeline._slots()])
        return (encoded - self.centre) / self.scale * self.kept
