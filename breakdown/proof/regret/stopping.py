"""What a solver's residual e adds to the regret: at most |e·(θ − θ⁺)|.

The ridge pays for the coefficients. The intercept's move is a mean of one class's margins' moves,
less a part in the coefficients, so those rows pay for it with a sliver of their weight.
"""

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.regret.terms import SideTerms, Terms
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.stopping import residuals_of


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

    def allowance(self, rival: Floats, scores: Floats) -> tuple[Floats, Floats, float]:
        """The weight that each row lends, the most of e along each entry of β, and a constant."""
        terms, problem = self._terms, self._terms.problem
        spent, pulls = np.zeros(problem.n_distinct), np.zeros(problem.dimension)
        if not terms.question.tolerance:
            return spent, pulls, 0.0
        assert isinstance(terms, SideTerms)
        of_columns = self._residuals[int(problem.has_intercept) :, 1:]
        if problem.has_intercept:
            residual, removed = self._residuals[0], self._m * (not terms.effect.keeps)
            suspects, copies = terms.question.suspects, problem.row_copies
            rows = problem.features - residual[1:] / residual[0]
            for label, sign in enumerate((-1, 1)):
                # Any row's term is at least its slope at the rival, times its margin's move.
                lending = terms.least_weights * (problem.labels == label)
                lending[terms.moved.rows] = 0
                slopes = -lending * terms.loss.slope(sign * scores[:, 0]) * (1 - ROUNDING)
                share = residual[0] / np.float64(suspects.least_left(slopes, removed))
                if not share < 1:
                    return spent, pulls, np.inf
                spent += share * lending * (1 + ROUNDING)
                sums = np.abs((slopes * copies) @ rows)
                sums += suspects.worst_sum(np.abs(rows.T * slopes), removed)
                pulls = np.maximum(pulls, share * sums)
        return spent, pulls + np.abs(of_columns).sum(axis=0), self._of_levels

    def of_penalty(self, rival: Floats, pulls: Floats) -> Floats:
        """For each entry of the rival, the penalty's regret with that of these pulls."""
        terms = self._terms
        regrets = terms.of_penalty(rival)
        if pulls.any():
            ridge = terms.problem.n_rows * terms.problem.ridge
            added = pulls / terms.scales.low[1:] / np.sqrt(8 * ridge)
            regrets[:, 1:] = (np.sqrt(regrets[:, 1:]) + added) ** 2
        return regrets
