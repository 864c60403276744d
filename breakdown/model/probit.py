"""The probit loss, ℓ(u) = −log Φ(u), right to rounding in both tails.

Its slope is −h, for the hazard h = φ/Φ. The gap g = u + h is positive and rises, and h′ = −h·g.
"""

import math

import numpy as np

from breakdown.arrays import Floats
from breakdown.compiling import compiled

_ROOT_OF_TWO_PI = math.sqrt(2 * math.pi)
_TAIL, _TERMS = -3.0, 60
"""Below this margin u + h cancels, and so many terms of Laplace's continued fraction give it."""
_UNDERFLOW = 40.0
_SUREST = 30.0
"""Up to this margin, the hazard is far from underflow."""


@compiled(error_model="numpy")
def probit_terms(u: float) -> tuple[float, float, float, float]:
    """ℓ, ℓ′, ℓ″ and the larger of ℓ″ and |ℓ‴|, which passes ℓ″ only after its own peak."""
    if u < _TAIL:
        rest = 0.0
        for k in range(_TERMS, 1, -1):
            rest = k / (rest - u)
        gap = 1.0 / (rest - u)
        curvature = 1.0 / (1.0 - rest / u) + gap * gap
        return u * u / 2 + math.log(_ROOT_OF_TWO_PI * (gap - u)), u - gap, curvature, curvature
    if u > _UNDERFLOW:
        return 0.0, 0.0, 0.0, 0.0
    tail = math.erfc(abs(u) / math.sqrt(2.0)) / 2
    hazard = math.exp(-u * u / 2) / (_ROOT_OF_TWO_PI * (1.0 - tail if u > 0 else tail))
    gap = u + hazard
    envelope = hazard * max(gap, gap * (gap + hazard) - 1.0)
    return -(math.log1p(-tail) if u > 0 else math.log(tail)), -hazard, hazard * gap, envelope


@compiled(error_model="numpy")
def _conjugate(slope: float) -> float:
    """log h is concave, so Newton's steps from above the margin of this slope stay above it."""
    hazard = max(-slope, 1e-250)
    u = 1 / hazard - hazard
    if hazard < 1:
        u = min(u, math.sqrt(-2 * math.log(hazard)))
    for _ in range(8):
        _, reached, curvature, _ = probit_terms(u)
        u -= math.log(-reached / hazard) * reached / curvature
    return slope * u - probit_terms(u)[0]


@compiled(error_model="numpy")
def _regret(aim: float) -> float:
    """h lies below the exponential that touches it at any margin. This one is nearly the best."""
    if aim < -1e150:
        return math.inf
    aim = min(aim, _SUREST)
    beyond = (math.sqrt(aim * aim + 4 * math.pi) - aim) / 4
    _, slope, curvature, _ = probit_terms(aim + beyond)
    gap = -curvature / slope
    return -slope / gap * math.exp(gap * beyond - 1)


@compiled()
def _tabulate(points: Floats, of_regret: bool) -> Floats:
    return np.array([_regret(x) if of_regret else _conjugate(x) for x in points])


def probit_conjugate(slopes: Floats) -> Floats:
    return _tabulate(np.array(slopes, float).ravel(), False).reshape(np.shape(slopes))


def probit_regret(aims: Floats) -> Floats:
    return _tabulate(np.array(aims, float).ravel(), True).reshape(np.shape(aims))
