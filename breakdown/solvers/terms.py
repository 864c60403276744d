"""Each row's loss, slope and curvature, in loops without branches or calls so that they vectorise.

They agree with `shape_terms`, which the checker uses, to rounding.
"""

import math

import numpy as np

from breakdown.arrays import Floats
from breakdown.compiling import compiled
from breakdown.model.losses import HINGE, LOGISTIC, SIGMOID, Loss, shape_terms

_ROUNDER = 1.5 * 2.0**52
"""Adding it leaves the nearest integer in a float's last bits."""
_LOG_2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = 2 / np.arange(31, 0, -2)
_UNDERFLOW = 700.0
# Not reordered: the rounder and the two parts of log 2 depend on the order of their sums.
_FUSED = {"contract"}


@compiled(fastmath=_FUSED, inline="always")
def _decay(x: float) -> float:
    """e^(−x), for x ≥ 0."""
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
def fill_terms(
    shape: int, width: float, values: Floats, slopes: Floats, curvatures: Floats
) -> None:
    """`values` holds the margins at first."""
    if shape in (LOGISTIC, SIGMOID):
        for i in range(len(values)):
            slopes[i] = _decay(abs(values[i]))
    if shape == LOGISTIC:
        for i in range(len(values)):
            margin, small = values[i], slopes[i]
            inverse = 1.0 / (1.0 + small)
            values[i] = _log1p(small) + (0.0 if margin > 0 else -margin)
            slopes[i] = -(small if margin > 0 else 1.0) * inverse
            curvatures[i] = small * inverse * inverse
    elif shape == SIGMOID:
        for i in range(len(values)):
            small = slopes[i]
            inverse = 1.0 / (1.0 + small)
            wrong, spread = (small if values[i] > 0 else 1.0) * inverse, small * inverse * inverse
            values[i], slopes[i], curvatures[i] = wrong, -spread, spread * (1.0 - 2.0 * wrong)
    elif shape == HINGE:
        stiffness = 1.0 / width
        for i in range(len(values)):
            shortfall = max(1.0 - values[i], 0.0)
            pull = shortfall * stiffness if shortfall < width else 1.0
            values[i], slopes[i] = pull * (shortfall - 0.5 * width * pull), -pull
            curvatures[i] = stiffness if (shortfall > 0.0) & (shortfall < width) else 0.0
    else:
        for i in range(len(values)):
            values[i], slopes[i], curvatures[i] = shape_terms(shape, values[i], width)


def quick_terms(loss: Loss, margins: Floats) -> tuple[Floats, Floats]:
    """The values and curvatures of a logistic or sigmoid loss with no floor, for searches."""
    values, slopes, curvatures = terms = np.empty((3, len(margins)))
    values[:] = margins
    fill_terms(loss.shape, 1.0, values, slopes, curvatures)
    terms[::2] *= loss.scale
    return values, curvatures


def has_quick_terms(loss: Loss) -> bool:
    return loss.shape in (LOGISTIC, SIGMOID) and loss.floor == -math.inf
