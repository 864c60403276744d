"""The function whose floor over Δ⁻ proves a number of rows safe. docs/proofs.md derives both kinds.

    G(θ) = Σ weightᵢ·hᵢ(uᵢ) + ridge·‖β‖² + lasso·‖β‖₁ + linear·β + constant

Each hᵢ is at least a blend of two neighbouring members of a small family of functions.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Floats
from breakdown.losses import Loss
from breakdown.question import Question
from breakdown.spec import row_weights

ROUNDING = 1e-9
"""Taken off every floor, relative to the size of its terms."""


class InvalidProof(Exception):
    """The certificate does not describe a proof."""


@dataclass(frozen=True)
class Claim:
    question: Question
    ridge: float
    lasso: float
    linear: Floats
    constant: float
    least: Callable[[Floats, Floats], Floats]
    """For intervals of margins, a lower bound on each member of the family: members × intervals."""
    members: Floats
    """Each row's place in the family: 2.25 is ¾ of member 2 and ¼ of member 3."""
    offset: float
    costs: Floats
    """m rows are safe if n·(floor − offset) exceeds the m-th of these."""
    knots: Floats
    """For a convex loss, the rival's margin that each member stands for."""

    def aimed_at(self, rival: Floats) -> "Claim":
        """hᵢ is concave in the rival's margin, so a blend of two knots' members lies below."""
        problem, (negative, positive) = self.question.problem, self.question.class_weights
        aims, knots = problem.margins(rival), self.knots
        if not (np.all(np.diff(knots) > 0) and knots[0] <= aims.min() and aims.max() <= knots[-1]):
            raise InvalidProof("The knots do not span the rival's margins.")
        second_block = len(knots) * ((problem.signs > 0) & (positive != negative))
        members = np.interp(aims, knots, np.arange(len(knots))) + second_block
        # Between knots that are very far apart, rounding a place would stand for another rival.
        below, share = np.divmod(members - second_block, 1)
        ends = [knots.take(below.astype(int) + step, mode="clip") for step in (0, 1)]
        blended = (1 - share) * ends[0] + share * ends[1]
        if not np.all(np.abs(blended - aims) <= ROUNDING / 10 * (1 + np.abs(aims))):
            raise InvalidProof("The knots are too far apart.")
        return replace(
            self,
            members=members,
            linear=-self.ridge * rival[1:],
            constant=-self.lasso * float(np.abs(rival[1:]).sum()),
        )

    def rows_lower(self, floor: float) -> int:
        """Replacing the whole smaller class leaves the constant classifier, whatever G says."""
        credit = self.question.problem.n_rows * (floor - self.offset * (1 + ROUNDING))
        safe = int(np.searchsorted(self.costs, credit * (1 - ROUNDING))) if credit > 0 else 0
        return min(1 + safe, self.question.minority)


def gap_claim(question: Question, rival: Floats) -> Claim:
    """For a bounded loss, G is the objective: no few rows can bring Δ⁻ down to the rival θ⁺."""
    problem, loss = question.problem, question.problem.loss
    n, heaviest = problem.n_rows, max(question.class_weights)
    if question.contamination == "label_flip":
        margins = problem.margins(rival)
        kept = row_weights(problem.signs, question.class_weights) * loss.value(margins)
        flipped = row_weights(-problem.signs, question.class_weights) * loss.value(-margins)
        added = np.sort(np.maximum(flipped - kept, 0))[::-1]
    else:
        low, high = question.score_range(rival)
        negative, positive = question.class_weights
        added = np.full(n, max(positive * loss.at(low), negative * loss.at(-high)))
    costs = np.cumsum(added + heaviest * loss.cap)

    def least(low: Floats, high: Floats) -> Floats:
        return loss.least(low, high)[None]

    return Claim(
        question,
        ridge=problem.ridge,
        lasso=problem.lasso,
        linear=np.zeros(problem.dimension),
        constant=0.0,
        least=least,
        members=np.zeros(n),
        offset=problem.objective(rival),
        costs=costs,
        knots=np.empty(0),
    )


def descent_claim(
    question: Question, rival: Floats, price: float, knots: Floats, scores: tuple[float, float]
) -> Claim:
    """For a convex loss, G bounds ∇L(θ)·(θ − θ⁺) on contaminated rows, each bought at `price`.

    While that is positive, the objective falls from θ toward the rival θ⁺: θ is no minimiser.
    `scores` holds the rival's score at every permitted point.
    """
    problem, loss = question.problem, question.problem.loss
    negative, positive = question.class_weights
    weight_pairs = [(negative, positive)]
    if positive != negative:
        weight_pairs.append((positive, negative))

    def least(low: Floats, high: Floats) -> Floats:
        kept, flipped = least_pull(loss, low, high, knots), np.zeros(1)
        if question.contamination == "label_flip":
            flipped = least_pull(loss, -high, -low, -knots)
        blocks = [np.minimum(kept, (other * flipped + price) / own) for own, other in weight_pairs]
        return np.minimum(np.vstack(blocks), 1e6)

    return Claim(
        question,
        ridge=2 * problem.ridge,
        lasso=problem.lasso,
        linear=np.empty(0),
        constant=0.0,
        least=least,
        members=np.empty(0),
        offset=0.0,
        costs=np.cumsum(np.full(problem.n_rows, price + _added_pull(question, *scores))),
        knots=knots,
    ).aimed_at(rival)


def least_pull(loss: Loss, low: Floats, high: Floats, aims: Floats) -> Floats:
    """A lower bound on ℓ′(u)·(u − aim) for u in each interval: aims × intervals.

    By convexity, it is at least ℓ′(u)·(v − aim) + ℓ(u) − ℓ(v) for any v, and ℓ′ is monotone.
    """
    near = np.where(np.isfinite(high), high, low)
    slopes = loss.slope(np.nextafter(low, -np.inf)), loss.slope(high)
    levers = near - aims[:, None]
    with np.errstate(invalid="ignore"):
        pulls = np.minimum(slopes[0] * levers, slopes[1] * levers)
    pulls = np.where(np.isnan(pulls), -np.inf, pulls) + (loss.least(low, high) - loss.value(near))
    return np.maximum(pulls, loss.least(low, high) - loss.value(aims)[:, None])


def _added_pull(question: Question, low: float, high: float) -> float:
    """The most that a new row can take from the derivative. A flipped row's part is in hᵢ."""
    if question.contamination == "label_flip":
        return 0.0
    reach = max(-low, high)
    # Beyond this the exponential's value would be clipped.
    if not reach < 200:
        return math.inf
    _, cells = margin_grid(reach + 50, 1e-3)
    pulls = least_pull(question.problem.loss, *cells, np.array([-low, -high, low, high]))
    return float(np.max(-pulls.min(axis=1) * np.repeat(question.class_weights, 2), initial=0))


def margin_grid(reach: float, spacing: float) -> tuple[Floats, tuple[Floats, Floats]]:
    """Points from −reach to reach, and the intervals that they cut the whole line into."""
    end = math.asinh(reach)
    points = np.sinh(np.linspace(-end, end, 2 * math.ceil(end / spacing) + 1))
    return points, (np.append(-np.inf, points), np.append(points, np.inf))
