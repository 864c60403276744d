"""The objective with its kinks rounded, along a line.

The hinge and the absolute value are replaced by their augmented Lagrangians: a kink rounded over
`width` and shifted by its multiplier. At the right multipliers the minimiser is the exact one.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from breakdown.arrays import Floats
from breakdown.losses import HINGE, shape_terms

# Sums may be reordered, which lets them vectorise; infinities keep their meaning.
REORDER = {"reassoc", "contract"}


class Objective(NamedTuple):
    features: Floats
    signs: Floats
    weights: Floats
    shape: int
    scale: float
    floor: float
    ridge: float
    lasso: float


class State(NamedTuple):
    """The current point, and the derivatives of each row and coefficient there."""

    theta: Floats
    margins: Floats
    slopes: Floats
    curvatures: Floats
    penalty_slopes: Floats
    penalty_curvatures: Floats
    row_multipliers: Floats
    lasso_multipliers: Floats
    lasso_widths: Floats


@njit(cache=True, nogil=True, fastmath=REORDER)
def fill_margins(features: Floats, signs: Floats, theta: Floats, out: Floats) -> None:
    for i in range(len(signs)):
        score = theta[0]
        for j in range(features.shape[1]):
            score += features[i, j] * theta[j + 1]
        out[i] = signs[i] * score


@njit(cache=True, nogil=True, fastmath=REORDER)
def fill_gradient(objective: Objective, state: State, out: Floats) -> None:
    features = objective.features
    out[0] = 0.0
    for j in range(features.shape[1]):
        out[j + 1] = state.penalty_slopes[j]
    for i in range(len(objective.signs)):
        pull = objective.weights[i] * objective.signs[i] * state.slopes[i]
        if pull != 0.0:
            out[0] += pull
            for j in range(features.shape[1]):
                out[j + 1] += pull * features[i, j]


@njit(cache=True, nogil=True, error_model="numpy")
def evaluate(
    objective: Objective, state: State, width: float, step: Floats, moves: Floats, length: float
) -> tuple[float, float, float]:
    """Value, slope and curvature at θ + length·step, whose derivatives are left in the state."""
    shape, scale, floor, weights = (
        objective.shape,
        objective.scale,
        objective.floor,
        objective.weights,
    )
    margins, slopes, curvatures = state.margins, state.slopes, state.curvatures
    multipliers = state.row_multipliers
    total = along = bend = 0.0
    for i in range(len(margins)):
        margin = margins[i] + length * moves[i]
        seen = max(margin, floor)
        if shape == HINGE:
            seen -= width * multipliers[i]
        value, slope, curvature = shape_terms(shape, seen, width)
        if margin < floor:
            slope = curvature = 0.0
        slopes[i], curvatures[i] = scale * slope, scale * curvature
        total += weights[i] * value
        along += weights[i] * slope * moves[i]
        bend += weights[i] * curvature * moves[i] * moves[i]
    total, along, bend = scale * total, scale * along, scale * bend

    ridge, lasso = objective.ridge, objective.lasso
    for j in range(len(step) - 1):
        beta = state.theta[j + 1] + length * step[j + 1]
        total += ridge * beta * beta
        slope, curvature = 2 * ridge * beta, 2 * ridge
        if lasso > 0:
            rounded = width * state.lasso_widths[j]
            shifted = beta + rounded * state.lasso_multipliers[j]
            sign = min(1.0, max(-1.0, shifted / rounded))
            total += lasso * sign * (shifted - 0.5 * rounded * sign)
            slope += lasso * sign
            curvature += lasso / rounded if abs(sign) < 1 else 0.0
        state.penalty_slopes[j], state.penalty_curvatures[j] = slope, curvature
        along += slope * step[j + 1]
        bend += curvature * step[j + 1] * step[j + 1]
    return total, along, bend


@njit(cache=True, nogil=True, error_model="numpy")
def line_search(
    objective: Objective,
    state: State,
    width: float,
    step: Floats,
    moves: Floats,
    start: tuple[float, float],
    first: float,
    longest: float,
) -> tuple[float, float]:
    """A length that meets the strong Wolfe conditions, and the value there.

    It lengthens as well as shortens: against a row 10¹⁰ away, unit Newton steps only creep.
    """
    start_value, start_slope = start
    noise = 1e-16 * (100 + len(moves)) * abs(start_value)
    low, low_value, low_slope = 0.0, start_value, start_slope
    high, high_value, high_slope = np.inf, np.inf, 0.0
    length = min(first, longest)
    for trial in range(70):
        value, slope, curvature = evaluate(objective, state, width, step, moves, length)
        descends = value <= min(start_value + 1e-4 * length * start_slope, low_value) + noise
        if descends and (abs(slope) <= -0.2 * start_slope or (slope < 0 and length >= longest)):
            return length, value
        if descends and slope < 0:
            low, low_value, low_slope = length, value, slope
        else:
            high, high_value, high_slope = length, value, slope
        newton = length - slope / curvature if curvature > 0 else -1.0
        span = high - low
        if high == np.inf:
            length = min(longest, max(2 * length, min(newton, 8 * length)))
        elif span <= 1e-15 * high:
            break
        elif trial % 3 != 2 and trial < 12 and descends and low < newton < high:
            length = newton
        elif high_slope <= 0 or not np.isfinite(high_value):
            length = low + 0.3 * span
        elif trial % 2:
            # Where the two tangents meet is exact for a single kink.
            meet = (low_value - high_value + high_slope * span) / (high_slope - low_slope)
            length = low + min(max(meet, 1e-9 * span), (1 - 1e-9) * span)
        else:
            length = low + span * min(max(low_slope / (low_slope - high_slope), 0.05), 0.9)
    return low, evaluate(objective, state, width, step, moves, low)[0]
