"""The metrics of the rows that are given one class: precision, F1 and the selection gap.

A row is *selected* if it gets that class.
"""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from breakdown.arrays import Bools, Floats, Ints
from breakdown.proof.classes.question import over_each_rival
from breakdown.proof.criteria.metrics import Metric, ramps
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question, Trained

_ROUNDS, _STRETCHES = 3, 8192
_PAIRS_COUNTED_JOINTLY, _PAIRS_ATTACKED = 12, 3
_NO_WEIGHT = 1e-12
"""What is left of a sum of weights from which they were all taken."""


class OfSelected(Metric):
    @cached_property
    def chosen(self) -> Ints:
        """The class, once for each row."""
        return np.full(len(self.weights), 1 if self.rows.named_as is None else self.rows.named_as)

    @abstractmethod
    def at_worst(self, surely: Any, possibly: Any) -> Floats:
        """For each model, from models × rows that are selected. Exchanged, they give the best."""

    @abstractmethod
    def slopes(self, selected: Floats) -> Floats:
        """How much better it gets as each row becomes selected."""

    @abstractmethod
    def _jointly(self, leads: Probes, limits: Limits, wanted: float | None) -> float:
        """A bound for two classes. One model cannot change every row that some model does."""

    def _at(self, selected: Any) -> float:
        return float(self.at_worst(selected[None], selected[None])[0])

    def of(self, output: Ints) -> float:
        return self._at(output == self.chosen)

    def probes(self, question: Question) -> Probes:
        return question.leads_at(self.rows.inputs, self.chosen)

    def value(self, question: Question, probes: Probes, model: Trained) -> float:
        if not (doubts := model.doubt.of(probes)).any():
            return self.of(question.predicted(probes, self.chosen, model))
        leads = probes.at(model.theta)[None]
        return float(self.at_worst(leads >= -doubts, leads > doubts)[0])

    def bound(
        self, question: Question, probes: Probes, limits: Limits, wanted: float | None = None
    ) -> float:
        count = self.rows.n_classes
        leads = over_each_rival(probes, self.chosen, count) if count > 2 else [probes]

        def figure(lows: Floats) -> Floats:
            ahead, behind = np.split(lows > 0, 2, axis=1)
            return self.sign * self.at_worst(ahead.all(axis=1), ~behind.any(axis=1))

        by_rows = limits.least_of([*leads, *(-each for each in leads)], figure)
        if count > 2 or self.reaches(self.sign * by_rows, wanted):
            return self.sign * by_rows
        return self.sign * max(by_rows, self.sign * self._jointly(probes, limits, wanted))

    def smoothed(self, probes: Probes, theta: Floats, softness: float) -> tuple[float, Floats]:
        leads = probes.at(theta)
        heights, slopes = ramps(leads, softness)
        # The ramps' long tails alone would select much of a large class that the model rejects.
        selected = (1 + heights) / 8 + 0.75 * (leads > 0)
        return self.sign * self._at((1 + heights) / 2), self.slopes(selected) * slopes

    @property
    def stakes(self) -> tuple[Ints, Floats]:
        selected = 0.98 * (self.rows.clean_predictions == self.chosen) + 0.01
        return self.chosen, self.slopes(selected)


class Precision(OfSelected):
    """found / (found + a·false + b·missed), or 0 if none of the class's rows is found."""

    name = "precision"
    costs: ClassVar[tuple[float, float]] = 1.0, 0.0
    """a and b."""

    @property
    def is_defined(self) -> bool:
        return self.rows.named is not None and bool(self.rows.named.any())

    @cached_property
    def _sides(self) -> tuple[Floats, Floats]:
        """The weights of the class's rows, and of the others."""
        assert self.rows.named is not None
        return self.weights * self.rows.named, self.weights * ~self.rows.named

    def _ratio(self, found: Floats, false: Floats) -> Floats:
        total = found + self.costs[0] * false + self.costs[1] * (self._sides[0].sum() - found)
        return np.divide(found, total, out=np.zeros(len(found)), where=found > 0)

    def at_worst(self, surely: Any, possibly: Any) -> Floats:
        return self._ratio(surely @ self._sides[0], possibly @ self._sides[1])

    def _losses(self, level: float) -> tuple[float, float]:
        """Of a missed row and a false one. It is at the level while they total 1 − level of all
        the class's weight."""
        return 1 - level * (1 - self.costs[1]), level * self.costs[0]

    def slopes(self, selected: Floats) -> Floats:
        of_missed, of_false = self._losses(self._at(selected))
        return (of_missed * self._sides[0] - of_false * self._sides[1]) / self._sides[0].sum()

    def other_slopes(self, probes: Probes, theta: Floats, softness: float) -> Iterator[Floats]:
        slopes = ramps(probes.at(theta), softness)[1]
        return iter([self._sides[0] * slopes, -self._sides[1] * slopes])

    def _jointly(self, leads: Probes, limits: Limits, wanted: float | None) -> float:
        """Each joint count is a line that the weights of the missed and the false rows lie under.

        The next one is drawn where the worst point so far would be cut off.
        """
        (own, others), unit = self._sides, float(self.weights[0])
        probes, whole = leads.signed(np.where(own > 0, 1.0, -1.0)), float(own.sum())
        exposed, is_counted = ~(limits.least(probes) > 0), bool(np.all(self.weights == unit))
        # The missed weight lies in one of these stretches.
        starts = ends = unit * np.arange(np.count_nonzero(own * exposed) + 1)
        if not is_counted:
            edges = np.linspace(0, own @ exposed, _STRETCHES + 1)
            starts, ends = edges[:-1], edges[1:]
        found = np.where(whole - ends > _NO_WEIGHT, whole - ends, 0.0)
        false = np.full(len(found), others @ exposed)
        floor = float(self._ratio(found, false).min())
        level = (floor + self.clean) / 2 if wanted is None else wanted
        for _ in range(_ROUNDS):
            if floor >= self.clean - _NO_WEIGHT or level <= 0 or self.reaches(floor, wanted):
                break
            of_missed, of_false = self._losses(level)
            enough = 0.0 if wanted is None else (1 - level) * whole
            lost = limits.most_lost(probes, of_missed * own + of_false * others, enough)
            room = (lost + _NO_WEIGHT - of_missed * starts) / of_false
            false = np.minimum(false, unit * np.floor(room / unit) if is_counted else room)
            floor = float(self._ratio(found[false >= 0], false[false >= 0]).min())
            level = floor or level / 2
        return floor


class F1(Precision):
    name = "f1"
    costs = 0.5, 0.5


class SelectionGap(OfSelected):
    """Of two classes it is the same for either, so none needs to be named."""

    name = "selection_gap"
    sign = -1

    @property
    def worst_possible(self) -> float:
        return 1.0

    @property
    def is_defined(self) -> bool:
        rows = self.rows
        has_class = rows.named_as is not None or rows.n_classes == 2
        return has_class and rows.groups is not None and bool(rows.groups.any())

    @cached_property
    def _groups(self) -> Ints:
        assert self.rows.groups is not None
        return self.rows.groups

    @cached_property
    def _shares(self) -> Floats:
        """Each row's, of its group's weight."""
        return self.weights / np.bincount(self._groups, self.weights)[self._groups]

    @cached_property
    def _members(self) -> Any:
        return sparse.csr_array((self._shares, (self._groups, np.arange(len(self._groups)))))

    def _rates(self, selected: Floats | Bools) -> Floats:
        """The groups take the place of the rows."""
        return (self._members @ selected.T.astype(float)).T

    def at_worst(self, surely: Any, possibly: Any) -> Floats:
        lows, highs = self._rates(surely), self._rates(possibly)
        first, second = np.argpartition(-highs, 1, axis=1)[:, :2].T
        models = np.arange(len(highs))
        # A group is never compared with itself.
        from_second = highs[models, second] - lows[models, first]
        lows[models, first] = np.inf
        return np.clip(np.maximum(highs[models, first] - lows.min(axis=1), from_second), 0, 1)

    def _between(self, top: int, bottom: int) -> Floats:
        return self._shares * (1.0 * (self._groups == bottom) - (self._groups == top))

    def slopes(self, selected: Floats) -> Floats:
        rates = self._rates(selected)
        return self._between(*_widest_pairs(rates, rates, 1)[0][1:])

    def other_slopes(self, probes: Probes, theta: Floats, softness: float) -> Iterator[Floats]:
        """Another pair of groups may have more rows near the boundary, or the same pair turn."""
        leads = probes.at(theta)
        lows, highs = self._rates(leads > softness), self._rates(leads > -softness)
        for _, top, bottom in _widest_pairs(lows, highs, _PAIRS_ATTACKED):
            yield self._between(top, bottom) * ramps(leads, softness)[1]

    def _jointly(self, leads: Probes, limits: Limits, wanted: float | None) -> float:
        """The pairs of groups that could lie farthest apart are counted, and the rest need not."""
        surely, possibly = limits.least(leads) > 0, ~(limits.least(-leads) > 0)
        lows, highs, widest = self._rates(surely), self._rates(possibly), 0.0
        pairs = _widest_pairs(lows, highs, _PAIRS_COUNTED_JOINTLY + 1)
        for place, (ceiling, top, bottom) in enumerate(pairs):
            is_moot = self.reaches(ceiling, wanted) or ceiling <= widest
            if is_moot or place == _PAIRS_COUNTED_JOINTLY:
                return max(widest, ceiling)
            shares, sure = self._between(top, bottom), float(lows[top] - highs[bottom])
            rows = np.flatnonzero(shares)
            lost = limits.most_lost(
                leads[rows].signed(np.sign(shares[rows])),
                (np.abs(shares) * (possibly & ~surely))[rows],
                0.0 if wanted is None else max(wanted - sure, 0.0),
            )
            widest = max(widest, min(sure + lost, ceiling))
            if wanted is not None and not self.reaches(widest, wanted):
                return pairs[0][0]
        return widest


def _widest_pairs(lows: Floats, highs: Floats, count: int) -> list[tuple[float, int, int]]:
    """The most that one group's rate can be above another's, and those two. The widest first."""
    tops, bottoms = (np.argsort(e, kind="stable")[: count + 1].tolist() for e in (-highs, lows))
    pairs = [(float(highs[j] - lows[k]), j, k) for j in tops for k in bottoms if j != k]
    return sorted(pairs, reverse=True)[:count]
