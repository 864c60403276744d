"""One attack's course among several classes.

An `Aim` is a smooth stand-in for a criterion, on one pair of classes. A `Campaign` chooses bad rows
by how much they favour a target, which is the refit nudged along its aim.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.attack.ascent import sensitivity_at
from breakdown.attack.choices import Choices, is_narrowed
from breakdown.attack.moves import (
    Units,
    is_confined,
    possible_points,
    ray_shares,
    reach_of,
    units_of,
)
from breakdown.model.classes import ClassProblem, pair_at, pair_normals, probabilities
from breakdown.model.problem import Solution
from breakdown.proof.changes import Edit, Point
from breakdown.proof.classes.question import ClassProbes, ClassQuestion, Leads
from breakdown.proof.corruption import Corruption
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.metrics import NoWorseThan, ShareRight
from breakdown.proof.limits import Probes
from breakdown.proof.question import Pair, Question, Trained
from breakdown.solvers.minima import class_descent
from breakdown.solvers.softmax import inverse_hessian

Inverse = Callable[[Floats], Floats]
_SOFTNESS = 0.25
"""Of the leads' spread."""
_MOST_RANKED = 60
_NUDGE = 0.2
"""Of the spread of the scores."""
_SHARES_OF_RADIUS = np.array([1.0, 0.6, 0.3, 0.1])
_MOST_HEADINGS = 12


@dataclass(frozen=True)
class Aim:
    at: Callable[[Floats], tuple[float, Floats]]
    """Its value and its gradient at θ."""
    first: Floats | None = None
    """The gradient to follow from the clean fit, if not its own."""


def between(pair: Pair, vector: Floats, n_classes: int) -> Floats:
    """The gradient of vector·(θⱼ − θₖ)."""
    return np.outer(np.subtract(*np.eye(n_classes)[[*pair]]), vector)


def linear(gradient: Floats) -> Aim:
    return Aim(lambda theta: (float(np.vdot(gradient, theta)), gradient))


def aims_at(question: Question, inverse: Inverse) -> Iterator[Aim]:
    """The most promising first. `inverse` is that of the Hessian at the clean fit."""
    criterion, probes, theta = question.criterion, question.probes, question.fit.theta
    if isinstance(criterion, Angle):
        return _turning(criterion, theta, inverse)
    if isinstance(criterion, NoWorseThan):
        assert isinstance(probes, Leads)
        if isinstance(criterion.metric, ShareRight):
            return _losing(probes, criterion.metric.weights, theta)
        return _worsening(criterion, question)
    return lowering(probes, theta, inverse)


def lowering(probe: Probes, theta: Floats, inverse: Inverse) -> Iterator[Aim]:
    """For one probe. A lead can be lost to any other class."""
    if not isinstance(probe, Leads):
        return iter([linear(probe.gradient(np.ones(1), theta))])
    own, count = int(probe.plus[0]), len(theta)
    leads = [between((own, k), probe.vectors[0], count) for k in range(count) if k != own]
    return (linear(leads[at]) for at in _nearest(leads, theta, inverse))


def _nearest(gradients: list[Floats], theta: Floats, inverse: Inverse) -> list[int]:
    """By how far each linear function is from 0, in the Hessian's metric."""
    values = np.array([np.vdot(gradient, theta) for gradient in gradients])
    places = np.argsort(values, kind="stable")[:_MOST_RANKED]
    softness = [abs(np.vdot(gradients[at], inverse(gradients[at]))) + 1e-300 for at in places]
    return places[np.argsort(values[places] / np.sqrt(softness), kind="stable")].tolist()


def _turning(turn: Angle, theta: Floats, inverse: Inverse) -> Iterator[Aim]:
    count, normals = len(theta), pair_normals(theta[:, 1:])
    units = np.pad(normals / (np.linalg.norm(normals, axis=1)[:, None] + 1e-300), ((0, 0), (1, 0)))
    shortest = np.argsort(np.linalg.norm(normals, axis=1), kind="stable")[:_MOST_RANKED].tolist()
    alongs = [between(pair_at(place, count), units[place], count) for place in shortest]
    for at in _nearest(alongs, theta, inverse):
        pair, unit = pair_at(shortest[at], count), units[shortest[at]]
        if turn.is_right_angle:
            yield linear(alongs[at])
        # The cosine has no gradient at the fit, so it starts along the softest way across.
        across = between(pair, _softest_across(pair, unit, count, inverse), count)
        for side in (1, -1)[: 1 if turn.is_right_angle else 2]:
            yield Aim(partial(_cosine, pair, unit), side * across + 0.3 * alongs[at])


def _softest_across(pair: Pair, unit: Floats, count: int, inverse: Inverse) -> Floats:
    vector = np.cos(np.arange(len(unit)))
    for step in range(5):
        if step:
            vector = np.subtract(*inverse(between(pair, vector, count))[[*pair]])
        vector[0] = 0
        vector -= (vector @ unit) * unit
        vector /= np.linalg.norm(vector) + 1e-300
    return vector


def _cosine(pair: Pair, unit: Floats, theta: Floats) -> tuple[float, Floats]:
    normal = np.append(0, np.subtract(*theta[[*pair], 1:]))
    normal /= np.linalg.norm(normal) + 1e-300
    cosine = float(normal @ unit)
    return cosine, between(pair, unit - cosine * normal, len(theta))


def _softness(leads: Probes, theta: Floats) -> float:
    return _SOFTNESS * (min(float(np.abs(leads.at(theta)).mean()), 4.0) or 1.0)


def _worsening(criterion: NoWorseThan, question: Question) -> Iterator[Aim]:
    """Its own slopes at the clean fit are faint, so it also starts as attacks on accuracy do."""
    theta, share = question.fit.theta, criterion.metric.share_right
    softness, leads = _softness(question.probes, theta), share.probes(question)
    assert isinstance(leads, Leads)

    def smoothed(theta: Floats) -> tuple[float, Floats]:
        model = Trained(question.problem, theta)
        slack = criterion.soft_slack(question, model, softness)
        return slack, criterion.gradient(question, model, softness)

    yield Aim(smoothed)
    for first in criterion.other_gradients(question, softness):
        yield Aim(smoothed, first)
    for aim in islice(_losing(leads, share.weights, theta), 0, None, 2):
        yield Aim(smoothed, aim.at(theta)[1])


def _losing(leads: Leads, weights: Floats, theta: Floats) -> Iterator[Aim]:
    """All rows at once, and then from each class toward the rival that is nearest its rows."""
    values, count = leads.at(theta), len(theta)
    softness = _softness(leads, theta)
    whole = partial(_soft_metric, leads, weights, softness)
    yield Aim(whole)
    scores = leads.vectors @ theta.T
    gaps = scores[np.arange(len(scores)), leads.plus, None] - scores
    nearness = np.zeros((count, count))
    near = weights[:, None] * (values > 0)[:, None] / (1 + (gaps / softness) ** 2)
    np.add.at(nearness, leads.plus, near)
    np.fill_diagonal(nearness, 0)
    for place in np.argsort(-nearness.ravel(), kind="stable")[: np.count_nonzero(nearness)]:
        own, rival = divmod(int(place), count)
        rows = leads.plus == own
        pair = ClassProbes.of(leads.vectors[rows], leads.plus[rows], np.full(rows.sum(), rival))
        toward = partial(_soft_metric, pair, weights[rows], softness)
        yield Aim(whole, toward(theta)[1])
        yield Aim(toward)


def _soft_metric(
    leads: ClassProbes, weights: Floats, softness: float, theta: Floats
) -> tuple[float, Floats]:
    """Each row's step becomes a ramp, with tails long enough to reach far rows."""
    steps = leads.at(theta) / softness
    value = weights @ ((steps > 0) + steps / np.hypot(1, steps))
    return float(value), leads.gradient(weights / (1 + steps**2) ** 1.5, theta)


@dataclass(frozen=True)
class Position:
    corruption: Corruption
    problem: ClassProblem
    best: Solution

    @classmethod
    def clean(cls, question: ClassQuestion) -> "Position":
        return cls(Corruption.on(question), question.problem, question.fit)

    def __len__(self) -> int:
        return len(self.corruption)

    @cached_property
    def inverse(self) -> Inverse:
        """Of the Hessian, with a smooth curvature where the loss has none."""
        problem, theta = self.problem, self.best.theta
        if problem.multinomial:
            return inverse_hessian(problem, probabilities(problem, theta))
        of_side = cache(lambda place: sensitivity_at(problem.side(place), theta[place]))
        return lambda gradient: np.array(
            [of_side(place).times(row) if row.any() else row for place, row in enumerate(gradient)]
        )


class _Offers(NamedTuple):
    """For each clean row."""

    gains: Floats
    edit: Edit | None
    steps: Ints
    point: Point | None
    moved: Bools
    """Whether the point gains more than the edit."""

    def added(self, kept: Corruption, rows: Ints, counts: Ints) -> Corruption:
        assert self.edit is not None
        point, moved = self.point, self.moved[rows]
        kept = kept.adding(rows[~moved], self.edit, counts[~moved], self.steps[rows[~moved]])
        return kept.adding(rows[moved], point, counts[moved]) if point and moved.any() else kept


class Ball(NamedTuple):
    """Where a campaign places new points."""

    radius: float
    """0 if it places none."""
    units: Units | None = None
    """If given, the radius is in the columns' spreads."""


@dataclass(frozen=True)
class Campaign:
    question: ClassQuestion
    aim: Aim
    ball: Ball

    @property
    def radius(self) -> float:
        return self.ball.radius

    def value(self, position: Position) -> float:
        return self.aim.at(position.best.theta)[0]

    def refit(self, corruption: Corruption, near: Position) -> Position:
        problem = corruption.as_trained(self.question)
        assert isinstance(problem, ClassProblem)
        return Position(corruption, problem, class_descent(problem, near.problem, near.best))

    def pushed(self, position: Position, rows: int, steps: int, rounds: int) -> Iterator[Position]:
        """Grows to so many rows in equal steps, and then trades."""
        for count in sorted({math.ceil(rows * step / steps) for step in range(1, steps + 1)}):
            position = self.chosen(position, count, len(position) // 4 * (not self.radius))
        yield from self.traded(position, rounds)

    def traded(self, position: Position, rounds: int) -> Iterator[Position]:
        """It, and each trade that helps. The rows that look best at a refit are often those that
        looked worst before it, so after a failure fewer are traded."""
        yield position
        share = len(position) if not self.radius else math.ceil(len(position) / 3)
        for _ in range(rounds):
            other = self.chosen(position, len(position), share)
            if self.value(other) < self.value(position):
                yield (position := other)
            elif other is position or share <= 1:
                return
            else:
                share = math.ceil(share / 4)

    def chosen(self, position: Position, count: int, traded: int) -> Position:
        """With `count` rows. So many of its own, the least useful, compete with the others."""
        question, held = self.question, position.corruption
        useful, offers = self._offers(position)
        size = max(min(len(held), count) - traded, 0)
        kept = held.keeping(*Choices.held(held, useful).best(size).rows)
        wanted = count - len(kept)
        if question.contamination.inserts:
            corruption = kept.inserting(offers.point, wanted) if offers.point and wanted else kept
        else:
            new = self._sparing_each_class(offers.gains, kept).best(wanted)
            corruption = offers.added(kept, *(new.helpful if is_narrowed(question) else new).rows)
        same = len(held) == len(corruption) and _entries(held) == _entries(corruption)
        return position if same else self.refit(corruption, position)

    def row_gains(self, position: Position) -> Floats:
        useful, offers = self._offers(position)
        offers.gains[position.corruption.rows] = useful
        return offers.gains

    def holding(self, position: Position, rows: Bools) -> Position | None:
        held, offers = position.corruption, self._offers(position)[1]
        kept = held.keeping(np.flatnonzero(rows[held.rows]))
        free = kept.free(self.question) * rows
        corruption = offers.added(kept, np.flatnonzero(free), free[free > 0])
        trains = corruption.leaves_a_model(self.question)
        return self.refit(corruption, position) if trains else None

    def _target(self, position: Position) -> Floats:
        theta, design = position.best.theta, self.question.problem.design
        first = None if len(position) else self.aim.first
        step = position.inverse(self.aim.at(theta)[1] if first is None else first)
        spread = min(float(np.std(design @ self.question.fit.theta.T)), 2.0) or 1.0
        moved = float(np.sqrt(np.mean((design @ step.T) ** 2, axis=0).max()))
        return theta - step * (_NUDGE * spread / (moved + 1e-100))

    def _favour(self, vectors: Floats, theta: Floats, target: Floats) -> Floats:
        """For each row and label, how much less it costs at the target."""
        problem = self.question.problem
        return problem.losses(vectors @ theta.T) - problem.losses(vectors @ target.T)

    def _held_gains(self, held: Corruption, gains: Floats, theta: Floats, target: Floats) -> Floats:
        problem, rows, choices = self.question.problem, held.rows, held.choices
        new = np.zeros(len(rows))
        if held.points:
            vectors = self.question.vectors_at(np.array([point.inputs for point in held.points]))
            labels = [point.label for point in held.points]
            of_points = self._favour(vectors, theta, target)[np.arange(len(labels)), labels]
            new[choices >= 0] = of_points[choices[choices >= 0]]
        if self.question.contamination.inserts:
            return new
        own, flipped = problem.labels[rows], held.flipped
        new[flipped] = gains[rows[flipped], (own - choices)[flipped] % problem.n_classes]
        return (new - gains[rows, own]) * problem.copy_shares[rows]

    def _offers(self, position: Position) -> tuple[Floats, _Offers]:
        """What each of its bad rows gains, and the best change for each clean row."""
        question, theta, target = self.question, position.best.theta, self._target(position)
        gains = self._favour(question.problem.design, theta, target)
        useful = self._held_gains(position.corruption, gains, theta, target)
        edit, clean, every = (
            question.contamination.edit,
            question.problem.labels,
            np.arange(len(gains)),
        )
        point, worth = self._best_point(theta, target) if self.radius else (None, -np.inf)
        removal = -gains[every, clean]
        gains[every, clean] = -np.inf
        gains[question.distances > question.radius] = -np.inf
        steps, edited = (gains.argmax(axis=1) - clean) % gains.shape[1], gains.max(axis=1)
        if edit is Edit.DROP:
            edited = np.zeros(len(clean))
        totals = (removal + np.maximum(edited, worth)) * question.problem.copy_shares
        return useful, _Offers(totals, edit, steps, point, edited < worth)

    def _sparing_each_class(self, gains: Floats, kept: Corruption) -> Choices:
        """What may still go bad. The least useful of each class may not, unless some is trusted."""
        suspects, labels = self.question.suspects, self.question.problem.labels
        free = Choices.free(self.question, kept, gains)
        rows = np.flatnonzero(free.copies)
        entries = (
            rows if suspects.groups is None else np.searchsorted(free.places, suspects.groups[rows])
        )
        exposed = (free.sizes[entries] > 0) & ~np.isin(labels[rows], labels[suspects.counts == 0])
        rows, entries = rows[exposed], entries[exposed]
        order = np.argsort(free.gains[entries], kind="stable")
        free.sizes[entries[order[np.unique(labels[rows[order]], return_index=True)[1]]]] -= 1
        return free

    def _best_point(self, theta: Floats, target: Floats) -> tuple[Point, float]:
        """Along the ways in which two classes' scores part fastest."""
        question, step = self.question, target - theta
        space, units = question.space, self.ball.units
        spreads = units.spreads if units else 1.0
        moves = space.coefficients(step[:, 1:]) * spreads
        gaps = (moves[:, None] - moves[None]).reshape(-1, moves.shape[1])
        lengths = np.linalg.norm(gaps, axis=1)
        best = np.argsort(-lengths, kind="stable")[:_MOST_HEADINGS]
        headings = gaps[best] / (lengths[best, None] + 1e-100)
        # Turned toward a class's rows, a point is the more surely given another's label.
        toward = space.coefficients(theta[:, 1:] - theta[:, 1:].mean(axis=0)) * spreads
        toward /= np.linalg.norm(toward, axis=1, keepdims=True) + 1e-100
        turned = (headings[:, None] + 0.6 * toward).reshape(-1, headings.shape[1])
        turned /= np.linalg.norm(turned, axis=1, keepdims=True) + 1e-100
        shares = ray_shares(question) if is_confined(question) else _SHARES_OF_RADIUS
        offsets = np.multiply.outer(shares * self.radius, np.vstack([headings, turned]))
        offsets = offsets.reshape(-1, headings.shape[1])
        points = question.mean_input + (units.offsets(offsets) if units else offsets)
        points = possible_points(question, points) if is_confined(question) else points
        gains = self._favour(question.vectors_at(points), theta, target)
        place, label = divmod(int(gains.argmax()), len(theta))
        inputs, inserted = points[place], question.contamination.inserts
        return Point(inputs, space.embed(inputs), label, inserted), float(gains[place, label])


def _entries(corruption: Corruption) -> set[tuple[int, int, int]]:
    """Each row with its change and its count, however the points are numbered."""
    choices = corruption.choices.tolist()
    changes = (one if one < 0 else id(corruption.points[one]) for one in choices)
    return {*zip(corruption.rows.tolist(), changes, corruption.row_counts.tolist(), strict=True)}


def radii(question: ClassQuestion) -> list[Ball]:
    """One for each kind of campaign, the most promising first."""
    if not question.contamination.places:
        return [Ball(0.0)]
    units = units_of(question)
    if question.radius < math.inf:
        in_spreads = [Ball(reach_of(question, units), units)] if units else []
        return [Ball(question.radius), *in_spreads]
    farthest = units.farthest if units else float(question.distances.max()) or 1.0
    stretches = (30, 1) if question.problem.loss.convex else (1, 10)
    return [Ball(stretch * farthest, units) for stretch in stretches]
