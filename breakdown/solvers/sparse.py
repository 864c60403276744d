"""Minimises a `SparseProblem`: Newton's method, with conjugate gradients for each step.

The hinge's kink is rounded about a multiplier for each row, and the multipliers are then moved to
the slopes that were found, until the duality gap closes.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.hessian import SparseHessian
from breakdown.model.losses import HINGE
from breakdown.model.problem import Solution
from breakdown.model.sparse import SparseProblem, centred_where_full
from breakdown.overtime import OutOfTime, descent_limit

TOLERANCE = 1e-6
"""Of β's distance from the minimiser, relative to its length."""

_MOST_STEPS, _MOST_PRODUCTS, _MOST_ROUNDS, _MOST_STALLS = 200, 500, 80, 5
_SUM_ROUNDING, _MARGIN_ROUNDING = 1e-13, 1e-15
_FIRST_WIDTH, _WARM_WIDTH, _LAST_WIDTH = 2.0, 0.1, 0.003

Derivatives = Callable[[Floats], Floats]


def solve_sparse(
    problem: SparseProblem,
    start: Solution | None = None,
    against: Floats | None = None,
    level: float = 0.0,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Within θ·against ≤ level·‖against‖, if a direction is given."""
    start = start or Solution(np.zeros(problem.dimension + 1), np.nan)
    start = replace(start, theta=np.append(start.theta[0] * problem.has_intercept, start.beta))
    across = None if against is None else against / np.linalg.norm(against)
    if across is not None:
        across[0] *= problem.has_intercept
    if across is None or not across.any():
        return _descended(problem, start, tolerance)

    def moved(solution: Solution, share: float) -> Solution:
        past = float(solution.theta @ across) - level
        return replace(solution, theta=solution.theta - share * past / (across @ across) * across)

    # The edge first, since callers ask about half-spaces that the minimiser is not in.
    length = float(np.linalg.norm(start.beta))
    edge = _descended(problem, moved(start, 1), tolerance, across, length)
    assert edge.slopes is not None
    if _gradient(problem, edge.theta, edge.slopes) @ across > 0:
        free = _descended(problem, edge, tolerance)
        edge = free if free.theta @ across <= level else edge
    return edge if edge.theta @ across <= level else moved(edge, 2)


def _descended(
    problem: SparseProblem,
    start: Solution,
    tolerance: float,
    across: Floats | None = None,
    length: float = 0.0,
) -> Solution:
    """With the full columns centred, if a free intercept can make up for that."""
    if not problem.free_intercept:
        return _Descent(problem, across, length).run(start, tolerance)
    rows, centre = centred_where_full(problem.features)
    if across is not None:
        across = across - across[0] * np.append(0, centre)

    def shifted(theta: Floats, side: float) -> Floats:
        return np.append(theta[0] + side * (centre @ theta[1:]), theta[1:])

    descent = _Descent(replace(problem, features=rows) if centre.any() else problem, across, length)
    try:
        found = descent.run(replace(start, theta=shifted(start.theta, 1)), tolerance)
    except OutOfTime as stop:
        raise OutOfTime(shifted(stop.theta, -1)) from None
    return replace(found, theta=shifted(found.theta, -1))


def _gradient(problem: SparseProblem, theta: Floats, slopes: Floats) -> Floats:
    gradient = (
        problem.weighted_sum(problem.weights * problem.signs * slopes) + problem.stiffness * theta
    )
    gradient[0] *= problem.has_intercept
    return gradient


@dataclass
class _Descent:
    problem: SparseProblem
    across: Floats | None
    """Its steps are at right angles to this."""
    length: float = 0.0
    """Of a β by which to judge the error, where the minimiser's may be 0."""
    began: float = field(default_factory=time.time)

    def run(self, start: Solution, tolerance: float) -> Solution:
        problem, loss = self.problem, self.problem.loss
        if loss.shape == HINGE:
            theta, slopes, converged = self._with_multipliers(start, tolerance)
        else:
            theta, slopes, converged = self._newton(
                start.theta, loss.slope, loss.curvature, tolerance
            )
        faint = converged and problem.reducible < 1 and self._clear_of_zero(theta, slopes)
        return Solution(theta, problem.objective(theta), converged, slopes, faint)

    def _clear_of_zero(self, theta: Floats, slopes: Floats) -> bool:
        ridge_slope = 2 * self.problem.ridge * float(np.linalg.norm(theta[1:]))
        return ridge_slope > 1e4 * self._noise(slopes)

    def _noise(self, slopes: Floats) -> float:
        """The rounding in a gradient."""
        problem = self.problem
        return _SUM_ROUNDING * float((problem.weights * np.abs(slopes)) @ problem.lengths)

    def _margin_rounding(self, theta: Floats) -> Floats:
        sizes = 1 + abs(theta[0]) + self.problem.lengths * float(np.linalg.norm(theta[1:]))
        return _MARGIN_ROUNDING * sizes

    def _with_multipliers(self, start: Solution, tolerance: float) -> tuple[Floats, Floats, bool]:
        problem, theta, slopes, width = self.problem, start.theta, start.slopes, _WARM_WIDTH
        if slopes is None or len(slopes) != problem.n_rows:
            slopes, width = np.zeros(problem.n_rows), _FIRST_WIDTH
        error, stalls = 0.1, 0
        for _ in range(_MOST_ROUNDS):
            # The gap falls only as fast as the gradient, and bounds the error's square.
            inner = min(0.01, 0.3 * error**2)
            theta, slopes, settled = self._newton(theta, *_rounded_hinge(slopes, width), inner)
            shortfalls = 1 - problem.margins(theta)
            gap = float(problem.weights @ (np.maximum(shortfalls, 0) + slopes * shortfalls))
            scale = problem.ridge * max(float(theta[1:] @ theta[1:]), self.length**2)
            last, gap = error, gap - float(problem.weights @ self._margin_rounding(theta))
            error = math.sqrt(max(gap, 0) / (scale + 1e-300))
            if settled and error <= 10 * tolerance and inner <= tolerance:
                return theta, slopes, True
            # Rounding can keep the gap open, as it does beside a very long row.
            stalls = (stalls + 1) * (width == _LAST_WIDTH and error > 0.95 * last) + 2 * (
                not settled
            )
            if stalls >= _MOST_STALLS:
                break
            width = max(width / 3, _LAST_WIDTH)
        return theta, slopes, settled and error <= 1000 * tolerance

    def _newton(
        self, theta: Floats, slope: Derivatives, curvature: Derivatives, tolerance: float
    ) -> tuple[Floats, Floats, bool]:
        problem = self.problem
        margins, longest = problem.margins(theta), float(problem.lengths.max()) or 1.0
        for _ in range(_MOST_STEPS):
            slopes = slope(margins)
            gradient = _gradient(problem, theta, slopes)
            if self.across is not None:
                gradient -= (gradient @ self.across) / (self.across @ self.across) * self.across
            error = float(np.linalg.norm(gradient[1:]) + abs(gradient[0]) * longest)
            scale = 2 * problem.ridge * max(float(np.linalg.norm(theta[1:])), self.length)
            curvatures = curvature(margins)
            noise = self._noise(
                np.abs(slopes) + curvatures * self._margin_rounding(theta) / _SUM_ROUNDING
            )
            if error <= (enough := tolerance * scale + noise):
                return theta, slopes, True
            self._mind_the_time(theta)
            forcing = max(min(0.2, np.sqrt(error / (scale + 1e-300)) / 3), 0.3 * enough / error)
            hessian = SparseHessian(problem, curvatures)
            step = hessian.solve(-gradient[:, None], forcing, _MOST_PRODUCTS, self.across)[:, 0]
            moves, stiff = problem.margins(step), problem.stiffness * step

            def rate(length: float, at: Floats = margins, by: Floats = moves) -> float:
                return float((problem.weights * by) @ slope(at + length * by))

            length = _step_length(rate, *map(float, (gradient @ step, stiff @ theta, stiff @ step)))
            if not length:
                break
            theta, margins = theta + length * step, margins + length * moves
        return theta, slope(margins), False

    def _mind_the_time(self, theta: Floats) -> None:
        deadline, allowance = descent_limit()
        if time.time() > max(deadline, self.began + allowance):
            raise OutOfTime(theta)


def _rounded_hinge(multipliers: Floats, width: float) -> tuple[Derivatives, Derivatives]:
    def slope(margins: Floats) -> Floats:
        return np.clip(multipliers + (margins - 1) / width, -1, 0)

    def curvature(margins: Floats) -> Floats:
        return (np.abs(slope(margins) + 0.5) < 0.5) / width

    return slope, curvature


def _step_length(
    rate: Callable[[float], float], first: float, ridge_slope: float, bend: float
) -> float:
    """Where the slope, `rate` + `ridge_slope` + `bend`·length, is a tenth of its `first`.

    Slopes keep their digits near the minimum, where values do not.
    """
    low, high, at_low, at_high, length = 0.0, np.inf, first, np.inf, 1.0
    for attempt in range(100 if first < 0 else 0):
        slope = rate(length) + ridge_slope + bend * length
        if abs(slope) <= -0.1 * first:
            return length
        if slope < 0:
            low, at_low = length, slope
        else:
            high, at_high = length, slope
        if high - low <= 1e-9 * low:
            break
        if high == np.inf:
            length *= 1.5
        else:
            # A secant alone creeps where the slope bends sharply.
            cautious = attempt % 2 or not np.isfinite(at_high)
            share = 0.5 * bool(low) if cautious else at_low / (at_low - at_high)
            length = low + min(max(share, 0.1), 0.9) * (high - low)
    return low
