"""What steps that are trained again do to the multinomial objective, and to its gradient."""

import math
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.classes import centred, probabilities, score_slopes
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.steps.drift import drift_of, moved_cells, penalty_scales
from breakdown.proof.steps.statistics import Range, beyond_radius


class ClassDrift:
    """After up to so many bad rows. With no steps, every factor is 1 and nothing moves."""

    def __init__(self, question: ClassQuestion, rows: int) -> None:
        drift, frozen = drift_of(question, rows), question.problem.class_weights[:, 1]
        self.question, self.rows, self.theta = question, rows, centred(question.fit.theta)
        self.factors, self.weights = drift.weights, Range(*(frozen * end for end in drift.weights))
        self.scales = Range(*(np.append(1.0, end) for end in penalty_scales(question, drift)))
        """Of each entry of a class's θ."""
        if not np.isfinite(self.scales.high).all():
            raise InvalidProof("So many bad rows leave a scale unbounded.")
        self.moved, self.point_move = moved_cells(question, drift), beyond_radius(drift.fills)

        # At θ, the gradient gains each class's and each column's term, times its factor less 1.
        low, high = (np.append(w, s**2) - 1 for w, s in zip(self.factors, self.scales, strict=True))
        self.most_change = float(max(-low.min(), high.max()))
        self._changed = changed = np.flatnonzero(high > low)
        self._middles, self._halves = (high + low)[changed] / 2, (high - low)[changed] / 2
        self._halves += ROUNDING * (self._halves + np.abs(self._middles))

    @cached_property
    def _terms(self) -> Floats:
        return np.reshape([*map(self._term, self._changed.tolist())], (-1, self.theta.size))

    def _term(self, place: int) -> Floats:
        problem, theta = self.question.problem, self.theta
        if (column := place - problem.n_classes) >= 0:
            return theta * problem.stiffness * (np.arange(theta.shape[1]) == column)
        own, slopes = problem.labels == place, score_slopes(problem, probabilities(problem, theta))
        return slopes[own].T @ problem.design[own]

    def most_fall(self, steps: Floats) -> Floats:
        """For each v, the most that −v·e is, where e is what the gradient gains."""
        along = steps @ self._terms.T
        return np.abs(along) @ self._halves - along @ self._middles

    def longest(self, axes: Floats) -> float:
        """At least the length of e·axes."""
        terms = self._terms @ axes
        middle, sides = self._middles @ terms, self._halves[:, None] * terms
        products = np.abs(sides @ sides.T).sum() + 2 * np.abs(sides @ middle).sum()
        return math.sqrt(products + middle @ middle)
