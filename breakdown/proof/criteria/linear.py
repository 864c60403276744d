"""The criteria that watch one probe: a coefficient's sign, or one row's prediction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Boundary, Criterion, Pair, Question, Trained

_TIE = 1e-13
"""Of the size of its terms: a difference that is only their rounding."""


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
    """Of a coefficient, less any other, less a value. All three are in the table's units."""

    column: int
    side: float
    """The clean sign, ±1."""
    of_class: int = 0
    """Whose coefficient it is, of several classes."""
    minus: int | None = None
    value: float = 0.0

    @property
    def columns(self) -> list[int]:
        return [self.column] if self.minus is None else [self.column, self.minus]

    def unit(self, question: Question) -> float:
        """The probe's size for each unit of the table."""
        scales = question.space.scaling.scale[self.columns]
        return float(scales.min() / np.linalg.norm(scales.min() / scales))

    def weights(self, question: Question) -> Floats:
        """A unit vector, with an entry for the standardised coefficient of each of `columns`."""
        scales = question.space.scaling.scale[self.columns]
        return np.array([self.side, -self.side])[: len(scales)] * (self.unit(question) / scales)

    def _terms(self, question: Question) -> list[Probes]:
        own = slice(self.of_class, self.of_class + 1)
        each = zip(self.columns, self.weights(question)[:, None], strict=True)
        return [question.coefficients_at([column])[own].signed(weight) for column, weight in each]

    def probes(self, question: Question) -> Probes:
        terms = self._terms(question)
        vectors = np.sum([term.vectors for term in terms], axis=0)
        outside = np.abs(self.weights(question)) @ [term.outside for term in terms]
        summed = replace(terms[0], vectors=vectors, outside=outside)
        return summed.shifted(-self.side * self.value * self.unit(question))

    def on_clean_side(self, question: Question) -> Self:
        """A clean fit at the value takes the other side, so that it is broken already."""
        theta = question.fit.theta
        lead = float(self.probes(question).at(theta)[0])
        size = sum(abs(float(term.at(theta)[0])) for term in self._terms(question))
        is_tied = 0 < abs(lead) <= _TIE * size
        return replace(self, side=-self.side) if (lead < 0) != is_tied else self

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        beyond = self.side * self.slack(question, model) / self.unit(question)
        return self.value + beyond, self.value

    def points_to_span(self, question: Question) -> Floats | None:
        origin = question.space.origin
        return origin + np.equal.outer(self.columns, np.arange(len(origin)))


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
