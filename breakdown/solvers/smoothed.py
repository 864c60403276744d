"""The objective with its kinks rounded, along a line.

The hinge and the absolute value are replaced by their augmented Lagrangians: a kink rounded over
`width` and shifted by its multiplier. At the right multipliers the minimiser is the exact one.
"""

import math
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats
from breakdown.compiling import compiled, linked
from breakdown.model.losses import HINGE_CODE, LOGISTIC_CODE, SIGMOID_CODE, Loss, shape_terms

# Sums may be reordered, which lets them vectorise; infinities keep their meaning.
REORDER = {"reassoc", "contract"}
_ROUNDER = 1.5 * 2.0**52
"""Adding it leaves the nearest integer in a float's last bits."""
_LOG_2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = 2 / np.arange(31, 0, -2)
_UNDERFLOW = 700.0
# Not reordered: the rounder and the two parts of log 2 depend on the order of their sums.
_FUSED = {"contract"}
_CELLS_IN_CACHE = 12_000


@linked(fastmath=REORDER)
def fill_margins(features: Floats, signs: Floats, theta: Floats, out: Floats) -> None:
    """Like `add_gradient`, it takes four rows at once, as one is too short to vectorise."""
    n, columns = features.shape
    for block in range(n // 4):
        i = 4 * block
        first = second = third = fourth = 0.0
        for j in range(columns):
            first += features[i, j] * theta[j + 1]
            second += features[i + 1, j] * theta[j + 1]
            third += features[i + 2, j] * theta[j + 1]
            fourth += features[i + 3, j] * theta[j + 1]
        out[i], out[i + 1], out[i + 2], out[i + 3] = first, second, third, fourth
    for i in range(n - n % 4, n):
        score = 0.0
        for j in range(columns):
            score += features[i, j] * theta[j + 1]
        out[i] = score
    intercept = theta[0]
    for i in range(n):
        out[i] = signs[i] * (intercept + out[i])


@linked(fastmath=REORDER)
def add_gradient(
    features: Floats, signs: Floats, weights: Floats, slopes: Floats, out: Floats
) -> None:
    """Adds Σ signᵢ·weightᵢ·slopeᵢ·(1, featuresᵢ)."""
    n, columns = features.shape
    total = 0.0
    for block in range(n // 4):
        i = 4 * block
        first = signs[i] * weights[i] * slopes[i]
        second = signs[i + 1] * weights[i + 1] * slopes[i + 1]
        third = signs[i + 2] * weights[i + 2] * slopes[i + 2]
        fourth = signs[i + 3] * weights[i + 3] * slopes[i + 3]
        if abs(first) + abs(second) + abs(third) + abs(fourth) != 0.0:
            total += first + second + third + fourth
            for j in range(columns):
                out[j + 1] += (
                    first * features[i, j]
                    + second * features[i + 1, j]
                    + third * features[i + 2, j]
                    + fourth * features[i + 3, j]
                )
    for i in range(n - n % 4, n):
        amount = signs[i] * weights[i] * slopes[i]
        total += amount
        for j in range(columns):
            out[j + 1] += amount * features[i, j]
    out[0] += total


@compiled(fastmath=_FUSED, inline="always")
def _decay(x: float) -> float:
    """e^(−x), for x ≥ 0.

    numba cannot vectorise a call to the C library. With this and `_log1p`, a logistic row takes
    3.6 ns, against 14 ns with `math.exp` and `math.log1p`.
    """
    rounded = np.float64(_ROUNDER - min(x, _UNDERFLOW) * (1 / math.log(2)))
    twos = rounded - _ROUNDER
    rest = -min(x, _UNDERFLOW) - twos * _LOG_2_HIGH - twos * _LOG_2_LOW
    series = 0.0
    for k in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[k]
    power = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
    return series * power if x < _UNDERFLOW else 0.0


@compiled(fastmath=_FUSED, inline="always", error_model="numpy")
def _log1p(x: float) -> float:
    """For 0 ≤ x ≤ 1."""
    ratio, series = x / (2.0 + x), 0.0
    for k in range(len(_ATANH_SERIES)):
        series = series * (ratio * ratio) + _ATANH_SERIES[k]
    return series * ratio


@compiled(fastmath=_FUSED, error_model="numpy")
def fill_terms(code: int, width: float, values: Floats, slopes: Floats, curvatures: Floats) -> None:
    """`shape_terms` of each margin, to rounding. `values` holds the margins at first.

    The commonest shapes have loops without branches or calls, so that they vectorise.
    """
    if code in (LOGISTIC_CODE, SIGMOID_CODE):
        for i in range(len(values)):
            slopes[i] = _decay(abs(values[i]))
    if code == LOGISTIC_CODE:
        for i in range(len(values)):
            margin, small = values[i], slopes[i]
            inverse = 1.0 / (1.0 + small)
            values[i] = _log1p(small) + (0.0 if margin > 0 else -margin)
            slopes[i] = -(small if margin > 0 else 1.0) * inverse
            curvatures[i] = small * inverse * inverse
    elif code == SIGMOID_CODE:
        for i in range(len(values)):
            small = slopes[i]
            inverse = 1.0 / (1.0 + small)
            wrong, spread = (small if values[i] > 0 else 1.0) * inverse, small * inverse * inverse
            values[i], slopes[i], curvatures[i] = wrong, -spread, spread * (1.0 - 2.0 * wrong)
    elif code == HINGE_CODE:
        stiffness = 1.0 / width
        for i in range(len(values)):
            shortfall = max(1.0 - values[i], 0.0)
            share = shortfall * stiffness if shortfall < width else 1.0
            values[i], slopes[i] = share * (shortfall - 0.5 * width * share), -share
            curvatures[i] = stiffness if (shortfall > 0.0) & (shortfall < width) else 0.0
    else:
        for i in range(len(values)):
            values[i], slopes[i], curvatures[i], _ = shape_terms(code, values[i], width)


def quick_terms(loss: Loss, margins: Floats) -> tuple[Floats, Floats]:
    """The values and curvatures of a logistic or sigmoid loss with no floor, for searches."""
    values, slopes, curvatures = terms = np.empty((3, len(margins)))
    values[:] = margins
    fill_terms(loss.shape.code, 1.0, values, slopes, curvatures)
    terms[::2] *= loss.scale
    return values, curvatures


def has_quick_terms(loss: Loss) -> bool:
    return loss.shape.code in (LOGISTIC_CODE, SIGMOID_CODE) and loss.floor == -math.inf


class Objective(NamedTuple):
    features: Floats
    signs: Floats
    weights: Floats
    code: int
    convex_shape: bool
    steady_curvature: bool
    scale: float
    floor: float
    ridge: float
    lasso: float
    has_intercept: bool


class State(NamedTuple):
    """The current point, and the derivatives of each row and coefficient there."""

    theta: Floats
    margins: Floats
    values: Floats
    slopes: Floats
    curvatures: Floats
    penalty_slopes: Floats
    penalty_curvatures: Floats
    row_multipliers: Floats
    """All 0 unless the loss is a hinge."""
    lasso_multipliers: Floats
    lasso_widths: Floats


@linked(fastmath=REORDER)
def _sums(
    weights: Floats, values: Floats, slopes: Floats, curvatures: Floats, moves: Floats
) -> tuple[float, float, float]:
    total = along = bend = 0.0
    for i in range(len(weights)):
        total += weights[i] * values[i]
        along += weights[i] * slopes[i] * moves[i]
        bend += weights[i] * curvatures[i] * moves[i] * moves[i]
    return total, along, bend


@linked(error_model="numpy")
def _row_terms(
    objective: Objective, state: State, width: float, moves: Floats, length: float, rows: slice
) -> tuple[float, float, float]:
    scale, floor, multipliers = objective.scale, objective.floor, state.row_multipliers[rows]
    margins, moves, values = state.margins[rows], moves[rows], state.values[rows]
    slopes, curvatures = state.slopes[rows], state.curvatures[rows]
    for i in range(len(margins)):
        values[i] = max(margins[i] + length * moves[i], floor) - width * multipliers[i]
    fill_terms(objective.code, width, values, slopes, curvatures)
    if scale != 1 or floor > -np.inf:
        for i in range(len(margins)):
            share = 0.0 if margins[i] + length * moves[i] < floor else scale
            values[i] *= scale
            slopes[i] *= share
            curvatures[i] *= share
    return _sums(objective.weights[rows], values, slopes, curvatures, moves)


@linked(error_model="numpy")
def _penalty_terms(
    objective: Objective, state: State, width: float, step: Floats, length: float
) -> tuple[float, float, float]:
    total = along = bend = 0.0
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


@linked(error_model="numpy")
def evaluate(
    objective: Objective, state: State, width: float, step: Floats, moves: Floats, length: float
) -> tuple[float, float, float]:
    """Value, slope and curvature at θ + length·step, whose derivatives are left in the state."""
    rows = _row_terms(objective, state, width, moves, length, slice(0, len(moves)))
    penalty = _penalty_terms(objective, state, width, step, length)
    return rows[0] + penalty[0], rows[1] + penalty[1], rows[2] + penalty[2]


@linked(error_model="numpy")
def sweep(
    objective: Objective,
    state: State,
    width: float,
    step: Floats,
    moves: Floats,
    loss_gradient: Floats,
) -> tuple[float, float]:
    """One read of the table gives `moves`, and the value, slope and gradient at the step's end."""
    value, slope, _ = _penalty_terms(objective, state, width, step, 1.0)
    loss_gradient[:] = 0.0
    size = 4 * (_CELLS_IN_CACHE // (4 * len(step)) + 1)
    for first in range(0, len(moves), size):
        rows = slice(first, first + size)
        features, signs = objective.features[rows], objective.signs[rows]
        fill_margins(features, signs, step, moves[rows])
        terms = _row_terms(objective, state, width, moves, 1.0, rows)
        add_gradient(features, signs, objective.weights[rows], state.slopes[rows], loss_gradient)
        value, slope = value + terms[0], slope + terms[1]
    return value, slope


@linked(error_model="numpy")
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
