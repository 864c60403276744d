"""What a solver's residual e adds to the regret: at most |e·(θ − θ⁺)|.

The ridge pays for the coefficients. The intercept's move is a mean of one class's margins' moves,
less a part in the coefficients, so those rows pay for it with a sliver of their weight.
"""

import math
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.regret.terms import SideTerms, Terms
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.steps.drift import changed_parts
from breakdown.proof.stopping import residuals_of

_LEAST_VARIANCE = 1e-6
"""A column with less may be one that its scaler took for a constant, and left as it was."""


class Stopping:
    """With no tolerance it adds nothing."""

    def __init__(self, terms: Terms, m: int) -> None:
        self._terms, self._m, question = terms, m, terms.question
        self._residuals, self._of_levels = np.empty((0, 0)), 0.0
        if question.tolerance:
            assert isinstance(question, BinaryQuestion)
            residuals, of_levels = residuals_of(question, m, terms.drift)
            n = question.problem.n_rows
            self._residuals, self._of_levels = n * residuals, n * of_levels / 4

    def allowance(self, scores: Floats) -> tuple[Floats, Floats, float]:
        """The weight that each row lends, the pull on each scaled coefficient, and a constant."""
        terms, problem = self._terms, self._terms.problem
        spent, pulls = np.zeros(problem.n_distinct), np.zeros(problem.dimension)
        if not terms.question.tolerance:
            return spent, pulls, 0.0
        assert isinstance(terms, SideTerms)
        own = np.abs(self._residuals[int(problem.has_intercept) :, 1:]).sum(axis=0)
        if not problem.has_intercept:
            return spent, own / terms.scales.low[1:], self._of_levels
        suspects, copies = terms.question.suspects, problem.row_copies
        most, removed = self._residuals[0, 0], self._m * (not terms.effect.keeps)
        rows = problem.features - self._residuals[0, 1:] / most
        for label, sign in enumerate((-1, 1)):
            # Any row's term is at least its slope at the rival, times its margin's move.
            lending = terms.least_weights * (problem.labels == label)
            lending[terms.moved.rows] = 0
            slopes = -lending * terms.loss.slope(sign * scores[:, 0])
            share = most / np.float64(suspects.least_left(slopes, removed)) * (1 + ROUNDING)
            if not share < 1:
                return spent, pulls, np.inf
            spent += share * lending
            sums = np.abs((slopes * copies) @ rows)
            sums += suspects.worst_sum(np.abs(rows.T * slopes), removed)
            by_means = (own + share * sums) / terms.scales.low[1:]
            spread = math.sqrt(copies @ (slopes**2 / terms.question.shares))
            pulls = np.maximum(pulls, np.fmin(by_means, most + share * spread * self._lengths))
        return spent, pulls, self._of_levels

    @cached_property
    def _lengths(self) -> Floats:
        """Of each standardised column as the solver sees it, however small its scale becomes."""
        question, problem = self._terms.question, self._terms.problem
        lengths = np.full(problem.dimension, np.inf)
        if question.steps is None or Part.SCALES not in changed_parts(question):
            return lengths
        for one in question.steps.scalers:
            if one.by == "standard" and one.scales and one.centres:
                masses = problem.row_copies * (question.shares if one.weighted else 1)
                columns = problem.features[:, one.columns]
                columns = columns - np.average(columns, 0, masses)
                variances = np.average(columns**2, 0, masses)
                squares = (problem.n_rows + self._m) * variances * (1 + ROUNDING)
                lengths[one.columns] = np.where(variances > _LEAST_VARIANCE, squares**0.5, np.inf)
        return lengths

    def of_penalty(self, rival: Floats, pulls: Floats) -> Floats:
        """For each entry of the rival, the penalty's regret with that of these pulls."""
        terms = self._terms
        regrets = terms.of_penalty(rival)
        if pulls.any():
            ridge = terms.problem.n_rows * terms.problem.ridge
            added = pulls / np.sqrt(8 * ridge)
            regrets[:, 1:] = (np.sqrt(regrets[:, 1:]) + added) ** 2
        return regrets
