"""The AUC as a metric: of the scores of two classes, or the mean over several classes of the AUC of
each one's probability against the rest."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.balls.overlaps import keys_of
from breakdown.proof.criteria.metrics import ramps
from breakdown.proof.criteria.outputs import SAME_SCORE, Output, output_of, raw_scores
from breakdown.proof.criteria.ranking import auc_of, least_auc
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.metrics.probabilities import (
    OfScores,
    among_others,
    ends_of,
    probability_ranges,
)
from breakdown.proof.question import Question, Trained

_QUANTILES = 32
_SOFTNESS = 0.2
"""Of the scores' standard deviation. In their own units, shrinking them would look like harm."""


class RocAuc(OfScores):
    name = "roc_auc"

    @property
    def reads(self) -> Output:
        return "ranking" if self.rows.n_classes == 2 else "probabilities"

    @cached_property
    def _totals(self) -> Floats:
        return np.bincount(self.rows.labels, self.weights, self.rows.n_classes).astype(float)

    @property
    def is_defined(self) -> bool:
        return bool(self._totals.all())

    @property
    def stakes(self) -> tuple[Ints, Floats]:
        return self.rows.labels, self.weights / self._totals[self.rows.labels] / len(self._totals)

    @cached_property
    def _members(self) -> Bools:
        """Of each class that is ranked against the rest."""
        count = self.rows.n_classes
        return np.equal.outer(np.arange(count) if count > 2 else [1], self.rows.labels)

    def of(self, output: Floats) -> float:
        each = zip(np.atleast_2d(output.T), self._members, strict=True)
        return float(np.mean([auc_of(scores, own, self.weights) for scores, own in each]))

    def _ranges(self, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """Of what each class is ranked by, from those of the margins."""
        if self.rows.n_classes == 2:
            return np.where(self._members, lows, -highs), np.where(self._members, highs, -lows)
        least, most = map(self.by_class, probability_ranges(lows, highs))
        # Probabilities that are computed near 0 or 1 tie, though the scores differ.
        return least * (1 - SAME_SCORE), most * (1 + SAME_SCORE) + 1e-300

    def _won(self, own: Floats, others: Floats) -> Floats:
        """For each model: the share of pairs in which a member's value is above the other row's."""
        total = np.zeros(len(own))
        for place, members in enumerate(self._members):
            # The members come first, so that a tie is lost.
            values = np.hstack([own[:, place, members], others[:, place, ~members]])
            weights = [
                self.weights[side] / self.weights[side].sum() for side in (members, ~members)
            ]
            order = np.argsort(values, axis=1, kind="stable")
            sorted_weights, is_member = np.concatenate(weights)[order], order < members.sum()
            below = np.cumsum(sorted_weights * ~is_member, axis=1)
            total += (sorted_weights * is_member * below).sum(axis=1)
        return total / len(self._members)

    def _tied(self, kinds: Ints, members: Bools, counted: Bools | bool = True) -> float:
        """The share of pairs whose two rows are counted and of one kind."""
        sides = (self.weights * side / (self.weights @ side) for side in (members, ~members))
        own, others = (np.bincount(kinds, weights * counted) for weights in sides)
        return float(own @ others)

    def value(self, question: Question, probes: Probes, model: Trained) -> float:
        """Rows that tie exactly stay tied: they are equal, or differ where a coefficient is 0."""
        output = output_of(self.reads, raw_scores(probes, model.theta))
        # Of two classes, the intercept moves every score alike.
        doubt = model.doubt if question.several_classes else replace(model.doubt, intercept=0.0)
        if not (doubts := doubt.of(probes)).any():
            return self.of(output)
        margins, computed = self.margins(probes, model.theta), np.atleast_2d(output.T)
        least, most = self._ranges(margins - doubts, margins + doubts)
        least = np.minimum(least, np.nextafter(computed, -np.inf))
        most = np.maximum(most, np.nextafter(computed, np.inf))
        kinds = (np.unique(each, return_inverse=True)[1] for each in computed)
        ties = np.mean([*map(self._tied, kinds, self._members)])
        return float(self._won(most[None], least[None])[0] - ties / 2)

    @cached_property
    def _kinds(self) -> Ints:
        """Rows with equal inputs have one number."""
        inputs, numbers = self.rows.inputs, dict[bytes, int]()
        keys = keys_of(inputs) if sparse.issparse(inputs) else (row.tobytes() for row in inputs)
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    def bound(
        self, question: Question, probes: Probes, limits: Limits, wanted: float | None = None
    ) -> float:
        # A step can part two rows that look alike, since only one of them may lack a cell.
        still = limits.unmoved(probes)[1] == 0
        won = limits.least_of(
            self.both_ways(probes), lambda lows: self._won(*self._ranges(*ends_of(lows)))
        )
        ties = float(np.mean([self._tied(self._kinds, own, still) for own in self._members]))
        floor = won + ties / 2 * (won > 0)
        if question.several_classes or limits.exhaustive or self.reaches(floor, wanted):
            return floor
        rows = self._kinds, self._members[0], self.weights
        by_pairs = least_auc(question, limits, probes, *rows, 1.0 if wanted is None else wanted)
        # Ties alone are no proof: they are there even if nothing is known.
        return max(floor, by_pairs * (by_pairs > ties / 2 + 1e-12))

    def smoothed(self, probes: Probes, theta: Floats, softness: float) -> tuple[float, Floats]:
        scores = raw_scores(probes, theta).T
        if scores.ndim == 1:
            return self._soft(scores, self._members[0])
        values, each = zip(
            *map(self._soft, scores - among_others(scores), self._members), strict=True
        )
        # A class's log odds fall with another's score by that one's share of the rest.
        slopes, chances = np.array(each) / len(each), softmax(scores, axis=0)
        of_rest = slopes / np.maximum(1 - chances, 1e-9)
        return float(np.mean(values)), (slopes - chances * (of_rest.sum(axis=0) - of_rest)).T

    def _soft(self, scores: Floats, members: Bools) -> tuple[float, Floats]:
        """Each row meets a few quantiles of the other side, and not all of its rows."""
        spread, value, slopes = float(scores.std()) or 1.0, 0.0, np.zeros(len(scores))
        scores, levels = (scores - scores.mean()) / spread, (np.arange(_QUANTILES) + 0.5)
        for side, sign in ((members, 1), (~members, -1)):
            met = np.quantile(
                scores[~side],
                levels / _QUANTILES,
                weights=self.weights[~side],
                method="inverted_cdf",
            )
            weights = self.weights[side] / self.weights[side].sum()
            heights, rises = ramps(scores[side, None] - met, _SOFTNESS)
            value += sign * float(weights @ heights.mean(axis=1)) / 4
            slopes[side] = sign * weights * rises.mean(axis=1)
        slopes -= slopes.mean() + scores * (slopes @ scores) / len(scores)
        return value, slopes / spread
