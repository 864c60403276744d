"""Newton's method on the smoothed objective, optionally within the half-space normal·θ ≤ level."""

import numpy as np
from numba import njit

from breakdown.arrays import Floats, Ints
from breakdown.losses import HINGE, SIGMOID
from breakdown.solvers.direction import dot, solve_system
from breakdown.solvers.smoothed import (
    Objective,
    State,
    evaluate,
    fill_gradient,
    fill_margins,
    line_search,
)

_MOST_STEPS = 300
_SAMPLED_ROWS_PER_COLUMN = 120


@njit(cache=True, nogil=True)
def _gather(
    objective: Objective, state: State, wanted: int, doubt: float, rows: Ints, curvatures: Floats
) -> int:
    """The rows that bend the objective. Past `wanted`, a systematic sample by their curvature."""
    weights = objective.weights
    # Without a ridge, a trace of curvature on sloping rows keeps the system regular.
    trace = 1e-7 if objective.ridge == 0 else 0.0
    count, total = 0, 0.0
    for i in range(len(weights)):
        curvature = state.curvatures[i] - doubt * min(state.curvatures[i], 0.0)
        curvature = weights[i] * (curvature + trace * abs(state.slopes[i]))
        if curvature != 0.0:
            rows[count], curvatures[count] = i, curvature
            total += abs(curvature)
            count += 1
    if count <= wanted:
        return count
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
    return kept


@njit(cache=True, nogil=True, error_model="numpy")
def _first_length(objective: Objective, state: State, moves: Floats) -> float:
    """Keeps a nonconvex search in its basin: rows that matter move by about 2 at most."""
    pull = travel = 0.0
    for i in range(len(moves)):
        share = objective.weights[i] * abs(state.slopes[i])
        pull += share
        travel += share * abs(moves[i])
    return min(1.0, 2 * pull / travel) if travel > 0 else 1.0


@njit(cache=True, nogil=True, error_model="numpy")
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


@njit(cache=True, nogil=True, error_model="numpy")
def minimise(
    objective: Objective, state: State, normal: Floats, level: float, width: float, tolerance: float
) -> bool:
    """Moves the state to a stationary point; False if it runs out of steps or stalls."""
    theta, features = state.theta, objective.features
    n, size = len(objective.signs), len(theta)
    step, gradient, diagonal = np.zeros(size), np.empty(size), np.zeros(size)
    sides = np.empty((2 if len(normal) else 1, size))
    moves, curvatures, rows = np.zeros(n), np.empty(n), np.empty(n, np.int64)
    convex = objective.shape != SIGMOID and objective.floor == -np.inf
    # Multipliers magnify the last step by 1/width, so with kinks even that step is taken.
    kinked = objective.shape == HINGE or objective.lasso > 0

    fill_margins(features, objective.signs, theta, state.margins)
    value = evaluate(objective, state, width, step, moves, np.float64(0))[0]
    wanted, previous, stalls = _SAMPLED_ROWS_PER_COLUMN * size, np.inf, 0
    # The share of negative curvature that is left out to keep the Hessian definite.
    doubt = 0.0 if objective.shape == SIGMOID else 1.0
    for _ in range(_MOST_STEPS):
        fill_gradient(objective, state, gradient)
        for j in range(1, size):
            diagonal[j] = state.penalty_curvatures[j - 1]
        if objective.shape == SIGMOID:
            doubt = doubt / 3 if doubt > 0.003 else 0.0
        while True:
            count = _gather(objective, state, wanted, doubt, rows, curvatures)
            diagonal[0] = 0.0 if count else max(abs(gradient[0]), 1e-12)
            for j in range(size):
                sides[0, j] = gradient[j]
                if len(normal):
                    sides[1, j] = normal[j]
            if solve_system(features, rows[:count], curvatures, diagonal, sides, doubt == 1):
                break
            doubt = min(1.0, 3 * doubt if doubt else 0.12)

        longest = _fill_step(theta, normal, level, sides, step)
        decrease = -dot(gradient, step)
        if not np.isfinite(decrease):
            return False
        settled = decrease <= tolerance * abs(value) + 1e-26
        if settled and (decrease <= 1e-23 or not kinked):
            return True
        if decrease > 0.25 * previous and decrease < 1e-3 * abs(value):
            wanted = min(2 * wanted, n)
        previous = decrease

        fill_margins(features, objective.signs, step, moves)
        first = 1.0 if convex else _first_length(objective, state, moves)
        if settled:
            longest = 1.0
        elif not convex:
            longest = min(longest, 16 * first)
        start = (value, -decrease)
        length, value = line_search(objective, state, width, step, moves, start, first, longest)
        stalls += value >= start[0]
        for j in range(size):
            theta[j] += length * step[j]
        for i in range(n):
            state.margins[i] += length * moves[i]
        if settled:
            return True
        if length == 0 or stalls > 3:
            # Rounding has taken over.
            return decrease <= 1e-9 * abs(value) + 1e-20
    return False
