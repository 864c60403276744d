"""A regression's proof by exhaustion. Of each refit it keeps only the figures that are watched."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.problem import Solution
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.model.wald import critical_value
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.linear import OneProbe
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.regression.downdates import Downdates, Figures
from breakdown.proof.regression.enclosure import regression_doubt
from breakdown.proof.regression.hat import units_of
from breakdown.proof.regression.question import RegressionQuestion

_CHEAP_TO_TEST = 30_000_000
"""Up to so many sets times rows, a sign's proof bounds its errors too, for a report to draw."""


def watched_by(question: RegressionQuestion) -> tuple[Probes, bool]:
    """The criterion's probe, or else every coefficient, and whether their tests matter too."""
    criterion = question.criterion
    tested = question.test is not None and not isinstance(criterion, OneProbe)
    if isinstance(criterion, OneProbe | Significance):
        return question.probes.linear, tested
    return question.coefficients_at(range(question.problem.dimension)), tested


def _corruption(question: RegressionQuestion, units: Ints, chosen: Ints) -> Corruption:
    assert question.contamination.edit is not None
    rows = np.flatnonzero(np.isin(units, chosen) & (units >= 0))
    return Corruption.on(question).adding(rows, question.contamination.edit)


@dataclass(frozen=True, eq=False)
class RegressionRefits(Limits):
    """It knows nothing of a probe that is no multiple of one of its `vectors`."""

    question: RegressionQuestion
    sets: Ints
    """Of `units_of` the question, padded with −1."""
    vectors: Floats
    figures: Figures

    @classmethod
    def of(
        cls, question: RegressionQuestion, m: int, refit: Callable[[RegressionProblem], Solution]
    ) -> "RegressionRefits":
        units, (probes, tested) = units_of(question), watched_by(question)
        count = int(units.max()) + 1
        most = min(question.suspects.units_within(m), count)
        every = (
            chosen + (-1,) * (max(most, 1) - size)
            for size in range(most + 1)
            for chosen in itertools.combinations(range(count), size)
        )
        sets = np.array([*every], np.int64)
        tested |= question.test is not None and len(sets) * len(units) <= _CHEAP_TO_TEST
        figures, downdates = Figures.unknown(len(sets), len(probes)), Downdates.of(question)
        left = np.arange(len(sets))
        if downdates is not None and count:
            left = downdates.fill(figures, sets, probes.vectors, tested)
        for at in left:
            problem = _corruption(question, units, sets[at]).as_trained(question)
            own = _figures_of(question, problem, refit, probes, tested)
            for name, each in vars(own).items():
                getattr(figures, name)[at] = each[0]
            # One set with no fit leaves no limit, and the search for such a fit is slow.
            if np.isinf(own.doubts).all() and not question.problem.loss.quadratic:
                break
        return cls(question, sets, probes.vectors, figures)

    def _place(self, vector: Floats) -> tuple[int, float] | None:
        """With the factor that makes that entry of `vectors` this one."""
        largest = np.abs(vector).argmax()
        for at in np.flatnonzero(self.vectors[:, largest]).tolist():
            factor = float(vector[largest] / self.vectors[at, largest])
            if np.allclose(factor * self.vectors[at], vector, rtol=1e-15, atol=0):
                return at, factor
        return None

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        lows = [self.least_with_error(vector, 0.0) for vector in probes.linear.vectors]
        return np.array(lows) + probes.sure_offsets

    def least_with_error(self, probe: Floats, times: float) -> float:
        if (found := self._place(probe)) is None:
            return -math.inf
        (at, factor), figures = found, self.figures
        lows = factor * figures.values[:, at] - abs(factor) * figures.doubts[:, at]
        if times:
            times *= abs(factor)
            lows += times * figures.errors[:, at] - abs(times) * figures.error_doubts[:, at]
        return float(np.where(np.isnan(lows), -math.inf, lows).min())

    def standard_errors(self, probe: Floats) -> tuple[float, float]:
        if (found := self._place(probe)) is None:
            return super().standard_errors(probe)
        (at, factor), figures = found, self.figures
        errors, doubts = abs(factor) * np.array(
            [figures.errors[:, at], figures.error_doubts[:, at]]
        )
        if np.isnan(errors).any():
            return super().standard_errors(probe)
        return max(float((errors - doubts).min()), 0.0), float((errors + doubts).max())

    def degrees_of_freedom(self) -> tuple[float, float]:
        df = self.figures.df
        return super().degrees_of_freedom() if np.isnan(df).any() else (df.min(), df.max())

    @cached_property
    def _parts(self) -> list[Limits]:
        kinds = np.column_stack([np.nan_to_num(self.figures.df), self.figures.values > 0])
        order = np.lexsort(kinds.T)
        ends = np.flatnonzero((kinds[order[1:]] != kinds[order[:-1]]).any(axis=1)) + 1
        if not len(ends):
            return [self]
        return [
            replace(self, sets=self.sets[places], figures=self.figures[places])
            for places in np.split(order, ends)
        ]

    def parts(self) -> Iterator[Limits]:
        """Sets with the same signs and degrees of freedom. Among those, p follows the statistic."""
        return iter(self._parts)

    def culprit(self) -> Corruption | None:
        """The set that breaks the model most, or else one that leaves its coefficient undefined."""
        question, criterion, figures = self.question, self.question.criterion, self.figures
        if not isinstance(criterion, OneProbe | Significance):
            return None
        slacks = figures.values[:, 0] + question.probes.offsets[0]
        if isinstance(criterion, Significance):
            df, places = np.unique(figures.df, return_inverse=True)
            critical = np.array([critical_value(criterion.level, each) for each in df])[places]
            slacks = np.abs(slacks) - critical * figures.errors[:, 0]
            slacks *= 1 if criterion.significant else -1
        slacks = np.where(np.isnan(slacks), math.inf, slacks + figures.doubts[:, 0])
        at = np.argmin(slacks) if slacks.min() <= 0 else np.argmax(figures.doubts[:, 0])
        if slacks[at] > 0 and figures.doubts[at, 0] < math.inf:
            return None
        return _corruption(question, units_of(question), self.sets[at])


def _figures_of(
    question: RegressionQuestion,
    problem: RegressionProblem,
    refit: Callable[[RegressionProblem], Solution],
    probes: Probes,
    tested: bool,
) -> Figures:
    figures = Figures.unknown(1, len(probes))
    if not problem.live_weights.any():
        return figures
    fit = refit(problem)
    assert isinstance(fit, RegressionFit)
    if (doubt := regression_doubt(problem, fit)) is None:
        return figures
    figures.values[0], figures.doubts[0] = probes.at(fit.theta), doubt.of(probes)
    if tested and question.test is not None:
        tests = question.test.at(problem, fit)
        for at, found in enumerate(tests.estimate(each, doubt.radius) for each in probes.vectors):
            figures.errors[0, at], figures.error_doubts[0, at] = found.error, found.error_doubt
            figures.df[0] = found.df
    return figures
