"""One coefficient's Wald test comes out the other way."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.hessian import covariance
from breakdown.model.problem import BinaryProblem
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Criterion, Question, Trained


@dataclass(frozen=True)
class Significance(Criterion):
    """For unpenalised logistic regression."""

    column: int
    level: float
    significant: bool
    """On the clean rows."""
    mean_weight: float = 1.0
    """Of the rows. Errors here are those of weights that average 1, so the test allows for it."""

    @property
    def critical(self) -> float:
        return -NormalDist().inv_cdf(self.level / 2) / math.sqrt(self.mean_weight)

    def probes(self, question: Question) -> Probes:
        return question.coefficients_at([self.column])

    def _wald(self, question: Question, model: Trained) -> tuple[float, float, Floats]:
        """The coefficient, its standard error, and its column of the covariance."""
        probe = question.probes.vectors[0]
        assert isinstance(model.problem, BinaryProblem)
        column = covariance(model.problem, model.theta, _divisor(question, model)) @ probe
        return float(probe @ model.theta), math.sqrt(max(float(probe @ column), 1e-300)), column

    def slack(self, question: Question, model: Trained) -> float:
        value, error, _ = self._wald(question, model)
        side, doubt = 1 if self.significant else -1, model.doubt
        if doubt.intercept or doubt.beta:
            # A row's curvature changes by at most a factor of e^δ when its margin moves by δ.
            error *= math.exp(-side * min(doubt.of_rows(model.problem.features).max(), 100) / 2)
        return side * (abs(value) - self.critical * error) + float(doubt.of(question.probes)[0])

    def reading(self, question: Question, model: Trained) -> tuple[float, float]:
        value, error, _ = self._wald(question, model)
        return math.erfc(abs(value) / error / math.sqrt(2 / self.mean_weight)), self.level

    def holds_within(self, question: Question, limits: Limits) -> bool:
        return all(self._holds_in(question, part) for part in limits.parts())

    def _holds_in(self, question: Question, limits: Limits) -> bool:
        probes = question.probes
        smallest, largest = limits.standard_errors(probes.vectors[0])
        if not self.significant:
            edge = np.array([-self.critical * smallest])
            return all(limits.least(side, edge)[0] > edge[0] for side in (probes, -probes))
        edge = np.array([self.critical * largest])
        side = probes if probes.vectors[0, 1:] @ question.fit.beta > 0 else -probes
        return bool(largest < math.inf and limits.least(side, edge)[0] > edge[0])

    def gradient(self, question: Question, model: Trained, softness: float) -> Floats:
        value, error, column = self._wald(question, model)
        problem = model.problem
        scores = problem.scores(model.theta)
        # The logistic curvature's slope is −tanh(score/2) times itself.
        rates = -np.tanh(scores / 2) * problem.weights * _divisor(question, model)
        shifts = rates * self._information(model, column, problem.features)
        narrowing = np.append(shifts.sum(), shifts @ problem.features) / (2 * error)
        rising = math.copysign(1, value) * question.probes.vectors[0] + self.critical * narrowing
        return rising if self.significant else -rising

    def row_worth(self, question: Question, model: Trained) -> Floats:
        """For attacks: what a unit of each clean row's weight adds to the slack at a fixed θ."""
        features = question.problem.features
        _, error, column = self._wald(question, model)
        worth = self.critical * self._information(model, column, features) / (2 * error)
        return worth if self.significant else -worth

    def _information(self, model: Trained, column: Floats, features: Floats) -> Floats:
        """What one more row of each kind takes off the variance."""
        curvatures = model.problem.loss.curvature(model.theta[0] + features @ model.theta[1:])
        return curvatures * (column[0] + features @ column[1:]) ** 2


def _divisor(question: Question, model: Trained) -> int:
    """The count of rows that the problem's class weights were divided by."""
    clean, problem = question.problem, model.problem
    if problem.n_rows <= clean.n_rows:
        return problem.n_rows
    # Rows were inserted, so the first is still clean.
    return round(clean.n_rows * clean.weights[0] / problem.weights[0])
