"""The directions in which a table's rows vary by more than rounding.

Without a penalty, the rows say nothing of a model in any other direction. Leaving those out gives
the shortest of the equally good fits, which is the limit as λ → 0 and favours no column.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.scaling import ROUNDING_NOISE

ALIASED_BELOW = 1e-7
"""Of a column's spread. The Hessian squares it, so a fit can resolve nothing finer."""

_NEGLIGIBLE_PART = 1e-6
_FAR = 10.0


@dataclass(frozen=True)
class Collinearity:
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
    if len(axes) < min(columns, n - 1):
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
