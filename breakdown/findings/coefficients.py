"""A coefficient that an answer is about, and what checked limits prove of it and of its test."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from breakdown.proof.criteria.linear import Sign
from breakdown.proof.criteria.significance import Significance, wald_range
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Criterion, Question, Trained


class EveryCoefficient(Criterion):
    """What a regression's guarantee watches. It has no limit, so nothing breaks it."""

    def probes(self, question: Question) -> Probes:
        return question.coefficients_at(range(question.problem.dimension))

    def slack(self, question: Question, model: Trained) -> float:
        return math.inf

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        raise TypeError("Many coefficients have no one figure.")


@dataclass(frozen=True)
class ProvedRange:
    """In the table's units. The defaults claim nothing."""

    low: float = -math.inf
    high: float = math.inf
    p_high: float = 1.0

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def keeps_its_sign(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Coefficient:
    name: str
    column: int
    """Among the table's features."""
    level: float
    """Of its test, and so of its interval."""
    minus: int | None = None
    """The column whose coefficient is taken off it."""
    bounds_its_test: bool = False
    """Whether it has a test that limits can bound."""

    def _rising(self, question: Question) -> Sign:
        minus = None if self.minus is None else question.column_of(self.minus)
        return Sign(question.column_of(self.column), 1.0, minus=minus)

    def probe(self, question: Question) -> tuple[Probes, float]:
        """With what that is divided by, to be in the table's units."""
        rising = self._rising(question)
        return rising.probes(question), rising.unit(question)

    def sign(self, question: Question) -> Sign:
        return self._rising(question).on_clean_side(question)

    def aims(self, question: Question, is_tested: bool) -> list[Criterion]:
        """For attacks that take it towards 0, and that raise its p-value."""
        sign = self.sign(question)
        return [sign, Significance(sign.column, self.level, True)][: 1 + is_tested]

    def within(self, question: Question, limits: Limits) -> ProvedRange:
        probe, unit = self.probe(question)
        low, high = float(limits.least(probe)[0]) / unit, -float(limits.least(-probe)[0]) / unit
        if not (self.bounds_its_test and (low > 0 or high < 0)):
            return ProvedRange(low, high)
        return ProvedRange(low, high, wald_range(question, limits, probe, self.level).p_value[1])


Ranges = dict[str, ProvedRange]
"""By each coefficient's name."""


def ranges_within(question: Question, watched: Iterable[Coefficient], limits: Limits) -> Ranges:
    return {each.name: each.within(question, limits) for each in watched}
