"""The cone of directions that put no row on the wrong side."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Bools, Ints
from breakdown.budget import Budget
from breakdown.separation.alternative import Obstruction, alternative
from breakdown.separation.design import Design
from breakdown.separation.exact import Integers, as_integers, exact_signs, kernel
from breakdown.separation.frame import Frame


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
