"""Lines below the training rows' terms, whose slopes can carry a force from one row to others.

A *site* is a row's lead over one other class. The sites of one class over one other are a *pool*.
"""

from functools import reduce
from typing import Any

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.proof.classes.question import ClassProbes, over_each_rival
from breakdown.proof.limits import Probes
from breakdown.proof.question import Question
from breakdown.proof.regret.count import RegretLimits
from breakdown.proof.regret.terms import regret_anywhere
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.sparse_rows import as_array

_LEAST_MARGIN, _MOST_MARGIN = -8.0, 12.0
_LOOSE = 0.2
"""A column is loose if bad rows can take its scale below this share."""


def over_each_class(question: Question, leads: Any) -> Floats:
    """leads × other classes × θ's rows × entries. A lead is the least of its linear functions."""
    vectors = leads.linear.dense()
    if not question.several_classes:
        return vectors[:, None, None]
    count, axes = question.problem.n_classes, np.eye(question.problem.n_classes)
    pairs: list[Any] = over_each_rival(leads, leads.plus, count)
    contrasts = np.stack([axes[each.plus] - axes[each.minus] for each in pairs], axis=1)
    return contrasts[..., None] * vectors[:, None, None]


class Sites:
    """Of one rival. Slopes and heights are of all of a row's copies together."""

    def __init__(self, limits: RegretLimits, nodes: int = 1001) -> None:
        question, terms, (rival,) = limits.question, limits.terms, limits.rivals
        self._margins = margins = np.linspace(_LEAST_MARGIN, _MOST_MARGIN, nodes)
        problem, copies, scores = question.problem, question.problem.row_copies, terms.scores(rival)
        self.question, self.m, self.rival = question, limits.m, rival
        self.removed = limits.m * (not terms.effect.keeps)
        self.vectors = over_each_class(question, _training_leads(question))
        self.regrets = limits.regrets(rival, np.zeros(problem.n_distinct))
        spent, pulls, of_levels = limits.stopping.allowance(scores)
        aims, weights = terms.as_one_margin(scores, terms.score_moves(rival))
        least, most = copies * (weights.low - spent), copies * weights.high

        self.weights = least
        slopes = problem.loss.slope(margins)
        # Between two margins ℓ′ lies between their slopes, and the term is linear in each factor.
        beside = np.append(slopes[0], slopes[:-1]), np.append(slopes[1:], slopes[-1])
        products = (each * (margins - aim[:, None]) for each in beside for aim in aims)
        corners = reduce(np.minimum, products)
        self._terms = np.where(corners > 0, least[:, None], most[:, None]) * corners
        self._floors = -most * np.max([regret_anywhere(problem.loss, aim) for aim in aims], axis=0)
        self.steepest = np.where(aims.low >= _LEAST_MARGIN, -least * slopes[0], 0.0)
        """The most slope that each row can take."""
        self.steepest[terms.moved.rows] = 0
        # Where a scale can vanish the ridge holds nothing, so only rows that agree there are mixed.
        self._loose = np.flatnonzero(terms.scales.low[1:] < _LOOSE) + 1
        self._usual = np.median(as_array(problem.features[:, self._loose - 1]), axis=0)
        self.steepest[~self.agree(self.vectors)] = 0

        members = (problem.labels == np.arange(problem.n_classes)[:, None]) * self.steepest
        if not (members.any(axis=1).all() and (self.steepest >= 0).all()):
            raise InvalidProof("No row of some class can take a slope.")
        self.pools = members / members.sum(axis=1, keepdims=True)
        """classes × rows: how a pool shares out a slope."""
        ridge, lasso = problem.n_rows * problem.ridge, problem.n_rows * problem.lasso
        self.roots = np.sqrt(2 * ridge) * terms.scales.low[1:]
        self.roots[self._loose - 1] = np.inf
        sizes = terms.scales.high * np.abs(rival)
        self.penalty = float((ridge * sizes**2 / 2 + lasso * sizes).sum()) + of_levels
        """The penalty's term is at least Σ (root·(β − β⁺/2))² over the finite roots, less this."""
        self.pulls = pulls * terms.scales.high[1:]
        if self.pulls[self._loose - 1].any():
            raise InvalidProof("A solver's tolerance leaves a coefficient free.")

    def agree(self, vectors: Floats) -> Bools:
        """Which leads have the usual value in each loose column, where it acts as an intercept."""
        return (vectors[..., self._loose] == vectors[..., :1] * self._usual).all(axis=(1, 2, 3))

    def lines(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Heights, such that a row's term is at least its height less its slope times its margin.

        They hold up to the `steepest` slopes, and come with the margins at which they are reached.
        """
        each = self._terms + np.outer(slopes, self._margins)
        places = each.argmin(axis=1)
        heights = np.minimum(
            each[np.arange(len(each)), places], self._floors + slopes * _MOST_MARGIN
        )
        heights = np.where(slopes == 0, self._floors, heights)
        return heights - ROUNDING * (np.abs(heights) + slopes * _MOST_MARGIN), self._margins[places]

    def pooled(self, values: Floats) -> Floats:
        """For each row, the mean of these over its class's pool."""
        return np.tensordot(self.pools, values, 1)[self.question.problem.labels]

    def passed_on(self, slopes: Floats) -> Floats:
        """The most slope that each row takes over from bad rows, which have at most these."""
        copies, suspects = self.question.problem.row_copies, self.question.suspects
        moved = suspects.worst_sum((self.pools > 0) * slopes / copies, self.removed)
        # Other bad rows of the pool pass their shares on again.
        kept = 1 - suspects.worst_sum(self.pools / copies, self.removed)
        return (moved / np.maximum(kept, 1e-30) * (1 + ROUNDING)) @ self.pools

    def balanced(self, slopes: Floats, intercepts: Floats) -> Floats:
        """With the pools' slopes that give each set of sites these entries for the intercepts."""
        missing = intercepts - np.tensordot(slopes, self.vectors[..., 0], 2)
        if not self.question.several_classes:
            missing = np.hstack([-missing, missing])
        up, down, count = np.maximum(missing, 0), np.maximum(-missing, 0), missing.shape[1]
        others = (np.arange(count)[:, None] + np.arange(1, count)) % count
        added = up[..., None] * (down / (down.sum(axis=1, keepdims=True) + 1e-300))[:, others]
        return slopes + np.einsum("cj,acs->ajs", self.pools, added)


def _training_leads(question: Question) -> Probes:
    features, labels = question.problem.features, question.problem.labels
    rows = np.column_stack([np.ones(len(labels)), as_array(features)])
    if question.several_classes:
        rows[:, 0] = question.problem.has_intercept
        return ClassProbes.of(rows, labels)
    return Probes(rows, np.zeros(len(rows))).signed(2.0 * labels - 1)
