"""The picture of a witness: rows in the plane of the clean and the broken model."""

from typing import Any

import numpy as np

from breakdown.api_schemas.kinds.breakdown import Boundary, BreakdownResult, Plane, PlanePoint
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.witnesses import Insertion, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.attack.ascent import main_axis
from breakdown.data.table import Table
from breakdown.findings.refits import Refit
from breakdown.model.problem import Solution
from breakdown.model.transforms import transformed
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Point
from breakdown.results.retraining.procedure import Retrained

_MOST_KEPT, _MOST_REPLACED = 600, 300

_NewPoint = tuple[Floats, float, int]
"""Its coordinates, its sign, and how many rows it is."""


def plane_of_refit(fit: Solution, witness: Refit) -> Plane:
    question, corruption = witness.question, witness.corruption
    assert isinstance(question, BinaryQuestion)
    problem = question.problem
    touched = corruption.rows[:0] if question.contamination.inserts else corruption.rows
    added = [
        (point.features, point.sign, int(counts.sum()))
        for _, counts, point, _ in corruption.parts
        if isinstance(point, Point)
    ]
    thetas = question.padded(fit).theta, witness.solution.theta
    return _plane(problem.features, problem.signs, touched, added, *thetas, question.cut)


def redrawn(result: BreakdownResult, table: Table, clean: Retrained) -> Plane | None:
    """From a result's own coefficients, in the clean scaling. A kernel's model has none."""
    witness, fit = result.witness, result.fit
    if (
        witness is None
        or not witness.fit.coefficients
        or not any(fit.coefficients or ())
        or table.dataset.stored_entries
    ):
        return None
    own, scaled = np.array(fit.coefficients), np.array(fit.standardized_coefficients)
    scale = np.divide(scaled, own, out=np.ones(len(own)), where=own != 0)

    def theta(of: Fit) -> Floats:
        return np.append(of.intercept or 0.0, np.array(of.coefficients) * scale)

    def placed(rows: Any) -> Floats:
        return transformed(np.asarray(rows), clean.transform) / scale

    indices = [index for one in witness.replacements for index in one.row_indices]
    touched = np.searchsorted(table.row_indices, [*indices, *witness.dropped_row_indices])
    changes: list[Replacement | Insertion] = [*witness.replacements, *witness.inserted]
    added = [
        (placed(one.features), 1.0 if one.label == table.dataset.positive else -1.0, one.count)
        for one in changes
        if one.features is not None
    ]
    rows, cut = placed(table.features), clean.cut
    return _plane(rows, table.signs(), touched, added, theta(fit), theta(witness.fit), cut)


def _plane(
    rows: Floats,
    signs: Floats,
    touched: Ints,
    added: list[_NewPoint],
    clean: Floats,
    broken: Floats,
    cut: float,
) -> Plane:
    rng = np.random.default_rng(0)
    kept = rng.permutation(np.setdiff1d(np.arange(len(signs)), touched))[:_MOST_KEPT]
    replaced = rng.permutation(touched)[:_MOST_REPLACED]
    shown = np.concatenate([kept, replaced])
    centre = rows[shown].mean(axis=0)
    axes = _axes(clean[1:], broken[1:], rows[shown])
    places, middle = rows @ axes.T, axes @ centre

    def place(spot: Floats, sign: float, role: str, count: int = 1) -> PlanePoint:
        x, y = spot - middle
        return PlanePoint.model_validate(
            {"x": x, "y": y, "positive": bool(sign > 0), "role": role, "count": count}
        )

    def boundary(theta: Floats) -> Boundary:
        along, across = axes @ theta[1:]
        return Boundary(intercept=theta[0] - cut + centre @ theta[1:], along=along, across=across)

    points = [
        place(places[row], float(signs[row]), role)
        for some, role in ((kept, "kept"), (replaced, "replaced"))
        for row in some
    ]
    points += [place(axes @ point, sign, "added", count) for point, sign, count in added]
    return Plane(points=points, clean=boundary(clean), broken=boundary(broken))


def _axes(clean: Floats, broken: Floats, rows: Floats) -> Floats:
    """If the two models span no plane, the second axis is the one along which rows vary most."""
    along = clean / np.linalg.norm(clean)
    across = broken - (broken @ along) * along
    if np.linalg.norm(across) <= 1e-9 * np.linalg.norm(broken):
        across = main_axis(rows, along)
    length = np.linalg.norm(across)
    return np.array([along, across / length if length > 1e-12 else 0 * across])
