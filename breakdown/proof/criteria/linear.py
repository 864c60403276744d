"""The criteria that watch one probe: a coefficient's sign, or one row's prediction."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Boundary, Criterion, Pair, Question, Trained


class OneProbe(Criterion):
    """Broken once its one probe is no longer positive."""

    def slack(self, question: Question, model: Trained) -> float:
        probes = question.probes
        return float(probes.at(model.theta)[0] + model.doubt.of(probes)[0])

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        return self.slack(question, model), 0.0

    def holds_within(self, question: Question, limits: Limits) -> bool:
        return limits.stays_positive(question.probes)

    def boundary(self, question: Question) -> Boundary | None:
        vector = question.probes.linear.vectors[0]
        length = float(np.linalg.norm(vector)) or 1.0
        return Boundary(vector / length, 0.0 - float(question.probes.sure_offsets[0]) / length)


@dataclass(frozen=True, eq=False)
class HalfSpace(OneProbe):
    """Given in the coordinates of two classes, by searches that aim at one linear function."""

    vector: Floats
    offset: float = 0.0

    def probes(self, question: Question) -> Probes:
        missing = question.problem.dimension + 1 - len(self.vector)
        return Probes(np.pad(self.vector, (0, missing))[None], np.zeros(1)).shifted(self.offset)


@dataclass(frozen=True)
class Sign(OneProbe):
    column: int
    side: float
    """The clean coefficient's sign, ±1."""
    of_class: int = 0
    """Whose coefficient it is, of several classes."""

    def probes(self, question: Question) -> Probes:
        own = question.coefficients_at([self.column])[self.of_class : self.of_class + 1]
        return own.signed(np.array([self.side]))

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        scale = float(question.space.scaling.scale[self.column])
        return self.side * self.slack(question, model) / scale, 0.0

    def points_to_span(self, question: Question) -> Floats | None:
        origin = question.space.origin
        return (origin + (np.arange(len(origin)) == self.column))[None]


@dataclass(frozen=True, eq=False)
class Prediction(OneProbe):
    inputs: Floats
    """The row, standardised."""
    label: int
    """Its clean prediction."""

    @property
    def _classes(self) -> Ints:
        return np.array([self.label])

    def probes(self, question: Question) -> Probes:
        return question.leads_at(self.inputs[None], self._classes)

    def _predicted(self, question: Question, model: Trained) -> int:
        return int(question.predicted(question.probes, self._classes, model)[0])

    def broken(self, question: Question, model: Trained) -> bool:
        return self._predicted(question, model) != self.label

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        """The row's score, which of several classes is its lead."""
        lead = self.slack(question, model)
        above = lead if self.label or question.several_classes else -lead
        return above + question.cut, question.cut

    def points_to_span(self, question: Question) -> Floats | None:
        return self.inputs[None]

    def weakest_pair(self, question: Question, theta: Floats) -> Pair | None:
        winner = self._predicted(question, Trained(question.problem, theta))
        return None if winner == self.label else (self.label, winner)
