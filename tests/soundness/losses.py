"""Each loss's value, slope and curvature at a margin, with kinks rounded over `width`."""

import math

import numpy as np
from scipy.special import expit, log_ndtr


def rounded_abs(x, width):
    root = np.sqrt(x * x + width * width + 1e-200)
    return root, x / root, (width / root) ** 2 / root


def hinge(u, width):
    value, slope, curvature = rounded_abs(1 - u, width)
    return (1 - u + value) / 2, -(1 + slope) / 2, curvature / 2


def psi(u, width):
    return tuple(2 * part for part in hinge(u, width))


def squared_hinge(u, width):
    short = np.maximum(1 - u, 0)
    return short**2, -2 * short, 2.0 * (u < 1)


def modified_huber(u, width):
    short = np.clip(1 - u, 0, 2)
    return np.where(u < -1, -4 * u, short**2), -2 * short, 2.0 * (np.abs(u) < 1)


def square(u, width):
    return (1 - u) ** 2, 2 * (u - 1), np.full_like(u, 2.0)


def logistic(u, width):
    wrong = expit(-u)
    return np.logaddexp(0, -u), -wrong, wrong * (1 - wrong)


def exponential(u, width):
    value = np.exp(np.minimum(-u, 200))
    return value, -value, value


def probit(u, width):
    logs = log_ndtr(u := np.maximum(u, -1e4))
    hazard = np.exp(-u * u / 2 - logs) / math.sqrt(2 * math.pi)
    return -logs, -hazard, np.clip(hazard * (u + hazard), 0, 1)


def sigmoid(u, width):
    wrong = expit(-u)
    spread = wrong * (1 - wrong)
    return wrong, -spread, spread * (1 - 2 * wrong)


CONVEX = {
    shape.__name__: shape
    for shape in (hinge, squared_hinge, logistic, exponential, modified_huber, square)
}
SHAPES = CONVEX | {"probit": probit}
"""No problem is drawn with a probit, which takes another loss's place in a drawn one."""
BOUNDED = {"sigmoid": (sigmoid, math.inf), "truncated_hinge": (hinge, 2.0), "psi": (psi, 2.0)}


class Loss:
    def __init__(self, name, rho=None):
        self.convex = name in SHAPES and rho in (None, 1)
        self.kinked = name in ("hinge", "truncated_hinge", "psi")
        self.shape, self.cap = BOUNDED.get(name) or (SHAPES[name], math.inf)
        if rho not in (None, 1):
            self.cap = float(self.shape(np.zeros(1), 0)[0][0]) / (1 - rho)

    def __call__(self, margins, width=0.0):
        value, slope, curvature = self.shape(margins, width)
        if self.cap == math.inf:
            return value, slope, curvature
        below = value <= self.cap
        return np.minimum(value, self.cap), slope * below, curvature * below
