"""What a logit obeys in a cell, if its coefficient is not significant there.

The standard error lies below a tangent in the variance, and the variance below a sum with one term
for each row. So one set of bad rows has to move the coefficient and its error together.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, quotients
from breakdown.model.kernels import squared_lengths
from breakdown.model.losses import LOGISTIC
from breakdown.model.wald import critical_value
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.terms import Branch
from breakdown.proof.criteria.significance import Significance
from breakdown.proof.geometry import completed_square
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.worst_rows import Suspects

_PRICES = 12
_LEAST_CURVATURE = 1e-100
_MOST_LENT, _MOST_LOST = 0.99, 0.999


class WaldBoundary(NamedTuple):
    """The coefficient stays significant while vector·θ > critical·error."""

    vector: Floats
    critical: float

    @classmethod
    def of(cls, question: BinaryQuestion) -> "WaldBoundary | None":
        """None unless the question is whether a logit's coefficient stays significant."""
        criterion, problem = question.criterion, question.problem
        if not (isinstance(criterion, Significance) and criterion.significant):
            return None
        if problem.loss.shape.code != LOGISTIC.code or problem.regularization:
            return None
        vector = question.probes.vectors[0]
        side = 1 if vector @ question.fit.theta > 0 else -1
        return cls(side * vector, critical_value(criterion.level, math.inf))


class Tangent(NamedTuple):
    """A step's hints for the bound on the standard error."""

    lent: float
    """The share of their least curvature that the kept rows lend, to pay for those that go."""
    root: float
    """Of the variance at which the bound is tight."""


def lost_share(whitened: Floats, suspects: Suspects, rows: int) -> float:
    """The most that Σ (fᵢ·x)² is over so many bad copies, for a unit x. Each fᵢ is of one copy.

    Each square is at most a price, plus the chord of its excess over that price.
    """
    leverages = squared_lengths(whitened) + 1e-300
    bounds = [float(suspects.worst_sum(leverages, rows))]
    for price in np.geomspace(np.median(leverages), leverages.max(), _PRICES):
        chords = np.maximum(1 - price / leverages, 0) * suspects.counts
        bounds.append(rows * price + np.linalg.eigvalsh((whitened.T * chords) @ whitened)[-1])
    return min(bounds) + 1e3 * ROUNDING


@dataclass(frozen=True)
class Information:
    """Of every table with up to so many bad rows, while each margin stays in its interval."""

    question: BinaryQuestion
    rows: int
    vectors: Floats
    margins: Floats
    """3 × rows: the low ends, the cell's centre, and the high ends."""

    @cached_property
    def _curvatures(self) -> Floats:
        problem = self.question.problem
        return self.question.totals_as(problem.signs) * problem.loss.curvature(self.margins)

    @cached_property
    def _flattest(self) -> Floats:
        """Under either label that the row can have."""
        question, least = self.question, self._curvatures.min(axis=0)
        if effect_of(question).flips:
            least = least * min(question.class_weights) / max(question.class_weights)
        return least * (least > _LEAST_CURVATURE)

    def _whitening(self, curvatures: Floats) -> Floats:
        gram = (self.vectors.T * curvatures) @ self.vectors
        square = completed_square(gram - ROUNDING * np.diag(gram.diagonal()), np.zeros(len(gram)))
        if square is None:
            raise InvalidProof("The rows may leave a direction with no information.")
        return square[0]

    @cached_property
    def _axes(self) -> Floats:
        return self._whitening(self._flattest)

    @cached_property
    def lost(self) -> float:
        """η: the most that the rows which go can hold of the flattest Hessian, in any direction."""
        question, effect = self.question, effect_of(self.question)
        if effect.keeps or effect.flips:
            return 0.0
        roots = np.sqrt(question.problem.per_copy(self._flattest))
        share = lost_share(self.vectors @ self._axes * roots[:, None], question.suspects, self.rows)
        if not share < _MOST_LOST:
            raise InvalidProof("The bad rows may hold all the information in some direction.")
        return share

    def variance(self, vector: Floats, lent: float) -> "Variance":
        if not (0 < lent <= _MOST_LENT or lent == self.lost == 0):
            raise InvalidProof("A number in the certificate is out of range.")
        floors, odds = lent * self._flattest, self.lost / (1 - self.lost)
        # Any spare curvature is valid. This is the best if the cell's points are spread evenly.
        shares = np.array([1, 2 * len(vector), 1]) / (2 * len(vector) + 2)
        spare = quotients(np.sign(self._flattest), shares @ quotients(1, self._curvatures - floors))
        reference = floors + spare
        axes = self._whitening(reference)
        k = self.vectors @ (axes @ (vector @ axes))
        missed = np.abs(vector - (reference * k) @ self.vectors)
        missed += 1e-3 * ROUNDING * np.abs(reference * k) @ np.abs(self.vectors)
        missed_error = missed @ np.linalg.norm(self._axes, axis=1) / math.sqrt(1 - self.lost)
        gone = reference * (2 + odds * quotients(reference, floors))
        present = np.array([k**2 * floors, (k * spare) ** 2, floors])
        return Variance(present, k**2 * gone, k**2 * reference, float(missed_error))


@dataclass(frozen=True)
class Variance:
    """√(aᵀH⁻¹a) is at most `missed`, plus the root of a sum of one term for each row."""

    present: Floats
    """3 × rows. A row whose weighted curvature is h adds first + second/(h − third)."""
    gone: Floats
    typical: Floats
    """About what each row adds if it is present."""
    missed: float


@dataclass(frozen=True)
class Insignificance:
    """vector·θ + constant ≤ the sum of the rows' terms, wherever the test fails in the cell."""

    vector: Floats
    constant: float
    _variance: Variance
    _rate: float

    @classmethod
    def of(cls, information: Information, tangent: Tangent) -> "Insignificance":
        """The inequality is divided by the root, so that it has no unit."""
        question, root = information.question, tangent.root
        if (test := WaldBoundary.of(question)) is None or not root > 0:
            raise InvalidProof("A step's tangent is not that of a Wald test.")
        variance = information.variance(test.vector, tangent.lent)
        critical = test.critical / math.sqrt(question.mean_weight) * (1 + 1e3 * ROUNDING)
        constant = -critical * (1 / 2 + variance.missed / root)
        return cls(test.vector / root, constant, variance, critical / (2 * root**2))

    def charged(self, branch: Branch) -> Branch:
        """A row's branch, with its term."""
        first, second, third = self._variance.present
        if not branch.weights.any():
            first, second = self._variance.gone, 0 * second
        terms = np.column_stack([self._rate * first, self._rate * second, third])
        return replace(branch, variance=terms[branch.sites])
