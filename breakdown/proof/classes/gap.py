"""Keeps each pair's boundary within 90°, by a dual floor on the objective that is above a rival's.

It writes out no Hessian, so it takes a multinomial model of any size.
"""

import math
from functools import cached_property, partial
from itertools import combinations

import numpy as np
from scipy.special import entr, expit

from breakdown.arrays import Bools, Floats
from breakdown.model.classes import ClassProblem, pair_normals, probabilities, score_slopes
from breakdown.model.kernels import squared_lengths
from breakdown.proof.classes.drift import ClassDrift
from breakdown.proof.classes.question import ClassLimits, ClassQuestion
from breakdown.proof.limits import Probes
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of

_RIVALS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.45, 0.3)
"""As multiples of the fit."""


def has_gap(question: ClassQuestion) -> bool:
    problem = question.problem
    ridged = problem.regularization > 0 and not problem.l1_ratio
    return problem.multinomial and ridged and not question.reaches_anywhere


def _reweighted(problem: ClassProblem, factors: Floats) -> ClassProblem:
    if np.all(factors == 1):
        return problem
    return problem.changed(class_weights=problem.class_weights * factors[:, None])


class PairGaps(ClassLimits):
    def __init__(self, question: ClassQuestion, rows: int, splits: Floats) -> None:
        """`splits` has a θⱼ − θₖ for each pair, by which its rows share their dual between them."""
        super().__init__(question)
        problem, self.effect = question.problem, effect_of(question)
        if not (has_gap(question) and 0 <= rows <= question.most_safe_rows):
            raise InvalidProof("The gap is for another question.")
        self.rows, self.splits = rows, splits.reshape(pair_normals(self.theta).shape)
        self.drift = drift = ClassDrift(question, rows)
        if not drift.scales.low.min() > 0:
            raise InvalidProof("So many bad rows can leave a column with no penalty.")
        # No loss is negative, so the floor takes the lightest weights and the least penalties.
        self.lightest = _reweighted(problem, drift.factors.low)
        self.removed = 0 if self.effect.keeps else rows
        self.chances, self.members = (
            probabilities(problem, self.theta),
            [problem.labels == place for place in range(problem.n_classes)],
        )
        # An intercept that is not free is one more coefficient. A free one needs balanced duals.
        self.free = problem.intercept_scaling == math.inf
        constant = np.full(problem.n_distinct, 0 if self.free else problem.intercept_scaling)
        self.features = np.column_stack([constant, problem.features]) / drift.scales.low
        shares = problem.row_shares
        means = [np.average(self.features[of], 0, shares[of]) for of in self.members]
        self.means = np.array(means) * self.free
        least = partial(question.suspects.least_left, problem.copy_shares, self.removed)
        self.good_shares = np.array([least(of) for of in self.members])
        """The least that each class's good rows have together."""
        self.offsets = self.features - self.means[problem.labels]
        self.distances = np.sqrt(squared_lengths(self.offsets))
        self.drifts = self._per_good_row(self.distances * shares) * self.free
        """How far the mean of each class's good rows can be from that of all its rows."""

    def _worst(self, totals: Floats, among: Bools | bool = True) -> float:
        """The most that the removed copies hold of their rows' totals."""
        each = np.where(among, totals / self.question.problem.row_copies, 0.0)
        return float(self.question.suspects.worst_sum(each, self.removed))

    def _per_good_row(self, values: Floats, more: float = 0.0) -> Floats:
        """For each class, the most that its bad rows can hold, over its `good_shares`."""
        held = np.array([self._worst(values, of) for of in self.members])
        return (held + more) / self.good_shares

    @cached_property
    def _rivals(self) -> list[tuple[float, Floats]]:
        """Each one's objective with any new points, and what each row adds to it by going bad."""
        problem, found = _reweighted(self.question.problem, self.drift.factors.high), []
        more_ridge = problem.stiffness * (self.drift.scales.high**2 - 1)
        own = np.arange(problem.n_distinct), problem.labels
        for share in _RIVALS:
            losses = problem.losses(problem.scores(theta := share * self.theta))
            kept, value = losses[own], problem.n_rows * problem.objective(theta)
            value += float((more_ridge * theta**2).sum()) / 2
            if self.effect.adds_point:
                worst = np.logaddexp(0, self.question.point_odds(theta))
                value += self.rows * float((problem.class_weights[:, 1] * worst).max())
            losses[own] = 0
            added = losses.max(axis=1) * self.effect.flips - kept
            found.append((value, added * problem.row_shares))
        return found

    def least(self, probes: Probes, wanted: Floats | None = None) -> Floats:
        """It knows only whether the pairs keep their directions."""
        directions = self.question.directions
        fields = ("vectors", "plus", "minus")
        same = (np.array_equal(getattr(probes, name), getattr(directions, name)) for name in fields)
        if type(probes) is not type(directions) or not all(same):
            return super().least(probes)
        pairs = combinations(range(len(self.theta)), 2)
        each = zip(pairs, pair_normals(self.question.reference), self.splits, strict=True)
        return np.array([self._along(*pair, normal, split) for pair, normal, split in each])

    def _along(self, j: int, k: int, normal: Floats, split: Floats) -> float:
        problem, duals = self.lightest, self.chances.copy()
        of_pair, ridge = self.members[j] | self.members[k], problem.stiffness[1]
        shared, leads = duals[of_pair, j] + duals[of_pair, k], problem.design[of_pair] @ split
        duals[of_pair, j], duals[of_pair, k] = shared * expit(leads), shared * expit(-leads)
        slopes, entropies = (
            score_slopes(problem, duals),
            problem.row_weights * entr(duals).sum(axis=1),
        )

        scaled = normal / self.drift.scales.low[1:]
        length = np.linalg.norm(scaled) + 1e-300
        unit, stretch = np.append(0, scaled) / length, length / (np.linalg.norm(normal) + 1e-300)
        gradient = slopes.T @ self.features
        multiplier = float((gradient[k] - gradient[j]) @ unit) / 2
        gradient[[j, k]] += multiplier * np.outer([1, -1], unit)
        beta = -gradient / ridge

        # A share of every good row's loss is set aside to balance the slopes on a free intercept.
        flows = np.abs(slopes).sum(axis=1) / 2
        unbalanced = (np.abs(slopes.sum(axis=0)).sum() / 2 + ROUNDING * flows.sum()) * self.free
        aside = self._per_good_row(flows, unbalanced) / problem.class_weights[:, 1] * self.free
        kept = 1 - float(aside.max()) * (1 + ROUNDING)
        if not (kept > 0 and multiplier > 0):
            return -math.inf

        drifts, lengths = self.drifts[problem.labels], np.sqrt(squared_lengths(slopes))
        farthest = float((np.sqrt(squared_lengths(self.means)) + self.drifts).max())
        stray = math.sqrt(2) * unbalanced * farthest
        stray += ROUNDING * float(lengths @ np.sqrt(squared_lengths(self.features)))
        spread = self._worst(lengths * (self.distances + drifts)) + stray
        size = float(np.linalg.norm(beta))
        squares = ridge * size**2 / 2 + size * stray + spread**2 / (2 * ridge)
        linear = np.einsum("ik,ik->i", slopes, self.offsets @ beta.T)
        linear += drifts * np.sqrt(np.abs(np.einsum("ik,ik->i", slopes @ (beta @ beta.T), slopes)))
        floor = kept * float(entropies.sum()) * (1 - ROUNDING) - kept**2 * squares * (1 + ROUNDING)
        taken = kept * entropies + kept**2 * linear
        ceiling = min(value + self._worst(taken + added) for value, added in self._rivals)
        gap = floor - ceiling * (1 + ROUNDING) - ROUNDING * problem.n_rows
        return float(stretch * gap / (kept * multiplier))
