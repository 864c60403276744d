"""What is measured of a table's columns before a fit.

`Scaling` is their centres and scales, `Collinearity` the linear relations between them, and
`Levels` those that take only two values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr, solve

from breakdown.arrays import Bools, Floats, Ints, row_blocks
from breakdown.model.kernels import squared_lengths

ROUNDING_NOISE = 1e-14
"""Values this close, relatively, differ by the rounding of the arithmetic that made them."""

_SAFE_TO_SQUARE = 1e140
_HARMLESS = 1e-12
_NO_SPREAD = 1e-9
NORMAL_SPREAD = 1.482602218505602
"""A normal distribution's standard deviation over its median absolute deviation."""
ALIASED_BELOW = 1e-7
"""Of a column's spread. The Hessian squares it, so a fit can resolve nothing finer."""
_NEGLIGIBLE_PART = 1e-6
_FAR = 10.0
_FIRST_LOOK = 50
_ROUNDING = 1e-9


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
                scale[column] = NORMAL_SPREAD * _lower_median(apart[off], weights[off])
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


@dataclass(frozen=True)
class Collinearity:
    """The directions in which a table's rows vary by more than rounding.

    Without a penalty, the rows say nothing of a model in any other direction. Leaving those out
    gives the shortest of the equally good fits, which is the limit as λ → 0 and favours no column.
    """

    independent: Ints
    """Columns that determine the others."""
    relations: Floats
    """Columns by independent columns: up to a constant, each as a sum of those, in `units`."""
    units: Floats

    @property
    def involved(self) -> Ints:
        """The columns whose own coefficients the rows do not determine."""
        involved = np.ones(len(self.units), bool)
        involved[self.independent] = np.count_nonzero(self.relations, axis=0) > 1
        return np.flatnonzero(involved)

    def holds_zero(self, row: Floats) -> bool:
        """Whether the point 0 obeys the relations that this row of the table does."""
        values = row / self.units
        constants = values - self.relations @ values[self.independent]
        sizes = np.abs(values) + np.abs(self.relations) @ np.abs(values[self.independent])
        return bool(np.all(np.abs(constants) <= 1 + _NEGLIGIBLE_PART * sizes))

    def basis(self, scale: Floats) -> Floats:
        """Orthonormal columns that span the rows' differences, each divided by `scale`."""
        basis = np.zeros((len(scale), max(len(self.independent), 1)))
        if len(self.independent):
            # In this order the reflections mix only the columns of one relation.
            others = np.setdiff1d(np.arange(len(scale)), self.independent)
            order = np.append(self.independent, others)
            axes, triangle = qr(
                (self.relations * (self.units / scale)[:, None])[order], mode="economic"
            )
            basis[order] = axes * np.sign(triangle.diagonal())
        return basis


def find_collinearity(rows: Floats) -> Collinearity | None:
    """None if the columns and the intercept are independent."""
    n, columns = rows.shape
    sample = rows[:: n // (4 * columns + 500) + 1]
    # Most tables are cleared by a sample, at a stricter threshold that allows for the rest.
    if len(sample) < n and len(_varying(sample, False, np.sqrt(n / len(sample)))[0]) == columns:
        return None
    axes, units = _varying(rows, False)
    if len(axes) < min(np.count_nonzero(np.ptp(rows, axis=0)), n - 1):
        # One row far out in two columns makes them look alike.
        axes, units = max((axes, units), _varying(rows, True), key=lambda found: len(found[0]))
    if len(axes) == columns:
        return None
    if not len(axes):
        return Collinearity(np.empty(0, int), axes.T, units)
    # A certificate's coordinates must not hang on how rounding breaks a tie between two copies.
    favoured = axes * np.linspace(1, 0.99, columns)
    independent = np.sort(qr(favoured, mode="r", pivoting=True)[1][: len(axes)]).astype(int)
    relations = solve(axes[:, independent], axes).T
    relations[np.abs(relations) < _NEGLIGIBLE_PART] = 0
    return Collinearity(independent, relations, units)


def last_levels(rows: Floats) -> list[int]:
    """The last of each run of columns in which every row is at exactly one level.

    Those are a full one-hot encoding's, even after scaling.
    """
    lowest, highest = rows.min(axis=0), rows.max(axis=0)
    is_on = (rows > lowest).T
    is_level = (is_on == (rows == highest).T).all(axis=1)
    found, start = list[int](), 0
    while start < len(is_level):
        covered, end = np.zeros(len(rows), bool), start
        while end < len(is_level) and is_level[end] and not (covered & is_on[end]).any():
            covered, end = covered | is_on[end], end + 1
        found += [end - 1] * bool(covered.all())
        start = end if covered.all() else start + 1
    return found


def _varying(rows: Floats, shrink_far_rows: bool, margin: float = 1.0) -> tuple[Floats, Floats]:
    """Orthonormal rows that span the table's differences, and the unit of each column in them."""
    sample = rows[:: len(rows) // 500 + 1]
    anchor = _central_row(sample)
    noise = 2 * ROUNDING_NOISE * np.abs(anchor)
    peaks = np.maximum(rows.max(axis=0) - anchor, anchor - rows.min(axis=0))
    peaks[peaks == 0] = 1.0

    def differences(part: Floats) -> Floats:
        offsets = part - anchor
        return np.where(np.abs(offsets) > noise, offsets, 0.0) / peaks

    usual = np.ma.median(np.ma.masked_equal(np.abs(differences(sample)), 0), axis=0).filled(1.0)
    triangle, counts = np.empty((0, rows.shape[1])), np.zeros(rows.shape[1])
    for block in row_blocks(len(rows)):
        part = differences(rows[block])
        if shrink_far_rows:
            part /= np.maximum(1, np.abs(part / usual).max(axis=1, keepdims=True) / _FAR)
        counts += np.count_nonzero(part, axis=0)
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, part]), mode="r"))
    # In these units, what rounding could have put in a column has a length of 1 at most.
    lengths = np.hypot.reduce(triangle, axis=0, initial=0)
    units = np.maximum(ALIASED_BELOW * lengths, np.sqrt(counts) * noise / peaks / 4)
    units[units == 0] = 1.0
    _, values, axes = np.linalg.svd(triangle / units, full_matrices=False)
    return axes[values > margin], units * peaks


def _central_row(rows: Floats) -> Floats:
    ranks = rows.argsort(axis=0).argsort(axis=0)
    return rows[np.argmin(np.abs(ranks - len(rows) / 2).max(axis=1))]


@dataclass(frozen=True)
class Levels:
    """The columns in which a real row has one of two values: categories' indicators, and 0/1.

    At most one column of a group is `high`. A column that stands alone is a group of one.
    """

    columns: Ints
    low: Floats
    high: Floats
    starts: Ints
    """Each group's first place in `columns`."""
    complete: Bools
    """For each group, whether one of its columns must be high."""

    @classmethod
    def of(cls, rows: Floats, categories: Sequence[range] = ()) -> "Levels | None":
        """`categories` are the columns of each that is known. Others show in the rows."""
        known = {column for category in categories for column in category}
        columns = np.union1d(_two_valued(rows), [*known]).astype(int)
        if not len(columns):
            return None
        values, given = rows[:, columns], np.isin(columns, [*known])
        low, high = np.where(given, 0, values.min(axis=0)), np.where(given, 1, values.max(axis=0))
        is_high, sizes = values == high, {category.start: len(category) for category in categories}
        starts, complete, place = [], [], 0
        while place < len(columns):
            spanned = 0 if given[place] else _one_hot_run(is_high, given, place)
            starts.append(place)
            complete.append(spanned > 0)
            place += spanned or sizes.get(columns[place], 1)
        return cls(columns, low, high, np.array(starts), np.array(complete))

    def scaled(self, center: Floats, scale: Floats) -> "Levels":
        center, scale = center[self.columns], scale[self.columns]
        return replace(self, low=(self.low - center) / scale, high=(self.high - center) / scale)

    @property
    def _groups(self) -> Ints:
        return np.repeat(np.arange(len(self.starts)), np.diff([*self.starts, len(self.columns)]))

    def nearest(self, points: Floats) -> Floats:
        """The nearest that could be rows."""
        gains = (self.high - self.low) * (2 * points[:, self.columns] - self.low - self.high)
        best, places = np.maximum.reduceat(gains, self.starts, axis=1), np.arange(len(self.columns))
        winners = np.where(gains == best[:, self._groups], places, -1)
        chosen = np.maximum.reduceat(winners, self.starts, axis=1)
        chosen[(best <= 0) & ~self.complete] = -1
        points = points.copy()
        points[:, self.columns] = np.where(chosen[:, self._groups] == places, self.high, self.low)
        return points

    def strays(self, points: Floats) -> Ints:
        """The columns in which some point could not be a row."""
        apart = np.abs(points - self.nearest(points))[:, self.columns]
        return self.columns[(apart > _ROUNDING * (self.high - self.low)).any(axis=0)]

    def exact(self, point: Floats) -> Floats:
        """Without the rounding that scaling leaves, if the point could be a row."""
        return point if len(self.strays(point[None])) else self.nearest(point[None])[0]


def _two_valued(rows: Floats) -> Ints:
    columns = np.arange(rows.shape[1])
    for part in (rows[:_FIRST_LOOK], rows):
        values = part[:, columns]
        low, high = values.min(axis=0), values.max(axis=0)
        few = ((values == low) | (values == high)).all(axis=0)
        columns, varies = columns[few], (low < high)[few]
    return columns[varies]


def _one_hot_run(is_high: Bools, given: Bools, first: int) -> int:
    """How many columns from `first` on have exactly one high in every row; else 0."""
    seen = is_high[:, first]
    for place in range(first + 1, len(given)):
        if given[place] or (seen & is_high[:, place]).any():
            break
        if (seen := seen | is_high[:, place]).all():
            return place + 1 - first
    return 0
