"""The losses of a regression, as functions of a row's score and its outcome.

Each is smooth and convex in the score. Up to a term without the score, it is affine in the outcome,
and the slope's change with the outcome is monotone on each side of a score of 0.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import erfcx

from breakdown.arrays import Floats
from breakdown.model.losses import LOSSES, Loss

_LARGEST_SCORE = 300.0
_STEPS_OF_A_MEAN = 4

Rate = Callable[[Floats], Floats]
"""ℓ‴/ℓ″ at each score. It never rises, which is to say that log ℓ″ is concave."""


@dataclass(frozen=True)
class Bend:
    """How a slope leaves its tangent: by ε·ℓ″ after a move of t, for every t in some range."""

    low: Floats
    high: Floats
    """The ends of ε/t²."""
    most: Floats
    """At least |ε/t|. It is infinite where that overflows."""
    softening: Floats
    """At least −ε/t: the share of its curvature that the row may lose. It is from 0 to 1."""

    @classmethod
    def of(cls, rate: Rate, scores: Floats, low: Floats, high: Floats) -> "Bend":
        """log ℓ″ lies below its tangent, and above its chord to each end of the range."""
        steps = np.arange(1, _STEPS_OF_A_MEAN + 1)[:, None] / _STEPS_OF_A_MEAN
        own, (before, after) = rate(scores), (rate(scores + steps * x).mean(0) for x in (low, high))
        exponents = np.array([own * low, before * low, own * high, after * high])
        secants = exponents * _past_the_tangent(exponents)
        return cls(
            np.minimum(after / 2, own * _past_the_tangent(own * low)),
            np.maximum(before / 2, own * _past_the_tangent(own * high)),
            np.abs(secants).max(axis=0),
            -secants.min(axis=0, initial=0),
        )


def _past_the_tangent(z: Floats) -> Floats:
    """(eᶻ − 1 − z)/z², by its series where that would cancel."""
    near = np.abs(z) < 1e-3
    far = np.where(near, 1, z)
    with np.errstate(over="ignore"):
        return np.where(near, 1 / 2 + z / 6 + z * z / 24, (np.expm1(far) - far) / far**2)


class OutcomeLoss(ABC):
    convex: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False
    """Its curvature is a constant, so one Newton step is exact."""
    outcome_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """An outcome at either end is fitted best by an infinite score."""

    @abstractmethod
    def value(self, scores: Floats, outcomes: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, scores: Floats, outcomes: Floats) -> Floats: ...

    @abstractmethod
    def curvature(self, scores: Floats, outcomes: Floats) -> Floats: ...

    @abstractmethod
    def start(self, outcomes: Floats) -> Floats:
        """Finite scores that fit each row well, from which a solver starts."""

    @abstractmethod
    def bend(self, scores: Floats, outcomes: Floats, low: Floats, high: Floats) -> Bend:
        """For moves from these scores, between `low` ≤ 0 and `high` ≥ 0."""

    @abstractmethod
    def rates(self, low: Floats, high: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        """The least and the most that ℓ‴/ℓ″ is between these scores."""


@dataclass(frozen=True)
class LeastSquares(OutcomeLoss):
    quadratic = True

    def value(self, scores: Floats, outcomes: Floats) -> Floats:
        return (scores - outcomes) ** 2

    def slope(self, scores: Floats, outcomes: Floats) -> Floats:
        return 2 * (scores - outcomes)

    def curvature(self, scores: Floats, outcomes: Floats) -> Floats:
        return np.full(len(scores), 2.0)

    def start(self, outcomes: Floats) -> Floats:
        return outcomes

    def bend(self, scores: Floats, outcomes: Floats, low: Floats, high: Floats) -> Bend:
        return Bend(*np.zeros((4, len(scores))))

    def rates(self, low: Floats, high: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        return np.zeros_like(low), np.zeros_like(low)


@dataclass(frozen=True)
class Poisson(OutcomeLoss):
    """The negative log-likelihood with a log link, less its term in the outcome alone."""

    outcome_range = (0.0, math.inf)

    def value(self, scores: Floats, outcomes: Floats) -> Floats:
        return self.curvature(scores, outcomes) - outcomes * scores

    def slope(self, scores: Floats, outcomes: Floats) -> Floats:
        return self.curvature(scores, outcomes) - outcomes

    def curvature(self, scores: Floats, outcomes: Floats) -> Floats:
        return np.exp(np.minimum(scores, _LARGEST_SCORE))

    def start(self, outcomes: Floats) -> Floats:
        return np.log((outcomes + (outcomes.mean() or 1.0)) / 2)

    def bend(self, scores: Floats, outcomes: Floats, low: Floats, high: Floats) -> Bend:
        return Bend.of(np.ones_like, scores, low, high)

    def rates(self, low: Floats, high: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        return np.ones_like(low), np.ones_like(low)


@dataclass(frozen=True)
class Binomial(OutcomeLoss):
    """The outcome is a share of successes, and a row's trials are part of its weight."""

    outcome_range = (0.0, 1.0)

    of_margin: Loss
    rate: Rate
    """Of `of_margin`."""

    def value(self, scores: Floats, outcomes: Floats) -> Floats:
        return outcomes * self.of_margin.value(scores) + (1 - outcomes) * self.of_margin.value(
            -scores
        )

    def slope(self, scores: Floats, outcomes: Floats) -> Floats:
        slope = self.of_margin.slope
        return outcomes * slope(scores) - (1 - outcomes) * slope(-scores)

    def curvature(self, scores: Floats, outcomes: Floats) -> Floats:
        curvature = self.of_margin.curvature
        return outcomes * curvature(scores) + (1 - outcomes) * curvature(-scores)

    def start(self, outcomes: Floats) -> Floats:
        return 2 * outcomes - 1

    def bend(self, scores: Floats, outcomes: Floats, low: Floats, high: Floats) -> Bend:
        """That of the successes and that of the failures, by their shares of the curvature."""
        up, down = Bend.of(self.rate, scores, low, high), Bend.of(self.rate, -scores, -high, -low)
        whole, part = self.curvature(scores, outcomes), outcomes * self.of_margin.curvature(scores)
        share = np.divide(part, whole, out=outcomes.astype(float), where=whole > 0)

        def mixed(first: Floats, second: Floats) -> Floats:
            first, second = np.where(share > 0, first, 0), np.where(share < 1, second, 0)
            return share * first + (1 - share) * second

        ends = mixed(up.low, -down.high), mixed(up.high, -down.low)
        return Bend(*ends, mixed(up.most, down.most), mixed(up.softening, down.softening))

    def rates(self, low: Floats, high: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        """The successes' rate and the failures' are averaged, and neither ever rises."""
        signs = np.array([np.where(outcomes > 0, 1, -1), np.where(outcomes < 1, -1, 1)])
        least, most = (signs * self.rate(signs * scores) for scores in (high, low))
        return least.min(axis=0), most.max(axis=0)


def logit_rate(margins: Floats) -> Floats:
    return -np.tanh(margins / 2)


def probit_rate(margins: Floats) -> Floats:
    """Far below 0 the formula cancels, and the first terms of its series take over."""
    near, far = np.maximum(margins, -30), np.minimum(margins, -30)
    hazards = math.sqrt(2 / math.pi) / erfcx(-near / math.sqrt(2))
    series = (2 - 22 / far**2 + 266 / far**4) / far**3
    return np.where(margins < -30, series, 1 / (near + hazards) - near - 2 * hazards)


OUTCOME_LOSSES: dict[str, OutcomeLoss] = {
    "least_squares": LeastSquares(),
    "poisson": Poisson(),
    "logistic": Binomial(LOSSES["logistic"], logit_rate),
    "probit": Binomial(LOSSES["probit"], probit_rate),
}
