"""A drift in the coordinates of two classes' θ, as the boxes and the cells allow for it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.criteria.linear import HalfSpace
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.drift import (
    balanced_masses,
    changed_parts,
    drift_of,
    penalty_scales,
    per_row_factor,
    step_obstacle,
)
from breakdown.proof.steps.fills import lacking_rows
from breakdown.proof.steps.statistics import Range

ALLOWED = frozenset({Part.WEIGHTS, Part.SCALES, Part.CENTRES, Part.FILLS, Part.LEVELS})
Shares = tuple[float, float]
EVERY_SHARE = (0.0, 1.0)
_LEAST_SCALE = 1e-6


def allowance_obstacle(question: BinaryQuestion, by_slopes: bool) -> str | None:
    """Where one of those parts is out of reach. An argument `by_slopes` bounds a new point's."""
    problem, refused = question.problem, set()
    if Part.FILLS in changed_parts(question):
        assert question.steps is not None
        if any(lacking_rows(question, one).any() for one in question.steps.imputers):
            refused.add(Part.FILLS)
    if problem.loss.convex and not problem.has_intercept:
        # The rival would have to move with the centres, and its margins are fixed.
        refused.add(Part.CENTRES)
    if by_slopes and not problem.loss.lipschitz:
        refused.add(Part.LEVELS)
    return step_obstacle(question, ALLOWED - refused)


def _penalty_takes_row_count(question: BinaryQuestion) -> bool:
    """A factor on every row's weight is one on the penalty, where it costs a proof far less."""
    steps, space, problem = question.steps, question.space, question.problem
    counted = steps is not None and steps.penalty_per_row and effect_of(question).changes_row_count
    plain = space.lift is None and space.rotation is None
    return counted and plain and (problem.free_intercept or not problem.has_intercept)


def weights_follow_share(question: BinaryQuestion) -> bool:
    """Whether the positive class's share of the rows settles an allowance's class weights."""
    steps = question.steps
    if steps is None or not steps.balanced or steps.against_the_rest:
        return False
    counted = steps.penalty_per_row and effect_of(question).changes_row_count
    return not counted or _penalty_takes_row_count(question)


def clean_share(question: BinaryQuestion) -> float:
    masses = balanced_masses(question) * question.problem.row_copies
    return float(masses @ question.problem.labels / masses.sum())


@dataclass(frozen=True)
class Allowance:
    """For a question with no `allowance_obstacle`. With no steps, it changes nothing."""

    asked: BinaryQuestion
    parts: set[Part]
    weights: Range
    scales: Range
    centres: Floats
    fills: Floats
    """The farthest that each centre moves, and each missing cell of a new point."""
    units: Floats
    question: BinaryQuestion
    """Its θ is `units` times that of the question that was asked. The ranges are in its terms."""

    @classmethod
    def of(cls, question: BinaryQuestion, rows: int) -> "Allowance":
        parts, ones = changed_parts(question), np.ones(question.problem.dimension)
        weights, scales = Range(np.ones(2), np.ones(2)), Range(ones, ones)
        centres = fills = 0 * ones
        if parts:
            drift = drift_of(question, rows)
            weights, scales = drift.weights, penalty_scales(question, drift)
            centres = drift.centres.farthest if Part.CENTRES in parts else centres
            # A point that may lie anywhere gains nothing from a fill.
            if Part.FILLS in parts and question.contamination.places and question.radius < np.inf:
                fills = drift.fills.farthest
            if _penalty_takes_row_count(question):
                factor = per_row_factor(question, rows)
                weights = Range(weights.low / min(factor, 1), weights.high / max(factor, 1))
                ends = np.sort([1, factor ** (-1 if question.problem.lasso else -0.5)])
                scales = Range(*(ends * [1 - ROUNDING, 1 + ROUNDING])[:, None] * scales)
                parts |= {Part.SCALES}
                parts -= set() if question.steps and question.steps.balanced else {Part.WEIGHTS}
        if not np.all(np.concatenate([weights.high, scales.high, centres, fills]) < 1e30):
            raise InvalidProof("So many bad rows can move a step without bound.")
        return cls(question, parts, weights, scales, centres, fills, np.append(1, ones), question)

    def within(self, shares: Shares) -> "Allowance":
        """For only those tables in which the positive class's share is in this range."""
        if shares == EVERY_SHARE:
            return self
        if not weights_follow_share(self.asked):
            raise InvalidProof("Only balanced weights let a proof be divided by a class's share.")
        (least, most), clean = shares, clean_share(self.asked)
        with np.errstate(divide="ignore"):
            ends = np.array([1 - clean, clean]) / [[1 - least, most], [1 - most, least]]
        ends *= [[1 - ROUNDING], [1 + ROUNDING]]
        return replace(self, weights=Range(*np.clip(ends, *self.weights)))

    @property
    def least_scale(self) -> float:
        if not (least := float(self.scales.low.min())) > _LEAST_SCALE:
            raise InvalidProof("So many bad rows can take a coefficient's penalty away.")
        return least

    def rescaled(self) -> "Allowance":
        """With each column divided by its least scale, so that the least penalty is a plain one."""
        if self.least_scale == 1:
            return self
        asked, low = self.asked, self.scales.low
        units = np.append(1, low)
        question = replace(
            asked,
            problem=replace(asked.problem, features=asked.problem.features / low),
            fit=replace(asked.fit, theta=asked.fit.theta * units),
            criterion=HalfSpace(asked.edge.normal / units, -asked.edge.level),
        )
        scales = Range(low / low, self.scales.high / low)
        moves = self.centres / low, self.fills / low
        return Allowance(asked, self.parts, self.weights, scales, *moves, units, question)

    @cached_property
    def heaviest(self) -> Floats:
        """The most that each class can weigh."""
        return self.weights.high * self.question.class_weights

    def score_range(self, theta: Floats) -> tuple[float, float]:
        """Holds θ's score at every point that a bad row may take, whatever fills it."""
        low, high = self.asked.score_range(theta / self.units)
        move = float(np.abs(theta[1:]) @ self.fills)
        return low - move, high + move

    def centring(self, theta: Floats) -> float:
        """The most that β·centres can be in size."""
        return float(np.abs(theta[1:]) @ self.centres)

    def most_objective(self, theta: Floats) -> float:
        """On the clean rows. It takes b as the intercept that training penalises or holds at 0."""
        problem, beta = self.question.problem, theta[1:]
        if not self.parts:
            return problem.objective(theta)
        losses = problem.loss.value(problem.margins(theta))
        worst = problem.loss.value(problem.margins(theta) - self.centring(theta))
        more = problem.weights @ (self.weights.high[problem.labels] * worst - losses)
        more += problem.penalty(self.scales.high * beta) - problem.penalty(beta)
        return problem.objective(theta) + float(more)
