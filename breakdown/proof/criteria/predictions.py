"""One row gets another class, or a metric over many rows falls too low."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.proof.criteria.base import Criterion, OneProbe, Trained
from breakdown.proof.limits import Limits, Probes

if TYPE_CHECKING:
    from breakdown.proof.question import Question

_SUMMED = 1e-11
"""Four stakes of 0.2 must count as 0.8."""


def classed_as(signed_scores: Floats, signs: Floats) -> Bools:
    """Whether each row gets the class of its sign. A score of 0 is the negative class."""
    return (signed_scores > 0) | ((signed_scores == 0) & (signs < 0))


@dataclass(frozen=True, eq=False)
class Prediction(OneProbe):
    inputs: Floats
    """The row, standardised."""
    side: float
    """Its clean prediction, ±1."""

    def probes(self, question: "Question") -> Probes:
        return question.scores_at(self.inputs[None]).signed(np.array([self.side]))

    def broken(self, question: "Question", model: Trained) -> bool:
        return not classed_as(np.array(self.slack(question, model)), np.array(self.side))

    def reading(self, question: "Question", model: Trained) -> tuple[float, float]:
        return self.side * self.slack(question, model), 0.0

    def points_to_span(self, question: "Question") -> Floats | None:
        return self.inputs[None]


@dataclass(frozen=True, eq=False)
class Metric(Criterion):
    """The metric is the total stake of the rows that get the class of their sign."""

    inputs: Floats
    """The rows that it counts, standardised."""
    signs: Floats
    stakes: Floats
    at_least: float

    def probes(self, question: "Question") -> Probes:
        return question.scores_at(self.inputs).signed(self.signs)

    def value(self, question: "Question", model: Trained) -> float:
        probes = question.probes
        kept = classed_as(probes.vectors @ model.theta + model.doubt.of(probes), self.signs)
        return float(self.stakes @ kept)

    def slack(self, question: "Question", model: Trained) -> float:
        return self.value(question, model) - self.at_least + _SUMMED

    def reading(self, question: "Question", model: Trained) -> tuple[float, float]:
        return round(self.value(question, model), 11), round(self.at_least, 11)

    def holds_within(self, question: "Question", limits: Limits) -> bool:
        affordable = float(self.stakes.sum()) - self.at_least + _SUMMED
        if self.at_least <= 0:
            # Even so, there must be a fit.
            return bool(limits.least(question.probes[:1])[0] > -np.inf)
        return limits.most_lost(question.probes, self.stakes, affordable) < affordable

    def gradient(self, question: "Question", model: Trained, softness: float) -> Floats:
        """Each row's step becomes a ramp, with tails long enough to feel far rows."""
        vectors = question.probes.vectors
        return (self.stakes / (1 + (vectors @ model.theta / softness) ** 2) ** 1.5) @ vectors

    def soft_slack(self, question: "Question", model: Trained, softness: float) -> float:
        steps = question.probes.vectors @ model.theta / softness
        return self.slack(question, model) + float(self.stakes @ (steps / np.hypot(1, steps))) / 2
