"""The widest angle to the reference within some ellipsoids."""

import math
from collections.abc import Sequence

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.question import Question
from breakdown.proof.region.ellipsoid import Ellipsoid
from breakdown.proof.rigour import ROUNDING


def along_and_across(question: Question) -> tuple[Floats, Floats]:
    """In the metric, θ's part along the reference is along·θ; the rest's square is θᵀ·across·θ."""
    features = question.problem.features
    metric = np.eye(question.problem.dimension)
    if question.metric == "covariance":
        # Without a free intercept the rows are not shifted, and their moments would cancel.
        centred = question.problem.deviations(features)
        metric = centred.T @ centred
    image = metric @ question.reference
    along = image / math.sqrt(image @ question.reference)
    across = metric * (1 + ROUNDING) - np.outer(along, along)
    return np.append(0, along), np.pad(across, ((1, 0), (1, 0)))


def widest_tangent(
    theta: Floats,
    parts: tuple[Floats, Floats],
    ends: tuple[float, float],
    ellipsoids: Sequence[Ellipsoid],
    unseen: tuple[float, float],
) -> float:
    """`ends` bound x = along·θ. f⊥ adds `unseen`: a part orthogonal to the space, and another."""
    places = np.linspace(*ends, 400)
    if not places[0] > unseen[1]:
        return math.inf
    # Lines across² ≤ offset + tilt·x; with tilt ≥ 0 each is largest at a stretch's far end.
    tilts = np.append(0, places.mean() * np.geomspace(1e-4, 1e3, 36))
    offsets = np.min([_offsets(theta, *parts, tilts, one) for one in ellipsoids], axis=0)
    squares = (offsets + np.outer(places[1:], tilts)).min(axis=1)
    across = np.sqrt(np.maximum(squares, 0) + unseen[0] ** 2) + unseen[1]
    return float((across / (places[:-1] - unseen[1])).max()) * (1 + 1e3 * ROUNDING)


def _offsets(
    theta: Floats, along: Floats, across: Floats, tilts: Floats, ellipsoid: Ellipsoid
) -> Floats:
    """For each tilt, at least the maximum of θᵀ·across·θ − tilt·along·θ over the ellipsoid."""
    middle, axes = theta + ellipsoid.middle, ellipsoid.radius * ellipsoid.axes
    squares, vectors = np.linalg.eigh(axes.T @ across @ axes)
    halves = (across @ middle - tilts[:, None] * along / 2) @ (axes @ vectors)
    # For ‖y‖ ≤ 1 and s above every eigenvalue, adding s(1 − ‖y‖²) leaves a concave function.
    top = max(squares[-1], 0) * (1 + ROUNDING) + 1e-300
    sizes = np.linalg.norm(halves, axis=1) + 1e-6 * top
    shifts = top + sizes[:, None] * np.geomspace(1e-4, 1, 60)
    gains = (shifts + (halves[:, None] ** 2 / (shifts[..., None] - squares)).sum(axis=2)).min(
        axis=1
    )
    constants = middle @ across @ middle, -tilts * (along @ middle)
    return sum(constants) + gains + ROUNDING * (abs(constants[0]) + np.abs(constants[1]) + gains)
