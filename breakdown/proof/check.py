"""Bounds a claim's G over Δ⁻: outside a ball, at large intercepts, and on a tree of boxes."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.kernels import squared_lengths
from breakdown.proof.certificate import Certificate, Hint
from breakdown.proof.claim import (
    ROUNDING,
    Claim,
    InvalidProof,
    descent_claim,
    gap_claim,
    margin_grid,
)
from breakdown.proof.parabolas import look_up, parabola_table
from breakdown.question import Question

_ROWS_IN_CACHE = 2000
_FAR_MARGIN = 50.0


@dataclass(frozen=True)
class Quadratic:
    """θᵀ·matrix·θ + vector·θ + constant, with the size of the terms that were summed into it."""

    matrix: Floats
    vector: Floats
    constant: float
    magnitude: float


class Bounds:
    def __init__(self, claim: Claim, radius: float, spacing: float) -> None:
        problem = claim.question.problem
        self.claim, self.radius = claim, radius
        self.mean = problem.weights @ problem.features / problem.weights.sum()
        # No row's score is farther from the mean score than its swing.
        self.swings = radius * _distances(claim.question, self.mean)
        self.widest_reach = float(self.swings.max()) + _FAR_MARGIN
        self.points, cells = margin_grid(2 * self.widest_reach, spacing)
        self.least = claim.least(*cells)

    def _sum(self, least: Floats, cells: Ints | int) -> float:
        below, share = np.divmod(self.claim.members, 1)
        above = np.minimum(below + 1, len(least) - 1)
        first, second = (least[member.astype(int), cells] for member in (below, above))
        return float(self.claim.question.problem.weights @ ((1 - share) * first + share * second))

    def _least_penalty(self, shortest: float) -> float:
        claim, direction = self.claim, self.claim.question.direction
        # In Δ⁻ the part of `linear` along −w only adds.
        against = claim.linear - min(0.0, float(claim.linear @ direction)) * direction
        slope = claim.lasso - float(np.linalg.norm(against))
        length = max(shortest, -slope / (2 * claim.ridge)) if slope < 0 else shortest
        return claim.ridge * length**2 + slope * length + claim.constant

    def outside_ball(self, radius: float) -> float:
        return self._sum(self.least.min(axis=1, keepdims=True), 0) + self._least_penalty(radius)

    def beyond_reach(self, reach: float) -> float:
        """Where the mean score is at least `reach` in size."""
        up_to = np.minimum.accumulate(self.least, axis=1)
        from_on = np.minimum.accumulate(self.least[:, ::-1], axis=1)[:, ::-1]
        favoured = np.searchsorted(self.points, reach - self.swings, "left")
        wronged = np.searchsorted(self.points, self.swings - reach, "right") + from_on.shape[1]
        both, signs = np.hstack([from_on, up_to]), self.claim.question.problem.signs
        sums = [self._sum(both, np.where(signs == side, favoured, wronged)) for side in (1, -1)]
        return min(sums) + self._least_penalty(0.0)

    def table(self) -> Floats:
        """Scores that a kernel's factor misses cost at least ridge/ε times their mean square."""
        residual = self.claim.question.residual
        stiffness = self.claim.ridge / residual if residual else math.inf
        return parabola_table(self.points, self.least, stiffness)

    def root(self, axes: Floats, reach: float) -> tuple[Floats, Floats]:
        """The axes as linear functions of θ, and a box (axes × 2) that holds the rest of Δ⁻."""
        directions = np.vstack([self.mean, self.claim.question.direction, axes])
        highs = self.radius * np.linalg.norm(directions, axis=1)
        box = np.column_stack([-highs, highs])
        box[0], box[1, 1] = (-reach, reach), 0.0
        return np.column_stack([np.arange(len(directions)) == 0, directions]), box


def _distances(question: Question, mean: Floats) -> Floats:
    features, space = question.problem.features, question.space
    squares = np.concatenate(
        [squared_lengths(features[at] - mean) for at in row_blocks(len(features))]
    )
    if question.residual:
        squares += np.abs(space.kernel.diagonal(space.inputs) - squared_lengths(features))
    return np.sqrt(squares) * (1 + ROUNDING)


def minorant(claim: Claim, table: Floats, moments: Floats, signs: Floats) -> Quadratic:
    """A quadratic below G: each row's term gives way to the parabola that `moments` picks."""
    problem = claim.question.problem
    matrix = np.diag(np.append(0, np.full(problem.dimension, claim.ridge)))
    vector = np.append(0, claim.linear + (claim.lasso * np.clip(signs, -1, 1) if len(signs) else 0))
    constant, magnitude = claim.constant, abs(claim.constant)
    for block in row_blocks(problem.n_rows, _ROWS_IN_CACHE):
        rows = np.column_stack([problem.signs[block], problem.features[block]])
        rows[:, 1:] *= rows[:, :1]
        images = rows @ moments
        spreads = np.sqrt(squared_lengths(images[:, 1:]))
        parabolas = look_up(table, claim.members[block], images[:, 0], spreads)
        offsets, slopes, bends = parabolas.T * problem.weights[block]
        constant, magnitude = constant + offsets.sum(), magnitude + np.abs(offsets).sum()
        vector += slopes @ rows
        rows *= np.sqrt(bends)[:, None]
        matrix -= rows.T @ rows
    return Quadratic(matrix, vector, constant, magnitude)


def box_floor(
    below: Quadratic, bounds: Bounds, axes: Floats, box: Floats, multipliers: Floats
) -> float:
    """Adds terms that are ≤ 0 in the box and the ball, then minimises over all θ."""
    per_axis, ball = np.maximum(multipliers[:-1], 0), max(multipliers[-1], 0)
    low, high = box.T
    added = (axes.T * per_axis) @ axes
    size = np.abs(below.matrix.diagonal()) + added.diagonal() + 2 * bounds.claim.ridge + ball
    matrix = below.matrix + added
    matrix.flat[:: len(matrix) + 1] += ball * (np.arange(len(matrix)) > 0) - ROUNDING * size
    factor, indefinite = lapack.dpotrf(matrix, lower=1)
    if indefinite:
        return -math.inf
    half, _ = lapack.dtrtrs(factor, below.vector - (per_axis * (low + high)) @ axes, lower=1)
    terms = np.append(per_axis * low * high, [-ball * bounds.radius**2, -half @ half / 4])
    floor = below.constant + terms.sum() - ROUNDING * (below.magnitude + np.abs(terms).sum())
    return float(floor) if np.isfinite(floor) else -math.inf


def claim_of(question: Question, rival: Floats, price: float, knots: Floats) -> Claim:
    if question.problem.loss.convex:
        return descent_claim(question, rival, price, knots, question.score_range(rival))
    return gap_claim(question, rival)


def check(question: Question, certificate: Certificate) -> tuple[int, float]:
    """The `rows_lower` that the certificate proves, and the floor of G behind it."""
    _require_sane(certificate)
    claim = claim_of(question, certificate.rival, certificate.price, certificate.knots)
    bounds = Bounds(claim, certificate.radius, certificate.spacing)
    if certificate.reach > bounds.widest_reach * (1 + 1e-6):
        raise InvalidProof("The root box reaches past the margins that the parabolas cover.")
    outside = [bounds.outside_ball(certificate.radius), bounds.beyond_reach(certificate.reach)]
    floors = [floor - ROUNDING * (1 + abs(floor)) for floor in outside]

    table, (axes, root) = bounds.table(), bounds.root(certificate.axes, certificate.reach)
    uncovered, hints = [root], iter(certificate.hints)
    for split in certificate.tree:
        if not uncovered:
            raise InvalidProof("The tree has nodes to spare.")
        box = uncovered.pop()
        if split is None:
            floors.append(_leaf_floor(bounds, table, axes, box, next(hints)))
            continue
        axis, cut = split
        if not (0 <= axis < len(box) and box[axis, 0] <= cut <= box[axis, 1]):
            raise InvalidProof("A cut lies outside its box.")
        lower, upper = box.copy(), box.copy()
        lower[axis, 1] = upper[axis, 0] = cut
        uncovered += [upper, lower]
    if uncovered:
        raise InvalidProof("The leaves do not cover the root.")
    floor = float(np.min(floors))
    return claim.rows_lower(floor), floor


def _leaf_floor(bounds: Bounds, table: Floats, axes: Floats, box: Floats, hint: Hint) -> float:
    claim = bounds.claim
    if len(hint.rival):
        # Only for flips is the cost of a row the same whichever rival a box takes.
        if not (
            claim.question.problem.loss.convex and claim.question.contamination == "label_flip"
        ):
            raise InvalidProof("A box has a rival of its own, which this claim does not allow.")
        claim = claim.aimed_at(hint.rival.astype(float))
    below = minorant(claim, table, hint.moments.astype(float), hint.signs.astype(float))
    return box_floor(below, bounds, axes, box, hint.multipliers.astype(float))


def _require_sane(certificate: Certificate) -> None:
    if certificate.tree.count(None) != len(certificate.hints):
        raise InvalidProof("The tree and the hints differ in their number of leaves.")
    sizes = np.array([certificate.price, certificate.radius, certificate.reach])
    numbers = np.concatenate(
        [sizes, certificate.rival, certificate.knots, certificate.axes.ravel()]
    )
    grids = 1e-4 <= certificate.spacing <= 1 and len(certificate.knots) <= 100
    if not (grids and np.all(np.abs(numbers) < 1e100) and np.all(sizes >= 0)):
        raise InvalidProof("A number in the certificate is out of range.")
