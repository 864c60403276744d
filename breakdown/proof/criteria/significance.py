"""One coefficient's Wald test comes out the other way, and what limits say of such a test."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from breakdown.arrays import Floats, Ints
from breakdown.model.hessian import covariance
from breakdown.model.wald import Estimate, critical_value, p_value
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Criterion, Question, Trained
from breakdown.proof.regression.question import RegressionQuestion

_LARGEST_STATISTIC = 1e6


@dataclass(frozen=True)
class Significance(Criterion):
    """The question supplies the test. A model that has none is not broken, nor proved intact."""

    column: int
    level: float
    significant: bool
    """On the clean rows."""

    def probes(self, question: Question) -> Probes:
        return question.coefficients_at([self.column])

    @property
    def _side(self) -> int:
        return 1 if self.significant else -1

    def _estimate(self, question: Question, model: Trained) -> Estimate:
        return question.estimate(question.probes.vectors[0], model)

    def slack(self, question: Question, model: Trained) -> float:
        found = self._estimate(question, model)
        if math.isnan(found.error):
            return math.inf
        error = max(found.error - self._side * found.error_doubt, 0)
        beyond = abs(found.value) - critical_value(self.level, found.df) * error
        return self._side * beyond + float(model.doubt.of(question.probes)[0])

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        return self._estimate(question, model).p_value, self.level

    def holds_within(self, question: Question, limits: Limits) -> bool:
        return all(
            self._holds_in(_Part(question, part, question.probes)) for part in limits.parts()
        )

    def _holds_in(self, part: "_Part") -> bool:
        fewest, most = part.df
        if not self.significant:
            return all(part.is_above(side, critical_value(self.level, most)) for side in (1, -1))
        side = 1 if part.probe.at(part.question.fit.theta)[0] > 0 else -1
        # A refit that is significant with the other sign still passes the test.
        sides = [side] if part.limits.improves else [side, -side]
        return any(part.is_above(each, -critical_value(self.level, fewest)) for each in sides)

    def effects(
        self,
        question: RegressionQuestion,
        model: Trained,
        outcomes: Floats | None = None,
        groups: Ints | None = None,
    ) -> Floats:
        """For attacks: about what each row adds to the slack if it goes, or takes these outcomes.

        The rows of one of the `groups` go bad together, and their entries add up to its effect.
        """
        found, vector = self._estimate(question, model), question.probes.vectors[0]
        values, errors = question.tested(model).effects(vector, outcomes, groups)
        critical = critical_value(self.level, found.df)
        return self._side * (math.copysign(1, found.value) * values - critical * errors)

    def gradient(self, question: Question, model: Trained, softness: float) -> Floats:
        """Of a classifier."""
        problem, probe = model.problem, question.probes.vectors[0]
        # The logistic curvature's slope is −tanh(score/2) times itself.
        rates = -np.tanh(problem.scores(model.theta) / 2) * problem.weights
        shifts = rates * self._worth(question, model, problem.features, per_row=False)
        narrowing = np.append(shifts.sum(), shifts @ problem.features)
        return self._side * math.copysign(1, probe @ model.theta) * probe + narrowing

    def row_worth(self, question: Question, model: Trained) -> Floats:
        """For attacks: what a unit of each clean row's weight adds to the slack at a fixed θ."""
        return self._worth(question, model, question.problem.features, per_row=True)

    def _worth(self, question: Question, model: Trained, features: Floats, per_row: bool) -> Floats:
        """Of more weight on such rows: one row's, or else one unit of the problem's."""
        assert isinstance(question, BinaryQuestion)
        problem, probe, rows = model.problem, question.probes.vectors[0], question.divisor(model)
        column = covariance(problem, model.theta, rows) @ probe  # type: ignore[arg-type]
        error = math.sqrt(max(float(probe @ column), 1e-300) * question.mean_weight)
        curvatures = problem.loss.curvature(model.theta[0] + features @ model.theta[1:])
        information = (
            curvatures * (column[0] + features @ column[1:]) ** 2 * (1 if per_row else rows)
        )
        return self._side * critical_value(self.level, math.inf) * information / (2 * error)


@dataclass(frozen=True)
class WaldRange:
    """The least and the most, over every model within some limits. The defaults claim nothing."""

    p_value: tuple[float, float] = (0.0, 1.0)
    lower_end: tuple[float, float] = (-math.inf, math.inf)
    upper_end: tuple[float, float] = (-math.inf, math.inf)
    """Of the confidence interval."""


def wald_range(question: Question, limits: Limits, probe: Probes, level: float) -> WaldRange:
    """Of one probe, whose interval has a confidence of 1 − `level`."""
    each = np.array([_Part(question, part, probe).ranges(level) for part in limits.parts()])
    lows, highs = each[..., 0].min(axis=0).tolist(), each[..., 1].max(axis=0).tolist()
    return WaldRange(*zip(lows, highs, strict=True))


@dataclass(frozen=True)
class _Part:
    """Each bound is on side·(a·θ) + times·error, where `side` is ±1."""

    question: Question
    limits: Limits
    probe: Probes

    @cached_property
    def df(self) -> tuple[float, float]:
        return self.limits.degrees_of_freedom() if self.question.uses_t else (math.inf, math.inf)

    @cached_property
    def _errors(self) -> tuple[float, float]:
        return self.limits.standard_errors(self.probe.vectors[0])

    @cached_property
    def _values(self) -> dict[int, float]:
        return {side: float(self.limits.least(self._signed(side))[0]) for side in (1, -1)}

    def _signed(self, side: int) -> Probes:
        return self.probe if side > 0 else -self.probe

    def _of_error(self, times: float) -> float:
        error = self._errors[times < 0]
        return times * error if times and error else 0.0

    def _joint(self, side: int, times: float) -> float:
        if not (times and math.isfinite(times)):
            return -math.inf
        return self.limits.least_with_error(side * self.probe.vectors[0], times)

    def is_above(self, side: int, times: float) -> bool:
        """Whether it stays above 0. A search stops as soon as it shows that."""
        edge = np.array([-self._of_error(times)])
        apart = edge[0] < math.inf and self.limits.least(self._signed(side), edge)[0] > edge[0]
        return bool(apart or self._joint(side, times) > 0)

    def least(self, side: int, times: float) -> float:
        return float(np.fmax(self._values[side] + self._of_error(times), self._joint(side, times)))

    def _least_statistic(self, side: int) -> float:
        """Of side·(a·θ)/error."""
        value = self._values[side]
        error = self._errors[value > 0]
        if not (math.isfinite(value) and error):
            return -math.inf
        low = value / error
        if not self._joint(side, -low) > 0:
            return low
        # Only a figure at which the bound was seen to be positive is returned.
        proved = [low]

        def room(statistic: float) -> float:
            if (least := self.least(side, -statistic)) > 0:
                proved.append(statistic)
            return max(least, -1e300)

        step = 1.0
        while step < _LARGEST_STATISTIC and room(low + step) > 0:
            step *= 4
        if step < _LARGEST_STATISTIC:
            # The search may close in on the root from above alone.
            room(brentq(room, max(proved), low + step, xtol=1e-4, disp=False) - 1e-7)
        return max(proved)

    def ranges(self, level: float) -> list[tuple[float, float]]:
        """In the order of `WaldRange`."""
        (fewest, most), statistics = self.df, [*map(self._least_statistic, (1, -1))]
        highest = p_value(max(0.0, *statistics), fewest) if fewest > 0 else 1.0
        widest, narrowest = critical_value(level, fewest), critical_value(level, most)
        return [
            (p_value(min(statistics), most) if most > 0 else 0.0, highest),
            (self.least(1, -widest), -self.least(-1, narrowest)),
            (self.least(1, narrowest), -self.least(-1, -widest)),
        ]
