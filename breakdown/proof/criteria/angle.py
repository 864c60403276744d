"""The model has turned by so many degrees from the reference."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.classes import pair_at
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Boundary, Criterion, Pair, Question, Trained


@dataclass(frozen=True)
class Angle(Criterion):
    """With several classes, it is the widest turn of a pair's βⱼ − βₖ.

    A vector of zeros has no direction left, and counts as turned by 90°.
    """

    degrees: float = 90.0

    @property
    def is_right_angle(self) -> bool:
        return self.degrees == 90

    def probes(self, question: Question) -> Probes:
        return question.directions

    def slack(self, question: Question, model: Trained) -> float:
        return self.degrees - self.reading(question, model)[0]

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        return float(question.turns(model)[0].max()), self.degrees

    def holds_within(self, question: Question, limits: Limits) -> bool:
        if self.is_right_angle:
            return limits.stays_positive(question.probes)
        return limits.widest_turn(self.degrees) < self.degrees

    def boundary(self, question: Question) -> Boundary | None:
        return Boundary(question.probes.vectors[0]) if self.is_right_angle else None

    def weakest_pair(self, question: Question, theta: Floats) -> Pair | None:
        turns = question.turns(Trained(question.problem, theta))[0]
        return pair_at(int(turns.argmax()), question.problem.n_classes)

    def gradient(self, question: Question, model: Trained, softness: float) -> Floats:
        """Of the cosine. It vanishes on the reference itself, so attacks start off it."""
        assert isinstance(question, BinaryQuestion), (
            "Attacks on several classes turn one pair at a time."
        )
        beta = model.theta[1:]
        image = question.metric_times(beta)
        along = beta @ question.direction / max(float(beta @ image), 1e-300)
        return np.append(0, question.direction - along * image)
