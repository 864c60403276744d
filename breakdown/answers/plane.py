"""The picture of a witness: rows in the plane of the clean and the broken model."""

import numpy as np

from api_schemas.kinds.breakdown import Boundary, Plane, PlanePoint
from breakdown.arrays import Floats
from breakdown.attack.confirm import Refit
from breakdown.attack.sensitivity import main_axis
from breakdown.model.problem import Solution
from breakdown.proof.changes import Point

_MOST_KEPT, _MOST_REPLACED = 600, 300


def plane_of(fit: Solution, witness: Refit) -> Plane:
    problem, corruption = witness.question.problem, witness.corruption
    fit, rng = witness.question.padded(fit), np.random.default_rng(0)
    touched = corruption.rows[:0] if witness.question.contamination.inserts else corruption.rows
    kept = rng.permutation(np.setdiff1d(np.arange(problem.n_rows), touched))[:_MOST_KEPT]
    replaced = rng.permutation(touched)[:_MOST_REPLACED]
    shown = np.concatenate([kept, replaced])
    centre = problem.features[shown].mean(axis=0)
    axes = _axes(fit.beta, witness.solution.beta, problem.features[shown])
    places = problem.features @ axes.T

    middle = axes @ centre

    def place(spot: Floats, sign: float, role: str, count: int = 1) -> PlanePoint:
        x, y = spot - middle
        return PlanePoint.model_validate(
            {"x": x, "y": y, "positive": bool(sign > 0), "role": role, "count": count}
        )

    def boundary(solution: Solution) -> Boundary:
        along, across = axes @ solution.beta
        intercept = solution.theta[0] + centre @ solution.beta
        return Boundary(intercept=intercept, along=along, across=across)

    points = [
        place(places[row], float(problem.signs[row]), role)
        for rows, role in ((kept, "kept"), (replaced, "replaced"))
        for row in rows
    ]
    points += [
        place(axes @ point.features, point.sign, "added", len(rows))
        for rows, point in corruption.groups()
        if isinstance(point, Point)
    ]
    return Plane(points=points, clean=boundary(fit), broken=boundary(witness.solution))


def _axes(clean: Floats, broken: Floats, rows: Floats) -> Floats:
    """If the two models span no plane, the second axis is the one along which rows vary most."""
    along = clean / np.linalg.norm(clean)
    across = broken - (broken @ along) * along
    if np.linalg.norm(across) <= 1e-9 * np.linalg.norm(broken):
        across = main_axis(rows, along)
    length = np.linalg.norm(across)
    return np.array([along, across / length if length > 1e-12 else 0 * across])
