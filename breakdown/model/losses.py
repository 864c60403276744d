"""The losses, as functions of the margin u = y·score.

Each is a compiled shape, times a scale, held constant below a floor. A floor makes the ρ family,
the truncated hinge and ψ out of the convex shapes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from breakdown.arrays import Floats
from breakdown.compiling import compiled

HINGE, SQUARED_HINGE, LOGISTIC, EXPONENTIAL, MODIFIED_HUBER, SQUARE, SIGMOID = range(7)

# Keeps e^(−u) and its products finite. No minimiser has a margin anywhere near.
_LARGEST_EXPONENT = 300.0


@compiled(inline="always")
def shape_terms(shape: int, u: float, width: float) -> tuple[float, float, float]:
    """Value, slope and curvature. The hinge's kink is rounded over `width`, which may be 0."""
    shortfall = 1.0 - u
    if shape in (LOGISTIC, SIGMOID):
        small = math.exp(-abs(u))
        inverse = 1.0 / (1.0 + small)
        wrong = small * inverse if u > 0 else inverse
        spread = small * inverse * inverse
        if shape == SIGMOID:
            return wrong, -spread, spread * (1.0 - 2.0 * wrong)
        return math.log1p(small) + max(-u, 0.0), -wrong, spread
    if shape == EXPONENTIAL:
        value = math.exp(min(-u, _LARGEST_EXPONENT))
        return value, -value, value
    if shortfall <= 0.0 and shape != SQUARE:
        return 0.0, 0.0, 0.0
    if shape == HINGE:
        if shortfall >= width:
            return shortfall - 0.5 * width, -1.0, 0.0
        return 0.5 * shortfall * shortfall / width, -shortfall / width, 1.0 / width
    if shape == MODIFIED_HUBER and u < -1.0:
        return -4.0 * u, -4.0, 0.0
    return shortfall * shortfall, -2.0 * shortfall, 2.0


@compiled()
def _tabulate(shape: int, scale: float, floor: float, order: int, margins: Floats) -> Floats:
    out = np.empty(len(margins))
    for i in range(len(margins)):
        value, slope, curvature = shape_terms(shape, max(margins[i], floor), 0.0)
        if order == 0:
            out[i] = scale * value
        elif margins[i] < floor:
            out[i] = 0.0
        else:
            out[i] = scale * (slope if order == 1 else curvature)
    return out


@dataclass(frozen=True)
class Loss:
    shape: int
    scale: float = 1.0
    floor: float = -math.inf

    def value(self, margins: ArrayLike) -> Floats:
        return self._derivative(0, margins)

    def slope(self, margins: ArrayLike) -> Floats:
        """From the right, at a kink."""
        return self._derivative(1, margins)

    def curvature(self, margins: ArrayLike) -> Floats:
        return self._derivative(2, margins)

    def _derivative(self, order: int, margins: ArrayLike) -> Floats:
        flat = np.require(np.ravel(margins), float, ["C", "W"])
        return _tabulate(self.shape, self.scale, self.floor, order, flat).reshape(np.shape(margins))

    def at(self, margin: float) -> float:
        return float(self.value(margin))

    @property
    def convex(self) -> bool:
        return self.shape != SIGMOID and self.floor == -math.inf

    @property
    def cap(self) -> float:
        """The supremum C; infinite for a convex loss."""
        return math.inf if self.convex else self.at(-math.inf)

    @property
    def twice_differentiable(self) -> bool:
        return self.convex and self.shape in (LOGISTIC, EXPONENTIAL, SQUARE)

    @property
    def lipschitz(self) -> bool:
        return not self.convex or self.shape in (HINGE, LOGISTIC, MODIFIED_HUBER)

    @property
    def never_zero(self) -> bool:
        """Then separated rows reward ever larger coefficients."""
        return self.shape in (LOGISTIC, EXPONENTIAL, SIGMOID)

    def least(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """The infimum over each interval of margins."""
        return self.value(np.clip(1.0, low, high) if self.shape == SQUARE else high)

    def conjugate(self, slopes: Floats) -> Floats:
        """sup over u of slope·u − ℓ(u), for slopes that a convex loss takes."""
        pull = -slopes / self.scale
        if self.shape == HINGE:
            return -self.scale * pull
        if self.shape == LOGISTIC:
            return self.scale * (_x_log_x(pull) + _x_log_x(1 - pull))
        if self.shape == EXPONENTIAL:
            return self.scale * (_x_log_x(pull) - pull)
        return self.scale * (pull * pull / 4 - pull)

    def with_rho(self, rho: float | None) -> "Loss":
        """min(ℓ, ℓ(0)/(1 − ρ))"""
        if rho is None or rho == 1:
            return self
        cap = self.at(0.0) / (1 - rho)
        reach = 1.0
        while self.at(-reach) < cap:
            reach *= 2
        return replace(self, floor=brentq(lambda u: self.at(u) - cap, -reach, 0.0, xtol=1e-15))

    def convex_surrogate(self) -> "Loss":
        """A smooth convex loss of like steepness, whose fits start the search for this one's."""
        return (
            Loss(LOGISTIC, 0.5) if self.shape == SIGMOID else Loss(MODIFIED_HUBER, self.scale / 2)
        )


def _x_log_x(x: Floats) -> Floats:
    return x * np.log(np.where(x > 0, x, 1.0))


LOSSES = {
    "hinge": Loss(HINGE),
    "squared_hinge": Loss(SQUARED_HINGE),
    "logistic": Loss(LOGISTIC),
    "exponential": Loss(EXPONENTIAL),
    "modified_huber": Loss(MODIFIED_HUBER),
    "square": Loss(SQUARE),
    "sigmoid": Loss(SIGMOID),
    "truncated_hinge": Loss(HINGE, floor=-1.0),
    "psi": Loss(HINGE, scale=2.0, floor=0.0),
}
