"""The method of multipliers around Newton's method, along a path of λ.

It ends on the duality gap of the kinks, so the hinge and the ℓ1 penalty are solved exactly.
A smooth objective has no gap and takes one round.
"""

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.compiling import compiled
from breakdown.model.losses import HINGE, SIGMOID
from breakdown.model.problem import stake_of
from breakdown.solvers.clock import is_past, now
from breakdown.solvers.direction import dot
from breakdown.solvers.newton import minimise
from breakdown.solvers.smoothed import Objective, State

WARM_WIDTH = 0.05
_MOST_ROUNDS = 60
_NARROWEST = 1e-6
_ROUNDING = 2e-16
_LEAST_HINGE_STAKE = 1e-11
"""Below this, the hinge's margins differ from 1 by little more than their rounding."""
_CLEAR = 1e-8


@compiled(error_model="numpy")
def _update(objective: Objective, state: State, width: float) -> tuple[float, float]:
    """Moves the multipliers on; returns the true objective and the duality gap."""
    value = gap = 0.0
    weights, scale, multipliers = objective.weights, objective.scale, state.row_multipliers
    if objective.shape != HINGE:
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
    faint, total = np.zeros(len(strengths), np.bool_), objective.weights.sum()
    convex = objective.shape != SIGMOID and objective.floor == -np.inf
    for k in range(len(strengths)):
        current = Objective(
            objective.features,
            objective.signs,
            objective.weights,
            objective.shape,
            objective.scale,
            objective.floor,
            objective.ridge * strengths[k],
            objective.lasso * strengths[k],
            objective.has_intercept,
        )
        stake = stake_of(current.features, current.signs, current.weights, current.ridge)
        # The last fit's multipliers are a warm start, but a bounded loss would keep its basin.
        width = min(first_width, WARM_WIDTH) if k and convex else first_width
        # While the multipliers are far off, solving for them closely is wasted.
        kinked = current.shape == HINGE or current.lasso > 0
        accuracy = 3e-4 * width if kinked else 1e-4 * tolerance
        for _ in range(_MOST_ROUNDS):
            converged[k] = minimise(current, state, normal, level, width, accuracy, stake, stop_at)
            if not converged[k] and is_past(stop_at):
                return thetas, values, converged, faint, True
            values[k], gap = _update(current, state, width)
            enough = stake * (tolerance * values[k] + 1e-14 * total) + _ROUNDING * values[k]
            if gap <= enough and accuracy <= 1e-2 * tolerance:
                break
            converged[k] = False
            width = max(0.25 * width, _NARROWEST * stake, 1e-13)
            share = gap / (stake * values[k] + 1e-300) if gap > enough or stake == 1 else 0.0
            accuracy = max(1e-4 * tolerance, min(accuracy, 1e-3 * share))
        if current.shape == HINGE and stake < _LEAST_HINGE_STAKE:
            converged[k] = False
        for j in range(len(state.theta)):
            zero = j > 0 and current.lasso > 0 and abs(state.lasso_multipliers[j - 1]) < 1
            thetas[k, j] = 0.0 if zero else state.theta[j]
        penalty = current.ridge * dot(thetas[k, 1:], thetas[k, 1:])
        faint[k] = stake < 1 and penalty > _CLEAR * stake * values[k]
    return thetas, values, converged, faint, False
