"""The most that each term of ∇L̃(θ)·(θ − θ⁺) can be below 0, whatever θ is: its *regret*.

A row's term is c·g(u; a), where g(u; a) = ℓ′(u)·(u − a), u is its margin and a the rival's.
A rival has a row (b, β) for each class, or a single one for two classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import wrightomega

from breakdown.arrays import Floats
from breakdown.model.losses import LOGISTIC, Loss
from breakdown.model.sparse import squared_lengths
from breakdown.model.steps import Part
from breakdown.proof.balls.inequality import Tangents
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, effect_of
from breakdown.proof.steps.drift import changed_parts, drift_of, moved_cells, penalty_scales
from breakdown.proof.steps.statistics import Range, beyond_radius

_SCORE_ROUNDING = 1e-12
_MEETING_SCORES = np.linspace(-1.2, 1.2, 9)
"""They divide up the score at which one class of several is overtaken. Any will do."""


class RowRegrets(NamedTuple):
    """Of one copy of each row, with its weight."""

    kept: Floats
    lost: Floats
    """While it is clean and its lead is at most its edge. This may be negative."""
    bad: Floats
    """Once it is flipped, and 0 once it is removed."""
    bad_and_lost: Floats
    """The same, while its lead for its clean label is at most its edge."""

    def at_rate(self, weights: Floats, rate: float) -> tuple[Floats, Floats]:
        """The most of the lost weight plus the rate times the regret: if clean, and if bad."""
        clean = np.maximum(rate * self.kept, weights + rate * self.lost)
        return clean, np.maximum(rate * self.bad, weights + rate * self.bad_and_lost)


def regret_anywhere(loss: Loss, aims: Floats) -> Floats:
    """At least −g(u; a) for every u. The logistic loss's own bound is loose at a far aim."""
    if loss.shape == LOGISTIC:
        return loss.scale * wrightomega(-1 - aims) * (1 + _SCORE_ROUNDING)
    return loss.regret(aims)


def regret_below(loss: Loss, aims: Floats, edges: Floats) -> Floats:
    """At least −g(u; a) for every u up to the row's edge. `aims` has a row for each edge."""
    tangents = Tangents.at(loss, edges)
    slopes, heights = tangents.lines(aims, tangents.margins)
    regrets = np.where(slopes <= 0, -heights, np.inf)
    # Short of both the aim and the loss's minimum, each factor of g only grows as u falls.
    gaps = aims - tangents.margins
    at_edge = np.where((gaps >= 0) & (tangents.slopes <= 0), tangents.slopes * gaps, np.inf)
    return np.minimum(regrets, at_edge)


def regret_above(loss: Loss, aims: Floats, edges: Floats) -> Floats:
    """The same from the edge up, if g rises there, since it never falls again. Else infinite."""
    tangents = Tangents.at(loss, edges)
    gaps = tangents.margins - aims
    rises = (tangents.slopes + tangents.curvatures * gaps > 0) & (
        tangents.margins <= edges[:, None]
    )
    return np.where(rises, -tangents.slopes * gaps, np.inf)


def _at_either_end(regret: Callable[[Floats], Floats], aims: Floats, moves: Floats) -> Floats:
    """g is linear in its aim, so it is least at an end of the aim's range."""
    return np.maximum(regret(aims - moves), regret(aims + moves)) if moves.any() else regret(aims)


def _weighted(regrets: Floats, weights: Range) -> Floats:
    return np.where(regrets > 0, weights.high, weights.low) * regrets


class Terms(ABC):
    """After up to m bad rows, however the question's steps come out."""

    contrasts: Floats
    """The combinations of a rival's scores on whose highest values a new point's regret depends."""

    def __init__(self, question: Question, m: int) -> None:
        self.question, self.problem, self.loss = question, question.problem, question.problem.loss
        self._regret = partial(regret_anywhere, self.loss)
        self.effect, self.drift = effect_of(question), drift_of(question, m)
        self.moved = moved_cells(question, self.drift)
        of_intercept = 1 / (self.problem.intercept_scaling or np.inf)
        scales = penalty_scales(question, self.drift)
        self.scales = Range(*(np.append(of_intercept, end) for end in scales))
        """The penalty is of each entry of θ times its scale."""
        self.lengths = np.sqrt(squared_lengths(self.problem.features))

    def scores(self, rival: Floats) -> Floats:
        return rival[:, 0] + self.problem.features @ rival[:, 1:].T

    def score_moves(self, rival: Floats) -> Floats:
        """How far rounding and imputed cells can take each of those."""
        sizes = np.abs(rival[:, 0]) + np.outer(self.lengths, np.linalg.norm(rival[:, 1:], axis=1))
        moves, moved = _SCORE_ROUNDING * sizes, self.moved
        moves[moved.rows] += moved.moves @ np.abs(rival[:, moved.columns + 1]).T
        return moves

    @abstractmethod
    def of_rows(self, scores: Floats, moves: Floats, edges: Floats, spent: Floats) -> RowRegrets:
        """`spent` is the weight that each row lends to another bound while it is clean."""

    @abstractmethod
    def as_one_margin(self, scores: Floats, moves: Floats) -> tuple[Range, Range]:
        """Aims and weights for which a clean row's term is at least c·g(u; a).

        u is no more than its lead over any one class. One against the rest has no such margin.
        """

    def recentred(self, rival: Floats) -> Floats:
        """With the largest intercept that the penalty may see, once the centres have moved."""
        if Part.CENTRES not in changed_parts(self.question):
            return rival
        moves = np.abs(rival[:, 1:]) @ self.drift.centres.farthest
        return np.column_stack([np.abs(rival[:, 0]) + moves, rival[:, 1:]])

    def of_penalty(self, rival: Floats) -> Floats:
        """For each entry of the rival."""
        n, problem = self.problem.n_rows, self.problem
        sizes = np.where(rival == 0, 0.0, self.scales.high * np.abs(rival))
        ridge, lasso = n * problem.ridge, n * problem.lasso
        beyond = np.maximum(2 * ridge * sizes - lasso, 0) ** 2 / (8 * ridge) if ridge else 0.0
        return lasso * sizes + beyond

    def farthest(self, rival: Floats) -> Floats:
        """For each contrast, a (1, x) at which it is as high as at any new point."""
        question, space, betas = self.question, self.question.space, self.contrasts @ rival[:, 1:]
        units = betas / (np.linalg.norm(betas, axis=1, keepdims=True) + 1e-150)
        middle, radius = question.point_ball
        points = middle + radius * units
        if (ranges := question.ranges) is not None and space.kernel.type == "linear":
            sides = np.sign(space.coefficients(betas))
            corners = space.embed(ranges.middle + sides * ranges.half_widths)
            is_lower = ((corners - points) * betas).sum(axis=1, keepdims=True) < 0
            points = np.where(is_lower, corners, points)
        return np.insert(points + beyond_radius(self.drift.fills) * units, 0, 1.0, axis=1)

    def highest(self, rival: Floats, farthest: Floats) -> Floats:
        """Of each contrast."""
        sizes = np.abs(farthest) @ np.abs(rival).sum(axis=0)
        return (self.contrasts @ rival * farthest).sum(axis=1) + ROUNDING * sizes

    @abstractmethod
    def of_point(self, highest: Floats) -> float:
        """Of one new point, with any label."""


class SideTerms(Terms):
    """Of two classes, or the sum over each class against the rest."""

    def __init__(self, question: Question, m: int, sides: list[BinaryQuestion]) -> None:
        super().__init__(question, m)
        self.contrasts = np.vstack([np.eye(len(sides)), -np.eye(len(sides))])
        self._signs = np.column_stack([side.problem.signs for side in sides])
        factors = np.array([drift_of(side, m).weights for side in sides])
        ends = factors.transpose(1, 0, 2) * [side.class_weights for side in sides]
        self._as_rest, self._as_own = ends[1].T
        """The most that a row of share 1 weighs in each side."""
        shares, own = question.shares[:, None], self._signs > 0
        self._weights = Range(*(shares * np.where(own, end[:, 1], end[:, 0]) for end in ends))
        self._flipped_weights = shares * np.where(own, self._as_rest, self._as_own)

    @property
    def least_weights(self) -> Floats:
        """Of each clean row, in the first side."""
        return self._weights.low[:, 0]

    def of_rows(self, scores: Floats, moves: Floats, edges: Floats, spent: Floats) -> RowRegrets:
        loss, aims, own = self.loss, self._signs * scores, self._signs > 0
        weights = Range(self._weights.low - spent[:, None], self._weights.high)
        each = weights.high * _at_either_end(self._regret, aims, moves)
        kept = each.sum(axis=1)

        def below(ends: Floats) -> Floats:
            regrets = _at_either_end(lambda at: regret_below(loss, at, ends), aims, moves)
            return np.minimum(each, _weighted(regrets, weights))

        bad = beyond = np.zeros_like(each)
        if self.effect.flips:
            bad = self._flipped_weights * _at_either_end(self._regret, -aims, moves)
        if scores.shape[1] == 1:
            if self.effect.flips:
                beyond = _at_either_end(lambda at: regret_above(loss, at, -edges), -aims, moves)
                beyond = np.minimum(bad, self._flipped_weights * np.maximum(beyond, 0))
            return RowRegrets(kept, below(edges)[:, 0], bad[:, 0], beyond[:, 0])
        # Its own score is at most some t, and another class's is at least the t before, less the
        # edge. Past the first t and the last, only one of the two is known.
        of_own = [(each - below(np.array([t])))[own] for t in _MEETING_SCORES]
        of_other = [
            np.where(own, np.inf, each - below(edges - t)).min(axis=1) for t in _MEETING_SCORES
        ]
        rises = np.pad(of_own, ((0, 1), (0, 0))) + np.pad(of_other, ((1, 0), (0, 0)))
        # A flip changes the row's label in its old class's side and in its new one's.
        changes = bad - each
        flipped = kept + changes[own] + np.where(own, -np.inf, changes).max(axis=1)
        flipped *= self.effect.flips
        return RowRegrets(kept, kept - rises.min(axis=0), flipped, flipped)

    def as_one_margin(self, scores: Floats, moves: Floats) -> tuple[Range, Range]:
        (aims,), (moves,) = (self._signs * scores).T, moves.T
        return Range(aims - moves, aims + moves), Range(*(end[:, 0] for end in self._weights))

    def of_point(self, highest: Floats) -> float:
        high, low = highest.reshape(2, -1) * [[1], [-1]]
        ends = np.array([low, high])
        own = self._as_own * self._regret(ends).max(axis=0)
        rest = self._as_rest * self._regret(-ends).max(axis=0)
        if len(own) == 1:
            return float(np.maximum(own, rest)[0])
        return float(rest.sum() + (own - rest).max())


class SoftmaxTerms(Terms):
    """A row's term is at least the logistic loss's, with its label's log odds for the margins."""

    def __init__(self, question: ClassQuestion, m: int) -> None:
        super().__init__(question, m)
        count, labels = question.problem.n_classes, question.problem.labels
        axes = np.eye(count)
        self.contrasts = np.array([axes[k] - axes[j] for j, k in permutations(range(count), 2)])
        self._own = axes[labels] > 0
        ends = np.array(self.drift.weights) * question.problem.class_weights[:, 1]
        self._heaviest, self._weights = ends[1], Range(*(question.shares * ends[:, labels]))

    def of_rows(self, scores: Floats, moves: Floats, edges: Floats, spent: Floats) -> RowRegrets:
        own, regret, move = self._own, self._regret, 2 * moves.max(axis=1)
        weights = Range(self._weights.low - spent, self._weights.high)
        others = np.where(own, -np.inf, scores)
        best = others.max(axis=1)
        lead = scores[own] - best - move
        # The odds of all the other classes but the best, over the best's.
        rest = np.maximum(np.exp(others - best[:, None]).sum(axis=1) - 1, 0) + _SCORE_ROUNDING
        kept = weights.high * regret(lead - np.log1p(rest))
        # Any price of 0 or more holds. These steps come near the best.
        price = np.maximum(1 + lead / 2, 0)
        for _ in range(2):
            spread = rest * np.exp(-price)
            price = np.maximum(price + (2 + lead + spread - 2 * price) / (2 + spread), 0)
        paid = price * np.exp(-edges)
        lost = regret(lead - paid - price - np.log1p(rest * np.exp(-price))) - paid
        lost += _SCORE_ROUNDING * (paid + np.abs(lead))
        bad = np.zeros(len(kept))
        if self.effect.flips:
            as_each = self._heaviest * regret(_log_odds(scores) - move[:, None])
            bad = self.question.shares * np.where(own, 0, as_each).max(axis=1)
        return RowRegrets(kept, np.minimum(kept, _weighted(lost, weights)), bad, bad)

    def as_one_margin(self, scores: Floats, moves: Floats) -> tuple[Range, Range]:
        aims = _log_odds(scores)[self._own] - 2 * moves.max(axis=1)
        return Range(aims, aims), self._weights

    def of_point(self, highest: Floats) -> float:
        against = np.logaddexp.reduce(highest.reshape(len(self._heaviest), -1), axis=1)
        return float((self._heaviest * self._regret(-against)).max())


def _log_odds(scores: Floats) -> Floats:
    """At most those of each class against all the others."""
    scores = scores - scores.max(axis=1, keepdims=True)
    odds = np.exp(scores)
    return scores - np.log(odds.sum(axis=1, keepdims=True) * (1 + _SCORE_ROUNDING) - odds)


def terms_of(question: Question, m: int) -> Terms:
    """Raises `InvalidProof` if so many bad rows can leave a step unbounded."""
    if isinstance(question, BinaryQuestion):
        return SideTerms(question, m, [question])
    assert isinstance(question, ClassQuestion)
    if question.problem.multinomial:
        return SoftmaxTerms(question, m)
    return SideTerms(question, m, [*map(question.side, range(question.problem.n_classes))])
