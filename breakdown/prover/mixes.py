"""The search behind the argument `mixes`: a descent on the slopes, for one rival."""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
from scipy.special import expit, softmax

from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.proof.criteria.metrics import Metric, NoWorseThan
from breakdown.proof.hints import as_stored, packed
from breakdown.proof.limits import Probes
from breakdown.proof.question import Question
from breakdown.proof.regret.count import RegretLimits, quietly
from breakdown.proof.regret.mixes import MOST_ENTRIES, Mixes, MixLimits, entries_of
from breakdown.proof.regret.sites import Sites, over_each_class
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.training_rows import keys_of
from breakdown.proof.worst_rows import largest
from breakdown.prover.regret import counted_metrics, known_bound, on_training_rows, training_rival
from breakdown.prover.searches import Attempt, Found, Search, Task

_IN_REACH = 0.7
"""Mixes seldom prove more than this share of the clean figure."""
_BOLDER = 1.25
"""Than the rival that suits the training rows, since a mix's worth grows with its margins."""
_FEWEST_STEPS, _ROUGH_NODES = 200, 201
_INTERCEPT_ROOT = 0.35
"""As a share of the coefficients'. The checker balances what is left, at about this cost."""
_PACES = (0.25, 0.15, 0.05, 0.04, 0.05)
_MOMENTUM, _MEMORY = 0.9, 0.99
_CENTRING, _TILTING = 0.03, 0.05
_SHARPNESS, _NEGLIGIBLE, _REACH = 5.0, 1e-4, 0.9


class Mixing(Search[Question]):
    name = "mixes"

    def needed(self, task: Task[Question], others: Collection[str]) -> bool:
        metrics = counted_metrics(task)
        return bool(metrics) and not on_training_rows(task.question, metrics[0])

    def attempts(self, task: Task[Question], budget: Budget) -> Iterator[Attempt]:
        """The mixes are for the first metric. The others take them as they are."""
        question, metric = task.question, counted_metrics(task)[0]
        criterion, count = question.criterion, len(metric.weights)
        if (
            task.repeated
            and isinstance(criterion, NoWorseThan)
            and not _in_reach(metric, criterion.limit)
        ):
            return
        if _steps(question, count, budget) and entries_of(question, count) <= MOST_ENTRIES:
            yield partial(_attempt, task, metric, budget)


def _in_reach(metric: Metric, figure: float) -> bool:
    return metric.sign > 0 and figure < _IN_REACH * metric.clean


def _steps(question: Question, probes: int, budget: Budget) -> int:
    """0 if the effort affords too few."""
    problem, others = question.problem, question.problem.n_classes - 1
    width = problem.dimension * problem.n_classes
    work = problem.n_distinct * (probes * others**2 * (1 + width / 200) + 30) + width**3 / 100
    steps = min(int(budget.pick(2e7, 1e8, 1e9) / work), budget.pick(250, 800, 3000))
    return steps if steps >= _FEWEST_STEPS else 0


@quietly
def _attempt(task: Task[Question], metric: Metric, budget: Budget, m: int) -> Found | None:
    question, probes = task.question, metric.probes(task.question)
    best, proved = None, known_bound(task, metric, m)
    try:
        if not _in_reach(metric, proved) or (rival := training_rival(question, m, budget)) is None:
            return None
        limits = RegretLimits(question, m, [as_stored(_BOLDER * rival)])
        sites = Sites(limits, _ROUGH_NODES)
        # Each effort begins with the descents of the lower ones, so it never proves less.
        for stage in budget.up_to_effort():
            if (steps := _steps(question, len(probes), stage)) and not budget.expired():
                mixes = _Descent(sites, probes, metric.weights).run(steps)
                found = MixLimits(limits, mixes)
                if metric.reaches(figure := metric.bound(question, probes, found), proved):
                    hints = mixes.to_json() | {"rival": packed(limits.rivals[0])}
                    best, proved = Found(found, hints.copy), figure
    except (InvalidProof, np.linalg.LinAlgError):
        pass
    return best


class _Descent:
    """Adam, on the logarithms of the hints. Its bound is the checker's, with soft maxima."""

    def __init__(self, sites: Sites, probes: Probes, weights: Floats) -> None:
        question, (n, others, *shape) = sites.question, sites.vectors.shape
        roots = np.append(
            _INTERCEPT_ROOT * np.sqrt(2 * question.problem.n_rows * question.problem.ridge),
            sites.roots,
        )
        mixed = over_each_class(question, probes)
        weights = weights * sites.agree(mixed)
        self.sites, self.weights, self.others = sites, weights / (weights.mean() + 1e-100), others
        self.vectors = (sites.vectors / roots).reshape(n * others, -1)
        self.probes = (mixed / roots).reshape(-1, np.prod(shape))
        self.offsets, self.keys = np.repeat(probes.offsets, others), as_stored(keys_of(probes))
        self.half = (
            sites.rival * np.nan_to_num(roots, posinf=0) / 2 * (np.arange(shape[1]) > 0)
        ).ravel()
        self.intercepts = slice(0, None, shape[1])
        self.tilts = np.zeros_like(self.probes[:, self.intercepts])
        by_rows = self.vectors.reshape(n, others, -1)
        self.spreads = np.linalg.norm(by_rows - sites.pooled(by_rows), axis=2)

        loss = question.problem.loss
        self.unit = float(-loss.slope(np.zeros(1))[0] * 2 * sites.weights.mean())
        usable = np.repeat(sites.steepest > 0, others)
        own, asked = (
            each / np.linalg.norm(each, axis=1)[:, None] for each in (self.vectors, self.probes)
        )
        added = 0.25 * self.unit * softmax(_SHARPNESS * asked @ own.T, axis=0) * usable
        resting = (
            -0.1 * loss.slope(self.vectors @ (2 * self.half)) * np.repeat(sites.weights, others)
        )
        resting = np.maximum(resting, 1e-3 * self.unit) * usable
        reach = ((added @ self.vectors) * asked).sum(axis=1) / np.linalg.norm(self.probes, axis=1)
        multiples = np.maximum(reach, 0.01 * self.unit)
        self.values = [added, resting, multiples, np.array(self.unit), np.array(1.0)]
        """The last two are a lost probe's price, and the odds of the ridge's two shares."""

    def run(self, steps: int) -> Mixes:
        means, squares = ([0 * each for each in self.values] for _ in range(2))
        for step in range(1, steps + 1):
            left = 1 - step / steps
            pace = min(1, 2 * left + 0.02) * (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
            slopes = self._slopes(0.05 * (left + 0.1))
            for value, slope, mean, square, rate in zip(
                self.values, slopes, means, squares, _PACES, strict=True
            ):
                slope = slope * value
                mean += (1 - _MOMENTUM) * (slope - mean)
                square += (1 - _MEMORY) * (slope * slope - square)
                value *= np.exp(-pace * rate * mean / (np.sqrt(square) + 1e-12 * self.unit))
            self._keep_within_reach()
        return self._mixes()

    def _loads(self) -> tuple[Floats, Floats, Floats]:
        """Each mix's slope on each row, and each row's slope at rest and the most that is added."""
        (added, resting), others = self.values[:2], self.others
        by_rows = added.reshape(-1, others, len(self.sites.steepest), others).sum(axis=3)
        at_rest, loads = resting.reshape(-1, others).sum(axis=1), by_rows.max(axis=1).sum(axis=0)
        return by_rows, at_rest, loads + self.sites.passed_on(at_rest + loads)

    def _keep_within_reach(self) -> None:
        total = np.add(*self._loads()[1:])
        shares = np.repeat(
            np.minimum(1, _REACH * self.sites.steepest / (total + 1e-100)), self.others
        )
        for slopes in self.values[:2]:
            slopes *= shares

    def _slopes(self, softness: float) -> list[Floats]:
        """Of the lost weight times a probe's price."""
        added, resting, multiples, price, odds = self.values
        sites, others, vectors, share = self.sites, self.others, self.vectors, odds / (1 + odds)
        n, copies = len(sites.steepest), sites.question.problem.row_copies
        by_rows, at_rest, loads = self._loads()
        heaviest, by_sites = by_rows.max(axis=1, keepdims=True), resting.reshape(n, others)
        loads += 1e-3 * self.unit
        (heights, first), (loaded, last) = sites.lines(at_rest), sites.lines(at_rest + loads)
        kinks, pull = (loaded - heights) / loads, resting @ vectors
        centre = self.half + pull / 2
        margins = (vectors @ centre).reshape(n, others)
        funds = sites.penalty - heights.sum() + pull @ (self.half + pull / 4)
        funds += (sites.m - sites.removed) * sites.regrets.point

        room = kinks[:, None] - margins
        pooled = sites.pooled(room)
        beyond, farthest = np.maximum(room - pooled, 0).max(axis=1), self.spreads.max(axis=1)
        forces = ((by_sites * self.spreads).sum(axis=1) + loads * farthest) / copies
        stiffness = sites.m / (4 * (1 - share))
        gains = (heights - (by_sites * (margins + pooled)).sum(axis=1) + loads * beyond) / copies
        gains += sites.regrets.rows.bad + sites.regrets.point + stiffness * forces**2
        bad = self._worst(gains, softness * float(price))
        funds += bad @ gains
        bad /= copies

        missed = multiples[:, None] * self.probes - added @ vectors
        lengths = np.linalg.norm(missed, axis=1) + 1e-9 * self.unit
        units = missed / lengths[:, None]
        spectrum, axes = np.linalg.eigh(units.T @ missed)
        shares = softmax(spectrum / (softness * spectrum[-1] + 1e-100))
        costs = (by_rows @ kinks).ravel() + missed @ centre + multiples * self.offsets
        costs = (costs - lengths * spectrum[-1] / (4 * share)).reshape(-1, others)
        least = costs.min(axis=1)
        is_lost = expit((price * self.weights - least) / (softness * price))
        # A probe that costs nothing is lost in any case, and only keeps a little of its claim.
        claims = is_lost * np.where(least < 0, 0.1, 1)
        claims = (claims[:, None] * softmax(-costs / (softness * price), axis=1)).ravel()
        lost = funds + is_lost @ (price * self.weights - np.maximum(least, 0))

        along = units @ (axes * shares) @ axes.T
        along = 2 * along - units * (along * units).sum(axis=1, keepdims=True)
        by_missed = (claims[:, None] * units * spectrum[-1] + claims @ lengths * along) / (
            4 * share
        )
        by_missed -= np.outer(claims, centre)
        # The intercepts are free, so multipliers drive what is missed of them to 0.
        self.half[self.intercepts] += _CENTRING * pull[self.intercepts]
        self.tilts += _TILTING * missed[:, self.intercepts]
        by_missed[:, self.intercepts] += self.tilts
        by_kinks = -(claims @ by_rows.reshape(-1, n)) / loads
        by_forces = 2 * bad * stiffness * forces
        by_loads = by_kinks * (last - kinks) + bad * beyond + by_forces * farthest
        by_added = by_loads * (by_rows == heaviest) - claims.reshape(-1, others, 1) * kinks
        by_added = np.repeat(by_added.reshape(-1, n), others, axis=1) - by_missed @ vectors.T
        by_resting = margins + (by_kinks * (last - first) - first)[:, None]
        by_resting += bad[:, None] * (first[:, None] - margins - pooled)
        by_resting += by_forces[:, None] * self.spreads
        by_share = (bad * copies) @ forces**2 * stiffness / (1 - share)
        by_share -= claims @ lengths * spectrum[-1] / (4 * share**2)
        return [
            by_added,
            by_resting.ravel() - vectors @ (claims @ missed) / 2,
            (by_missed * self.probes).sum(axis=1) - claims * self.offsets,
            is_lost @ self.weights - lost / price,
            by_share,
        ]

    def _worst(self, gains: Floats, softness: float) -> Floats:
        """About how many copies of each row are among the bad ones."""
        counts, m = self.sites.question.suspects.counts, self.sites.removed
        places, _ = largest(gains, m + 1, counts)
        taken = counts * expit((gains - gains[places[-2:]].mean()) / (3 * softness))
        return taken * m / (taken.sum() + 1e-100)

    def _mixes(self) -> Mixes:
        added, resting, multiples = (
            as_stored(np.where(each > _NEGLIGIBLE * self.unit, each, 0)) for each in self.values[:3]
        )
        others, keys = self.others, self.keys
        resting = resting.reshape(-1, others)
        return Mixes(
            resting, keys, multiples.reshape(-1, others), added.reshape(-1, others, *resting.shape)
        )
