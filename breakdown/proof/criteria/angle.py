"""The model has turned by so many degrees from the reference."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.problem import degrees_of
from breakdown.proof.criteria.base import Criterion, Trained
from breakdown.proof.limits import Limits, Probes

if TYPE_CHECKING:
    from breakdown.proof.question import Question

_ARCCOSINE_ROUNDING = 3e-6
"""In degrees. A cosine near 1 holds only half of an angle's digits."""


@dataclass(frozen=True)
class Angle(Criterion):
    """β = 0 has no direction left, and counts as turned by 90°."""

    degrees: float = 90.0

    def probes(self, question: "Question") -> Probes:
        return Probes(np.append(0, question.direction)[None], np.zeros(1))

    @staticmethod
    def turns(question: "Question", model: Trained) -> tuple[float, float]:
        """The least and the most that it has turned, within its doubt."""
        beta = model.theta[1:]
        turned = degrees_of(question.cosine(beta))
        rounding = _ARCCOSINE_ROUNDING * (turned < 1)
        least, most = max(turned - rounding, 0.0), turned + rounding
        if not model.doubt.beta:
            return least, most
        length = math.sqrt(max(float(beta @ question.metric_times(beta)), 1e-300))
        blur = model.doubt.beta * question.metric_stretch / length
        if question.metric == "covariance" and (sizes := question.column_sizes) is not None:
            blur = min(blur, float(model.doubt.each(len(beta)) @ sizes) / length)
        spread = math.degrees(math.asin(blur)) if blur < 1 else 180
        return least - spread * bool(beta.any()), most + spread

    def slack(self, question: "Question", model: Trained) -> float:
        return self.degrees - self.turns(question, model)[0]

    def reading(self, question: "Question", model: Trained) -> tuple[float, float]:
        return self.turns(question, model)[0], self.degrees

    def reached(self, cosine: float) -> bool:
        """For two models that share no space."""
        return degrees_of(cosine) >= self.degrees

    def holds_within(self, question: "Question", limits: Limits) -> bool:
        if self.degrees == 90:
            return limits.stays_positive(question.probes)
        return limits.widest_turn(self.degrees) < self.degrees

    def half_space(self, question: "Question") -> Floats | None:
        return question.probes.vectors[0] if self.degrees == 90 else None

    def gradient(self, question: "Question", model: Trained, softness: float) -> Floats:
        """Of the cosine. It vanishes on the reference itself, so attacks start off it."""
        beta = model.theta[1:]
        image = question.metric_times(beta)
        along = beta @ question.direction / max(float(beta @ image), 1e-300)
        return np.append(0, question.direction - along * image)
