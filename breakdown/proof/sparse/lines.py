"""Lines below g(u) = ℓ′(u)·(u − aim), for every margin u and every subgradient of a convex loss."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.losses import (
    EXPONENTIAL,
    HINGE,
    LOGISTIC,
    MODIFIED_HUBER,
    SQUARE,
    Loss,
)

LEAST_MARGIN = -200.0
"""Below it, the exponential loss may be clipped."""


def steepest(loss: Loss) -> float:
    return -float(loss.slope(-np.inf)) if loss.lipschitz else np.inf


def regret(loss: Loss, aims: Floats) -> Floats:
    """At least the most that −g can be."""
    if loss.shape == LOGISTIC:
        # It is the root of w·eʷ = eᶻ. That is convex in w, so Newton's steps stay above the root.
        z = -1 - aims
        above = np.logaddexp(0, np.maximum(z, -700))
        for _ in range(2):
            above = (above**2 + np.exp(z - above)) / (1 + above)
        return above
    if loss.shape == EXPONENTIAL:
        return np.exp(-1 - aims)
    shortfalls = 1 - aims if loss.shape == SQUARE else np.maximum(1 - aims, 0)
    if loss.shape == HINGE:
        return shortfalls
    if loss.shape == MODIFIED_HUBER:
        return np.where(shortfalls > 4, 4 * shortfalls - 8, shortfalls**2 / 2)
    return shortfalls**2 / 2


@dataclass(frozen=True)
class Tangents:
    """Where each row's line touches g. Each array is one column."""

    loss: Loss
    margins: Floats
    slopes: Floats
    curvatures: Floats
    """With `slopes`, the loss's own at `margins`. For the hinge, any numbers will do."""

    @classmethod
    def at(cls, loss: Loss, margins: Floats) -> "Tangents":
        column = np.maximum(margins, LEAST_MARGIN)[:, None]
        return cls(loss, column, loss.slope(column), loss.curvature(column))

    def lines(self, aims: Floats, origins: Floats) -> tuple[Floats, Floats]:
        """s and ω, such that g(u) ≥ ω + s·(u − origin). `aims` has a column for each rival."""
        loss = self.loss
        gaps = self.margins - aims
        slopes = self.slopes + self.curvatures * gaps
        if loss.shape == HINGE:
            slopes = np.clip(slopes, -1, 0)
            return slopes, slopes * (origins - 1) - regret(loss, aims)
        heights = self.slopes * gaps
        # A tangent lies below g if ℓ has its slope somewhere. Any other yields to an asymptote.
        if loss.shape != SQUARE:
            flat = slopes >= 0
            slopes[flat], heights[flat] = 0, -regret(loss, aims[flat])
        if loss.lipschitz:
            most = steepest(loss)
            steep = slopes <= -most
            slopes[steep], heights[steep] = -most, -most * gaps[steep] - regret(loss, -aims[steep])
        heights += slopes * (origins - self.margins)
        return slopes, heights
