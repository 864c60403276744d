"""A question about a regression. Its probes are coefficients, in the table's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.columns import Scaling
from breakdown.model.kernels import Kernel
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.model.space import Space
from breakdown.model.wald import Estimate, Tested, WaldTest
from breakdown.proof.changes import Change, Edit
from breakdown.proof.contamination import WrongOutcome
from breakdown.proof.limits import Probes
from breakdown.proof.question import Question, Trained
from breakdown.proof.regression.enclosure import RegressionDoubt


def space_of(problem: RegressionProblem) -> Space:
    """The table's own columns. `Projection` does what scaling and rotating do for a classifier."""
    rows = problem.features
    return Space(rows, Scaling.of(rows, False), Kernel(), None, np.zeros(rows.shape[1]), None, rows)


def _of_classifiers() -> NoReturn:
    raise TypeError("A regression has no classes to predict, and no boundary to turn.")


@dataclass(frozen=True)
class RegressionQuestion(Question):
    problem: RegressionProblem
    fit: RegressionFit
    test: WaldTest | None = None
    """None under a ridge."""
    categories: tuple[slice, ...] = ()
    """The columns of each category whose first level, which has none, is chosen in training."""

    def tested(self, model: Trained) -> Tested:
        problem, fit = model.problem, model.fit
        assert self.test is not None and isinstance(problem, RegressionProblem)
        if isinstance(fit, RegressionFit):
            return self.test.at(problem, fit)
        moves = problem.features @ (model.theta - self.fit.theta)[1:]
        moves += (model.theta[0] - self.fit.theta[0]) * (not problem.factors)
        return self.test.at_scores(problem, model.theta, self.fit.scores + moves)

    def estimate(self, probe: Floats, model: Trained) -> Estimate:
        if self.test is None:
            return super().estimate(probe, model)
        tested, doubt = self.tested(model), model.doubt
        if isinstance(doubt, RegressionDoubt):
            return tested.estimate(probe, doubt.radius)
        moves = tested.observed.roots * doubt.of_rows(model.problem.features)
        return tested.estimate(probe, float(np.linalg.norm(moves)))

    @property
    def uses_t(self) -> bool:
        return self.test is not None and self.test.use_t

    def coefficients_at(self, columns: Sequence[int]) -> Probes:
        vectors = 1.0 * np.equal.outer(np.add(columns, 1), np.arange(self.problem.dimension + 1))
        return Probes(vectors, np.zeros(len(vectors)))

    @property
    def shares(self) -> Floats:
        return self.problem.weights / self.problem.weights.max()

    @cached_property
    def half_space(self) -> None:
        """The arguments about half-spaces are for classifiers."""

    @cached_property
    def outcome_ends(self) -> tuple[Floats, Floats]:
        """The least and the most that each row's outcome can be, if it is wrong or flipped."""
        problem = self.problem
        if not isinstance(self.contamination, WrongOutcome):
            return 1 - problem.outcomes, 1 - problem.outcomes
        trials = 1.0 if problem.trials is None else np.where(problem.trials > 0, problem.trials, 1)
        ends = np.divide(self.contamination.ends(problem.outcomes * trials), trials)
        low, high = np.clip(ends, *problem.loss.outcome_range)
        return low, high

    def edited(self, rows: Mapping[Change, Ints]) -> RegressionProblem:
        """On the clean problem's scale, where a dropped row weighs nothing."""
        problem, outcomes = self.problem, self.problem.outcomes.copy()
        for change, places in rows.items():
            if change is Edit.DROP:
                problem = self._with_first_levels(problem.dropping(places))
            else:
                outcomes[places] = self.outcome_ends[change is Edit.RAISE][places]
        return replace(problem, outcomes=outcomes)

    def _with_first_levels(self, problem: RegressionProblem) -> RegressionProblem:
        """Where a first level has no rows left, the next one takes its place."""
        for columns in self.categories:
            levels = problem.features[problem.weights > 0, columns] != 0
            if levels.size and levels.any(axis=1).all():
                features = problem.features.copy()
                features[:, columns.start + levels.any(axis=0).argmax()] = 0
                problem = replace(problem, features=features)
        return problem

    @cached_property
    def distances(self) -> Floats:
        """No threat to a regression has a radius."""
        return np.zeros(self.problem.n_distinct)

    def problem_on(self, rows: Floats, labels: Ints, shares: Floats, copies: Ints) -> NoReturn:
        _of_classifiers()

    def scores_at(self, inputs: Floats) -> NoReturn:
        _of_classifiers()

    def leads_at(self, inputs: Floats, classes: Ints) -> NoReturn:
        _of_classifiers()

    def predicted(self, leads: Probes, classes: Ints, model: Trained) -> NoReturn:
        _of_classifiers()

    @property
    def directions(self) -> NoReturn:
        _of_classifiers()

    def turns(self, model: Trained) -> NoReturn:
        _of_classifiers()

    def angle_to(self, theta: Floats) -> NoReturn:
        _of_classifiers()
