"""Bounds a claim's G over Δ⁻: outside a ball, at large intercepts, and on a tree of boxes.

The certificate's hints lead the checker to that floor. A wrong hint can only lower it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import lapack

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.kernels import squared_lengths
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.boxes.claim import (
    Claim,
    descent_claim,
    gap_claim,
    look_up,
    margin_grid,
    parabola_table,
)
from breakdown.proof.geometry import distances_from, signed_vectors
from breakdown.proof.hints import in_range, packed, unpacked
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.allowance import Allowance

Split = tuple[int, float]
"""An axis and a cut."""
_ROWS_IN_CACHE = 2000
_FAR_MARGIN = 50.0


@dataclass(frozen=True)
class Hint:
    moments: Floats
    """θ in the first column; the others, V, give a row's margin the spread ‖Vᵀzᵢ‖."""
    multipliers: Floats
    """One for each axis of the box, then one for the ball."""
    signs: Floats
    """Bounds ‖β‖₁ by signs·β; empty without an ℓ1 penalty."""
    rival: Floats
    """This box's own, or empty."""


@dataclass(frozen=True)
class Certificate:
    rival: Floats
    price: float
    """Of a contaminated row; unused for a bounded loss, as are the knots."""
    knots: Floats
    spacing: float
    ball: float
    """The tree covers ‖β‖ ≤ ball and |mean score| ≤ reach. In JSON its key is `radius`."""
    reach: float
    axes: Floats
    """Directions of β to branch on: axis 0 is the mean score, 1 is the normal, and these follow."""
    tree: list[Split | None]
    """In preorder, the lower half first. None is a leaf."""
    hints: list[Hint]
    """One for each leaf."""
    first_axis: Floats = field(default_factory=lambda: np.empty(0))
    """A linear function of θ to take the mean score's place as axis 0."""
    rows: int = 0
    """The steps' ranges are taken for so many bad rows, so it proves no more than those."""

    def to_json(self) -> dict[str, Any]:
        arrays = ("rival", "knots", "axes", "first_axis")
        lists = {name: getattr(self, name).tolist() for name in arrays}
        hints = [{name: packed(array) for name, array in vars(hint).items()} for hint in self.hints]
        content = vars(self) | lists | {"hints": hints}
        if not self.rows:
            del content["rows"]
        return {"radius" if name == "ball" else name: value for name, value in content.items()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Certificate":
        rival = np.array(content["rival"], float)
        hints = [
            Hint(
                unpacked(hint["moments"]).reshape(len(rival), -1),
                unpacked(hint["multipliers"]),
                unpacked(hint["signs"]),
                unpacked(hint["rival"]),
            )
            for hint in content["hints"]
        ]
        axes = np.array(content["axes"], float).reshape(-1, len(rival) - 1)
        tree = [
            None if node is None else (int(node[0]), float(node[1])) for node in content["tree"]
        ]
        arrays: dict[str, Any] = {"rival": rival, "axes": axes, "tree": tree, "hints": hints}
        arrays["knots"] = np.array(content["knots"], float)
        arrays["first_axis"] = np.array(content.get("first_axis", []), float)
        named = {"ball" if name == "radius" else name: value for name, value in content.items()}
        return cls(**named | arrays)


@dataclass(frozen=True)
class Quadratic:
    """θᵀ·matrix·θ + vector·θ + constant, with the size of the terms that were summed into it."""

    matrix: Floats
    vector: Floats
    constant: float
    magnitude: float


class Bounds:
    def __init__(self, claim: Claim, ball: float, spacing: float) -> None:
        problem = claim.question.problem
        self.claim, self.ball = claim, ball
        self.mean = problem.weights @ problem.features / problem.weights.sum()
        # No row's score is farther from the mean score than its deviation.
        self.deviations = ball * distances_from(claim.question, self.mean)
        self.widest_reach = float(self.deviations.max()) + _FAR_MARGIN
        farthest_site = 0.0 if claim.sites is None else ball * float(claim.sites.vectors.max())
        self.points, cells = margin_grid(2 * max(self.widest_reach, farthest_site), spacing)
        self.least = claim.least_h(*cells)

    def _sum(self, least: Floats, cells: Ints | int) -> float:
        below, share = np.divmod(self.claim.members, 1)
        above = np.minimum(below + 1, len(least) - 1)
        first, second = (least[member.astype(int), cells] for member in (below, above))
        return float(self.claim.question.problem.weights @ ((1 - share) * first + share * second))

    def _least_penalty(self, shortest: float) -> float:
        claim, (normal, level) = self.claim, self.claim.question.edge
        # If Δ⁻ is a half-space of β, the part of p along −w only adds.
        along = 0.0 if normal[0] or level else min(0.0, float(claim.p @ normal[1:]))
        slope = claim.lasso - float(np.linalg.norm(claim.p - along * normal[1:]))
        slope += along * leeway(claim.question)
        length = max(shortest, -slope / (2 * claim.q)) if slope < 0 else shortest
        return claim.q * length**2 + slope * length + claim.g0

    def outside_ball(self, ball: float) -> float:
        return self._sum(self.least.min(axis=1, keepdims=True), 0) + self._least_penalty(ball)

    def beyond_reach(self, reach: float) -> float:
        """Where the mean score is at least `reach` in size."""
        up_to = np.minimum.accumulate(self.least, axis=1)
        from_on = np.minimum.accumulate(self.least[:, ::-1], axis=1)[:, ::-1]
        favoured = np.searchsorted(self.points, reach - self.deviations, "left")
        wronged = np.searchsorted(self.points, self.deviations - reach, "right") + from_on.shape[1]
        both, signs = np.hstack([from_on, up_to]), self.claim.question.problem.signs
        sums = [self._sum(both, np.where(signs == side, favoured, wronged)) for side in (1, -1)]
        return min(sums) + self._least_penalty(0.0)

    def table(self) -> Floats:
        """Scores that a kernel's factor misses cost at least q/ε times their mean square."""
        residual = self.claim.question.residual
        stiffness = self.claim.q / residual if residual else math.inf
        return parabola_table(self.points, self.least, stiffness)

    def root(self, first_axis: Floats, axes: Floats, reach: float) -> tuple[Floats, Floats]:
        """The axes as linear functions of θ, and a box (axes × 2) that holds the rest of Δ⁻."""
        question = self.claim.question
        first = first_axis if len(first_axis) else np.append(1, self.mean)
        normal, level = question.edge
        functions = np.vstack([first, normal, np.pad(axes, ((0, 0), (1, 0)))])
        centred = functions[:, 1:] - np.outer(functions[:, 0], self.mean)
        highs = reach * np.abs(functions[:, 0]) + self.ball * np.linalg.norm(centred, axis=1)
        box = np.column_stack([-highs, highs])
        box[1, 1] = level + self.ball * leeway(question)
        # Where the ball does not reach Δ⁻, any box will do that is not inside out.
        box[1, 0] = min(box[1, 0], 2 * level)
        return functions, box


def leeway(question: BinaryQuestion) -> float:
    """ζ: a broken model has normal·θ ≤ level + ζ·‖f⊥‖, where the space misses part of a probe."""
    probes = question.probes.linear
    return float(probes.outside[0] / np.linalg.norm(probes.vectors[0]))


def _terms(claim: Claim) -> Iterator[tuple[Floats, Floats, Floats]]:
    """In blocks: each one's linear function of θ, its member and its weight."""
    problem = claim.question.problem
    for block in row_blocks(problem.n_distinct, _ROWS_IN_CACHE):
        yield signed_vectors(problem, block), claim.members[block], problem.weights[block]
    if claim.sites is not None:
        vectors, weights = claim.sites
        yield vectors.copy(), np.zeros(len(weights)), weights


def minorant(claim: Claim, table: Floats, moments: Floats, signs: Floats) -> Quadratic:
    """A quadratic below G: each row's term gives way to the parabola that `moments` picks."""
    problem = claim.question.problem
    matrix = np.diag(np.append(0, np.full(problem.dimension, claim.q)))
    vector = np.append(0, claim.p + (claim.lasso * np.clip(signs, -1, 1) if len(signs) else 0))
    constant, magnitude = claim.g0, abs(claim.g0)
    for rows, members, weights in _terms(claim):
        images = rows @ moments
        spreads = np.sqrt(squared_lengths(images[:, 1:]))
        parabolas = look_up(table, members, images[:, 0], spreads)
        offsets, slopes, gammas = parabolas.T * weights
        constant, magnitude = constant + offsets.sum(), magnitude + np.abs(offsets).sum()
        vector += slopes @ rows
        rows *= np.sqrt(gammas)[:, None]
        matrix -= rows.T @ rows
    return Quadratic(matrix, vector, constant, magnitude)


def box_floor(
    below: Quadratic, bounds: Bounds, axes: Floats, box: Floats, multipliers: Floats
) -> float:
    """Adds terms that are ≤ 0 in the box and the ball, then minimises over all θ."""
    nu, nu_0 = np.maximum(multipliers[:-1], 0), max(multipliers[-1], 0)
    low, high = box.T
    added = (axes.T * nu) @ axes
    size = np.abs(below.matrix.diagonal()) + added.diagonal() + 2 * bounds.claim.q + nu_0
    matrix = below.matrix + added
    matrix.flat[:: len(matrix) + 1] += nu_0 * (np.arange(len(matrix)) > 0) - ROUNDING * size
    factor, indefinite = lapack.dpotrf(matrix, lower=1)
    if indefinite:
        return -math.inf
    half, _ = lapack.dtrtrs(factor, below.vector - (nu * (low + high)) @ axes, lower=1)
    terms = np.append(nu * low * high, [-nu_0 * bounds.ball**2, -half @ half / 4])
    floor = below.constant + terms.sum() - ROUNDING * (below.magnitude + np.abs(terms).sum())
    return float(floor) if np.isfinite(floor) else -math.inf


def allows_own_rivals(question: BinaryQuestion) -> bool:
    """Without new points, a bad row costs the same whichever rival a box takes."""
    problem = question.problem
    # The search would move a box's rival as if its intercept were free.
    return problem.loss.convex and problem.has_intercept and not effect_of(question).adds_point


def coverable(question: BinaryQuestion) -> bool:
    """Whether Δ⁻ is a half-space, as the root box needs."""
    return question.boundary is not None and bool(question.edge.normal.any())


def claim_of(allowance: Allowance, rival: Floats, price: float, knots: Floats) -> Claim:
    if allowance.question.problem.loss.convex:
        return descent_claim(allowance, rival, price, knots, allowance.score_range(rival))
    return gap_claim(allowance, rival)


def check(question: BinaryQuestion, certificate: Certificate) -> tuple[int, float]:
    """The `rows_lower` that the certificate proves, and the floor behind it.

    For a bounded loss, that is a floor for the objective with every step frozen.
    """
    _require_sane(certificate)
    if not coverable(question):
        raise InvalidProof("A tree of boxes cannot cover this criterion's broken models.")
    allowance = Allowance.of(question, certificate.rows).rescaled()
    claim = claim_of(allowance, certificate.rival, certificate.price, certificate.knots)
    bounds = Bounds(claim, certificate.ball, certificate.spacing)
    if certificate.reach > bounds.widest_reach * (1 + 1e-6):
        raise InvalidProof("The root box reaches past the margins that the parabolas cover.")
    outside = [bounds.outside_ball(certificate.ball), bounds.beyond_reach(certificate.reach)]
    floors = [floor - ROUNDING * (1 + abs(floor)) for floor in outside]

    table = bounds.table()
    axes, root = bounds.root(certificate.first_axis, certificate.axes, certificate.reach)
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
    if not allowance.parts:
        return claim.rows_lower(floor), floor
    rows_lower = min(claim.rows_lower(floor), certificate.rows + 1)
    if not question.problem.loss.convex:
        # G less the offset is below the frozen objective less its own value at the rival.
        frozen = question.problem.objective(certificate.rival / allowance.units)
        floor += frozen - claim.offset * (1 + ROUNDING)
    return rows_lower, floor


def _leaf_floor(bounds: Bounds, table: Floats, axes: Floats, box: Floats, hint: Hint) -> float:
    claim = bounds.claim
    if len(hint.rival):
        if not allows_own_rivals(claim.question):
            raise InvalidProof("A box has a rival of its own, which this claim does not allow.")
        claim = claim.aimed_at(hint.rival)
    below = minorant(claim, table, hint.moments, hint.signs)
    return box_floor(below, bounds, axes, box, hint.multipliers)


def _require_sane(certificate: Certificate) -> None:
    if certificate.tree.count(None) != len(certificate.hints):
        raise InvalidProof("The tree and the hints differ in their number of leaves.")
    sizes = np.array([certificate.price, certificate.ball, certificate.reach])
    numbers = np.concatenate(
        [
            sizes,
            certificate.rival,
            certificate.knots,
            certificate.axes.ravel(),
            certificate.first_axis,
        ]
    )
    grids = 1e-4 <= certificate.spacing <= 1 and len(certificate.knots) <= 100
    in_range(numbers)
    counted = type(certificate.rows) is int and 0 <= certificate.rows < 2**53
    if not (grids and counted and np.all(sizes >= 0)):
        raise InvalidProof("A number in the certificate is out of range.")
