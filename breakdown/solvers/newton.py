"""Newton's method on the smoothed objective, optionally within the half-space normal·θ ≤ level.

The method of multipliers runs around it, along a path of λ. That ends on the duality gap of the
kinks, so the hinge and the ℓ1 penalty are solved exactly. A smooth objective takes one round.
"""

import math

import numpy as np
from numba import types

from breakdown.arrays import Bools, Floats, Ints
from breakdown.compiling import compiled, linked
from breakdown.model.losses import HINGE_CODE
from breakdown.model.problem import reducible_share
from breakdown.solvers.direction import FEW_COLUMNS, dot, solve_system, substitute, total_of
from breakdown.solvers.smoothed import (
    Objective,
    State,
    add_gradient,
    evaluate,
    fill_margins,
    line_search,
    sweep,
)

# Linked by name, so that a kernel that calls it can be cached.
_time = types.ExternalFunction("time", types.int64(types.intp))
_MOST_STEPS = 300
_IMMOVABLE = 1e150
_SAMPLED_ROWS_PER_COLUMN = 120
_CELLS_WORTH_A_SWEEP = 1_000_000
_STALE, _STALE_SAMPLE = 0.1, 0.5
"""How far any margin may move before the Hessian is found again."""
WARM_WIDTH = 0.05
_MOST_ROUNDS = 60
_NARROWEST = 1e-6
_ROUNDING = 2e-16
_LEAST_HINGE_REDUCIBLE = 1e-11
"""Below this, the hinge's margins differ from 1 by little more than their rounding."""
_CLEAR = 1e-8


@compiled()
def now() -> float:
    """The time of day in whole seconds."""
    return float(_time(0))  # type: ignore[call-overload]


@linked()
def is_past(moment: float) -> bool:
    return moment < math.inf and now() >= moment


@linked()
def _gather(
    objective: Objective, state: State, wanted: int, left_out: float, rows: Ints, curvatures: Floats
) -> tuple[int, bool]:
    """The rows that bend the objective. Past `wanted`, a systematic sample by their curvature.

    Returns their number, and whether they are a sample.
    """
    weights, slopes, bends = objective.weights, state.slopes, state.curvatures
    # Without a ridge, a trace of curvature on sloping rows keeps the system regular.
    trace = 1e-7 if objective.ridge == 0 else 0.0
    count, total = 0, 0.0
    for i in range(len(weights)):
        curvature = weights[i] * (bends[i] - left_out * min(bends[i], 0.0) + trace * abs(slopes[i]))
        rows[count], curvatures[count] = i, curvature
        total += abs(curvature)
        count += curvature != 0.0
    if count <= wanted:
        return count, False
    quantum, carried, kept = total / wanted, 0.0, 0
    for k in range(count):
        curvature = curvatures[k]
        if abs(curvature) < quantum:
            carried += abs(curvature)
            if carried < quantum:
                continue
            carried -= quantum
            curvature = quantum if curvature > 0 else -quantum
        rows[kept], curvatures[kept] = rows[k], curvature
        kept += 1
    return kept, True


@linked(error_model="numpy")
def _first_length(objective: Objective, state: State, moves: Floats) -> float:
    """Keeps a nonconvex search in its basin: rows that matter move by about 2 at most."""
    total = travel = 0.0
    for i in range(len(moves)):
        share = objective.weights[i] * abs(state.slopes[i])
        total += share
        travel += share * abs(moves[i])
    return min(1.0, 2 * total / travel) if travel > 0 else 1.0


@linked(error_model="numpy")
def _fill_step(theta: Floats, normal: Floats, level: float, sides: Floats, step: Floats) -> float:
    """The Newton step that ends in the half-space, and how far it may be stretched."""
    for j in range(len(step)):
        step[j] = -sides[0, j]
    if not len(normal):
        return np.inf
    room, outward = level - dot(normal, theta), dot(normal, step)
    if room <= 1e-13 * np.sqrt(dot(theta, theta)):
        room = 0.0
    if outward <= room:
        return room / outward if outward > 0 else np.inf
    push = (outward - room) / dot(normal, sides[1])
    for j in range(len(step)):
        step[j] -= push * sides[1, j]
    rounding = dot(normal, step) - room
    for j in range(len(step)):
        step[j] -= rounding * normal[j]
    return 1.0 if room else np.inf


@linked()
def _advance(state: State, step: Floats, moves: Floats, length: float) -> None:
    theta, margins = state.theta, state.margins
    for j in range(len(step)):
        theta[j] += length * step[j]
    for i in range(len(moves)):
        margins[i] += length * moves[i]


@linked()
def _largest(moves: Floats) -> float:
    largest = 0.0
    for i in range(len(moves)):
        largest = max(largest, abs(moves[i]))
    return largest


@linked(allocates=True, error_model="numpy")
def minimise(
    objective: Objective,
    state: State,
    normal: Floats,
    level: float,
    width: float,
    tolerance: float,
    reducible: float,
    stop_at: float,
) -> bool:
    """Moves the state to a stationary point; False if it runs out of steps or time, or stalls.

    The tolerance is relative to the part of the objective that β can take off.
    """
    theta, features = state.theta, objective.features
    n, size = len(objective.signs), len(theta)
    step, gradient, diagonal = np.zeros(size), np.empty(size), np.zeros(size)
    sides = np.empty((2 if len(normal) else 1, size))
    moves, curvatures, rows = np.zeros(n), np.empty(n), np.empty(n, np.int64)
    factor = np.empty((size, size) if size <= FEW_COLUMNS else (0, 0))
    convex = objective.convex_shape and objective.floor == -np.inf
    # Multipliers magnify the last step by 1/width, so with kinks even that step is taken.
    kinked = objective.code == HINGE_CODE or objective.lasso > 0
    # Under a heavy penalty the last step may be all of β, and the value may not show a step.
    takes_last_step, most_stalls = kinked or reducible < 1, 3 if reducible == 1 else 12
    unit = reducible * total_of(objective.weights)
    # These curvatures change by a factor of e^drift at most, so a factor stays good for a while.
    steady = objective.steady_curvature and not kinked
    drift, sampled = np.inf, False
    # A long table is read once a step, on the bet that the whole step is taken.
    sweeps = swept = steady and features.size > _CELLS_WORTH_A_SWEEP
    margins, loss_gradient = state.margins, np.empty(size)

    if sweeps:
        margins[:] = 0.0
        origin = theta.copy()
        theta[:] = 0.0
        value = sweep(objective, state, width, origin, moves, loss_gradient)[0]
        _advance(state, origin, moves, 1.0)
    else:
        fill_margins(features, objective.signs, theta, margins)
        value = evaluate(objective, state, width, step, moves, 0.0)[0]
    wanted, previous, stalls = _SAMPLED_ROWS_PER_COLUMN * size, np.inf, 0
    # The share of negative curvature that is left out to keep the Hessian definite.
    left_out = 1.0 if objective.convex_shape else 0.0
    for _ in range(_MOST_STEPS):
        if is_past(stop_at):
            return False
        if not swept:
            loss_gradient[:] = 0.0
            add_gradient(features, objective.signs, objective.weights, state.slopes, loss_gradient)
        gradient[0] = loss_gradient[0] if objective.has_intercept else 0.0
        for j in range(1, size):
            gradient[j] = loss_gradient[j] + state.penalty_slopes[j - 1]
            diagonal[j] = state.penalty_curvatures[j - 1]
        if not objective.convex_shape:
            left_out = left_out / 3 if left_out > 0.003 else 0.0
        while True:
            for j in range(size):
                sides[0, j] = gradient[j]
                if len(normal):
                    sides[1, j] = normal[j]
            if steady and len(factor) and drift < (_STALE_SAMPLE if sampled else _STALE):
                substitute(factor, sides)
                break
            # A factor that will serve several sweeps repays a larger sample.
            share = 1.0 if not sweeps or wanted == n else 0.5 if previous == np.inf else 2.5
            count, sampled = _gather(
                objective, state, int(share * wanted), left_out, rows, curvatures
            )
            diagonal[0], drift = 0.0 if count else max(abs(gradient[0]), 1e-12), 0.0
            if not objective.has_intercept:
                diagonal[0] = _IMMOVABLE
            bending = rows[:count]
            if solve_system(features, bending, curvatures, diagonal, sides, left_out == 1, factor):
                break
            left_out = min(1.0, 3 * left_out if left_out else 0.12)

        longest = _fill_step(theta, normal, level, sides, step)
        decrease = -dot(gradient, step)
        if not np.isfinite(decrease):
            return False
        enough = max(tolerance * reducible, 1e-28) * abs(value) + 1e-26 * unit
        settled = decrease <= enough
        if settled and (decrease <= 1e-23 * unit or not takes_last_step):
            return True
        if decrease > 0.25 * previous and decrease < 1e-3 * abs(value):
            wanted, drift = min(2 * wanted, n), np.inf
        previous = decrease

        start, length, swept = (value, -decrease), 1.0, False
        if sweeps and longest >= 1:
            value, slope = sweep(objective, state, width, step, moves, loss_gradient)
            swept = abs(slope) <= 0.2 * decrease and value <= start[0] + 1e-13 * abs(start[0])
        else:
            fill_margins(features, objective.signs, step, moves)
        if not swept:
            first = 1.0 if convex else _first_length(objective, state, moves)
            if settled:
                longest = 1.0
            elif not convex:
                longest = min(longest, 16 * first)
            length, value = line_search(objective, state, width, step, moves, start, first, longest)
        stalls += value >= start[0]
        _advance(state, step, moves, length)
        if steady:
            drift += length * _largest(moves)
        if settled:
            return True
        if sampled and convex and not kinked and not 0.2 < length < 5:
            # The sample has misjudged a far row, which has little curvature but much leverage.
            wanted, drift, stalls = n, np.inf, 0
        elif length == 0 or stalls > most_stalls:
            # Rounding has taken over.
            return decrease <= 1e-9 * reducible * abs(value) + 1e-20 * unit
    return False


@linked(error_model="numpy")
def _update(objective: Objective, state: State, width: float) -> tuple[float, float]:
    """Moves the multipliers on; returns the true objective and the duality gap."""
    value = gap = 0.0
    weights, scale, multipliers = objective.weights, objective.scale, state.row_multipliers
    if objective.code != HINGE_CODE:
        value = dot(weights, state.values)
    else:
        margins, floor = state.margins, objective.floor
        for i in range(len(margins)):
            shortfall = 1 - max(margins[i], floor)
            multipliers[i] = min(1.0, max(0.0, multipliers[i] + shortfall / width))
            value += weights[i] * scale * max(shortfall, 0.0)
            gap += weights[i] * scale * (max(shortfall, 0.0) - multipliers[i] * shortfall)
    for j in range(len(state.theta) - 1):
        beta = state.theta[j + 1]
        value += objective.ridge * beta * beta + objective.lasso * abs(beta)
        if objective.lasso > 0:
            moved = state.lasso_multipliers[j] + beta / (width * state.lasso_widths[j])
            state.lasso_multipliers[j] = min(1.0, max(-1.0, moved))
            gap += objective.lasso * (abs(beta) - state.lasso_multipliers[j] * beta)
    return value, gap


@compiled()
def solve_path(
    objective: Objective,
    state: State,
    normal: Floats,
    level: float,
    strengths: Floats,
    first_width: float,
    tolerance: float,
    deadline: float,
    allowance: float,
) -> tuple[Floats, Floats, Bools, Bools, bool]:
    """One fit for each multiple of the objective's penalty, each starting from the last.

    Returns their θ and objectives, and whether each converged and is faint. The last value
    says whether time ran out, and then only the state holds anything.
    """
    stop_at = max(deadline, now() + allowance)
    thetas = np.empty((len(strengths), len(state.theta)))
    values, converged = np.empty(len(strengths)), np.zeros(len(strengths), np.bool_)
    faint, total = np.zeros(len(strengths), np.bool_), total_of(objective.weights)
    convex = objective.convex_shape and objective.floor == -np.inf
    for k in range(len(strengths)):
        current = Objective(
            objective.features,
            objective.signs,
            objective.weights,
            objective.code,
            objective.convex_shape,
            objective.steady_curvature,
            objective.scale,
            objective.floor,
            objective.ridge * strengths[k],
            objective.lasso * strengths[k],
            objective.has_intercept,
        )
        reducible = reducible_share(current.features, current.signs, current.weights, current.ridge)
        # The last fit's multipliers are a warm start, but a bounded loss would keep its basin.
        width = min(first_width, WARM_WIDTH) if k and convex else first_width
        # While the multipliers are far off, solving for them closely is wasted.
        kinked = current.code == HINGE_CODE or current.lasso > 0
        accuracy = 3e-4 * width if kinked else 1e-4 * tolerance
        for _ in range(_MOST_ROUNDS):
            converged[k] = minimise(
                current, state, normal, level, width, accuracy, reducible, stop_at
            )
            if not converged[k] and is_past(stop_at):
                return thetas, values, converged, faint, True
            values[k], gap = _update(current, state, width)
            enough = reducible * (tolerance * values[k] + 1e-14 * total) + _ROUNDING * values[k]
            if gap <= enough and accuracy <= 1e-2 * tolerance:
                break
            converged[k] = False
            width = max(0.25 * width, _NARROWEST * reducible, 1e-13)
            share = (
                gap / (reducible * values[k] + 1e-300) if gap > enough or reducible == 1 else 0.0
            )
            accuracy = max(1e-4 * tolerance, min(accuracy, 1e-3 * share))
        if current.code == HINGE_CODE and reducible < _LEAST_HINGE_REDUCIBLE:
            converged[k] = False
        for j in range(len(state.theta)):
            zero = j > 0 and current.lasso > 0 and abs(state.lasso_multipliers[j - 1]) < 1
            thetas[k, j] = 0.0 if zero else state.theta[j]
        penalty = current.ridge * dot(thetas[k, 1:], thetas[k, 1:])
        faint[k] = reducible < 1 and penalty > _CLEAR * reducible * values[k]
    return thetas, values, converged, faint, False
