"""What an attack may put in a row's place: the point that most favours a target."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.model.kernels import KernelFactor, squared_lengths
from breakdown.model.ranges import Ranges
from breakdown.model.spec import row_weights
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.question import Question
from breakdown.solvers.smoothed import has_quick_terms, quick_terms

INSIDE = 1 - 1e-6
_UNLIKE = 3.0
_BALL_SHARES = (INSIDE, 0.6, 0.3, 0.1)
_RAY_SHARES = (0.1, 0.3, 0.6, 0.85, 1, 1.2, 1.6, 2.5, 6)
_TO_A_CORNER = 1e4
_MOST_CLEAN_POINTS, _MOST_NEW_POINTS, _MOST_ENTRIES = 2000, 60, 1000


@dataclass(frozen=True)
class Units:
    """Where attacks look for new points when the columns are in unlike units.

    A ball in dollars and years is a thin disc among the standardised rows, and a search of it sees
    only the dollars. So attacks also search the ball that standardising would give.
    """

    spreads: Floats
    """Of each column, as the model sees it."""
    farthest: float
    """The distance from the mean row to the farthest one, in spreads."""
    radius: float
    """How far out a bad row may lie, measured as the threat measures it."""

    def offsets(self, steps: Floats) -> Floats:
        """From the mean row, for steps in spreads. Those past the radius are drawn in."""
        offsets = steps * self.spreads
        lengths = np.sqrt(squared_lengths(offsets))[:, None] + 1e-100
        return offsets * np.minimum(1, self.radius * INSIDE / lengths)


def units_of(question: Question) -> Units | None:
    """None if the columns are alike enough, or the model is not linear in all of them."""
    space, mean = question.space, question.mean_input
    if space.kernel.type != "linear" or question.column_sizes is None:
        return None
    shares = question.problem.row_copies / question.problem.n_rows
    blocks = zip(row_blocks(len(shares)), space.input_blocks(), strict=True)
    spreads = np.sqrt(sum(shares[at] @ (inputs - mean) ** 2 for at, inputs in blocks))
    varying = spreads[spreads > 1e-12 * np.abs(mean)]
    if not len(varying) or varying.max() < _UNLIKE * varying.min():
        return None
    spreads = np.maximum(spreads, varying.min())
    longest = max(squared_lengths((one - mean) / spreads).max() for one in space.input_blocks())
    return Units(spreads, float(np.sqrt(longest)), question.radius)


def reach_of(question: Question, units: Units) -> float:
    """In spreads, what a finite radius is among the rows."""
    return units.farthest * question.radius / float(question.distances.max())


class Move(Protocol):
    def offer(self, best: Floats, target: Floats) -> Change: ...


def preference(question: BinaryQuestion, best: Floats, target: Floats, signs: Floats) -> Floats:
    """How much more rows cost the best model than the target, from their two scores."""
    loss = question.problem.loss
    weights = row_weights(signs, question.class_weights)
    if has_quick_terms(loss):
        return weights * (quick_terms(loss, signs * best)[0] - quick_terms(loss, signs * target)[0])
    return weights * (loss.value(signs * best) - loss.value(signs * target))


def _favourite(
    question: BinaryQuestion, best: Floats, target: Floats, signs: tuple[float, ...]
) -> tuple[int, float]:
    table = [preference(question, best, target, np.full(len(best), sign)) for sign in signs]
    which, place = np.unravel_index(np.argmax(table), (len(signs), len(best)))
    return int(place), signs[which]


def linear_point(question: BinaryQuestion, features: Floats, sign: float) -> Point:
    inputs = question.space.origin + question.space.coefficients(features)
    return Point(inputs, features, int(sign > 0), question.contamination.inserts)


def far_point(question: BinaryQuestion, distance: float, sign: float) -> Point:
    """y·x = −c·w from the mean row: it wrongs every model of Δ⁺ that is not at its edge."""
    centre = question.space.embed(question.mean_input)
    return linear_point(question, centre - sign * distance * question.normal[1:], sign)


@dataclass(frozen=True)
class Editing:
    edit: Edit

    def offer(self, best: Floats, target: Floats) -> Edit:
        return self.edit


@dataclass(frozen=True)
class Among:
    """A fixed set of points, under either label."""

    question: BinaryQuestion
    inputs: Floats
    features: Floats
    signs: tuple[float, ...]

    def offer(self, best: Floats, target: Floats) -> Point:
        scores = [theta[0] + self.features @ theta[1:] for theta in (best, target)]
        place, sign = _favourite(self.question, scores[0], scores[1], self.signs)
        inserted = self.question.contamination.inserts
        return Point(self.inputs[place], self.features[place], int(sign > 0), inserted)


@dataclass(frozen=True)
class Far:
    question: BinaryQuestion
    distance: float

    def offer(self, best: Floats, target: Floats) -> Point:
        question = self.question
        middle = target[0] + question.space.embed(question.mean_input) @ target[1:]
        # At the edge of Δ⁻ a convex loss must still have a slope, and a bounded one cost nothing.
        sign = math.copysign(1, -middle if question.problem.loss.convex else middle)
        if not question.problem.loss.convex and len(set(question.class_weights)) > 1:
            points = [far_point(question, self.distance, sign) for sign in (1.0, -1.0)]
            features = np.array([point.features for point in points])
            first, second = (theta[0] + features @ theta[1:] for theta in (best, target))
            return points[int(np.argmax(preference(question, first, second, np.array([1, -1.0]))))]
        return far_point(question, self.distance, sign)


@dataclass(frozen=True)
class InBall:
    """For a linear model, only the plane of the two coefficient vectors matters."""

    question: BinaryQuestion
    radius: float
    signs: tuple[float, ...]

    def offer(self, best: Floats, target: Floats) -> Point:
        question = self.question
        centre = question.space.embed(question.mean_input)
        plane, circle = _plane_and_circle(np.array([best[1:], target[1:]]), 360)
        offsets = np.vstack([circle * self.radius * share for share in _BALL_SHARES])
        scores = [t[0] + centre @ t[1:] + offsets @ (t[1:] @ plane) for t in (best, target)]
        place, sign = _favourite(question, scores[0], scores[1], self.signs)
        return linear_point(question, question.space.point_at(centre, plane @ offsets[place]), sign)


@dataclass(frozen=True)
class InSpreads:
    """As `InBall`, for a radius in the columns' spreads."""

    question: BinaryQuestion
    units: Units
    radius: float
    signs: tuple[float, ...]

    def offer(self, best: Floats, target: Floats) -> Point:
        question, space = self.question, self.question.space
        slopes = space.coefficients(np.array([best[1:], target[1:]]))
        rays = _rays(slopes * self.units.spreads, 360) * self.radius
        offsets = self.units.offsets(np.vstack([rays * share for share in _BALL_SHARES]))
        inputs = question.mean_input + offsets
        scores = (inputs - space.origin) @ slopes.T + [best[0], target[0]]
        place, sign = _favourite(question, scores[:, 0], scores[:, 1], self.signs)
        return linear_point(question, space.embed(inputs[place]), sign)


def _plane_and_circle(slopes: Floats, count: int) -> tuple[Floats, Floats]:
    """A basis of the plane of two coefficient vectors, and points all round it in that basis."""
    plane, angles = np.linalg.qr(slopes.T)[0], np.linspace(0, 2 * np.pi, count, endpoint=False)
    return plane, np.column_stack([np.cos(angles), np.sin(angles)])[:, : plane.shape[1]]


def _rays(slopes: Floats, count: int) -> Floats:
    """Unit vectors all round the plane of two coefficient vectors."""
    plane, circle = _plane_and_circle(slopes, count)
    return circle @ plane.T


def middle_point(question: Question) -> Floats:
    """A standardised row that a new point may be."""
    if question.levels is not None:
        return question.space.scaling.apply(question.space.rows[question.distances.argmin()])
    point = question.input_within(question.radius * INSIDE)
    return point if question.ranges is None else question.ranges.nearest(point)


def is_confined(question: Question) -> bool:
    """Whether new points must keep to the columns' levels or ranges, and not only to a ball."""
    return question.levels is not None or question.ranges is not None


def ray_shares(question: Question) -> Floats:
    """Of the radius: how far out to aim, for `possible_points` to draw the point back in."""
    return np.array([*_RAY_SHARES, *[_TO_A_CORNER] * (question.ranges is not None)])


@dataclass(frozen=True)
class Confined:
    """As `InBall`, among `possible_points`. Each is the nearest to one in that plane."""

    question: BinaryQuestion
    signs: tuple[float, ...]
    units: Units | None = None

    def offer(self, best: Floats, target: Floats) -> Point:
        question, space = self.question, self.question.space
        slopes = space.coefficients(np.array([best[1:], target[1:]]))
        if (units := self.units) is None:
            rays = _rays(slopes, 60) * question.radius
        else:
            rays = _rays(slopes * units.spreads, 60) * units.spreads * reach_of(question, units)
        aims = np.vstack([rays * share for share in ray_shares(question)])
        inputs = possible_points(question, question.mean_input + aims)
        scores = (inputs - space.origin) @ slopes.T + [best[0], target[0]]
        place, sign = _favourite(question, scores[:, 0], scores[:, 1], self.signs)
        chosen = inputs[place].copy()
        return Point(chosen, space.embed(chosen), int(sign > 0), question.contamination.inserts)


@dataclass(frozen=True)
class InSparseRanges:
    """As `Confined`. It changes only the most telling columns, so that the point stays sparse."""

    question: BinaryQuestion
    radius: float
    signs: tuple[float, ...]

    def offer(self, best: Floats, target: Floats) -> Point:
        question, point = self.question, middle_point(self.question).copy()
        assert question.ranges is not None
        (low, high), mean = question.ranges, question.mean_input
        slopes = np.array([best[1:], target[1:]])
        at = np.argsort(-np.abs(slopes[1] - slopes[0]) * (high - low))[:_MOST_ENTRIES]
        ranges, point[at] = Ranges(low[at], high[at]), mean[at]
        rays = _rays(slopes[:, at], 60) * self.radius
        aims = ranges.nearest(mean[at] + np.vstack([rays * one for one in ray_shares(question)]))
        room = (self.radius * INSIDE) ** 2 - float((point - mean) @ (point - mean))
        entries = ranges.nearest(aims - _excess(aims - mean[at], room))
        scores = (entries - mean[at]) @ slopes[:, at].T + slopes @ point + [best[0], target[0]]
        place, sign = _favourite(question, scores[:, 0], scores[:, 1], self.signs)
        point[at] = entries[place]
        return Point(point, point, int(sign > 0), question.contamination.inserts)


def _excess(offsets: Floats, room: Floats | float) -> Floats:
    """What each must lose for its squared length to fit the room."""
    kept = np.sqrt(np.clip(room / (squared_lengths(offsets) + 1e-100), 0, 1))
    return offsets * (1 - kept)[:, None]


def possible_points(question: Question, inputs: Floats) -> Floats:
    """On the nearest levels, in the ranges, and drawn in to the radius by the other columns.

    Those that cannot be drawn in are left out.
    """
    levels, ranges = question.levels, question.ranges
    points = inputs if levels is None else levels.nearest(inputs)
    points = points if ranges is None else ranges.nearest(points)
    offsets, held = points - question.mean_input, levels.columns if levels else slice(0)
    room = (question.asked_radius * INSIDE) ** 2 - squared_lengths(offsets[:, held])
    offsets[:, held] = 0
    points = np.vstack([(points - _excess(offsets, room))[room > 0], middle_point(question)])
    # The mean of a constant column may be rounded off its one value.
    return points if ranges is None else ranges.nearest(points)


def kernel_points(
    question: BinaryQuestion, rng: np.random.Generator
) -> tuple[BinaryQuestion, Floats]:
    """Permitted points for a kernel model, and the question in a space that holds them.

    They are clean rows, rows drawn toward their class's mean, and rows moved out to the radius.
    """
    space, signs, centre = question.space, question.problem.signs, question.mean_input
    inputs = space.inputs
    spanned = space.lift.landmarks if isinstance(space.lift, KernelFactor) else inputs
    spanned = spanned[rng.permutation(len(spanned))[:_MOST_CLEAN_POINTS]]
    spanned = spanned[np.linalg.norm(spanned - centre, axis=1) <= question.radius * INSIDE]

    chosen = rng.permutation(len(inputs))[:_MOST_NEW_POINTS]
    means = np.array([inputs[signs < 0].mean(axis=0), inputs[signs > 0].mean(axis=0)])
    own_means, shares = means[(signs[chosen] > 0).astype(int)], rng.uniform(0, 0.7, len(chosen))
    offsets = (
        np.vstack([means, own_means + shares[:, None] * (inputs[chosen] - own_means)]) - centre
    )
    if space.kernel.type != "gaussian":
        farthest = float(question.distances.max())
        radii = [question.radius] if question.radius < math.inf else [2 * farthest, 12 * farthest]
        outward = np.vstack([offsets[:2], inputs[chosen] - centre])
        outward /= np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-300)
        offsets = np.vstack([offsets[:10], *(outward * radius for radius in radii)])
    lengths = np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-300)
    new = centre + offsets * np.minimum(1, question.radius * INSIDE / lengths)
    new = possible_points(question, new) if is_confined(question) else new
    return question.spanning(new), np.vstack([spanned, new])
