"""The function whose floor over Δ⁻ proves a number of rows safe, and parabolas below its terms.

    G(θ) = Σ weightᵢ·hᵢ(uᵢ) + q·‖β‖² + λ₁·‖β‖₁ + p·β + g₀

Each hᵢ is at least a blend of two neighbouring members of a small family of functions. A table
holds parabolas a + b·u − γ·u² below each member, the best for each mean and spread of a margin. Any
blend of them lies below it too, so which one a row takes affects only how good the bound is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.compiling import compiled
from breakdown.model.losses import Loss
from breakdown.model.spec import row_weights
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.allowance import Allowance
from breakdown.proof.worst_rows import Suspects, most_below

_HIGHEST_H = 1e6
_FARTHEST_SCORE, _BEYOND_THE_SCORES = 200, 50
MEAN_STEPS, MEAN_SCALE = 200, 6.0
SPREAD_STEPS, SPREAD_SCALE = 40, 3.0
_GROWTH = 1.5
_LARGEST_GAMMA = 8.0
_SMALLEST_SITE = 0.05


def loss_obstacle(loss: Loss) -> str | None:
    """Why no tree of boxes can take this loss, if so."""
    return loss.obstacle("exact_from", "lowest_at")


def _stated_loss(question: BinaryQuestion) -> Loss:
    if reason := loss_obstacle(question.problem.loss):
        raise InvalidProof(reason)
    return question.problem.loss


class Sites(NamedTuple):
    """More terms of G: each weight times member 0, which is never negative, at vector·θ."""

    vectors: Floats
    weights: Floats


@dataclass(frozen=True)
class Claim:
    allowance: Allowance
    """It is `rescaled`, so no scale is below 1."""
    q: float
    lasso: float
    p: Floats
    g0: float
    least_h: Callable[[Floats, Floats], Floats]
    """For intervals of margins, a lower bound on each member of the family: members × intervals."""
    members: Floats
    """Each row's place in the family: 2.25 is ¾ of member 2 and ¼ of member 3."""
    offset: float
    costs: Floats
    """Of bad rows, the dearest first. m are safe if n·(floor − offset) exceeds their sum."""
    counts: Ints
    """How many rows have each of those costs."""
    knots: Floats
    """For a convex loss, the rival's margin that each member stands for."""
    sites: Sites | None = None

    @property
    def question(self) -> BinaryQuestion:
        return self.allowance.question

    def aimed_at(self, rival: Floats) -> "Claim":
        """hᵢ is concave in the rival's margin, so a blend of two knots' members lies below."""
        problem, allowance = self.question.problem, self.allowance
        aims, knots = problem.margins(rival), self.knots
        if not (np.all(np.diff(knots) > 0) and knots[0] <= aims.min() and aims.max() <= knots[-1]):
            raise InvalidProof("The knots do not span the rival's margins.")
        # The family has a block for each class, if they differ, and then those for trusted rows.
        differ, trusted = _classes_differ(allowance), ~self.question.suspects.exposed
        starts = len(knots) * (((problem.signs > 0) & differ) + (1 + differ) * trusted)
        members = np.interp(aims, knots, np.arange(len(knots))) + starts
        # Between knots that are very far apart, rounding a place would stand for another rival.
        below, share = np.divmod(members - starts, 1)
        ends = [knots.take(below.astype(int) + step, mode="clip") for step in (0, 1)]
        blended = (1 - share) * ends[0] + share * ends[1]
        if not np.all(np.abs(blended - aims) <= ROUNDING / 10 * (1 + np.abs(aims))):
            raise InvalidProof("The knots are too far apart.")
        if rival[0] and not problem.has_intercept:
            raise InvalidProof("The rival has an intercept, and the model has none.")
        # The least that a penalty on b adds to the derivative, whatever b is.
        ridge, lasso = problem.intercept_weights
        intercept = abs(rival[0]) + allowance.centring(rival)
        on_intercept = ridge * intercept**2 / 2 + lasso * intercept
        # A larger scale multiplies βⱼ(βⱼ − βⱼ⁺), which is at least −βⱼ⁺²/4.
        scales = allowance.scales.high
        on_scales = self.q * float((scales**2 - 1) @ rival[1:] ** 2) / 4
        return replace(
            self,
            members=members,
            p=-self.q * rival[1:],
            g0=-self.lasso * float(np.abs(scales * rival[1:]).sum()) - on_intercept - on_scales,
        )

    def rows_lower(self, floor: float) -> int:
        credit = self.question.problem.n_rows * (floor - self.offset * (1 + ROUNDING))
        safe = most_below(self.costs, self.counts, credit * (1 - ROUNDING)) if credit > 0 else 0
        return 1 + min(safe, self.question.most_safe_rows)


def _classes_differ(allowance: Allowance) -> bool:
    """Whether each class needs members of its own."""
    negative, positive = allowance.question.class_weights
    return negative != positive or Part.WEIGHTS in allowance.parts


def gap_claim(allowance: Allowance, rival: Floats) -> Claim:
    """For a bounded loss, G is the objective: no few rows can bring Δ⁻ down to the rival θ⁺.

    Steps leave the objective at its least in G, and at its most at the rival, but for `sites`.
    """
    question = allowance.question
    problem, loss, n = question.problem, _stated_loss(question), question.problem.n_distinct
    effect, added, (negative, positive) = effect_of(question), np.zeros(n), allowance.heaviest
    if effect.flips:
        margins = problem.margins(rival)
        kept = row_weights(problem.signs, (negative, positive)) * loss.value(margins)
        flipped = row_weights(-problem.signs, (negative, positive)) * loss.value(-margins)
        added = np.maximum(flipped - kept * (not effect.keeps), 0)
    if effect.adds_point:
        (low, high), shift = allowance.score_range(rival), allowance.centring(rival)
        added += max(positive * loss.at(low - shift), negative * loss.at(-high - shift))
    factors, by_class = allowance.weights.low, Part.WEIGHTS in allowance.parts
    costs = added + max(factors * question.class_weights) * loss.cap * (not effect.keeps)
    costs, counts = _dearest_first(question.suspects, costs)
    sites = _shared_scales(allowance, rival[1:])

    def least_h(low: Floats, high: Floats) -> Floats:
        of_rows = loss.least(low, high) * factors[: 1 + by_class, None]
        if sites is None:
            return of_rows
        return np.vstack([np.minimum(np.clip(0, low, high) ** 2, 1), of_rows])

    return Claim(
        allowance,
        q=problem.ridge,
        lasso=problem.lasso,
        p=np.zeros(problem.dimension),
        g0=0.0,
        least_h=least_h,
        members=1.0 * by_class * problem.labels + (sites is not None),
        offset=allowance.most_objective(rival),
        costs=costs,
        counts=counts,
        knots=np.empty(0),
        sites=sites,
    )


def _dearest_first(suspects: Suspects, costs: Floats) -> tuple[Floats, Ints]:
    """With their counts. The k-th dearest group's cost is spread over the k-th largest's rows."""
    if suspects.groups is None:
        order = np.argsort(-costs)
        order = order[suspects.exposed[order]]
        return costs[order], suspects.counts[order]
    totals, sizes = np.sort(suspects.by_group(costs))[::-1], np.sort(suspects.sizes)[::-1]
    return totals[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]


def _shared_scales(allowance: Allowance, rival: Floats) -> Sites | None:
    """One scale serves θ and the rival, so θ pays min(βⱼ²/βⱼ⁺², 1) of what it adds at the rival."""
    problem, scales, sizes = allowance.question.problem, allowance.scales.high, np.abs(rival)
    weights = problem.ridge * (scales**2 - 1) * sizes**2 + problem.lasso * (scales - 1) * sizes
    kept = np.flatnonzero((weights > 0) & (sizes > _SMALLEST_SITE * sizes.max()))
    if not len(kept):
        return None
    return Sites(np.eye(len(rival) + 1)[kept + 1] / sizes[kept, None], weights[kept])


def descent_claim(
    allowance: Allowance,
    rival: Floats,
    price: float,
    knots: Floats,
    scores: tuple[float, float],
) -> Claim:
    """For a convex loss, G bounds ∇L(θ)·(θ − θ⁺) on contaminated rows, each bought at `price`.

    While that is positive, the objective falls from θ toward the rival θ⁺: θ is no minimiser.
    `scores` holds the rival's score at every permitted point.
    """
    question = allowance.question
    problem, loss, effect = question.problem, _stated_loss(question), effect_of(question)
    weights = question.class_weights

    def reweighted(g: Floats, label: int) -> Floats:
        return g * np.where(g > 0, allowance.weights.low[label], allowance.weights.high[label])

    def least_h(low: Floats, high: Floats) -> Floats:
        kept, flipped, blocks = least_g(loss, low, high, knots), np.zeros(1), []
        of_trusted = []
        if effect.flips:
            flipped = least_g(loss, -high, -low, -knots)
        for own, other in [(0, 1), (1, 0)][: 1 + _classes_differ(allowance)]:
            clean = reweighted(kept, own)
            bought = (weights[other] * reweighted(flipped, other) + price) / weights[own]
            blocks.append(np.minimum(clean, (clean if effect.keeps else 0.0) + bought))
            of_trusted += [] if question.suspects.exposed.all() else [clean]
        return np.minimum(np.vstack(blocks + of_trusted), _HIGHEST_H)

    return Claim(
        allowance,
        q=2 * problem.ridge,
        lasso=problem.lasso,
        p=np.empty(0),
        g0=0.0,
        least_h=least_h,
        members=np.empty(0),
        offset=0.0,
        costs=np.array([price + _new_row_cost(allowance, *scores)]),
        counts=np.array([problem.n_rows]),
        knots=knots,
    ).aimed_at(rival)


def least_g(loss: Loss, low: Floats, high: Floats, aims: Floats) -> Floats:
    """A lower bound on g(u; aim) = ℓ′(u)·(u − aim) for u in each interval: aims × intervals.

    By convexity, it is at least ℓ′(u)·(v − aim) + ℓ(u) − ℓ(v) for any v, and ℓ′ is monotone.
    """
    near = np.where(np.isfinite(high), high, low)
    slopes = loss.slope(np.nextafter(low, -np.inf)), loss.slope(high)
    levers = near - aims[:, None]
    with np.errstate(invalid="ignore"):
        g = np.minimum(slopes[0] * levers, slopes[1] * levers)
    g = np.where(np.isnan(g), -np.inf, g) + (loss.least(low, high) - loss.value(near))
    return np.maximum(g, loss.least(low, high) - loss.value(aims)[:, None])


def _new_row_cost(allowance: Allowance, low: float, high: float) -> float:
    """A: the most that a new row can take from the derivative. A flipped row's part is in hᵢ."""
    question = allowance.question
    if not effect_of(question).adds_point:
        return 0.0
    span = max(-low, high)
    if not span < min(_FARTHEST_SCORE, -question.problem.loss.exact_from - _BEYOND_THE_SCORES):
        return math.inf
    _, cells = margin_grid(span + _BEYOND_THE_SCORES, 1e-3)
    g = least_g(question.problem.loss, *cells, np.array([-low, -high, low, high]))
    return float(np.max(-g.min(axis=1) * np.repeat(allowance.heaviest, 2), initial=0))


def margin_grid(span: float, spacing: float) -> tuple[Floats, tuple[Floats, Floats]]:
    """Points from −span to span, and the intervals that they cut the whole line into."""
    end = math.asinh(span)
    points = np.sinh(np.linspace(-end, end, 2 * math.ceil(end / spacing) + 1))
    return points, (np.append(-np.inf, points), np.append(points, np.inf))


def parabola_table(points: Floats, least: Floats, stiffness: float) -> Floats:
    """members × means × spreads × (a, b, γ). `least` bounds each member between the points.

    With a finite `stiffness` κ, they lie below min over r of h(u + r) + κ·r² instead.
    """
    if len(points) < 2 or not np.isfinite(least[:, 1:-1]).all():
        raise InvalidProof("A row's term is not a number.")
    flattest = max(0.01 / points[-1] ** 2, 1e-9)
    count = int(np.log(_LARGEST_GAMMA / flattest) / np.log(_GROWTH))
    gammas = np.append(0, flattest * _GROWTH ** np.arange(count + 1))
    gammas = gammas * min(1, 0.5 * stiffness / gammas[-1])
    means = _unsqueezed(np.arange(1 - MEAN_STEPS, MEAN_STEPS) / MEAN_STEPS, MEAN_SCALE)
    spreads = _unsqueezed(np.arange(SPREAD_STEPS) / SPREAD_STEPS, SPREAD_SCALE)
    table = np.empty((len(least), len(means), len(spreads), 3))
    lines, give = np.empty((2, len(means), len(gammas))), 1 / (1 - gammas / stiffness)
    for member, cells in enumerate(np.ascontiguousarray(least)):
        _fill_tangents(points, cells, gammas, means, lines)
        offsets, slopes = lines[0] - lines[1] ** 2 * give / (4 * stiffness), lines[1] * give
        options = np.stack(np.broadcast_arrays(offsets, slopes, gammas * give), axis=-1)
        heights = offsets + slopes * means[:, None] - gammas * give * means[:, None] ** 2
        gains = np.minimum.accumulate(np.diff(heights) / np.diff(gammas * give), axis=1)
        _fill_blends(options, gains, spreads**2 + 1e-3, table[member])
    return table


@compiled(error_model="numpy")
def _fill_tangents(
    points: Floats, cells: Floats, gammas: Floats, means: Floats, lines: Floats
) -> None:
    """Lines below h(u) + γ·u²: at each mean, the offset and slope of a lower convex hull."""
    size = len(points)
    heights, slopes, corners = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for at in range(len(gammas)):
        gamma, last, before = gammas[at], -1, np.inf
        for j in range(size):
            after = np.inf
            if j + 1 < size:
                # Between two points, γ·u² sags below its chord by at most this.
                after = cells[j + 1] - gamma * (points[j + 1] - points[j]) ** 2 / 4
            heights[j], before = min(before, after) + gamma * points[j] ** 2 * (1 - 1e-12), after
            slope = -np.inf
            while last >= 0:
                slope = (heights[j] - heights[corners[last]]) / (points[j] - points[corners[last]])
                if last == 0 or slope > slopes[last]:
                    break
                last -= 1
            last += 1
            corners[last], slopes[last] = j, slope
        piece = 1
        for i in range(len(means)):
            while piece < last and points[corners[piece]] < means[i]:
                piece += 1
            left, right = corners[piece - 1], corners[piece]
            nearer = left if abs(points[left]) < abs(points[right]) else right
            lines[0, i, at] = heights[nearer] - slopes[piece] * points[nearer]
            lines[1, i, at] = slopes[piece]


@compiled(error_model="numpy")
def _fill_blends(options: Floats, gains: Floats, variances: Floats, blends: Floats) -> None:
    """A larger γ pays while it lifts the parabola at the mean by more than the variance."""
    for i in range(len(gains)):
        paying = gains.shape[1]
        for j in range(len(variances)):
            while paying > 0 and not gains[i, paying - 1] >= variances[j]:
                paying -= 1
            place = max(paying - 0.5, 0.5)
            if 0 < paying < gains.shape[1]:
                high, low = gains[i, paying - 1], gains[i, paying]
                part = (high - variances[j]) / (high - low)
                place += part if 0 <= part <= 1 else 0.0
            below, share = int(place), place - int(place)
            for k in range(3):
                first, second = options[i, below, k], options[i, below + 1, k]
                blends[i, j, k] = (1 - share) * first + share * second


def _unsqueezed(places: Floats, scale: float) -> Floats:
    return scale * places / (1 - np.abs(places))


def look_up(table: Floats, members: Floats, means: Floats, spreads: Floats) -> Floats:
    """rows × (a, b, γ), blended from the neighbouring entries."""
    places = (
        members,
        np.nan_to_num(MEAN_STEPS * (1 + means / (np.abs(means) + MEAN_SCALE)) - 1),
        np.nan_to_num(SPREAD_STEPS * spreads / (spreads + SPREAD_SCALE)),
    )
    entries, shares = np.zeros((1, len(means)), int), np.ones((1, len(means)))
    for place, size in zip(places, table.shape, strict=False):
        if size > 1:
            place = np.clip(place, 0, size - 1)
            below = np.minimum(place.astype(int), size - 2)
            entries = np.vstack([entries * size + below, entries * size + below + 1])
            shares = np.vstack([shares * (1 + below - place), shares * (place - below)])
    return np.einsum("ki,kij->ij", shares, table.reshape(-1, 3).take(entries, axis=0))
