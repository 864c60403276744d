"""How much weight of the training rows can be lost: each such row adds to a sum that is 0."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from breakdown.arrays import Bools, Floats
from breakdown.proof.hints import in_range, unpacked
from breakdown.proof.limits import Limits, Probes
from breakdown.proof.question import Question
from breakdown.proof.regret.stopping import Stopping
from breakdown.proof.regret.terms import RowRegrets, terms_of
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.steps.drift import changed_parts
from breakdown.proof.steps.probes import MOVE_PROBES, ProbeMoves
from breakdown.proof.training_rows import TrainingLeads
from breakdown.proof.worst_rows import in_whole_rows

_MOST_RIVALS = 64
_LOG_RATES = (-12.0, 12.0)

quietly = np.errstate(all="ignore")
"""A rival so far off that it overflows gives no bound, which is all that need be said."""


@dataclass(frozen=True)
class Stakes:
    """Some weighted probes, as the training rows see them."""

    weights: Floats
    """Of one copy of each row, with a mean of 1. A row that no probe asks about has none."""
    unit: float
    """The probes' weight for which 1 stands."""
    edges: Floats
    """The row's probe is lost only while its lead is at most this, plus its distance times ‖β‖."""
    distances: Floats
    others: float
    """The weight of the probes that are no training row's."""


@dataclass(frozen=True)
class Regrets:
    """Of one rival."""

    rows: RowRegrets
    point: float
    penalty: float


def checked_regret(question: Question, m: int, rivals: Sequence[str]) -> "RegretLimits":
    if len(rivals) > _MOST_RIVALS:
        raise InvalidProof("The work is out of range.")
    width = question.problem.dimension + 1
    shape = question.problem.n_classes if question.several_classes else 1, width
    thetas = [in_range(unpacked(each), 1e30).reshape(shape) for each in rivals]
    if not question.problem.has_intercept and any(each[:, 0].any() for each in thetas):
        raise InvalidProof("A rival has an intercept, and the model has none.")
    return RegretLimits(question, m, thetas)


class RegretLimits(Limits):
    counts_only = True

    def __init__(self, question: Question, m: int, rivals: list[Floats]) -> None:
        if m > question.most_safe_rows:
            raise InvalidProof("So many bad rows could remove a class.")
        self.question, self.m, self.rivals = question, m, rivals
        self.terms = terms_of(question, m)
        self.stopping = Stopping(self.terms, m)

    @cached_property
    def _moves(self) -> ProbeMoves | None:
        has_moves = changed_parts(self.question) & MOVE_PROBES
        return ProbeMoves(self.question, self.m, Limits()) if has_moves else None

    def stay_put(self, probes: Probes) -> Bools:
        """Which of them no step can move."""
        moves = np.zeros(len(probes)) if self._moves is None else self._moves.of(probes.linear)
        return moves == 0

    @quietly
    def most_lost(self, probes: Probes, weights: Floats, wanted: float = 0.0) -> float:
        if (stakes := self.stakes(probes, weights)) is None:
            return float(weights.sum())
        lost = min((self.lost(stakes, rival)[0] for rival in self.rivals), default=math.inf)
        lost = in_whole_rows(lost, stakes.weights)
        return min(stakes.others + stakes.unit * lost, float(weights.sum()))

    def stakes(self, probes: Probes, weights: Floats) -> Stakes | None:
        """None if no probe with any weight is a training row's."""
        problem = self.question.problem
        leads = TrainingLeads.of(self.question)
        places, rows, distances = leads.among(probes)
        counted = (weights[places] > 0) & ~np.isin(rows, self.terms.moved.rows)
        counted &= self.stay_put(probes[places])
        places, rows = places[counted], rows[counted]
        if not len(places):
            return None
        unit = float(weights[places].sum()) / problem.n_rows
        # Twins are lost together, so all their copies share the weight of the probes among them.
        twins, count = leads.twins.copy(), problem.n_distinct + 1
        twins[self.terms.moved.rows] = count - 1
        totals = np.bincount(twins[rows], weights[places] / unit, count)[twins]
        ends = np.full((count, 2), -np.inf)
        own = np.column_stack([-probes.sure_offsets[places], distances[counted]])
        np.maximum.at(ends, twins[rows], own)
        edges, farthest = np.where(totals > 0, ends[twins].T, 0.0)
        each = totals / np.bincount(twins, problem.row_copies, count)[twins]
        return Stakes(each, unit, edges, farthest, float(np.delete(weights, places).sum()))

    def regrets(self, rival: Floats, edges: Floats) -> Regrets:
        terms, scores = self.terms, self.terms.scores(rival)
        spent, pulls, of_levels = self.stopping.allowance(scores)
        rows = terms.of_rows(scores, terms.score_moves(rival), edges, spent)
        point = 0.0
        if terms.effect.adds_point:
            point = terms.of_point(terms.highest(rival, terms.farthest(rival)))
        penalty = self.stopping.of_penalty(terms.recentred(rival), pulls)
        return Regrets(rows, point, float(penalty.sum()) + of_levels)

    def lost(self, stakes: Stakes, rival: Floats) -> tuple[float, float]:
        """The most of the stakes' weights that can be lost, and the rate that shows it."""
        regrets = self.regrets(rival, stakes.edges)
        if stakes.distances.any():
            moves = np.where(
                stakes.distances > 0, stakes.distances * self._longest(rival, regrets), 0
            )
            regrets = self.regrets(rival, stakes.edges + np.minimum(moves, 1e100))
        parts = (*regrets.rows, regrets.point, regrets.penalty)
        if not all(np.all(np.abs(each) < 1e100) for each in parts):
            return math.inf, 1.0
        # The bound is convex in the rate, and holds at any.
        best = minimize_scalar(
            lambda log_rate: self._at_rate(stakes.weights, regrets, math.exp(log_rate)),
            bounds=_LOG_RATES,
            options={"xatol": 1e-3},
        )
        return float(best.fun), math.exp(best.x)

    def _at_rate(self, weights: Floats, regrets: Regrets, rate: float) -> float:
        """The most that the lost weight can be, less the rate times the sum that is 0."""
        clean, bad = regrets.rows.at_rate(weights, rate)
        copies, effect = self.question.problem.row_copies, self.terms.effect
        total = float(copies @ clean) + rate * regrets.penalty
        if effect.keeps:
            total += self.m * rate * regrets.point
        else:
            gains = bad + rate * regrets.point - clean
            total += float(self.question.suspects.worst_sum(gains, self.m))
        return total + ROUNDING * (total + float(copies @ (weights + rate * regrets.rows.kept)))

    def _longest(self, rival: Floats, regrets: Regrets) -> float:
        """At least the length of β, or of the difference of two classes'."""
        problem = self.question.problem
        ridge = problem.n_rows * problem.ridge * self.terms.scales.low[1:].min(initial=1) ** 2
        funds = np.float64(self._at_rate(np.zeros(problem.n_distinct), regrets, 1.0))
        length = np.linalg.norm(rival[:, 1:]) + 2 * np.sqrt(funds / (2 * ridge))
        return float(length) * (2 if self.question.several_classes else 1)
