"""Log loss and the Brier score, and the range of a row's probabilities within some limits.

A row's *margins* are its own class's score less each rival's. Arrays have the rivals, or the
classes with the row's own first, along their last axis but one, and the rows along the last.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from breakdown.arrays import Floats, Ints
from breakdown.proof.classes.question import ClassProbes, over_each_rival
from breakdown.proof.criteria.metrics import Metric
from breakdown.proof.criteria.outputs import Output, raw_scores
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question, Trained
from breakdown.proof.rigour import ROUNDING

_STRETCHES = 16
_FIT_ERROR = 1e-7
"""The clean fit has no doubt of its own, and its figure must not pass an exact bound."""


def among_others(scores: Floats) -> Floats:
    """For each class, the logarithm of the sum of the other classes' exponentials."""
    none = np.full_like(scores[..., :1, :], -np.inf)
    before = np.concatenate([none, scores[..., :-1, :]], axis=-2)
    after = np.concatenate([none, scores[..., :0:-1, :]], axis=-2)
    before, after = (np.logaddexp.accumulate(each, axis=-2) for each in (before, after))
    return np.logaddexp(before, after[..., ::-1, :])


def _as_scores(margins: Floats) -> Floats:
    return np.concatenate([np.zeros_like(margins[..., :1, :]), -margins], axis=-2)


def probability_ranges(lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    """Each class's least and most, while the margins are between these."""
    least, most = _as_scores(highs), _as_scores(lows)
    return expit(least - among_others(most)), expit(most - among_others(least))


def ends_of(lows: Floats) -> tuple[Floats, Floats]:
    """The margins' lows and highs, from lower bounds on `OfScores.both_ways`."""
    own, opposite = np.split(lows, 2, axis=-2)
    return own, -opposite


class OfScores(Metric):
    """It reads more than the predicted class, so no threshold changes it."""

    def probes(self, question: Question) -> Probes:
        return question.scores_at(self.rows.inputs)

    @cached_property
    def in_turn(self) -> Ints:
        """classes × rows: each row's own class, and then its rivals."""
        count = self.rows.n_classes
        return (self.rows.labels + np.arange(count)[:, None]) % count

    def margins(self, probes: Probes, theta: Floats) -> Floats:
        scores = raw_scores(probes, theta)
        if scores.ndim == 1:
            return (scores * (2 * self.rows.labels - 1))[None]
        scores = np.take_along_axis(scores.T, self.in_turn, axis=0)
        return scores[0] - scores[1:]

    def both_ways(self, probes: Probes) -> list[Probes]:
        """The margins, and then their negatives."""
        labels, count = self.rows.labels, self.rows.n_classes
        own = over_each_rival(probes, labels, count) if count > 2 else []
        own = own or [probes.signed(2.0 * labels - 1)]
        return [*own, *(-each for each in own)]

    def by_class(self, values: Floats) -> Floats:
        """From the order of `in_turn` to that of the classes."""
        count = self.rows.n_classes
        places = (np.arange(count)[:, None] - self.rows.labels) % count
        return values[..., places, np.arange(places.shape[1])]


class MeanLoss(OfScores):
    """The mean of a smooth loss on each row's probabilities."""

    sign = -1
    concavity: ClassVar[float]
    """Of two classes: at least the negative of the loss's second derivative in the margin."""

    @property
    def reads(self) -> Output:
        return "probabilities"

    @abstractmethod
    def at_worst(self, lows: Floats, highs: Floats) -> Floats:
        """Each row's loss, unclipped, between these margins. Exchanged, they give the best."""

    @abstractmethod
    def slopes(self, chances: Floats) -> Floats:
        """Of each row's loss, in each class's score."""

    @abstractmethod
    def above_tangent(self, chances: Floats, bend: Floats, lows: Floats, highs: Floats) -> Floats:
        """The most that each row's loss is. `bend` is the same for the log loss."""

    def _mean(self, lows: Floats, highs: Floats) -> Floats:
        return np.minimum(self.at_worst(lows, highs), self.worst_possible) @ self.weights

    def value(self, question: Question, probes: Probes, model: Trained) -> float:
        margins, doubts = self.margins(probes, model.theta), model.doubt.of(probes)
        return float(self._mean(margins + doubts, margins - doubts))

    def bound(
        self, question: Question, probes: Probes, limits: Limits, wanted: float | None = None
    ) -> float:
        sets = self.both_ways(probes)
        most = _FIT_ERROR - limits.least_of(sets, lambda lows: -self._mean(*ends_of(lows)))
        if self.reaches(most, wanted) or most >= self.worst_possible:
            return most
        lines = _Lines(self, probes, sets, limits)
        # A search aims at the tangents, since they stay as they are while its limits tighten.
        most = min(most, lines.tangents(question.fit.theta, wanted))
        return most if question.several_classes else min(most, lines.chords())

    def smoothed(self, probes: Probes, theta: Floats, softness: float) -> tuple[float, Floats]:
        margins = self.margins(probes, theta)
        slopes = -self.weights * self.by_class(self.slopes(softmax(_as_scores(margins), axis=0)))
        return -float(self._mean(margins, margins)), slopes[1] if len(slopes) == 2 else slopes.T


@dataclass(frozen=True)
class _Lines:
    """Each row's loss lies under a line in its margins, and the lines add up to a few probes.

    What one row loses another gains, so those probes move far less than the rows do together.
    """

    metric: MeanLoss
    scores: Probes
    both_ways: list[Probes]
    limits: Limits

    def _ends(self) -> tuple[Floats, Floats, Floats]:
        """The margins' lows and highs. A row that lacks one gets 0, and its worst loss instead."""
        lows, highs = ends_of(np.array([*map(self.limits.least, self.both_ways)]))
        bounded, metric = np.isfinite(highs - lows).all(axis=0), self.metric
        worst = np.minimum(metric.at_worst(lows, highs), metric.worst_possible)
        lows, highs = (np.where(bounded, end, 0.0) for end in (lows, highs))
        return lows, highs, np.where(bounded, np.nan, worst)

    def tangents(self, theta: Floats, wanted: float | None) -> float:
        metric, (lows, highs, worst) = self.metric, self._ends()
        margins = metric.margins(self.scores, theta)
        chances = softmax(_as_scores(margins), axis=0)
        slopes = -metric.slopes(chances)[1:]
        if len(slopes) == 1:
            heights = self._heights(slopes, lows, highs)
        else:
            bend = _bend(chances, margins - highs, margins - lows)
            heights = metric.at_worst(margins, margins) - (slopes * margins).sum(axis=0)
            heights += metric.above_tangent(chances, bend, lows, highs)
        return self._total(slopes, heights, (lows, highs, worst), wanted or -math.inf)

    def chords(self) -> float:
        """Of two classes."""
        metric, (lows, highs, worst) = self.metric, self._ends()
        rises = metric.at_worst(highs, highs) - metric.at_worst(lows, lows)
        slopes = rises / np.maximum(highs - lows, 1e-9)
        return self._total(slopes, self._heights(slopes, lows, highs), (lows, highs, worst), None)

    def _heights(self, slopes: Floats, lows: Floats, highs: Floats) -> Floats:
        """Of two classes: at margin 0, of the lowest lines with these slopes that stay above."""
        metric, places = self.metric, np.linspace(lows, highs, _STRETCHES + 1)
        between = metric.concavity * ((highs - lows)[0] / _STRETCHES) ** 2 / 8
        return (metric.at_worst(places, places) - (slopes * places)[:, 0]).max(axis=0) + between

    def _total(
        self, slopes: Floats, heights: Floats, ends: tuple[Floats, ...], wanted: float | None
    ) -> float:
        (lows, highs, worst), weights = ends, self.metric.weights
        bounded, (limits, moves) = np.isnan(worst), self.limits.unmoved(self.scores)
        slopes = slopes * weights * bounded
        slips = np.where(bounded, moves, 0.0) + ROUNDING * (np.abs(lows) + np.abs(highs))
        constant = float(weights @ np.where(bounded, heights, worst) + _FIT_ERROR)
        constant += float(np.sum(np.abs(slopes) * slips))
        sums = self._summed(-slopes)
        aim = None if wanted is None or len(sums) > 1 else np.array([constant - wanted])
        return constant - float(limits.least(sums, aim).sum())

    def _summed(self, factors: Floats) -> Probes:
        """The sum of the margins times these, as one probe for each pair of classes."""
        own, (count, n), turns = self.both_ways[0], self.metric.in_turn.shape, self.metric.in_turn
        if count == 2:
            outside = np.abs(factors) @ own.outside
            return Probes((factors[0] @ own.vectors)[None], outside)
        keys = np.minimum(turns[0], turns[1:]) * count + np.maximum(turns[0], turns[1:])
        pairs, places = np.unique(keys.ravel(), return_inverse=True)
        entries = (factors * np.sign(turns[1:] - turns[0])).ravel()
        mixes = sparse.csr_array((entries, (places, np.tile(np.arange(n), count - 1))))
        return ClassProbes.of(mixes @ own.vectors, *np.divmod(pairs, count))


def _bend(chances: Floats, lows: Floats, highs: Floats) -> Floats:
    """At least log E[exp δ] − E[δ], while each rival's score rises by a δ between these.

    One bound is from log x ≤ x − 1, and the other is Hoeffding's lemma.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        each = np.maximum(np.expm1(lows) - lows, np.expm1(highs) - highs)
        by_rivals = (chances[1:] * each).sum(axis=0)
    spread = highs.max(axis=0, initial=0) - lows.min(axis=0, initial=0)
    return np.fmin(np.where(chances[1:].all(axis=0), by_rivals, np.inf), spread**2 / 8)


def _errors(chances: Floats) -> Floats:
    return chances - (np.arange(len(chances)) == 0)[:, None]


class LogLoss(MeanLoss):
    name = "log_loss"
    concavity = 0.0

    @property
    def worst_possible(self) -> float:
        return -math.log(np.finfo(float).eps)

    def of(self, output: Floats) -> float:
        """Clipped as scikit-learn's is, to the precision of the probabilities' own type."""
        own, least = output[np.arange(len(output)), self.rows.labels], np.finfo(output.dtype).eps
        return -float(self.weights @ np.log(np.clip(own, least, 1 - least).astype(float)))

    bound = MeanLoss.bound

    def at_worst(self, lows: Floats, highs: Floats) -> Floats:
        return np.logaddexp.reduce(_as_scores(lows), axis=-2)

    def slopes(self, chances: Floats) -> Floats:
        return _errors(chances)

    def above_tangent(self, chances: Floats, bend: Floats, lows: Floats, highs: Floats) -> Floats:
        return bend


class Brier(MeanLoss):
    """As scikit-learn's, it is summed over several classes, and is of one class of two."""

    name = "brier"
    concavity = 0.125

    @property
    def worst_possible(self) -> float:
        return 1.0 if self.rows.n_classes == 2 else 2.0

    @property
    def _scale(self) -> float:
        return self.worst_possible / 2

    def of(self, output: Floats) -> float:
        own = np.equal.outer(self.rows.labels, np.arange(self.rows.n_classes))
        return self._scale * float(self.weights @ ((output.astype(float) - own) ** 2).sum(axis=1))

    bound = MeanLoss.bound

    def at_worst(self, lows: Floats, highs: Floats) -> Floats:
        if self.rows.n_classes == 2:
            return expit(-lows[..., 0, :]) ** 2
        least, most = probability_ranges(lows, highs)
        missing, rivals = 1 - least[..., 0, :], most[..., 1:, :]
        # The rivals share what the row's own class lacks.
        shared = missing * np.minimum(rivals.max(axis=-2), missing)
        return missing**2 + np.minimum((rivals**2).sum(axis=-2), shared)

    def slopes(self, chances: Floats) -> Floats:
        errors = _errors(chances)
        return 2 * self._scale * chances * (errors - (errors * chances).sum(axis=0))

    def above_tangent(self, chances: Floats, bend: Floats, lows: Floats, highs: Floats) -> Floats:
        """The loss changes by 2e·Δp + ‖Δp‖². Beyond its linear part, Δp is q − bend·p, for some
        q ≥ 0 that adds up to the bend."""
        errors, (least, most) = _errors(chances), probability_ranges(lows, highs)
        spread = errors.max(axis=0) - (errors * chances).sum(axis=0)
        squares = np.maximum((least - chances) ** 2, (most - chances) ** 2).sum(axis=0)
        return self._scale * (2 * bend * spread + squares)
