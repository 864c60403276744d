"""For each rival, a ball that holds every contaminated minimiser.

It comes from lines below g(u) = ℓ′(u)·(u − aim), which hold at every margin and subgradient.
"""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.hessian import smooth_curvatures
from breakdown.model.losses import Loss
from breakdown.model.sparse import SparseProblem
from breakdown.proof.balls.drift import BallDrift
from breakdown.proof.balls.overlaps import Overlaps
from breakdown.proof.binary import BinaryQuestion, signed_rows
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of

MOST_PRODUCTS = 1e10
_LEAST_MARGIN = -200.0
"""No line touches farther out, where an unbounded slope's square could overflow."""
_DRIFTS = (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 9.0, 14.0)


def loss_obstacle(loss: Loss) -> str | None:
    """Why no lines are known to lie below this loss's terms, if so."""
    if reason := loss.obstacle("exact_from", "lowest_at", "slope_range", "regret"):
        return reason
    if loss.has_corner:
        return None
    # A tangent steeper than the loss ever is gives way to an asymptote, which must be known.
    least, most = loss.slope_range
    if not (most == 0 or (least, most) == (-math.inf, math.inf)):
        return "Balls need a loss whose slope either rises to 0 or is unbounded both ways."
    return loss.obstacle("tangents_below", *["even_curvature"] * loss.lipschitz)


def applies_to(question: BinaryQuestion) -> bool:
    """The rows may be dense, but the space must hold every model."""
    problem = question.problem
    whole = question.space.lift is None and not question.has_outside
    stated = problem.loss.convex and loss_obstacle(problem.loss) is None
    return whole and stated and problem.ridge > 0 and not problem.lasso


@dataclass(frozen=True)
class Setting:
    """What the balls need of a question, whatever the number of bad rows."""

    question: BinaryQuestion
    problem: SparseProblem
    overlaps: Overlaps
    """Of the suspect rows times their labels: a loss that never rises has slopes of one sign."""
    products: float
    """How many products of two entries any overlaps may take."""

    @classmethod
    def of(cls, question: BinaryQuestion, products: float) -> "Setting":
        given = question.problem
        if not applies_to(question):
            raise InvalidProof("Balls need a linear model, a convex loss and a ridge alone.")
        if not 0 <= products <= MOST_PRODUCTS:
            raise InvalidProof("The work is out of range.")
        margins = given.margins(question.fit.theta)
        if (Tangents.at(given.loss, margins).slopes[:, 0] != given.loss.slope(margins)).any():
            raise InvalidProof("A row is too far on the wrong side.")
        problem = SparseProblem(**{each.name: getattr(given, each.name) for each in fields(given)})
        rows = problem.features
        signed = signed_rows(rows, problem.signs) if problem.loss.never_rises else abs(rows)
        if question.suspects.trusted is not None:
            signed = signed[question.suspects.exposed]
        return cls(question, problem, Overlaps(signed, products), products)


@dataclass(frozen=True)
class Tangents:
    """Where each row's line touches g. Each array is one column."""

    loss: Loss
    margins: Floats
    slopes: Floats
    curvatures: Floats
    """With `slopes`, the loss's own at `margins`. At a corner, any numbers will do."""

    @classmethod
    def at(cls, loss: Loss, margins: Floats) -> "Tangents":
        column = np.maximum(margins, max(_LEAST_MARGIN, loss.exact_from))[:, None]
        return cls(loss, column, loss.slope(column), loss.curvature(column))

    def of(self, rows: Ints) -> "Tangents":
        return Tangents(self.loss, self.margins[rows], self.slopes[rows], self.curvatures[rows])

    def lines(self, aims: Floats, origins: Floats) -> tuple[Floats, Floats]:
        """s and ω, such that g(u) ≥ ω + s·(u − origin). `aims` has a column for each rival."""
        loss, (least, most) = self.loss, self.loss.slope_range
        gaps = self.margins - aims
        slopes = self.slopes + self.curvatures * gaps
        if loss.has_corner:
            slopes = np.clip(slopes, least, most)
            return slopes, slopes * (origins - loss.corner) - loss.regret(aims)
        heights = self.slopes * gaps
        # A tangent lies below g if ℓ has its slope somewhere. Any other yields to an asymptote.
        if most == 0:
            flat = slopes >= 0
            slopes[flat], heights[flat] = 0, -loss.regret(aims[flat])
        if loss.lipschitz:
            steep = slopes <= least
            slopes[steep], heights[steep] = least, least * gaps[steep] - loss.regret(-aims[steep])
        heights += slopes * (origins - self.margins)
        return slopes, heights


Interval = tuple[float, float]


@dataclass(frozen=True)
class Balls:
    """With d = θ − θ̂, each column's inequality holds at every minimiser θ:

    stiffness·‖d_β‖² + intercept_stiffness·d_b² + normal·d − intercept_slope·|d_b| ≤ room
    """

    fit: Floats
    stiffness: float
    intercept_stiffness: float
    normals: Floats
    intercept_slopes: Floats
    rooms: Floats
    errors: Floats
    """The length of each normal's rounding, in β."""

    @property
    def _tilts(self) -> Floats:
        return np.linalg.norm(self.normals[1:], axis=0) + self.errors

    def highest_intercept(self, side: float) -> float:
        """Bounds side·d_b, by the best of the balls."""
        rooms = np.maximum(self.rooms + self._tilts**2 / (4 * self.stiffness), 1e-100)
        rates = side * self.normals[0] - self.intercept_slopes
        # A root that overflowed would pass for a bound of 0.
        roots = np.hypot(rates, 2 * np.sqrt(self.intercept_stiffness) * np.sqrt(rooms))
        # Each form of the root is taken where it subtracts nothing.
        ends = np.where(
            rates > 0, 2 * rooms / (rates + roots), (roots - rates) / (2 * self.intercept_stiffness)
        )
        return float(np.where(ends >= 0, ends, np.inf).min()) * (1 + ROUNDING)

    def _rooms_within(self, intercepts: Interval) -> Floats:
        """With the terms in d_b on the right, for d_b in this interval."""
        return self.rooms + self._intercept_terms(-self.normals[0], 1.0, intercepts)

    def _intercept_terms(self, rates: Floats, prices: Floats | float, ends: Interval) -> Floats:
        return np.maximum(
            *(rates * end + prices * self.intercept_slopes * abs(end) for end in ends)
        )

    def spare_room(self, intercepts: Interval) -> Floats:
        """The most by which the right side can exceed the left. Infinite if that is unknown."""
        rooms = self._rooms_within(intercepts) + self._tilts**2 / (4 * self.stiffness)
        return np.where(np.isfinite(rooms), np.maximum(rooms, 0) * (1 + ROUNDING), np.inf)

    def radius(self, intercepts: Interval) -> float:
        """Bounds ‖d_β‖."""
        about_centre = np.sqrt(self.spare_room(intercepts) / self.stiffness)
        return float(
            np.nan_to_num(
                about_centre + self._tilts / (2 * self.stiffness), nan=np.inf, posinf=np.inf
            ).min()
        )

    def least(self, probes: Floats, intercepts: Interval) -> Floats:
        """A lower bound on each column's a·θ, from its own ball."""
        normals, lengths = self.normals[1:], np.linalg.norm(probes[1:], axis=0)
        own, across = np.einsum("ij,ij->j", normals, normals), (probes[1:] * normals).sum(axis=0)
        # Any price holds. The first is the best but for the intercept, which the second cancels.
        radii = np.sqrt(np.abs(own + 4 * self.stiffness * self._rooms_within(intercepts)))
        prices = np.abs([(lengths + 1e-12) / radii, probes[0] / self.normals[0]])
        left = lengths**2 + 2 * prices * across + prices**2 * own
        left += ROUNDING * (lengths**2 + prices**2 * own)
        falls = (np.sqrt(left) + prices * self.errors) ** 2 / (4 * prices * self.stiffness)
        parts = (
            falls,
            prices * self.rooms,
            self._intercept_terms(-probes[0] - prices * self.normals[0], prices, intercepts),
        )
        sizes = sum(map(np.abs, parts)) + np.abs(self.fit) @ np.abs(probes)
        bounds = self.fit @ probes - sum(parts) - ROUNDING * sizes
        return np.where(np.isfinite(bounds), bounds, -np.inf).max(axis=0)


class Inequality:
    """For m bad rows. `share` of the penalty's curvature pays for their slopes."""

    def __init__(self, setting: Setting, m: int, drift: BallDrift, share: float) -> None:
        question, problem = setting.question, setting.problem
        self.problem, fit, n = problem, question.fit, problem.n_rows
        self.question, self.m, self.fit, self._share = question, m, fit.theta, share
        self._effect, self._overlaps = effect_of(question), np.zeros((problem.n_distinct, 1))
        self._overlaps[question.suspects.exposed, 0] = setting.overlaps.of(m)
        self._margins = problem.margins(fit.theta)[:, None]
        self._drift, labels = drift, problem.labels[:, None]
        self._weights = n * problem.weights[:, None] * drift.factors[labels]
        self._other_weights = question.weights_as(-problem.signs)[:, None]
        self._other_weights *= drift.factors[1 - labels]
        self._spreads = drift.spreads[labels], drift.spreads[1 - labels]
        self._price = 1 / (4 * share * 2 * n * problem.ridge * drift.least_penalty)
        self.clean = Tangents.at(problem.loss, self._margins[:, 0])
        if problem.loss.has_corner:
            slopes = self.clean.slopes
            if fit.slopes is not None:
                slopes = np.clip(fit.slopes, *problem.loss.slope_range)[:, None]
            curvatures = smooth_curvatures(problem, fit.theta)[:, None]
            self.clean = replace(self.clean, slopes=slopes, curvatures=curvatures)
        self._flipped = self._cheapest_tangents() if self._effect.flips else None
        self._point_slope = 0.0
        if self._effect.adds_point and problem.loss.lipschitz:
            still = np.zeros((len(self.fit), 1))
            by_regret = self.balls(still).rooms[0]
            self._point_slope = m * drift.heaviest * -problem.loss.slope_range[0]
            self._point_slope *= bool(self.balls(still).rooms[0] < by_regret)

    def _cheapest_tangents(self) -> Tangents:
        """Of flipped rows: a steeper line starts higher, but changes the gradient more."""
        loss, margins = self.problem.loss, -self._margins
        costs = []
        for drift in _DRIFTS:
            slopes, heights = Tangents.at(loss, margins[:, 0] + drift).lines(margins, margins)
            changes = self._weights * self.clean.slopes + self._other_weights * slopes
            costs.append(self._price * self._overlaps * changes**2 - self._other_weights * heights)
        drifts = np.array(_DRIFTS)[np.argmin(costs, axis=0)]
        return Tangents.at(loss, (margins + drifts)[:, 0])

    def balls(self, shifts: Floats) -> Balls:
        """One for each column of `shifts`, whose rival is the fit less that column."""
        problem, drift = self.problem, self._drift
        stiffness, signs = drift.stiffness, problem.signs[:, None]
        if np.nan_to_num(shifts[0]).any() and not problem.has_intercept:
            raise InvalidProof("A rival has an intercept, and the model has none.")
        aims = self._margins - signs * (shifts[0] + problem.features @ shifts[1:])
        slopes, heights, doubts = self._weighted_lines(aims, shifts)
        normals = problem.weighted_sum(signs * slopes)
        normals += stiffness[:, None] * (self.fit[:, None] + shifts)
        rooms = -heights.sum(axis=0) - (stiffness * self.fit) @ shifts
        sizes = np.abs(heights).sum(axis=0) + np.abs(stiffness * self.fit) @ np.abs(shifts)
        steepness = np.abs(slopes) + self._weights * np.abs(self.clean.slopes)
        intercept_slopes, errors = (
            ROUNDING * steepness.sum(axis=0),
            ROUNDING * (problem.lengths @ steepness),
        )
        allowance = drift.allowance(slopes, heights, doubts, self.fit, shifts)

        gains, changes = self._of_bad_rows(aims, slopes, heights)
        price, squares = np.full(1, self._price), self._overlaps[: len(changes)] * changes**2
        intercept_slopes = intercept_slopes + self._worst(changes) + self._point_slope
        intercept_slopes += allowance.intercept_slope
        others = allowance.length
        if self._point_slope:
            middle, radius = self._point_ball
            others = others + self._point_slope * (float(np.linalg.norm(middle)) + radius)
            added = self._point_slope * self._reach(shifts)
        else:
            added = self._regret_of_points(shifts)
        if others.any():
            # The rows and the rest share the curvature in proportion to their lengths.
            rows = np.sqrt(self._worst(squares)) + ROUNDING * others + 1e-150
            added += price * others * (others + rows)
            price = price * (others + rows) / rows
        added += self._worst(gains + price * squares) + allowance.room
        rooms += added + ROUNDING * (sizes + added)
        rest = (1 - self._share) * problem.n_rows * problem.stiffness[1] * drift.least_penalty
        return Balls(self.fit, rest, stiffness[0], normals, intercept_slopes, rooms, errors)

    def _weighted_lines(self, aims: Floats, shifts: Floats) -> tuple[Floats, Floats, Floats]:
        """Each clean row's slope and height, and the doubt of each moved row's slope."""
        slopes, heights = self.clean.lines(aims, self._margins)
        moved, doubts = self._drift.moved, slopes[:0]
        if len(moved):
            tangents, rivals = self.clean.of(moved), self.fit[:, None] - shifts
            slopes[moved], heights[moved], doubts = self._drift.moved_lines(
                lambda by: tangents.lines(aims[moved] + by, self._margins[moved]), self.fit, rivals
            )
        slopes *= self._weights
        heights *= self._weights
        return slopes, heights, doubts * self._weights[moved]

    def _of_bad_rows(self, aims: Floats, slopes: Floats, heights: Floats) -> tuple[Floats, Floats]:
        """For each row that goes bad, the most that it takes from the constants, and of |w|."""
        if self._effect.keeps:
            return (np.zeros((1, aims.shape[1])),) * 2
        terms, gains, changes = [(slopes, heights)], heights, slopes
        if self._flipped is not None:
            lines = self._flipped.lines(-aims, -self._margins)
            terms.append((self._other_weights * lines[0], self._other_weights * lines[1]))
            gains, changes = gains - terms[1][1], changes + terms[1][0]
        changes = np.abs(changes)
        if self._drift.spreads.any():
            for spreads, (own_slopes, own_heights) in zip(self._spreads, terms, strict=False):
                gains = gains + spreads * np.abs(own_heights)
                changes += spreads * np.abs(own_slopes)
        return gains, changes

    def _worst(self, gains: Floats) -> Floats:
        """For each column, the most that the bad rows gain."""
        return self.question.suspects.worst_sum(gains.T, self.m)

    def rises_at_the_cut(self) -> Floats:
        """With the fit as the rival: the least that a row's term exceeds its line, once its score
        has reached the cut."""
        edges = self.question.cut * self.problem.signs[:, None]
        gaps = self._margins - edges
        # A kink at the cut counts with its slope on the row's own side.
        inside = edges + np.copysign(1e-300 + ROUNDING * np.abs(edges), gaps)
        change = self.clean.slopes - self.problem.loss.slope(np.maximum(inside, _LEAST_MARGIN))
        sure = np.abs(gaps) - ROUNDING * (self._reach_of_rows() + np.abs(edges))
        rises = np.maximum(sure, 0) * (np.sign(gaps) * change - ROUNDING)
        # A moved row's score is not that of its probe.
        rises[self._drift.moved] = 0
        return np.maximum(self._weights * (1 - self._spreads[0]) * rises, 0)[:, 0]

    def _reach_of_rows(self) -> Floats:
        lengths = self.problem.lengths[:, None]
        return abs(self.fit[0]) + lengths * float(np.linalg.norm(self.fit[1:]))

    @property
    def _point_ball(self) -> tuple[Floats, float]:
        middle, radius = self.question.point_ball
        return middle, radius + self._drift.point_move

    def _reach(self, thetas: Floats) -> Floats:
        """The largest size of each column's score at a point that a bad row may take."""
        middle, radius = self._point_ball
        return np.abs(thetas[0] + middle @ thetas[1:]) + radius * np.linalg.norm(thetas[1:], axis=0)

    def _regret_of_points(self, shifts: Floats) -> Floats:
        if not (self._effect.adds_point and self.m):
            return np.zeros(shifts.shape[1])
        # No loss's regret is greater at a margin than at minus its size.
        worst = self.problem.loss.regret(-self._reach(self.fit[:, None] - shifts))
        return self.m * self._drift.heaviest * worst
