"""What every criterion answers, and the criteria that are one half-space."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.problem import TrainingProblem
from breakdown.proof.limits import Doubt, Limits, Probes

if TYPE_CHECKING:
    from breakdown.proof.corruption import Corruption
    from breakdown.proof.question import Question


@dataclass(frozen=True)
class Trained:
    """A model, with the rows that it was fitted on."""

    problem: TrainingProblem
    theta: Floats
    doubt: Doubt = Doubt()  # noqa: RUF009  It is frozen.


class Criterion(ABC):
    """It holds no coordinates, so it keeps its meaning when the question's space grows."""

    @abstractmethod
    def probes(self, question: "Question") -> Probes:
        """The linear functions of θ that it looks at. `question.probes` keeps them."""

    @abstractmethod
    def slack(self, question: "Question", model: Trained) -> float:
        """Positive while the model is intact: the most that it can be within the model's doubt."""

    @abstractmethod
    def reading(self, question: "Question", model: Trained) -> tuple[float, float]:
        """What it watches, in users' units, and the value at which the model breaks."""

    def broken(self, question: "Question", model: Trained) -> bool:
        return self.slack(question, model) <= 0

    def holds_within(self, question: "Question", limits: Limits) -> bool:
        """Whether every model within the limits is intact. By default, nothing is proved."""
        return False

    def half_space(self, question: "Question") -> Floats | None:
        """A unit a, if the broken models Δ⁻ are those with a·θ ≤ 0."""
        return None

    def points_to_span(self, question: "Question") -> Floats | None:
        """Standardised rows that the space should hold, so that the half-space lies in it."""
        return None

    def gradient(self, question: "Question", model: Trained, softness: float) -> Floats:
        """For attacks: where a smoothed slack rises. `softness` is a distance between scores."""
        return question.probes.vectors[0]

    def soft_slack(self, question: "Question", model: Trained, softness: float) -> float:
        """For attacks: like the slack, but it feels every small step."""
        return self.slack(question, model)

    def row_worth(
        self, question: "Question", corruption: "Corruption", theta: Floats
    ) -> Floats | None:
        """For attacks: what a unit of each clean row's weight adds to the slack at a fixed θ."""
        return None


class OneProbe(Criterion):
    """Broken once its one probe is no longer positive."""

    def slack(self, question: "Question", model: Trained) -> float:
        probes = question.probes
        return float(probes.vectors[0] @ model.theta + model.doubt.of(probes)[0])

    def reading(self, question: "Question", model: Trained) -> tuple[float, float]:
        return self.slack(question, model), 0.0

    def holds_within(self, question: "Question", limits: Limits) -> bool:
        return limits.stays_positive(question.probes)

    def half_space(self, question: "Question") -> Floats | None:
        vector = question.probes.vectors[0]
        return vector / (np.linalg.norm(vector) or 1.0)


@dataclass(frozen=True, eq=False)
class HalfSpace(OneProbe):
    """Given in coordinates, by searches that aim at one linear function."""

    vector: Floats

    def probes(self, question: "Question") -> Probes:
        missing = question.problem.dimension + 1 - len(self.vector)
        return Probes(np.pad(self.vector, (0, missing))[None], np.zeros(1))
