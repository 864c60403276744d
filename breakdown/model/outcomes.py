"""The losses of a regression, as functions of a row's score and its outcome.

Each is smooth and convex in the score. Up to a term without the score, it is affine in the outcome.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.losses import LOSSES, Loss

_LARGEST_SCORE = 300.0


class OutcomeLoss(ABC):
    convex: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False
    """Its curvature is a constant, so one Newton step is exact."""

    @abstractmethod
    def value(self, scores: Floats, outcomes: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, scores: Floats, outcomes: Floats) -> Floats: ...

    @abstractmethod
    def curvature(self, scores: Floats, outcomes: Floats) -> Floats: ...

    @abstractmethod
    def start(self, outcomes: Floats) -> Floats:
        """Finite scores that fit each row well, from which a solver starts."""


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


@dataclass(frozen=True)
class Poisson(OutcomeLoss):
    """The negative log-likelihood with a log link, less its term in the outcome alone."""

    def value(self, scores: Floats, outcomes: Floats) -> Floats:
        return self.curvature(scores, outcomes) - outcomes * scores

    def slope(self, scores: Floats, outcomes: Floats) -> Floats:
        return self.curvature(scores, outcomes) - outcomes

    def curvature(self, scores: Floats, outcomes: Floats) -> Floats:
        return np.exp(np.minimum(scores, _LARGEST_SCORE))

    def start(self, outcomes: Floats) -> Floats:
        return np.log((outcomes + (outcomes.mean() or 1.0)) / 2)


@dataclass(frozen=True)
class Binomial(OutcomeLoss):
    """The outcome is a share of successes, and a row's trials are part of its weight."""

    of_margin: Loss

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


OUTCOME_LOSSES: dict[str, OutcomeLoss] = {
    "least_squares": LeastSquares(),
    "poisson": Poisson(),
    "logistic": Binomial(LOSSES["logistic"]),
}
