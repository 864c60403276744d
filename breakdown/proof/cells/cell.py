"""A cell holds some of the target's points. A step finds a smaller cell that does."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from breakdown.arrays import Floats, row_blocks
from breakdown.model.kernels import squared_lengths
from breakdown.model.losses import Loss
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.terms import Absolute, Branch, Clearance, Quartic, Square, loss_obstacle
from breakdown.proof.cells.variance import Information, Insignificance, Tangent
from breakdown.proof.contamination import Effect
from breakdown.proof.geometry import (
    completed_square,
    signed_vectors,
    unseen_lengths,
)
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.allowance import EVERY_SHARE, Allowance, Shares

Target = Literal["minimisers", "wall", "plane", "insignificant"]
"""The points that a tree must not lose. docs/proofs.md defines each kind."""
_ROWS_IN_CACHE = 400


@dataclass(frozen=True)
class Setting:
    """What every cell of one tree shares: the sites, the count of bad rows and the root."""

    question: BinaryQuestion
    rows: int
    target: Target
    centre: Floats
    shape: Floats
    """The root is θ = centre + shape·ξ, for ‖ξ‖ ≤ 1."""
    shares: Shares = EVERY_SHARE

    def __post_init__(self) -> None:
        if not self.question.problem.free_intercept:
            raise InvalidProof("Cells assume a free intercept.")
        if reason := loss_obstacle(self.question.problem.loss):
            raise InvalidProof(reason)

    @cached_property
    def effect(self) -> Effect:
        effect = effect_of(self.question)
        if effect.keeps and effect.flips:
            raise InvalidProof("A row cannot both keep its term and flip it.")
        return effect

    @cached_property
    def allowance(self) -> Allowance:
        return Allowance.of(self.question, self.rows).within(self.shares)

    @property
    def ridge(self) -> float:
        """nλ₂: everything here is a sum over the rows, not a mean."""
        return self.question.problem.n_rows * self.question.problem.ridge

    @property
    def total_residual(self) -> float:
        """nε, for what a kernel's factor misses."""
        return self.question.problem.n_rows * self.question.residual

    @cached_property
    def weights(self) -> Floats:
        return self.question.totals_as(self.question.problem.signs)

    @property
    def _ridge_varies(self) -> bool:
        return self.ridge > 0 and Part.SCALES in self.allowance.parts

    @cached_property
    def vectors(self) -> Floats:
        """Every cell's sites: the signed rows, then the coefficients for scales, and for ℓ1."""
        problem = self.question.problem
        rows, sets = signed_vectors(problem), self._ridge_varies + bool(problem.lasso)
        return np.vstack([rows, *[np.eye(rows.shape[1])[1:]] * sets]) if sets else rows

    @cached_property
    def outside(self) -> Floats:
        """The length of each site's part that the space does not hold."""
        if not self.question.residual:
            return np.zeros(len(self.vectors))
        return unseen_lengths(self.question)

    def branches(self, cuts: int) -> list[Branch]:
        """A term is linear in its weight, so the ends of the weight's range stand for it all."""
        problem, allowance, end = self.question.problem, self.allowance, len(self.vectors) + cuts
        rows, labels, branches = slice(0, problem.n_distinct), problem.labels, []
        suspects = self.question.suspects
        sold = rows if suspects.trusted is None else np.flatnonzero(suspects.exposed)
        for factors in allowance.weights[: 1 + (Part.WEIGHTS in allowance.parts)]:
            branches.append(Branch(rows, problem.loss, self.weights * factors[labels]))
            if self.effect.flips or (not self.effect.keeps and len(branches) == 1):
                flipped = self.question.totals_as(-problem.signs) * self.effect.flips
                flipped *= factors[1 - labels]
                copies = None if problem.copies is None else problem.copies[sold]
                branches.append(Branch(sold, problem.loss, flipped[sold], -1.0, True, copies))
        squares = slice(rows.stop, rows.stop + problem.dimension * self._ridge_varies)
        for scales in allowance.scales[: 1 + (Part.SCALES in allowance.parts)]:
            if self._ridge_varies:
                branches.append(Branch(squares, Square(), self.ridge * (scales**2 - 1)))
            lassos = problem.n_rows * problem.lasso * scales[: len(self.vectors) - squares.stop]
            if len(others := np.append(lassos, np.zeros(cuts))):
                branches.append(Branch(slice(squares.stop, end), Absolute(), others))
        return branches

    @cached_property
    def _unshape(self) -> Floats:
        """The sizes of the entries of the map from θ to the root's coordinates."""
        axes, triangle = np.linalg.qr(self.shape)
        return np.abs(_inverse(triangle) @ axes.T)

    def rounding_share(self, frame: Floats, terms: Floats) -> float:
        """Of a frame's size: how far rounding moves its points, if they sum terms this large."""
        errors = 1e-15 * self._unshape @ (np.abs(self.centre) + np.abs(self.shape) @ terms)
        return float(np.linalg.norm(np.abs(_inverse(frame)) @ errors))

    @cached_property
    def permitted(self) -> tuple[Floats, float]:
        """The middle, as a linear function of θ, and the radius of the ball of new points."""
        middle, radius = self.question.point_ball
        radius += float(np.linalg.norm(self.allowance.fills))
        return np.append(1, middle), radius * (1 + ROUNDING)

    @cached_property
    def new_row_loss(self) -> float:
        """The most that the clean fit can lose on one new point."""
        question, loss = self.question, self.question.problem.loss
        if not self.effect.adds_point:
            return 0.0
        low, high = self.allowance.score_range(question.fit.theta)
        if loss.convex:
            return math.inf
        negative, positive = self.allowance.heaviest
        return float(max(positive * loss.at(low), negative * loss.at(-high)))


def _inverse(upper_triangle: Floats) -> Floats:
    inverse, singular = lapack.dtrtri(upper_triangle)
    if singular:
        raise InvalidProof("The ellipsoid is flat.")
    return inverse


@dataclass(frozen=True)
class Step:
    """The multipliers of one inequality. Any values are valid, once the signs are clipped."""

    omega: float
    mu: float
    tau: float
    nu: float
    nu_wall: float
    v: Floats
    linear: Floats
    square: Floats
    """Each site's parabola, in a variable s that runs from −1 to 1 over its interval."""
    quartic: Quartic | None = None
    rows: int = 0
    """It allows for so many bad rows, if that is more than the tree's."""
    tangent: Tangent | None = None
    """With it, ω multiplies the inequality of a failed Wald test."""


@dataclass(frozen=True)
class Cell:
    setting: Setting
    origin: Floats
    frame: Floats
    """The cell is origin + frame·ξ for ‖ξ‖ ≤ 1, in the root's coordinates."""
    cuts: Floats
    low: Floats
    high: Floats
    """Each site's interval, the cuts' last."""
    outside: float
    """A bound on ‖f⊥‖."""

    @classmethod
    def root(cls, setting: Setting, outside: float = 0.0) -> "Cell":
        (size, rank), far = setting.shape.shape, np.full(len(setting.vectors), math.inf)
        frame = np.eye(rank) * (1 + ROUNDING)
        return cls(setting, np.zeros(rank), frame, np.empty((0, size)), -far, far, outside).fitted()

    @cached_property
    def centre(self) -> Floats:
        return self.setting.centre + self.setting.shape @ self.origin

    @cached_property
    def shape(self) -> Floats:
        return self.setting.shape @ self.frame

    def at_sites(self, theta: Floats) -> Floats:
        return np.concatenate([self.setting.vectors @ theta, self.cuts @ theta])

    def scaled_sites(self) -> tuple[Floats, Floats]:
        """Each site's s is offset + image·ξ."""
        halves = (self.high - self.low) / 2 + 1e-100
        offsets = (self.at_sites(self.centre) - (self.low + self.high) / 2) / halves
        return offsets, self.at_sites(self.shape) / halves[:, None]

    @cached_property
    def information(self) -> Information:
        setting, n = self.setting, len(self.setting.vectors)
        margins = np.array([self.low[:n], setting.vectors @ self.centre, self.high[:n]])
        return Information(setting.question, setting.rows, setting.vectors, margins)

    def terms(self, tangent: Tangent | None) -> tuple[list[Branch], Floats, float]:
        """The branches, and the vector·θ + constant that a failed test adds for each unit of ω."""
        branches = self.setting.branches(len(self.cuts))
        if tangent is None:
            return branches, np.zeros_like(self.centre), 0.0
        failed = Insignificance.of(self.information, tangent)
        charged = [failed.charged(one) if isinstance(one.loss, Loss) else one for one in branches]
        return charged, failed.vector, failed.constant

    @property
    def empty(self) -> bool:
        return bool((self.low > self.high).any())

    def fitted(self) -> "Cell":
        """With the intervals that the ellipsoid allows."""
        widths = np.sqrt(squared_lengths(self.at_sites(self.shape)))
        return self._within(-widths, widths)

    def _within(self, down: Floats, up: Floats) -> "Cell":
        middles = self.at_sites(self.centre)
        padding = ROUNDING * (np.abs(middles) + np.abs(down) + np.abs(up)) + 1e-11
        padding[: len(self.setting.outside)] += self.outside * self.setting.outside
        low, high = middles + down - padding, middles + up + padding
        if not np.all(np.abs([low, high]) < 1e100):
            raise InvalidProof("A cell is too large.")
        return replace(self, low=np.maximum(self.low, low), high=np.minimum(self.high, high))

    def above(self, vector: Floats, level: float) -> "Cell":
        """The part where vector·θ ≥ level."""
        level -= ROUNDING * abs(level) + 1e-11
        low, high = np.append(self.low, level), np.append(self.high, math.inf)
        cell = replace(self, cuts=np.vstack([self.cuts, vector]), low=low, high=high)
        images = cell.at_sites(self.shape)
        widths = np.sqrt(squared_lengths(images))
        if not widths[-1] > 0:
            raise InvalidProof("A cut is flat in its cell.")
        depth = float(np.clip((level - vector @ self.centre) / widths[-1], -1, 1))
        along = images @ images[-1] / widths[-1]
        across = np.sqrt(np.maximum(widths**2 * (1 + 1e-14) - along**2, 0) * (1 - depth**2))
        # A site's extreme is that of the whole ellipsoid, or lies on the rim of the cut.
        up = np.where(along >= depth * widths, widths, depth * along + across)
        down = np.where(-along >= depth * widths, -widths, depth * along - across)
        return cell._within(down, up)

    @cached_property
    def new_row_rates(self) -> tuple[float, float]:
        """K and W: a new row's weighted slope is at most K in size, and −φ′(u)·t at most K·W."""
        setting, question = self.setting, self.setting.question
        if not (setting.effect.adds_point and setting.rows):
            return 0.0, 0.0
        middle, radius = setting.permitted
        if radius == math.inf:
            return math.inf, math.inf
        longest = math.hypot(spectral_norm(self.shape[1:]), self.outside)
        score_move = float(np.linalg.norm(middle @ self.shape)) + radius * longest
        score_move += self.outside * question.point_middle_outside
        at_centre = float(abs(middle @ self.centre) + radius * np.linalg.norm(self.centre[1:]))
        loss = question.problem.loss
        if Part.LEVELS in setting.allowance.parts:
            # A new level's own coefficient can give the row any margin.
            at_centre = math.inf
        # A rising margin soon loses its slope: −ℓ′(u)·u is never more than the regret at 0.
        steepest = max(loss.steepest(at_centre + score_move), float(loss.regret(np.zeros(1))[0]))
        slope = float(setting.allowance.heaviest.max()) * steepest
        return slope, min(score_move, 1 + at_centre)

    def permitted(self, step: Step) -> Step:
        """The nearest multipliers whose inequality the target's points obey."""
        setting, v = self.setting, step.v
        omega, mu, tau, nu, nu_wall = (
            max(each, 0.0) for each in (step.omega, step.mu, step.tau, step.nu, step.nu_wall)
        )
        if setting.target == "wall":
            v = mu * (setting.centre - self.centre)
        elif setting.target == "plane":
            # With a margin, since the subtraction may leave nothing but its own rounding.
            normal, margin = setting.question.edge.normal, 1e-3 * ROUNDING * float(np.abs(v).sum())
            v = v - min(0.0, float(normal @ v) - margin) * normal
        if self.new_row_rates[0] == math.inf:
            mu, v = 0.0, np.zeros_like(v)
        if step.quartic is not None and setting.question.residual:
            raise InvalidProof("A quartic step needs a space that holds every row.")
        if step.tangent is None:
            omega *= not setting.question.problem.loss.convex
        elif setting.target != "insignificant":
            raise InvalidProof("Only a failed test has a tangent.")
        nu_wall *= setting.target == "wall"
        return replace(step, omega=omega, mu=mu, tau=tau, nu=nu, nu_wall=nu_wall, v=v)

    def after(self, step: Step) -> "Cell | None":
        """A cell that holds the same points of the target, or None if there are none."""
        if self.empty:
            return None
        if step.rows > self.setting.rows and (self.setting.allowance.parts or step.tangent):
            # The later parabolas were made for the cell that those rows' wider ranges leave.
            wider = replace(self, setting=replace(self.setting, rows=step.rows)).after(step)
            return wider and replace(wider, setting=self.setting)
        step = self.permitted(step)
        axes, half, slack = self._square(step)
        if slack < 0:
            return None
        outside, (stiffness, outside_slope) = self.outside, self._outside_terms(step)
        if stiffness > 0:
            outside = min(outside, outside_slope / (2 * stiffness) + math.sqrt(slack / stiffness))
        turned = self.frame @ axes
        frame = turned * math.sqrt(slack) * (1 + ROUNDING)
        terms = np.abs(self.frame) @ (np.abs(axes) @ (np.abs(half) + math.sqrt(slack)))
        frame *= 1 + self.setting.rounding_share(frame, np.abs(self.origin) + terms)
        cell = replace(self, origin=self.origin - turned @ half, frame=frame, outside=outside)
        return None if (cell := cell.fitted()).empty else cell

    def excess(self, step: Step) -> float:
        """With so many bad rows fewer, the step would rule the cell out. It only guides.

        Where groups go bad, only its sign counts.
        """
        step = self.permitted(step)
        return self._square(step)[2] / (step.tau + self._new_row_cost(step) + 1e-300)

    def _square(self, step: Step) -> tuple[Floats, Floats, float]:
        """The step's inequality, as ‖axes⁻¹·ξ + half‖² ≤ slack."""
        matrix, vector, terms, size = self._quadratic(step)
        matrix.flat[:: len(matrix) + 1] -= ROUNDING * size
        if (square := completed_square(matrix, vector)) is None:
            raise InvalidProof("A step's quadratic has no minimum.")
        axes, half = square
        stiffness, outside_slope = self._outside_terms(step)
        cheapest = (
            min(self.outside, outside_slope / (2 * stiffness)) if stiffness > 0 else self.outside
        )
        terms = np.append(terms, [-half @ half, (stiffness * cheapest - outside_slope) * cheapest])
        slack = float(ROUNDING * (np.abs(terms).sum() + size.sum()) - terms.sum())
        if not math.isfinite(slack):
            raise InvalidProof("A step's bound is not a number.")
        return axes, half, slack

    def _quadratic(self, step: Step) -> tuple[Floats, Floats, Floats, Floats]:
        """ξᵀ·matrix·ξ + vector·ξ + Σ terms, at most 0 on the target; and its diagonal's size."""
        setting, ridge = self.setting, self.setting.ridge
        offsets, images = self.scaled_sites()
        beta, moves, fit = self.centre[1:], self.shape[1:], setting.question.fit.beta
        penalty = (step.omega + 2 * step.mu) * ridge * (moves.T @ moves)
        wall = step.nu_wall * (self.frame.T @ self.frame)
        matrix = (images.T * step.square) @ images + penalty - wall + step.nu * np.eye(len(wall))
        size = np.abs(step.square) @ images**2 + penalty.diagonal() + wall.diagonal() + step.nu
        vector = (step.linear + 2 * step.square * offsets) @ images
        vector += 2 * ridge * ((step.omega + step.mu) * beta - step.v[1:]) @ moves
        vector -= 2 * step.nu_wall * self.origin @ self.frame
        branches, test_vector, test_constant = self.terms(step.tangent)
        vector += step.omega * test_vector @ self.shape
        constants = [
            *step.omega * np.append(test_vector * self.centre, test_constant),
            step.omega * ridge * (beta @ beta),
            -step.omega * ridge * (fit @ fit),
            -2 * ridge * (beta @ step.v[1:]),
            step.nu_wall * (1 - self.origin @ self.origin),
            -step.nu,
            -max(setting.rows, step.rows) * self._new_row_cost(step),
        ]
        if step.quartic is not None:
            more_matrix, more_vector, more = step.quartic.below(images)
            matrix, vector = matrix + more_matrix, vector + more_vector
            constants.append(more)
        parabolas = [self._heights(step, branches), step.linear * offsets, step.square * offsets**2]
        return matrix, vector, np.concatenate([constants, *parabolas]), size

    def _heights(self, step: Step, branches: list[Branch]) -> Floats:
        """How high each site's parabola can stand, and then what the bad rows take off."""
        question, rows = self.setting.question, max(self.setting.rows, step.rows)
        kept, bought = self._clearances(step, branches)
        if question.suspects.groups is None:
            return np.append(np.minimum(kept, bought), -rows * step.tau)
        # A price on each row would not let the rows of a group offset each other.
        gains = question.problem.per_copy((kept - bought)[: question.problem.n_distinct])
        return np.append(kept, -question.suspects.worst_sum(gains + step.tau, rows))

    def _clearances(self, step: Step, branches: list[Branch]) -> Floats:
        """(kept, bought) × sites: how far a parabola is below every such branch of its term."""
        heights = np.full((2, len(self.low)), math.inf)
        centres, k, fits = (
            self.at_sites(at) for at in (self.centre, step.v, self.setting.question.fit.theta)
        )
        higher = [] if step.quartic is None else [step.quartic.cubic, step.quartic.fourth]
        known = np.array([self.low, self.high, centres, k, fits, step.linear, step.square, *higher])
        for branch in branches:
            at = int(branch.bought), branch.sites
            own, columns = heights[at], known[:, branch.sites]
            for block in row_blocks(len(own), _ROWS_IN_CACHE):
                part = branch.part(block)
                gap = Clearance(part, step.omega, step.mu, step.tau, *columns[:, block, None])
                own[block] = np.minimum(own[block], gap.least())
            heights[at] = own
        return heights

    def _new_row_cost(self, step: Step) -> float:
        """A: the most that one new point can take from the inequality."""
        cost = step.omega * self.setting.new_row_loss if step.omega and not step.tangent else 0.0
        slope, score_move = self.new_row_rates
        if 0 < slope < math.inf:
            middle, radius = self.setting.permitted
            lever = (
                step.mu * score_move + abs(middle @ step.v) + radius * np.linalg.norm(step.v[1:])
            )
            cost += slope * float(lever)
        return cost

    def _outside_terms(self, step: Step) -> tuple[float, float]:
        """f⊥ adds at least stiffness·‖f⊥‖² − outside_slope·‖f⊥‖ to the quadratic."""
        setting, n = self.setting, len(self.setting.weights)
        halves, total_residual = (self.high - self.low)[:n] / 2 + 1e-100, setting.total_residual
        slopes = (np.abs(step.linear[:n]) + 2 * np.abs(step.square[:n])) / halves
        convexity = max(0.0, float(np.max(step.square[:n] / halves**2 / setting.weights)))
        stiffness = (step.omega + 2 * step.mu) * setting.ridge - total_residual * convexity
        return stiffness, math.sqrt(total_residual * float(slopes**2 @ (1 / setting.weights)))


def spectral_norm(matrix: Floats) -> float:
    return math.sqrt(max(0.0, float(np.linalg.eigvalsh(matrix.T @ matrix)[-1]))) * (1 + ROUNDING)
