"""The AUC of two classes, and its floor within some limits.

A pair is *won* if its positive row scores above its negative one, and a tie is half a win. Bad rows
move neighbouring scores together, so the floor comes from differences of scores: of the pairs
themselves while those are few, and otherwise of each row from a few references.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Bools, Floats, Ints, row_blocks
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question

_PAIRS_COUNTED_JOINTLY, _ENTRIES_OF_PAIRS = 30_000, 4_000_000
_PRODUCTS_FOR_PAIRS = 1.5e7
"""A pair's bound takes a pass over the training rows."""
_PAIRS_AT_ONCE = 1000
"""A proof gives only so many probes of one call its best bound."""
_HOPELESS = 0.03
_REFERENCES = 6


def auc_of(scores: Floats, positive: Bools, weights: Floats) -> float:
    """For a floor, give positive rows their lowest scores and negative rows their highest."""
    own, others = scores[positive], scores[~positive]
    below = (_weight_below(own, others, weights[~positive], ties) for ties in (False, True))
    return float(weights[positive] @ sum(below) / 2 / _weight_of_pairs(positive, weights))


def _weight_of_pairs(positive: Bools, weights: Floats) -> float:
    return float(weights[positive].sum() * weights[~positive].sum())


def _weight_below(own: Floats, others: Floats, weights: Floats, ties: bool = False) -> Floats:
    order = np.argsort(others, kind="stable")
    totals = np.append(0, np.cumsum(weights[order]))
    return totals[np.searchsorted(others[order], own, "right" if ties else "left")]


@dataclass(frozen=True)
class _Side:
    """The distinct rows of one class."""

    scores: Probes
    weights: Floats
    moves: Floats
    kinds: Ints


def least_auc(
    question: Question,
    limits: Limits,
    scores: Probes,
    kinds: Ints,
    positive: Bools,
    weights: Floats,
    wanted: float = 1.0,
) -> float:
    """Rows of one of the `kinds` have the same inputs, so every model ties them."""
    limits, moves = limits.unmoved(scores)

    def side(members: Bools) -> _Side:
        own, firsts, places = np.unique(kinds[members], return_index=True, return_inverse=True)
        rows, totals = np.flatnonzero(members)[firsts], np.bincount(places, weights[members])
        return _Side(scores[rows], totals / totals.sum(), moves[rows], own)

    return _Pairs(question, limits, side(positive), side(~positive)).floor(wanted)


@dataclass(frozen=True)
class _Pairs:
    question: Question
    limits: Limits
    upper: _Side
    """The positive rows."""
    lower: _Side

    def floor(self, wanted: float) -> float:
        upper, lower, (lows, highs) = self.upper, self.lower, self._ends
        wanted -= self._ties
        won = _weight_below(lows, highs, lower.weights)
        if upper.weights @ won >= wanted or not np.isfinite([lows.max(), highs.min()]).all():
            return float(upper.weights @ won) + self._ties
        firsts, seconds = self._won_as_pairs()
        won += np.bincount(firsts, lower.weights[seconds], len(won))
        if len(lows) * len(highs) > min(_PAIRS_COUNTED_JOINTLY, self._most_stored):
            return float(upper.weights @ np.maximum(won, self._won_by_references())) + self._ties
        floor = float(upper.weights @ won)
        if floor < wanted:
            settled = np.greater.outer(lows, highs)
            settled[firsts, seconds] = True
            floor = max(floor, self._won_jointly(settled, wanted))
        return floor + self._ties

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        return self._ends_of(self.upper.scores, self.lower.scores)

    def _ends_of(self, upper: Probes, lower: Probes) -> tuple[Floats, Floats]:
        least = self.limits.least
        return least(upper) - self.upper.moves, self.lower.moves - least(-lower)

    @cached_property
    def _clean(self) -> tuple[Floats, Floats]:
        theta = self.question.fit.theta
        return self.upper.scores.at(theta), self.lower.scores.at(theta)

    @cached_property
    def _ties(self) -> float:
        """A step can part two rows that look alike, since only one of them may lack a cell."""
        upper, lower = self.upper, self.lower
        _, own, others = np.intersect1d(upper.kinds, lower.kinds, return_indices=True)
        still = upper.moves[own] + lower.moves[others] == 0
        return float(upper.weights[own] * still @ lower.weights[others]) / 2

    @property
    def _most_stored(self) -> int:
        """Of a sparse matrix, `size` counts the entries."""
        scores = self.upper.scores
        return int(_ENTRIES_OF_PAIRS * len(scores) / scores.vectors.size)

    def _differences(self, firsts: Ints, seconds: Ints) -> Probes:
        own, others = self.upper.scores[firsts], self.lower.scores[seconds]
        outside = own.outside + others.outside
        return replace(own, vectors=own.vectors - others.vectors, outside=outside)

    def _won_as_pairs(self) -> tuple[Ints, Ints]:
        """Of the pairs that the ends leave open, each row's nearest misses are tried."""
        (lows, highs), (own, others) = self._ends, self._clean
        affordable = int(_PRODUCTS_FOR_PAIRS / self.question.problem.n_distinct) + _PAIRS_AT_ONCE
        affordable = min(affordable, self._most_stored)
        order, width = np.argsort(highs, kind="stable"), 4 * affordable // len(lows) + 1
        places = np.searchsorted(highs[order], lows)[:, None] + np.arange(min(width, len(highs)))
        firsts, steps = np.nonzero(places < len(highs))
        seconds = order[places[firsts, steps]]
        chances = own[firsts] - others[seconds]
        chances /= (own - lows)[firsts] + (highs - others)[seconds] + 1e-300
        chances *= self.upper.kinds[firsts] != self.lower.kinds[seconds]
        tried = np.argsort(-chances, kind="stable")[: min(affordable, np.sum(chances > 0))]
        firsts, seconds, won = firsts[tried], seconds[tried], np.zeros(len(tried), bool)
        for block in row_blocks(len(tried), _PAIRS_AT_ONCE):
            moves = self.upper.moves[firsts[block]] + self.lower.moves[seconds[block]]
            won[block] = self.limits.least(self._differences(firsts[block], seconds[block])) > moves
            if won[block].mean() < _HOPELESS:
                break
        return firsts[won], seconds[won]

    def _won_jointly(self, settled: Bools, wanted: float) -> float:
        """One model cannot lose every pair that some model does.

        Every pair keeps its place, by which a certificate's joint count knows it.
        """
        upper, lower = self.upper, self.lower
        weights = np.outer(upper.weights, lower.weights)
        still = np.add.outer(upper.moves, lower.moves) == 0
        at_stake = weights * (still & ~settled & np.not_equal.outer(upper.kinds, lower.kinds))
        most = float(weights[settled].sum() + at_stake.sum())
        pairs = self._differences(*np.divmod(np.arange(weights.size), len(lower.weights)))
        return most - self.limits.most_lost(pairs, at_stake.ravel(), max(most - wanted, 0.0))

    def _won_by_references(self) -> Floats:
        """By each positive row. The references lie on the rows' regression on their scores."""
        upper, lower, clean = self.upper, self.lower, np.concatenate(self._clean)
        won, centred = np.zeros(len(upper.weights)), clean - clean.mean()
        # A difference from a mean of sparse rows would be dense.
        if not (isinstance(upper.scores.vectors, np.ndarray) and centred.any()):
            return won
        rows = np.vstack([upper.scores.vectors, lower.scores.vectors])
        middle, slope = rows.mean(axis=0), centred @ rows / (centred @ centred)
        for level in np.quantile(centred, (np.arange(_REFERENCES) + 0.5) / _REFERENCES):
            reference = middle + level * slope
            apart = (
                replace(side.scores, vectors=side.scores.vectors - reference)
                for side in (upper, lower)
            )
            won = np.maximum(won, _weight_below(*self._ends_of(*apart), lower.weights))
        return won
