"""The semidefinite relaxation of a claim on one box, solved in low rank.

θ is relaxed to a random vector with mean `moments[:, 0]` and covariance VVᵀ, V the other columns.
A row then pays the least that any margin with its mean and variance can, which the table of
parabolas holds. A box confines the first rows of `moments` to balls.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats, Singles, row_blocks
from breakdown.compiling import compiled
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.boxes.claim import MEAN_SCALE, MEAN_STEPS, SPREAD_SCALE, SPREAD_STEPS, Claim

TYPICAL_CURVATURE = 0.03
_BRANCHING_AXES = 14
COLUMNS = 8
_BLOCK = 512
_MEMORY = 8
_ASCENTS, _FIRST_STEPS, _LATER_STEPS = 3, 35, 22


@dataclass(frozen=True)
class Basis:
    """The search's coordinates: the mean score, the normal, then principal axes."""

    to_theta: Floats
    rows: Singles
    """Each signed row, in these coordinates."""
    variances: Floats
    beta_part: Floats
    """‖β‖² is (beta_part·the first two coordinates)², plus the squares of the others."""
    first_axis: Floats
    """Empty if it is the mean score."""

    @property
    def axes(self) -> Floats:
        return self.to_theta[1:, 2 : 2 + _BRANCHING_AXES].T

    def metric(self, q: float) -> Floats:
        """About the curvature along each coordinate."""
        penalised = np.append(self.beta_part**2, np.ones(len(self.variances) - 2))
        return q * penalised + TYPICAL_CURVATURE * self.variances

    def penalised(self, point: Floats) -> Floats:
        """Half the gradient of ‖β‖²."""
        return np.append(self.beta_part * (self.beta_part @ point[:2]), point[2:])

    @classmethod
    def of(cls, question: BinaryQuestion) -> "Basis":
        problem, normal = question.problem, question.edge.normal
        features, weights = problem.features, problem.weights
        mean = weights @ features / weights.sum()
        blocks = row_blocks(len(features))
        covariance = np.zeros((problem.dimension, problem.dimension))
        for block in blocks:
            scaled = (features[block] - mean) * np.sqrt(weights[block])[:, None]
            covariance += scaled.T @ scaled

        direction, length = normal[1:], 1.0
        if normal[0]:
            direction = normal[1:] - normal[0] * mean
            length = float(np.linalg.norm(direction))
            # The score of the mean row itself leaves every direction of β as good as another.
            direction = direction / length if length > 1e-100 else np.eye(1, len(mean))[0]
        vectors, variances = _principal_across(covariance, direction)
        variances = np.append(weights.sum(), variances)

        to_theta = np.eye(problem.dimension + 1)
        to_theta[0, 1:], to_theta[1:, 1:] = -mean @ vectors, vectors
        mixing, first_axis = np.eye(2), np.empty(0)
        if normal[0]:
            # The normal mixes the first two coordinates. Axis 0 becomes its conjugate among them.
            metric = TYPICAL_CURVATURE * variances[:2] + [0, 2 * problem.ridge + 1e-12]
            conjugate = metric * [length, -normal[0]]
            conjugate /= np.linalg.norm(conjugate)
            first_axis = np.append(conjugate[0], conjugate @ [mean, direction])
            mixing = np.linalg.inv([conjugate, [normal[0], length]])
            to_theta[:, :2], variances[:2] = to_theta[:, :2] @ mixing, variances[:2] @ mixing**2
        rows = np.empty((problem.n_distinct, problem.dimension + 1), np.float32)
        for block in blocks:
            rows[block, 0] = problem.signs[block]
            rows[block, 1:] = (features[block] - mean) @ vectors * problem.signs[block, None]
        rows[:, :2] = rows[:, :2] @ mixing
        return cls(to_theta, rows, variances, mixing[1], first_axis)


def _principal_across(covariance: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """The direction and then the principal axes across it, as columns, with their variances."""
    # With the direction's own eigenvalue made the largest, the rest lie across it.
    image = covariance @ direction
    along = direction @ image
    across = covariance - np.outer(image, direction) - np.outer(direction, image)
    across += (along + 2 * np.trace(covariance)) * np.outer(direction, direction)
    variances, vectors = np.linalg.eigh(across)
    vectors = np.column_stack([direction, vectors[:, -2::-1]])
    return vectors, np.append(along, np.maximum(variances[-2::-1], 0))


class Relaxation(NamedTuple):
    """In coordinates that are the box's axes and then the remaining principal axes."""

    rows: Singles
    weights: Floats
    members: Floats
    table: Floats
    q: float
    beta_part: Floats
    p: Floats
    lasso: float
    to_beta: Floats
    """Gives β, for the ℓ1 penalty, which is rounded over `softness`."""
    softness: float
    metric: Floats
    rises: Floats
    """Filled in: what each row's weighted term gains from its member to the next."""


@compiled(fastmath=True, error_model="numpy")
def _rows_part(relaxation: Relaxation, first: int, images: Singles) -> float:
    """The rows' part of the value. Each row's image becomes the derivative by it."""
    table = relaxation.table
    flat, per_mean = table.ravel(), 3 * table.shape[2]
    per_member, total = per_mean * table.shape[1], 0.0
    for i in range(len(images)):
        mean, variance = float(images[i, 0]), 0.0
        for k in range(1, COLUMNS):
            variance += images[i, k] * images[i, k]
        spread, square = math.sqrt(variance), mean * mean + variance
        across = MEAN_STEPS * (1 + mean / (abs(mean) + MEAN_SCALE)) - 1
        across = min(max(across, 0.0), table.shape[1] - 1.000001)
        down = min(SPREAD_STEPS * spread / (spread + SPREAD_SCALE), table.shape[2] - 1.000001)
        member = relaxation.members[first + i]
        sides = 2 if int(member) + 1 < len(table) else 1
        at = int(member) * per_member + int(across) * per_mean + 3 * int(down)
        # Whatever a margin overflowed to, the reads stay inside the table.
        at = max(0, min(at, len(flat) - (sides - 1) * per_member - per_mean - 6))
        member, across, down = member - int(member), across - int(across), down - int(down)
        value = slope = gamma = rise = 0.0
        for side in range(sides):
            c = a = g = 0.0
            for step in range(2):
                entry = np.uint64(at + side * per_member + step * per_mean)
                near = (across if step else 1 - across) * (1 - down)
                far = (across if step else 1 - across) * down
                c += near * flat[entry] + far * flat[entry + np.uint64(3)]
                a += near * flat[entry + np.uint64(1)] + far * flat[entry + np.uint64(4)]
                g += near * flat[entry + np.uint64(2)] + far * flat[entry + np.uint64(5)]
            share, height = member if side else 1 - member, c + a * mean - g * square
            value, slope, gamma = value + share * height, slope + share * a, gamma + share * g
            rise = height - rise
        weight = relaxation.weights[first + i]
        total += weight * value
        relaxation.rises[first + i] = weight * rise
        shrink = np.float32(-2 * weight * gamma)
        for k in range(COLUMNS):
            images[i, k] *= shrink
        images[i, 0] = weight * (slope - 2 * gamma * mean)
    return total


@compiled(fastmath=True, error_model="numpy")
def _value(relaxation: Relaxation, moments: Floats, gradient: Floats) -> float:
    single, total, beta_part = moments.astype(np.float32), 0.0, relaxation.beta_part
    for j in range(len(moments)):
        for k in range(COLUMNS):
            own = moments[j, k]
            if j < 2:
                own = beta_part[j] * (beta_part[0] * moments[0, k] + beta_part[1] * moments[1, k])
            total += relaxation.q * own * moments[j, k]
            gradient[j, k] = 2 * relaxation.q * own
        total += relaxation.p[j] * moments[j, 0]
        gradient[j, 0] += relaxation.p[j]
    for first in range(0, len(relaxation.rows), _BLOCK):
        rows = relaxation.rows[first : first + _BLOCK]
        images = np.dot(rows, single)
        total += _rows_part(relaxation, first, images)
        part = np.dot(rows.T, images)
        for j in range(len(moments)):
            for k in range(COLUMNS):
                gradient[j, k] += part[j, k]
    for line in relaxation.to_beta:
        beta = 0.0
        for j in range(len(moments)):
            beta += line[j] * moments[j, 0]
        size = math.sqrt(beta * beta + relaxation.softness**2)
        total += relaxation.lasso * (size - relaxation.softness)
        for j in range(len(moments)):
            gradient[j, 0] += relaxation.lasso * beta / size * line[j]
    return total


@compiled(error_model="numpy")
def _project(moments: Floats, box: Floats) -> None:
    for j in range(len(box)):
        middle, half = (box[j, 0] + box[j, 1]) / 2, (box[j, 1] - box[j, 0]) / 2
        moments[j, 0] -= middle
        squares = 0.0
        for k in range(COLUMNS):
            squares += moments[j, k] ** 2
        if squares > half * half:
            for k in range(COLUMNS):
                moments[j, k] *= half / math.sqrt(squares)
        moments[j, 0] += middle


@compiled(error_model="numpy")
def relax(
    relaxation: Relaxation, box: Floats, moments: Floats, gradient: Floats, steps: int
) -> float:
    """Spectral projected gradient steps, in place. Returns the value, and leaves its gradient."""
    metric = relaxation.metric
    _project(moments, box)
    value = _value(relaxation, moments, gradient)
    trial, trial_gradient = np.empty_like(moments), np.empty_like(moments)
    recent, length = np.full(_MEMORY, value), 0.5
    for step in range(steps):
        for j in range(len(moments)):
            for k in range(COLUMNS):
                trial[j, k] = moments[j, k] - length * gradient[j, k] / metric[j]
        _project(trial, box)
        trial_value = _value(relaxation, trial, trial_gradient)
        # The last steps must descend, so that the end is a calm point.
        ceiling = max(recent) if step < steps - 4 else value
        if not trial_value <= ceiling + 1e-7:
            length *= 0.25
            continue
        moved = bent = turned = 0.0
        for j in range(len(moments)):
            for k in range(COLUMNS):
                move, change = trial[j, k] - moments[j, k], trial_gradient[j, k] - gradient[j, k]
                moved += metric[j] * move * move
                bent += move * change
                turned += change * change / metric[j]
                moments[j, k], gradient[j, k] = trial[j, k], trial_gradient[j, k]
        value = recent[step % _MEMORY] = trial_value
        if moved < 1e-14 * length * length:
            break
        if bent <= 0:
            length = min(3 * length, 100.0)
        else:
            length = min(moved / bent if step % 2 and step < steps - 5 else bent / turned, 100.0)
    return value


@dataclass(frozen=True)
class Aim:
    rival: Floats
    """In the basis's coordinates."""
    stride: float = 1.0


@dataclass(frozen=True)
class Steering:
    """Finds a rival for each box, where bad rows bring no new points.

    Moving the rival uphill makes the relaxation obey every equation of ∇L = 0, not just one.
    """

    basis: Basis
    claim: Claim
    base: Relaxation

    def steer(self, aim: Aim, box: Floats, moments: Floats, gradient: Floats) -> tuple[Aim, float]:
        """Solves the relaxation in place, with a few steps of ascent on the rival between."""
        rival, stride = aim.rival, aim.stride
        value, uphill = self.solve(rival, box, moments, gradient, _FIRST_STEPS)
        for _ in range(_ASCENTS):
            moved = self.within_knots(rival + stride * uphill)
            trial, trial_gradient = moments.copy(), np.empty_like(gradient)
            trial_value, trial_uphill = self.solve(moved, box, trial, trial_gradient, _LATER_STEPS)
            if trial_value > value:
                rival, value, uphill, stride = moved, trial_value, trial_uphill, 1.6 * stride
                moments[:], gradient[:] = trial, trial_gradient
            else:
                stride *= 0.35
        return Aim(rival, min(max(stride, 0.02), 100.0)), value

    def relaxed(
        self, aim: Aim | None, box: Floats, moments: Floats, gradient: Floats, steps: int
    ) -> float:
        """The relaxation's value after so many steps in place, with the rival held still."""
        if aim is None:
            return relax(self.base, box, moments, gradient, steps) + self.claim.g0
        return self.solve(aim.rival, box, moments, gradient, steps)[0]

    def within_knots(self, rival: Floats) -> Floats:
        rival = np.nan_to_num(rival)
        farthest = float(np.abs(self.basis.rows @ rival.astype(np.float32)).max())
        return rival * min(1.0, 0.95 * self.claim.knots[-1] / max(farthest, 1e-300))

    def solve(
        self, rival: Floats, box: Floats, moments: Floats, gradient: Floats, steps: int
    ) -> tuple[float, Floats]:
        """The relaxation's value, and the direction in which the rival raises it."""
        basis, knots = self.basis, self.claim.knots
        theta = basis.to_theta @ rival
        claim = self.claim.aimed_at(theta)
        p = -claim.q * basis.penalised(rival)
        value = relax(self.base._replace(members=claim.members, p=p), box, moments, gradient, steps)

        spacings = np.append(np.diff(knots), np.inf)[claim.members.astype(int) % len(knots)]
        uphill = ((self.base.rises / spacings).astype(np.float32) @ basis.rows).astype(float)
        uphill -= claim.q * basis.penalised(moments[:, 0])
        scales = claim.allowance.scales.high
        of_penalty = claim.lasso * scales * np.sign(theta[1:])
        uphill -= (of_penalty + claim.q * (scales**2 - 1) * theta[1:] / 2) @ basis.to_theta[1:]
        return value + claim.g0, uphill / basis.metric(self.base.q)
