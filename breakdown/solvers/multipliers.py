"""The method of multipliers around Newton's method, along a path of λ.

It ends on the duality gap of the kinks, so the hinge and the ℓ1 penalty are solved exactly.
A smooth objective has no gap and takes one round.
"""

import numpy as np
from numba import njit

from breakdown.arrays import Bools, Floats
from breakdown.losses import HINGE, shape_terms
from breakdown.solvers.newton import minimise
from breakdown.solvers.smoothed import Objective, State

_MOST_ROUNDS = 60
_NARROWEST = 1e-6


@njit(cache=True, nogil=True, error_model="numpy")
def _update(objective: Objective, state: State, width: float) -> tuple[float, float]:
    """Moves the multipliers on; returns the true objective and the duality gap."""
    value = gap = 0.0
    for i in range(len(state.margins)):
        weight = objective.weights[i] * objective.scale
        margin = max(state.margins[i], objective.floor)
        loss = shape_terms(objective.shape, margin, 0.0)[0]
        value += weight * loss
        if objective.shape == HINGE:
            multiplier = min(1.0, max(0.0, state.row_multipliers[i] + (1 - margin) / width))
            state.row_multipliers[i] = multiplier
            gap += weight * (loss - multiplier * (1 - margin))
    for j in range(len(state.theta) - 1):
        beta = state.theta[j + 1]
        value += objective.ridge * beta * beta + objective.lasso * abs(beta)
        if objective.lasso > 0:
            moved = state.lasso_multipliers[j] + beta / (width * state.lasso_widths[j])
            state.lasso_multipliers[j] = min(1.0, max(-1.0, moved))
            gap += objective.lasso * (abs(beta) - state.lasso_multipliers[j] * beta)
    return value, gap


@njit(cache=True, nogil=True)
def solve_path(
    objective: Objective,
    state: State,
    normal: Floats,
    level: float,
    strengths: Floats,
    first_width: float,
    tolerance: float,
) -> tuple[Floats, Floats, Bools]:
    """One fit for each multiple of the objective's penalty, each starting from the last."""
    thetas = np.empty((len(strengths), len(state.theta)))
    values, converged = np.empty(len(strengths)), np.zeros(len(strengths), np.bool_)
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
        )
        # While the multipliers are far off, solving for them closely is wasted.
        kinked = current.shape == HINGE or current.lasso > 0
        width, accuracy = first_width, 3e-4 * first_width if kinked else 1e-4 * tolerance
        for _ in range(_MOST_ROUNDS):
            converged[k] = minimise(current, state, normal, level, width, accuracy)
            values[k], gap = _update(current, state, width)
            if gap <= tolerance * values[k] + 1e-14 and accuracy <= 1e-2 * tolerance:
                break
            converged[k] = False
            width = max(0.25 * width, _NARROWEST)
            accuracy = max(1e-4 * tolerance, min(accuracy, 1e-3 * gap / (values[k] + 1e-300)))
        for j in range(len(state.theta)):
            zero = j > 0 and current.lasso > 0 and abs(state.lasso_multipliers[j - 1]) < 1
            thetas[k, j] = 0.0 if zero else state.theta[j]
    return thetas, values, converged
