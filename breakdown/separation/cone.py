"""The cone of directions that put no row on the wrong side.

It rests on Gordan's alternative: either some direction makes every row's score positive, or some
positive combination of a few rows vanishes. HiGHS proposes the answer and integers check it. If
the check fails, because the margin is below the solver's tolerance, a simplex method in rationals
decides.
"""

from dataclasses import dataclass

import numpy as np
from flint import fmpq_mat
from scipy.optimize import linprog

from breakdown.arrays import Bools, Floats, Ints
from breakdown.budget import Budget
from breakdown.separation.design import Design, Frame
from breakdown.separation.exact import (
    Integers,
    approximate,
    as_integers,
    exact_signs,
    from_flint,
    kernel,
    positive_dependence,
)

_NO_MARGIN = 1e-9


@dataclass(frozen=True)
class Cone:
    tied: Ints
    """Rows that span those which every direction of the cone leaves on its hyperplane."""
    separated: Ints
    """The other rows."""
    frame: Frame | None
    """The subspace that the cone spans; None if the cone is only the origin."""
    direction: Integers | None
    """One that gives all of `separated` a positive score."""


@dataclass(frozen=True)
class Obstruction:
    """Rows with a strictly positive combination that vanishes on the frame's subspace."""

    rows: Ints


def cone_of(design: Design, kept: Bools | None = None) -> Cone:
    """The cone of the kept rows.

    The rows of an obstruction are tied in every direction of the cone, so the search goes on in
    the subspace that ties them, until a direction is found or no subspace is left.
    """
    loose = np.arange(len(design.rows)) if kept is None else np.flatnonzero(kept)
    frame, tied = design.frame, loose[:0]
    while len(loose):
        found = alternative(frame, loose)
        if not isinstance(found, Obstruction):
            return Cone(tied, loose, frame, found)
        tied = np.concatenate([tied, found.rows])
        basis = kernel(as_integers(design.rows[tied])[0])
        if not basis.shape[1]:
            return Cone(tied, loose[:0], None, None)
        loose = loose[exact_signs(design.rows[loose], basis).any(axis=1)]
        frame = Frame(design.rows, basis)
    return Cone(tied, loose, frame, frame.direction(np.ones(frame.rows.shape[1])))


def infinite_signs(design: Design, cone: Cone, budget: Budget) -> dict[int, int]:
    """For each column of (1, x) whose estimate is infinite: +1, −1, or 0 if both occur."""
    if cone.frame is None or cone.direction is None:
        return {}
    basis = cone.frame.basis
    free = np.ones(design.rank, dtype=bool) if basis is None else (basis != 0).any(axis=1)
    # One more row asks for a coefficient's sign. It is too short to disturb the frame.
    axes = np.diag(np.maximum(np.abs(design.rows).max(axis=0) * 1e-40, 1e-300))
    frame = Frame(np.vstack([design.rows, axes, -axes]), basis)
    seen = {1: cone.direction > 0, -1: cone.direction < 0}
    for column in np.flatnonzero(free):
        budget.progress(0.1 * column / design.rank, "naming the infinite coefficients")
        for sign, first in ((1, len(design.rows)), (-1, len(design.rows) + design.rank)):
            if seen[sign][column]:
                continue
            if budget.expired():
                seen[sign][column] = True
                continue
            found = alternative(frame, np.append(cone.separated, first + column))
            if not isinstance(found, Obstruction):
                seen = {1: seen[1] | (found > 0), -1: seen[-1] | (found < 0)}
    return {int(design.columns[j]): int(seen[1][j]) - int(seen[-1][j]) for j in free.nonzero()[0]}


def alternative(frame: Frame, positions: Ints) -> Integers | Obstruction:
    """A direction that gives each of these rows a positive score, or the proof that none does."""
    coordinates, working, weights = _widest_margin(frame.unit_rows[positions])
    direction = frame.direction(coordinates)
    if (exact_signs(frame.matrix[positions], direction) > 0).all():
        return direction
    support = positions[working[weights > _NO_MARGIN]]
    if len(support) and obstruction_rank(frame, support, weights[weights > _NO_MARGIN]) is not None:
        return Obstruction(support)
    return _rational_simplex(frame, positions, support)


def obstruction_rank(frame: Frame, positions: Ints, weights: Floats) -> int | None:
    """The rows' rank if they are proved an obstruction. `weights` belong to the unit rows."""
    lengths = np.maximum(np.linalg.norm(frame.rows[positions], axis=1), 1e-150)
    return positive_dependence(frame.exact_rows(positions), weights / lengths)


def _widest_margin(rows: Floats) -> tuple[Floats, Ints, Floats]:
    """Maximise t subject to rows·z ≥ t and |z| ≤ 1, adding rows as they are violated.

    Returns z, the rows that took part, and their dual weights.
    """
    width = rows.shape[1]
    batch = 2 * width + 20
    z = rows.sum(axis=0)
    working = np.argsort(rows @ z, kind="stable")[:batch]
    while True:
        solution = linprog(
            np.append(np.zeros(width), -1.0),
            A_ub=np.column_stack([-rows[working], np.ones(len(working))]),
            b_ub=np.zeros(len(working)),
            bounds=[(-1, 1)] * width + [(None, 1)],
            method="highs-ds",
            options={"presolve": False},
        )
        if solution.x is None:
            return z, working, np.zeros(len(working))
        z, margin = solution.x[:width], solution.x[width]
        scores = rows @ z
        scores[working] = np.inf
        violated = np.flatnonzero(scores < margin / 2)
        if margin < _NO_MARGIN or not len(violated):
            return z, working, -solution.ineqlin.marginals
        worst = violated[np.argsort(scores[violated], kind="stable")[:batch]]
        working = np.concatenate([working, worst])


def _rational_simplex(frame: Frame, positions: Ints, favoured: Ints) -> Integers | Obstruction:
    """Phase one for Σλᵢ(rowᵢ, 1) = (0, 1), λ ≥ 0. The lexicographic rule keeps it from cycling."""
    size = frame.rows.shape[1] + 1
    inverse = fmpq_mat(np.eye(size, dtype=np.int64).tolist())
    basic = np.full(size, -1)  # −1 marks an artificial variable
    while any(inverse[i, size - 1] > 0 for i in range(size) if basic[i] < 0):
        prices = fmpq_mat([[-int(row < 0) for row in basic]]) * inverse
        direction = from_flint(prices.numer_denom()[0])[0, :-1]
        if frame.basis is not None:
            direction = frame.basis @ direction
        wrong = positions[exact_signs(frame.matrix[positions], direction) <= 0]
        if not len(wrong):
            return direction
        if np.isin(wrong, favoured).any():
            wrong = wrong[np.isin(wrong, favoured)]
        entering = wrong[np.argmin(frame.matrix[wrong] @ approximate(direction[:, None]))]
        column = inverse * fmpq_mat(size, 1, [*frame.exact_rows(np.array([entering]))[0], 1])
        ratios = {
            i: [inverse[i, j] / column[i, 0] for j in (size - 1, *range(size - 1))]
            for i in range(size)
            if column[i, 0] > 0
        }
        leaving = min(ratios, key=ratios.__getitem__)
        pivot_row = fmpq_mat([[inverse[leaving, j] / column[leaving, 0] for j in range(size)]])
        column[leaving, 0] -= 1
        inverse -= column * pivot_row
        basic[leaving] = entering
    return Obstruction(basic[[i for i in range(size) if inverse[i, size - 1] > 0]])
